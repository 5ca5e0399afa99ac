"""One model's batches: the requests that wait for the next, and the results of the last."""

from __future__ import annotations

import asyncio
import functools
import json
import os
import time
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from evals.core import Halt, JsonObject, Params, excerpt
from evals.core.model_spec import ModelSpec
from evals.data.storage import scratch_file
from evals.models.apis.sender import Sender
from evals.models.batches.results import Answer, answers_of
from evals.models.batches.room import Room
from evals.models.batches.state import State
from evals.prompt.size import tokens_in
from evals.store.batches import BatchRecord, records_in
from evals.util import jsonio, redaction
from evals.util.paths import replacing

if TYPE_CHECKING:
    from evals.models.batches.service import Service

#: OpenAI's limit on lines, and Groq's on size. Anthropic allows 100,000 and 256 MB.
_MOST_LINES, _MOST_BYTES = 50_000, 100 * 10**6


def service_for(api: str | None, sender: Sender, timeout: float) -> Service:
    """The services load the transport, which is slow to import."""
    from evals.models.batches.anthropic import AnthropicService
    from evals.models.batches.openai import OpenAIService

    return (AnthropicService if api == "messages" else OpenAIService)(sender, timeout)


@dataclass
class _Draft:
    """A batch that is still to be sent. Its file may hold secrets, so it is no run's file."""

    record: BatchRecord
    path: Path = field(default_factory=scratch_file)
    size: int = 0


class Queue:
    """Its methods are those of `Batches`, with `add` and `take`."""

    def __init__(self, spec: ModelSpec, role: str, sender: Sender, folder: Path) -> None:
        self._spec, self._role, self._sender = spec, role, sender
        self.folder = folder
        self.takes_requests = spec.batch
        self._drafts: list[_Draft] = []
        self._running: list[BatchRecord] = []
        self._answers: dict[str, Answer] = {}
        self._attempts: Counter[str] = Counter()
        #: For each request that a cap has spoilt, the tokens that its next try must be allowed.
        self.needs: dict[str, float] = {}
        self._room = Room()
        #: The batches that this process has seen at work, and why it must send no more.
        self._seen_working: set[str | None] = set()
        self._refusal: Halt | None = None
        self._loading, self._is_loaded = asyncio.Lock(), False
        #: True until a round has counted an earlier process's batches against the budget.
        self._is_catching_up = False

    @functools.cached_property
    def _service(self) -> Service:
        return service_for(self._spec.api, self._sender, self._spec.timeout)

    def has_answer(self, ticket: str) -> bool:
        return ticket in self._answers

    def holds(self, ticket: str) -> bool:
        return ticket in self._answers or any(ticket in each.tickets for each in self._running)

    def tokens_needed(self, ticket: str) -> float:
        return self.needs.get(ticket, 0)

    def room(self) -> float:
        if self._refusal:
            raise self._refusal
        return 0 if self._is_catching_up else self._room.requests

    def add(self, ticket: str, api: str, body: JsonObject, params: Params) -> None:
        # A batch holds the requests of one API.
        draft = next((each for each in reversed(self._drafts) if each.record.api == api), None)
        if not draft or len(draft.record.tickets) == _MOST_LINES:
            draft = self._new_draft(api)
        line = self._line(draft, ticket, body)
        if draft.size and draft.size + len(line) > _MOST_BYTES:
            line = self._line(draft := self._new_draft(api), ticket, body)
        record, sent = draft.record, jsonio.plain(redaction.conceal_params(params))
        with draft.path.open("ab") as file:
            draft.size += file.write(line)
        if not record.tickets:
            self._drafts.append(draft)
        # Where each row has its own tools, most sets differ, and a search of all would be slow.
        if sent not in record.params[-1:]:
            record.params.append(sent)
        record.tickets[ticket] = len(record.params) - 1
        record.tokens += tokens_in(body)

    def _new_draft(self, api: str) -> _Draft:
        record = BatchRecord(
            tag=os.urandom(12).hex(),
            role=self._role,
            model=self._spec.name,
            api=api,
            address=self._sender.address,
            api_key_env=self._spec.api_key_env,
            written_at=time.time(),
            params=[],
            tickets={},
        )
        return _Draft(record)

    def _line(self, draft: _Draft, ticket: str, body: JsonObject) -> bytes:
        asked = self._service.line(draft.record.tag, ticket, str(draft.record.api), body)
        return (json.dumps(asked, default=jsonio.plain) + "\n").encode()

    def take(self, ticket: str) -> tuple[Answer, int]:
        """With the number of the attempt."""
        self._attempts[ticket] += 1
        return self._answers.pop(ticket), self._attempts[ticket]

    def note_failure(self, ticket: str, answer: Answer) -> None:
        with answer.record.failures_seen(self.folder).open("a") as file:
            file.write(f"\n{ticket}")

    def refuse(self, reason: Halt) -> None:
        """Stop the run before the next batch, once all that has come is in the log."""
        self._refusal = self._refusal or reason

    async def submit(self) -> None:
        self._is_catching_up = False
        while self._drafts:
            draft = self._drafts.pop(0)
            await self._service.prepare(record := draft.record, draft.path)
            if refusal := await self._service.create(record, draft.path, self.folder):
                await self._learn_from_refusal(record, refusal)
            else:
                self._running.append(record)
                self._seen_working.add(record.id)
            draft.path.unlink()

    async def poll(self) -> list[str]:
        states = [state for record in list(self._running) if (state := await self._poll(record))]
        if self._room.is_awaited:
            states.append("waiting for room, since the account's queue of batches is full")
        return states

    async def _poll(self, record: BatchRecord) -> str | None:
        """How far it is, unless it is over."""
        if not await self._may_exist(record):
            self._running.remove(record)
            return None
        if not record.id:
            return f"{' or '.join(record.candidates or ())} may be this run's, as its end will show"
        state = await self._service.state(record.id)
        if state.has_ended:
            await self._collect(record, state)
            return None
        if state.status != "cancelling":
            self._seen_working.add(record.id)
        return f"{record.id} is {state.status}, at {state.done:,} of {len(record.tickets):,}"

    async def _collect(self, record: BatchRecord, state: State) -> None:
        if state.status == "failed" and not state.results:
            record.path(self.folder).unlink()  # None of its requests was tried.
        else:
            await self._download(record, state)
        self._running.remove(record)
        if state.status == "failed":
            await self._learn_from_refusal(record, state)
        elif state.status == "cancelled" and record.id in self._seen_working:
            self.refuse(Halt(f"The batch {record.id} was cancelled. What it had finished is kept."))
        else:
            self._room.accepted()

    async def _download(self, record: BatchRecord, state: State) -> None:
        try:
            with replacing(record.results(self.folder)) as file:
                await self._service.download(record, state, file)
        except Halt as halt:
            way_out = f"If they are gone for good, delete {record.path(self.folder)} to ask again."
            raise Halt(f"{halt} {way_out}") from None
        record.ended = state.status
        record.save(self.folder)
        self._answers |= answers_of(record, self.folder)

    async def _learn_from_refusal(self, record: BatchRecord, state: State) -> None:
        said = state.refusal
        if state.is_queue_full and await self._room.refused(record, said, self._service.is_busy):
            return
        cause = excerpt(redaction.scrub(said), 400) or "It gave no reason."
        batch = f"the batch {record.id}" if record.id else "a batch"
        self.refuse(Halt(f"{self._sender.address} refused {batch}. {cause}"))

    async def load(self) -> None:
        async with self._loading:
            if self._is_loaded:
                return
            for record in records_in(self.folder):
                if (record.role, record.model) != (self._role, self._spec.name):
                    continue
                self._is_catching_up = True
                if record.ended:
                    self._answers |= answers_of(record, self.folder)
                elif await self._may_exist(record):
                    self._running.append(record)
            self._is_loaded = True

    async def _may_exist(self, record: BatchRecord) -> bool:
        """If its batch was never created, the record goes."""
        if record.id:
            return True
        if may_exist := await self._service.find(record):
            record.save(self.folder)
        else:
            record.path(self.folder).unlink()
        return may_exist
