from evals.checks.base import Check
from evals.core import Score, Trajectory
from evals.data.samples import Row


class Answered(Check):
    """The reply is not empty."""

    needs = ()

    def __call__(self, sample: Row, trajectory: Trajectory) -> Score:
        is_empty = not (trajectory.text.strip() or trajectory.reply.tool_calls)
        return Score("answered", float(not is_empty), reason="It is empty." if is_empty else None)
