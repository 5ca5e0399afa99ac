"""Whether a text stands whole in another, rather than as part of a longer word or number."""

import re
import unicodedata
from collections.abc import Iterator

#: A digit, or a letter of most scripts that have spaces. A wider class is slow to compile.
SPACED_LETTER = "[0-9A-Za-z\u00c0-\u00d6\u00d8-\u00f6\u00f8-\u0dff\u1e00-\u1fff]"
# Thai, Lao, Burmese, Khmer, Japanese and Chinese put no space between words, and Korean puts none
# between a word and its particle.
_UNSPACED = (
    *("\u0e00\u0eff", "\u1000\u109f", "\u1780\u17ff", "\u3005\u30ff", "\u3400\u9fff"),
    *("\uac00\ud7af", "\U00020000\U0003ffff"),
)
_NUMERAL = "[〇零一二三四五六七八九十百千万萬亿億]"
# A run of katakana is one word, and a run of numerals one number.
_JOINED = re.compile(rf"[\u30a1-\u30fa\u30fc]{{2}}|(?:{_NUMERAL}|\d){_NUMERAL}|[\u0e40-\u0e44].")
# As in can't, C++, C# and 4².
_WORD_GOES_ON = re.compile(r"(?<=\w)(?:'t\b|\+\+|#(?!\w)|[²³])")
# Zeros may pad a number, and the parts of a date, a version or a list are numbers of their own.
_PADDED = re.compile(r"(?<![\w.,])0+$")
_ZERO_CENTS = re.compile(r"\.0++(?![.,]?\d)")
_SERIES = re.compile(r"(?<!\d)\d++([.,/])(?!\d{3}(?!\d)|\d\d,\d\d,\d{3}|\d\d,\d{3})\d++(?:\1\d++)+")
_NUMBER_GOES_ON = re.compile(
    r"[.,/]?\d|(?<!\d{4}) \d{3}(?!\d)|(?:k|bn| (?:thousand|[mb]illion|trillion))\b"
)
# A minus sign that is no hyphen, a decimal point that is no full stop, or more of the number.
_NUMBER_BEGAN = re.compile(
    rf"(?:(?<!{SPACED_LETTER})[-\u2212\u2011\u2013]|(?<![^\W\d]|\.)\.|\d[,/]?)$"
)


def single_spaced(text: str) -> str:
    return " ".join(text.split())


def starts_whole(reply: str, ideal: str) -> bool:
    reply, ideal = single_spaced(reply), single_spaced(ideal)
    return reply.startswith(ideal) and _is_whole(reply, 0, len(ideal))


def contains_whole(reply: str, ideal: str) -> bool:
    reply, ideal = single_spaced(reply), single_spaced(ideal)
    return any(_is_whole(reply, *span) for span in _spans(reply, ideal))


def contains_with_whole_numbers(reply: str, part: str) -> bool:
    """It may be inside a word, as `refund` is in `refunds`, but `5 days` is not in `15 days`."""
    return any(not _cuts_a_number(reply, *span) for span in _spans(reply, part))


def _spans(reply: str, part: str) -> Iterator[tuple[int, int]]:
    start = -1
    while (start := reply.find(part, start + 1)) >= 0:
        yield start, start + len(part)


def _is_whole(reply: str, start: int, end: int) -> bool:
    if start == end:
        return not reply
    if end - start == len(reply):  # Nothing stands beside it.
        return True
    edges = (reply[max(0, start - 1) : start], reply[start]), (reply[end - 1], reply[end : end + 1])
    return not (
        any(_is_one_word(*pair) for pair in edges if not all(map(str.isdigit, pair)))
        or _WORD_GOES_ON.match(reply, end)
        or _cuts_a_number(reply, start, end)
        or _is_in_a_time_or_range(reply, start, end)
    )


def _is_in_a_time_or_range(reply: str, start: int, end: int) -> bool:
    """As 4 is in 4:30 and 3-4. A year in 1939-1945 is still that year."""
    before, after = reply[max(0, start - 2) : start], reply[end : end + 2]
    is_joined = re.fullmatch(r"\d[-:]", before) or re.fullmatch(r"[-:]\d", after)
    return bool(is_joined and re.fullmatch(r"\d{1,3}", reply[start:end]))


def _cuts_a_number(reply: str, start: int, end: int) -> bool:
    def is_in_a_series(mark: int) -> bool:
        near = _SERIES.finditer(reply, max(0, mark - 24), mark + 24)
        return any(each.start() < mark < each.end() and reply[mark] == each[1] for each in near)

    if reply[start : start + 1].isdigit():
        padding = _PADDED.search(reply, max(0, start - 3), start) if reply[start] != "0" else None
        first = padding.start() if padding else start
        if _NUMBER_BEGAN.search(reply, max(0, first - 2), first) and not is_in_a_series(first - 1):
            return True
    goes_on = reply[end - 1 : end].isdigit() and _NUMBER_GOES_ON.match(reply, end)
    has_point = "." in reply[max(start, end - 4) : end]
    return bool(
        goes_on and not is_in_a_series(end) and (has_point or not _ZERO_CENTS.match(reply, end))
    )


def _is_one_word(left: str, right: str) -> bool:
    if not left or not right:
        return False
    left_is_mark, right_is_mark = (unicodedata.category(c)[0] == "M" for c in (left, right))
    if not (left.isalnum() or left_is_mark):
        return False
    if right_is_mark or _JOINED.match(left + right):
        return True
    return right.isalnum() and not (_is_unspaced(left) or _is_unspaced(right))


def _is_unspaced(character: str) -> bool:
    return not character.isascii() and any(ends[0] <= character <= ends[1] for ends in _UNSPACED)
