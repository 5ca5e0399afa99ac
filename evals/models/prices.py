"""What a call costs: from the model's own prices, else from genai-prices, which is offline."""

import contextlib
import functools
import math
import operator
import time
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any, NamedTuple

from evals.core import JsonObject
from evals.core.model_spec import ModelSpec
from evals.store.usage import token_counts

_BATCH_SHARE = 0.5
#: Claude costs this much more where it is kept to a region. The list has that only for Bedrock.
_REGIONAL_CLAUDE = 1.1


#: Under the names that genai-prices has. The input includes what was read from or put in a cache,
#: and what was put there includes what is kept for an hour.
_KINDS = (
    *("input_tokens", "output_tokens"),
    *("cache_read_tokens", "cache_write_tokens", "cache_write_1h_tokens"),
)
#: The tiers that never have the standard price.
_PRICED_APART = "priority", "flex", "fast"


class _Rates(NamedTuple):
    """What a request costs within one tier of a price list."""

    #: The most input tokens that it holds for.
    up_to: float
    fixed: float
    #: For one token of each of _KINDS.
    per_token: list[float]


class Pricing:
    """One model's prices."""

    def __init__(self, spec: ModelSpec) -> None:
        self._spec, self.label = spec, spec.label
        self.is_metered = not ((spec.class_ or spec.is_application) and self.free)
        self._listed = functools.lru_cache(maxsize=64)(self._look_up)
        self._listed_rates = functools.lru_cache(maxsize=64)(self._look_up_rates)

    @property
    def known(self) -> bool:
        """With Azure and OpenRouter it is the reply that tells."""
        spec = self._spec
        return bool(
            spec.prices or spec.price_list in ("azure", "openrouter") or self._listed(spec.name)
        )

    @property
    def free(self) -> bool:
        prices = self._spec.prices
        return prices is not None and prices.input == prices.output == 0

    @property
    def context_window(self) -> int | None:
        listed = self._listed(self._spec.name)
        return self._spec.context_window or (listed.model.context_window if listed else None)

    def load(self) -> None:
        """The price list is slow to import, and to work out its first price."""
        self.cost({"usage": {"prompt_tokens": 1, "completion_tokens": 1}})

    def cost(self, data: JsonObject) -> float | None:
        spec, usage, in_batch = self._spec, data.get("usage"), bool(data.get("batch"))
        if self.free:
            return 0.0
        if not spec.prices and (stated := _stated_cost(usage)) is not None:
            return stated
        counts = token_counts(usage)
        if "prompt_tokens" not in counts or "completion_tokens" not in counts:
            return None
        read = counts["prompt_tokens"]
        # Some providers count reasoning in the total alone, and bill it as output.
        wrote = max(counts["completion_tokens"], counts["total_tokens"] - read)
        cached = min(read, counts.get("cached_tokens", 0))
        stored = min(read - cached, counts.get("cache_write_tokens", 0))
        if prices := spec.prices:
            full = read * prices.input + wrote * prices.output
            for count, price in (cached, prices.cached_input), (stored, prices.cache_write):
                full += 0 if price is None else count * (price - prices.input)
            return full / 1e6 * (_BATCH_SHARE if in_batch else 1)
        tokens = read, wrote, cached, stored, min(stored, counts.get("cache_write_1h_tokens", 0))
        # A deployment's name is its owner's choice, and may be that of another model.
        served = str(data.get("model"))
        name = served if spec.price_list == "azure" and self._listed(served) else spec.name
        cost = self._cost_as_served(name, tokens, data)
        return cost and cost * (_REGIONAL_CLAUDE if self._is_regional(data["usage"]) else 1)

    def _is_regional(self, usage: JsonObject) -> bool:
        spec = self._spec
        is_on_vertex = (spec.cloud, spec.api) == ("google", "messages")
        is_bound = is_on_vertex and "/locations/global/" not in str(spec.base_url)
        return is_bound or usage.get("inference_geo") == "us"

    def _cost_as_served(self, name: str, tokens: tuple[int, ...], data: JsonObject) -> float | None:
        usual = self._listed_cost(name, tokens, None)
        if not (context := self._context(data)) or not usual:
            return usual
        if (own := self._listed_cost(name, tokens, context)) != usual:
            return own
        if data.get("batch"):
            return usual * _BATCH_SHARE
        return None if context[1] in _PRICED_APART else usual

    def _context(self, data: JsonObject) -> tuple[str, str] | None:
        """How the request was served, where that can change its price."""
        if data.get("batch"):
            return "processing", "batch"
        if data["usage"].get("speed") == "fast":
            return "speed", "fast"
        tier = data.get("service_tier") or self._spec.params.get("service_tier")
        return ("service_tier", str(tier)) if tier else None

    def _listed_cost(
        self, name: str, tokens: tuple[int, ...], context: tuple[str, str] | None
    ) -> float | None:
        # Some prices change with the time of day.
        for up_to, fixed, per_token in self._listed_rates(name, context, time.time() // 60):
            if tokens[0] <= up_to:
                return round(fixed + sum(map(operator.mul, tokens, per_token)), 14)
        return None

    def _look_up_rates(
        self, name: str, context: tuple[str, str] | None, minute: float
    ) -> list[_Rates]:
        """The library takes far longer over a price than we do over all else of a request.

        Within a tier a price is linear in the tokens, so a few of its answers give all the others.
        """
        if (listed := self._listed(name)) is None:
            return []
        from genai_prices import Usage

        price_context = dict([context]) if context else {}

        def price(**tokens: int) -> Any:
            return listed.model.calc_price(
                Usage(**tokens),
                listed.provider,
                genai_request_timestamp=now,
                price_context=price_context,
            )

        def rates(above: int, up_to: float) -> _Rates:
            # It has room for one more of each kind, within the kind that includes it.
            start = dict.fromkeys(_KINDS, 0) | {"input_tokens": above + 2, "cache_write_tokens": 1}
            base: Decimal = price(**start).total_price
            steps = [price(**start | {kind: start[kind] + 1}).total_price - base for kind in _KINDS]
            fixed = base - sum(map(operator.mul, start.values(), steps))
            return _Rates(up_to, float(fixed), list(map(float, steps)))

        now = datetime.now(UTC)
        prices = vars(price(input_tokens=1).model_price).values()
        starts = sorted(
            {0, *(tier.start for each in prices for tier in getattr(each, "tiers", ()))}
        )
        return list(map(rates, starts, [*starts[1:], math.inf]))

    def _look_up(self, name: str) -> Any:
        spec = self._spec
        is_own = spec.class_ or spec.is_application or spec.api == "local"
        if is_own or (spec.provider and not spec.price_list):
            return None
        from genai_prices import Usage, calc_price

        name = name.removeprefix("google/") if spec.price_list == "google" else name
        # A bare id at an address that no list knows is taken for a proxy of the model's maker.
        hints: list[dict[str, Any]] = [{"provider_api_url": spec.base_url}, {}]
        for hint in [{"provider_id": spec.price_list}] if spec.price_list else hints:
            with contextlib.suppress(LookupError):
                return calc_price(Usage(input_tokens=1), name, **hint)
        return None


def _stated_cost(usage: Any) -> float | None:
    """OpenRouter's. With your own key at its provider, `cost` is only its fee."""
    if not isinstance(usage, dict) or "cost" not in usage:
        return None
    details = usage.get("cost_details") if usage.get("is_byok") else None
    upstream = details.get("upstream_inference_cost") if isinstance(details, dict) else 0
    parts: list[Any] = [usage["cost"], upstream]
    are_amounts = all(type(part) in (int, float) and 0 <= part < math.inf for part in parts)
    return float(sum(parts)) if are_amounts else None
