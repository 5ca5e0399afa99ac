"""Translating chat requests to OpenAI's Responses API, and its replies back."""

from collections.abc import Iterator
from typing import Any

from evals.core import TOKEN_LIMITS, Chat, JsonObject, Params
from evals.models.answers import Choice, ended_early
from evals.models.apis.base import KEPT_BY, Api, has_effect
from evals.models.apis.streams import ResponseStream
from evals.models.conversation import without_name
from evals.prompt.base import content_text

_FINISH_REASONS = {"max_output_tokens": "length", "content_filter": "content_filter"}
#: Limits of the server's own, which another attempt would run into at the same cost.
_ENDED_EARLY = "reasoning_deadline_exceeded", "max_messages"
#: OpenAI has these in its chat API alone. Other servers may take some of them here too.
_ONLY_IN_CHAT = frozenset(
    {
        *("n", "stop", "seed", "frequency_penalty", "presence_penalty"),
        *("logit_bias", "logprobs", "top_logprobs", "functions", "function_call"),
        *("audio", "modalities", "prediction", "web_search_options"),
    }
)
_ONLY_HERE = "reasoning", "text", "include"
_LOWEST_LIMIT = 16
_LEAD_UP = KEPT_BY["responses"]


class ResponsesApi(Api):
    """`/responses`."""

    name, path, stream = "responses", "/responses", ResponseStream
    lacks = frozenset({"n", "stop", "seed"})
    renames = {
        "reasoning_effort": "reasoning.effort",
        "response_format": "text.format",
        "verbosity": "text.verbosity",
    }
    limit_field = "max_output_tokens"

    def carries(self, prompt: Chat, params: Params) -> bool:
        is_ours = not params.keys().isdisjoint(_ONLY_HERE)
        return is_ours or (not needs_chat(params) and all(map(_is_an_item, prompt)))

    def request(self, prompt: Chat, params: JsonObject) -> JsonObject:
        items = [item for message in prompt for item in _items(without_name(message))]
        body = {"input": items, "store": False}
        body |= {k: v for k, v in params.items() if k not in _ONLY_IN_CHAT or has_effect(k, v)}
        if "tools" in params:
            body["tools"] = [_tool(tool) for tool in params["tools"]]
        for name in body.keys() & {"tool_choice", "response_format"}:
            body[name] = _flat(body[name])
        return self._renamed(body)

    def choices(self, reply: JsonObject) -> list[Choice]:
        return [_choice(reply)]


def needs_chat(params: Params) -> bool:
    limits = (params[name] for name in TOKEN_LIMITS if type(params.get(name)) is int)
    return any(limit < _LOWEST_LIMIT for limit in limits) or any(
        params[name] is not None and has_effect(name, params[name])
        for name in params.keys() & _ONLY_IN_CHAT
    )


def _is_an_item(message: JsonObject) -> bool:
    """False if it has a speaker's name, audio, or a call in the form that came before tools."""
    parts = message["content"] if isinstance(message.get("content"), list) else ()
    if any(isinstance(part, dict) and part.get("type") == "input_audio" for part in parts):
        return False
    is_named = message.get("name") and message.get("role") != "tool"
    return not (is_named or message.get("function_call") or message.get("audio"))


def _flat(value: Any) -> Any:
    """The chat API nests an object's fields under the name of its type; this one does not."""
    fields = value.get(value.get("type")) if isinstance(value, dict) else None
    return {"type": value["type"], **fields} if isinstance(fields, dict) else value


def _tool(tool: JsonObject) -> JsonObject:
    # Strict schemas are this API's default, and not the chat API's.
    return {"strict": False, "parameters": None, **_flat(tool)} if "function" in tool else tool


def _items(message: JsonObject) -> Iterator[JsonObject]:
    role, content = message["role"], message.get("content")
    calls = message.get("tool_calls") or []
    if role == "tool":
        output = content_text(content)
        yield {"type": "function_call_output", "call_id": message["tool_call_id"], "output": output}
        return
    if isinstance(content, list):
        content = content_text(content) if role == "assistant" else list(map(_part, content))
    if not any(_LEAD_UP in call for call in calls) and (content or not calls):
        yield {"role": role, "content": content or ""}
    for call in calls:
        yield from call.get(_LEAD_UP, ())
        yield {"type": "function_call", "call_id": call["id"], **call["function"]}


def _part(part: JsonObject) -> JsonObject:
    if part.get("type") == "image_url":
        image = part["image_url"]
        return {
            "type": "input_image",
            "image_url": image["url"],
            "detail": image.get("detail", "auto"),
        }
    if part.get("type") in ("text", "file"):
        fields = part["file"] if part["type"] == "file" else {"text": part["text"]}
        return {"type": f"input_{part['type']}", **fields}
    return part


def _choice(reply: JsonObject) -> Choice:
    status = reply.get("status") or "completed"
    if status == "incomplete":
        if (reason := reply["incomplete_details"]["reason"]) in _ENDED_EARLY:
            raise ended_early(reason, reply.get("usage"))
        finish_reason = _FINISH_REASONS.get(reason, "error")
    elif not reply["output"]:
        raise ValueError("no output")
    else:
        finish_reason = "stop" if status == "completed" else "error"
    choice = Choice("", finish_reason)
    thoughts: list[str] = []
    lead_up: list[JsonObject] = []
    for item in reply["output"]:
        if item["type"] == "message":
            text = "".join(p.get("text") or p.get("refusal") or "" for p in item["content"])
            phase = {"phase": item["phase"]} if item.get("phase") else {}
            lead_up.append({"role": "assistant", "content": text, **phase})
            if item.get("phase") == "commentary":
                thoughts.append(text)
            else:
                choice.text += text
                choice.is_refusal |= any(part.get("refusal") for part in item["content"])
        elif item["type"] == "reasoning":
            parts = [*(item.get("summary") or []), *(item.get("content") or [])]
            thoughts += [part["text"] for part in parts]
            # Nothing is stored, so an item's id alone would lead nowhere.
            if item.get("encrypted_content"):
                kept = "type", "id", "summary", "encrypted_content"
                lead_up.append({key: item[key] for key in kept})
            elif item.get("content"):
                lead_up.append(item)
        elif item["type"] == "function_call":
            function = {"name": item["name"], "arguments": item["arguments"]}
            call = {"id": item["call_id"], "type": "function", "function": function}
            choice.tool_calls.append(call | ({_LEAD_UP: lead_up} if lead_up else {}))
            lead_up = []
    choice.reasoning = "\n".join(thoughts) or None
    return choice
