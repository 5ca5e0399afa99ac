"""One sample while it runs, and the calls that it makes."""

from __future__ import annotations

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from evals.core import Backend, Batches, JsonObject, Reply, Request, SampleKey, Tariff
from evals.store.events import Line
from evals.store.log import EventLog
from evals.store.masking import Masker
from evals.util import jsonio

#: An eval may ask from several threads within one sample.
bookkeeping = threading.Lock()


class CallId(NamedTuple):
    """A request's identity, under the names of the log's fields."""

    role: str
    #: The kind, and a digest of the name and the prompt.
    call: str
    params_hash: str | None = None
    variant: str | None = None


class Waiting(NamedTuple):
    """A request whose reply is to come from a batch."""

    request: Request
    batches: Batches
    tariff: Tariff | None
    backend: Backend


@dataclass(eq=False)
class Trial:
    """One repeat of one sample, while it runs."""

    log: EventLog
    key: SampleKey
    row_hash: str | None = None
    sample: object = None
    #: Events that wait to be written with the outcome, so that a log never has half a sample.
    held: list[Line] | None = None
    #: True if the log has this trial's outcome already, and it runs only for what it returns.
    finished: bool = False
    paused: bool = False
    inexact_replay: bool = False
    #: How often each request has been made.
    asked: dict[CallId, int] = field(default_factory=dict)
    #: Requests that failed. They fail the sample even if the eval catches the exception.
    failures: dict[CallId | None, BaseException] = field(default_factory=dict)
    masker: Masker = field(default_factory=Masker)
    truncated: bool = False
    #: The limit of turns, time or tokens that kept the system under test from answering.
    over_limit: str | None = None
    #: True if its conversation with a service has begun anew, so that no logged turn is of it.
    is_restarted: bool = False
    #: Logged calls that are still to be replayed: under None its own log's, else a rescore's.
    unreplayed: dict[CallId | None, list[Line]] = field(default_factory=dict)
    #: Those that have been used, each with its role.
    cache_keys: set[tuple[str, str]] = field(default_factory=set)
    #: What solvers keep for this trial alone, by the id of its owner.
    memory: dict[int, object] = field(default_factory=dict)
    #: How the eval will read an answer in a reply, if it has said. A vote counts those answers.
    read_answer: Callable[[str], object | None] | None = None
    #: If the eval has put a list here, it gets each reply of the model under test and its tools.
    heard: list[Reply] | None = None
    #: Its requests for the next batches. None if it cannot be run again, and so waits in place.
    waiting: list[Waiting] | None = None
    #: Where in the log's file its paid events start.
    offsets: list[int] = field(default_factory=list)
    #: The role and kind of each call that was replayed though its back end would remember it.
    unremembered: set[tuple[str, str]] = field(default_factory=set)

    @property
    def why_unanswered(self) -> str | None:
        return self.over_limit and f"No answer within {self.over_limit}."

    def lines(self, events: list[Line]) -> list[Line]:
        return self.log.stamped(self.key, self.row_hash, events)

    def commit(self, events: list[Line]) -> int:
        return self.log.commit(self.lines(events), self.masker)

    def run_into(self, limit: str, outer: Call | None) -> None:
        """The calls that are under way are logged with it, so that their replay has it too."""
        self.over_limit = self.over_limit or limit
        for call in (*outer.outer, outer) if outer else ():
            call.over_limit = call.over_limit or limit

    def count(self, identity: CallId) -> tuple[int, int]:
        """How often it was asked before: with these parameters, and with any."""
        prompt = CallId(identity.role, identity.call)
        with bookkeeping:
            nth, nth_of_prompt = self.asked.get(identity, 0), self.asked.get(prompt, 0)
            self.asked |= {identity: nth + 1, prompt: nth_of_prompt + 1}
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

    @property
    def ticket(self) -> str:
        """What names it in a batch. The records of batches hold these: never change it."""
        return jsonio.digest([self.trial.key, self.id, self.nth], 32)
