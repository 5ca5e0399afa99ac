"""An episode's messages as numbered steps, in which a call and its result are one."""

import itertools
from collections.abc import Iterable, Iterator
from typing import NotRequired, TypedDict

from evals.core import JsonObject, Message
from evals.core.trajectory import ToolUse
from evals.prompt.base import content_text
from evals.prompt.tool_calls import parsed_arguments

AGENT, CALL = "agent", "call"


class Step(TypedDict):
    """Something that was said, or a call of a tool. It has no id, since ids differ by chance."""

    number: int
    #: AGENT, CALL, or the role of another speaker.
    kind: str
    text: NotRequired[str]
    name: NotRequired[str]
    #: Parsed, if they are a JSON object.
    arguments: NotRequired[object]
    result: NotRequired[str]


def is_instruction(message: JsonObject) -> bool:
    return message.get("role") in ("system", "developer")


def steps_in(messages: Iterable[JsonObject]) -> list[Step]:
    return [step for step, _ in steps_with_messages(messages)]


def steps_with_messages(messages: Iterable[JsonObject]) -> list[tuple[Step, JsonObject]]:
    """Each with the message that it is from. The opening instructions are no step."""
    found: list[tuple[Step, JsonObject]] = []
    unanswered: dict[str, list[Step]] = {}
    for message in itertools.dropwhile(is_instruction, messages):
        role, text = str(message.get("role", "user")), content_text(message.get("content"))
        if role == "tool" and (waiting := unanswered.get(str(message.get("tool_call_id")))):
            waiting.pop(0)["result"] = text
            continue
        if text or not message.get("tool_calls"):
            kind = AGENT if role == "assistant" else role
            found.append((Step(number=len(found) + 1, kind=kind, text=text), message))
        # Some servers give several calls one id, or use the ids again in each turn.
        made: dict[str, list[Step]] = {}
        for call_id, name, arguments in _calls(message):
            step = Step(number=len(found) + 1, kind=CALL, name=name, arguments=arguments)
            made.setdefault(call_id, []).append(step)
            found.append((step, message))
        unanswered |= made
    return found


def _calls(message: JsonObject) -> Iterator[tuple[str, str, object]]:
    uses = (part for part in Message(message).parts if isinstance(part, ToolUse))
    for call, (name, arguments) in zip(message.get("tool_calls") or (), uses, strict=True):
        call_id = call.get("id") if isinstance(call, dict) else None
        yield str(call_id), str(name), as_parsed(arguments)


def as_parsed(text: object) -> object:
    """The JSON object in it, or else itself."""
    try:
        return parsed_arguments(text)
    except (ValueError, RecursionError):
        return text
