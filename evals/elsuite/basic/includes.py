from evals.checks.includes import Contains
from evals.elsuite.template import Template


class Includes(Template):
    """An ideal occurs in the reply."""

    Check = Contains
    reports_bootstrap_std = True
