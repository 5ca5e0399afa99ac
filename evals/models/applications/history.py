"""Telling this turn's messages from the earlier ones that an application repeats."""

import contextlib
import re
from collections import Counter
from collections.abc import Iterable

from evals.core import Chat, Message
from evals.core.trajectory import calls_in
from evals.models.applications.messages import Step, ToolCall, Unreadable, read_call
from evals.util import jsonio

#: An id that no two calls have, unlike `call_0`.
_UNIQUE = re.compile(r"(?=[A-Za-z]*[0-9])[A-Za-z0-9]{12}")


def new_steps(steps: list[Step], chat: Chat, reported: Iterable[ToolCall]) -> list[Step]:
    """What the assistant did in answer to `chat`. `reported` has the calls of earlier turns.

    A call is left out only if an earlier turn made it, and its place or its id shows it to be that.
    """
    sources = list(_calls_of(chat)), list(reported)
    earlier = Counter(map(_key, sources[0])) | Counter(map(_key, sources[1]))
    ids = {call.id for calls in sources for call in calls}
    start, is_sure = _start_of_turn(steps, list(map(Message, chat)))

    def is_new(call: ToolCall, place: int) -> bool:
        has_old_id = call.id in ids
        is_before = place < start and (is_sure or has_old_id)
        is_repeat = is_before or (has_old_id and _UNIQUE.search(call.id or ""))
        if is_old := is_repeat and earlier[_key(call)] > 0:
            earlier[_key(call)] -= 1
        return not is_old

    new = []
    for place, step in enumerate(steps):
        if step.role == "tool" and place >= start and step.text not in ids:
            raise Unreadable({"role": "tool", "tool_call_id": step.text, "its call": None})
        calls = [call for call in step.calls if is_new(call, place)]
        if calls or (step.role == "assistant" and place >= start and not step.calls):
            new.append(Step("assistant", step.text, calls))
    return new


def _start_of_turn(steps: list[Step], chat: list[Message]) -> tuple[int, bool]:
    """Where this turn begins, and whether words that are known mark the place."""
    question = _repeat_of(chat, "user", steps)
    # What comes before the question is an earlier turn only if someone speaks in it.
    if question is not None:
        spoke = (step.role in ("user", "assistant") and not step.calls for step in steps[:question])
        return (question if any(spoke) else 0), True
    if all(message.role != "assistant" for message in chat):
        return 0, True
    asked = [place for place, step in enumerate(steps) if step.role == "user"]
    # The application may have reworded the questions. Each but the first follows an answer.
    if later := [place for place in asked[1:] if not steps[place - 1].calls]:
        return later[-1], False
    answer = _repeat_of(chat, "assistant", steps[:-1])
    return (0 if answer is None else answer + 1), False


def _repeat_of(chat: list[Message], role: str, steps: list[Step]) -> int | None:
    """The place of the step that holds this role's last words, which may have been said before."""
    said = [message.text.strip() for message in chat if message.role == role]
    if not (said and said[-1]):
        return None
    places = [
        place
        for place, step in enumerate(steps)
        if step.role == role and not step.calls and said[-1] in step.text
    ]
    return places[: sum(said[-1] in text for text in said)][-1] if places else None


def _calls_of(chat: Chat) -> Iterable[ToolCall]:
    for call in calls_in(chat):
        with contextlib.suppress(Unreadable):
            yield read_call(call)


def _key(call: ToolCall) -> str:
    return jsonio.digest([call.name, call.arguments or {}])
