import unicodedata
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator

from evals.checks.base import Check, pass_or_fail
from evals.checks.values import Text, one_or_more, quoted
from evals.core import Score, Trajectory
from evals.core.settings import validated_pattern
from evals.data.samples import Row
from evals.util.pattern import matches_of


class MatchesPattern(Check):
    """Each of the regular expressions matches somewhere in the reply."""

    needs = ()
    is_slow = True

    value: Annotated[
        list[Annotated[Text, AfterValidator(validated_pattern)]], BeforeValidator(one_or_more)
    ]
    ignore_case: bool = False

    def __call__(self, sample: Row, trajectory: Trajectory) -> Score:
        flags = "(?i)" if self.ignore_case else ""
        # The pattern is code, and may ask for just those characters that `normal` replaces.
        text = unicodedata.normalize("NFC", trajectory.text)
        patterns = ((p, flags + unicodedata.normalize("NFC", p)) for p in self.value)
        missed = [p for p, pattern in patterns if not matches_of(pattern, text, "A regex", most=1)]
        return pass_or_fail(not missed, f"The reply does not match {quoted(missed)}.")
