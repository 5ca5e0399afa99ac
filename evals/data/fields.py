"""Finding a field in a row, and saying what to type when it is not there."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from evals.core import excerpt
from evals.data.tables import NO_HEADER, column_key

#: A sample's fields by name.
Row = Mapping[str, Any]

#: What published files call our fields, the likeliest first.
_USUAL_NAMES = {
    "input": ("question", "stem", "problem", "prompt", "query", "ctx", "instruction", "text"),
    "ideal": ("answer", "target", "answerkey", "best_answer", "expected", "label", "output"),
    "choices": ("text", "endings", "options"),
    "id": ("task_id", "unique_id", "question_id"),
}
_POSITION = re.compile(r"-?[0-9]{1,9}")
_DEEPEST_SHOWN = 3
_LONGEST_NAME = 40


def find_key(row: Row, name: str) -> str | None:
    wanted = column_key(name)
    for key in row:
        if column_key(key) == wanted:
            return key
    return None


def field_at(value: object, path: str) -> Any:
    """Raises LookupError if nothing is there. A path through a list gives a list."""
    step, _, rest = path.partition(".")
    if isinstance(value, list):
        if not _POSITION.fullmatch(step):
            return [field_at(item, path) for item in value]
        return field_at(value[int(step)], rest) if rest else value[int(step)]
    if isinstance(value, Mapping):
        if (key := path if path in value else find_key(value, path)) is not None:
            return value[key]
        if rest:
            return field_at(field_at(value, step), rest)
    raise LookupError(path)


def fields_at(row: object, paths: Iterable[str]) -> dict[str, Any]:
    """By path, those that the row has."""
    found = {}
    for path in paths:
        # Most rows lack an id, and an exception for each would be slow.
        if "." in path or not isinstance(row, dict) or find_key(row, path) is not None:
            with suppress(LookupError):
                found[path] = field_at(row, path)
    return found


def missing_field(row: Row, name: str, field: str | None = None) -> str:
    """`name` was looked for as our `field`, which is the same by default."""
    row, field = getattr(row, "raw", row), field or name
    shown = excerpt(", ".join(_paths(row)), 300) or "none"
    return f"no column or field '{name}'; it has: {shown}.{_remedy(row, field)}"


def key_of_rows(whole: Row) -> str | None:
    """The key of the longest list of objects, where a file's rows are likely to be."""
    lists = {
        key: len(value)
        for key, value in whole.items()
        if isinstance(value, list) and value and all(isinstance(row, dict) for row in value)
    }
    return max(lists, key=lists.__getitem__, default=None)


def _remedy(row: Row, field: str) -> str:
    if field == "ideal" and row.keys() & {"checks", "contains", "not_contains", "rubric"}:
        return " For rows that have checks, use eval=checks."
    if field not in _USUAL_NAMES:
        return ""
    likely = {name: _likely_path(row, name) for name in dict.fromkeys([field, "input", "ideal"])}
    if (key := key_of_rows(row)) and "input" not in row and "." in (likely["input"] or ""):
        with suppress(LookupError):
            if isinstance(field_at(row, str(likely["input"])), list):
                return f" If the rows are under {key}, add {_override('records', key)}."
    if not any(likely.values()) and any(len(key) > _LONGEST_NAME or "?" in key for key in row):
        return f" {NO_HEADER}"
    overrides = [
        _override(f"fields.{name}", path or "COLUMN")
        for name, path in likely.items()
        if name == field or (path and path != name and find_key(row, name) is None)
    ]
    return f" Name it with {' '.join(overrides)}."


def _override(key: str, value: str) -> str:
    is_plain = re.fullmatch(r"[A-Za-z_][\w.-]*", value, re.ASCII)
    return f"eval.args.{key}={value}" if is_plain else f"\"eval.args.{key}='{value}'\""


def _likely_path(row: Row, field: str) -> str | None:
    paths = sorted(_paths(row), key=lambda path: path.count("."))
    for name in field, *_USUAL_NAMES[field]:
        for path in paths:
            if column_key(path.rpartition(".")[2]) == name:
                return path
    return None


def _paths(row: Row, prefix: str = "") -> Iterator[str]:
    """Each field that has a value of its own, and is not just more fields."""
    for key, value in row.items():
        inner = value[0] if isinstance(value, list) and value else value
        is_nest = isinstance(inner, Mapping) and inner and "role" not in inner
        if is_nest and prefix.count(".") < _DEEPEST_SHOWN:
            yield from _paths(inner, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}"
