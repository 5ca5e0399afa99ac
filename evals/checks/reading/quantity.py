"""An expression as it was written, to LaTeX for its value and the words of its unit."""

import re
import unicodedata
from collections.abc import Callable
from typing import NamedTuple

from evals.checks.reading.numerals import SCALES

_MANTISSA = r"(?<![\w.^])(\d++(?:\.\d++)?|\.\d++)"
_TYPED: list[tuple[str, str | Callable[[re.Match[str]], str]]] = [
    (r"(?:\*\*|\^)(-\d+|\d{2,})", r"^{\1}"),
    (r"\*\*", "^"),
    (r"(?<![\\A-Za-z])pi\b", r"\\pi"),
    (r"√(\d+|[a-z]|\([^()]*\))", r"\\sqrt{\1}"),
    ("[⁻⁰¹²³⁴-⁹]+", lambda m: f"^{{{unicodedata.normalize('NFKC', m[0]).replace('−', '-')}}}"),
    (r"(?<=\d) ?(?:×|x(?= ?10\^)) ?", r" \\times "),
    (_MANTISSA + r"[eE]\+?(-?)0*(\d{1,3})(?![\w.^])", r"\1 \\times 10^{\2\3}"),
    (r"([_^])(\d+|[A-Za-z])", r"\1{\2}"),
]
#: Units that are written as signs, where the answer is one number.
_SIGNS = [
    (r"^\\\$ ?([\d.]+)$", r"\1 \\text{ dollars}"),
    (r"^(-?[\d.]+)(?:\^\{?\\circ\}?|°) ?(?:(?:\\text\{ ?)?C\}?)?$", r"\1 \\text{ degrees}"),
    (r"^(-?[\d.]+)(?:\^\{?\\circ\}?|°) ?(?:\\text\{ ?)?F\}?$", r"\1 \\text{ degrees Fahrenheit}"),
    (r"\\frac\{\\text\{ ?(\w+)\}\}\{\\text\{ ?(\w+)\}(\^\{\d\})?\}$", r"\\text{\1/\2}\3"),
]
_SPACE = r"(?:\s|~|\\[,;: ]|\\q?quad)"
_IN_TEXT = r"\\(?:text|textrm|mbox|mathrm) ?\{(?![eid]\})(?:[^{}]|\{[^{}]*+\})*+\}"
# Letters outside \text are variables, unless they are a word or a unit's usual symbol.
_WORD = r"(?!(?:sin|cos|tan|cot|sec|log|exp|and|abc)\b)(?=[a-z]*[aeiou])[a-z]{3,}+\b"
_SYMBOL = r"(?:[cmk]m|kg|ft|m[lL])\b"
_SPACED_SYMBOL = r"(?:mph|mi|in|lbs?|oz|hrs?|mg|sq|[mgsLNJWVK])\b(?![_(])"
_UNIT = re.compile(
    rf"(?<=[\w}})])(?:{_SPACE}*+{_IN_TEXT}|(?<=[\d}}]){_SPACE}*+{_SYMBOL}"
    rf"|(?<=[\d}}]){_SPACE}++{_WORD}|(?<=\d){_SPACE}++{_SPACED_SYMBOL})"
    rf"(?:{_SPACE}|{_IN_TEXT}|\^\{{-?\d\}}|\\cdot|/[a-z]++|{_WORD}|{_SYMBOL}|(?:in|m)\b|\.)*+$"
)
_LONGEST = 2000


class Quantity(NamedTuple):
    """`5 \\text{ million km}` has the value 5, a scale and the unit km."""

    value: str
    scale: int = 1
    unit: str = ""


def quantity(written: str) -> Quantity:
    for typed, latex in _TYPED:
        written = re.sub(typed, latex, written)
    for sign, unit in _SIGNS:
        written = re.sub(sign, unit, written)
    found = _UNIT.search(written, max(0, len(written) - _LONGEST))
    # In a formula that has variables, a lone letter at the end is one more.
    if not found or (len(found[0].strip()) == 1 and re.search("[A-Za-z]", _bare(written, found))):
        return Quantity(written)
    words = re.sub(rf"\\[A-Za-z]+|{_SPACE}|[{{}}.]", " ", found[0]).split()
    scale = SCALES.get(words[0].lower(), 1) if words else 1
    return Quantity(written[: found.start()], scale, " ".join(words[1:] if scale > 1 else words))


def _bare(written: str, unit: re.Match[str]) -> str:
    """The value, without its name or LaTeX's commands."""
    return re.sub(r"\\[A-Za-z]+", "", written[: unit.start()].rpartition("=")[2])
