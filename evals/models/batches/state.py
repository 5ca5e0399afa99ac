"""How far a batch is, in the same words for every provider."""

from collections.abc import Sequence
from typing import NamedTuple

#: OpenAI's and Azure's code for an account that has too many tokens queued.
QUEUE_IS_FULL = "token_limit_exceeded"


class State(NamedTuple):
    """What a provider says of one batch."""

    #: As OpenAI spells it.
    status: str
    #: How many of its requests are over.
    done: int = 0
    #: The paths of its results, and how many lines they have at least.
    files: Sequence[str] = ()
    results: int = 0
    #: Why it failed.
    refusal: str = ""
    is_queue_full: bool = False

    @property
    def has_ended(self) -> bool:
        return self.status in ("completed", "expired", "cancelled", "failed")
