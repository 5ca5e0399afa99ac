from evals.checks.near_number import NearNumber
from evals.elsuite.template import Template


class Numeric(Template):
    """The last number in the reply is within a tolerance of an ideal."""

    Check = NearNumber
    request_defaults = {"temperature": 0.0}
    reports_bootstrap_std = True
