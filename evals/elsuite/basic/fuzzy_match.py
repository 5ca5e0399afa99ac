from evals.elsuite.template import Template
from evals.tasks import presets


class FuzzyMatch(Template):
    Task = presets.FuzzyMatchTask
