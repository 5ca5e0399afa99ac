"""Stopping at a budget, with at most about one request's worth of overshoot."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from evals.core.errors import Halt
from evals.core.spec import BudgetSpec
from evals.store.tally import Tally, token_counts


class Budget:
    def __init__(self, budget: BudgetSpec, shares: int, tally: Callable[[], Tally]) -> None:
        self._budget, self._shares, self._tally = budget, shares, tally
        self._in_flight = 0
        self._room = threading.Condition()

    def _used(self) -> dict[str, float]:
        """The share of each limit that is spent."""
        tally, budget = self._tally(), self._budget
        spent = {"usd": tally.known_cost, "tokens": tally.tokens}
        return {name: spent[name] * self._shares / limit for name, limit in budget if limit}

    def check(self) -> None:
        for name, share in self._used().items():
            if share >= 1:
                limit = f"budget.{name}={getattr(self._budget, name):.12g}"
                raise Halt(f"{limit} is spent. Give a higher one when you resume.")

    def can_count(self, data: Mapping[str, Any]) -> bool:
        """Whether a `sampling` event says what each limit needs."""
        has_tokens = "total_tokens" in token_counts(data["usage"])
        return (has_tokens or not self._budget.tokens) and (
            data["cost_usd"] is not None or not self._budget.usd
        )

    @contextmanager
    def reserve(self) -> Iterator[None]:
        """Wait while the requests in flight are likely to use up what is left."""
        with self._room:
            self._room.wait_for(self._has_room)
            try:
                self.check()
            except Halt:
                self._room.notify_all()
                raise
            self._in_flight += 1
        try:
            yield
        finally:
            with self._room:
                self._in_flight -= 1
                self._room.notify_all()

    def _has_room(self) -> bool:
        if not self._in_flight:
            return True
        calls = sum(spend.billed for spend in list(self._tally().spend.values()))
        used = max(self._used().values())
        return calls > 0 and used * (1 + self._in_flight / calls) < 1
