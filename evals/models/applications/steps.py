"""What an application did on the way to its answer, as the chat API's messages."""

import itertools
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple, cast

from evals.core import Chat, Message, Reply, Request, SampleError
from evals.core.reply import ATTEMPTS, STEPS, UNSEEN_STEPS, WATCHED_TOOLS
from evals.core.trajectory import calls_in
from evals.models.applications.base import Conversation
from evals.models.applications.history import new_steps
from evals.models.applications.merging import merged
from evals.models.applications.messages import Step, ToolCall, Unreadable, read_call, read_messages
from evals.util import jsonio

_NO_RESULT = "The result was not reported."
_NOT_REACHED = "This call did not reach the environment."


class Traced(NamedTuple):
    """The steps that a trace shows."""

    steps: list[Step]
    #: True if no call can be missing from them.
    is_whole: bool
    #: What to tell the user, if nothing else shows the calls.
    advice: str | None = None


class Watched(NamedTuple):
    """The environment's tools, and the calls that reached them, each followed by its result."""

    tools: Collection[str]
    messages: Sequence[Message]


def with_steps(
    reply: Reply,
    request: Request,
    conversation: Conversation,
    traced: Traced | None = None,
    watched: Watched | None = None,
) -> Reply:
    """One account, from the reply's `messages` and `tool_calls`, its trace and its environment."""
    has_messages = reply.extras.get("messages") is not None
    if not (has_messages or traced or watched):
        return replace(reply, texts=reply.texts or [""])
    told = None
    if has_messages:
        reply, told = _with_messages_read(reply, request, conversation)
    details = dict(reply.details)
    reply = replace(reply, texts=reply.texts or [""], details=details)
    if told is None and reply.tool_calls is None and not (traced and traced.is_whole):
        details[WATCHED_TOOLS] = list(watched.tools) if watched else []
        details |= {UNSEEN_STEPS: True} if has_messages or traced else {}
        if traced and traced.advice:
            request.warn(traced.advice)
    if told is None and not (watched or (traced and (traced.is_whole or traced.steps))):
        return reply

    steps = told or []
    if traced:
        steps = traced.steps if told is None else merged(steps, _calls(traced.steps))
    listed, nameless = [], []
    for call in reply.tool_calls or ():
        try:
            listed.append(read_call(call))
        except Unreadable:  # It stays where it is, so that a check can say so.
            nameless.append(call)
    steps = merged(steps, listed)
    if watched:
        steps = _with_watched(steps, watched)
    details[STEPS] = list(_as_chat(steps, cast(Chat, request.prompt)))
    results = (each for each in details[STEPS] if each.role == "tool")
    if attempts := [r["tool_call_id"] for r in results if r.text.startswith(_NOT_REACHED)]:
        details[ATTEMPTS] = attempts
    return replace(reply, tool_calls=nameless)


def _with_messages_read(
    reply: Reply, request: Request, conversation: Conversation
) -> tuple[Reply, list[Step] | None]:
    """The reply with its text, and this turn's steps if they can be read."""
    details, extras, told = dict(reply.details), reply.extras, None
    problem = "Its `messages` end with no answer."
    try:
        read = read_messages(extras["messages"])
        told = new_steps(read, cast(Chat, request.prompt), conversation.calls)
    except Unreadable as error:
        problem = f"Its `messages` cannot be read at {error}."
        kept = "They are kept as extra data, and no call of a tool is taken from them."
        request.warn(f"An application's steps are not known. {problem} {kept}", "messages")
    else:
        conversation.calls += _calls(told)
        # With nothing of the assistant's in them, they may be other data, such as a prompt.
        if any(step.role == "assistant" for step in read):
            del extras["messages"], details["extras"]
            details |= {"extras": extras} if extras else {}
    answer = [told.pop().text] if told and not told[-1].calls else []
    ends_with_calls = told and all(call.result is None for call in told[-1].calls)
    if not (reply.texts or answer or reply.tool_calls or ends_with_calls):
        raise SampleError("bad_reply", f"The application returned no text. {problem}")
    return replace(reply, texts=reply.texts or answer, details=details), told


def _with_watched(steps: list[Step], watched: Watched) -> list[Step]:
    """An attempt that never arrived is still a call, but no judge may take it to have worked."""
    reached = _calls(read_messages(list(watched.messages)))
    steps = merged(steps, [replace(call, has_arrived=True) for call in reached])
    for call in _calls(steps):
        if call.name in watched.tools and not call.has_arrived:
            call.result = f"{_NOT_REACHED} {call.result or ''}".strip()
    return steps


def _calls(steps: Sequence[Step]) -> list[ToolCall]:
    return [call for step in steps for call in step.calls]


def _as_chat(steps: Sequence[Step], chat: Chat) -> Iterator[Message]:
    """Servers want each call to have an id of its own, and its result right after it."""
    taken = {call.get("id") for call in calls_in(chat) if isinstance(call, dict)}
    spare = (f"call_{number}" for number in itertools.count(len(taken) + 1))
    for step in steps:
        calls, results = [], []
        for call in step.calls:
            ids = itertools.chain(re.findall(r"\A[\w-]{1,40}\Z", call.id or "", re.ASCII), spare)
            taken.add(own := next(each for each in ids if each not in taken))
            # Arguments that are not known are null, on which no check of arguments passes.
            given = call.arguments
            arguments = given if isinstance(given, str) else jsonio.dumps(given)
            function = {"name": call.name, "arguments": arguments}
            calls.append({"id": own, "type": "function", "function": function})
            result = _NO_RESULT if call.result is None else call.result
            results.append(Message.result_of(calls[-1], result))
        if calls:
            yield from (Message.calling(calls, step.text), *results)
        elif step.text:
            yield Message.of("assistant", step.text)
