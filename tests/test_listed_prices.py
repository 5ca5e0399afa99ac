"""Our rates, which are worked out once for each model, give the price list's own prices."""

import random

import pytest
from genai_prices import Usage, calc_price
from genai_prices.data import providers

from evals.core.model_spec import ModelSpec
from evals.models.prices import Pricing

SIZES = 1, 977, 32_000, 128_000, 128_001, 200_000, 200_001, 272_000, 272_001, 900_000


@pytest.mark.parametrize("provider", ["openai", "anthropic", "google", "perplexity", "x-ai"])
def test_a_price_is_the_lists_at_any_size(provider):
    rng = random.Random(provider)
    (listed,) = (each for each in providers if each.id == provider)
    known = [model for model in listed.models if listed.find_model(model.id) is model]
    assert known
    for model in rng.sample(known, min(len(known), 25)):
        pricing = Pricing(ModelSpec(name=model.id, price_list=provider))
        for read in SIZES:
            wrote, cached = rng.randrange(5000), rng.randrange(read + 1)
            put = rng.randrange(read - cached + 1)
            usage = {"prompt_tokens": read, "completion_tokens": wrote}
            usage["prompt_tokens_details"] = {"cached_tokens": cached, "cache_write_tokens": put}
            counts = Usage(
                input_tokens=read,
                output_tokens=wrote,
                cache_read_tokens=cached,
                cache_write_tokens=put,
            )
            wanted = float(calc_price(counts, model.id, provider_id=provider).total_price)
            assert pricing.cost({"usage": usage}) == pytest.approx(wanted, abs=1e-12), model.id


def cost(model, provider, usage=(), **data):
    usage = {"prompt_tokens": 1000, "completion_tokens": 100, **dict(usage)}
    return Pricing(ModelSpec(name=model, price_list=provider)).cost({"usage": usage, **data})


def test_a_dearer_way_of_serving_never_gets_the_standard_price():
    luna, opus = cost("gpt-6-luna", "openai"), cost("claude-opus-5-5", "anthropic")
    assert cost("gpt-6-luna", "azure", service_tier="default") == luna
    assert cost("gpt-6-luna", "openai", service_tier="priority") > luna
    assert cost("gpt-6-luna", "azure", service_tier="priority") != luna
    assert cost("claude-opus-5-5", "anthropic", {"speed": "fast"}) > opus
    assert cost("claude-opus-5-5", "anthropic", {"inference_geo": "us"}) > opus
