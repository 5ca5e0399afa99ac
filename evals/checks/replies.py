from evals.checks.base import Check
from evals.core import Reply, Score
from evals.data.samples import Row


class Answered(Check):
    """The reply is not empty."""

    needs = ()

    def __call__(self, sample: Row, reply: Reply) -> Score:
        is_empty = not (reply.text.strip() or reply.tool_calls)
        return Score("answered", float(not is_empty), reason="It is empty." if is_empty else None)
