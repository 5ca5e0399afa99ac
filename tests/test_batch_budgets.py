"""A budget costs few rounds of batches, and is kept."""

import random

import pytest

from tests.support.batching import Provider
from tests.support.selection import one_in
from tests.support.server import reply

#: In a batch, 200,000 tokens of replies cost a dollar.
PRICED = "model.batch=true model.prices.input=2.5 model.prices.output=10"
LENGTHS = {
    "even": lambda n: 500,
    "spread": lambda n: min(8000, int(random.Random(n).lognormvariate(5.5, 1.2))),
    "long": lambda n: 16_000,
}


def writing(server, length):
    def respond(request):
        usage = {"prompt_tokens": 10, "completion_tokens": length(len(provider.counts))}
        return reply("x", usage=usage)

    server.respond = provider = Provider(respond)
    return provider


@pytest.mark.parametrize(
    ("more", "rounds"),
    [
        ("budget.usd=1", 3),
        ("budget.usd=2", 2),
        ("budget.usd=1 model.params.max_tokens=4096", 2),
        ("budget.usd=1 model.params.max_tokens=500", 1),
    ],
)
def test_a_job_of_four_cents_takes_few_rounds(evals, server, more, rounds):
    provider = writing(server, lambda n: 24)
    assert evals(f"{evals.samples(250, 'exact')} {PRICED} {more}").run.report["cost_usd"] < 0.04
    assert len(provider.sizes) == rounds


@pytest.mark.parametrize("lengths", one_in(3, LENGTHS))
def test_a_job_that_does_not_fit_stops_near_its_budget_in_few_rounds(evals, server, lengths):
    provider = writing(server, LENGTHS[lengths])
    done = evals(f"{evals.samples(600, 'exact')} {PRICED} budget.usd=1", code=1)
    assert "too little left" in done.err
    assert 0.9 <= done.run.report["cost_usd"] <= 1
    assert len(provider.sizes) <= 6


def test_a_price_that_only_a_reply_tells_is_learnt_from_a_small_batch(evals, server):
    usage = {"prompt_tokens": 10, "completion_tokens": 2, "cost": 0.01}
    server.respond = Provider(lambda request: reply("x", usage=usage))
    line = f"{evals.samples(300)} model.batch=true model.price_list=openrouter budget.usd=1"
    assert 0.9 <= evals(line, code=1).run.report["cost_usd"] <= 1
