"""Concurrency, rate, cache, cost and budgets."""

import asyncio
import time

import pytest

from evals.models import limits as throttling
from tests.support.scaling import own_eval
from tests.support.server import echo, failure, reply

PRICES = "model.prices.input=1000 model.prices.output=5000"


def holds_until(server, count):
    def respond(request):
        server.wait_for(count)
        return echo(request)

    return respond


@pytest.mark.parametrize(
    ("setting", "env", "peak"),
    [
        ("concurrency=3", {}, 3),
        ("concurrency=40", {}, 40),
        ("", {"EVALS_THREADS": "4"}, 4),
        ("", {"EVALS_SEQUENTIAL": "1", "EVALS_THREADS": "4", "EVALS_GENTLE_INTERRUPT": "1"}, 1),
    ],
)
def test_a_number_for_concurrency_is_reached_and_never_passed(evals, server, setting, env, peak):
    server.respond = holds_until(server, peak)
    evals(f"{evals.samples(60)} {setting}", env=env)
    assert server.peak == peak


WAITS_FOR_THE_OTHERS = """
import threading
import evals

class Together(evals.Eval):
    all_answered = threading.Barrier(100, timeout=30)

    def eval_sample(self, sample, rng):
        said = self.completion_fn(sample["input"]).get_completions()[0]
        self.all_answered.wait()
        return said.startswith(sample["ideal"])

    def run(self, recorder):
        return {"right": sum(self.eval_all_samples(recorder, self.get_samples()))}
"""


def test_a_sample_that_blocks_after_its_reply_holds_up_no_other(evals, server):
    server.respond = holds_until(server, 100)
    run = evals(f"{own_eval(evals, 100, WAITS_FOR_THE_OTHERS, 'Together')} concurrency=100").run
    assert run.metrics["right"] == 100


@pytest.mark.slow
def test_refusals_lower_concurrency_until_the_run_gets_through(evals, server):
    def respond(request):
        if server.in_flight > 4:
            return failure(429, headers={"retry-after-ms": "10"})
        time.sleep(0.05)
        return echo(request)

    server.respond = respond
    assert evals(evals.samples(80) + " concurrency=16").run.report["samples"]["scored"] == 80


def settled_limit(monkeypatch, latency_at, concurrency="auto"):
    """Rounds of requests on a clock of our own; `latency_at` gives None for a refusal."""
    clock = [0.0]
    monkeypatch.setattr(throttling, "time", type("Clock", (), {"monotonic": lambda: clock[0]}))
    monkeypatch.setattr(throttling.Pace, "delay", lambda self: 0)

    async def rounds():
        throttle, limits = throttling.Throttle(concurrency, None), []
        for number in range(80):
            clock[0] += 0.001
            starts = [await throttle.enter() for _ in range(throttle.limit)]
            limits.append(len(starts))
            latency = latency_at(len(starts), number)
            clock[0] += latency or 1
            for started in starts:
                throttle.leave(started, "answered" if latency else "refused")
        return limits

    return asyncio.run(rounds())


def test_auto_starts_at_10_and_grows_to_128(monkeypatch):
    limits = settled_limit(monkeypatch, lambda load, _: 1.0)
    assert (limits[0], limits[-1], max(limits)) == (10, 128, 128)


def test_auto_stops_growing_where_a_server_starts_to_queue(monkeypatch):
    limits = settled_limit(monkeypatch, lambda load, _: max(1.0, load / 24))
    assert all(24 <= limit <= 24 * 1.6 for limit in limits[-20:])


def test_a_limit_that_refusals_lowered_rises_again(monkeypatch):
    limits = settled_limit(monkeypatch, lambda load, number: None if number < 5 else 1.0, 32)
    assert (min(limits) < 10, limits[-1], max(limits)) == (True, 32, 32)


NOTES_ITS_START = """
import time
import evals

class Clocked(evals.Eval):
    starts = []

    def eval_sample(self, sample, rng):
        self.starts.append(time.monotonic())
        self.completion_fn(sample["input"])

    def run(self, recorder):
        self.eval_all_samples(recorder, self.get_samples())
        return {"began": min(self.starts)}
"""


@pytest.mark.slow
def test_requests_per_minute_caps_the_rate(evals, server):
    """No delay can make a request come early, so a slow machine cannot fail this."""
    arrivals = []
    server.respond = lambda request: arrivals.append(time.monotonic()) or echo(request)
    line = own_eval(evals, 7, NOTES_ITS_START, "Clocked")
    began = evals(f"{line} model.requests_per_minute=300").run.metrics["began"]
    assert len(arrivals) == 7
    assert all(arrival - began >= 0.2 * n for n, arrival in enumerate(sorted(arrivals)))


@pytest.mark.in_process
def test_the_cache_is_off_unless_asked_for(evals, server):
    line = evals.samples(3)
    evals(line), evals(line)
    assert len(server.requests) == 6
    assert not list(evals.home.rglob("*.sqlite"))


@pytest.mark.in_process
def test_cached_replies_are_counted_and_cost_nothing(evals, server):
    line = f"{evals.samples(3)} cache=true {PRICES}"
    first, second = evals(line).run, evals(line).run
    assert len(server.requests) == 3
    assert second.outcomes == first.outcomes
    assert (first.report["cache_hits"], second.report["cache_hits"]) == (0, 3)
    assert (first.report["cost_usd"], second.report["cost_usd"]) == (0.06, 0)


@pytest.mark.parametrize(
    ("change", "new_requests"),
    [
        ("model=other", 1),
        ("model.params.temperature=1", 1),
        ("eval.args.system_prompt=Hello", 1),
        ("model.base_url={address}/elsewhere", 1),
        ("repeats=3", 2),
        ("eval.args.strict=true", 0),
    ],
)
@pytest.mark.in_process
def test_the_cache_tells_requests_apart(evals, server, change, new_requests):
    line = evals.samples(1) + " cache=true"
    evals(line)
    evals(f"{line} {change.format(address=server.address)}")
    assert len(server.requests) == 1 + new_requests


def test_a_samples_identical_calls_are_cached_apart(evals, server):
    server.respond = lambda request: f"The answer is {request.seen}"
    line = evals.samples(1) + " cache=true solver=self_consistency"
    first, second = evals(line).run, evals(line).run
    assert len(server.requests) == 5
    replies = [[data["sampled"] for data in run.data("sampling")] for run in (first, second)]
    assert replies == [[[f"The answer is {n}"] for n in range(5)]] * 2


@pytest.mark.slow
def test_processes_share_one_cache(evals, server):
    line = evals.samples(40) + " cache=true"
    for command in [evals.start(f"{line} model=m{n % 2}") for n in range(4)]:
        assert "warning" not in command.wait().err
    server.forget()
    evals(f"-m {line} model=m0,m1")
    assert not server.requests


@pytest.mark.in_process
def test_a_damaged_cache_is_named(evals):
    evals.write("bad.sqlite", "not a database" * 100)
    evals.refuses(evals.samples(1) + " cache=true cache_path=bad.sqlite", "bad.sqlite", "Move it")


@pytest.mark.in_process
def test_cost_comes_from_the_price_list_or_the_config(evals, server):
    line = evals.samples(2)
    assert evals(f"{line} model=gpt-4").run.report["cost_usd"] == pytest.approx(2 * 420e-6)
    assert evals(f"{line} model=gpt-4 {PRICES}").run.report["cost_usd"] == 0.04
    usage = {"prompt_tokens": 10, "completion_tokens": 2}
    server.answer(reply("", usage=usage | {"prompt_tokens_details": {"cached_tokens": 5}}))
    assert evals(f"{line} {PRICES} model.prices.cached_input=0").run.report["cost_usd"] == 0.03


@pytest.mark.parametrize(("key", "low", "high"), [("tokens", 120, 999), ("usd", 0.2, 9)])
@pytest.mark.in_process
def test_a_budget_stops_the_run_and_a_higher_one_finishes_it(evals, server, key, low, high):
    done = evals(f"{evals.samples(40)} {PRICES} budget.{key}={low}", code=1)
    assert f"budget.{key}={low} is spent" in done.err
    assert 10 <= len(server.requests) == done.run.report["samples"]["scored"] <= 11
    spent = len(server.requests)
    evals(f"resume={done.run}", code=1)
    assert len(server.requests) == spent
    evals(f"resume={done.run} budget.{key}={high}")
    assert (len(server.requests), done.run.report["cost_usd"]) == (40, 0.8)


@pytest.mark.in_process
def test_a_budget_that_cannot_be_kept_says_so(evals, server):
    evals.refuses(evals.samples(9) + " budget.usd=1", "price of m", "model.prices.input")
    server.answer(reply("w0.", usage=None))
    assert "no token usage" in evals(evals.samples(9) + " budget.tokens=99", code=1).err
    assert len(server.requests) == 1


@pytest.mark.in_process
def test_a_budget_in_dollars_needs_usage_that_can_be_priced(evals, server):
    server.answer(reply("w", usage={"total_tokens": 12}))
    assert "cannot be kept" in evals(f"{evals.samples(30)} {PRICES} budget.usd=1", code=1).err
    assert len(server.requests) == 1


@pytest.mark.in_process
def test_min_score_is_a_floor(evals, server):
    server.respond = lambda request: "no" if "w0" in request.text else echo(request)
    evals(evals.samples(4) + " min_score=0.75")
    assert "0.75, below min_score=0.8" in evals(evals.samples(4) + " min_score=0.8", code=3).err
