"""Stopping at a budget, with at most about one request's worth of overshoot."""

import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from evals.core import Halt, JsonObject
from evals.core.spec import BudgetSpec
from evals.engine.trial import Call
from evals.store.tally import Tally, token_counts


class Budget:
    """Lets a request go only if those in flight are likely to leave enough for it."""

    def __init__(self, limits: BudgetSpec, shards: int, tally: Tally) -> None:
        self._limits, self._shards, self._tally = limits, shards, tally
        #: By role and kind.
        self._in_flight: Counter[tuple[str, str]] = Counter()
        #: Code that pays through models. It holds no place, or its models would wait behind it.
        self._wrappers: set[tuple[str, str]] = set()
        self._room = threading.Condition()

    def lacks(self, data: JsonObject) -> str | None:
        """Why a `sampling` event cannot be counted against each limit, if it cannot."""
        counts = token_counts(data["usage"])
        if self._limits.usd and data["cost_usd"] is None and "completion_tokens" in counts:
            return "has no known price"
        uncounted = self._limits.tokens and "total_tokens" not in counts
        unpriced = self._limits.usd and data["cost_usd"] is None
        return "reports no token usage" if uncounted or unpriced else None

    @contextmanager
    def reserving(self, call: Call) -> Iterator[None]:
        """Wait for room. Raises Halt once a limit is spent."""
        caller = call.request.role, call.request.kind
        with self._room:
            wrappers = {(outer.request.role, outer.request.kind) for outer in call.outer}
            if not wrappers <= self._wrappers:
                self._wrappers |= wrappers
                self._room.notify_all()
            self._room.wait_for(lambda: caller in self._wrappers or self._has_room())
            for name, share in self._used().items():
                if share >= 1:
                    limit = f"budget.{name}={getattr(self._limits, name):.12g}"
                    raise Halt(f"{limit} is spent. Give a higher one when you resume.")
            self._in_flight[caller] += 1
        try:
            yield
        finally:
            with self._room:
                self._in_flight[caller] -= 1
                self._room.notify_all()

    def _used(self) -> dict[str, float]:
        """The share of each limit that is spent."""
        spent = {"usd": self._tally.known_cost, "tokens": self._tally.tokens}
        return {name: spent[name] * self._shards / limit for name, limit in self._limits if limit}

    def _has_room(self) -> bool:
        in_flight = sum(n for caller, n in self._in_flight.items() if caller not in self._wrappers)
        calls = sum(spend.billed for spend in list(self._tally.spend.values()))
        used = max(self._used().values())
        return not in_flight or (calls > 0 and used * (1 + in_flight / calls) < 1)
