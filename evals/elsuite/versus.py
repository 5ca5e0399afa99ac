from evals.elsuite.template import Template
from evals.tasks import versus


class Versus(Template):
    Task = versus.VersusTask
