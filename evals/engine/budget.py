"""Stopping at a budget, with room kept for what is in flight."""

import asyncio
import bisect
import itertools
import math
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress

from evals.core import TOKEN_LIMITS, Halt, JsonObject, Request, Tariff
from evals.core.spec import BudgetSpec
from evals.engine.rounds import Entry, Rounds
from evals.engine.trial import Call
from evals.prompt.size import tokens_in
from evals.store.ledger import Account, Ledger
from evals.store.tally import Spend, Tally
from evals.store.usage import token_counts

#: The tokens that a reply with no limit is taken to have, unless longer ones have come.
_LONG_REPLY = 16_384
#: What a chat template adds to a prompt.
_FRAMING = 16
#: No cap of the budget's on a reply in a batch is lower.
_LOWEST_CAP = 100
#: A few replies are a poor guide to a cap, and a round of replies that it cuts is money lost. So
#: until this many have come, a round has at most so many capped requests for each of them.
_ENOUGH_SEEN, _MOST_FOR_EACH = 100, 9
#: Once this much is spent, a round that cannot take every request is not worth its day.
_NEARLY_SPENT = 0.9
#: What is kept for each request of a batch, until a reply has told the model's price.
_UNPRICED = 0.05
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
        #: The other jobs' account, if it left no room for this round.
        self._crowded_out_by: Account | None = None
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
        kept = self._kept_for_batches + self._others.in_batches
        return kept > 0 and self._used() + kept >= 1

    def set_aside(self, sent: list[Entry], new: list[Entry], sharers: int) -> list[Entry]:
        """Keep room for a round, and return those of `new` that fit in it.

        A batch cannot be stopped halfway, so a reply that could take more than is kept for it gets
        a cap. Raises Halt if none fits, unless a batch or another job is still to give room back.
        """
        needs = [self._need(entry, self._lowest_cap(entry)) for entry in new]
        uncapped = [self._need(entry, None) for entry in new]
        spend = self._tally.spend
        seen = min(
            (spend[e.call.id.role].billed for e in new if e.call.id.role in spend), default=0
        )
        with self._in_step():
            self._keep_for({entry.call.ticket: self._need(entry, entry.cap) for entry in sent})
            now, left = self._all(), 1 - self._used()
            # Each job has its part, so that the batches of all can be out at once.
            room = min(left - now.kept - now.in_batches, max([left / sharers, *needs[:1]]))
            count = _how_many_fit(needs, room)
            if seen < _ENOUGH_SEEN:
                count = min(count, max(_MOST_FOR_EACH * seen, _how_many_fit(uncapped, room)))
            if left <= 1 - _NEARLY_SPENT and count < len(new):
                count = 0
            spare = room / (sum(needs[:count]) or math.ulp(1))
            for entry in new[:count]:
                cap = int(spare * self._lowest_cap(entry))
                entry.cap = cap if cap < self._longest_in_a_batch(entry) else None
            fitting = {entry.call.ticket: self._need(entry, entry.cap) for entry in new[:count]}
            self._keep_for(self._in_batches | fitting)
        is_stuck = not self._in_batches and (bool(new) or self._is_kept_for_batches())
        self._crowded_out_by = self._others if is_stuck else None
        if is_stuck and not (now.kept or now.in_batches):
            raise Halt(
                f"{self._nearer_limit()} has too little left for another batch. Resume "
                "with a higher budget, or set model.params.max_tokens in a new run so that "
                "less is reserved for each reply."
            )
        return new[:count]

    def _keep_for(self, needs: dict[str, float]) -> None:
        self._in_batches, self._kept_for_batches = needs, sum(needs.values())

    def awaits_other_jobs(self) -> bool:
        """True until those that left no room for this round have moved on."""
        with self._in_step():
            return any(self._others[3:]) and self._others == self._crowded_out_by

    def release(self, ticket: str) -> None:
        """The other jobs hear of it with the last, and until then count what was kept."""
        self._kept_for_batches -= self._in_batches.pop(ticket, 0)
        if not self._in_batches:
            with self._in_step():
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
            self._ledger.enter(self._own())

    def _own(self) -> Account:
        # Code that waits for a batch or for another sample spends nothing meanwhile.
        code = [kept for call, kept in self._code.items() if not call.trial.is_aside]
        return Account.of(self._tally)._replace(
            models=len(self._models),
            code=len(code),
            kept=sum(self._models.values()) + sum(code),
            in_batches=self._kept_for_batches,
        )

    def _all(self) -> Account:
        return Account.total([self._own(), self._others])

    def _has_room(self, call: Call) -> bool:
        """It widens slowly, since the first replies may be no guide to the rest."""
        now = self._all()
        # A model waits only for models, since the code that is in flight may be waiting for it.
        is_model = call.request.kind in _OF_A_MODEL
        in_flight = now.models if is_model else 0 if call.is_inner else now.models + now.code
        taken = self._share(now.usd, now.tokens) + now.kept + now.in_batches
        return not in_flight or (in_flight <= now.billed // 2 and taken < 1)

    def _most(self, request: Request, tariff: Tariff) -> float:
        """What a model's reply could cost."""
        usage = _usage(request, self._longest(request, _LONG_REPLY))
        share = self._share(tariff.cost({"usage": usage}) or 0, sum(usage.values()))
        return max(share, self._dearest(request.role, 1))

    def _lowest_cap(self, entry: Entry) -> int:
        """One that few replies would reach, going by the earlier ones."""
        seen, longest = self._tally.spend.get(entry.call.id.role), self._longest_in_a_batch(entry)
        if not (seen and seen.billed):
            return longest
        mean = (seen.usage["total_tokens"] - seen.usage["prompt_tokens"]) / seen.billed
        usual = math.ceil(min(4 * mean, 2 * seen.most_written))
        known = entry.backend.batches.tokens_needed(entry.call.ticket)
        return int(min(longest, max(usual, known, _LOWEST_CAP)))

    def _longest_in_a_batch(self, entry: Entry) -> int:
        window = entry.tariff and entry.tariff.context_window
        return self._longest(entry.call.request, min(_LONG_REPLY, window or _LONG_REPLY))

    def _need(self, entry: Entry, cap: int | None) -> float:
        """What a request of a batch could cost."""
        request, tariff = entry.call.request, entry.tariff
        if not tariff:
            return 0
        seen = self._tally.spend.get(request.role) or Spend()
        usage = _usage(request, cap or self._longest_in_a_batch(entry))
        cost = tariff.cost({"usage": usage, "batch": True})
        share = self._share(cost or 0, sum(usage.values()))
        if cost is None and self._limits.usd:
            return max(share, self._dearest(request.role, 2) or _UNPRICED)
        # The estimate of its prompt may be too low.
        usual = self._share(seen.known_cost, seen.usage["total_tokens"]) / (seen.billed or 1)
        return max(share, usual)

    def _longest(self, request: Request, without_limit: int) -> int:
        """How many tokens its reply could have."""
        params, seen = request.params, self._tally.spend.get(request.role) or Spend()
        limit = next((params[name] for name in TOKEN_LIMITS if type(params.get(name)) is int), None)
        if limit is None:
            return int(max(without_limit * params.get("n", 1), 2 * seen.most_written))
        return int(max(limit * params.get("n", 1), seen.most_written))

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


def _usage(request: Request, wrote: int) -> dict[str, int]:
    read = 3 * tokens_in([request.prompt, request.params.get("tools")]) // 2 + _FRAMING
    return {"prompt_tokens": read, "completion_tokens": wrote}


def _how_many_fit(needs: list[float], room: float) -> int:
    return bisect.bisect_right(list(itertools.accumulate(needs)), room)
