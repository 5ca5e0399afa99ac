"""The shapes of a request and of a reply in the chat, completions and Responses APIs."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from evals.core import JsonObject
from evals.models.backends.answers import Choice, is_filtered
from evals.models.backends.http import responses


@dataclass(frozen=True)
class Api:
    """How one API wants a request, and how its reply is read."""

    path: str
    #: From the prompt and the parameters, as the chat API names them, to the body.
    request: Callable[[Any, JsonObject], JsonObject]
    #: May raise any lookup or type error on a reply of the wrong shape.
    choices: Callable[[JsonObject], list[Choice]]
    lacks: frozenset[str] = frozenset()


def _choices(reply: JsonObject) -> list[JsonObject]:
    if any(choice.get("error") for choice in reply["choices"]):
        raise ValueError("a choice failed part of the way through")
    return list(reply["choices"])


def _chat_choices(reply: JsonObject) -> list[Choice]:
    return [_chat_choice(choice) for choice in _choices(reply)]


def _chat_choice(choice: JsonObject) -> Choice:
    message, finish_reason = choice.get("message") or {}, choice.get("finish_reason")
    content = message.get("content") or message.get("refusal") or message.get("content")
    if isinstance(content, list):
        content = "".join(part["text"] for part in content if part.get("type") == "text")
    tool_calls = [_checked(call) for call in message.get("tool_calls") or []]
    explained = (
        finish_reason == "length" or is_filtered(finish_reason) or (message and finish_reason)
    )
    if content is None and not (tool_calls or explained):
        raise ValueError("no content")
    reasoning = message.get("reasoning_content") or message.get("reasoning")
    reasoning = reasoning if isinstance(reasoning, str) else None
    return Choice(_text(content), finish_reason, reasoning, tool_calls, choice.get("logprobs"))


def _checked(call: JsonObject) -> JsonObject:
    _text(call["function"]["name"])
    return call


def _text(content: Any) -> str:
    if not isinstance(content, str | None):
        raise TypeError("content is not text")
    return content or ""


def _text_choices(reply: JsonObject) -> list[Choice]:
    return [
        Choice(_text(choice["text"]), choice.get("finish_reason"), logprobs=choice.get("logprobs"))
        for choice in _choices(reply)
    ]


APIS = {
    "chat": Api(
        "/chat/completions", lambda chat, params: {"messages": chat, **params}, _chat_choices
    ),
    "completions": Api(
        "/completions", lambda text, params: {"prompt": text, **params}, _text_choices
    ),
    "responses": Api(
        "/responses", responses.request, responses.choices, frozenset({"n", "stop", "seed"})
    ),
}
APIS["local"] = APIS["chat"]
