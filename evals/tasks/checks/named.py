"""A check as a row uses it: with a name, and with its own value in place of the row's ideal."""

import re
from dataclasses import dataclass

from evals.checks.base import Check
from evals.checks.multiple_choice import RightOption
from evals.checks.python import OwnFunction
from evals.checks.rubric import MeetsRubric
from evals.checks.text import TextCheck
from evals.checks.tool_call import SameCalls
from evals.checks.values import quoted
from evals.core import InputError, Score, Trajectory, Warn, excerpt
from evals.data.samples import Row, is_blank, written
from evals.data.tables import column_key
from evals.prompt.placeholders import placeholders
from evals.tasks.cells import as_graded

#: The value of a check that is given by its name alone.
NO_VALUE = object()


@dataclass(frozen=True)
class NamedCheck:
    """A check as an entry has set it up."""

    name: str
    check: Check
    #: For a template's check, what stands in for the row's `ideal`.
    ideal: object = NO_VALUE
    unwrap: bool = False

    def validate_sample(self, sample: Row, warn: Warn) -> None:
        if "ideal" in self.check.needs and self.ideal is NO_VALUE and is_blank(sample.get("ideal")):
            raise InputError(f"{self.name} has no value, and the row has no ideal.")
        seen = self._as_seen(sample)
        if self.ideal != "":  # Only `equals` takes that, and there it passes no reply but one.
            self.check.validate_sample(seen, lambda text, topic=None: warn(as_options(text), topic))
        for ideal in self.check.ideals(seen) if isinstance(self.check, RightOption) else ():
            if not re.fullmatch("[A-Z]", ideal):
                raise InputError(f"{self.name} takes a capital letter, not {excerpt(ideal)}.")

    def may_read(self, field: str) -> bool:
        """`field` is as `column_key` spells it."""
        if isinstance(self.check, MeetsRubric):
            return field in (
                column_key(p.partition(".")[0]) for p in placeholders(self.check.value)
            )
        takes_ideal = "ideal" in self.check.needs and self.ideal is NO_VALUE
        return takes_ideal or isinstance(self.check, OwnFunction)

    async def run(self, sample: Row, trajectory: Trajectory) -> Score:
        seen = self._as_seen(sample)
        if self.unwrap:
            trajectory = trajectory.with_text(self.check.unwrapped(seen, trajectory.text))
        score = await self.check.run(seen, trajectory)
        for cure in filter(None, (doubt.cure for doubt in score.doubts)):
            score.reason = score.reason and score.reason.replace(cure, as_options(cure))
        score.doubts = tuple(d._replace(cure=d.cure and as_options(d.cure)) for d in score.doubts)
        if score.value == 0 and "ideal" in self.check.needs:
            score.reason = self._with_what_was_expected(score.reason, seen)
        return score

    def _with_what_was_expected(self, reason: str | None, seen: Row) -> str:
        if not isinstance(self.check, TextCheck):
            return f"Expected {excerpt(written(seen['ideal']), 80)}. {reason}"
        expected = f"Expected {quoted(self.check.ideals(seen))}."
        return expected if reason == self.check.miss else f"{expected} {reason}"

    def _as_seen(self, sample: Row) -> Row:
        if "ideal" not in self.check.needs:
            return sample
        ideal = sample.get("ideal") if self.ideal is NO_VALUE else self.ideal
        seen = {**sample, "ideal": as_graded(ideal, type(self.check))}
        if not isinstance(seen.get("choices"), list):
            seen.pop("choices", None)
        if isinstance(self.check, SameCalls) and is_blank(seen.get("tools")):
            # An application has its own tools, so the row need not describe any.
            names = [call["name"] for call in self.check.expected(seen)] or ["_"]
            seen["tools"] = [{"name": name} for name in names]
        return seen


def as_options(text: str) -> str:
    """What a template takes in `eval.args`, a check takes beside its name."""
    return re.sub(r"eval\.args\.(\w+)(=?)", lambda key: f"{key[1]}: " if key[2] else key[1], text)
