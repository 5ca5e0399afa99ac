from evals.elsuite.template import Template
from evals.tasks import presets


class Numeric(Template):
    Task = presets.NumericTask
