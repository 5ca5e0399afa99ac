"""Whether texts occur in a reply, however its quotes and spaces are encoded."""

from evals.checks.base import Check, pass_or_fail
from evals.checks.equals import normal
from evals.checks.values import Texts, quoted
from evals.core import Reply, Score
from evals.data.samples import Row


class _Substrings(Check):
    """Looks for each of its texts."""

    needs = ()

    value: Texts
    ignore_case: bool = False

    def _found(self, reply: Reply) -> list[str]:
        text = self._folded(reply.text)
        return [wanted for wanted in self.value if self._folded(wanted) in text]

    def _folded(self, text: str) -> str:
        return normal(text).casefold() if self.ignore_case else normal(text)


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
