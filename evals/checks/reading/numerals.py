"""Numbers as people and models spell them."""

import re
import unicodedata
from collections.abc import Callable
from fractions import Fraction
from typing import NamedTuple

from evals.checks.reading.markdown import plain

SCALES = {"thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}
SCALES |= {"dozen": 12, "hundred": 100, "lakh": 10**5, "crore": 10**7}
_SUFFIXES = {"k": "thousand", "m": "million", "b": "billion", "bn": "billion"}
_MYRIADS = {"百": 100, "千": 10**3, "万": 10**4, "萬": 10**4, "亿": 10**8, "億": 10**8}
_SMALL_WORDS = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen "
    "sixteen seventeen eighteen nineteen"
)
_TENS_WORDS = "twenty thirty forty fifty sixty seventy eighty ninety"
_WORDS = {word: n for n, word in enumerate(_SMALL_WORDS.split())}
_WORDS |= {word: 20 + 10 * n for n, word in enumerate(_TENS_WORDS.split())}
_IN_WORDS = re.compile(
    rf"(?i)\b(?:({_TENS_WORDS.replace(' ', '|')})[- ](?=(?:{'|'.join(list(_WORDS)[1:10])})\b))?"
    rf"({'|'.join(_WORDS)})\b"
)

# Thousands may be set off by commas, spaces or apostrophes, or grouped as in India.
_DIGITS = (
    r"(?:[1-9]\d{0,2}(?:(?:,\d{3}){1,99}|(?:[ ]\d{3}){1,99}(?![-/]|,\d)|(?:'\d{3}){1,99})(?!\d)"
    r"|[1-9]\d?(?:,\d\d){1,9},\d{3}(?!\d)|\d++)"
)
_DECIMAL = rf"(?:{_DIGITS}(?:\.\d++)?|(?<![\w.])\.\d++)(?:[eE][-+]?\d{{1,3}}(?!\d))?"
_TEN_POWER = r"\^[{(]?([-+]?\d{1,3})(?![\d.]\d|\d)[})]?"
_NUMBER = re.compile(
    rf"""
    (?:(?P<minus>(?<![A-Za-z\d_)%}}-])-[$€£¥₹]?)|[$€£¥₹](?P<late_minus>-)?|(?<![A-Za-z]-))
    (?<![A-Za-z\d_])(?:(?P<whole>\d++)\ (?=\d++/\d))?
    (?P<value>{_DECIMAL})
    (?:\ ?/\ ?(?P<denominator>{_DECIMAL}))?
    (?P<percent>\ ?(?:%|(?i:per\ ?cent)\b))?
    (?:\ (?P<scale>(?i:{"|".join(SCALES)}))\b)?
    """,
    re.VERBOSE,
)
# A number with one of these beside it is only a part: of an expression, a time, a range or 4,2.
_PART_BEFORE = re.compile(
    r"(?:\d[.,:]|[\^√]\ ?[{(]?|_\{|\}\{|\\frac\{|(?:sqrt|log|ln|sin|cos|tan|exp)\ ?[{(]?"
    r"|[+*×÷·±≤≥<]\ ?|(?<![-=])>\ ?|[\d)}π%]\ ?[-/]\ ?|\b[a-z]\ ?/\ ?|\b[b-z]\ -\ "
    r"|\d\ (?:x|plus|minus|times|divided\ by)\ )\Z"
)
_PART_AFTER = re.compile(
    r"\d|[.,:]\d|!\ ?=|\ ?(?:\\?sqrt|√|\\?pi\b|π|\^|\\(?:frac|log|ln|sin|cos|tan))|\([\d\\a-z]"
    r"|[abinxyz]\b|[十百千万萬亿億]|\ ?[-+*/×÷·±]\ ?[$€£¥₹(]?(?:[\d\\π√]|[b-z]\b(?<!/.))"
    r"|\ ?[+*×÷]\ ?\Z|\ (?:x|plus|minus|times|divided\ by)\ \$?\d"
)


def _decomposed(found: re.Match[str]) -> str:
    text = unicodedata.normalize("NFKC", found[0])
    return text.replace("\u2044", "/").replace("\u2212", "-")


def _in_myriads(found: re.Match[str]) -> str:
    """3万5千 is 35000. One such as 3万5, which leaves a unit unsaid, stays as it is."""
    total = Fraction()
    for digits, units in re.findall(r"([\d.]+)(\D*)", found[0]):
        if not units and len(digits) < 3:
            return found[0]
        part = Fraction(digits)
        for unit in units:
            part *= _MYRIADS[unit]
        if total and part > total:
            return found[0]
        total += part
    return str(total)


_ARGUMENT = r" ?(?:\{ ?(-?[\d.,]{1,40}) ?\}|(\d))"
_RESPELLINGS: list[tuple[str, str | Callable[[re.Match[str]], str]]] = [
    (r"<<[^<>\n]{1,200}>>", ""),  # The calculator's notes in GSM8K.
    (r"\{,\}|,\\!\s?|(?<=\d)\\,(?=\d{3})", ","),
    (r"\\(?:left|right|displaystyle)\b|\\!", ""),
    (r"\\[,;: ]|\\q?quad\b|(?<=\d)~", " "),
    (r" {2,}", " "),
    (r"\^ ?(?:\\circ|\{\\circ\})", "°"),
    (r"\\([%$])", r"\1"),
    (r"\\(?:times|cdot)(?![a-z])", "×"),
    (r"\\div\b", "÷"),
    (r"\\pm\b", "±"),
    (r"\\(?:[lg]eq?|[lg]t)\b", "<"),
    (r"\\(?:approx|equiv)\b|[≈≡]", "="),
    (r"\b(?:USD|EUR|GBP)(?=\d)", "$"),
    (r"(?i)\bnegative (?=[$\d])", "-"),
    (r"([$€£][\d.]{1,9})(?i:(k|m|bn?))\b", lambda m: f"{m[1]} {_SUFFIXES[m[2].lower()]}"),
    (r"(?<![\d.,-])([\d.]{1,9})(?= ?(?:°[CF]?|degrees) below zero)", r"-\1"),
    (r"(?i)(?<=\d )(?:mil[lh]?i?[oóõã]\w{1,4}|mio\b|млн|миллион\w*)", "million"),
    (r"(?i)(?<=\d )(?:mill?iard\w*|mrd\b|млрд|миллиард\w*)", "billion"),
    (r"(?<=\d)(k|bn|B)\b", lambda m: f" {_SUFFIXES[m[1].lower()]}"),
    (
        r"(?<![\d.,])(?:\d{1,9}(?:\.\d{1,9})?[百千万萬亿億]{1,2}){1,4}(?:\d{1,4}(?!\d))?(?![克米瓦])",
        _in_myriads,
    ),
    ("[⁻⁰¹²³⁴-⁹]+", lambda found: "^" + _decomposed(found)),
    (r"\\[dtc]frac", r"\\frac"),
    (r"(?<=\d) ?(?=[¼-¾⅐-⅞]|\\frac)", " "),
    ("[¼-¾⅐-⅞]", _decomposed),
    (r"- ?\\frac\{-", r"\\frac{"),
    (r"(?<![\w)}] )- (?=\\frac)", "-"),
    (rf"\\frac{_ARGUMENT}{_ARGUMENT}", lambda m: f"{m[1] or m[2]}/{m[3] or m[4]}"),
    (rf"(?<=\d) ?[x×*·] ?10{_TEN_POWER}", r"e\1"),
    (rf"(?<![\d.,])10{_TEN_POWER}", r"1e\1"),
    (r"(?<=\d )( ?[A-Za-z/]{1,12})(?<![ ][xyzn])\^[{(]?-?\d[})]?", r"\1"),  # A unit's power.
    (r"(?<=\d)([cmk]?m|ft|in)\^[{(]?\d[})]?", r"\1"),
    (r" {2,}", " "),
]
_SPELLINGS = [(re.compile(spelling), replacement) for spelling, replacement in _RESPELLINGS]


class Number(NamedTuple):
    """A number that was read, with the text that it was read from."""

    value: Fraction
    is_percent: bool
    text: str
    #: What a word such as "million" multiplied it by.
    scale: int
    #: The 1/3 of "1/3 = 0.33".
    unrounded: Fraction | None = None

    def __str__(self) -> str:
        return self.text


class Numeral(NamedTuple):
    """Digits, where a text has them."""

    start: int
    end: int
    #: None if they are only a part of something, as the 2 in 4√2 is.
    number: Number | None


def respelled(text: str) -> str:
    """A `plain` text with each number in the one spelling that `numerals` reads."""
    for spelling, replacement in _SPELLINGS:
        text = spelling.sub(replacement, text)
    return text


def with_digits(text: str) -> str:
    """With digits for the words from zero to ninety-nine."""
    return _IN_WORDS.sub(
        lambda found: str(sum(_WORDS.get(word.lower(), 0) for word in found.groups(""))), text
    )


def scales_in(question: str) -> set[int]:
    """Those that it speaks of, as in "How many millions?" or "$3k"."""
    text = respelled(question).casefold()
    return {scale for word, scale in SCALES.items() if word in text}


def numerals(text: str) -> list[Numeral]:
    return [Numeral(*found.span(), _value(found)) for found in _NUMBER.finditer(text)]


def only_number(text: str) -> Number | None:
    """The number that an ideal is. None if it reads two ways, as 3,14 and a ledger's (7) do."""
    text = respelled(plain(re.sub(r"^\s*[-\u2212\u2013]\s+", "-", text)))
    if len(found := numerals(text)) != 1:
        return None
    before, after = text[: found[0].start], text[found[0].end :]
    may_be_negative = re.search(r"[-(][\W_]*\Z", before[-9:]) or re.fullmatch(r"\W*-\W*", after[:9])
    return None if may_be_negative or re.search(r"\d|^#\w", before + after) else found[0].number


def _value(found: re.Match[str]) -> Number | None:
    text, (start, end) = found.string, found.span()
    if _PART_BEFORE.search(text, max(0, start - 16), start) or _PART_AFTER.match(text, end):
        return None
    try:
        value, denominator, whole = (
            Fraction(re.sub("[,' ]", "", found[name] or default))
            for name, default in (("value", ""), ("denominator", "1"), ("whole", "0"))
        )
        size = whole + value / denominator
    except (ValueError, ZeroDivisionError):
        return None
    if " /" in found[0] and size.denominator == 1:
        return None  # "21 / 7" repeats a problem; it does not answer one.
    scale = SCALES.get((found["scale"] or "").lower(), 1)
    size *= -scale if found["minus"] or found["late_minus"] else scale
    return Number(size, bool(found["percent"]), re.sub("[$€£¥₹]", "", found[0]), scale)
