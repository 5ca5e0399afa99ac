"""The shapes of a request and of a reply in the chat, completions and Responses APIs."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from evals.core import JsonObject
from evals.models.answers import Choice, is_filtered
from evals.models.apis import responses
from evals.models.apis.streams import ChunkStream, ResponseStream, Stream
from evals.prompt.base import content_text

#: DeepSeek and OpenRouter want these back with the tool calls that they led to. They are kept on
#: the first call, under _BESIDE, so that they go wherever the calls do.
_SENT_BACK, _BESIDE = ("reasoning_content", "reasoning_details"), "beside"
_CHUNKS = {"stream": True, "stream_options": {"include_usage": True}}


@dataclass(frozen=True)
class Api:
    """How one API wants a request, and how its reply is read."""

    path: str
    #: From the prompt and the parameters, as the chat API names them, to the body.
    request: Callable[[Any, JsonObject], JsonObject]
    #: May raise any lookup or type error on a reply of the wrong shape.
    choices: Callable[[JsonObject], list[Choice]]
    stream: Callable[[], Stream]
    #: What a body gets to ask for a stream.
    streaming: JsonObject
    lacks: frozenset[str] = frozenset()


def _chat_request(chat: list[JsonObject], params: JsonObject) -> JsonObject:
    return {"messages": list(map(_as_it_came, chat)), **params}


def _as_it_came(message: JsonObject) -> JsonObject:
    if not (calls := message.get("tool_calls")) or _BESIDE not in calls[0]:
        return message
    first = dict(calls[0])
    return {**message, **first.pop(_BESIDE), "tool_calls": [first, *calls[1:]]}


def _text_request(text: object, params: JsonObject) -> JsonObject:
    return {"prompt": text, **params}


def _choices(reply: JsonObject) -> list[JsonObject]:
    if any(choice.get("error") for choice in reply["choices"]):
        raise ValueError("a choice failed part of the way through")
    return list(reply["choices"])


def _chat_choices(reply: JsonObject) -> list[Choice]:
    return [_chat_choice(choice) for choice in _choices(reply)]


def _chat_choice(choice: JsonObject) -> Choice:
    message, finish_reason = choice.get("message") or {}, choice.get("finish_reason")
    content = message.get("content") or message.get("refusal") or message.get("content")
    reasoning = message.get("reasoning_content") or message.get("reasoning")
    if isinstance(content, list):
        thoughts = (part["thinking"] for part in content if part.get("type") == "thinking")
        reasoning = reasoning or "".join(map(content_text, thoughts))
        content = "".join(part["text"] for part in content if part.get("type") == "text")
    tool_calls = [_checked(call) for call in message.get("tool_calls") or []]
    if tool_calls and (beside := {k: message[k] for k in _SENT_BACK if message.get(k) is not None}):
        tool_calls[0] = tool_calls[0] | {_BESIDE: beside}
    explained = (
        finish_reason == "length" or is_filtered(finish_reason) or (message and finish_reason)
    )
    if content is None and not (tool_calls or explained):
        raise ValueError("no content")
    reasoning = reasoning or None if isinstance(reasoning, str) else None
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
    "chat": Api("/chat/completions", _chat_request, _chat_choices, ChunkStream, _CHUNKS),
    "completions": Api("/completions", _text_request, _text_choices, ChunkStream, _CHUNKS),
    "responses": Api(
        "/responses",
        responses.request,
        responses.choices,
        ResponseStream,
        {"stream": True},
        frozenset({"n", "stop", "seed"}),
    ),
}
APIS["local"] = APIS["chat"]
