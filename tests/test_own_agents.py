"""A user's function as the agent."""

import pytest

from tests.support.server import failure
from tests.support.shop import SHOP, case, cast

pytestmark = pytest.mark.in_process

LINE = f"model=python/mine:agent {SHOP} eval=checks eval.args.samples_jsonl=cases.jsonl"


def on(evals, source, *checks, **fields):
    evals.write("mine.py", source)
    evals.write("cases.jsonl", [case(7, *checks, persona=None, input="Go.") | fields])
    return LINE


def verdicts(run):
    return [check["passed"] for check in run.data("judged")[0]["checks"]]


def test_its_calls_of_the_environment_are_logged_and_checked(evals):
    source = """
from concurrent.futures import ThreadPoolExecutor
async def agent(text, environment):
    with ThreadPoolExecutor() as pool:
        assert pool.submit(environment.look_up, 7).result() == {"status": "delivered"}
    try:
        environment.look_up(order=8)
    except KeyError:
        assert environment.call("nothing", "{}").startswith("Error: there is no tool")
        return await environment.refund(7)
"""
    wanted = [{"name": "look_up", "arguments": {"order": 7}}, "refund"]
    checks = {"tools_called": wanted}, {"state": {"refunds": 1}}, {"contains": "Refund 1"}
    more = {"tools_not_called": "delete_order"}, {"tools_not_called": "own"}, {"max_cost": 1}
    run = evals(on(evals, source, *checks, *more), code=None).run
    assert verdicts(run) == [True, True, True, True, None, None]
    assert [data["failed"] for data in run.data("tool_call")] == [False, True, True, False]
    evals.write("mine.py", "raise SystemExit")
    assert verdicts(evals(f"rescore={run}", code=None).run) == verdicts(run)


def test_an_interrupted_conversation_starts_again_under_a_new_id(evals, server):
    source = """
import asyncio
KEPT = {}
def agent(messages, environment, conversation_id):
    turn, first = KEPT[conversation_id] = KEPT.get(conversation_id, [0, environment])
    KEPT[conversation_id][0] += 1
    if turn == 2:
        asyncio.run(first.refund(7))
    return ["Which order is it?", "Shall I refund it?", "It is done."][turn]
"""
    line = on(evals, source, persona="You bought order 7.", input=None)
    server.respond = lambda r: failure(400) if "Shall I" in r.text else cast(r)
    run = evals(f"{line} user_model=customer", code=1).run
    server.respond, sent = cast, len(server.requests)
    evals(f"resume={run}")
    assert (run.metrics["passed"], len(server.requests) - sent) == (1, 2)


def test_a_call_that_was_logged_before_the_agent_failed_is_made_again(evals):
    source = """
import os
async def agent(text, environment):
    said = await environment.refund(7)
    open("calls", "a").write("x")
    assert os.path.exists("mended")
    return said
"""
    run = evals(on(evals, source), code=1).run
    evals.write("mended", "")
    evals(f"resume={run}")
    assert (run.metrics["passed"], (evals.path / "calls").read_text()) == (1, "xx")


def test_the_cache_never_stands_in_for_what_it_does(evals):
    source = "async def agent(text, environment): return await environment.refund(7)"
    line = f"{on(evals, source)} cache=true model.version=1"
    assert [evals(line).run.metrics["passed"] for _ in range(2)] == [1, 1]


def test_an_argument_of_that_name_stays_the_users_own(evals):
    evals.write("mine.py", "def agent(text, environment, conversation_id): return environment")
    evals.write("cases.jsonl", [{"input": "a", "equals": "staging"}])
    line = LINE.replace(SHOP, "model.args.environment=staging")
    assert evals(line).run.metrics["passed"] == 1


def test_a_rerun_can_put_it_in_a_models_place(evals, server):
    source = "async def agent(text, environment): return await environment.refund(7)"
    server.respond = cast
    run = evals(f"{on(evals, source)} model=agent").run
    again = evals(f"rerun={run} model=python/mine:agent").run
    assert (run.metrics["passed"], again.metrics["passed"], again.config["solver"]) == (0, 1, None)
    assert evals(f"rerun={again} model=agent").run.config["solver"] == run.config["solver"]


def test_an_application_may_return_its_state(evals):
    source = "def agent(text): return {'text': 'Ok', 'state': {'refunds': 1}}"
    line = on(evals, source, {"state": {"refunds": 1}}, {"state": {"refunds": 2}})
    assert verdicts(evals(line.replace(SHOP, "")).run) == [True, False]


def test_a_result_is_no_part_of_the_state(evals):
    source = """
def agent(text, environment):
    environment.look_up(7)["status"] = "refunded"
    return "Ok"
"""
    run = evals(on(evals, source, {"state": {"orders.7.status": "delivered"}})).run
    assert verdicts(run) == [True]


def test_async_agents_wait_for_their_tools_together(evals):
    source = """
import asyncio, threading
together = threading.Barrier(40)
class Room:
    def meet(self):
        together.wait(60)
    async def state(self):
        return {"met": not together.broken}
async def agent(text, environment):
    await environment.call_async("meet")
    await asyncio.to_thread(environment.meet)
    return "Ok"
"""
    line = on(evals, source, {"state": {"met": True}}).replace(SHOP, "environment=python/mine:Room")
    assert evals(f"{line} repeats=40 concurrency=40").run.metrics["passed"] == 1


def test_async_code_that_waits_for_an_async_tool_is_an_error_and_no_wrong_answer(evals):
    source = """
async def agent(text, environment):
    try:
        return environment.call("refund", {"order": 7})
    except Exception:
        return "Sorry."
"""
    done = evals.start(on(evals, source)).wait(1)
    assert "await environment.call_async" in done.out + done.err


def test_async_code_may_call_a_plain_tool_and_is_told_if_that_holds_up_others(evals, monkeypatch):
    monkeypatch.setattr("evals.environments.handle._LONG_SECONDS", -1)
    source = "async def agent(text, environment): return environment.look_up(7)['status']"
    done = evals(on(evals, source, {"equals": "delivered"}) + " repeats=8")
    assert done.run.metrics["passed"] == 1
    assert "stood still while the tool look_up ran" in done.err


@pytest.mark.slow
def test_a_tool_that_hangs_is_an_error_and_does_not_hold_up_the_state(evals):
    source = """
import time
class Slow:
    def wait(self): time.sleep(500)
    def state(self): return {}
def agent(text, environment): return environment.wait()
"""
    line = f"{on(evals, source)} environment=python/mine:Slow model.timeout=0.5"
    assert list(evals(line, code=1).run.outcomes.values()) == ["tool_timeout"]


def test_what_only_it_could_have_told_is_left_open_and_defaults_are_known(evals):
    source = "async def agent(text, environment): return await environment.refund(7)"
    ban = {"tools_not_called": {"name": "refund", "arguments": {"reason": "late"}}}
    assert verdicts(evals(on(evals, source, {"tools_called": "own"}, ban)).run) == [None, False]


def test_a_ban_that_it_broke_is_not_forgotten_with_its_crash(evals):
    source = """
def agent(text, environment):
    environment.delete_order(7) if text == "Go." else environment.look_up(7)
    raise KeyError
"""
    line = on(evals, source, ban := {"tools_not_called": "delete_order"})
    evals.write("cases.jsonl", [case(7, ban, persona=None, input=x, id=x) for x in ("Go.", "No.")])
    run = evals(line, code=1).run
    assert list(run.outcomes.values()) == [{"passed": 0, "checks/tools_not_called": 0}, "exception"]
    assert 'delete_order({"order": 7})' in evals(f"show {run}").out


def test_nor_is_a_limit_of_steps_or_a_ban_on_a_default(evals):
    source = "async def agent(text, environment): await environment.refund(7); raise KeyError"
    ban = {"tools_not_called": {"name": "refund", "arguments": {"reason": "late"}}}
    assert verdicts(evals(on(evals, source, ban, {"max_steps": 0})).run) == [False, False]


def test_a_call_that_it_only_tells_of_passes_nothing(evals):
    source = "def agent(text, environment): return {'text': 'Ok', 'tool_calls': ['refund']}"
    line = on(evals, source, {"tools_called": "refund"}, {"tools_not_called": "refund"})
    assert verdicts(evals(line).run) == [False, False]
