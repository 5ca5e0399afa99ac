"""A sample is an episode: its tools' state, its event loop, its history and the size of its log."""

import itertools
import json
import os
import signal
import sqlite3
import sys
from contextlib import closing

import pytest

from tests.support.agent import noted, results
from tests.support.batching import Provider
from tests.support.pages import Page
from tests.support.selection import quick_for
from tests.support.server import DROP, Response, calling, failure
from tests.support.workspace import read_jsonl
from tests.test_mcp import is_running
from tests.test_recorders import Inbox

RIGHT = {"accuracy": 1}


def since_the_user(request):
    """The user's last words, and the tools' results since."""
    place = max(n for n, message in enumerate(request.messages) if message["role"] == "user")
    asked, *rest = request.messages[place:]
    return asked["content"], [message["content"] for message in rest if message["role"] == "tool"]


def strictly(respond):
    """Refuses the histories that real servers refuse."""

    def checked(request):
        unanswered = []
        for message in request.messages:
            if message["role"] == "tool":
                if message.get("tool_call_id") not in unanswered:
                    return failure(400, message="A tool message answers no call.")
                if not isinstance(message.get("content"), str):
                    return failure(400, message="A tool message has no text.")
                unanswered.remove(message["tool_call_id"])
                continue
            if unanswered:
                break
            unanswered = [call.get("id") for call in message.get("tool_calls") or ()]
            if not all(unanswered) or len(set(unanswered)) < len(unanswered):
                return failure(400, message="Each call needs an id of its own.")
            if message["role"] == "assistant" and not (message.get("content") or unanswered):
                return failure(400, message="An assistant message is empty.")
        return failure(400, message="A call has no answer.") if unanswered else respond(request)

    return checked


def with_tools(evals, line, **args):
    evals.write("conf/solver/mine.yaml", {"defaults": ["tools", "_self_"], "args": args})
    return f"{line} --config-dir conf solver=mine"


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


# What a judge and a later turn are shown

POST = """
def track_parcel(code: str) -> str:
    return {"ZX-81": "Left Ghent", "QL-84": "Held in Porto"}[code]

def weigh_parcel(barcode: str) -> str:
    return "Nineteen kilos"

def application(chat):
    asked = chat if isinstance(chat, str) else chat[-1]["content"]
    name, arguments = {
        "Where is the kettle?": ("track_parcel", {"code": "ZX-81"}),
        "And the blender?": ("weigh_parcel", {"barcode": "BBC-32"}),
    }[asked]
    return {"text": "I looked.", "tool_calls": [{"name": name, "arguments": arguments}]}
"""
KETTLE, BLENDER = "Where is the kettle?", "And the blender?"
CALLS = {
    KETTLE: [("track_parcel", {"code": "ZX-81"}), ("weigh_parcel", {"barcode": "BBC-32"})],
    BLENDER: [("track_parcel", {"code": "QL-84"})],
}
#: No question, reply or rubric has any of these, so a judge can only get them from the calls.
CALLED = ["track_parcel", "ZX-81", "weigh_parcel", "BBC-32"]
RETURNED = ["Left Ghent", "Nineteen kilos"]
POST_TOOLS = "solver=tools solver.args.functions=[post:track_parcel,post:weigh_parcel]"
OFFERED = [{"name": "track_parcel"}, {"name": "weigh_parcel"}]


def clerk(request):
    if request.body["model"] == "judge":
        return "Verdict: PASS" if "Verdict: PASS" in json.dumps(request.messages) else "C"
    asked, so_far = since_the_user(request)
    return "I looked." if so_far or asked not in CALLS else calling(*CALLS[asked])


@pytest.fixture
def post(evals, server):
    evals.write("post.py", POST)
    server.respond = strictly(clerk)


def judged(evals, grader, row):
    if grader == "rubric":
        return evals.samples([row | {"checks": [{"rubric": "Is true."}]}], "checks")
    return evals.samples([row | {"ideal": "On its way."}], "classify") + " modelgraded=fact"


def unseen_by_the_judge(evals, server, line, words):
    """A rescore must then find the verdict in the log, so it must put the same question."""
    run = evals(f"{line} judge=judge").run
    assert evals(f"rescore={run}").run.outcomes == run.outcomes
    (asked,) = [request for request in server.requests if request.body["model"] == "judge"]
    return [word for word in words if word not in json.dumps(asked.messages)]


@pytest.mark.parametrize("grader", ["rubric", "classify"])
@pytest.mark.in_process
def test_a_judge_sees_the_calls_that_a_solver_ran(evals, server, post, grader):
    line = f"{judged(evals, grader, {'input': KETTLE})} {POST_TOOLS}"
    assert unseen_by_the_judge(evals, server, line, CALLED + RETURNED) == []


@pytest.mark.parametrize("grader", ["rubric", "classify"])
@pytest.mark.in_process
def test_a_judge_sees_the_calls_that_an_application_returns(evals, server, post, grader):
    line = judged(evals, grader, {"input": KETTLE}) + " model=python/post:application"
    assert unseen_by_the_judge(evals, server, line, CALLED[:2]) == []


@pytest.mark.in_process
def test_a_judge_sees_the_calls_that_a_service_returns(evals, server, other_server, post):
    calls = [{"name": name, "arguments": arguments} for name, arguments in CALLS[KETTLE]]
    other_server.answer(Response({"answer": "I looked.", "tool_calls": calls}))
    line = judged(evals, "rubric", {"input": KETTLE})
    line += f" model=http model.args.url={other_server.url} model.args.reply=answer"
    assert unseen_by_the_judge(evals, server, line, CALLED) == []


@pytest.mark.in_process
def test_a_judge_sees_a_reply_that_is_only_calls(evals, server, post):
    line = judged(evals, "rubric", {"input": KETTLE, "tools": OFFERED})
    assert unseen_by_the_judge(evals, server, line, CALLED) == []


@pytest.mark.parametrize(
    ("row", "more", "words"),
    [
        ({}, POST_TOOLS, [*CALLED, *RETURNED, "QL-84", "Held in Porto"]),
        ({}, "model=python/post:application", CALLED),
        ({"tools": OFFERED}, "", [*CALLED, "QL-84"]),
    ],
    ids=["solver", "application", "model"],
)
@pytest.mark.in_process
def test_a_judge_sees_the_calls_of_earlier_turns(evals, server, post, row, more, words):
    line = judged(evals, "rubric", row | {"turns": [KETTLE, BLENDER]})
    assert unseen_by_the_judge(evals, server, f"{line} {more}", words) == []


def calls_in(message):
    made = [call["function"] for call in message["tool_calls"]]
    return [(function["name"], json.loads(function["arguments"])) for function in made]


@pytest.mark.parametrize("has_ids", [True, False])
@pytest.mark.in_process
def test_a_turn_that_is_only_calls_goes_back_as_calls(evals, server, has_ids):
    only_calls = calling(*CALLS[KETTLE])
    if not has_ids:
        for call in only_calls.body["choices"][0]["message"]["tool_calls"]:
            del call["id"]
    server.respond = strictly(lambda request: only_calls if request.text == KETTLE else "Bye.")
    rows = [{"turns": [KETTLE, "Thanks."], "tools": OFFERED, "checks": [{"equals": "Bye."}]}]
    run = evals(evals.samples(rows, "checks")).run
    history = server.requests[1].messages
    assert [m["role"] for m in history] == ["user", "assistant", "tool", "tool", "user"]
    assert (calls_in(history[1]), run.metrics["passed"]) == (CALLS[KETTLE], 1)
    assert evals(f"rescore={run}").run.outcomes == run.outcomes
    assert len(server.requests) == 2


@pytest.mark.in_process
def test_a_later_turn_has_the_calls_and_results_of_the_earlier(evals, server, post):
    rows = [{"turns": [KETTLE, "Thanks."], "checks": [{"equals": "I looked."}]}]
    evals(f"{evals.samples(rows, 'checks')} {POST_TOOLS}")
    _, answered, later = server.requests
    assert (calls_in(answered.messages[1]), results(answered)) == (CALLS[KETTLE], RETURNED)
    assert later.messages == [
        *answered.messages,
        {"role": "assistant", "content": "I looked."},
        {"role": "user", "content": "Thanks."},
    ]


# The log

PADDING = " and so on" * 30
LONG = f"""
import json
import evals
from evals.record import record_metrics

def page(number: int) -> str:
    return f"Page {{number}}{PADDING}"

class Grows(evals.Eval):
    def eval_sample(self, sample, rng):
        chat = []
        for turn in sample["turns"]:
            chat.append({{"role": "user", "content": turn}})
            said = self.completion_fn(chat).get_completions()[0]
            chat.append({{"role": "assistant", "content": said}})
            self.revise(chat)
        record_metrics(done=1)

    def revise(self, chat):
        pass

    def run(self, recorder):
        self.eval_all_samples(recorder, self.get_samples())
        with open("prompts.json", "w") as file:
            json.dump([event.data["prompt"] for event in recorder.get_events("sampling")], file)
        return {{"done": len(recorder.get_scores("done"))}}

class Revises(Grows):
    def revise(self, chat):
        if len(chat) == 4:
            chat[0]["content"] += " Revised."
        if len(chat) == 8:
            del chat[2:4]
"""
SHAPES = ["tools", "turns", "grows"]


def talker(request):
    if not request.body.get("tools"):
        return f"Reply to {request.text}"
    read, pages = len(results(request)), int(request.messages[0]["content"].split()[1])
    return calling(("page", {"number": read})) if read < pages else "Read."


@pytest.fixture
def long(evals, server):
    """Call it for the line that runs samples which each ask the model `turns` times."""

    def line(shape, turns=5, samples=2):
        if shape == "tools":
            asks = [f"Read {turns - 1} pages of book {n}." for n in range(samples)]
            rows = [{"input": ask, "ideal": "Read."} for ask in asks]
            return with_tools(evals, evals.samples(rows), functions=["long:page"], max_turns=turns)
        talks = [[f"Turn {n}.{turn}{PADDING}" for turn in range(turns)] for n in range(samples)]
        rows = [{"turns": talk, "checks": [{"contains": "Reply"}]} for talk in talks]
        if shape == "turns":
            return evals.samples(rows, "checks")
        evals.write("conf/eval/mine.yaml", {"class": f"long:{shape.title()}"})
        return f"{evals.samples(rows, 'mine')} --config-dir conf"

    evals.write("long.py", LONG)
    server.respond = talker
    return line


def fail_once_midway(server):
    """Each sample's third request."""

    def respond(request):
        if len(request.messages) == 5 and (key := request.messages[0]["content"]) not in failed:
            failed.add(key)
            return failure(400)
        return talker(request)

    failed, server.respond = set(), respond


def distinct(prompts):
    return {json.dumps(prompt, sort_keys=True) for prompt in prompts}


def assert_whole(server, events):
    """They have the prompt of each of the ten requests, as it was sent."""
    prompts = [event["data"]["prompt"] for event in events if event.get("type") == "sampling"]
    assert distinct(prompts) == distinct(request.messages for request in server.requests)
    assert len(prompts) == 10


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.in_process
def test_the_log_grows_in_step_with_the_turns(evals, server, long, shape):
    few, many = (evals(long(shape, turns, samples=1)).run for turns in (5, 50))
    sizes = [(run.folder / "events.jsonl").stat().st_size for run in (few, many)]
    assert len(server.requests) == 55
    assert sizes[1] <= 13 * sizes[0]


def test_the_log_is_in_format_2(evals):
    assert evals(evals.samples(1)).run.log[0]["spec"]["format"] == 2


@pytest.mark.in_process
def test_a_single_call_keeps_its_whole_prompt(evals, server):
    opening = [{"role": "system", "content": f"Be brief{PADDING}"}]
    opening += [{"role": "user", "content": "Say a"}, {"role": "assistant", "content": "a"}]
    chats = [[*opening, {"role": "user", "content": f"Say w{n}"}] for n in range(2)]
    run = evals(evals.samples([{"input": c, "ideal": "w"} for c in chats]) + " repeats=2").run
    assert [data["prompt"] for data in run.data("sampling")] == [chats[0]] * 2 + [chats[1]] * 2


@pytest.mark.parametrize("shape", [*SHAPES, "revises"])
@pytest.mark.in_process
def test_record_path_has_every_prompt_whole(evals, server, long, shape):
    run = evals(f"{long(shape)} record_path=copy.jsonl").run
    first, *events, last = read_jsonl(evals.path / "copy.jsonl")
    assert "spec" in first and "final_report" in last
    assert_whole(server, events)

    rescored = evals(f"rescore={run} record_path=again.jsonl").run
    assert (rescored.outcomes, len(server.requests)) == (run.outcomes, 10)
    assert_whole(server, read_jsonl(evals.path / "again.jsonl"))


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.in_process
def test_record_path_has_every_prompt_whole_from_resumed_shards(evals, server, long, shape):
    fail_once_midway(server)
    run = evals(f"{long(shape)} shards=2 record_path=copy.jsonl", code=1).run
    evals(f"resume={run}")
    assert len(server.requests) == 12
    assert_whole(server, read_jsonl(evals.path / "copy.jsonl"))


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.in_process
def test_a_receiver_gets_every_prompt_whole(evals, server, other_server, long, shape):
    inbox = Inbox(other_server)
    evals(f"{long(shape)} {inbox.line} recorder.batch_size=3")
    assert_whole(server, inbox.events)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.in_process
def test_a_receiver_gets_every_prompt_whole_across_a_resume(
    evals, server, other_server, long, shape
):
    inbox = Inbox(other_server)
    fail_once_midway(server)
    run = evals(f"{long(shape)} {inbox.line}", code=1).run
    assert sum(event["type"] == "sampling" for event in inbox.events) == 4
    evals(f"resume={run}")
    assert_whole(server, inbox.events)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.in_process
def test_a_receiver_gets_every_prompt_whole_after_a_failed_delivery(
    evals, server, other_server, long, shape
):
    """The delivery goes on from the middle of a conversation."""
    inbox = Inbox(other_server)
    inbox.room = 1
    run = evals(f"{long(shape)} {inbox.line} recorder.batch_size=3 concurrency=1").run
    assert 0 < len(inbox.events) <= 3 < run.report["undelivered_events"]
    inbox.room = 99
    evals(f"resume={run}")
    assert_whole(server, inbox.events)


@pytest.mark.in_process
def test_a_database_gets_every_prompt_whole(evals, server, long):
    evals(f"{long('turns')} recorder=sql recorder.url=sqlite:///runs.db")
    with closing(sqlite3.connect(evals.path / "runs.db")) as database:
        rows = database.execute("SELECT type, data FROM events").fetchall()
    assert_whole(server, [{"type": type, "data": json.loads(data)} for type, data in rows])


@pytest.mark.parametrize("shape", ["grows", "revises"])
@pytest.mark.parametrize("how", ["live", "resumed", "rescored"])
@pytest.mark.in_process
def test_get_events_gives_every_prompt_whole(evals, server, long, shape, how):
    if how == "resumed":
        fail_once_midway(server)
    run = evals(long(shape), code=int(how == "resumed")).run
    if how != "live":
        (evals.path / "prompts.json").unlink(missing_ok=True)
        evals(f"{'resume' if how == 'resumed' else 'rescore'}={run}")
    prompts = json.loads((evals.path / "prompts.json").read_bytes())
    assert_whole(server, [{"type": "sampling", "data": {"prompt": prompt}} for prompt in prompts])


def page_texts(evals, run):
    page = Page(evals, run)
    (sample,) = page.samples()
    return [text for _, _, text in page.conversation(sample)]


def contents(request):
    return [message["content"] for message in request.messages if message["content"]]


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.in_process
def test_the_page_shows_each_message_once_and_in_order(evals, server, long, shape):
    shown = page_texts(evals, evals(long(shape, samples=1)).run)
    said = contents(server.requests[-1])
    assert [text for text in shown if text in said] == said


@pytest.mark.in_process
def test_the_page_shows_a_revised_prompt_whole(evals, server, long):
    shown = page_texts(evals, evals(long("revises", samples=1)).run)
    stretches = [shown[a:b] for a, b in itertools.combinations(range(len(shown) + 1), 2)]
    assert [contents(request) in stretches for request in server.requests] == [True] * 5
