"""Paths such as `data.items.0.name` into a JSON value."""

import re
from collections.abc import Iterator

_STEP = re.compile(r"\[(-?[0-9]+)\]|((?:(?!\[-?[0-9]+\])[^.])+)")


def value_at(value: object, path: str) -> object:
    """Raises LookupError if nothing is there. `.` is the whole, and `$.a[0]` is `a.0`."""
    for holder, step in steps_to(value, path):
        value = _child(holder, step)
    return value


def steps_to(value: object, path: str) -> Iterator[tuple[object, str]]:
    """Each object or list on the way, with the step that is taken from it."""
    if not (isinstance(value, dict) and path in value):
        path = re.sub(r"^\$(?=[.\[]|$)\.?", "", path)
    while found := _first_step(value, path):
        step, path = found
        yield value, step
        value, path = _child(value, step), path.removeprefix(".")


def _first_step(value: object, path: str) -> tuple[str, str] | None:
    """With the rest of the path. A key may have dots, as a file's name has. The longest wins."""
    if isinstance(value, dict):
        for end in range(len(path), 0, -1):
            if path[end : end + 1] in ("", ".", "[") and path[:end] in value:
                return path[:end], path[end:]
    found = _STEP.search(path)
    return (found[1] or found[2], path[found.end() :]) if found else None


def _child(value: object, step: str) -> object:
    if isinstance(value, dict):
        return value[step]
    if isinstance(value, list) and re.fullmatch(r"-?[0-9]{1,9}", step):
        return value[int(step)]
    raise LookupError(step)
