"""What a reply took, in time, money and steps."""

from pydantic import Field

from evals.checks.base import Check, pass_or_fail, unscored
from evals.core import Score, Trajectory
from evals.data.samples import Row


class MaxSeconds(Check):
    """The reply came within this many seconds."""

    needs = ()
    is_prohibition = True

    value: float = Field(gt=0)

    def __call__(self, sample: Row, trajectory: Trajectory) -> Score:
        if (taken := trajectory.seconds) is None:
            return unscored("The time that the reply took is not known.")
        return pass_or_fail(
            taken <= self.value, f"It took {taken:g} s; the limit is {self.value:g}."
        )


class MaxCost(Check):
    """The reply cost no more than this many dollars."""

    needs = ()
    is_prohibition = True

    value: float = Field(ge=0)

    def __call__(self, sample: Row, trajectory: Trajectory) -> Score:
        if (cost := trajectory.cost_usd) is None:
            return unscored("The cost is not known. Return cost_usd, or usage with model.prices.")
        is_within = round(cost, 12) <= self.value
        return pass_or_fail(is_within, f"It cost ${cost:g}; the limit is ${self.value:g}.")


class MaxSteps(Check):
    """The episode so far has no more than this many calls of tools."""

    needs = ()
    reads_reply = False

    value: int = Field(ge=0)

    def __call__(self, sample: Row, trajectory: Trajectory) -> Score:
        if (calls := trajectory.tool_calls) is None or trajectory.has_unseen_steps:
            return unscored("No call of a tool could have been seen, so the steps are not known.")
        made = trajectory.earlier_calls + len(calls)
        return pass_or_fail(made <= self.value, f"It took {made} steps; the limit is {self.value}.")
