from evals.checks.reading.whole import starts_whole
from evals.checks.text import EasedCheck, LooseCheck


class StartsWith(EasedCheck, LooseCheck):
    """The reply starts with an ideal."""

    miss = "The reply does not start with any ideal answer."

    def fits_loosely(self, text: str, ideal: str) -> bool:
        return text.startswith(ideal)

    def fits_strictly(self, text: str, ideal: str) -> bool:
        return starts_whole(text, ideal)
