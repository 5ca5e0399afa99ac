"""One form of each character. Every check on text goes by it."""

import re
import unicodedata

#: Signs that look alike, and the characters that do not show.
SIGNS = str.maketrans(
    {
        **dict.fromkeys("\u2010\u2011\u2012\u2013\u2212\ufe63", "-"),
        **dict.fromkeys("\u2018\u2019\u201a\u201b\u02bc\u00b4\u2032", "'"),
        **dict.fromkeys("\u201c\u201d\u201e\u201f", '"'),
        **dict.fromkeys("\u00ad\u200b\u200e\u200f\u2060\ufe0e\ufe0f\ufeff", ""),
    }
)
# The compatibility forms would make 2² into 22, and 2½ into 21/2.
_NOT_FOLDED = ("<super>", "<sub>", "<fraction>")


def normal(text: str, *, ignore_case: bool = False) -> str:
    if not text.isascii():
        text = unicodedata.normalize("NFC", re.sub(r"[^\0-\x7f]", _folded, text.translate(SIGNS)))
    text = text.replace("\r\n", "\n")
    if not ignore_case:
        return text
    # Turkish pairs the dotted and the dotless i with other capitals, so all four are one here.
    return unicodedata.normalize("NFC", text.casefold().replace("i\u0307", "i").replace("ı", "i"))


def _folded(character: re.Match[str]) -> str:
    is_kept = unicodedata.decomposition(character[0]).startswith(_NOT_FOLDED)
    return character[0] if is_kept else unicodedata.normalize("NFKC", character[0])
