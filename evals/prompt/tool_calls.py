"""A model's tool calls, as they go back to it in a later prompt."""

import re

from evals.core import JsonObject
from evals.util import jsonio


def offered_name(name: str) -> str:
    """MCP allows names that the model APIs refuse."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)[:64]


def parsed_arguments(arguments: object) -> JsonObject:
    if isinstance(arguments, str | None):
        arguments = jsonio.loads((arguments or "").strip() or "{}")
    if not isinstance(arguments, dict):
        raise ValueError("this is another kind of value")
    return arguments


def as_sent_back(calls: list[JsonObject], id_prefix: str) -> list[JsonObject]:
    """Servers parse the history, and refuse a call that has no id or has broken arguments."""
    return [_mended(call, f"{id_prefix}_{number}") for number, call in enumerate(calls)]


def _mended(call: JsonObject, spare_id: str) -> JsonObject:
    function = call["function"] if isinstance(call.get("function"), dict) else {"name": "unnamed"}
    try:
        parsed = parsed_arguments(arguments := function.get("arguments"))
    except ValueError:
        parsed = {}
    text = arguments if parsed and isinstance(arguments, str) else jsonio.dumps(parsed)
    function = function | {"arguments": text}
    return call | {"id": call.get("id") or spare_id, "type": "function", "function": function}
