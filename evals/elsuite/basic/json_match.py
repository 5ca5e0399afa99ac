from evals.elsuite.template import Template
from evals.tasks import presets


class JsonMatch(Template):
    Task = presets.JsonMatchTask
