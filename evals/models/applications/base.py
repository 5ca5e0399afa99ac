"""What every application is given, and what it returns as a `Reply`."""

import json
import uuid
from abc import abstractmethod
from collections.abc import Mapping
from typing import cast

from evals.core import Chat, JsonObject, Params, Reply, RowBackend
from evals.data.samples import written
from evals.engine.scope import at_work, current_scope
from evals.models.applications.messages import ToolCall
from evals.util import jsonio

CONVERSATION_ID = "conversation_id"


class Conversation:
    """One that a sample has with an application, which knows it by its id."""

    def __init__(self) -> None:
        self.id = str(uuid.uuid4())
        #: True once the application has answered under that id.
        self.has_begun = False
        #: Those that its `messages` have told of, which a later turn's may repeat.
        self.calls: list[ToolCall] = []


class ApplicationBackend(RowBackend):
    """It takes no request parameters, and may return its own cost and further fields."""

    #: True if it keeps a conversation's history itself.
    is_stateful = False

    @abstractmethod
    def params(self, sample: object) -> Params:
        """What it is given of the row, and so what tells two of its requests apart."""

    @abstractmethod
    def cache_scope(self, sample: object) -> list[object] | None:
        """What else of a sample decides its replies, or None if they must not be cached."""

    def _conversation(self) -> Conversation:
        """Each vote on a question is a conversation of its own, but not each try of a user."""
        by_vote = cast(dict[int, Conversation], at_work()[1].memory.setdefault(id(self), {}))
        call = current_scope().call
        return by_vote.setdefault(
            call.nth if call and call.request.role != "user" else 0, Conversation()
        )


def lone_question(chat: Chat) -> str | None:
    """The text, if the conversation is just one message of the user's."""
    is_lone = len(chat) == 1 and chat[0]["role"] == "user"
    return content if is_lone and isinstance(content := chat[0].get("content"), str) else None


def reply_from(answer: object, besides: Mapping[str, object]) -> Reply:
    """An answer that is no text is taken as JSON. `besides` is all else that came with it.

    For an answer of None it has no text, until `with_steps` finds one.
    """
    # As the log will hold them, so that a replayed reply scores the same.
    extras: JsonObject = json.loads(jsonio.dumps(besides))
    details: JsonObject = {}
    cost = extras.get("cost_usd")
    if isinstance(cost, int | float) and not isinstance(cost, bool) and cost >= 0:
        details["cost_usd"] = extras.pop("cost_usd")
    usage = extras.pop("usage") if isinstance(extras.get("usage"), dict) else None
    reports_calls, calls = "tool_calls" in extras, extras.pop("tool_calls", None) or []
    calls = [_call(each) for each in (calls if isinstance(calls, list) else [calls])]
    return Reply(
        [] if answer is None else [jsonio.whole_characters(written(answer))],
        usage=usage,
        tool_calls=calls if reports_calls else None,
        details=details | ({"extras": extras} if extras else {}),
    )


def _call(given: object) -> JsonObject:
    """As the chat API has it. What is no call keeps no name, so that a check can say so."""
    call = {"name": given} if isinstance(given, str) else given
    if not isinstance(call, dict) or not isinstance(call.get("name"), str):
        return call if isinstance(call, dict) else {"value": call}
    return {"type": "function", "function": call}
