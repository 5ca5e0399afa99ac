"""Reading tool calls, as an API gives them or as a file holds them."""

from typing import Any

from evals.checks.reading.json_values import parse_json
from evals.core import JsonObject


def listed(value: object) -> list[Any]:
    """A table's cell holds JSON as text."""
    value = parse_json(value) if isinstance(value, str) else value
    return value if isinstance(value, list) else [value]


def read_calls(value: object) -> list[JsonObject] | None:
    """Each call as a name and arguments, or None if one of them is not a call."""
    calls = []
    try:
        for item in listed(value):
            function = item.get("function", item)
            arguments = function.get("arguments") or {}
            arguments = parse_json(arguments) if isinstance(arguments, str) else arguments
            if not isinstance(function["name"], str) or not isinstance(arguments, dict):
                return None
            calls.append({"name": function["name"], "arguments": arguments})
    except (ValueError, LookupError, TypeError, AttributeError):
        return None
    return calls
