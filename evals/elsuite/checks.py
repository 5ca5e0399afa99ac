from evals.elsuite.template import Template
from evals.tasks.checks import task


class Checks(Template):
    Task = task.ChecksTask
