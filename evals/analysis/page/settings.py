"""A run's settings, and the words in which two runs' settings differ."""

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from typing import Any, NamedTuple

from evals.analysis.results import Results
from evals.core.differences import HOW_IT_RAN, differences
from evals.interop.log import OPENAI_EVALS
from evals.util import jsonio

_LINE, _WORD = re.compile(r".*\n|.+"), re.compile(r"\w+|\W")
_LONG = 2000
_FOLD = re.compile(r"(.{200}\S{0,40})(.*?)(\S{0,40}.{200})", re.DOTALL)


class Piece(NamedTuple):
    """A stretch of a setting's text."""

    text: str
    is_changed: bool

    @property
    def folded(self) -> tuple[str, ...] | None:
        """Of a long stretch, the start, the middle and the end, split between words."""
        found = _FOLD.fullmatch(self.text) if len(self.text) > _LONG else None
        return found and found.groups()


def displayed(value: Any) -> str:
    if value is None:
        return "(none)"
    return value if isinstance(value, str) else jsonio.dumps(value)


def is_long(pieces: Sequence[Piece]) -> bool:
    """Such a value scrolls in a box of its own."""
    return sum(len(piece.text) for piece in pieces) > _LONG


def of_run(run: Results) -> dict[str, str]:
    """Those that bear on the scores."""
    given = {} if run.tool == OPENAI_EVALS else differences(run.config, {})
    return {key: displayed(v) for key, (v, _) in given.items() if not HOW_IT_RAN.fullmatch(key)}


def marked(a: Any, b: Any) -> tuple[list[Piece], list[Piece]]:
    """Both values whole, in pieces that are the same in the other or not."""
    sides: tuple[list[Piece], list[Piece]] = [], []
    for is_changed, *texts in _differences(displayed(a), displayed(b), _LINE, _WORD):
        for pieces, text in zip(sides, texts, strict=True):
            if text and pieces and pieces[-1].is_changed == is_changed:
                pieces[-1] = Piece(pieces[-1].text + text, is_changed)
            elif text:
                pieces.append(Piece(text, is_changed))
    return sides


def _differences(a: str, b: str, *units: re.Pattern[str]) -> Iterator[tuple[bool, str, str]]:
    """By the first unit, and by the next within each stretch that changed."""
    if not units:
        yield True, a, b
        return
    ours, theirs = units[0].findall(a), units[0].findall(b)
    # Matching is quadratic, unless a long text's commonest words are left out of it.
    matcher = SequenceMatcher(None, ours, theirs, autojunk=len(ours) * len(theirs) > 1_000_000)
    for kind, *ends in matcher.get_opcodes():
        x, y = "".join(ours[ends[0] : ends[1]]), "".join(theirs[ends[2] : ends[3]])
        if kind == "equal":
            # A space between two changed words is no likeness.
            yield x == " " and 0 < ends[0] < len(ours) - 1, x, y
        else:
            yield from _differences(x, y, *units[1:])
