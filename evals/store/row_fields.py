"""A row's own fields, without secrets: briefly for its outcome, and whole for an export."""

import itertools
import json
import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from evals.core import JsonObject, excerpt
from evals.util import jsonio, redaction, secrets

_MOST_FIELDS, _LONGEST_VALUE, _LONGEST_LIST = 32, 80, 8


def kept_fields(fields: Iterable[tuple[object, object]]) -> dict[str, str]:
    """Those that could name a group, for `compare --by`."""
    texts = ((name, text) for name, value in _flat(fields) if (text := _as_text(value)).strip())
    return {
        name: excerpt(redaction.scrub(text[: 4 * _LONGEST_VALUE]), _LONGEST_VALUE)
        for name, text in itertools.islice(texts, _MOST_FIELDS)
    }


def may_be_cut(kept: Mapping[str, object]) -> bool:
    """True if what `kept_fields` gave has reached one of its limits."""
    return len(kept) == _MOST_FIELDS or any(len(str(x)) == _LONGEST_VALUE for x in kept.values())


def whole_fields(row: Mapping[str, object]) -> JsonObject:
    """As JSON holds them. A secret of the row is also masked where another field repeats it."""
    plain, hidden = jsonio.plain(row), set[str]()

    def note(name: str, text: str) -> str:
        is_long = len(text) >= secrets.SHORTEST
        if is_long and secrets.names_a_secret(name) and not secrets.is_placeholder(text):
            hidden.add(text)
        return text

    def masked(name: str, text: str) -> str:
        if secrets.names_a_secret(name):
            return secrets.MASK
        return redaction.scrub(redaction.replaced(text, hidden, lambda _: secrets.MASK))

    redaction.map_text(plain, note)
    return dict(_flat(redaction.map_text(_without_named(plain), masked).items()))


def _without_named(value: Any) -> Any:
    """However deep it lies, and whatever its type, what is named like a secret goes."""
    if isinstance(value, dict):
        return {k: _without_named(v) for k, v in value.items() if not secrets.names_a_secret(k)}
    return list(map(_without_named, value)) if isinstance(value, list) else value


def _flat(fields: Iterable[tuple[object, object]], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """The fields of a field get dotted names. One that is named like a secret is left out."""
    for name, value in fields:
        if secrets.names_a_secret(str(name)):
            continue
        if type(value) is not str and isinstance(value, Mapping) and not prefix:
            yield from _flat(value.items(), f"{name}.")
        else:
            yield f"{prefix}{name}", value


def _as_text(value: object) -> str:
    """Empty for what is missing, or is more than a few plain values."""
    if isinstance(value, str):
        return value
    parts = value if isinstance(value, list) else [value]
    is_plain = len(parts) <= _LONGEST_LIST and all(isinstance(x, str | int | float) for x in parts)
    if not is_plain or (isinstance(value, float) and math.isnan(value)):
        return ""
    # A number from a data file knows how it was spelled there.
    return getattr(value, "text", None) or json.dumps(value, ensure_ascii=False)
