"""What a call costs: from the model's own prices, else from genai-prices, which is offline."""

import contextlib
import functools
import time
from typing import Any

from evals.core.spec import ModelSpec
from evals.store.usage import token_counts


class Pricing:
    """One model's prices."""

    def __init__(self, spec: ModelSpec) -> None:
        self._spec, self.label = spec, spec.label
        self.is_metered = not ((spec.class_ or spec.is_application) and self.free)
        self._listed_cost = functools.lru_cache(maxsize=10_000)(self._look_up_cost)

    @property
    def known(self) -> bool:
        return self._spec.prices is not None or self._listed is not None

    @property
    def free(self) -> bool:
        prices = self._spec.prices
        return prices is not None and prices.input == prices.output == 0

    @property
    def context_window(self) -> int | None:
        listed = self._listed
        return self._spec.context_window or (listed.model.context_window if listed else None)

    def cost(self, usage: object) -> float | None:
        if self.free:
            return 0.0
        counts = token_counts(usage)
        if "prompt_tokens" not in counts or "completion_tokens" not in counts:
            return None
        read = counts["prompt_tokens"]
        # Some providers count reasoning in the total alone, and bill it as output.
        wrote = max(counts["completion_tokens"], counts["total_tokens"] - read)
        cached = min(read, counts.get("cached_tokens", 0))
        if prices := self._spec.prices:
            cached_price = prices.input if prices.cached_input is None else prices.cached_input
            return (
                (read - cached) * prices.input + cached * cached_price + wrote * prices.output
            ) / 1e6
        # Some prices change with the time of day.
        return self._listed_cost(read, wrote, cached, minute=time.time() // 60)

    def _look_up_cost(self, read: int, wrote: int, cached: int, minute: float) -> float | None:
        if (listed := self._listed) is None:
            return None
        from genai_prices import Usage

        tokens = Usage(input_tokens=read, output_tokens=wrote, cache_read_tokens=cached)
        return float(listed.model.calc_price(tokens, listed.provider).total_price)

    @functools.cached_property
    def _listed(self) -> Any:
        spec = self._spec
        is_own = spec.class_ or spec.is_application or spec.api == "local"
        if is_own or (spec.provider and not spec.price_list):
            return None
        from genai_prices import Usage, calc_price

        # A bare id at an address that no list knows is taken for a proxy of the model's maker.
        hints: list[dict[str, Any]] = [{"provider_api_url": spec.base_url}, {}]
        for hint in [{"provider_id": spec.price_list}] if spec.price_list else hints:
            with contextlib.suppress(LookupError):
                return calc_price(Usage(input_tokens=1), spec.name, **hint)
        return None
