from evals.checks.reading.choice import starts_whole
from evals.checks.text import TextCheck


class StartsWith(TextCheck):
    """The reply starts with an ideal."""

    miss = "The reply starts with no ideal."

    def fits_loosely(self, text: str, ideal: str) -> bool:
        return text.startswith(ideal)

    def fits_strictly(self, text: str, ideal: str) -> bool:
        return starts_whole(text, ideal)
