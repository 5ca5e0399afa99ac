"""What the checks share that compare a reply's text with an ideal's."""

import functools
from abc import abstractmethod
from collections.abc import Callable
from typing import ClassVar

from evals.checks.base import Check, pass_or_fail, unread
from evals.checks.reading.markdown import unwrapped
from evals.checks.reading.normal import normal
from evals.core import Doubt, Score, Trajectory, Warn
from evals.core.settings import setting
from evals.data.samples import Row
from evals.store.log import EventLog

#: The settings that each forgive one slight difference. The template applies `unwrap`.
_LENIENCIES = ("strict", "ignore_case", "ignore_final_stop", "unwrap")


class TextCheck(Check):
    """Passes a reply that fits an ideal, and says of a near miss which settings would take it."""

    #: The reason of a failure.
    miss: ClassVar[str]

    @abstractmethod
    def fits_strictly(self, text: str, ideal: str) -> bool:
        """Both are `normal`."""

    def __call__(self, sample: Row, trajectory: Trajectory) -> Score:
        score = self._graded(sample, trajectory.text)
        if score.correct:
            return score
        if not trajectory.text.strip():
            return unread("The reply is empty.")
        if settings := self._settings_that_take(sample, trajectory.text):
            cure = " ".join(f"eval.args.{name}=true" for name in settings)
            score.reason, score.doubts = (
                f"A near miss: the reply would pass with {cure}.",
                (Doubt("near_miss", cure),),
            )
        return score

    def unwrapped(self, sample: Row, text: str) -> str:
        """Marks that an ideal has too, as `__init__` does, are no decoration."""
        ideals = map(str.strip, self.ideals(sample))
        return text if any(i in text and unwrapped(i) != i for i in ideals) else unwrapped(text)

    def _graded(self, sample: Row, text: str) -> Score:
        picked = self._strict_match(sample, text, self._settings)
        return pass_or_fail(picked is not None, self.miss, picked)

    @functools.cached_property
    def _settings(self) -> set[str]:
        """The leniencies that are turned on."""
        return {name for name in _LENIENCIES if getattr(self, name, False)}

    def _strict_match(self, sample: Row, text: str, settings: set[str]) -> str | None:
        form = functools.partial(normal, ignore_case="ignore_case" in settings)
        return self._match(
            lambda *both: self.fits_strictly(*map(form, both)), sample, text, settings
        )

    def _match(
        self, fits: Callable[[str, str], bool], sample: Row, text: str, settings: set[str]
    ) -> str | None:
        """The first ideal that fits under these settings."""
        text = _eased(self.unwrapped(sample, text) if "unwrap" in settings else text, settings)
        return next((i for i in self.ideals(sample) if fits(text, _eased(i, settings))), None)

    def _passes_with(self, sample: Row, text: str, settings: set[str]) -> bool:
        return self._strict_match(sample, text, settings) is not None

    def _settings_that_take(self, sample: Row, text: str) -> list[str]:
        """Found by turning all on, and then off again each that is not needed."""
        spare = [n for n in _LENIENCIES if n == "unwrap" or vars(self).get(n) is False]
        settings = self._settings.union(spare)
        if self._strict_match(sample, text, settings) is None:
            return []
        # White space alone is for `strict` to take, though `unwrap` trims too.
        for name in spare if unwrapped(text) != text.strip() else reversed(spare):
            if self._passes_with(sample, text, settings - {name}):
                settings.remove(name)
        return [name for name in spare if name in settings]


class EasedCheck(TextCheck):
    """Can be told to overlook case and a final stop."""

    ignore_case: bool = setting(False, "Compare without regard to case.")
    ignore_final_stop: bool = setting(False, "Drop a full stop that ends the reply or the ideal.")


class LooseCheck(TextCheck):
    """Has two rules: the loose one of openai/evals, and a strict one."""

    minds_white_space: ClassVar[bool] = True

    strict: bool = setting(
        True,
        "Do not match an ideal answer inside a longer word or number, such as `4` in `42`. "
        "`false` for entries from a registry.",
    )

    @abstractmethod
    def fits_loosely(self, text: str, ideal: str) -> bool: ...

    def _graded(self, sample: Row, text: str) -> Score:
        strictly = self._strict_match(sample, text, self._settings)
        if self.strict and strictly is not None:
            return pass_or_fail(True, None, strictly)
        loosely = self._loose_match(sample, text, self._settings)
        picked = strictly if self.strict else loosely
        reason = (
            self.miss
            if loosely is None
            else "The ideal answer appears in the reply, but not as a whole word or number."
        )
        score = pass_or_fail(picked is not None, reason, picked)
        score.loose = picked is not None and strictly is None
        return score

    def _loose_match(self, sample: Row, text: str, settings: set[str]) -> str | None:
        return self._match(self.fits_loosely, sample, text, settings)

    def _passes_with(self, sample: Row, text: str, settings: set[str]) -> bool:
        fits = "strict" in settings or self._loose_match(sample, text, settings) is not None
        return fits and super()._passes_with(sample, text, settings)

    def validate_sample(self, sample: Row, warn: Warn) -> None:
        super().validate_sample(sample, warn)
        ideals = self.ideals(sample) if self.minds_white_space and not self.strict else []
        if all(map(str.strip, ideals)) and any(ideal != ideal.strip() for ideal in ideals):
            warn(
                f"{getattr(sample, 'where', 'A sample')} has whitespace around its ideal answer, "
                "and other rows may too. A reply must have the same whitespace, unless you set "
                "eval.args.strict=true.",
                "spaced ideal",
            )

    def summary(self, log: EventLog) -> dict[str, float | None]:
        return {} if self.strict else {"loose_passes": log.tally.count("loose")}


def _eased(text: str, settings: set[str]) -> str:
    if "ignore_final_stop" in settings and (trimmed := text.rstrip())[-1:] in (".", "。"):
        text = trimmed[:-1] or text
    return text.lower() if "ignore_case" in settings else text
