"""An expected JSON value, any part of which may be `{one_of: [...], optional: true}`."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from evals.checks.reading.json_values import is_as_written
from evals.core import InputError, JsonObject, excerpt
from evals.util import jsonio

A = TypeVar("A")
B = TypeVar("B")

#: In place of the value of a key that is not there.
ABSENT = object()
_ONE_OF, _ANY = "one_of", "any"


def _is_choice(wanted: object) -> bool:
    return isinstance(wanted, dict) and (
        _ONE_OF in wanted or wanted.keys() in ({"optional"}, {"any_of"})
    )


def _is_optional(choice: JsonObject) -> bool:
    """YAML data keeps `True` as text."""
    return str(choice.get("optional")).lower() == "true"


def validate_wanted(wanted: Any) -> None:
    if _is_choice(wanted):
        options, optional = wanted.get(_ONE_OF, _ANY), wanted.get("optional", False)
        is_listed = options == _ANY or (isinstance(options, list) and options)
        is_switch = str(optional).lower() in ("true", "false")
        if not (is_listed and is_switch) or wanted.keys() - {_ONE_OF, "optional"}:
            raise InputError(
                "write a choice as {one_of: [a, b]} or {one_of: any}, with `optional: true` if the "
                f"value may be left out; not as {excerpt(jsonio.dumps(wanted), 80)}."
            )
    parts = wanted.values() if isinstance(wanted, dict) else wanted
    for part in parts if isinstance(wanted, dict | list) else ():
        validate_wanted(part)


def fits(found: Any, wanted: Any, same: Callable[[Any, Any], bool] = is_as_written) -> bool:
    fit = functools.partial(fits, same=same)
    if _is_choice(wanted):
        if found is ABSENT:
            return _is_optional(wanted)
        options = wanted.get(_ONE_OF, _ANY)
        return options == _ANY or any(fit(found, each) for each in options)
    if isinstance(found, dict) and isinstance(wanted, dict):
        has_no_more = found.keys() <= wanted.keys()
        return has_no_more and all(fit(found.get(key, ABSENT), x) for key, x in wanted.items())
    if isinstance(found, list) and isinstance(wanted, list):
        return len(found) == len(wanted) and all(map(fit, found, wanted))
    return same(found, wanted)


def with_defaults(value: Any, schema: object) -> object:
    """With the schema's default for each property that is left out, at any depth."""
    if not isinstance(schema, dict):
        return value
    if _is_choice(value):
        if not isinstance(options := value.get(_ONE_OF), list):
            return value
        default = [schema["default"]] if _is_optional(value) and "default" in schema else []
        return value | {_ONE_OF: [with_defaults(each, schema) for each in options + default]}
    if isinstance(value, list):
        return [with_defaults(item, schema.get("items")) for item in value]
    if not isinstance(value, dict) or not isinstance(known := schema.get("properties"), dict):
        return value
    defaults = {k: p["default"] for k, p in known.items() if isinstance(p, dict) and "default" in p}
    return {key: with_defaults(item, known.get(key)) for key, item in (defaults | value).items()}


def pair_off(made: Sequence[A], wanted: Sequence[B], fit: Callable[[A, B], bool]) -> bool:
    """True if each has a partner of its own. The first that fits may be needed by another."""
    if len(made) != len(wanted):
        return False
    table = [[fit(a, b) for b in wanted] for a in made]
    if all(sum(row) <= 1 for row in table):
        return all(map(any, zip(*table, strict=True)))
    from scipy.optimize import linear_sum_assignment

    rows, columns = linear_sum_assignment(table, maximize=True)
    return all(table[row][column] for row, column in zip(rows, columns, strict=True))
