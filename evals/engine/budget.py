"""Stopping at a budget, with room kept for what is in flight."""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress

from evals.core import TOKEN_LIMITS, Halt, JsonObject, Request, Tariff
from evals.core.spec import BudgetSpec
from evals.engine.rounds import Rounds
from evals.engine.trial import Call
from evals.prompt.size import tokens_in
from evals.store.ledger import Account, Ledger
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
_SECONDS_BETWEEN_READS = 0.05


class Budget:
    """Lets a request go only if those in flight leave something for it, however long they get.

    All amounts are shares of the limit, and where there are two, of the one that is nearer.
    """

    def __init__(
        self, limits: BudgetSpec, tally: Tally, ledger: Ledger | None, rounds: Rounds
    ) -> None:
        """With a `ledger`, the limits are for all the jobs and shards of the command together."""
        self._limits, self._tally, self._ledger = limits, tally, ledger
        self._rounds = rounds
        #: What the rest of them had spent and kept, when the ledger was last read.
        self._others, self._read_at = Account(), -math.inf
        #: For each call in flight, what is kept for it.
        self._models: dict[Call, float] = {}
        self._code: dict[Call, float] = {}
        #: The same by ticket for those of a batch, until their replies are logged.
        self._in_batches: dict[str, float] = {}
        self._kept_for_batches = 0.0
        self._changed = asyncio.Event()

    def lacks(self, data: JsonObject) -> str | None:
        """Why a `sampling` event cannot be counted against each limit, if it cannot."""
        counts = token_counts(data["usage"])
        if self._limits.usd and data["cost_usd"] is None and "completion_tokens" in counts:
            return "has no known price"
        uncounted = self._limits.tokens and "total_tokens" not in counts
        unpriced = self._limits.usd and data["cost_usd"] is None
        return "reports no token usage" if uncounted or unpriced else None

    @asynccontextmanager
    async def reserving(self, call: Call, tariff: Tariff) -> AsyncIterator[None]:
        """Wait for room. Raises Halt once a limit is spent."""
        flight = self._models if call.request.kind in _OF_A_MODEL else self._code
        while not self._admits(call, flight, tariff):
            await (self._rounds.next(call.trial) if self._is_kept_for_batches() else self._change())
        try:
            yield
        finally:
            with self._in_step():
                del flight[call]
            self.wake()

    def wake(self) -> None:
        """Have the requests that wait look again."""
        self._changed.set()
        self._changed.clear()

    async def _change(self) -> None:
        """Another process can wake nobody here, so the wait is short."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_SECONDS_BETWEEN_READS):
                await self._changed.wait()

    def _admits(self, call: Call, flight: dict[Call, float], tariff: Tariff) -> bool:
        """If it does, the request is in flight."""
        is_recent = time.monotonic() < self._read_at + _SECONDS_BETWEEN_READS
        if is_recent and not self._has_room(call):
            return False
        with self._in_step():
            if not self._has_room(call):
                return False
            if self._used() >= 1:
                raise Halt(
                    f"{self._nearer_limit()} is spent. Resume with a higher budget to continue."
                )
            if self._is_kept_for_batches():
                return False
            request, is_model = call.request, flight is self._models
            flight[call] = (
                self._most(request, tariff) if is_model else self._dearest(request.role, 2)
            )
            return True

    def _is_kept_for_batches(self) -> bool:
        return bool(self._in_batches) and self._used() + self._kept_for_batches >= 1

    async def sets_aside(self, call: Call, tariff: Tariff, *, is_sent: bool) -> bool:
        """Keep room for a request of a batch. If there is none yet, it waits for a later one."""
        while call.ticket not in self._in_batches:
            with self._in_step():
                most = self._most(call.request, tariff, in_batch=True)
                if is_sent or self._used() + self._all().kept + most <= 1:
                    self._in_batches[call.ticket] = most
                    self._kept_for_batches += most
                    break
            if self._in_batches or self._models:
                return False
            if not (self._others.models or self._others.code):
                raise Halt(
                    f"{self._nearer_limit()} has too little left for another batch. Resume "
                    "with a higher budget, or set model.params.max_tokens in a new run so that "
                    "less is reserved for each reply."
                )
            await self._change()
        return True

    def release(self, ticket: str) -> None:
        with self._in_step():
            self._kept_for_batches -= self._in_batches.pop(ticket, 0)
            if not self._in_batches:
                self._kept_for_batches = 0

    @contextmanager
    def _in_step(self) -> Iterator[None]:
        """Learn what the other jobs have done, and then tell them what this one has."""
        if not self._ledger:
            yield
            return
        with self._ledger.opened():
            self._others, self._read_at = self._ledger.others(), time.monotonic()
            yield
            # To another job, a batch is a request that it has to wait for.
            own = self._own()
            self._ledger.enter(own._replace(models=own.models + bool(self._in_batches)))

    def _own(self) -> Account:
        # Code that waits for a batch or for another sample spends nothing meanwhile.
        code = [kept for call, kept in self._code.items() if not call.trial.is_aside]
        kept = sum(self._models.values()) + sum(code) + self._kept_for_batches
        spent = Account.of(self._tally)
        return spent._replace(models=len(self._models), code=len(code), kept=kept)

    def _all(self) -> Account:
        return Account.total([self._own(), self._others])

    def _has_room(self, call: Call) -> bool:
        """It widens slowly, since the first replies may be no guide to the rest."""
        now = self._all()
        # A model waits only for models, since the code that is in flight may be waiting for it.
        is_model = call.request.kind in _OF_A_MODEL
        in_flight = now.models if is_model else 0 if call.is_inner else now.models + now.code
        return not in_flight or (
            in_flight <= now.billed // 2 and self._share(now.usd, now.tokens) + now.kept < 1
        )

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

    def _used(self) -> float:
        return self._share(*self._all()[:2])

    def _share(self, usd: float, tokens: float) -> float:
        return max(self._shares(usd, tokens).values())

    def _shares(self, usd: float, tokens: float) -> dict[str, float]:
        amounts = {"usd": usd, "tokens": tokens}
        return {name: amounts[name] / limit for name, limit in self._limits if limit}

    def _nearer_limit(self) -> str:
        shares = self._shares(*self._all()[:2])
        name = max(shares, key=shares.__getitem__)
        return f"budget.{name}={getattr(self._limits, name):.12g}"
