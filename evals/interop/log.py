"""What a reader gives `Results`."""

from collections.abc import Iterator, Sequence
from typing import Protocol

from evals.core import JsonObject
from evals.store.events import Line

INSPECT, LM_EVAL, OPENAI_EVALS = "Inspect", "lm-eval", "openai/evals"
#: What is raised where a log has another shape than its reader expects.
SIGNS_OF_DAMAGE = (LookupError, TypeError, AttributeError, ValueError)


class ForeignLog(Protocol):
    """Another tool's log, in our shape."""

    @property
    def tool(self) -> str: ...

    @property
    def spec(self) -> JsonObject:
        """As on the first line of a log of ours."""

    @property
    def filters(self) -> Sequence[str]:
        """The ways in which it scored each reply, if it names them. The first is the one read."""

    def use_common_name(self) -> None:
        """Call the primary score `accuracy`, if it is one and has another name."""

    def lines(self) -> Iterator[Line]:
        """Each sample's events, with an outcome after them."""
