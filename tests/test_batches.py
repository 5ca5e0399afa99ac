"""model.batch=true: half the price, and nothing paid for twice."""

import json
import shutil
import signal
import threading
import time
from pathlib import Path

import pytest

from tests.support.batching import Provider
from tests.support.selection import one_in
from tests.support.server import DROP, Response, echo, failure, reply
from tests.support.workspace import KEY, Run

BATCH = "model.batch=true"
#: A live reply costs two cents.
PRICES = "model.prices.input=1000 model.prices.output=5000"
CUSTOM = """
import random, threading
import evals
from evals.record import record_metrics

class Custom(evals.Eval):
    def __init__(self, *args, noise=False, **kwargs):
        super().__init__(*args, **kwargs)
        self.noise = noise

    def eval_sample(self, sample, rng):
        sample["input"] += str(random.random()) * self.noise
        try:
            first = self.completion_fn(sample.pop("input")).get_completions()[0]
        except BaseException:
            first = "swallowed"
        second = self.completion_fn("Say again " + first).get_completions()[0]
        record_metrics(right=second == "again " + sample["ideal"])
        return threading.active_count()

    def run(self, recorder):
        threads = self.eval_all_samples(recorder, self.get_samples())
        closing = self.completion_fn("Say bye").get_completions()[0]
        rights = recorder.get_scores("right")
        return {"right": sum(rights) / len(rights), "threads": max(threads), "closing": closing}
"""


@pytest.fixture
def provider(server):
    server.respond = made = Provider()
    return made


def custom(evals, rows):
    evals.write("custom.py", CUSTOM)
    evals.write("conf/eval/custom.yaml", {"class": "custom:Custom"})
    return f"--config-dir conf {evals.samples(rows, 'custom')} {BATCH}"


@pytest.mark.slow
@pytest.mark.in_process
def test_samples_that_wait_for_a_pool_do_not_hold_up_those_that_have_it(
    evals, provider, monkeypatch
):
    monkeypatch.setattr("evals.engine.rounds._STALLED_SECONDS", 0.05)
    line = custom(evals, 5)
    pooled = "POOL = threading.Semaphore(1)\nown = Custom.eval_sample\n"
    pooled += "def eval_sample(*args):\n    with POOL:\n        return own(*args)\n"
    evals.write("custom.py", f"{CUSTOM}{pooled}Custom.eval_sample = eval_sample\n")
    done = evals(f"{line} concurrency=2")
    assert done.run.metrics["right"] == 1 and "seem to wait for others" in done.err


@pytest.mark.slow
def test_a_batch_gives_a_live_runs_results_at_half_its_price(evals, server, provider):
    line = f"{evals.samples(12)} model=gpt-4 repeats=2"
    live, done = evals(line).run, evals(f"{line} {BATCH}")
    assert done.run.outcomes == live.outcomes
    assert sorted((x["body"] for x in provider.sent[0]), key=json.dumps) == sorted(
        (request.body for request in provider.live), key=json.dumps
    )
    assert provider.sizes == [24]
    assert done.run.report["cost_usd"] == pytest.approx(live.report["cost_usd"] / 2)
    assert {r.headers["authorization"] for r in server.requests} == {f"Bearer {KEY}"}
    assert not (done.run.folder / "batches").exists()
    costs = [evals(f"validate {line} {more} --json").json["cost_usd"] for more in ("", BATCH)]
    assert costs[1] == pytest.approx(costs[0] / 2)


def test_a_second_turn_and_a_judge_follow_in_batches_of_their_own(evals, provider):
    provider.respond = lambda r: "Verdict: PASS" if r.body["model"] == "j" else echo(r)
    rows = [{"turns": [f"Say a{n}", "Say b"], "rubric": "Is kind."} for n in range(5)]
    run = evals(f"{evals.samples(rows, 'checks')} {BATCH} judge=j judge.batch=true").run
    assert [(len(x), x[0]["body"]["model"]) for x in provider.sent] == [
        (5, "m"),
        (5, "m"),
        (5, "j"),
    ]
    assert (run.metrics["passed"], len(run.events("sampling")), provider.live) == (1, 15, [])


def test_a_live_model_is_asked_once_though_its_judge_is_batched(evals, provider):
    provider.respond = lambda r: "Verdict: PASS" if r.body["model"] == "j" else f"Try {r.seen}"
    rows = [{"input": "Same", "rubric": "Is kind."}] * 4
    run = evals(f"{evals.samples(rows, 'checks')} judge=j judge.batch=true").run
    assert (run.metrics["passed"], len(provider.live), provider.sizes) == (1, 4, [4])


@pytest.mark.slow
def test_a_class_of_ones_own_waits_in_place_with_a_limited_number_of_threads(evals, provider):
    line = custom(evals, 300)
    few = "import evals.engine.rounds\nevals.engine.rounds.MOST_THREADS = 100\n"
    evals.write("custom.py", few + CUSTOM)
    report = evals(line).run.report
    assert provider.sizes == [100] * 6 + [1]
    assert (report["metrics"]["right"], report["other_results"]) == (1, {"closing": "bye"})
    assert report["metrics"]["threads"] < 120


def test_prompts_need_not_be_the_same_at_each_try(evals, provider):
    assert len(evals(f"{custom(evals, 9)} eval.args.noise=true").run.outcomes) == 9
    assert provider.sizes == [9, 9, 1]


@pytest.mark.slow
def test_failed_lines_are_errors_or_go_in_the_next_batch(evals, provider):
    def respond(request):
        if "temperature" in request.body and "w3" in request.text:
            return failure(400, "unsupported_value", param="temperature")
        failures = {"w0": failure(400, "context_length_exceeded"), "w1": failure(500)}
        failures |= {} if request.seen else {"w2": reply("", "error")}
        return failures.get(request.text[4:6]) or echo(request)

    provider.respond = respond
    run = evals(f"{evals.samples(5)} {BATCH} {PRICES} model.max_attempts=3", code=1).run
    right = {"accuracy": 1}
    assert list(run.outcomes.values()) == ["context_length", "server", right, right, right]
    assert provider.sizes == [5, 3, 1]
    assert [data["params"] for data in run.data("sampling")][1:] == [{}, {"temperature": 0}]
    assert run.report["cost_usd"] == 0.04
    provider.respond = echo
    evals(f"resume={run}")
    assert (provider.sizes[3:], run.report["cost_usd"]) == ([2], 0.06)


def refused(code):
    def ending(batch, lines):
        batch["errors"] = {"data": [{"code": code, "message": "Not this file."}]}
        return "failed", []

    return ending


def test_an_expired_batch_keeps_what_it_finished(evals, provider):
    provider.endings = [lambda batch, lines: ("expired", lines[:4])]
    assert evals(f"{evals.samples(10)} {BATCH}").run.metrics["accuracy"] == 1
    assert provider.sizes == [10, 6]
    assert set(provider.counts.values()) == {1}


@pytest.mark.parametrize(
    ("ending", "phrase", "scored"),
    [
        (refused("invalid_model"), "Not this file. (invalid_model)", 0),
        (lambda batch, lines: ("cancelled", lines[:2]), "was cancelled", 2),
    ],
)
def test_a_batch_that_is_refused_or_cancelled_stops_the_run(
    evals, provider, ending, phrase, scored
):
    provider.endings = [ending]
    done = evals(f"{evals.samples(5)} {BATCH}", code=1)
    assert phrase in done.err
    assert (provider.sizes, len(done.run.outcomes)) == ([5], scored)
    evals(f"resume={done.run}")
    assert provider.sizes == [5, 5 - scored]


@pytest.mark.slow
def test_ctrl_c_leaves_the_batch_running_and_it_can_be_cancelled_and_finished_live(
    evals, server, provider
):
    provider.holds = True
    command = evals.start(f"{evals.samples(5)} {BATCH} {PRICES}")
    server.wait_for(4)
    command.wait_until_it_says("batch_1 is")
    done = command.signal(signal.SIGINT).wait(130)
    assert "batch_1 is in_progress, at 0 of 5" in done.err
    assert provider.batches["batch_1"]["status"] == "in_progress"
    assert "evals resume=outputs/" in done.err
    (offered,) = (line for line in done.err.splitlines() if line.startswith("  evals cancel"))
    assert "being cancelled" in evals(offered.split()[1:]).out
    evals(f"resume={done.run} model.batch=false")
    assert (provider.sizes, len(provider.live)) == ([5], 3)
    assert done.run.report["cost_usd"] == pytest.approx(2 * 0.01 + 3 * 0.02)


@pytest.mark.parametrize(
    "step", one_in(3, range(1, 5)), ids=["upload", "create", "poll", "download"]
)
@pytest.mark.parametrize("is_served", [False, True], ids=["before", "after"])
def test_a_kill_at_any_step_pays_for_nothing_twice(evals, server, provider, step, is_served):
    reached = threading.Event()

    def respond(request):
        if len(server.requests) != step:
            return provider(request)
        if is_served:
            provider(request)
        reached.set()
        return server.hang()

    server.respond = respond
    command = evals.start(f"{evals.samples(5)} {BATCH}")
    assert reached.wait(60)
    run = command.signal(signal.SIGKILL).wait(-9).run
    for path in run.folder.glob("batches/*.json"):  # It need not wait for the batch to show.
        path.write_text(
            json.dumps(json.loads(path.read_text()) | {"written_at": time.time() - 900})
        )
    provider.batches["later"] = {"id": "later", "input_file_id": "x", "metadata": None}
    evals(f"resume={run}")
    assert (provider.sizes, run.metrics["accuracy"]) == ([5], 1)


def test_a_batch_whose_id_was_lost_on_the_way_is_not_created_again(evals, server, provider):
    server.respond = lambda r: provider(r) and DROP if len(server.requests) == 2 else provider(r)
    assert evals(f"{evals.samples(3)} {BATCH}").run.metrics["accuracy"] == 1
    assert provider.sizes == [3]


@pytest.mark.slow
def test_a_batch_that_is_slow_to_show_in_the_list_is_waited_for(evals, server, provider):
    def respond(request):
        if len(server.requests) == 4:
            provider(server.requests[1])
        return failure(504) if len(server.requests) == 2 else provider(request)

    server.respond = respond
    assert evals(f"{evals.samples(3)} {BATCH}").run.metrics["accuracy"] == 1
    assert provider.sizes == [3]


@pytest.mark.slow
@pytest.mark.parametrize(
    "spoil",
    [lambda x: b"", lambda x: b'{"error": "x"}', lambda x: x[:-9], lambda x: x.partition(b"\n")[0]],
    ids=["empty", "an error", "cut in a line", "cut after a line"],
)
def test_results_that_did_not_come_whole_are_fetched_again(evals, server, provider, spoil):
    server.respond = lambda r: (
        Response(spoil(provider(r).body)) if len(server.requests) == 4 else provider(r)
    )
    assert evals(f"{evals.samples(3)} {BATCH}").run.metrics["accuracy"] == 1
    assert provider.sizes == [3]


def test_the_cache_takes_no_reply_away_from_the_sample_that_paid_for_it(evals, provider):
    line = f"{evals.samples([{'input': 'Say a', 'ideal': 'a'}] * 20)} {BATCH} {PRICES} cache=true"
    assert evals(line).run.report["cost_usd"] == pytest.approx(sum(provider.sizes) * 0.01)
    assert (evals(line).run.report["cache_hits"], len(provider.sizes)) == (20, 1)


@pytest.mark.slow
def test_a_spent_quota_in_its_lines_stops_the_run_once(evals, provider):
    provider.respond = lambda request: failure(429, "insufficient_quota")
    done = evals(f"{evals.samples(40)} {BATCH}", code=1)
    assert "quota" in done.err
    provider.respond = echo
    evals(f"resume={done.run}")
    assert provider.sizes == [40, 40]


@pytest.mark.slow
def test_short_first_replies_do_not_open_a_budget_to_long_ones(evals, provider):
    def respond(request):
        tokens = 2 if len(provider.counts) <= 30 else 2000
        return reply("x", usage={"prompt_tokens": 10, "completion_tokens": tokens})

    provider.respond = respond
    line = f"{evals.samples(300)} {BATCH} model.prices.input=2.5 model.prices.output=10"
    assert 0.9 < evals(f"{line} budget.usd=1", code=1).run.report["cost_usd"] <= 1


@pytest.mark.slow
def test_a_budget_is_checked_before_a_batch_is_sent(evals, provider):
    line = f"{evals.samples(40)} {BATCH} {PRICES} model.params.max_tokens=2"
    assert "too little left" in evals(f"{line} budget.usd=0.005", code=1).err
    assert not provider.files
    run = evals(f"{line} budget.usd=0.205", code=1).run
    assert 0.18 <= run.report["cost_usd"] == sum(provider.sizes) * 0.01 <= 0.205
    evals(f"resume={run} budget.usd=1")
    assert sum(provider.sizes) == 40


@pytest.mark.slow
def test_what_cannot_go_in_a_batch_is_refused(evals, server):
    line = f"{evals.samples(1)} {BATCH}"
    evals.refuses(f"{line} model.stream=true", "cannot be streamed")
    evals.refuses(f"{line} recorder=console", "needs a run folder")
    evals.refuses(f"{line} model=hf/x", "on a provider's API")
    server.answer(failure(404))
    assert "did not accept the batch's input file" in evals(line, code=1).err


def test_version_1_of_a_batchs_files_is_taken_up(evals, server, provider):
    shutil.copytree(Path(__file__).parent / "fixtures/batch1", evals.path, dirs_exist_ok=True)
    (folder,) = evals.path.glob("outputs/*")
    evals(f"resume={folder} model.base_url={server.url}")
    assert (Run(folder).report["samples"]["scored"], provider.sizes) == (3, [1])
