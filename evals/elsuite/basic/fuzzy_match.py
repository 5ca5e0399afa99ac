from evals.checks.fuzzy_match import Fuzzy
from evals.elsuite.template import Template


class FuzzyMatch(Template):
    """Once normalised, the reply contains an ideal or an ideal contains the reply."""

    Check = Fuzzy
    request_defaults = {"temperature": 0.0, "max_tokens": 100}
