from evals.elsuite.template import Template
from evals.tasks import presets


class Exact(Template):
    Task = presets.ExactTask
