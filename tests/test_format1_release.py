"""Format 1 as release 1.1.0 stored each way of running. Nothing that it paid for is asked again.

The specimens in fixtures/format1-release are never edited. Each has three rows, of which the second
is answered wrongly. NAME-half is the command of NAME, killed while a request was in flight.
provider/ holds what the provider knew of the batches that were waiting.
"""

import json
import shutil
from pathlib import Path

import pytest

from tests.support.batching import Provider
from tests.support.selection import case, quick_for
from tests.support.specimens import WRONG, respond, through
from tests.support.workspace import Run, read_jsonl

pytestmark = pytest.mark.in_process

SPECIMENS = Path(__file__).parent / "fixtures/format1-release"
CACHED = ["plain", "function", "own-solver", "own-class", "http-cached"]
CACHED += ["tools", "cot", "votes", "few-shot", "classify"]
FINISHED = [*CACHED, "turns", "turns-tools", "only-a-call", "application"]
FINISHED += ["recorded", "http", "shards"]
#: The quick run puts each finished run to one of these four uses.
QUICK = {use: FINISHED[n::4] for n, use in enumerate(["resume", "rescore", "command", "rerun"])}
#: The requests to the model and to the judge that each killed run had still to make.
UNPAID = {
    "plain": (1, 0),
    "tools": (4, 0),
    "cot": (3, 0),
    "votes": (3, 0),
    "turns": (2, 2),
    "turns-tools": (9, 2),
    "only-a-call": (3, 2),
    "classify": (1, 2),
    "shards": (1, 0),
}
#: Their judge was not shown the tool calls, so a rescore may put a new question to it.
JUDGED_WITHOUT_CALLS = {"turns-tools", "only-a-call", "application"}


@pytest.fixture
def stored(evals, server):
    shutil.copytree(SPECIMENS, evals.path, dirs_exist_ok=True)
    evals.env |= through(server)
    server.respond = respond
    return lambda name: Run(evals.path / "outputs" / name)


def asked(server):
    """How many requests went to the model, and how many to the judge."""
    judged = sum(request.body.get("model") == "judge" for request in server.requests)
    return len(server.requests) - judged, judged


def ran(evals):
    """The calls of lab.py: "model" or "tool" for each."""
    notes = evals.path / "ran.txt"
    return notes.read_text().split() if notes.exists() else []


def command_of(run):
    return run.config["provenance"]["command"].removeprefix("evals ")


def assert_agree(evals, a, b):
    found = evals(f"compare {a} {b} --json").json
    assert (found["paired"], found["broken"], found["fixed"]) == (3, [], [])
    assert not [key for key in found["changes"] if key.endswith(".class")]
    assert b.outcomes == a.outcomes


def assert_rescores(evals, server, run, name):
    server.forget()
    before = ran(evals)
    rescored = evals(f"rescore={run} cache=false").run
    assert_agree(evals, run, rescored)
    assert (rescored.metrics, ran(evals)) == (run.metrics, before)
    model, judge = asked(server)
    assert model == 0 and judge <= (3 if name in JUDGED_WITHOUT_CALLS else 0)
    return rescored


def test_every_run_is_listed(evals, stored):
    listed = {run["run_id"] for run in evals("list runs --json").json}
    logs = SPECIMENS.glob("outputs/*/events.jsonl")
    assert listed >= {Run(log.parent).config["run_id"] for log in logs} != set()


@pytest.mark.parametrize("name", quick_for(FINISHED, QUICK["resume"]))
def test_a_finished_run_opens_and_resumes_with_no_request(evals, server, stored, name):
    run = stored(name)
    saved, outcomes = run.report, run.outcomes
    assert WRONG in evals(f"show {run}").out
    evals(f"report {run} -o page.html")
    page = (evals.path / "page.html").read_text("utf-8")
    assert "Add 2 and 10." in page and WRONG in page

    (run.folder / "report.json").unlink()
    rebuilt = evals(f"show {run} --json").json
    evals(f"resume={run}")
    for key in "status", "metrics", "samples", "usage", "n":
        assert rebuilt[key] == run.report[key] == saved[key]
    assert (run.outcomes, server.requests, ran(evals)) == (outcomes, [], [])


@pytest.mark.parametrize("name", quick_for(FINISHED, QUICK["rescore"]))
def test_a_finished_run_rescores_and_so_does_its_rescore(evals, server, stored, name):
    rescored = assert_rescores(evals, server, stored(name), name)
    server.forget()
    assert evals(f"rescore={rescored}").run.outcomes == rescored.outcomes
    assert (server.requests, ran(evals)) == ([], [])


@pytest.mark.parametrize(
    ("how", "name"),
    [
        case(how, name, is_quick=name in QUICK[how])
        for how in ("command", "rerun")
        for name in FINISHED
    ],
)
def test_a_finished_run_compares_with_a_new_one(evals, stored, name, how):
    old = stored(name)
    line = command_of(old) if how == "command" else f"rerun={old}"
    new = evals(f"{line} cache=false").run
    assert_agree(evals, old, new)
    assert new.report["usage"] == old.report["usage"]


@pytest.mark.parametrize("name", CACHED)
def test_the_cache_answers_a_new_run(evals, server, stored, name):
    old = stored(name)
    new = evals(command_of(old)).run
    calls = sum(role["calls"] for role in old.report["roles"].values())
    assert (new.outcomes, new.report["cache_hits"]) == (old.outcomes, calls)
    assert (server.requests, ran(evals)) == ([], ["tool"] * 6 if name == "tools" else [])


@pytest.mark.parametrize("name", UNPAID)
def test_a_killed_run_opens_resumes_and_rescores(evals, server, stored, name):
    run, whole = stored(f"{name}-half"), stored(name)
    if name != "shards":  # It has no log of its own until the shards are merged.
        assert evals(f"show {run} --json").json["status"] == "incomplete"
        evals(f"report {run} -o page.html")
        assert "Add 3 and 10." in (evals.path / "page.html").read_text("utf-8")

    evals(f"resume={run}")
    assert asked(server) == UNPAID[name]
    for key in "status", "metrics", "usage":
        assert run.report[key] == whole.report[key]
    assert_agree(evals, whole, run)
    assert_rescores(evals, server, run, name)


def test_a_killed_run_rescores_what_it_has(evals, server, stored):
    rescored = evals(f"rescore={stored('tools-half')}", code=1).run
    assert list(rescored.outcomes.values()).count({"accuracy": 1}) == 1
    assert set(rescored.report["errors"]) == {"no_saved_reply"}
    assert (server.requests, ran(evals)) == ([], [])


def test_a_resume_runs_no_tool_of_a_finished_sample(evals, stored):
    """Of the three samples, one had finished, and one had made both its calls."""
    evals(f"resume={stored('tools-half')}")
    assert ran(evals) in (["tool"] * 2, ["tool"] * 4)


def test_a_conversation_that_a_service_half_heard_starts_again(evals, server, stored):
    run = stored("http-half")
    used = {data.get("conversation_id") for data in run.data("sampling")}
    evals(f"resume={run}")
    heard = {}
    for request in server.requests:
        if "session" in request.body:
            heard.setdefault(request.body["session"], []).append(request.body["message"])
    unfinished = read_jsonl(SPECIMENS / "talks.jsonl")[:2]
    assert sorted(heard.values()) == [row["turns"] for row in unfinished]
    assert not used & heard.keys() and asked(server) == (4, 2)
    assert_agree(evals, stored("http"), run)
    assert_rescores(evals, server, run, "http")


def test_a_sweep_finishes_its_killed_job_and_the_one_that_never_began(evals, server, stored):
    (sweep,) = map(Run, evals.path.glob("outputs/sweeps/*"))
    evals(f"report {sweep} -o page.html")
    assert "Add 1 and 10." in (evals.path / "page.html").read_text("utf-8")

    evals(f"resume={sweep}")
    assert [request.body["model"] for request in server.requests] == [*"bbccc"]
    found = evals(f"compare {sweep} --json").json
    assert [(pair["paired"], pair["difference"]) for pair in found] == [(3, 0)] * 2
    rescored = evals(f"rescore={sweep}").runs
    assert [run.outcomes for run in rescored] == [stored("plain").outcomes] * 3
    assert len(server.requests) == 5


@pytest.mark.parametrize(
    ("name", "live", "rounds"), [("batch", "plain", []), ("batch-tools", "tools", [3])]
)
def test_a_batch_that_is_waiting_is_collected(evals, server, stored, name, live, rounds):
    server.respond = provider = Provider(respond)
    known = json.loads((SPECIMENS / f"provider/{name}.json").read_bytes())
    provider.files = {name: text.encode() for name, text in known["files"].items()}
    provider.batches = known["batches"]
    provider.sent = [[] for _ in provider.batches]  # They number the batches that follow.

    run = stored(name)
    assert evals(f"show {run} --json").json["status"] == "incomplete"
    waited_for = len(provider.sent)
    evals(f"resume={run}")
    assert (provider.sizes[waited_for:], provider.live) == (rounds, [])
    assert run.report["usage"] == stored(live).report["usage"]
    assert not (run.folder / "batches").exists()
    assert_agree(evals, stored(live), run)
    assert_rescores(evals, server, run, name)
