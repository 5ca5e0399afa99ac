"""A function that yields its text, and a service that sends events."""

import random

import pytest

from evals.models.applications.events import ServiceStream
from evals.models.faults import Fault
from tests.support.shop import SHOP
from tests.support.streaming import chunk, event, streamed
from tests.test_own_agents import on, verdicts

pytestmark = pytest.mark.in_process

DELTA = "choices.0.delta.content"


@pytest.mark.parametrize(
    "start",
    [
        "def agent",
        "async def agent",
        "async def agent(t, environment): return g(t, environment)\ndef g",
    ],
)
def test_a_function_may_yield_its_text(evals, start):
    source = f"""
{start}(text, environment):
    yield "It is "
    yield {{"tool_calls": ["first"], "cost_usd": 9}}
    yield environment.look_up(7)["status"]
    yield None
    yield {{"text": ".", "tool_calls": ["second"], "cost_usd": 0.5}}
"""
    checks = [{"equals": "It is delivered."}, {"tools_called": ["first", "second"]}]
    run = evals(on(evals, source, *checks, {"tools_called": "look_up"}, {"max_cost": 0.5})).run
    (reply,) = run.data("sampling")
    assert verdicts(run) == [True] * 4
    assert 0 <= reply["first_token"] <= reply["latency"]


@pytest.mark.slow
def test_a_part_of_a_reply_is_never_graded(evals):
    source = """
import asyncio, time
def plain(text):
    yield "Ok"
    if text == "returns":
        return {"text": "Ok", "error": "Down."}
    yield {"raises": lambda: 1 / 0, "error": lambda: {"error": "Down."}, "object": object}[text]()
    yield {"error": ""}
def endless():
    while not time.sleep(0.05):
        yield "Ok"
async def hangs():
    yield "Ok"
    await asyncio.sleep(60)
def agent(text):
    others = {"endless": endless, "hangs": hangs, "empty": lambda: (x for x in ())}
    return others[text]() if text in others else plain(text)
"""
    wanted = dict.fromkeys(["error", "object", "empty", "returns"], "bad_reply")
    wanted |= {"raises": "exception"}
    wanted |= {name: {"passed": 0, "checks/contains": 0} for name in ("endless", "hangs")}
    line = on(evals, source).replace(SHOP, "model.timeout=1")
    evals.write("cases.jsonl", [{"input": name, "contains": "Ok"} for name in wanted])
    assert list(evals(line, code=1).run.outcomes.values()) == list(wanted.values())


def read(*events, path=None, kind=None, is_framed=True):
    stream = ServiceStream(path, kind, "model.args")
    for each in events:
        stream.take(each if isinstance(each, bytes) else event(each))
    stream.finish(is_framed=is_framed)
    return stream.reply(0)


def test_the_text_is_that_of_one_kind_of_event():
    assert read("a", " b", b": hi\n\nevent: ping\ndata: 1\n\ndata:c\ndata:\n\n").text == "a bc\n"
    assert read('"a"', '" b"', b"event: done\ndata: bye\n\n", is_framed=False).text == "a b"
    events = [{"type": "thought", "t": "Hm"}, {"type": "token", "t": "Ok"}]
    events.append({"type": "done", "t": "Ok", "passages": ["p"]})
    reply = read(*events, path="t", kind="token")
    assert (reply.text, reply.extras["passages"]) == ("Ok", ["p"])
    assert read(*events[1:], path="t").text == "Ok"
    with pytest.raises(Fault, match="event: thought, token"):
        read(*events, path="t")


@pytest.mark.parametrize(
    ("events", "path", "problem"),
    [
        (["Ok", b"event: error\ndata: Down.\n\n"], None, "reports an error"),
        ([{"t": "Ok"}, {"error": "Down."}, "[DONE]"], "t", "reports an error"),
        ([{"delta": "Ok"}, {"type": "response.failed"}], "delta", "reports an error"),
        ([chunk(content="Ok")], DELTA, "no sign that it was whole"),
        (["Ok", b"data: an"], None, "within an event"),
        ([{"t": "Ok"}, "{broken"], "t", "not JSON"),
        ([{"t": "Ok"}], None, "Give the path"),
        ([{"t": "Ok"}], "text", "No event has text"),
        ([{"t": {"a": "Ok"}}], "t", "no text"),
    ],
)
def test_a_stream_that_is_not_whole_is_refused(events, path, problem):
    with pytest.raises(Fault, match=problem):
        read(*events, path=path)


def test_it_is_whole_however_its_bytes_come_and_never_if_some_do_not():
    draw = random.Random(0)
    for _ in range(200):
        pieces = draw.choices(["a", " ", "é", "\U0001f600", "{}", "1", "data: x"], k=4)
        path = draw.choice([None, "t"])
        sent = b"".join(event({"t": x} if path else x) for x in pieces) + b"data: [DONE]"
        sent = sent.replace(b"\n", draw.choice([b"\n", b"\r\n"]))
        cut = draw.randrange(len(sent))
        assert read(sent[:cut], sent[cut:], path=path, is_framed=False).text == "".join(pieces)
        with pytest.raises(Fault):
            read(sent[:cut], path=path, is_framed=False)


def test_a_service_that_breaks_off_is_asked_again_in_a_new_conversation(evals, server):
    steps = [{"type": "function_call", "call_id": "1", "name": "search", "arguments": "{}"}]
    whole = [chunk(content="O"), chunk(content="k"), chunk("stop"), {"messages": steps}]
    answers = iter([[chunk(content="O"), lambda: None], [chunk(content="O")], whole])
    server.respond = lambda request: streamed(*next(answers))
    evals.write("cases.jsonl", [{"input": "Go.", "equals": "Ok", "tools_called": "search"}])
    line = f"model=http model.args.url={server.url}/{{conversation_id}} model.args.reply={DELTA}"
    line = line.replace("url=", "url=\"'").replace("id} ", "id}'\" ")
    run = evals(
        f"{line} model.args.event=message eval=checks eval.args.samples_jsonl=cases.jsonl"
    ).run
    assert verdicts(run) == [True, True]
    assert len({request.path for request in server.requests}) == 3
    assert run.data("sampling")[0]["first_token"] >= 0
