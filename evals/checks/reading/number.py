"""Reading a number as people and models write it."""

import re
import unicodedata
from collections.abc import Callable
from fractions import Fraction
from typing import NamedTuple

_SCALES = {"thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}
_DIGITS = r"(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)"
_DECIMAL = rf"(?:{_DIGITS}(?:\.\d+)?|(?<![\w.])\.\d+)(?:[eE][-+]?\d{{1,3}}(?!\d))?"
_POWER = r"\^[{(]?([-+]?\d+)[})]?"
_TEN_POWER = r"\^[{(]?([-+]?\d{1,3})(?!\d)[})]?"
_NUMBER = re.compile(
    rf"""
    (?P<minus>(?<![A-Za-z\d_)%])-)?[$€£¥]?
    (?:(?P<whole>\d+)\ (?=\d+/\d))?
    (?<![A-Za-z\d])(?P<value>{_DECIMAL})
    (?:\ ?/\ ?(?P<denominator>{_DECIMAL}))?
    (?P<power>{_POWER})?
    (?P<percent>\ ?(?:%|per\ ?cent\b))?
    (?:\ (?P<scale>{"|".join(_SCALES)})\b)?
    """,
    re.VERBOSE,
)


def _decomposed(found: re.Match[str]) -> str:
    text = unicodedata.normalize("NFKC", found[0])
    return text.replace("\u2044", "/").replace("\u2212", "-")


#: In order, each to the plain spelling that _NUMBER reads.
_SPELLINGS: list[tuple[str, str | Callable[[re.Match[str]], str]]] = [
    ("[\u2212\u2013]", "-"),
    (r"\{,\}|\\,(?=\d)|[\u202f\u2009](?=\d)", ","),
    (r"\\([%$])", r"\1"),
    (r"\b(?:USD|EUR|GBP)(?=\d)", "$"),
    ("[⁻⁰¹²³⁴-⁹]+", lambda found: "^" + _decomposed(found)),
    (r"(?<=\d) ?(?=[¼-¾⅐-⅞]|\\[dt]?frac)", " "),
    ("[¼-¾⅐-⅞]", _decomposed),
    (r"\\[dt]?frac\{(-?[\d.]+)\}\{([\d.]+)\}", r"\1/\2"),
    (rf"(?<=\d) ?(?:[x×*·]|\\times|\\cdot) ?10{_TEN_POWER}", r"e\1"),
    (rf"(?<![\d.,])10{_TEN_POWER}", r"1e\1"),
    (rf"(?<=[A-Za-z}}]){_POWER}", ""),  # of a unit
]


class Number(NamedTuple):
    """A number that was read, with the text that it was read from."""

    value: Fraction
    is_percent: bool
    text: str
    #: What a word such as "million" multiplied it by.
    scale: int


def _plain(text: str) -> str:
    for spelling, plain in _SPELLINGS:
        text = re.sub(spelling, plain, text)
    return text


def last_number(text: str) -> Number | None:
    matches = list(_NUMBER.finditer(_plain(text)))
    return _read(matches[-1]) if matches else None


def only_number(text: str) -> Number | None:
    """None if digits are left over, since it then reads two ways, as 3,14 does."""
    number = last_number(text)
    return number if number and _digits(number.text) == _digits(_plain(text)) else None


def _digits(text: str) -> int:
    return sum(map(str.isdigit, text))


def _read(found: re.Match[str]) -> Number | None:
    try:
        value, denominator, whole = (
            Fraction((found[name] or default).replace(",", ""))
            for name, default in (("value", ""), ("denominator", "1"), ("whole", "0"))
        )
        size = whole + value / denominator
    except (ValueError, ZeroDivisionError):
        return None
    if found["power"] or (" /" in found[0] and size.denominator == 1):
        return None  # "2^10" and "21 / 7" repeat a problem; they do not answer one
    scale = _SCALES.get(found["scale"], 1)
    size *= -scale if found["minus"] else scale
    return Number(size, bool(found["percent"]), found[0], scale)
