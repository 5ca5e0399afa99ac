from evals.checks.reading.whole import contains_whole
from evals.checks.text import EasedCheck, LooseCheck


class Contains(EasedCheck, LooseCheck):
    """An ideal occurs in the reply."""

    miss = "The reply does not contain any ideal answer."

    def fits_loosely(self, text: str, ideal: str) -> bool:
        return ideal in text

    def fits_strictly(self, text: str, ideal: str) -> bool:
        return contains_whole(text, ideal)
