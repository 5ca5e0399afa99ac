"""Translating chat requests to Anthropic's Messages API, and its replies back."""

import base64
import itertools
import re
from collections.abc import Iterator
from typing import Any

from evals.core import Chat, InputError, JsonObject
from evals.core.model_spec import Conversation, ModelSpec
from evals.models.answers import Choice, ended_early
from evals.models.apis.base import KEPT_BY, Api
from evals.models.apis.prompt_cache import PromptCache
from evals.models.apis.streams import MessageStream
from evals.models.conversation import adapted, without_name
from evals.models.faults import Fault
from evals.prompt.tool_calls import as_sent_back, parsed_arguments
from evals.util import jsonio

_NEEDS = Conversation.model_construct(needs_user_message=True)
_FINISH_REASONS = {
    **dict.fromkeys(("end_turn", "stop_sequence"), "stop"),
    **dict.fromkeys(("max_tokens", "model_context_window_exceeded"), "length"),
    "tool_use": "tool_calls",
    # A classifier stopped the reply. A model that declines in its own words ends its turn.
    "refusal": "content_filter",
}
_TOOL_CHOICES = {"auto": "auto", "none": "none", "required": "any"}
_DATA_URL = re.compile(r"data:([^;,]*)[^,]*;base64,")
_LEAD_UP = KEPT_BY["messages"]
#: Every current model may write this much. One that may not says so, and names its own limit.
_OWN_LIMIT = 64_000
_ROOM_TO_ANSWER = 8192
_HIDDEN = "[hidden by the provider]"


class MessagesApi(Api):
    """`/messages`."""

    name, path, stream = "messages", "/messages", MessageStream
    # The version after this one has no temperature, and Bedrock has it for newer models only.
    headers = {"anthropic-version": "2023-06-01"}
    lacks = frozenset(
        {
            *("n", "seed", "frequency_penalty", "presence_penalty"),
            *("logit_bias", "logprobs", "top_logprobs"),
        }
    )
    renames = {
        "reasoning_effort": "output_config.effort",
        "response_format": "output_config.format",
        "stop": "stop_sequences",
        "user": "metadata.user_id",
    }

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        self._cache = None if "cache_control" in spec.params else PromptCache()
        if spec.params.get("system") is not None:
            raise InputError("A system prompt is no parameter. Use eval.args.system_prompt.")
        thinking = spec.params.get("thinking")
        budget = thinking.get("budget_tokens") if isinstance(thinking, dict) else None
        limit = max(_OWN_LIMIT, budget + _ROOM_TO_ANSWER if type(budget) is int else 0)
        self.own_limits = limit, limit

    def request(self, prompt: Chat, params: JsonObject) -> JsonObject:
        body = _conversation(prompt) | params
        if isinstance(body.get("stop"), str):
            body["stop"] = [body["stop"]]
        if "tools" in body:
            body["tools"] = [_tool(tool) for tool in body["tools"]]
        is_serial = body.pop("parallel_tool_calls", True) is False and "tools" in body
        if "tool_choice" in body or is_serial:
            body["tool_choice"] = _tool_choice(body.get("tool_choice", "auto"), is_serial)
        if shape := _output_format(body.pop("response_format", None)):
            body["response_format"] = shape
        body = self._renamed(body)
        body = self._cache.marked(body) if self._cache else body
        body["messages"] = [
            turn | {"content": _short(turn["content"])} for turn in body["messages"]
        ]
        return body | ({"system": _short(body["system"])} if "system" in body else {})

    def choices(self, reply: JsonObject) -> list[Choice]:
        if (reason := reply["stop_reason"]) == "pause_turn":
            raise ended_early(reason, reply.get("usage"))
        choice, blocks = Choice("", _FINISH_REASONS.get(reason, "error")), reply["content"]
        thoughts, lead_up = list[str](), list[JsonObject]()
        for block in blocks:
            if block["type"] == "tool_use":
                is_cut = choice.finish_reason == "length" and block is blocks[-1]
                function = {"name": block["name"], "arguments": _arguments(block["input"], is_cut)}
                call = {"id": block["id"], "type": "function", "function": function}
                choice.tool_calls.append(call | ({_LEAD_UP: lead_up} if lead_up else {}))
                lead_up = []
                continue
            lead_up.append(block)
            if block["type"] == "text":
                choice.text += block["text"]
            elif block["type"] in ("thinking", "redacted_thinking"):
                thoughts.append(block.get("thinking") or _HIDDEN)
        choice.reasoning = "\n".join(thoughts) or None
        if reason == "model_context_window_exceeded" and not (choice.text or choice.tool_calls):
            problem = "The context window was full before any answer."
            raise Fault("context_length", problem, usage=reply.get("usage"))
        return [choice]


def _short(blocks: Any) -> object:
    """One plain text may stand for its block."""
    is_plain = isinstance(blocks, list) and [b.keys() for b in blocks] == [{"type", "text"}]
    return blocks[0]["text"] if is_plain else blocks


def _arguments(given: object, is_cut: bool) -> str:
    """Those of a cut call are left unfinished, so that no tool is run on a part of them."""
    if isinstance(given, str):  # A stream has left them so.
        return given
    return jsonio.dumps(given)[: -1 if is_cut else None]


def _conversation(chat: Chat) -> JsonObject:
    """Only the system messages that open it are the system prompt. A later one is the user's."""
    chat = [{**m, "role": "system"} if m["role"] == "developer" else m for m in chat]
    chat = adapted(list(map(without_name, chat)), _NEEDS)
    system = list(itertools.takewhile(lambda message: message["role"] == "system", chat))
    turns: list[JsonObject] = []
    for message in chat[len(system) :]:
        role = "assistant" if message["role"] == "assistant" else "user"
        blocks = list(_blocks(message))
        if turns and turns[-1]["role"] == role:
            turns[-1]["content"] += blocks
        elif blocks or role == "user":  # An earlier reply may be empty, which the API refuses.
            turns.append({"role": role, "content": blocks})
    body: JsonObject = {"messages": turns}
    if blocks := [block for message in system for block in _blocks(message)]:
        body["system"] = blocks
    return body


def _blocks(message: JsonObject) -> Iterator[JsonObject]:
    content, calls = message.get("content"), message.get("tool_calls") or []
    parts = content if isinstance(content, list) else [{"type": "text", "text": content or ""}]
    if any(_LEAD_UP in call for call in calls):
        parts = []
    own = [_block(part) for part in parts if not _is_blank(part)]
    if message["role"] == "tool":
        result = {"type": "tool_result", "tool_use_id": _id(message["tool_call_id"])}
        yield result | ({"content": own} if own else {})
        return
    yield from own
    for call in as_sent_back(calls, "call"):
        yield from itertools.filterfalse(_is_blank, call.get(_LEAD_UP, ()))
        name, arguments = call["function"]["name"], call["function"]["arguments"]
        use = {"type": "tool_use", "id": _id(call["id"]), "name": name}
        yield use | {"input": parsed_arguments(arguments)}


def _is_blank(part: JsonObject) -> bool:
    """The API refuses such a block."""
    return part.get("type") == "text" and not str(part.get("text")).strip()


def _id(given: object) -> str:
    """The calls in a dataset may come from a provider that allows more characters."""
    return re.sub(r"[^\w-]", "_", str(given), flags=re.ASCII)


def _block(part: JsonObject) -> JsonObject:
    mark = {"cache_control": part["cache_control"]} if "cache_control" in part else {}
    if part.get("type") == "image_url":
        return {"type": "image", "source": _source(part["image_url"]["url"]), **mark}
    if part.get("type") == "file" and "file_data" in part["file"]:
        return {"type": "document", "source": _source(part["file"]["file_data"]), **mark}
    return part


def _source(url: str) -> JsonObject:
    if not (head := _DATA_URL.match(url)):
        return {"type": "url", "url": url}
    data = url[head.end() :]
    if head[1].startswith("text/"):
        text = base64.b64decode(data).decode(errors="replace")
        return {"type": "text", "media_type": "text/plain", "data": text}
    return {"type": "base64", "media_type": head[1], "data": data}


def _tool(tool: JsonObject) -> JsonObject:
    if "function" not in tool:
        return tool
    own = {name: value for name, value in tool["function"].items() if value is not None}
    schema = {"type": "object", **own.pop("parameters", {})}
    mark = {"cache_control": tool["cache_control"]} if "cache_control" in tool else {}
    return own | {"input_schema": schema} | mark


def _tool_choice(choice: Any, is_serial: bool) -> JsonObject:
    if isinstance(choice, str):
        choice = {"type": _TOOL_CHOICES.get(choice, choice)}
    elif "function" in choice:
        choice = {"type": "tool", "name": choice["function"]["name"]}
    is_serial = is_serial and choice.get("type") != "none"
    return {**choice, "disable_parallel_tool_use": True} if is_serial else dict(choice)


def _output_format(shape: Any) -> object:
    if isinstance(shape, dict) and "json_schema" in shape:
        return {"type": "json_schema", "schema": shape["json_schema"].get("schema")}
    return None if shape == {"type": "text"} else shape
