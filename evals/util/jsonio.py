"""JSON that any reader accepts, whatever an eval or a model put into it."""

import dataclasses
import hashlib
import json
import math
import re
from collections.abc import Callable, Mapping
from decimal import Decimal
from enum import Enum
from typing import Any

MAX_DEPTH = 100

_HALF_PAIR = re.compile("[\ud800-\udfff]")


def plain(value: Any, other: Callable[[Any], Any] = str) -> Any:
    """The nearest value made of JSON's types. What is not a finite number becomes null."""
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, Mapping):
        return {str(key): plain(item, other) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item, other) for item in value]
    if isinstance(value, set | frozenset):
        return sorted((plain(item, other) for item in value), key=str)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {f.name: plain(getattr(value, f.name), other) for f in dataclasses.fields(value)}
    for method in "model_dump", "tolist":
        if hasattr(value, method):
            return plain(getattr(value, method)(), other)
    return other(value)


def by_value(value: Any) -> Any:
    """As `plain`, with the value of each enum and decimal. Digests hold their names and texts."""

    def other(odd: Any) -> Any:
        if isinstance(odd, Enum):
            return by_value(odd.value)
        return plain(float(odd)) if isinstance(odd, Decimal) else str(odd)

    return plain(value, other)


_ENCODER = json.JSONEncoder(ensure_ascii=False, allow_nan=False, default=plain)
_CANONICAL = json.JSONEncoder(sort_keys=True, separators=(",", ":"), default=plain)
_DECODER = json.JSONDecoder()


def dumps(value: Any, *, indent: int | None = None) -> str:
    """Strict JSON that encodes as UTF-8: half a surrogate pair becomes U+FFFD."""
    if indent:
        text = json.dumps(plain(value), ensure_ascii=False, indent=indent)
    else:
        try:
            text = _ENCODER.encode(value)
        except (TypeError, ValueError):
            text = _ENCODER.encode(plain(value))
    if text.isascii():
        return text
    # Readers that split on every Unicode line break would otherwise cut a line in two.
    for line_break in "\x85\u2028\u2029":
        text = text.replace(line_break, f"\\u{ord(line_break):04x}")
    return whole_characters(text)


def whole_characters(text: str) -> str:
    return _HALF_PAIR.sub("\ufffd", text)


def digest(value: Any, length: int = 16) -> str:
    """A hash that ignores key order and spacing. Logs and caches hold these: never change it."""
    try:
        text = _CANONICAL.encode(value)
    except TypeError:
        text = _CANONICAL.encode(plain(value))
    return hashlib.sha256(text.encode()).hexdigest()[:length]


def loads(text: str, decoder: json.JSONDecoder = _DECODER) -> Any:
    """Parse JSON from outside. Raises ValueError, also past the limit on nesting."""
    try:
        value = decoder.decode(text)
        too_deep = text.count("[") + text.count("{") > MAX_DEPTH and _depth(value) > MAX_DEPTH
    except RecursionError:
        too_deep = True
    if too_deep:
        raise ValueError(f"nested deeper than the limit of {MAX_DEPTH} levels")
    return value


def if_text(value: object) -> Any:
    """A cell, or a value on the command line, may hold JSON as text."""
    return loads(value) if isinstance(value, str) else value


def listed(value: Any) -> list[Any]:
    """Where a list is expected, one item may stand alone, and null stands for none."""
    return value if isinstance(value, list) else [] if value is None else [value]


def _depth(value: Any) -> int:
    depth, level = 0, [value]
    while level := [item for item in level if isinstance(item, list | dict)]:
        depth += 1
        level = [x for item in level for x in (item.values() if isinstance(item, dict) else item)]
    return depth


def size(value: object) -> int:
    """How many characters its texts have."""
    if isinstance(value, str):
        return len(value)
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return sum(map(size, items))
