"""What an episode's tools keep between calls: their state and their event loop."""

import json
import os
import signal
import sys

import pytest

from tests.support.agent import noted, results
from tests.support.batching import Provider
from tests.support.episodes import since_the_user, strictly, with_tools
from tests.support.selection import quick_for
from tests.support.server import DROP, Response, calling, failure
from tests.support.workspace import read_jsonl
from tests.test_mcp import is_running

RIGHT = {"accuracy": 1}

# The state of tools

BANK = """
import collections, json, os, pathlib

ACCOUNTS = collections.Counter()

def note(name, account):
    with open("calls.jsonl", "a") as calls:
        calls.write(json.dumps([name, account, os.getpid()]) + "\\n")

def deposit(account: str, amount: int) -> str:
    note("deposit", account)
    ACCOUNTS[account] += amount
    return "Paid in."

def interest(account: str) -> str:
    note("interest", account)
    ACCOUNTS[account] += (amount := int(pathlib.Path("interest.txt").read_text()))
    return f"Added {amount}."

def balance(account: str) -> str:
    note("balance", account)
    return str(ACCOUNTS[account])

if __name__ == "__main__":
    from mcp.server import MCPServer

    with open("pids.txt", "a") as pids:
        pids.write(f"{os.getpid()}\\n")
    server = MCPServer("bank", log_level="ERROR")
    for function in deposit, interest, balance:
        server.tool()(function)
    server.run()
"""
BANKS = {
    "functions": {"functions": ["bank:deposit", "bank:interest", "bank:balance"]},
    "mcp": {"mcp": [{"command": [sys.executable, "bank.py"]}]},
}
# An MCP process takes over a second to start.
each_bank = pytest.mark.parametrize("kind", quick_for(BANKS, ["functions"]))


def plan(account, *names, amount=5):
    """A user's message, which lists the calls to make."""
    more = {"deposit": {"amount": amount}}
    return json.dumps([(name, {"account": account} | more.get(name, {})) for name in names])


def teller(request):
    """Makes one call at a time, and then answers with the last result."""
    asked, so_far = since_the_user(request)
    calls = json.loads(asked)
    return calling(calls[len(so_far)]) if len(so_far) < len(calls) else so_far[-1]


def saving(account, amount=5):
    """A row of two turns, whose second reads what the first left."""
    turns = [plan(account, "deposit", amount=amount), plan(account, "balance")]
    return {"turns": turns, "checks": [{"equals": str(amount)}]}


def tool_runs(evals):
    """Each call's name, account and process since this was last asked."""
    path = evals.path / "calls.jsonl"
    found = read_jsonl(path) if path.exists() else []
    path.unlink(missing_ok=True)
    return found


def names_by_process(evals):
    found = {}
    for name, _, pid in tool_runs(evals):
        found.setdefault(pid, []).append(name)
    return list(found.values())


def assert_a_rescore_runs_nothing(evals, server, run):
    server.forget()
    started = noted(evals, "pids.txt")
    assert evals(f"rescore={run}").run.outcomes == run.outcomes
    assert (server.requests, tool_runs(evals), noted(evals, "pids.txt")) == ([], [], started)


@pytest.fixture
def bank(evals, server):
    """Call it for the line that runs rows with the bank's tools. No MCP process may be left."""

    def line(kind, rows, template="match", **args):
        return with_tools(evals, evals.samples(rows, template), **BANKS[kind], **args)

    evals.write("bank.py", BANK)
    server.respond = strictly(teller)
    yield line
    left = list(filter(is_running, noted(evals, "pids.txt")))
    for pid in left:
        os.kill(pid, signal.SIGKILL)
    assert not left


@pytest.mark.slow
@each_bank
def test_a_resume_runs_an_unfinished_samples_tools_again(evals, server, bank, kind):
    def failing(request):
        asked, so_far = since_the_user(request)
        return failure(400) if "bo" in asked and so_far else teller(request)

    rows = [{"input": plan(name, "deposit", "balance"), "ideal": "5"} for name in ("ada", "bo")]
    whole = evals(line := bank(kind, rows)).run
    server.respond = failing
    run = evals(line, code=1).run
    tool_runs(evals)
    server.forget()

    server.respond = strictly(teller)
    evals(f"resume={run}")
    assert list(run.outcomes.values()) == list(whole.outcomes.values()) == [RIGHT] * 2
    assert [call[:2] for call in tool_runs(evals)] == [["deposit", "bo"], ["balance", "bo"]]
    assert list(map(results, server.requests)) == [["Paid in."], ["Paid in.", "5"]]
    assert run.report["usage"] == whole.report["usage"]
    assert_a_rescore_runs_nothing(evals, server, run)


@pytest.mark.slow
def test_a_run_that_is_killed_twice_rebuilds_the_state_each_time(evals, server, bank):
    def killing(request):
        if len(results(request)) < reached:
            return teller(request)
        command.signal(signal.SIGKILL)
        return DROP

    server.respond = killing
    rows = [{"input": plan("ada", "deposit", "deposit", "balance"), "ideal": "10"}]
    reached, command = 1, evals.start(bank("functions", rows))
    run = command.wait(-signal.SIGKILL).run
    reached, command = 2, evals.start(f"resume={run}")
    command.wait(-signal.SIGKILL)
    server.respond = strictly(teller)
    evals(f"resume={run}")
    assert list(run.outcomes.values()) == [RIGHT]
    assert [len(results(request)) for request in server.requests] == [0, 1, 1, 2, 2, 3]
    assert list(map(len, names_by_process(evals))) == [1, 2, 3]
    assert_a_rescore_runs_nothing(evals, server, run)


@pytest.mark.slow
@each_bank
def test_a_resume_rebuilds_what_an_earlier_turn_left(evals, server, bank, kind):
    server.respond = lambda request: failure(400) if "balance" in request.text else teller(request)
    run = evals(bank(kind, [saving("ada")], "checks"), code=1).run
    tool_runs(evals)
    server.forget()

    server.respond = strictly(teller)
    evals(f"resume={run}")
    assert (run.metrics["passed"], len(server.requests)) == (1, 2)
    assert names_by_process(evals) == [["deposit", "balance"]]
    assert_a_rescore_runs_nothing(evals, server, run)


@pytest.mark.slow
@each_bank
def test_the_model_is_asked_again_from_where_a_tool_answers_otherwise(evals, server, bank, kind):
    """The log then holds two results of one call, and a rescore must take the later."""
    evals.write("interest.txt", "1")
    server.respond = lambda request: failure(400) if request.text == "6" else teller(request)
    rows = [{"input": plan("ada", "deposit", "interest", "balance"), "ideal": "7"}]
    run = evals(bank(kind, rows), code=1).run
    tool_runs(evals)
    server.forget()

    evals.write("interest.txt", "2")
    evals(f"resume={run}")
    assert list(run.outcomes.values()) == [RIGHT]
    assert [request.text for request in server.requests] == ["Added 2.", "7"]
    assert names_by_process(evals) == [["deposit", "interest", "balance"]]
    assert_a_rescore_runs_nothing(evals, server, run)


@pytest.mark.slow
def test_each_sample_and_repeat_has_an_mcp_process_of_its_own(evals, bank):
    rows = [{"input": plan("ada", "deposit", "balance", amount=n), "ideal": str(n)} for n in (3, 4)]
    run = evals(bank("mcp", rows) + " repeats=2 concurrency=1").run
    assert list(run.outcomes.values()) == [RIGHT] * 4
    assert names_by_process(evals) == [["deposit", "balance"]] * 4


@pytest.mark.slow
@pytest.mark.parametrize("max_connections", [1, 4])
def test_a_sample_keeps_its_mcp_process_over_its_turns(evals, bank, max_connections):
    rows = [saving("ada", amount) for amount in (3, 4)]
    line = bank("mcp", rows, "checks", max_connections=max_connections)
    run = evals(f"{line} repeats=2 concurrency=4").run
    assert [scores["passed"] for scores in run.outcomes.values()] == [1] * 4
    assert names_by_process(evals) == [["deposit", "balance"]] * 4


@pytest.mark.slow
@pytest.mark.parametrize("max_connections", [2, 4])
def test_a_sample_keeps_its_mcp_process_between_batches(evals, server, bank, max_connections):
    server.respond = provider = Provider(strictly(teller))
    rows = [saving("ada", amount) for amount in (3, 4, 5)]
    line = bank("mcp", rows, "checks", max_connections=max_connections)
    run = evals(f"{line} model.batch=true").run
    assert [scores["passed"] for scores in run.outcomes.values()] == [1] * 3
    assert names_by_process(evals) == [["deposit", "balance"]] * 3
    assert (sum(provider.sizes), provider.live) == (12, [])


@pytest.mark.slow
def test_ctrl_c_between_batches_leaves_no_mcp_process(evals, server, bank):
    def interrupting(request):
        response = provider(request)
        if len(provider.sent) == 2 and not provider.holds:
            provider.holds = True
            command.signal(signal.SIGINT)
        return response

    provider, server.respond = Provider(strictly(teller)), interrupting
    command = evals.start(bank("mcp", [saving("ada")], "checks") + " model.batch=true")
    run = command.wait(130).run
    assert names_by_process(evals) == [["deposit"]]
    assert not list(filter(is_running, noted(evals, "pids.txt")))

    server.respond, provider.holds = provider, False
    evals(f"resume={run}")
    assert (run.metrics["passed"], provider.sizes) == (1, [1] * 4)


# Users' async code

ASYNC = """
import os
import aiohttp
import evals

clients = []

async def shout(text: str) -> str:
    if not clients:  # It belongs to the loop that is running now, and keeps its connections.
        clients.append(aiohttp.ClientSession())
    async with clients[0].post(os.environ["SHOUTER"], json={"prompt": text}) as response:
        return await response.text()

class Text(evals.CompletionResult):
    def __init__(self, text):
        self.text = text

    def get_completions(self):
        return [self.text]

class Shouter(evals.CompletionFn):
    async def __call__(self, prompt, **kwargs):
        return Text(await shout(prompt if isinstance(prompt, str) else prompt[-1]["content"]))
"""


@pytest.fixture
def shouter(evals, other_server):
    evals.write("loud.py", ASYNC)
    evals.env["SHOUTER"] = other_server.url
    other_server.respond = lambda request: Response(request.text.upper().encode())
    return other_server


@pytest.mark.parametrize("concurrency", [1, 4])
def test_an_async_tool_may_share_a_client(evals, server, shouter, concurrency):
    server.respond = strictly(teller)
    calls = [[("shout", {"text": f"{word}{n}"}) for word in "abc"] for n in range(4)]
    rows = [{"input": json.dumps(each), "ideal": f"C{n}"} for n, each in enumerate(calls)]
    line = with_tools(evals, evals.samples(rows), functions=["loud:shout"])
    run = evals(f"{line} concurrency={concurrency}").run
    assert [data["result"] for data in run.data("tool_call")] == [
        f"{word}{n}" for n in range(4) for word in "ABC"
    ]
    assert (list(run.outcomes.values()), len(shouter.requests)) == ([RIGHT] * 4, 12)


@pytest.mark.parametrize("template", ["match", "match_with_solvers", "checks"])
def test_a_class_whose_call_is_async_is_awaited(evals, shouter, template):
    field = "equals" if template == "checks" else "ideal"
    rows = [{"input": f"w{n}", field: f"W{n}"} for n in range(4)]
    done = evals(evals.samples(rows, template).replace("model=m", "model.class=loud:Shouter"))
    assert done.run.metrics[done.run.report["primary_metric"]] == 1
    assert "never awaited" not in done.err
    assert evals(f"rescore={done.run}").run.outcomes == done.run.outcomes
    assert len(shouter.requests) == 4
