from evals.elsuite.template import Template
from evals.tasks import presets


class Translate(Template):
    Task = presets.TranslateTask
