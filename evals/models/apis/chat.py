"""The chat and completions APIs, which most servers copy from OpenAI."""

from typing import Any

from evals.core import Chat, JsonObject
from evals.core.model_spec import ModelSpec
from evals.models.answers import Choice, is_filtered
from evals.models.apis.base import KEPT_BY, Api
from evals.models.apis.streams import ChunkStream
from evals.prompt.base import content_text

#: The names under which DeepSeek, OpenRouter, and Ollama and vLLM want the reasoning back.
_SENT_BACK = "reasoning_content", "reasoning_details", "reasoning"
_BESIDE = KEPT_BY["chat"]
_CHUNKS = {"stream": True, "stream_options": {"include_usage": True}}


class ChatApi(Api):
    """`/chat/completions`."""

    name, path = "chat", "/chat/completions"
    stream, streaming = ChunkStream, _CHUNKS

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        self.limit_field = spec.token_limit_field
        self.limit_names = ("max_tokens", "max_output_tokens")

    def request(self, prompt: Chat, params: JsonObject) -> JsonObject:
        return {"messages": list(map(_as_it_came, prompt)), **params}

    def choices(self, reply: JsonObject) -> list[Choice]:
        return [_chat_choice(choice) for choice in _choices(reply)]


class CompletionsApi(Api):
    """`/completions`, which stops after 16 tokens unless it is given a limit."""

    name, path = "completions", "/completions"
    stream, streaming = ChunkStream, _CHUNKS
    own_limits = 1024, 8192
    limit_names = ("max_tokens",)

    def request(self, prompt: object, params: JsonObject) -> JsonObject:
        return {"prompt": prompt, **params}

    def choices(self, reply: JsonObject) -> list[Choice]:
        return [
            Choice(_text(each["text"]), each.get("finish_reason"), logprobs=each.get("logprobs"))
            for each in _choices(reply)
        ]


def _as_it_came(message: JsonObject) -> JsonObject:
    if not (calls := message.get("tool_calls")):
        return message
    bare = [{k: v for k, v in call.items() if k not in KEPT_BY.values()} for call in calls]
    return {**message, **calls[0].get(_BESIDE, {}), "tool_calls": bare}


def _choices(reply: JsonObject) -> list[JsonObject]:
    if any(choice.get("error") for choice in reply["choices"]):
        raise ValueError("a choice failed part of the way through")
    return list(reply["choices"])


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
    logprobs, is_refusal = choice.get("logprobs"), bool(message.get("refusal"))
    return Choice(_text(content), finish_reason, reasoning, tool_calls, logprobs, is_refusal)


def _checked(call: JsonObject) -> JsonObject:
    _text(call["function"]["name"])
    return call


def _text(content: Any) -> str:
    if not isinstance(content, str | None):
        raise TypeError("content is not text")
    return content or ""
