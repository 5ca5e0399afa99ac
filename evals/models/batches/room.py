"""What to do when a provider's queue is full: wait for others' batches, or send smaller ones."""

import math
import re
import time
from collections.abc import Awaitable, Callable

from evals.store.batches import BatchRecord

_FIRST_WAIT, _LONGEST_WAIT = 0.5, 900.0
#: OpenAI says "Limit: 2,000,000 enqueued tokens", and Azure "the configured limit of 30K".
_LIMIT = re.compile(r"limit(?::| of) (\d[\d,]*(?:\.\d+)?) ?([KMB]?)\b", re.IGNORECASE)
_UNITS = {"": 1, "K": 10**3, "M": 10**6, "B": 10**9}
#: A token is taken to have four bytes, and has at least one.
_WORST_ESTIMATE = 4


class Room:
    """How many requests the next round may have, and when it may start."""

    def __init__(self) -> None:
        self.requests = math.inf
        self._wait, self._until = _FIRST_WAIT, -math.inf

    @property
    def is_awaited(self) -> bool:
        return time.monotonic() < self._until

    def accepted(self) -> None:
        """A refusal costs minutes and a round may cost a day, so the next asks for everything."""
        self.requests, self._wait = math.inf, _FIRST_WAIT

    async def refused(
        self, record: BatchRecord, said: str, is_busy: Callable[[], Awaitable[bool]]
    ) -> bool:
        """False if neither a wait nor a smaller batch can help."""
        size, tokens, limit = len(record.tickets), record.tokens, _limit_in(said)
        if limit and tokens > limit:
            self.requests = max(1, int(0.9 * size * limit / tokens))
            return size > 1
        may_be_too_large = size > 1 and (not limit or _WORST_ESTIMATE * tokens > limit)
        if may_be_too_large and not await is_busy():
            self.requests = size // 2
        self._until = time.monotonic() + self._wait
        self._wait = min(_LONGEST_WAIT, 2 * self._wait)
        return True


def _limit_in(said: str) -> float | None:
    found = _LIMIT.search(said) if "token" in said else None
    return float(found[1].replace(",", "")) * _UNITS[found[2].upper()] if found else None
