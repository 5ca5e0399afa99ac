"""Stopping at a budget, with at most about one request's worth of overshoot."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from evals.core import Halt, JsonObject
from evals.core.spec import BudgetSpec
from evals.engine.trial import Call
from evals.store.tally import Tally
from evals.store.usage import token_counts


class Budget:
    """Lets a request go only if those in flight are likely to leave enough for it.

    A user's code has one place for itself and for all that it asks on the way.
    """

    def __init__(self, limits: BudgetSpec, shards: int, tally: Tally) -> None:
        self._limits, self._shards, self._tally = limits, shards, tally
        self._in_flight = 0
        #: How many places were held while something was spent, and the share used before any.
        self._paying, self._used_before = 0, 0.0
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
        needs_place = not call.has_place
        with self._room:
            self._room.wait_for(lambda: not needs_place or self._has_room())
            for name, share in (used := self._used()).items():
                if share >= 1:
                    limit = f"budget.{name}={getattr(self._limits, name):.12g}"
                    raise Halt(f"{limit} is spent. Give a higher one when you resume.")
            if needs_place and not self._paying:
                self._used_before = max(used.values())
            billed, call.has_place = self._billed(), True
            self._in_flight += needs_place
        try:
            yield
        finally:
            with self._room:
                self._in_flight -= needs_place
                self._paying += needs_place and self._billed() > billed
                self._room.notify_all()

    def _billed(self) -> int:
        return sum(spend.billed for spend in list(self._tally.spend.values()))

    def _used(self) -> dict[str, float]:
        """The share of each limit that is spent."""
        spent = {"usd": self._tally.known_cost, "tokens": self._tally.tokens}
        return {name: spent[name] * self._shards / limit for name, limit in self._limits if limit}

    def _has_room(self) -> bool:
        if not self._in_flight or not self._paying:
            return not self._in_flight
        used = max(self._used().values())
        return used + self._in_flight * (used - self._used_before) / self._paying < 1
