"""How many calls of a user's own code are at work at once, and how fast they start."""

import asyncio
import contextlib
import math
from collections.abc import AsyncIterator

from evals.engine.run_state import AUTO_START, RunState
from evals.models.limits import Pace


class Slots:
    """A judge that can take many samples at once must not push them all on the application."""

    def __init__(self, run: RunState, per_minute: float | None) -> None:
        self._run, concurrency = run, run.options.concurrency
        self.width = AUTO_START if concurrency == "auto" else concurrency
        self._free = asyncio.Semaphore(self.width)
        self._pace = Pace(per_minute / 60 / run.options.part.peers if per_minute else math.inf)

    @contextlib.asynccontextmanager
    async def holding(self) -> AsyncIterator[None]:
        async with self._free:
            await asyncio.sleep(self._pace.delay())
            self._run.raise_if_halted()
            yield
