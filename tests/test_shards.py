"""`shards=N` in one process. tests/test_launchers.py has it under the launchers."""

import shutil
import signal

import pytest

from tests.support.scaling import (
    TWO_LOOPS,
    assert_same,
    assert_shards_change_nothing,
    often_wrong,
    own_eval,
    prompts_of_shard,
)
from tests.support.server import Response, echo, failure

pytestmark = pytest.mark.in_process


def shards_of(run):
    return sorted(path.name for path in (run.folder / "shards").iterdir())


@pytest.mark.parametrize("more", ["", "repeats=3 max_samples=7", "solver=cot"])
def test_a_sharded_run_equals_the_whole(evals, server, more):
    server.respond = often_wrong
    done = assert_shards_change_nothing(evals, f"{evals.samples(11)} {more}", "shards=3")
    assert shards_of(done.run) == ["0", "1", "2"]
    assert done.run.config["shards"] == 3
    assert evals("compare " + " ".join(map(str, evals.outputs())) + " --json").json["broken"] == []


def test_a_judges_counts_and_warnings_are_of_the_whole_run(evals, server):
    def respond(request):
        if request.text.startswith("Say"):
            return echo(request)
        return "C" if "w1." in request.text else "Hm"

    server.respond = respond
    line = f"{evals.samples(6, 'classify')} modelgraded=fact"
    done = assert_shards_change_nothing(evals, line, "shards=3")
    assert len(done.run.report["warnings"]) == 2
    assert done.err.count("judging its own") == done.err.count("gave no verdict") == 1


def test_a_class_of_ones_own_gets_every_result_in_order(evals, server):
    server.respond = often_wrong
    line = f"{own_eval(evals)} judge=j repeats=2"
    report = assert_shards_change_nothing(evals, line, "shards=3").run.report
    assert report["other_results"]["in_order"].startswith("w0.w0.nonow2.")


@pytest.mark.slow
def test_each_bundled_eval_can_be_sharded(evals):
    whole, sharded = (evals(f"eval_set=test-all shards={n}").runs for n in (1, 2))
    for one, other in zip(sharded, whole, strict=True):
        assert_same(one, other)


def test_there_are_never_more_shards_than_samples(evals):
    done = assert_shards_change_nothing(evals, f"{evals.samples(2)} repeats=2", "shards=50")
    assert shards_of(done.run) == ["0", "1"]


def test_a_sharded_run_can_be_rescored_and_rerun(evals, server):
    run = evals(f"{evals.samples(5)} shards=2").run
    assert evals(f"rescore={run} eval=includes").run.metrics["accuracy"] == 1
    assert len(server.requests) == 5
    assert_same(evals(f"rerun={run} shards=3").run, run)


def test_errors_are_tolerated_and_the_floor_is_held_on_the_whole_run(evals, server):
    server.respond = lambda r: failure(400) if r.text == "Say w0." else often_wrong(r)
    line = f"{evals.samples(10)} tolerate_errors=0.1 min_score=0.6"
    assert assert_shards_change_nothing(evals, line, "shards=5").run.report["errors"]
    assert "below min_score" in evals(f"{line} shards=5 min_score=0.9", code=3).err


def test_a_resume_asks_only_for_what_failed_and_keeps_the_numbers_of_events(
    evals, server, other_server
):
    other_server.answer(Response({}))
    line = evals.samples(9)
    whole = evals(line).run
    server.forget()
    server.respond = lambda r: failure(400) if r.text == "Say w4." and not r.seen else echo(r)
    run = evals(f"{line} shards=3 recorder=http recorder.url={other_server.url}", code=1).run
    assert run.report["samples"]["errors"] == 1
    assert evals(f"resume={run}").err.count("Running") == 1
    assert [request.text for request in server.requests[9:]] == ["Say w4."]
    assert_same(run, whole)
    posted = [event for request in other_server.requests for event in request.body]
    by_number = {event["event_id"]: event for event in posted}
    assert len(by_number) == len(posted)
    assert all(by_number[event["event_id"]] == event for event in run.log[1:-1])


def test_a_finished_run_needs_its_shards_no_more(evals, server):
    line = evals.samples(4)
    whole, run = evals(line).run, evals(f"{line} shards=2").run
    shutil.rmtree(run.folder / "shards")
    evals(f"resume={run}")
    assert len(server.requests) == 8
    assert_same(run, whole)


def test_without_its_shards_a_run_asks_only_for_its_errors(evals, server):
    server.respond = lambda r: failure(400) if r.text == "Say w1." and not r.seen else echo(r)
    run = evals(f"{evals.samples(4)} shards=2", code=1).run
    shutil.rmtree(run.folder / "shards")
    evals(f"resume={run}")
    assert (len(server.requests), run.report["samples"]["scored"]) == (5, 4)


def test_fail_fast_lets_a_shard_have_errors_that_the_run_tolerates(evals, server):
    (failing, *_) = prompts_of_shard(0, 4, 8)
    server.respond = lambda request: failure(400) if request.text == failing else echo(request)
    run = evals(f"{evals.samples(8)} shards=4 fail_fast=true tolerate_errors=0.2").run
    assert run.report["samples"]["scored"] == 7


@pytest.mark.slow
def test_shards_share_the_budget(evals, server):
    line = evals.samples(30)
    whole = evals(line).run
    server.forget()
    done = evals(f"{line} shards=3 budget.tokens=144 concurrency=1", code=1)
    assert done.run.report["usage"]["total_tokens"] == 144
    assert "Shard 2 of 3: budget.tokens=144 is spent" in done.run.report["stopped"]
    evals(f"resume={done.run} budget.tokens=1000")
    assert len(server.requests) == 30
    assert_same(done.run, whole)


def test_in_one_process_each_shard_has_the_whole_concurrency(evals, server):
    def respond(request):
        server.wait_for(4)
        return echo(request)

    server.respond = respond
    evals(f"{evals.samples(12)} shards=2 concurrency=4")
    assert server.peak == 4


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_run_goes_on_from_the_shard_that_it_was_in(evals, server, number):
    line = evals.samples(9)
    whole = evals(line).run
    server.forget()
    server.respond = lambda r: server.hang() if len(server.requests) == 5 else echo(r)
    command = evals.start(f"{line} shards=3 concurrency=1")
    server.wait_for(5)
    done = command.signal(number).wait(130 if number == signal.SIGINT else -number)
    if number == signal.SIGINT:
        assert (done.run.report["status"], len(done.run.outcomes)) == ("incomplete", 4)
        assert "resume=" in done.err
    assert "shard 1 of" not in evals(f"resume={done.run}").err
    assert len(server.requests) == 10
    assert_same(done.run, whole)


def test_later_loops_wait_for_every_shard_and_are_paid_for_once(evals, server):
    line = own_eval(evals, 4, TWO_LOOPS, "TwoLoops")
    whole = evals(line).run
    server.forget()
    first = prompts_of_shard(0, 2, 4)
    server.respond = lambda r: failure(429, "insufficient_quota") if r.text in first else echo(r)
    run = evals(f"{line} shards=2", code=1).run
    assert not [r for r in server.requests if "then" in r.text or "all" in r.text]

    server.respond = lambda r: failure(400) if r.text == "Say then w1." else echo(r)
    evals(f"resume={run}", code=1)
    server.forget()
    server.respond = echo
    evals(f"resume={run}")
    assert [request.text for request in server.requests] == ["Say then w1."]
    assert_same(run, whole)


def test_what_cannot_be_sharded_is_refused(evals):
    line = evals.samples(4)
    evals.refuses(f"{own_eval(evals, 4, TWO_LOOPS, 'AsksFirst')} shards=2", "cannot have shards")
    evals.refuses(f"{line} shards=2 recorder=console", "recorder=console")
    evals.refuses(f"{line} shards=0", "shards=0")
    evals.write("bad.jsonl", [{"input": "a", "ideal": "a"}, {"input": "b"}])
    evals.refuses(f"{line} shards=2 eval.args.samples_jsonl=bad.jsonl", "line 2")
    assert not evals.outputs()


def test_a_resume_keeps_the_shards_and_the_data(evals, server):
    server.answer(failure(400))
    run = evals(f"{evals.samples(4)} shards=2", code=1).run
    evals.refuses(f"resume={run} shards=3", "cannot change shards")
    evals.samples(5)
    evals.refuses(f"resume={run}", "Put the old data back")
