"""Whatever ended a run, `resume=` finishes it and asks only for what is missing."""

import random
import resource
import signal
import subprocess
import sys

import pytest

from tests.support.batching import Provider
from tests.support.messages import claude, error, named_event
from tests.support.server import DROP, Response, echo, failure, reply
from tests.support.streaming import EVENTS, in_pieces

CUSTOM = """
import evals
from evals.record import record_metrics

class Chat(evals.Eval):
    def eval_sample(self, sample, rng):
        first = self.completion_fn(sample["input"]).get_completions()[0]
        second = self.completion_fn(f"Say {first}{rng.randrange(99)}").get_completions()[0]
        record_metrics(length=len(second))
        return {second}

    def run(self, recorder):
        results = self.eval_all_samples(recorder, self.get_samples())
        return {
            "last": results[-1].pop(),
            "results": len(results),
            "length": sum(recorder.get_scores("length")),
        }
"""


def answers_only(server, count, respond=echo):
    server.respond = lambda r: respond(r) if server.requests.index(r) < count else server.hang()


def essence(run):
    keys = "status", "metrics", "intervals", "samples", "usage", "other_results"
    return {key: run.report.get(key) for key in keys}, run.outcomes


def half_right(request):
    return echo(request) if sum(request.text.encode()) % 2 else "no"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_run_ends_as_an_unbroken_one(evals, server, number):
    line = evals.samples(20) + " concurrency=4"
    server.respond = half_right
    unbroken = evals(line).run
    server.forget()
    answers_only(server, 8, half_right)
    command = evals.start(line)
    server.wait_for(12)
    done = command.signal(number).wait(-9 if number == signal.SIGKILL else 130)
    if number != signal.SIGKILL:
        assert "8 of 20 scored" in done.out
        assert f"evals resume=outputs/{done.run.folder.name}" in done.err
    assert "8 of 20 scored" in evals(f"show {done.run}").out
    server.respond = half_right
    evals(f"resume={done.run}")
    assert len(server.requests) == 20 + 4
    assert essence(done.run) == essence(unbroken)


@pytest.mark.parametrize("way", ["whole", "stream", "batch", "messages"])
@pytest.mark.slow
def test_kills_and_faults_at_random_change_no_result(evals, server, way):
    line = evals.samples(120) + " concurrency=8"
    server.respond = half_right
    clean, rng, answered = evals(line).run, random.Random(1), []
    faults = [failure(500), failure(503), DROP, Response(b"<html>"), Response({"choices": []})]

    def respond(request):
        if not request.seen and (dice := random.Random(request.text)).random() < 0.3:
            return dice.choice(faults)
        answered.append(request.text)
        return half_right(request)

    server.forget()
    run, kills, steps, in_flight = None, 5, (5, 20), 8
    server.respond, line = respond, line + f" model.{way}=true" * (way != "whole")
    if way == "messages":
        faults += [
            error(529, "overloaded_error"),
            Response(named_event(error(200).body), headers=EVENTS),
        ]
        server.respond, kills, steps = claude(respond), 20, (1, 5)
        line = line.replace("model.messages=true", "model.api=messages model.stream=true")
    elif way == "stream":
        server.respond = lambda request: in_pieces(respond(request))
    elif way == "batch":
        server.respond, steps, in_flight = Provider(respond), (1, 2), 0
    for _ in range(kills):
        target = len(server.requests) + rng.randint(*steps)
        command = evals.start(f"resume={run}" if run else line)
        server.wait_for(target)
        done = command.signal(signal.SIGKILL).wait(-9)
        run = run or done.run
    evals(f"resume={run}")
    assert essence(run) == essence(clean)
    assert len(answered) - 120 <= kills * in_flight


@pytest.mark.slow
def test_a_log_cut_at_any_byte_is_mended(evals, server):
    run = evals(evals.samples(3)).run
    log, whole = run.folder / "events.jsonl", essence(run)
    content = log.read_bytes()
    for cut in [0, 10, *random.Random(2).sample(range(content.index(b"\n"), len(content)), 8)]:
        log.write_bytes(content[:cut])
        server.forget()
        evals(f"resume={run}")
        assert essence(run) == whole
        kept = content[: cut + 1].rpartition(b"\n")[0].count(b'"type": "sampling"')
        assert len(server.requests) == 3 - kept
        assert ["final_report" in line for line in run.log].count(True) == 1
        assert len(run.events("match")) == 3


@pytest.mark.slow
def test_a_full_disk_stops_the_run_and_loses_at_most_what_was_in_flight(evals, server):
    done = subprocess.run(
        [sys.executable, "-m", "evals", *evals.samples(60).split(), "concurrency=2"],
        cwd=evals.path,
        env=evals.env | {"PYTHONDONTWRITEBYTECODE": "1"},
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000)),
    )
    assert (done.returncode, "Traceback" in done.stderr) == (1, False), done.stderr
    assert "Cannot write" in done.stderr
    (folder,) = evals.outputs()
    assert evals(f"resume={folder} --json").json["samples"]["scored"] == 60
    assert len(server.requests) <= 62


@pytest.mark.in_process
def test_errors_are_tried_again_and_what_they_cost_stays_in_the_totals(evals, server):
    server.respond = lambda r: reply("", "content_filter") if "w1" in r.text else echo(r)
    run = evals(evals.samples(3), code=1).run
    server.respond = echo
    evals(f"resume={run.folder.name[:14]}")
    assert list(run.outcomes.values()) == [{"accuracy": 1}] * 3
    assert (run.events("error"), run.report["usage"]["total_tokens"]) == ([], 4 * 12)
    assert len(server.requests) == 4


@pytest.mark.in_process
def test_a_finished_run_asks_for_nothing(evals, server):
    run = evals(evals.samples(3) + " repeats=2").run
    before = essence(run)
    evals(f"resume={run}")
    assert (essence(run), len(server.requests)) == (before, 6)


def test_a_custom_eval_resumes_in_the_middle_of_a_sample(evals, server):
    evals.write("chat.py", CUSTOM)
    line = evals.samples(6) + " eval.class=chat:Chat concurrency=1"
    unbroken = evals(line).run
    server.forget()
    answers_only(server, 5)
    command = evals.start(line)
    server.wait_for(6)
    run = command.signal(signal.SIGKILL).wait(-9).run
    server.respond = echo
    evals(f"resume={run}")
    assert len(server.requests) == 12 + 1
    assert essence(run) == essence(unbroken)
    assert run.metrics["results"] == 6


def test_a_solvers_earlier_turn_is_not_paid_for_twice(evals, server):
    server.respond = lambda r: "I think." if len(r.messages) == 2 else failure(402)
    run = evals(evals.samples(1) + " solver=cot", code=1).run
    server.answer("w0.")
    evals(f"resume={run}")
    assert [len(request.messages) for request in server.requests] == [2, 4, 4]
    assert server.requests[-1].messages[2]["content"] == "I think."
    assert run.metrics["accuracy"] == 1


@pytest.mark.parametrize(
    "change", ["model=other", "seed=1", "max_samples=2", "model.params.temperature=1", "solver=cot"]
)
@pytest.mark.in_process
def test_a_resume_refuses_what_would_change_the_results(evals, change):
    run = evals(evals.samples(3)).run
    evals.refuses(f"resume={run} {change}", "cannot change", "rerun=")


@pytest.mark.in_process
def test_a_resume_refuses_changed_data_and_leaves_the_run_as_it_was(evals):
    run = evals(evals.samples(3)).run
    before = {path: path.read_bytes() for path in run.folder.iterdir()}
    evals.samples(4)
    evals.refuses(f"resume={run}", "samples.jsonl has changed")
    assert {path: path.read_bytes() for path in run.folder.iterdir()} == before


def test_a_folder_that_is_being_written_is_refused(evals, server):
    answers_only(server, 0)
    command = evals.start(evals.samples(1))
    server.wait_for(1)
    evals.refuses(f"resume={evals.outputs()[0]}", "Another process")
    command.signal(signal.SIGINT).wait(130)


@pytest.mark.in_process
def test_a_sweep_resumes_the_jobs_that_did_not_finish(evals, server):
    answers_only(server, 3)
    command = evals.start(f"-m {evals.samples(2)} model=a,b,c concurrency=1")
    server.wait_for(4)
    done = command.signal(signal.SIGINT).wait(130)
    assert "not run" in done.out
    assert f"resume=outputs/sweeps/{done.sweep.folder.name}" in done.err
    server.forget()
    server.respond = echo
    table = evals(f"resume={done.sweep}").out
    assert [request.body["model"] for request in server.requests] == ["b", "c", "c"]
    assert table.count("1.000 ") == 3
