"""What the checks share that look for an ideal's text in a reply."""

from abc import abstractmethod
from typing import ClassVar

from evals.checks.base import Check, pass_or_fail
from evals.core import Reply, Score, Warn
from evals.core.spec import setting
from evals.data.samples import Row
from evals.store.log import EventLog


class TextCheck(Check):
    """Has two rules: the loose one of openai/evals, and a strict one."""

    minds_white_space: ClassVar[bool] = True
    #: The reason of a failure.
    miss: ClassVar[str]

    strict: bool = setting(False, "The ideal must stand whole: `42` no longer passes for `4`.")

    @abstractmethod
    def fits_loosely(self, text: str, ideal: str) -> bool: ...

    @abstractmethod
    def fits_strictly(self, text: str, ideal: str) -> bool: ...

    def __call__(self, sample: Row, reply: Reply) -> Score:
        text, ideals = reply.text, self.ideals(sample)
        loosely = next((ideal for ideal in ideals if self.fits_loosely(text, ideal)), None)
        strictly = next((ideal for ideal in ideals if self.fits_strictly(text, ideal)), None)
        picked = strictly if self.strict else loosely
        reason = self.miss if loosely is None else "The ideal is there, but does not stand whole."
        score = pass_or_fail(picked is not None, reason, picked)
        score.loose = picked is not None and strictly is None
        return score

    def validate_sample(self, sample: Row, warn: Warn) -> None:
        super().validate_sample(sample, warn)
        ideals = self.ideals(sample) if self.minds_white_space and not self.strict else []
        if all(map(str.strip, ideals)) and any(ideal != ideal.strip() for ideal in ideals):
            warn(
                f"{getattr(sample, 'where', 'A sample')} has white space round its ideal, as may "
                "others. A reply must have it too, unless eval.args.strict=true.",
                "spaced ideal",
            )

    def summary(self, log: EventLog) -> dict[str, float | None]:
        return {} if self.strict else {"loose_passes": log.tally.count("loose")}
