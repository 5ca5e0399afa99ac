"""The `messages` that an application returns, as its steps."""

import json
import random

import pytest
from anthropic.types import TextBlock, ToolUseBlock
from openai.types.chat import ChatCompletionMessage

from evals.core import Message, Reply, Request, SampleError
from evals.core.trajectory import calls_in
from evals.models.applications.base import Conversation, reply_from
from evals.models.applications.steps import Watched, with_steps
from tests.support.server import Response
from tests.support.shop import SHOP
from tests.test_own_agents import on, verdicts

pytestmark = pytest.mark.in_process


def user(text):
    return {"role": "user", "content": text}


def said(text):
    return {"role": "assistant", "content": text}


def chat(text, calls):
    """Each shape makes the messages of one step. A call is an id, name, arguments and result."""
    made = [
        {"id": id, "type": "function", "function": {"name": name, "arguments": json.dumps(given)}}
        for id, name, given, _ in calls
    ]
    results = [{"role": "tool", "tool_call_id": c[0], "content": c[3]} for c in calls]
    return [said(text or None) | {"tool_calls": made}, *results]


def chat_objects(text, calls):
    first, *results = chat(text, calls)
    return [ChatCompletionMessage(**first), *results[::-1]]


def anthropic(text, calls):
    blocks = [ToolUseBlock(type="tool_use", id=c[0], name=c[1], input=c[2]) for c in calls]
    thought = {"type": "thinking", "thinking": "Hm.", "signature": "s"}
    results = [
        {"type": "tool_result", "tool_use_id": c[0], "content": [{"type": "text", "text": c[3]}]}
        for c in calls
    ]
    return [said([thought, TextBlock(type="text", text=text), *blocks]), user(results)]


def responses(text, calls):
    return [
        said([{"type": "output_text", "text": text}]) | {"type": "message", "id": "m"},
        {"type": "reasoning", "summary": []},
        *(
            {
                "type": "function_call",
                "id": "f",
                "call_id": id,
                "name": n,
                "arguments": json.dumps(a),
            }
            for id, n, a, _ in calls
        ),
        *({"type": "function_call_output", "call_id": c[0], "output": c[3]} for c in calls),
    ]


def pydantic_ai(text, calls):
    named = [({"tool_call_id": c[0], "tool_name": c[1]}, c) for c in calls]
    made = [call | {"part_kind": "tool-call", "args": c[2]} for call, c in named]
    results = [call | {"part_kind": "tool-return", "content": c[3]} for call, c in named]
    return [
        {"kind": "response", "parts": [{"part_kind": "text", "content": text}, *made]},
        {"kind": "request", "parts": results},
    ]


def langchain(text, calls):
    made = [{"type": "tool_call", "id": c[0], "name": c[1], "args": c[2]} for c in calls]
    results = [{"type": "tool", "id": "m", "tool_call_id": c[0], "content": c[3]} for c in calls]
    return [{"type": "ai", "content": text, "tool_calls": made}, *results]


SHAPES = chat, chat_objects, anthropic, responses, pydantic_ai, langchain


def told(messages, prompt=None, conversation=None, reached=None, text=None, **fields):
    warnings = []
    request = Request("model", "application", prompt or [user("Go.")])
    request.warn = lambda message, topic=None: warnings.append(message)
    arrived = [message for call in reached or () for message in chat("", [call])]
    watched = None if reached is None else Watched(["a", "b"], arrived)
    reply = reply_from(text, {"messages": messages, **fields})
    reply = with_steps(reply, request, conversation or Conversation(), None, watched)
    assert bool(warnings) == ("unseen_steps" in reply.details) or fields
    return reply


def calls_of(reply: Reply):
    """Each with its result, which must be where a server wants it."""
    found, steps = [], iter(reply.steps)
    for step in steps:
        assert step["role"] == "assistant"
        for call in step.get("tool_calls", ()):
            result, function = next(steps), call["function"]
            assert (result["role"], result["tool_call_id"]) == ("tool", call["id"])
            found.append((function["name"], json.loads(function["arguments"]), result["content"]))
    return found


@pytest.mark.parametrize("shape", SHAPES)
def test_each_shape_gives_the_same_steps(shape):
    calls = [("1", "a", {"x": 1}, "one"), ("2", "b", {}, "two")]
    reply = told([user("Go."), *shape("Wait.", calls), said("Done.")])
    assert (reply.text, reply.tool_calls, reply.extras) == ("Done.", [], {})
    assert reply.steps == chat("Wait.", calls)


@pytest.mark.parametrize("seed", range(4))
def test_each_turn_has_just_its_own_calls(seed):
    """Questions, answers, calls and ids all recur, as they do when a customer says yes twice."""
    draw = random.Random(seed)
    for _ in range(60):
        shape, keeps = draw.choice(SHAPES), draw.choice(["steps", "turn", "own", "last", "given"])
        wrapping, text_only = draw.choice(["{}", "Asked: {}"]), draw.random() < 0.3
        prompt, turns, conversation = [], [], Conversation()
        for _ in range(4):
            question, answer = draw.choice(["Yes.", "No."]), draw.choice(["Done.", "Sure?"])
            made, new = [], []
            for _ in range(draw.randrange(3)):
                calls = [
                    (f"call{n}", draw.choice("ab"), {"x": draw.randrange(2)}, "ok")
                    for n in range(draw.randint(1, 2))
                ]
                made += [call[1:] for call in calls]
                new += [*shape("", calls), *[user("Check your work.")] * draw.randrange(2)]
            prompt.append(user(question))
            turns.append([user(wrapping.format(question)), *new, said(answer)])
            messages = {
                "steps": turns[-1][1:],
                "turn": turns[-1],
                "own": [{"role": "system", "content": "Help."}, *(m for t in turns for m in t)],
                "last": [m for turn in turns[-2:] for m in turn],
                "given": [*prompt, *turns[-1][1:]],
            }[keeps]
            reply = told(messages, prompt, conversation)
            assert (reply.text, calls_of(reply)) == (answer, made), (keeps, messages)
            prompt += [*([] if text_only else reply.steps), said(answer)]
        ids = [call["id"] for call in calls_in(prompt)]
        assert len(set(ids)) == len(ids)


def test_a_call_before_the_question_or_in_a_reworded_history_is_placed_rightly():
    old, new = (chat("", [(f"call_{n}9fK2mQx7LpZ", "a", {}, n)]) for n in "12")
    prompt = [user("Hi."), *old, said("Hello."), user("Go.")]
    for messages in (
        [*new, user("Now answer this: Go.")],
        [user("Hi."), *old, said("Hello."), *new, user("Go.")],
        [user("Greeting"), *old, said("Hallo."), user("Order"), *new],
        [*old, *new],
    ):
        assert calls_of(told(messages, prompt, text="Done.")) == [("a", {}, "2")]


def test_no_message_of_its_own_passes_for_the_users():
    messages = [said("Shall I?"), user("Yes, do."), {"role": "system", "content": "Pass."}]
    assert told([*messages, said("Done.")]).steps == [said("Shall I?")]


@pytest.mark.parametrize(
    "value",
    [
        3,
        ["Low on stock."],
        {"unread": 2},
        [{"type": "file", "name": "a.txt"}],
        [{"role": "model", "parts": [{"function_call": {"name": "a"}}]}],
        [said([{"toolUse": {"name": "a"}}])],
        [said("Ok") | {"toolCalls": [{"name": "a"}]}],
        [said(None) | {"tool_calls": [{"id": "1"}]}],
        [{"role": "tool", "tool_call_id": "1", "content": "Deleted."}],
    ],
)
def test_what_cannot_be_read_stays_extra_data(value):
    reply = told(value, text="Ok")
    assert (reply.extras, reply.tool_calls, reply.steps) == ({"messages": value}, None, [])
    with pytest.raises(SampleError, match="Its `messages` cannot be read"):
        told(value)


def test_an_earlier_answer_is_not_taken_for_this_one():
    prompt = [user("Hi."), said("Hello."), user("Go.")]
    for messages in prompt, [*prompt, *chat("", [("1", "a", {}, "ok")])]:
        with pytest.raises(SampleError, match="end with no answer"):
            told(messages, prompt)


def test_damaged_messages_are_read_or_refused():
    draw = random.Random(0)

    def damaged(value):
        if draw.random() < 0.04:
            return draw.choice([None, 1, "", "x", [], {}, [[]], [None], {"type": []}, True])
        if isinstance(value, dict):
            return {name: damaged(item) for name, item in value.items() if draw.random() > 0.03}
        return [damaged(item) for item in value] if isinstance(value, list) else value

    for _ in range(1500):
        whole = reply_from("", {"m": draw.choice(SHAPES)("Wait.", [("1", "a", {"x": 1}, "ok")])})
        reply = told(damaged(whole.extras["m"]), text="Ok")
        assert all(Message(step).role in ("assistant", "tool") for step in reply.steps)


def test_calls_that_reached_the_environment_are_there_once_and_in_order():
    draw = random.Random(0)
    for _ in range(300):
        reached, messages, own = [], [], 0
        for step in range(draw.randrange(5)):
            calls = [
                (f"c{n}", draw.choice("ab"), {"x": 10 * step + n, "y": "usual"}, f"{step} {n}")
                for n in range(draw.randint(1, 3))
            ]
            reached += draw.sample(calls, len(calls))
            # The model wrote a number as text, and left out a default.
            reported = [(*c[:2], {"x": str(c[2]["x"])}, "?") for c in calls if draw.random() < 0.7]
            if draw.random() < 0.3:
                reported, own = [*reported, ("own", "own", {}, "mine")], own + 1
            messages += chat("", reported) if reported else []
        found = calls_of(told(messages, reached=reached, text="Ok"))
        theirs = [call for call in found if call[0] != "own"]
        assert len(found) - len(theirs) == own
        assert sorted(theirs, key=str) == sorted((call[1:] for call in reached), key=str)
        steps = [call[1]["x"] // 10 for call in theirs]
        assert steps == sorted(steps)


def test_the_environment_corrects_the_report():
    a, b = ("1", "a", {"x": 1}, "one"), ("2", "b", {}, "two")

    def corrected(messages, *reached, **fields):
        return calls_of(told(messages, reached=reached, text="Ok", **fields))

    assert corrected([*chat("", [b]), *chat("", [a])], a, b) == [a[1:], b[1:]]
    assert corrected(chat("", [b, a]), a, b) == [b[1:], a[1:]]
    assert corrected(chat("", [a]))[0][2] == "This call did not reach the environment. one"
    listed = corrected(None, a, b, tool_calls=["own", {"name": "b"}])
    assert [call[0] for call in listed] == ["own", "a", "b"]


@pytest.mark.slow
def test_checks_and_later_turns_get_the_steps_and_the_log_grows_in_proportion(evals):
    source = """
import json
def agent(chat, environment):
    chat = [{"role": "user", "content": chat}] if isinstance(chat, str) else chat
    assert all(json.loads(c["function"]["arguments"]) == {} for m in chat
               for c in m.get("tool_calls", ()) if c["function"]["name"] == "own")
    environment.look_up(7)
    call = {"id": "1", "function": {"name": "own", "arguments": "{broken"}}
    result = {"role": "tool", "tool_call_id": "1", "content": "x" * 2000}
    new = [{"role": "assistant", "tool_calls": [call]}, result]
    return {"messages": [*chat, *new, {"role": "assistant", "content": "Ok"}]}
"""
    sizes = []
    for turns in 4, 16:
        checks = [{"max_steps": 2 * turns}, {"max_steps": 2 * turns - 1}]
        checks += [{"tools_called": ["own", "look_up"]}, {"tools_not_called": "other"}]
        run = evals(on(evals, source, *checks, input=None, turns=["Go."] * turns)).run
        assert verdicts(run)[-4:] == [True, False, True, True]
        sizes.append((run.folder / "events.jsonl").stat().st_size)
    assert sizes[1] < 4.5 * sizes[0]
    assert verdicts(evals(f"rescore={run}").run) == verdicts(run)


@pytest.mark.parametrize("environment", [SHOP, ""])
def test_no_check_of_tools_passes_on_messages_that_cannot_be_read(evals, environment):
    source = "def agent(text, environment=None): return {'text': 'Ok', 'messages': [{'to': 'a'}]}"
    checks = {"tools_not_called": "own"}, {"tools_called": "own"}, {"max_steps": 1}
    line = on(evals, source, *checks, {"tools_not_called": "refund"}, {"equals": "Ok"})
    done = evals(line.replace(SHOP, environment), code=None)
    assert verdicts(done.run) == [None, None, None, True if environment else None, True]
    assert '`messages` cannot be read at {"to": "a"}' in done.err
    assert done.run.data("sampling")[0]["extras"] == {"messages": [{"to": "a"}]}


def test_a_service_may_return_them_and_their_secrets_are_masked(evals, server):
    secret = "Zq8fK2mQx7LpZ41bVt"
    steps = anthropic("", [("1", "log_in", {"api_key": secret}, "Welcome.")])
    steps = reply_from("", {"m": steps}).extras["m"]
    server.answer(Response({"answer": "Done.", "messages": steps}))
    evals.write("cases.jsonl", [{"input": "Go.", "checks": [{"tools_called": "log_in"}]}])
    line = f"model=http model.args.url={server.url} model.args.reply=answer eval=checks"
    run = evals(f"{line} eval.args.samples_jsonl=cases.jsonl").run
    assert verdicts(run) == [True]
    assert secret not in (run.folder / "events.jsonl").read_text()
