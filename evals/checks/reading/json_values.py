"""JSON as its standard has it: no NaN, and true is not 1."""

import json
import re
import unicodedata
from typing import Any, NamedTuple, NoReturn

from evals.util import jsonio


def _refuse(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is not JSON")


_STANDARD = json.JSONDecoder(parse_constant=_refuse)


def parse_json(text: str) -> Any:
    return jsonio.loads(text, _STANDARD)


def is_json(text: str) -> bool:
    try:
        parse_json(text)
    except ValueError:
        return False
    return True


def is_as_written(found: Any, written: Any) -> bool:
    """YAML data keeps `True` as text, though whoever writes it beside a boolean means that."""
    is_its_word = isinstance(found, bool) and written in (str(found), str(found).upper())
    return is_its_word or same_json(found, written)


def same_json(a: Any, b: Any) -> bool:
    if isinstance(a, dict) and isinstance(b, dict):
        return a.keys() == b.keys() and all(same_json(a[key], b[key]) for key in a)
    if isinstance(a, list) and isinstance(b, list):
        return len(a) == len(b) and all(map(same_json, a, b))
    if isinstance(a, str) and isinstance(b, str):
        return unicodedata.normalize("NFC", a) == unicodedata.normalize("NFC", b)
    return isinstance(a, bool) == isinstance(b, bool) and bool(a == b)


_OBJECT = re.compile(r"""\{[\s>]*+["'][^"'\n]{1,80}["']\s*+:""")
_TEXT = r"""(?:"(?:[^"\\]|\\.)*+"?|'(?:[^'\\\n]|\\.)*+'?)"""
_TOKEN = re.compile(rf"(?s)({_TEXT})(?:\s*+:\s*+({_TEXT}|[\w.+/-]++)?)?|[{{}}]")


class Field(NamedTuple):
    """A key whose value is a text, a number or a constant."""

    depth: int
    key: str
    value: str
    #: The reply ends in this value, so there may have been more of it.
    is_open: bool


def split_json(reply: str) -> tuple[list[Field], str]:
    """The fields of each object, and the reply without those objects."""
    fields: list[Field] = []
    prose, position = [], 0
    while opening := _OBJECT.search(reply, position):
        own, end = _object_at(reply, start := opening.start())
        lead = reply[position:start]
        # A judge may quote broken JSON, and go on to its verdict.
        if end is None and ("\n\n" in reply[start:] or lead.rpartition("\n")[2].strip(" `*_>")):
            break
        fields += own
        prose.append(lead)
        position = end or len(reply)
    prose.append(reply[position:])
    return fields, "\n".join(prose)


def _object_at(reply: str, start: int) -> tuple[list[Field], int | None]:
    """Its fields, and where it ends if it does."""
    fields, depth = [], 0
    for token in _TOKEN.finditer(reply, start):
        depth += {"{": 1, "}": -1}.get(token[0], 0)
        if value := token[2]:
            is_open = token.end() == len(reply) and (len(value) < 2 or value[-1] not in "\"'")
            fields.append(Field(depth, token[1].strip("\"'"), value.strip("\"'"), is_open))
        if not depth:
            return fields, token.end()
    return fields, None
