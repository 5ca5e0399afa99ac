"""Stopping at a budget, with room kept for what is in flight."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from evals.core import TOKEN_LIMITS, Deferred, Halt, JsonObject, Request, Tariff
from evals.core.spec import BudgetSpec
from evals.engine.trial import Call
from evals.prompt.size import tokens_in
from evals.store.tally import Spend, Tally
from evals.store.usage import token_counts

#: The tokens that a reply with no limit is taken to have, unless longer ones have come.
_LONG_REPLY = 16_384
#: What a chat template adds to a prompt.
_FRAMING = 16
#: From this many replies on, as many again of a batch are taken to be much like them.
_ENOUGH_SEEN = 20
#: The kinds of request that make no other on their way.
_OF_A_MODEL = ("model", "likelihood")


class Budget:
    """Lets a request go only if those in flight leave something for it, however long they get.

    All amounts are shares of the limit, and where there are two, of the one that is nearer.
    """

    def __init__(self, limits: BudgetSpec, shards: int, tally: Tally) -> None:
        self._limits, self._shards, self._tally = limits, shards, tally
        #: By the id of each request in flight, what is kept for it.
        self._models: dict[int, float] = {}
        self._code: dict[int, float] = {}
        #: The same by ticket for those of a batch, until their replies are logged.
        self._in_batches: dict[str, float] = {}
        self._kept_for_batches = 0.0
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
    def reserving(self, call: Call, tariff: Tariff) -> Iterator[None]:
        """Wait for room. Raises Halt once a limit is spent."""
        request = call.request
        is_model = request.kind in _OF_A_MODEL
        # A model waits only for models, since the code that is in flight may be waiting for it.
        peers = [self._models] if is_model else [] if call.is_inner else [self._models, self._code]
        flight = self._models if is_model else self._code
        with self._room:
            self._room.wait_for(lambda: self._has_room(sum(map(len, peers))))
            try:
                self._halt_if_spent(request.role)
                may_wait = self._in_batches and call.trial.waiting is not None
                if may_wait and self._used() + self._kept_for_batches >= 1:
                    raise Deferred
            except Halt:
                self._room.notify_all()
                raise
            flight[id(request)] = (
                self._most(request, tariff) if is_model else self._dearest(request.role, 2)
            )
        try:
            yield
        finally:
            with self._room:
                del flight[id(request)]
                self._room.notify_all()

    def sets_aside(self, request: Request, tariff: Tariff, *, is_sent: bool) -> bool:
        """Keep room for a request of a batch. If there is none yet, it waits for a later one."""
        with self._room:
            most, ticket = self._most(request, tariff, in_batch=True), str(request.ticket)
            if ticket in self._in_batches:
                return True
            if is_sent or self._used() + self._kept() + most <= 1:
                self._in_batches[ticket] = most
                self._kept_for_batches += most
            elif not self._kept():
                raise Halt(
                    f"{self._nearer_limit()} has too little left for another batch. Resume with a "
                    "higher budget, or set model.params.max_tokens in a new run so that less is "
                    "reserved for each reply."
                )
            return ticket in self._in_batches

    def release(self, ticket: str) -> None:
        with self._room:
            self._kept_for_batches -= self._in_batches.pop(ticket, 0)
            self._kept_for_batches *= bool(self._in_batches)

    def _has_room(self, in_flight: int) -> bool:
        """It widens slowly, since the first replies may be no guide to the rest."""
        billed = sum(spend.billed for spend in list(self._tally.spend.values()))
        return not in_flight or (in_flight <= billed // 2 and self._used() + self._kept() < 1)

    def _halt_if_spent(self, role: str) -> None:
        # Each shard could pass its part by a request, so it stops one short.
        if self._used() + self._dearest(role, self._shards > 1) >= 1 + 1e-9 * (self._shards > 1):
            raise Halt(f"{self._nearer_limit()} is spent. Resume with a higher budget to continue.")

    def _most(self, request: Request, tariff: Tariff, *, in_batch: bool = False) -> float:
        """What a model's reply could cost."""
        params, seen = request.params, self._tally.spend.get(request.role) or Spend()
        limit = next((params[name] for name in TOKEN_LIMITS if type(params.get(name)) is int), None)
        if limit is not None:
            wrote = max(limit * params.get("n", 1), seen.most_written)
        elif in_batch and seen.billed >= _ENOUGH_SEEN and len(self._in_batches) < seen.billed:
            wrote = 2 * seen.most_written
        else:
            wrote = max(_LONG_REPLY * params.get("n", 1), 2 * seen.most_written)
        read = 3 * tokens_in([request.prompt, params.get("tools")]) // 2 + _FRAMING
        usage = {"prompt_tokens": read, "completion_tokens": wrote}
        share = self._share(tariff.cost({"usage": usage, "batch": in_batch}) or 0, read + wrote)
        return max(share, self._dearest(request.role, 1))

    def _dearest(self, role: str, times: int) -> float:
        seen = self._tally.spend.get(role) or Spend()
        return times * self._share(seen.dearest, seen.most_tokens)

    def _kept(self) -> float:
        return sum(self._models.values()) + sum(self._code.values()) + self._kept_for_batches

    def _used(self) -> float:
        return self._share(self._tally.known_cost, self._tally.tokens)

    def _share(self, usd: float, tokens: int) -> float:
        return max(self._shares(usd, tokens).values())

    def _shares(self, usd: float, tokens: int) -> dict[str, float]:
        amounts = {"usd": usd, "tokens": tokens}
        return {name: amounts[name] * self._shards / limit for name, limit in self._limits if limit}

    def _nearer_limit(self) -> str:
        shares = self._shares(self._tally.known_cost, self._tally.tokens)
        name = max(shares, key=shares.__getitem__)
        return f"budget.{name}={getattr(self._limits, name):.12g}"
