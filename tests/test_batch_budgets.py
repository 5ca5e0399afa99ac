"""A budget costs few rounds of batches, and is kept."""

import random

import pytest

from tests.support.batching import Provider
from tests.support.selection import one_in
from tests.support.server import echo, failure, reply

#: In a batch, 200,000 tokens of replies cost a dollar.
PRICED = "model.batch=true model.prices.input=2.5 model.prices.output=10"
LENGTHS = {
    "even": lambda n: 500,
    "spread": lambda n: min(8000, int(random.Random(n).lognormvariate(5.5, 1.2))),
    "long": lambda n: 16_000,
}


def writing(server, length):
    def respond(request):
        wanted = lengths.setdefault(request.text, length(len(lengths)))
        wrote = min(wanted, request.body.get("max_tokens", wanted))
        usage = {"prompt_tokens": 10, "completion_tokens": wrote}
        return reply(echo(request), usage=usage) if wrote == wanted else reply("w", "length", usage)

    lengths = {}
    server.respond = provider = Provider(respond)
    return provider


@pytest.mark.slow
@pytest.mark.parametrize(
    ("more", "rounds"),
    [
        ("budget.usd=1", 3),
        ("budget.usd=1 model=gpt-4 model.prices=null", 3),
        ("budget.usd=10", 2),
        ("budget.usd=1 model.params.max_tokens=4096", 2),
        ("budget.usd=1 model.params.max_tokens=500", 1),
    ],
)
def test_a_job_that_fits_easily_takes_few_rounds(evals, server, more, rounds):
    provider = writing(server, lambda n: 24)
    assert evals(f"{evals.samples(250, 'exact')} {PRICED} {more}").run.report["cost_usd"] < 0.25
    assert len(provider.sizes) == rounds


@pytest.mark.slow
@pytest.mark.parametrize("lengths", one_in(3, LENGTHS))
def test_a_job_that_does_not_fit_stops_near_its_budget_in_few_rounds(evals, server, lengths):
    provider = writing(server, LENGTHS[lengths])
    done = evals(f"{evals.samples(600, 'exact')} {PRICED} budget.usd=1", code=1)
    assert "too little left" in done.err
    assert 0.9 <= done.run.report["cost_usd"] <= 1
    assert len(provider.sizes) <= 12


def test_a_price_that_only_a_reply_tells_is_learnt_from_a_small_batch(evals, server):
    usage = {"prompt_tokens": 10, "completion_tokens": 2, "cost": 0.01}
    server.respond = Provider(lambda request: reply("x", usage=usage))
    line = f"{evals.samples(300)} model.batch=true model.price_list=openrouter budget.usd=1"
    assert 0.9 <= evals(line, code=1).run.report["cost_usd"] <= 1


@pytest.mark.slow
@pytest.mark.parametrize("more", ["", "model.params.max_tokens=4000"])
def test_replies_far_longer_than_the_first_are_capped_and_never_scored_cut(evals, server, more):
    writing(server, lambda n: 5 if n < 120 else 3000)
    run = evals(f"{evals.samples(600, 'exact')} {PRICED} budget.usd=1 {more}", code=1).run
    assert run.report["cost_usd"] <= 1
    evals(f"resume={run} budget.usd=20")
    assert (run.metrics["accuracy"], run.report["samples"]["truncated"]) == (1, 0)


@pytest.mark.parametrize(
    "refusal",
    [failure(400, "unsupported_parameter", param="max_tokens"), failure(400, message="Too high.")],
)
def test_a_cap_that_the_model_refuses_is_no_error(evals, server, refusal):
    server.respond = Provider(lambda r: refusal if "max_tokens" in r.body else echo(r))
    assert evals(f"{evals.samples(30, 'exact')} {PRICED} budget.usd=1").run.metrics["accuracy"] == 1
