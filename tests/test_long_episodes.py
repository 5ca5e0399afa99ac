"""Episodes with state give the same scores in every way of running."""

import json
import random
import signal

import pytest

from tests.support import bank
from tests.support.batching import Provider
from tests.support.server import DROP

COUNT, TURNS = 12, 3
LINE = f"model=teller {bank.BANK}"


@pytest.fixture(autouse=True)
def savers(evals, server):
    server.respond = Provider(bank.respond)
    evals.write("bank.py", bank.SOURCE)
    evals.write("savers.jsonl", bank.savers(COUNT, TURNS))


def assert_right(run, count=COUNT, model="teller"):
    found = {int(e["data"]["id"]): e["data"]["scores"] for e in run.events("sample_outcome")}
    assert len(found) == count or count is None
    for saver, scores in found.items():
        passed = not bank.is_careless(model, saver)
        assert scores == {"passed": passed, "checks/state": passed, "checks/max_steps": 1}


@pytest.mark.slow
@pytest.mark.parametrize(
    "way", ["", "shards=3", "model.batch=true", "model.batch=true user_model.batch=true"]
)
def test_a_run_and_its_rescore(evals, server, way):
    assert_right(run := evals(f"{LINE} {way}").run)
    server.answer(DROP)
    assert_right(evals(f"rescore={run}").run)


@pytest.mark.slow
def test_the_cache_stands_in_for_the_models_but_not_for_the_tools(evals, server):
    evals(f"{LINE} cache=true")
    server.answer(DROP)
    assert_right(evals(f"{LINE} cache=true").run)


@pytest.mark.slow
def test_a_budget_that_stops_them_half_way_costs_no_call(evals, server):
    run = evals(f"{LINE} budget.tokens=700", code=1).run
    evals(f"resume={run} budget.tokens=100000")
    assert_right(run)
    assert len(server.requests) == COUNT * (3 * TURNS + 1)


@pytest.mark.slow
def test_an_early_stop(evals):
    evals.write("savers.jsonl", bank.savers(200, 2))
    a, b = evals(f"-m {LINE.replace('teller', 'teller,trainee')} until=settled").runs
    assert 0 < len(b.outcomes) < 200
    assert_right(a, None), assert_right(b, None, "trainee")


@pytest.mark.slow
def test_kills(evals, server):
    evals.write("savers.jsonl", bank.savers(40, 10))
    rng, run = random.Random(0), None
    for _ in range(10):
        target = len(server.requests) + rng.randint(1, 100)
        command = evals.start(f"resume={run}" if run else f"{LINE} concurrency=8")
        server.wait_for(target)
        done = command.signal(signal.SIGKILL).wait(-9)
        run = run or done.run
    evals(f"resume={run}")
    assert_right(run, 40)
    assert len(server.requests) <= 40 * 31 + 10 * 8


def test_the_log_grows_in_step_with_the_turns(evals):
    sizes = []
    for turns in 5, 50:
        evals.write("savers.jsonl", bank.savers(1, turns))
        sizes.append((evals(LINE).run.folder / "events.jsonl").stat().st_size)
    assert sizes[1] < 10 * sizes[0]


@pytest.mark.slow
def test_a_resume_clears_away_what_a_killed_run_had_copied(evals, server):
    (scratch := evals.path / "scratch").mkdir()
    evals.write("savers.yaml", json.dumps(bank.savers(1, 2)))
    options = {"env": {"TMPDIR": str(scratch)}, "fresh": True}
    server.respond = lambda request: server.hang()
    command = evals.start(LINE.replace(".jsonl", ".yaml"), **options)
    server.wait_for(1)
    server.respond = bank.respond
    evals(LINE.replace(".jsonl", ".yaml"), **options)
    assert len(list(scratch.iterdir())) == 1
    run = command.signal(signal.SIGKILL).wait(-9).runs[0]
    evals(f"resume={run}", **options)
    assert not list(scratch.iterdir())
