"""OpenAI's Responses API, and what its two APIs refuse of a model that reasons."""

from tests.support.server import Response, failure, reply

NO_TOOLS = (
    "Function tools with reasoning_effort are not supported for m in /v1/chat/completions. To use "
    "function tools, use /v1/responses or set reasoning_effort to 'none'."
)
_FIELDS = {
    *("model", "input", "store", "tools", "tool_choice", "reasoning", "text", "stream"),
    *("max_output_tokens", "temperature", "top_p"),
}


def as_response(response):
    """What `reply` or `calling` makes, or a text, in this API's shape. A failure stays as it is."""
    response = reply(response) if isinstance(response, str) else response
    if "choices" not in response.body:
        return response
    said = response.body["choices"][0]["message"]
    output = [{"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "sealed"}]
    if said["content"]:
        output.append(
            {"type": "message", "content": [{"type": "output_text", "text": said["content"]}]}
        )
    for call in said.get("tool_calls", ()):
        output.append({"type": "function_call", "call_id": call["id"], **call["function"]})
    usage = {"input_tokens": 10, "output_tokens": 2, "total_tokens": 12}
    body = {"status": "completed", "model": "served", "output": output, "usage": usage}
    return Response(body, headers=response.headers)


def openai(respond, *, reasons=True):
    """For the test server: `respond` answers in the chat API's shape, whichever was asked."""

    def answer(request):
        body, is_chat = request.body, request.path.endswith("/chat/completions")
        if is_chat and reasons and "tools" in body:
            return failure(400, message=NO_TOOLS, param="reasoning_effort")
        for name in () if is_chat else body.keys() - _FIELDS:
            return failure(400, "unknown_parameter", f"Unknown parameter: '{name}'.", param=name)
        if body.get("max_output_tokens", 16) < 16:
            return failure(400, "integer_below_min_value", param="max_output_tokens")
        for name in body.keys() & {"temperature", "stop", "max_tokens"} if reasons else ():
            return failure(400, "unsupported_parameter", param=name)
        return respond(request) if is_chat else as_response(respond(request))

    return answer
