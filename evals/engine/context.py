"""The state of the run in progress. Evals and models find it through a context variable."""

from __future__ import annotations

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from evals.core.errors import Halt
from evals.core.spec import CommonArgs
from evals.engine.budget import Budget
from evals.engine.replay import Replay, SavedReplies
from evals.record.base import DummyRecorder, RecorderBase
from evals.store.cache import Cache

logger = logging.getLogger("evals")

AUTO_START = 10
AUTO_CEILING = 128


class Participant(Protocol):
    """A model, as the sample loop sees it."""

    def width(self) -> int:
        """How many samples it could serve at once right now."""

    def stop(self, abandon: bool) -> None:
        """Send nothing more; with `abandon`, give up what is in flight too."""


@dataclass(eq=False)
class RunContext:
    recorder: RecorderBase = field(default_factory=lambda: DummyRecorder(log=False))
    args: CommonArgs = field(default_factory=lambda: CommonArgs(text_role="system"))
    max_samples: int | None = None
    repeats: int = 1
    concurrency: int | Literal["auto"] = "auto"
    tolerate_errors: float = 0.0
    #: This job's number, and how many there are.
    shard: tuple[int, int] = (0, 1)
    #: How many jobs share the rate limit at the same time.
    peers: int = 1
    #: The run ends with its first sample loop: a shard cannot know what the others found.
    is_shard: bool = False
    #: The first sample loop runs only what the log has finished: the shards did the asking.
    is_merge: bool = False
    #: For a merge: why a shard did not finish. Later sample loops would build on a part.
    stopped_in_shard: str | None = None
    #: The run ends when the samples have been checked.
    check_only: bool = False
    #: Takes each request in place of the model, for `validate`.
    preview: Callable[[Any, dict[str, Any]], None] | None = None
    replay: Replay = field(default_factory=Replay)
    saved_replies: SavedReplies | None = None
    cache: Cache | None = None
    budget: Budget | None = None
    #: For each role, the request parameters that the eval's own args set.
    chosen_params: dict[str, set[str]] = field(default_factory=dict)
    on_progress: Callable[[RunContext], None] = lambda run: None

    participants: list[Participant] = field(default_factory=list)
    #: Closed when the run ends, however it ends.
    resources: ExitStack = field(default_factory=ExitStack)
    #: The column that holds the replies, if the model under test is `recorded`.
    reply_field: str | None = None
    loops: int = 0
    planned: int = 0
    halted: str | None = None
    interrupted: bool = False
    warnings: dict[str, str] = field(default_factory=dict)
    _lock: threading.RLock = field(default_factory=threading.RLock)

    def warn(self, message: str, topic: str | None = None) -> None:
        """Once for each topic, and kept for the report."""
        with self._lock:
            if (topic or message) not in self.warnings:
                self.warnings[topic or message] = message
                logger.warning(message)

    def halt(self, reason: str, *, interrupted: bool = False) -> None:
        with self._lock:
            self.halted = self.halted or reason
            self.interrupted |= interrupted
        for participant in self.participants:
            participant.stop(abandon=interrupted)

    def check(self) -> None:
        if self.halted:
            raise Halt(self.halted)

    def width(self) -> int:
        if self.concurrency != "auto":
            return self.concurrency
        return max((model.width() for model in self.participants), default=AUTO_START)

    def __deepcopy__(self, memo: Any) -> RunContext:
        return self


_RUN: ContextVar[RunContext | None] = ContextVar("run", default=None)
_ROLE: ContextVar[str] = ContextVar("role", default="helper")


def current_run() -> RunContext | None:
    return _RUN.get()


def current_role() -> str:
    """Whose usage a model counts as: model, judge, rivalN, or helper if an eval made it."""
    return _ROLE.get()


@contextmanager
def setting(variable: ContextVar[Any], value: Any) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


def in_run(run: RunContext) -> AbstractContextManager[None]:
    return setting(_RUN, run)


def in_role(role: str) -> AbstractContextManager[None]:
    return setting(_ROLE, role)
