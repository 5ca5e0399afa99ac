from evals.checks.equals import Equals
from evals.elsuite.template import Template


class Exact(Template):
    """The reply is an ideal, but for white space round it and the forms of its characters."""

    Check = Equals
    request_defaults = {"temperature": 0.0}
    reports_bootstrap_std = True
