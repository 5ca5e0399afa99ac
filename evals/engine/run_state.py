"""A run in progress: what was decided before it began, and the little that changes."""

from __future__ import annotations

import asyncio
import logging
import threading
from collections.abc import Awaitable, Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypeVar

from evals.core import Backend, Halt, Reply, Request, RowBackend, SampleKey, Tariff, is_under_test
from evals.core.model_spec import ModelSpec
from evals.core.provenance import Draw
from evals.core.spec import CommonArgs
from evals.data.samples import is_blank
from evals.data.tables import column_key
from evals.engine.budget import Budget
from evals.engine.replay import Replay, SavedReplies
from evals.engine.rounds import Places, Rounds
from evals.engine.trial import Call, Trial
from evals.engine.turn import Turn
from evals.store.cache import Cache
from evals.store.log import EventLog
from evals.util import jsonio, redaction
from evals.util.event_loop import on_loop
from evals.util.user_code import Functions

if TYPE_CHECKING:
    from evals.environments.base import EnvironmentFactory

logger = logging.getLogger("evals")

AUTO_START = 10
T = TypeVar("T")


@dataclass(frozen=True)
class Part:
    """Which part of a run's work this process does."""

    #: `validate` ends before the first request, and `preview` goes on with empty replies. A
    #: `shard` ends with the first sample loop, which a `merge` then runs from the shards' logs.
    stage: Literal["whole", "validate", "preview", "shard", "merge"] = "whole"
    shard: int = 0
    shards: int = 1
    #: How many shards share the rate limit at the same time.
    peers: int = 1
    #: For a merge: why a shard did not finish. Later sample loops would build on a part.
    stopped: str | None = None
    #: Where the jobs and shards of the command keep count of their one budget.
    ledger: Path | None = None


@dataclass(frozen=True)
class RunOptions:
    """The settings that the engine reads. The defaults are for an eval that has no runner."""

    args: CommonArgs = field(default_factory=lambda: CommonArgs(text_role="system"))
    max_samples: int | None = None
    repeats: int = 1
    concurrency: int | Literal["auto"] = "auto"
    tolerate_errors: float = 0.0
    #: For each role, the settings that a user's solver in that role is priced and cached by.
    models: Mapping[str, ModelSpec] = field(default_factory=dict)
    is_rescore: bool = False
    part: Part = Part()
    functions: Functions = field(default_factory=dict)
    #: How many requests of each model the limit on open files leaves room for.
    most_at_once: int | None = None
    has_budget: bool = False
    #: By address, why no request with a key may go there.
    withheld: Mapping[str | None, str] = field(default_factory=dict)
    trace: str | None = None
    draw: Draw | None = None


@dataclass
class Guards:
    """What `perform` consults before it pays."""

    #: Takes each request in place of its back end.
    preview: Callable[[Request, Backend, Tariff | None, Trial], Reply] | None = None
    replay: Replay = field(default_factory=Replay)
    saved_replies: SavedReplies | None = None
    cache: Cache | None = None
    budget: Budget | None = None

    @property
    def has_strays(self) -> bool:
        """True if a log may hold, under no sample, the replies to a sample's own threads."""
        return self.replay.has_strays or bool(self.saved_replies and self.saved_replies.has_strays)


class Participant(Protocol):
    """A model, as the engine sees it."""

    role: str
    backend: Backend


class RunState:
    """What the samples of a run share."""

    def __init__(self, options: RunOptions | None = None, log: EventLog | None = None) -> None:
        self.options, self.log, self.guards = options or RunOptions(), log or EventLog(), Guards()
        self.places, self.rounds = Places(self), Rounds(self)
        self.participants: list[Participant] = []
        #: Where each sample's environment comes from, if the config names one.
        self.environment: EnvironmentFactory | None = None
        #: For each role, the request parameters that the eval's own args set.
        self.chosen_params: dict[str, frozenset[str]] = {}
        #: The fields of a row that say how to grade it, which a rescore may change.
        self.grading_fields = {"ideal"}
        #: Closed when the run ends, however it ends.
        self.resources = ExitStack()
        #: For each sample loop so far, how many trials it has.
        self.loops: list[int] = []
        self.running: set[Trial] = set()
        #: The calls of users' code that are under way, the innermost last.
        self.open_calls: list[Call] = []
        #: The roles whose solvers pay through models: an eval's own, and those that hold one.
        self.roles_with_models = {"helper"}
        #: Stands for whatever the eval does outside its sample loops.
        self.outside = Trial(self.log, SampleKey(None))
        self.on_progress: Callable[[RunState], None] = lambda run: None
        #: Takes the sample loop, and advances it for as long as more samples are wanted.
        self.pace: Callable[[Any], None] | None = None
        #: Set if it runs side by side with other jobs.
        self.turn: Turn | None = None
        #: Slow loading that will be needed later, to do while the first replies are awaited.
        self.chores: list[Callable[[], object]] = []
        #: As when a person answers, samples go one at a time.
        self.is_serial = self.options.part.stage == "preview"
        self.interrupted = False
        self.halted: str | None = None
        self.resume_with: list[str] | None = []
        self.warnings: dict[str, str] = {}
        self._lock = threading.RLock()
        self._tasks: set[asyncio.Task[Any]] = set()

    @property
    def planned(self) -> int:
        return sum(self.loops)

    def row_backends(self, *, under_test: bool = False) -> list[RowBackend]:
        models = (each for each in self.participants if is_under_test(each.role) or not under_test)
        return [each.backend for each in models if isinstance(each.backend, RowBackend)]

    @property
    def reply_field(self) -> str | None:
        """The column that holds the replies, if the model under test is `recorded`."""
        fields = (backend.reply_field for backend in self.row_backends(under_test=True))
        return next(filter(None, fields), None)

    def digest_of_given(self, sample: object) -> str:
        """Of a row as a user's code depends on it.

        A rescore may change how a row is graded, and the prompt stands for what it asks.
        """
        if not isinstance(sample, dict):
            return jsonio.digest(sample)
        apart = self.grading_fields | {"input", "turns"}
        fields = {column_key(name): value for name, value in sample.items() if not is_blank(value)}
        return jsonio.digest({k: v for k, v in fields.items() if k not in apart})

    def width(self) -> int:
        """How many samples should be running now."""
        if (fixed := 1 if self.is_serial else self.options.concurrency) != "auto":
            return min(fixed, self.options.most_at_once or fixed)
        widths = (model.backend.width() for model in self.participants)
        return max(filter(None, widths), default=AUTO_START)

    def warn(self, message: str, topic: str | None = None) -> None:
        with self._lock:
            if (topic or message) not in self.warnings:
                self.warnings[topic or message] = shown = redaction.scrub(message)
                logger.warning(shown)

    def halt(self, reason: str | Halt, *, interrupted: bool = False) -> None:
        with self._lock:
            if isinstance(reason, Halt) and not self.halted:
                self.resume_with = reason.resume_with
            self.halted = self.halted or str(reason)
            self.interrupted |= interrupted
        for model in self.participants:
            model.backend.stop(abandon=interrupted)
        if interrupted:
            on_loop(lambda: [task.cancel() for task in self._tasks if not task.cancelling()])

    async def interruptible(self, work: Awaitable[T]) -> T:
        """Ctrl-C ends it with Halt, whatever it waits for."""
        task = asyncio.current_task()
        assert task
        self._tasks.add(task)
        try:
            return await work
        except asyncio.CancelledError:
            raise Halt("Interrupted.") from None
        finally:
            self._tasks.discard(task)

    def raise_if_halted(self) -> None:
        if self.halted:
            raise Halt(self.halted)
