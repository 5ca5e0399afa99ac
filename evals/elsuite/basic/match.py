from evals.checks.match import StartsWith
from evals.elsuite.template import Template


class Match(Template):
    """The reply starts with an ideal."""

    Check = StartsWith
    request_defaults = {"temperature": 0.0}
    reports_bootstrap_std = True
