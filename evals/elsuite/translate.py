from evals.checks.translate import Bleu
from evals.elsuite.template import Template


class Translate(Template):
    """The reply's sentence BLEU against the ideals is over 30."""

    Check = Bleu
    request_defaults = {"max_tokens": 500}
