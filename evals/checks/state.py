"""What the episode left behind."""

from pydantic import Field, field_validator

from evals.checks.base import Check, pass_or_fail, unscored
from evals.checks.json_validator import faults_at
from evals.checks.reading.wanted import validate_wanted
from evals.core import JsonObject, Score, Trajectory
from evals.data.samples import Row


class StateAtPaths(Check):
    """The final state has these values at these paths."""

    needs = ()
    reads_reply = False

    value: JsonObject = Field(min_length=1)

    @field_validator("value")
    @classmethod
    def _has_sound_choices(cls, value: JsonObject) -> JsonObject:
        validate_wanted(list(value.values()))
        return value

    def __call__(self, sample: Row, trajectory: Trajectory) -> Score:
        if (state := trajectory.final_state) is None:
            return unscored(
                "There is no state. Give the environment a method state(), or have the application "
                "return `state`."
            )
        faults = faults_at(state, self.value)
        return pass_or_fail(not faults, " ".join(faults))
