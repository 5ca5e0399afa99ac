"""Whether a text stands whole in another, rather than as part of a longer word or number."""

import re
import unicodedata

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
_NUMBER_GOES_ON = re.compile(r"[.,/]\d| \d{3}(?!\d)")
# A minus sign that is no hyphen, a decimal point that is no full stop, or more of the number.
_NUMBER_BEGAN = re.compile(
    rf"(?:(?<!{SPACED_LETTER})[-\u2212\u2011\u2013]|(?<![^\W\d]|\.)\.|\d[,/])$"
)


def single_spaced(text: str) -> str:
    return " ".join(text.split())


def starts_whole(reply: str, ideal: str) -> bool:
    reply, ideal = single_spaced(reply), single_spaced(ideal)
    return reply.startswith(ideal) and _is_whole(reply, 0, ideal)


def contains_whole(reply: str, ideal: str) -> bool:
    reply, ideal = single_spaced(reply), single_spaced(ideal)
    start = reply.find(ideal)
    while start >= 0 and not _is_whole(reply, start, ideal):
        start = reply.find(ideal, start + 1)
    return start >= 0


def _is_whole(reply: str, start: int, ideal: str) -> bool:
    if not ideal:
        return not reply
    end = start + len(ideal)
    before, after = reply[max(0, start - 2) : start], reply[end : end + 5]
    return not (
        _is_one_word(before[-1:], ideal[0])
        or _is_one_word(ideal[-1], after[:1])
        or (ideal[0].isdigit() and _NUMBER_BEGAN.search(before))
        or (ideal[-1].isdigit() and _NUMBER_GOES_ON.match(after))
    )


def _is_one_word(left: str, right: str) -> bool:
    if not left or not right:
        return False
    left_is_mark, right_is_mark = (unicodedata.category(c)[0] == "M" for c in (left, right))
    if not (left.isalnum() or left_is_mark):
        return False
    if right_is_mark or _JOINED.match(left + right) or (left + right).isdigit():
        return True
    return right.isalnum() and not (_is_unspaced(left) or _is_unspaced(right))


def _is_unspaced(character: str) -> bool:
    return not character.isascii() and any(ends[0] <= character <= ends[1] for ends in _UNSPACED)
