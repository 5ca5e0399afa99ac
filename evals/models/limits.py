"""How many requests go out at once, and how fast."""

import asyncio
import contextlib
import math
import statistics
import time
from collections import deque
from typing import Literal

from evals.engine.run_state import AUTO_START

AUTO_CEILING = 128

AttemptResult = Literal["answered", "refused", "timed_out", "failed"]


class Pace:
    """Spaces requests out once a server refuses some, to just above the rate that it accepts.

    Fewer requests at once is not enough: against a quick server, even one at a time is too fast.
    """

    def __init__(self, cap: float) -> None:
        self._cap = self.rate = cap
        self._next_start = self._since = time.monotonic()
        self._accepted = self._refused = 0
        self._growth = 1.1
        self._before_cut: tuple[float, float] | None = None

    def delay(self) -> float:
        now = time.monotonic()
        start = max(now, self._next_start)
        self._next_start = start + 1 / self.rate
        return start - now

    def observe(self, refused: bool) -> None:
        self._refused += refused
        self._accepted += not refused
        now = time.monotonic()
        span = now - self._since
        enough = not self._refused or self._accepted >= (20 if span < 15 else 1)
        if span >= 1 and enough:
            self._review(self._accepted / span)
            self._since, self._accepted, self._refused = now, 0, 0

    def _review(self, accepted: float) -> None:
        before, self._before_cut = self._before_cut, None
        if not self._refused:
            self.rate *= self._growth
            self._growth = min(2.0, self._growth**2)
        elif before and accepted < 0.85 * before[1]:
            # Slowing down only lost answers, so these refusals are not about the rate.
            self.rate = before[0]
        else:
            self._before_cut = self.rate, accepted
            self.rate, self._growth = 1.1 * accepted, 1.1
        self.rate = min(self.rate, self._cap)


class Throttle:
    """Admits requests up to a limit, which it lowers under overload and raises again."""

    def __init__(
        self, concurrency: int | Literal["auto"], per_minute: float | None, most: int | None = None
    ) -> None:
        """`most` is as many connections as the system allows."""
        self._auto = concurrency == "auto"
        self.ceiling = min(AUTO_CEILING if concurrency == "auto" else concurrency, most or 2**31)
        self.limit = min(AUTO_START, self.ceiling) if self._auto else self.ceiling
        self._pace = Pace(per_minute / 60 if per_minute else math.inf)
        self._in_flight = 0
        self._waiting: deque[asyncio.Future[None]] = deque()
        self._closed = asyncio.Event()
        # A round is the requests that started under the present limit.
        self._round_began = self._last_cut = -math.inf
        self._latencies: list[float] = []
        self._was_full = self._was_cut = False
        self._usual_latency = math.inf

    @property
    def closed(self) -> bool:
        return self._closed.is_set()

    def close(self) -> None:
        self._closed.set()
        self._admit()

    async def sleep(self, seconds: float) -> None:
        """Ends early if the throttle closes."""
        if seconds > 0:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._closed.wait(), seconds)

    async def enter(self) -> float:
        """Wait for a turn, and return the time at which it came."""
        if self._in_flight >= self.limit and not self.closed:
            self._waiting.append(turn := asyncio.get_running_loop().create_future())
            await turn
        else:
            self._in_flight += 1
        self._was_full |= self._in_flight >= self.limit
        await self.sleep(self._pace.delay())
        return time.monotonic()

    def leave(self, started: float, result: AttemptResult) -> None:
        now = time.monotonic()
        self._in_flight -= 1
        self._pace.observe(refused=result == "refused")
        if result == "refused" or (result == "timed_out" and self._auto):
            # One overload refuses many requests; it counts once.
            if started > self._last_cut and now - self._last_cut > 0.5:
                self._last_cut, self._was_cut = now, True
                self.limit = max(1, int(self.limit * 0.75))
            self._begin_round(now)
        elif result == "answered" and started >= self._round_began:
            self._latencies.append(now - started)
            if len(self._latencies) >= max(self.limit, AUTO_START):
                self._review(statistics.median(self._latencies))
                self._begin_round(now)
        self._admit()

    def _review(self, latency: float) -> None:
        """A server that queues, rather than refuses, shows its limit as rising latency."""
        low = self.limit <= AUTO_START
        self._usual_latency = latency if low else min(latency, self._usual_latency)
        slowdown = latency / (self._usual_latency + 0.002) if self._auto else 1
        if slowdown > 1.6:
            self.limit = max(min(AUTO_START, self.ceiling), int(self.limit * 0.75))
            self._was_cut = True
        elif slowdown < 1.25 and self._was_full:
            grown = self.limit * (1.1 if self._was_cut else 1.5)
            self.limit = min(self.ceiling, math.ceil(grown))

    def _begin_round(self, now: float) -> None:
        self._round_began, self._latencies, self._was_full = now, [], bool(self._waiting)

    def _admit(self) -> None:
        while self._waiting and (self._in_flight < self.limit or self.closed):
            if not (turn := self._waiting.popleft()).done():
                self._in_flight += 1
                turn.set_result(None)
