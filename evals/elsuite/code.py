from evals.elsuite.template import Template
from evals.tasks import presets


class Code(Template):
    Task = presets.CodeTask
