"""Reading tool calls, as an API gives them or as a file holds them."""

import re
from collections.abc import Collection
from typing import Any

from evals.checks.reading.json_values import parse_json
from evals.core import JsonObject

# The names that OpenAI, Llama, Gemini and Anthropic give them.
_ARGUMENTS = ("arguments", "parameters", "args", "input")
_CALL_SYNTAX = re.compile(
    r"""<tool_call>|<function=|\[TOOL_CALLS\]|<\|python_tag\|>"""
    r"""|["'](?:arguments|function)["'] ?: ?["'{\[]|"tool_calls" ?: ?\[\s*+\{"""
)


def listed(value: object) -> list[Any]:
    """A table's cell holds JSON as text."""
    value = parse_json(value) if isinstance(value, str) else value
    return value if isinstance(value, list) else [value]


def read_calls(value: object) -> list[JsonObject] | None:
    """Each call as a name and arguments, or None if one of them is not a call."""
    calls = []
    try:
        items = listed(value)
        if len(items) == 1 and "tool_calls" in items[0]:  # It is a whole message.
            items = items[0]["tool_calls"] or []
        for item in items:
            function = item.get("function", item)
            given = next((function[key] for key in _ARGUMENTS if key in function), None)
            arguments = {} if given in (None, "") else given
            arguments = parse_json(arguments) if isinstance(arguments, str) else arguments
            if not isinstance(function["name"], str) or not isinstance(arguments, dict):
                return None
            calls.append({"name": function["name"], "arguments": arguments})
    except (ValueError, LookupError, TypeError, AttributeError):
        return None
    return calls


def attempts_a_call(text: str, names: Collection[str]) -> bool:
    """True for a call that was left in the text, as a server leaves one that it cannot parse."""
    tools = "|".join(map(re.escape, names))
    named = rf"""["']name["'] ?: ?["'](?:{tools})["']|^[\s`\[]{{0,9}}(?:{tools})\("""
    return bool(_CALL_SYNTAX.search(text) or (names and re.search(named, text)))
