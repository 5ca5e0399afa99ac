"""How a job that only waits for its batches lets the other jobs of its sweep work."""

from dataclasses import dataclass
from typing import Literal


@dataclass
class Turn:
    """The job ends its own turn and asks for the next, and its sweep grants that."""

    state: Literal["working", "waiting", "ready"] = "working"
    #: How many jobs of the sweep are not over, and so have a part of what is left of its budget.
    sharers: int = 1
