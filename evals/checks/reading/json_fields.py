"""The fields of the JSON objects in a reply, which may be malformed or cut off."""

import re
from typing import NamedTuple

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
