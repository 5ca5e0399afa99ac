from evals.checks.replies import Answered
from evals.elsuite.template import Template


class Replies(Template):
    """Asks questions that have no right answer, and keeps the replies."""

    Check = Answered
