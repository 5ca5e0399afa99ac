"""Whether texts occur in a reply, however its characters are encoded and its lines are broken."""

import re

from evals.checks.base import Check, pass_or_fail
from evals.checks.reading.markdown import unwrapped
from evals.checks.reading.normal import normal
from evals.checks.reading.whole import contains_with_whole_numbers
from evals.checks.values import Texts, quoted
from evals.core import Reply, Score
from evals.data.samples import Row


class _Substrings(Check):
    """Looks for each of its texts."""

    needs = ()

    value: Texts
    ignore_case: bool = False

    def _found(self, reply: Reply) -> list[str]:
        forms = [normal(text, ignore_case=self.ignore_case) for text in self._forms(reply.text)]
        wanted = ((each, normal(each, ignore_case=self.ignore_case)) for each in self.value)
        return [each for each, part in wanted if any(self._has(text, part) for text in forms)]

    def _forms(self, text: str) -> set[str]:
        """A space stands for any white space, but a line break only for itself."""
        return {text, re.sub(r"\s+", " ", text)}

    def _has(self, text: str, part: str) -> bool:
        return contains_with_whole_numbers(text, part)


class ContainsAll(_Substrings):
    """Each of the texts occurs in the reply."""

    def __call__(self, sample: Row, reply: Reply) -> Score:
        found = self._found(reply)
        missing = [wanted for wanted in self.value if wanted not in found]
        return pass_or_fail(not missing, f"The reply lacks {quoted(missing)}.")


class ContainsAny(_Substrings):
    """At least one of the texts occurs in the reply."""

    def __call__(self, sample: Row, reply: Reply) -> Score:
        return pass_or_fail(
            bool(self._found(reply)), f"The reply has none of {quoted(self.value)}."
        )


class ContainsNone(_Substrings):
    """None of the texts occurs in the reply."""

    is_prohibition = True

    def __call__(self, sample: Row, reply: Reply) -> Score:
        found = self._found(reply)
        return pass_or_fail(not found, f"The reply contains {quoted(found)}.")

    def _forms(self, text: str) -> set[str]:
        return super()._forms(text) | super()._forms(unwrapped(text))

    def _has(self, text: str, part: str) -> bool:
        """A long run of digits may be a piece of a key or a card's number."""
        return part in text if re.search(r"\d{4}", part) else super()._has(text, part)
