"""One sample while it runs, and the calls that it makes."""

from __future__ import annotations

import asyncio
import functools
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from evals.core import JsonObject, Reply, Request, SampleKey
from evals.store.events import Line
from evals.store.log import EventLog
from evals.store.masking import Masker
from evals.util import jsonio
from evals.util.event_loop import Inbox, in_thread_if_long


class CallId(NamedTuple):
    """A request's identity, under the names of the log's fields."""

    role: str
    #: The kind, and a digest of the name and the prompt.
    call: str
    params_hash: str | None = None
    variant: str | None = None


@dataclass(eq=False, slots=True)
class Trial:
    """One repeat of one sample, while it runs."""

    log: EventLog
    key: SampleKey
    row_hash: str | None = None
    sample: object = None
    #: Events that wait to be written with the outcome, so that a log never has half a sample.
    pending_events: list[Line] | None = None
    #: True if the log has this trial's outcome already, and it runs only for what it returns.
    finished: bool = False
    #: True if it can start again, should the log turn out to have only half of its episode.
    can_restart: bool = False
    paused: bool = False
    inexact_replay: bool = False
    #: True while it counts among the samples that are at work, and while it waits apart from them.
    has_place: bool = False
    is_aside: bool = False
    #: How often each request has been made.
    asked: dict[CallId, int] = field(default_factory=dict)
    #: Requests that failed. They fail the sample even if the eval catches the exception.
    failures: dict[CallId | None, BaseException] = field(default_factory=dict)
    masker: Masker = field(default_factory=Masker)
    truncated: bool = False
    #: The limit of turns, time or tokens that kept the system under test from answering.
    over_limit: str | None = None
    #: Logged calls that are still to be replayed: under None its own log's, else a rescore's.
    unreplayed: dict[CallId | None, list[Line]] = field(default_factory=dict)
    #: The roles that keep state, and have missed a request because the log answered it.
    behind: frozenset[str] = frozenset()
    #: Those that have been used, each with its role.
    cache_keys: set[tuple[str, str]] = field(default_factory=set)
    #: What agents and back ends keep for this trial alone, by the id of its owner.
    memory: dict[int, object] = field(default_factory=dict)
    #: Each closes something that was opened for this trial.
    closers: list[Callable[[], Awaitable[object]]] = field(default_factory=list)
    #: The same, for what its checks may still need.
    last_closers: list[Callable[[], Awaitable[object]]] = field(default_factory=list)
    #: How the eval will read an answer in a reply, if it has said. A vote counts those answers.
    read_answer: Callable[[str], object | None] | None = None
    #: While a task waits for an answer, each reply of the model under test and its tools.
    replies: list[Reply] | None = None
    #: Where in the log's file its paid events start.
    offsets: list[int] = field(default_factory=list)
    #: The thread that a user's code has for this trial, once it has needed one.
    thread: Inbox | None = None
    _committing: asyncio.Lock = field(default_factory=asyncio.Lock)

    @property
    def why_unanswered(self) -> str | None:
        return self.over_limit and f"No answer within {self.over_limit}."

    def lines(self, events: list[Line]) -> list[Line]:
        return self.log.stamped(self.key, self.row_hash, events)

    async def commit(self, events: list[Line]) -> int:
        """Returns where in the log's file they start."""
        # A prompt may go on from the last, so no call of this trial may overtake another.
        async with self._committing:
            lines, prompts, saved = self.lines(events), self.log.prompts, []
            for line in map(prompts.shortened, lines) if prompts else lines:
                if self.masker.is_clean(text := jsonio.dumps(line)):
                    saved.append((line, text))
                else:
                    saved.append(await in_thread_if_long(len(text), self.masker.masked, text))
            return self.log.commit(lines, saved)

    def record(self, event: Line) -> None:
        if self.paused:
            return
        if self.pending_events is None:
            lines = self.lines([event])
            self.log.commit(lines, list(map(self.masker.saved, lines)))
        else:
            self.pending_events.append(event)

    async def end_episode(self) -> None:
        while self.closers:
            await self.closers.pop()()

    async def close(self) -> None:
        self.closers[:0], self.last_closers = self.last_closers, []
        await self.end_episode()

    def run_into(self, limit: str, outer: Call | None) -> None:
        """The calls that are under way are logged with it, so that their replay has it too."""
        self.over_limit = self.over_limit or limit
        for call in (*outer.outer, outer) if outer else ():
            call.over_limit = call.over_limit or limit

    def count(self, identity: CallId) -> tuple[int, int]:
        """How often it was asked before: with these parameters, and with any."""
        prompt = CallId(identity.role, identity.call)
        nth, nth_of_prompt = self.asked.get(identity, 0), self.asked.get(prompt, 0)
        self.asked[identity], self.asked[prompt] = nth + 1, nth_of_prompt + 1
        return nth, nth_of_prompt


class Call:
    """A request as one of its trial's calls."""

    def __init__(self, request: Request, trial: Trial, outer: Call | None) -> None:
        self.request, self.trial = request, trial
        subject = request.prompt if request.name is None else [request.name, request.prompt]
        name = f"{request.kind}:{jsonio.digest(subject)}"
        self.id = CallId(request.role, name, jsonio.digest(request.params), request.variant)
        self.nth, self.nth_of_prompt = trial.count(self.id)
        #: The calls that this one is made on the way to, and those made on the way to this one.
        self.outer: list[Call] = [*outer.outer, outer] if outer and outer.trial is trial else []
        self.inner: list[CallId] = []
        self.failed: list[CallId] = []
        self.inner_costs: list[float | None] = []
        #: For each call made directly from this one: how long it took here, and at its back end.
        self.inner_times: list[tuple[float, float | None]] = []
        #: The event of an earlier try at it, if it is run again only for what it remembers.
        self.logged: JsonObject | None = None
        self.truncated = False
        self.over_limit: str | None = None
        #: True if other code, which is in flight itself, waits for it.
        self.is_inner = outer is not None
        #: The data of the `sampling` events that a user's code recorded while it answered.
        self.recorded: list[JsonObject] | None = None

    @property
    def given(self) -> object:
        """Where a secret that its logged reply has may be found again."""
        return [self.request.prompt, self.trial.sample]

    @functools.cached_property
    def ticket(self) -> str:
        """What names it in a batch. The records of batches hold these: never change it."""
        return jsonio.digest([self.trial.key, self.id, self.nth], 32)
