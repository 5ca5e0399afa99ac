"""The server that the specimens in fixtures/format1-release were made against."""

import re

from tests.support.server import Response, calling

#: Cache keys hold the address, so the specimens name a fixed one and the test server is its proxy.
ADDRESS = "http://127.0.0.1:9"
WRONG = "seventy"


def through(server):
    return {"OPENAI_BASE_URL": f"{ADDRESS}/v1", "HTTP_PROXY": server.address, "NO_PROXY": ""}


def respond(request):
    """Adds two numbers, with the tool `add` if there is one. It is wrong when the first is 2."""
    if "session" in request.body:
        return Response({"answer": _sum(request.body["message"])})
    said = "\n".join(str(message["content"]) for message in request.messages)
    if request.body["model"] == "judge":
        verdicts = ("Verdict: PASS", "Verdict: FAIL") if "Verdict: PASS" in said else "CD"
        return verdicts[WRONG in said]
    if request.text.startswith("Look up"):
        return calling(("lookup", {"order": int(request.text.split()[-1])}))
    if "add" in [tool["function"]["name"] for tool in request.body.get("tools", ())]:
        return _with_the_tool(request.messages)
    return "The answer is " * ("The answer is" in said) + _sum(said)


def _numbers(text):
    return [int(number) for number in re.findall(r"Add (\d+) and (\d+)", text)[-1]]


def _sum(text):
    a, b = _numbers(text)
    return WRONG if a == 2 else str(a + b)


def _with_the_tool(messages):
    asked = max(place for place, message in enumerate(messages) if message["role"] == "user")
    a, b = _numbers(question := messages[asked]["content"])
    match [message["content"] for message in messages[asked:] if message["role"] == "tool"]:
        case []:
            return calling(("add", {"a": a, "b": 0}))
        case [first]:
            return calling(("add", {"a": int(first), "b": b}))
        case [*_, last]:
            return _sum(question) if a == 2 else last
