from evals.checks.reading.choice import contains_whole
from evals.checks.text import TextCheck
from evals.core.spec import setting


class Contains(TextCheck):
    """An ideal occurs in the reply."""

    miss = "The reply holds no ideal."

    ignore_case: bool = setting(False, "Compare in lower case.")

    def fits_loosely(self, text: str, ideal: str) -> bool:
        return self._folded(ideal) in self._folded(text)

    def fits_strictly(self, text: str, ideal: str) -> bool:
        return contains_whole(self._folded(text), self._folded(ideal))

    def _folded(self, text: str) -> str:
        return text.lower() if self.ignore_case else text
