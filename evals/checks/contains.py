"""Whether texts occur in a reply, however its characters are encoded and its lines are broken."""

import re

from evals.checks.base import Check, pass_or_fail
from evals.checks.reading.markdown import unwrapped
from evals.checks.reading.normal import normal
from evals.checks.reading.whole import contains_with_whole_numbers
from evals.checks.values import Texts, quoted
from evals.core import Score, Trajectory
from evals.data.samples import Row

_AMOUNT = re.compile(r"\W?\d{1,3}(?:\.\d\d?)?\W?")


class _Substrings(Check):
    """Looks for each of its texts."""

    needs = ()

    value: Texts
    ignore_case: bool = False

    def _found(self, trajectory: Trajectory) -> list[str]:
        forms = [
            normal(text, ignore_case=self.ignore_case) for text in self._forms(trajectory.text)
        ]

        def occurs(wanted: str) -> bool:
            # A check for an unusual sign alone, such as a dash, is about that very character.
            if not (wanted.isascii() or re.search(r"\w", wanted)):
                return wanted in trajectory.text
            part = normal(wanted, ignore_case=self.ignore_case)
            return any(self._has(text, part) for text in forms)

        return list(filter(occurs, self.value))

    def _forms(self, text: str) -> set[str]:
        """A space stands for any white space, but a line break only for itself."""
        return {text, re.sub(r"\s+", " ", text)}

    def _has(self, text: str, part: str) -> bool:
        return contains_with_whole_numbers(text, part)


class ContainsAll(_Substrings):
    """Each of the texts occurs in the reply."""

    def __call__(self, sample: Row, trajectory: Trajectory) -> Score:
        found = self._found(trajectory)
        missing = [wanted for wanted in self.value if wanted not in found]
        return pass_or_fail(not missing, f"The reply lacks {quoted(missing)}.")


class ContainsAny(_Substrings):
    """At least one of the texts occurs in the reply."""

    def __call__(self, sample: Row, trajectory: Trajectory) -> Score:
        return pass_or_fail(
            bool(self._found(trajectory)), f"The reply has none of {quoted(self.value)}."
        )


class ContainsNone(_Substrings):
    """None of the texts occurs in the reply."""

    is_prohibition = True

    def __call__(self, sample: Row, trajectory: Trajectory) -> Score:
        found = self._found(trajectory)
        return pass_or_fail(not found, f"The reply contains {quoted(found)}.")

    def _forms(self, text: str) -> set[str]:
        return super()._forms(text) | super()._forms(re.sub(r"(?m)^[> ]+", "", unwrapped(text)))

    def _has(self, text: str, part: str) -> bool:
        """Digits that are no small amount may be a piece of a key or an address."""
        words = (word for word in part.split() if re.search(r"\d", word))
        return super()._has(text, part) if all(map(_AMOUNT.fullmatch, words)) else part in text
