from evals.elsuite.template import Template
from evals.tasks import presets


class Math(Template):
    Task = presets.MathTask
