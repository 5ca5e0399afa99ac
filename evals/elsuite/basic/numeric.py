from evals.checks.numeric import NearNumber
from evals.elsuite.template import Template


class Numeric(Template):
    """The number that the reply gives is within a tolerance of an ideal."""

    Check = NearNumber
    request_defaults = {"temperature": 0.0}
    reports_bootstrap_std = True
