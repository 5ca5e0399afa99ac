from evals.elsuite.template import Template
from evals.tasks import presets


class Includes(Template):
    Task = presets.IncludesTask
