"""solver=tools: the loop, with Python functions. test_mcp.py has servers."""

import json

import pytest

from tests.support.agent import adding, agent, noted, results, task
from tests.support.server import calling, failure

RIGHT = {"accuracy": 1.0}
ADD = "add", {"a": 2, "b": 3}
KIT = '''
import asyncio, os, time

def add(a: int, b: int = 0) -> int:
    """Add two numbers."""
    with open("calls.txt", "a") as calls:
        calls.write(f"{a + b}\\n")
    return a + b

async def fetch():
    await asyncio.sleep(0)
    return {"é": [1, None]}

def fail():
    raise KeyError("city")

def leave():
    raise SystemExit(3)

def loop():
    found = []
    found.append(found)
    return found

def flood():
    return "x" * 1_000_001

def hang():
    time.sleep(0 if os.path.exists("mended") else 200)
    return 5

def by_position(a: int, /): ...

def opaque(lock: asyncio.Lock): ...
'''
FUNCTIONS = ",".join(f"kit:{n}" for n in ("add", "fetch", "fail", "leave", "loop", "flood", "hang"))


@pytest.fixture
def line(evals, server):
    server.respond = agent
    evals.write("kit.py", KIT)
    return lambda *rows: (
        f"{evals.samples(list(rows))} solver=tools solver.args.functions=[{FUNCTIONS}]"
    )


@pytest.mark.in_process
def test_a_function_is_offered_called_logged_and_graded(evals, server, line):
    run = evals(line(task(("fetch", ""), ADD))).run
    assert list(run.outcomes.values()) == [RIGHT]
    offered = server.requests[0].body["tools"][0]["function"]
    assert (offered["name"], offered["description"]) == ("add", "Add two numbers.")
    assert offered["parameters"]["required"] == ["a"]
    assert offered["parameters"]["properties"]["a"]["type"] == "integer"
    *_, asked, told = server.requests[-1].messages
    assert told == {"role": "tool", "tool_call_id": asked["tool_calls"][0]["id"], "content": "5"}
    assert [(d["name"], d["result"], d["failed"]) for d in run.data("tool_call")] == [
        ("fetch", '{"é": [1, null]}', False),
        ("add", "5", False),
    ]


@pytest.mark.in_process
def test_each_call_shows_in_the_html_report(evals, line):
    run = evals(line(task(("fail", {}), ADD))).run
    evals(f"report {run}")
    (page,) = evals.path.rglob("*.html")
    assert "KeyError" in page.read_text("utf-8")


@pytest.mark.in_process
def test_several_calls_in_a_turn_are_answered_in_order_even_with_no_ids(evals, server, line):
    both = calling(ADD, ("add", {"a": 1}))
    for call in both.body["choices"][0]["message"]["tool_calls"]:
        del call["id"]
        call["function"]["arguments"] = json.loads(call["function"]["arguments"])
    server.respond = lambda request: "5" if results(request) else both
    evals(line(task()))
    _, asked, *told = server.requests[1].messages
    assert [message["content"] for message in told] == ["5", "1"]
    assert len({call["id"] for call in asked["tool_calls"]}) == 2
    assert [m["tool_call_id"] for m in told] == [call["id"] for call in asked["tool_calls"]]
    assert asked["tool_calls"][1]["function"]["arguments"] == '{"a": 1}'


def test_the_models_mistakes_and_a_tools_errors_go_back_to_the_model(evals, server, line):
    told = {
        "must be a JSON object": ("add", '{"a": '),
        "another kind of value): [1]": ("add", "[1]"),
        "a: Input should be a valid integer": ("add", {"a": "two"}),
        "c: Unexpected keyword": ("add", {"a": 1, "c": 1}),
        "no tool ad. Closest: add": ("ad", {}),
        "KeyError: 'city'": ("fail", {}),
        "SystemExit: 3": ("leave", {}),
        "RecursionError": ("loop", {}),
        "past the limit": ("flood", {}),
    }
    run = evals(line(task(*told.values(), ADD)) + " solver.args.max_turns=11").run
    assert list(run.outcomes.values()) == [RIGHT]
    last = server.requests[-1]
    for phrase, result in zip(told, results(last)[:-1], strict=True):
        assert result.startswith("Error: ") and phrase in result
    assert [data["failed"] for data in run.data("tool_call")] == [True] * len(told) + [False]
    # vLLM and llama.cpp refuse a history whose arguments are not a JSON object.
    echoed = [m["tool_calls"][0]["function"]["arguments"] for m in last.messages[1:5:2]]
    assert (echoed, run.data("tool_call")[0]["arguments"]) == (["{}", "{}"], '{"a": ')


@pytest.mark.in_process
def test_the_turn_limit_is_wrong_and_runs_no_call_that_nobody_would_read(evals, server, line):
    run = evals(line(task(ADD, ADD), task(ADD, ADD, ADD)) + " solver.args.max_turns=3").run
    assert list(run.outcomes.values()) == [RIGHT, {"accuracy": 0}]
    assert (len(server.requests), len(noted(evals, "calls.txt"))) == (6, 4)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("limit", "outcome"), [("timeout", "tool_timeout"), ("max_seconds", {"accuracy": 0})]
)
def test_a_resume_may_raise_a_time_limit(evals, line, limit, outcome):
    done = evals(f"{line(task(('hang', {})))} solver.args.{limit}=0.3", int(limit == "timeout"))
    assert list(done.run.outcomes.values()) == [outcome]
    assert f"solver.args.{limit}=0.3" in done.out
    evals.write("mended", "")
    evals(f"resume={done.run} solver.args.{limit}=30")
    assert list(done.run.outcomes.values()) == [RIGHT]


def test_an_eval_that_swallows_a_tools_timeout_does_not_score_the_sample(evals, line):
    evals.write(
        "lenient.py",
        """
from evals.elsuite.basic.match import Match
from evals.record import record_match

class Lenient(Match):
    def eval_sample(self, sample, rng):
        try:
            super().eval_sample(sample, rng)
        except Exception:
            record_match(True)
""",
    )
    extra = " eval.class=lenient:Lenient solver.args.timeout=0.1"
    run = evals(line(task(("hang", {}))) + extra, code=1).run
    assert list(run.outcomes.values()) == ["tool_timeout"]


@pytest.mark.in_process
def test_only_an_unfinished_sample_runs_its_tools_again(evals, server, line):
    server.respond = lambda r: failure(400) if results(r) == ["11"] else agent(r)
    run = evals(line(*adding(3)), code=1).run
    assert (noted(evals, "calls.txt"), len(server.requests)) == ([10, 11, 12], 6)
    server.respond = agent
    evals(f"resume={run}")
    (evals.path / "kit.py").unlink()
    rescored = evals(f"rescore={run} eval.args.strict=true").run
    assert (noted(evals, "calls.txt"), len(server.requests)) == ([10, 11, 11, 12], 7)
    for each in run, rescored:
        assert list(each.outcomes.values()) == [RIGHT] * 3
        assert {data["result"] for data in each.data("tool_call")} == {"10", "11", "12"}


@pytest.mark.in_process
def test_the_cache_reuses_replies_but_not_what_a_tool_returned(evals, server, line):
    for _ in range(2):
        evals(line(task(ADD)) + " cache=true")
    assert (len(server.requests), noted(evals, "calls.txt")) == (2, [5, 5])


@pytest.mark.in_process
def test_only_a_token_limit_that_the_user_set_applies(evals, server, line):
    fuzzy = line(task(ADD)).replace("eval=match", "eval=fuzzy_match")
    evals(fuzzy)
    evals(f"{fuzzy} eval.args.max_tokens=70")
    assert [request.body.get("max_tokens") for request in server.requests] == [None, None, 70, 70]


@pytest.mark.parametrize("solver", ["tools solver.args.functions=[kit:add]", "self_consistency"])
@pytest.mark.in_process
def test_a_solver_that_would_hide_the_calls_that_an_eval_grades_stops(evals, server, line, solver):
    done = evals(f"model=m eval=test-tool-call solver={solver}", code=1)
    assert "grades" in done.err
    assert (done.run.outcomes, server.requests) == ({}, [])


@pytest.mark.parametrize(
    ("setting", "phrase"),
    [
        ("functions=[]", "needs solver.args.functions or solver.args.mcp"),
        ("functions=[kit:nothing]", "Cannot load kit:nothing"),
        ("functions=[kit:time]", "is not a function"),
        ("functions=[kit:add,kit:add]", "Two tools are named add"),
        ("functions=[kit:by_position]", "by name only"),
        ("functions=[kit:opaque]", "cannot be a tool"),
        ("max_turn=3", "Closest: max_turns"),
        ("max_turns=0", "solver.args.max_turns=0 is not valid"),
    ],
)
@pytest.mark.in_process
def test_bad_settings_are_refused(evals, line, setting, phrase):
    evals.refuses(f"{evals.samples(1)} solver=tools solver.args.{setting}", phrase)
