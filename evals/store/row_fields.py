"""The fields of a row that an outcome keeps, so that `compare --by` can group by them."""

import itertools
import json
import math
from collections.abc import Iterable, Iterator, Mapping

from evals.core import excerpt
from evals.util import redaction, secrets

_MOST_FIELDS, _LONGEST_VALUE, _LONGEST_LIST = 32, 80, 8


def kept_fields(fields: Iterable[tuple[object, object]]) -> dict[str, str]:
    """Those that could name a group. The fields of a field get dotted names."""
    return dict(itertools.islice(_as_texts(fields, ""), _MOST_FIELDS))


def _as_texts(fields: Iterable[tuple[object, object]], prefix: str) -> Iterator[tuple[str, str]]:
    for name, value in fields:
        if type(value) is not str and isinstance(value, Mapping) and not prefix:
            yield from _as_texts(value.items(), f"{name}.")
        elif (text := _as_text(value)).strip() and not secrets.names_a_secret(str(name)):
            text = redaction.scrub(text[: 4 * _LONGEST_VALUE])
            yield f"{prefix}{name}", excerpt(text, _LONGEST_VALUE)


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
