"""Anthropic's Messages API: its replies, their streams, and the requests that it refuses."""

import json
import re

from tests.support.server import Response, reply
from tests.support.streaming import EVENTS

USAGE = {"input_tokens": 10, "output_tokens": 2}
THOUGHT = {"type": "thinking", "thinking": "Hmm, é.", "signature": "c2lnbmVk"}
_REASONS = {"stop": "end_turn", "length": "max_tokens", "tool_calls": "tool_use"}
_REASONS |= {"content_filter": "refusal", "error": "schema_enforcement_failed"}
_FIELDS = {
    *("model", "max_tokens", "messages", "system", "stream", "tools", "tool_choice", "thinking"),
    *("stop_sequences", "output_config", "metadata", "service_tier", "cache_control", "speed"),
    *("temperature", "top_p", "top_k"),
}


def text(words):
    return {"type": "text", "text": words}


def use(name, arguments, id="toolu_1"):
    return {"type": "tool_use", "id": id, "name": name, "input": arguments}


def message(*blocks, stop=None, usage=USAGE):
    content = [text(block) if isinstance(block, str) else block for block in blocks]
    calls = any(block["type"] == "tool_use" for block in content)
    top = {"id": "msg_1", "type": "message", "role": "assistant", "model": "served"}
    stop = stop or ("tool_use" if calls else "end_turn")
    return Response(top | {"content": content, "stop_reason": stop, "usage": usage})


def error(status, type="invalid_request_error", words="It went wrong.", headers=None):
    body = {"type": "error", "error": {"type": type, "message": words}}
    return Response(body, status, headers or {})


def as_message(response):
    """What `reply` or `calling` makes, or a text, in this API's shape. A failure stays as it is."""
    response = reply(response) if isinstance(response, str) else response
    if not (isinstance(response.body, dict) and response.body.get("choices")):
        return response
    (choice,), counts = response.body["choices"], response.body.get("usage")
    said = choice["message"]
    blocks = [said["content"]] if said.get("content") else []
    for call in said.get("tool_calls", ()):
        function = call["function"]
        blocks.append(use(function["name"], json.loads(function["arguments"]), call["id"]))
    usage = counts and {
        "input_tokens": counts["prompt_tokens"],
        "output_tokens": counts["completion_tokens"],
    }
    return message(*blocks, stop=_REASONS[choice["finish_reason"]], usage=usage)


def events_of(body, size=3):
    def pieces(whole):
        return [whole[start : start + size] for start in range(0, len(whole), size)]

    opening = {"content": [], "stop_reason": None, "usage": body["usage"] | {"output_tokens": 1}}
    yield {"type": "message_start", "message": body | opening}
    yield {"type": "ping"}
    for index, block in enumerate(body["content"]):
        empty, deltas = {}, []
        if block["type"] == "tool_use":
            written = json.dumps(block["input"]) if block["input"] else ""
            empty = {"input": {}}
            deltas = [
                {"type": "input_json_delta", "partial_json": x} for x in ["", *pieces(written)]
            ]
        elif (kind := block["type"]) in ("text", "thinking"):
            empty = {kind: ""}
            deltas = [{"type": f"{kind}_delta", kind: piece} for piece in pieces(block[kind])]
        if "signature" in block:
            empty["signature"] = ""
            deltas.append({"type": "signature_delta", "signature": block["signature"]})
        yield {"type": "content_block_start", "index": index, "content_block": block | empty}
        yield from ({"type": "content_block_delta", "index": index, "delta": d} for d in deltas)
        yield {"type": "content_block_stop", "index": index}
    usage = {"input_tokens": None, "output_tokens": body["usage"]["output_tokens"]}
    yield {"type": "message_delta", "delta": {"stop_reason": body["stop_reason"]}, "usage": usage}
    yield {"type": "message_stop"}


def named_event(data):
    return f"event: {data['type']}\ndata: {json.dumps(data)}\n\n".encode()


def in_events(response):
    if not (isinstance(response.body, dict) and response.body.get("type") == "message"):
        return response
    return Response(map(named_event, events_of(response.body)), headers=EVENTS)


def blocks_of(content):
    return [text(content)] if isinstance(content, str) else content


def why_refused(body):
    """The message of the 400 that Anthropic would give, if any."""
    thinking = body.get("thinking", {})
    thinks = thinking.get("type") in ("enabled", "adaptive")
    if extra := sorted(body.keys() - _FIELDS):
        return f"{extra[0]}: Extra inputs are not permitted"
    if "max_tokens" not in body:
        return "max_tokens: Field required"
    if body["max_tokens"] <= thinking.get("budget_tokens", 0):
        return "`max_tokens` must be greater than `thinking.budget_tokens`."
    if body.keys() >= {"temperature", "top_p"}:
        return "`temperature` and `top_p` cannot both be specified for this model."
    if thinks and body.get("temperature", 1) != 1:
        return "`temperature` may only be set to 1 when thinking is enabled or in adaptive mode."
    if not all(map(str.strip, body.get("stop_sequences", ()))):
        return "stop_sequences: each stop sequence must contain non-whitespace"
    if any(tool["input_schema"].get("type") != "object" for tool in body.get("tools", ())):
        return "tools.0.custom.input_schema.type: Field required"
    if json.dumps(body).count('"cache_control"') > 4:
        return "A maximum of 4 blocks with cache_control may be provided."
    return _why_turns_are_refused(body["messages"])


def _why_turns_are_refused(turns):
    called = set()
    if not turns or turns[-1]["role"] != "user":
        return "This model does not support assistant message prefill."
    for turn in turns:
        blocks = blocks_of(turn["content"])
        if turn.keys() != {"role", "content"} or turn["role"] not in ("user", "assistant"):
            return "messages: Unexpected role or field"
        if not blocks or any(b["type"] == "text" and not b["text"].strip() for b in blocks):
            return "messages: text content blocks must be non-empty"
        if {b["tool_use_id"] for b in blocks[: len(called)] if "tool_use_id" in b} != called:
            return "messages: `tool_use` ids were found without `tool_result` blocks after them"
        called = {block["id"] for block in blocks if block["type"] == "tool_use"}
        if not all(re.fullmatch("[a-zA-Z0-9_-]+", id) for id in called):
            return "messages: tool_use.id: String should match pattern"
        if any(block["type"] == "thinking" and block != THOUGHT for block in blocks):
            return "messages: Invalid `signature` in `thinking` block"
    return None


def claude(respond):
    """For the test server: `respond` may answer in the chat API's shape or in this one's."""

    def answer(request):
        if reason := why_refused(request.body):
            return error(400, words=reason)
        response = as_message(respond(request))
        return in_events(response) if request.body.get("stream") else response

    return answer
