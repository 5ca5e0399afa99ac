"""Reading a conversation in the shape that an API or an agent framework gives it.

The shapes are those of the chat API, Responses, Anthropic, pydantic-ai, LangChain and
OpenTelemetry. Whatever is not known might be a call, so it is refused and never skipped.
"""

import contextlib
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple, cast

from evals.core import JsonObject
from evals.models.faults import shown
from evals.util import jsonio
from evals.util.jsonio import listed

_ROLES = {
    **dict.fromkeys(("assistant", "ai", "response"), "assistant"),
    **dict.fromkeys(("user", "human", "request"), "user"),
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("tool", "function"), "tool"),
}
_TEXT = re.compile(r"((in|out)put_)?text|refusal|user-prompt")
_CALL = re.compile(r"(\w+[_-])?(tool[_-](use|call))|\w+_call")
_RESULT = re.compile(
    r"(\w+[_-])?(tool[_-](result|return|call_response))|\w+_call_output|retry-prompt"
)
_NO_STEP = re.compile(
    r"(redacted_)?thinking|reasoning|system-prompt|compaction|mcp_list_tools"
    r"|(input_)?(image|audio|file)(_url)?|document|blob|uri"
)
#: What Responses has beside its messages.
_ITEM = re.compile(r"\w+_call(_output)?|reasoning|compaction|mcp_list_tools")
_CALL_LISTS = "tool_calls", "invalid_tool_calls", "function_call"


class Unreadable(ValueError):
    """A part of the conversation has no shape that is known."""

    def __init__(self, part: object) -> None:
        super().__init__(shown(jsonio.dumps(part)))


@dataclass(eq=False)
class ToolCall:
    """A call with its result. What was not told is None."""

    name: str
    #: Parsed, if they are JSON.
    arguments: object = None
    id: str | None = None
    result: str | None = None
    #: True if we saw it reach the environment.
    has_arrived: bool | None = None


@dataclass
class Step:
    """A message. One of the role `tool` is a result that has no call, and its text is the id."""

    role: str
    text: str = ""
    calls: list[ToolCall] = field(default_factory=list)


class _Result(NamedTuple):
    """What a call gave, before it is put with that call."""

    id: str | None
    text: str | None


def read_messages(messages: object) -> list[Step]:
    """`messages` is made of JSON's types. Raises Unreadable."""
    if not isinstance(messages, list):
        raise Unreadable(messages)
    steps, waiting, last = list[Step](), list[ToolCall](), None
    for message in messages:
        role, parts = _message(message)
        # Responses has an item for each call, where the others have one message for all.
        step = last if _is_item(message) else None
        for part in parts:
            if isinstance(part, _Result):
                step = None
                if call := next((c for c in waiting if part.id in (c.id, None)), None):
                    call.result = part.text
                    waiting.remove(call)
                else:
                    steps.append(Step("tool", part.id or ""))
                continue
            if isinstance(part, ToolCall) and role != "assistant":
                raise Unreadable(message)
            if step is None:
                steps.append(step := Step(role))
            if isinstance(part, str):
                step.text = "\n".join(filter(None, [step.text, part]))
            else:
                # Some servers number the calls of each reply afresh.
                waiting = [c for c in waiting if not part.id or c.id != part.id or c in step.calls]
                step.calls.append(part)
                waiting.append(part)
        last = step if role == "assistant" else None
    return steps


def _is_item(message: object) -> bool:
    is_bare = isinstance(message, dict) and "role" not in message
    return is_bare and bool(_ITEM.fullmatch(str(cast(JsonObject, message).get("type"))))


def _message(message: Any) -> tuple[str, list[str | ToolCall | _Result]]:
    if _is_item(message):
        return "assistant", list(_parts(message))
    speaker = _first(message, "role", "kind", "type") if isinstance(message, dict) else None
    if not (role := _ROLES.get(str(speaker))):
        raise Unreadable(message)
    content = _first(message, "parts", "content", "refusal")
    if role == "tool" and "parts" not in message:
        return role, [_result(message)]
    others = (name for name, value in message.items() if value and name not in _CALL_LISTS)
    has_other_calls = any(re.search("(?i)tool|call|function", name) for name in others)
    if has_other_calls or message.keys().isdisjoint({"parts", "content", *_CALL_LISTS}):
        raise Unreadable(message)
    parts = [part for block in listed(content) for part in _parts(block)]
    # LangChain lists again the calls that Anthropic's blocks hold.
    ids = {part.id for part in parts if isinstance(part, ToolCall) and part.id}
    calls = (read_call(each) for name in _CALL_LISTS for each in listed(message.get(name)))
    return role, [*parts, *(call for call in calls if call.id not in ids)]


def _parts(block: Any) -> Iterator[str | ToolCall | _Result]:
    if isinstance(block, str):
        yield block
        return
    kind = str(_first(block, "part_kind", "type")) if isinstance(block, dict) else ""
    if _TEXT.fullmatch(kind) or (kind == "retry-prompt" and not block.get("tool_name")):
        yield _text(_first(block, "text", "content", "refusal")) or ""
    elif _RESULT.fullmatch(kind):
        yield _result(block)
    elif _CALL.fullmatch(kind):
        # A tool that the provider runs, such as web_search_call, is named only by its type.
        is_hosted = not re.search("tool|function", kind)
        hosted = {"name": kind.removesuffix("_call"), "input": block.get("action")}
        yield read_call(hosted | block if is_hosted else block)
    elif not _NO_STEP.fullmatch(kind):
        raise Unreadable(block)


def read_call(given: object) -> ToolCall:
    if not isinstance(given, dict):
        raise Unreadable(given)
    inner = _first(given, "function", "custom")
    call = given | inner if isinstance(inner, dict) else given
    if not isinstance(name := _first(call, "name", "tool_name"), str) or not name:
        raise Unreadable(given)
    arguments = _first(call, "arguments", "parameters", "args", "input")
    with contextlib.suppress(ValueError):
        arguments = {} if arguments == "" else jsonio.if_text(arguments)
    return ToolCall(name, arguments, _id_of(call), _text(call.get("output")))


def _result(block: JsonObject) -> _Result:
    # The `id` of a whole message is its own, and no call's.
    named = block | {"id": None} if "role" in block else block
    return _Result(_id_of(named), _text(_first(block, "content", "output", "response", "result")))


def _id_of(block: JsonObject) -> str | None:
    return str(_first(block, "tool_call_id", "tool_use_id", "call_id", "id") or "") or None


def _text(value: Any) -> str | None:
    if isinstance(value, str | None):
        return value
    blocks = value if isinstance(value, list) else []
    if blocks and all(isinstance(x, dict) and _TEXT.fullmatch(str(x.get("type"))) for x in blocks):
        return "\n".join(str(block.get("text", "")) for block in blocks)
    return jsonio.dumps(value)


def _first(block: JsonObject, *names: str) -> Any:
    return next((block[name] for name in names if block.get(name) is not None), None)
