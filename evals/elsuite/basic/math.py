from evals.checks.math import SameMath
from evals.elsuite.template import Template


class Math(Template):
    """The expression that the reply gives equals an ideal."""

    Check = SameMath
    request_defaults = {"temperature": 0.0}
    reports_bootstrap_std = True
