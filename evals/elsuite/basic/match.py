from evals.elsuite.template import Template
from evals.tasks import presets


class Match(Template):
    Task = presets.MatchTask
