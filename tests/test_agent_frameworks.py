"""Agents that are written with real frameworks, against the server on loopback."""

import json

import pytest

from tests.support.responses import as_response
from tests.support.server import reply
from tests.support.shop import SHOP, case, cast
from tests.test_docs import ROOT, Reader, blocks

pytestmark = pytest.mark.heavy

AGENTS = "with_pydantic_ai", "with_openai_agents"
LINE = "user_model=customer eval=checks eval.args.samples_jsonl=cases.jsonl"


def respond(request):
    """The shop's cast, with all the fields that the frameworks validate."""
    body = request.body
    if "tools" not in body:
        body["model"] = "judge" if "Verdict" in request.text else "customer"
        return cast(request)
    body["model"] = "agent"
    body["messages"] = body.get("messages") or [
        {"role": item.get("role", "tool"), "content": item.get("content") or item.get("output")}
        for item in body["input"]
    ]
    if "on its way" in request.text:  # The manual's shop says so in other words.
        body["messages"][-1]["content"] = "Refund 1 is made."
    response = reply(made) if isinstance(made := cast(request), str) else made
    if request.path.endswith("/responses"):
        response = as_response(response)
        for item in response.body["output"][1:]:
            item |= {"id": "i", "status": "completed"}
            if item["type"] == "message":
                item["role"], item["content"][0]["annotations"] = "assistant", []
    else:
        (choice,) = response.body["choices"]
        choice["index"], choice["message"]["role"] = 0, "assistant"
        response.body |= {"object": "chat.completion", "created": 1}
    response.body |= {"id": "r", "model": "gpt-4o"}
    return response


@pytest.fixture
def manual(evals, server):
    """Writes the files of the page on agents, and gives its blocks."""
    server.respond = respond
    evals.env["OPENAI_AGENTS_DISABLE_TRACING"] = "1"
    found = list(blocks(ROOT / "docs/agents.md"))
    for block, _ in found:
        if block["title"]:
            evals.write(block["title"], block["text"])
    return found


def called(run):
    (episode,) = run.data("episode")
    return [c["function"] for message in episode["messages"] for c in message.get("tool_calls", ())]


def test_the_manuals_agents(evals, manual):
    reader = Reader(evals)
    reader.follow(next(b for b, options in manual if __name__[6:] in options.get("by", "")), {})
    for run, name in zip(reader.runs, AGENTS, strict=True):
        assert len((evals.path / f"{name}.py").read_text().splitlines()) < 15
        assert run.metrics["passed"] == 1
        assert [call["name"] for call in called(run)] == ["look_up", "refund"]
        assert [r["usage"]["input_tokens"] for r in run.data("sampling") if "steps" in r] == [
            10,
            20,
            20,
        ]
        evals(f"report {run} -o page.html")
        page = (evals.path / "page.html").read_text("utf-8")
        assert "look_up" in page and "The refund is on its way." in page


@pytest.mark.parametrize("name", AGENTS)
def test_they_take_async_tools_and_tools_that_have_only_a_schema(evals, server, manual, name):
    source = """
from tests.support.shop import Shop
class Described(Shop):
    look_up = None
    number = {"type": "integer", "description": "Its number."}
    properties = {"order": number, "why": {"type": "string"}}
    tools = [{"name": "look_up", "description": "Find it.",
              "parameters": {"type": "object", "properties": properties, "required": ["order"]}}]
    def call(self, name, arguments):
        return Shop.look_up(self, **arguments)
"""
    evals.write("described.py", source)
    evals.write("cases.jsonl", [case(7)])
    line = f"model=python/{name}:answer environment=python/described:Described {LINE}"
    run = evals(line).run
    assert run.metrics["passed"] == 1
    assert [call["name"] for call in called(run)] == ["look_up", "refund"]
    assert not any(call["failed"] for call in run.data("tool_call"))
    offered = json.dumps(next(r.body["tools"] for r in server.requests if "tools" in r.body))
    assert "Its number." in offered and "Find it." in offered


def test_the_spans_of_pydantic_ai_give_steps_tokens_and_cost(evals, manual):
    source = """
from pydantic_ai import Agent
import with_pydantic_ai
Agent.instrument_all()
async def answer(chat, environment, conversation_id):
    told = await with_pydantic_ai.answer(chat, environment, conversation_id)
    return told["messages"][-1].text
"""
    evals.write("spans.py", source)
    checks = {"tools_called": ["look_up", "refund"]}, {"tools_not_called": "own"}, {"max_steps": 2}
    evals.write("cases.jsonl", [case(order, *checks) for order in range(1, 9)])
    run = evals(f"model=python/spans:answer {SHOP} trace=otel {LINE}").run
    assert (run.metrics["passed"], run.report["warnings"]) == (1, [])
    replies = [reply for reply in run.data("sampling") if "steps" in reply]
    assert [reply["usage"]["prompt_tokens"] for reply in replies] == [10, 20, 20] * 8
    assert replies[0]["cost_usd"] == pytest.approx(0.000045)
