"""What format 1 stored must open for ever. The specimens in fixtures/format1 are never edited.

They are a sweep of two judged runs, the second with one error, and the cache that they filled.
"""

import shutil
from pathlib import Path

import pytest

from tests.support.workspace import Run

pytestmark = pytest.mark.in_process

SPECIMENS = Path(__file__).parent / "fixtures/format1"
#: A cache's keys hold the address, so the specimens name one at which nothing answers.
OLD_ADDRESS = "http://127.0.0.1:9/v1"


@pytest.fixture
def stored(evals, server):
    shutil.copytree(SPECIMENS, evals.path, dirs_exist_ok=True)
    server.respond = lambda request: "C" if request.body["model"] == "judge" else "Because."
    (sweep,) = evals.path.glob("outputs/sweeps/*")
    runs = sorted(map(Run, evals.path.glob("outputs/2*")), key=lambda run: run.report["model"])
    return *runs, Run(sweep)


def moved(server):
    return f"model.base_url={server.url} judge.base_url={server.url}"


def test_they_open_and_the_log_gives_the_same_report(evals, stored):
    for run in stored[:2]:
        saved = run.report
        (run.folder / "report.json").unlink()
        rebuilt = evals(f"show {run} --json").json
        for key in "status", "metrics", "samples", "usage", "n":
            assert rebuilt[key] == saved[key]
    assert len(evals("list runs --json").json) == 2


def test_they_compare(evals, stored):
    found = evals(f"compare {stored[2]} --json").json
    assert (found["paired"], len(found["broken"]), found["left_out"]["errored"]) == (3, 1, 1)
    evals(f"report {stored[2]} -o page.html")
    assert "Why is the sea salty?" in (evals.path / "page.html").read_text("utf-8")


@pytest.mark.parametrize("which", [1, 2], ids=["run", "sweep"])
def test_they_resume(evals, server, stored, which):
    evals(f"resume={stored[which]} {moved(server)}")
    assert [request.body["model"] for request in server.requests] == ["judge"]
    assert (stored[1].report["status"], stored[1].metrics["score"]) == ("complete", 0.75)


def test_they_rerun_and_pair_with_the_new_run(evals, server, stored):
    new = evals(f"rerun={stored[0]} cache=false {moved(server)}").run
    asked = [
        [event["data"]["prompt"] for event in run.events("sampling") if event["role"] == "model"]
        for run in (stored[0], new)
    ]
    assert asked[0] == asked[1] and len(asked[0]) == 4 and len(server.requests) == 8
    assert evals(f"compare {stored[0]} {new} --json").json["paired"] == 4


def test_they_rescore_with_no_request(evals, stored):
    assert evals(f"rescore={stored[0]} cache=false").run.metrics == stored[0].metrics


def test_the_cache_answers(evals, stored):
    assert stored[0].config["model"]["base_url"] == OLD_ADDRESS
    new = evals(f"rerun={stored[0]}").run
    assert (new.report["cache_hits"], new.metrics) == (8, stored[0].metrics)


def test_a_run_of_an_application_on_rows_from_python_opens(evals):
    """Its budget stopped it in the middle of its last conversation."""
    shutil.copytree(SPECIMENS.with_name("format1-application"), evals.path, dirs_exist_ok=True)
    (run,) = map(Run, evals.path.glob("outputs/2*"))
    assert "rubric" in evals(f"show {run}").out
    evals(f"resume={run} budget.usd=null")
    assert run.report["roles"]["model"]["calls"] == 6 and run.report["cost_usd"] == 1.5
    assert [scores.get("passed") for scores in run.outcomes.values()] == [1, 0, None]
    (evals.path / "shop.py").write_text("def judge(prompt):\n    raise RuntimeError")
    rescored = evals(f"rescore={run}").run
    assert rescored.outcomes == run.outcomes
    assert rescored.config["provenance"]["application"] == run.config["provenance"]["application"]


def test_a_race_a_run_of_versus_and_its_filled_sheet_open(evals):
    shutil.copytree(SPECIMENS.with_name("format1-verdicts"), evals.path, dirs_exist_ok=True)
    runs = {run.config["label"]: run for run in map(Run, evals.path.glob("outputs/2*"))}
    found = evals(f"compare {runs['raced']} --json").json
    assert (found["verdict"], found["paired"], found["test"]) == ("better", 16, "betting e-process")
    found = evals(f"compare {runs['judged']} --labels labels.csv --json").json
    assert (found["wins"], found["difference"]) == (8, pytest.approx(-1))
    evals(f"resume={runs['raced']} until=null")
    assert runs["raced"].report["roles"]["model"]["calls"] == 18
