from evals.checks.json_match import SameJson
from evals.elsuite.template import Template


class JsonMatch(Template):
    """The reply parses to the same JSON value as an ideal."""

    Check = SameJson
    request_defaults = {"temperature": 0.0, "max_tokens": 512}
