"""One model's batches: the requests that wait for the next, and the results of the last."""

from __future__ import annotations

import asyncio
import functools
import json
import math
import os
import time
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from evals.core import Halt, JsonObject, Params, excerpt
from evals.core.model_spec import ModelSpec
from evals.data.storage import scratch_file
from evals.models.apis.apis import APIS
from evals.models.apis.sender import Sender
from evals.models.batches.results import Answer, answers_of
from evals.store.batches import BatchRecord, records_in
from evals.util import jsonio, redaction
from evals.util.paths import replacing

if TYPE_CHECKING:
    from openai.types import Batch

    from evals.models.batches.service import Service

#: OpenAI's limit on lines, and Groq's on size, which is half of OpenAI's.
_MOST_LINES, _MOST_BYTES = 50_000, 100 * 10**6
ENDED = ("completed", "expired", "cancelled", "failed")


@dataclass
class _Draft:
    """The file of a batch that is still to be sent. It may hold secrets, so it is no run's file."""

    #: A batch holds the requests of one API.
    api: str
    path: Path = field(default_factory=scratch_file)
    size: int = 0
    #: Set once it is being sent, since a request may still come meanwhile.
    is_closed: bool = False
    params: list[JsonObject] = field(default_factory=list)
    tickets: dict[str, int] = field(default_factory=dict)


def _url_of(api: str) -> str:
    return f"/v1{APIS[api].path}"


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
        #: How many requests a round may have, and this one.
        self._most = self._room = math.inf
        #: The batches that this process has seen at work, and why it must send no more.
        self._seen_working: set[str | None] = set()
        self._refusal: str | None = None
        self._loading, self._is_loaded = asyncio.Lock(), False

    @functools.cached_property
    def _service(self) -> Service:
        from evals.models.batches.service import Service

        return Service(self._sender, self._spec.timeout)

    def has_answer(self, ticket: str) -> bool:
        return ticket in self._answers

    def is_waiting(self, ticket: str) -> bool:
        batches: list[BatchRecord | _Draft] = [*self._running, *self._drafts]
        return any(ticket in batch.tickets for batch in batches)

    def has_room(self) -> bool:
        return sum(len(draft.tickets) for draft in self._drafts) < self._room

    def add(self, ticket: str, api: str, body: JsonObject, params: Params) -> None:
        asked = {"custom_id": ticket, "method": "POST", "url": _url_of(api), "body": body}
        line = (json.dumps(asked, default=jsonio.plain) + "\n").encode()
        sent = jsonio.plain(redaction.conceal_params(params))
        last = next((draft for draft in reversed(self._drafts) if draft.api == api), None)
        if (
            not last
            or last.is_closed
            or len(last.tickets) == _MOST_LINES
            or last.size + len(line) > _MOST_BYTES
        ):
            self._drafts.append(last := _Draft(api))
        with last.path.open("ab") as file:
            last.size += file.write(line)
        # Where each row has its own tools, most sets differ, and a search of all would be slow.
        if sent not in last.params[-1:]:
            last.params.append(sent)
        last.tickets[ticket] = len(last.params) - 1

    def take(self, ticket: str) -> tuple[Answer, int]:
        """With the number of the attempt."""
        self._attempts[ticket] += 1
        return self._answers.pop(ticket), self._attempts[ticket]

    def note_failure(self, ticket: str, answer: Answer) -> None:
        with answer.record.failures_seen(self.folder).open("a") as file:
            file.write(f"\n{ticket}")

    def refuse(self, reason: str) -> None:
        """Stop the run before the next batch, once all that has come is in the log."""
        self._refusal = self._refusal or reason

    async def submit(self) -> None:
        if self._refusal:
            raise Halt(self._refusal)
        self._room = self._most
        while self._drafts:
            draft, tag = self._drafts[0], os.urandom(12).hex()
            draft.is_closed = True
            record = BatchRecord(
                tag=tag,
                role=self._role,
                model=self._spec.name,
                api=draft.api,
                address=self._sender.address,
                api_key_env=self._spec.api_key_env,
                input_file_id=await self._service.upload(draft.path, tag),
                written_at=time.time(),
                params=draft.params,
                tickets=draft.tickets,
            )
            record.save(self.folder)
            record.id = await self._service.create(record, _url_of(draft.api))
            record.save(self.folder)
            self._running.append(record)
            self._seen_working.add(record.id)
            self._drafts.pop(0).path.unlink()

    async def poll(self) -> list[str]:
        states = []
        for record in list(self._running):
            batch = await self._service.state(str(record.id))
            if batch.status in ENDED:
                await self._collect(record, batch)
                continue
            if batch.status != "cancelling":
                self._seen_working.add(record.id)
            counts = batch.request_counts
            done = (counts.completed or 0) + (counts.failed or 0) if counts else 0
            states.append(f"{record.id} is {batch.status}, at {done:,} of {len(record.tickets):,}")
        return states

    async def _collect(self, record: BatchRecord, batch: Batch) -> None:
        try:
            with replacing(record.results(self.folder)) as file:
                await self._service.download(batch, file)
        except Halt as halt:
            way_out = f"If they are gone for good, delete {record.path(self.folder)} to ask again."
            raise Halt(f"{halt} {way_out}") from None
        record.ended = batch.status
        record.save(self.folder)
        self._running.remove(record)
        self._answers |= answers_of(record, self.folder)
        if batch.status == "cancelled" and record.id in self._seen_working:
            self._refusal = f"The batch {record.id} was cancelled. What it had finished is kept."
        elif batch.status == "failed":
            self._learn_from_refusal(record, batch)

    def _learn_from_refusal(self, record: BatchRecord, batch: Batch) -> None:
        self._attempts.subtract(record.tickets.keys())  # None of its requests was tried.
        errors = (batch.errors and batch.errors.data) or []
        # An account may have only so many tokens waiting, and a large run passes that.
        if (
            any(error.code == "token_limit_exceeded" for error in errors)
            and len(record.tickets) > 1
        ):
            self._most = self._room = min(self._most, len(record.tickets) // 2)
            return
        causes = dict.fromkeys(
            redaction.scrub(f"{error.message} ({error.code})") for error in errors
        )
        cause = excerpt(" ".join(causes), 400) or "It gave no reason."
        self._refusal = f"{self._sender.address} refused the batch {record.id}. {cause}"

    async def load(self) -> None:
        async with self._loading:
            if self._is_loaded:
                return
            for record in records_in(self.folder):
                if (record.role, record.model) != (self._role, self._spec.name):
                    continue
                # Until those are counted against the budget, nothing more is added.
                self._room = 0
                if record.ended:
                    self._answers |= answers_of(record, self.folder)
                elif record.id or await self._was_created(record):
                    self._running.append(record)
                else:
                    record.path(self.folder).unlink()
            self._is_loaded = True

    async def _was_created(self, record: BatchRecord) -> bool:
        record.id = await self._service.find(record)
        if record.id:
            record.save(self.folder)
        return bool(record.id)
