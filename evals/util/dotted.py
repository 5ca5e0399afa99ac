"""Paths such as `data.items.0.name` into a JSON value."""

import re
from collections.abc import Iterator


def value_at(value: object, path: str) -> object:
    """Raises LookupError if nothing is there. `.` is the whole, and `$.a[0]` is `a.0`."""
    for step in _steps(value, path):
        value = _child(value, step)
    return value


def steps_to(value: object, path: str) -> Iterator[tuple[object, str]]:
    """Each object or list on the way, with the step that is taken from it."""
    for step in _steps(value, path):
        yield value, step
        value = _child(value, step)


def _steps(value: object, path: str) -> list[str]:
    if isinstance(value, dict) and path in value:
        return [path]
    dotted = re.sub(r"\[(-?[0-9]+)\]", r".\1", re.sub(r"^\$(?=[.\[]|$)", "", path))
    return [step for step in dotted.split(".") if step]


def _child(value: object, step: str) -> object:
    if isinstance(value, dict):
        return value[step]
    if isinstance(value, list) and re.fullmatch(r"-?[0-9]{1,9}", step):
        return value[int(step)]
    raise LookupError(step)
