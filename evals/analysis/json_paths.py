"""What a JSON value holds, and where two differ, by dotted path.

A state may have megabytes, so the time is linear in its size and what comes back is bounded.
"""

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TypedDict

from evals.util import jsonio

_ABSENT = object()
_MOST_DIFFERENCES, _MOST_LINES, _WIDTH = 20, 10, 200
#: How much of what two texts share is shown before the place at which they differ.
_LEAD = 40


class Difference(TypedDict):
    """Each side's value at a path, as a short text. None if it has nothing there."""

    path: str
    a: str | None
    b: str | None


class Differences(TypedDict):
    """The first of them, and how many there are."""

    count: int
    first: list[Difference]


def listing(value: object, most_lines: int) -> list[str]:
    """`path: value` for each of its first values, with a text of several lines below its path."""
    lines = list(itertools.islice(_listed(value), most_lines + 1))
    return [*lines[:most_lines], "..."] if lines[most_lines:] else lines


def _listed(whole: object) -> Iterator[str]:
    waiting: list[tuple[str, object]] = [("", whole)]
    while waiting:
        path, value = waiting.pop()
        label = f"{_cut(path)}: " if path else ""
        if isinstance(value, dict | list) and value:
            items = value.items() if isinstance(value, dict) else enumerate(value)
            waiting += reversed([(_joined(path, key), item) for key, item in items])
        elif isinstance(value, str) and "\n" in value:
            yield from filter(None, [label.rstrip()])
            yield from _first([f"  {_cut(line)}" for line in value.splitlines()], "  ")
        else:
            yield label + _cut(jsonio.dumps(value))


def are_same(a: object, b: object) -> bool:
    return not any(_differing(a, b))


def differences(a: object, b: object) -> Differences:
    found = _differing(a, b)
    first = [_described(*each) for each in itertools.islice(found, _MOST_DIFFERENCES)]
    return Differences(count=len(first) + sum(1 for _ in found), first=first)


def _differing(ours: object, theirs: object) -> Iterator[tuple[str, object, object]]:
    waiting: list[tuple[str, object, object]] = [("", ours, theirs)]
    while waiting:
        path, a, b = waiting.pop()
        inner: list[tuple[object, object, object]] = []
        if isinstance(a, dict) and isinstance(b, dict):
            inner = [(key, a.get(key, _ABSENT), b.get(key, _ABSENT)) for key in a | b]
        elif isinstance(a, list) and isinstance(b, list):
            # One item more must not make all those after it differ.
            end = _shared(a[::-1], b[::-1]) if len(a) != len(b) else 0
            pairs = itertools.zip_longest(a[: len(a) - end], b[: len(b) - end], fillvalue=_ABSENT)
            inner = [(place, x, y) for place, (x, y) in enumerate(pairs)]
        elif a != b or isinstance(a, bool) != isinstance(b, bool):
            yield path, a, b
        waiting += [(_joined(path, key), x, y) for key, x, y in reversed(inner)]


def _described(path: str, a: object, b: object) -> Difference:
    present = [value for value in (a, b) if value is not _ABSENT]
    if all(isinstance(value, str) for value in present) and any("\n" in str(v) for v in present):
        x, y = _own_lines(*("" if value is _ABSENT else str(value) for value in (a, b)))
    else:
        x, y = where_they_differ(*("" if v is _ABSENT else jsonio.dumps(v) for v in (a, b)))
    return Difference(path=_cut(path), a=None if a is _ABSENT else x, b=None if b is _ABSENT else y)


def _own_lines(a: str, b: str) -> tuple[str, str]:
    """The numbered lines that each text has and the other lacks; if none, those that moved."""
    x, y = (text.split("\n") if text else [] for text in (a, b))
    start = _shared(x, y)
    end = _shared(x[start:][::-1], y[start:][::-1])
    ours, theirs = (list(enumerate(lines[: len(lines) - end], 1))[start:] for lines in (x, y))
    if any(own := (_without(ours, theirs), _without(theirs, ours))):
        ours, theirs = own
    # A long line is shown from near the first place at which it differs.
    skipped = _skipped(ours[0][1], theirs[0][1]) if ours and theirs else 0

    def shown(lines: list[tuple[int, str]]) -> str:
        texts = (_cut(line, skipped if n == lines[0][0] else 0) for n, line in lines)
        numbered = [f"{n}: {_visible(text)}" for (n, _), text in zip(lines, texts, strict=True)]
        return "\n".join(_first(numbered))

    return shown(ours), shown(theirs)


def _without(lines: list[tuple[int, str]], others: list[tuple[int, str]]) -> list[tuple[int, str]]:
    spare, kept = Counter(line for _, line in others), []
    for number, line in lines:
        spare[line] -= 1
        if spare[line] < 0:
            kept.append((number, line))
    return kept


def _visible(line: str) -> str:
    return line if line and line == line.rstrip() else jsonio.dumps(line)


def _first(lines: list[str], indent: str = "") -> list[str]:
    more = len(lines) - _MOST_LINES
    return [*lines[:_MOST_LINES], f"{indent}... and {more:,} more lines"] if more > 1 else lines


def where_they_differ(a: str, b: str) -> tuple[str, str]:
    """A short stretch of each text, which holds the first place at which they differ."""
    skipped = _skipped(a, b)
    return _cut(a, skipped), _cut(b, skipped)


def _skipped(a: str, b: str) -> int:
    shared = _shared(a, b)
    is_in_view = shared < _WIDTH - _LEAD or max(len(a), len(b)) <= _WIDTH or a == b
    return 0 if is_in_view else shared - _LEAD


def _cut(text: str, start: int = 0) -> str:
    end = start + _WIDTH
    return ("..." if start else "") + text[start:end] + ("..." if len(text) > end else "")


def _shared(a: Sequence[object], b: Sequence[object]) -> int:
    """How many items the two start with alike."""
    unlike = (place for place, (x, y) in enumerate(zip(a, b, strict=False)) if x != y)
    return next(unlike, min(len(a), len(b)))


def _joined(path: str, key: object) -> str:
    return f"{path}.{key}" if path else str(key)
