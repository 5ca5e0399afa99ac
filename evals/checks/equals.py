import unicodedata

from evals.checks.reading.markdown import STRAIGHT_QUOTES
from evals.checks.text import EasedCheck

# The compatibility forms would make 2² into 22, and 2½ into 21/2.
_NOT_FOLDED = ("<super>", "<sub>", "<fraction>")


class Equals(EasedCheck):
    """The reply is an ideal, but for white space round it and the forms of its characters."""

    miss = "The reply does not equal any ideal answer."

    def fits_strictly(self, text: str, ideal: str) -> bool:
        return normal(text).strip() == normal(ideal).strip()


def normal(text: str) -> str:
    """With one form of each character, quote and line ending."""
    if not text.isascii():
        folded = (
            c
            if unicodedata.decomposition(c).startswith(_NOT_FOLDED)
            else unicodedata.normalize("NFKC", c)
            for c in text.translate(STRAIGHT_QUOTES)
        )
        text = unicodedata.normalize("NFC", "".join(folded))
    return text.replace("\r\n", "\n")
