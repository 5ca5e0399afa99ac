"""What every provider's batches have in common, over our transport and our one retry loop."""

from __future__ import annotations

import asyncio
import contextlib
import io
import time
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from datetime import datetime
from pathlib import Path
from typing import BinaryIO, TypeVar

import aiohttp

from evals.core import Halt, JsonObject
from evals.data.storage import scratch_file
from evals.models import faults
from evals.models.apis.sender import Sender
from evals.models.apis.transport import Endpoint
from evals.models.batches.state import QUEUE_IS_FULL, State
from evals.models.faults import Fault
from evals.store import masking
from evals.store.batches import BatchRecord

T = TypeVar("T")

#: How far the provider's clock may be from ours.
_CLOCKS_APART = 86_400
_SECONDS_TO_SHOW = 10


class Service(ABC):
    """Each public method raises Halt if the provider will not do it."""

    #: The path of its batches, and the parameter that asks for the next page of their list.
    route: str
    cursor: str

    def __init__(self, sender: Sender, timeout: float) -> None:
        self._sender, self._timeout = sender, timeout
        #: For each attempt at a creation, when its batch must have shown in the list.
        self._deadlines: dict[float, float] = {}

    @abstractmethod
    def line(self, tag: str, ticket: str, api: str, body: JsonObject) -> JsonObject:
        """One request of the batch that has this tag."""

    @abstractmethod
    async def prepare(self, record: BatchRecord, lines: Path) -> None:
        """Do what comes before the batch is created, and note in the record what finds it again."""

    @abstractmethod
    def _creation(self, record: BatchRecord, lines: Path) -> bytes:
        """The JSON that creates the batch."""

    @abstractmethod
    def _state(self, batch: JsonObject) -> State:
        """May raise any lookup or type error on an object of the wrong shape."""

    @abstractmethod
    async def _is_own(self, to: Endpoint, record: BatchRecord, batch: JsonObject) -> bool | None:
        """Whether a batch of the list is the record's. None if that cannot be told yet."""

    def _as_stored(self, record: BatchRecord, line: str) -> str:
        """A run's folder keeps every provider's results in OpenAI's shape."""
        return line

    async def create(self, record: BatchRecord, lines: Path, folder: Path) -> State | None:
        """The record is in the folder for just as long as its batch may exist.

        Afterwards it has an id or `candidates`, unless the provider's refusal is returned.
        """

        async def create(to: Endpoint) -> None:
            if record.path(folder).exists() and await self._search(to, record):
                return
            content = io.BytesIO(self._creation(record, lines))
            payload = aiohttp.BytesIOPayload(content, content_type="application/json")
            record.written_at, record.candidates = time.time(), None
            record.save(folder)
            try:
                record.id = id_of(await to.call("POST", self.route, self._timeout, payload))
            except Fault as fault:
                if _had_no_effect(fault):
                    record.path(folder).unlink()
                raise

        try:
            await self._retrying(create)
        except Fault as fault:
            if record.path(folder).exists() or not fault.refusal:
                raise self._halt("create a batch", fault) from None
            said = f"{fault.message} ({fault.refusal.codes})"
            is_full = fault.kind == "rate_limit" or QUEUE_IS_FULL in said
            return State("failed", refusal=said, is_queue_full=is_full)
        record.save(folder)
        return None

    async def find(self, record: BatchRecord) -> bool:
        """For a record whose id never came. Unless this is False, it has one now, or candidates."""
        return await self._call("list its batches", lambda to: self._search(to, record))

    async def state(self, batch_id: str) -> State:
        async def retrieve(to: Endpoint) -> State:
            return self._state(await to.call("GET", f"{self.route}/{batch_id}", self._timeout))

        return await self._call(f"report the status of the batch {batch_id}", retrieve)

    async def is_busy(self) -> bool:
        """True if one of the account's latest batches is still in its queue."""

        async def look(to: Endpoint) -> bool:
            page = await to.call("GET", self.route, self._timeout, limit="100")
            return not all(self._state(batch).has_ended for batch in page["data"])

        return await self._call("list its batches", look)

    async def download(self, record: BatchRecord, state: State, target: BinaryIO) -> None:
        """A line that went missing here would be paid for again."""

        async def download(to: Endpoint) -> None:
            target.truncate(target.seek(0))
            count = 0
            for path in state.files:
                async with self._results(to, path) as lines:
                    for line in lines:
                        text = masking.without_met_secrets(self._as_stored(record, line))
                        target.write(f"{text.rstrip()}\n".encode())
                        count += 1
            if count < state.results:
                raise Fault("bad_reply", f"It gave {count:,} of {state.results:,} results.")

        await self._call(f"give the results of the batch {record.id}", download)

    async def cancel(self, batch_id: str) -> None:
        path = f"{self.route}/{batch_id}/cancel"
        await self._call(
            f"cancel the batch {batch_id}", lambda to: to.call("POST", path, self._timeout)
        )

    async def _search(self, to: Endpoint, record: BatchRecord) -> bool:
        """A batch may take a while to show. After that, no other becomes a candidate."""
        ended = min(time.time(), record.written_at + self._timeout)
        # A search that a fault has cut short goes on, and does not start its wait again.
        deadline = self._deadlines.setdefault(record.written_at, ended + _SECONDS_TO_SHOW)
        while True:
            is_last, untold = record.candidates is not None or time.time() >= deadline, []
            async for batch in self._listed(to, record):
                if record.candidates is not None and batch["id"] not in record.candidates:
                    continue
                if is_own := await self._is_own(to, record, batch):
                    record.id, record.candidates = id_of(batch), None
                    return True
                if is_own is None:
                    untold.append(id_of(batch))
            if is_last:
                record.candidates = untold
                return bool(untold)
            await asyncio.sleep(1)

    async def _listed(self, to: Endpoint, record: BatchRecord) -> AsyncIterator[JsonObject]:
        """The batches that are not known to be older than the record, the newest first."""
        query = {"limit": "100"}
        while True:
            page = await to.call("GET", self.route, self._timeout, None, **query)
            for batch in page["data"]:
                is_old = 10**9 < _created_at(batch) < record.written_at - _CLOCKS_APART
                if is_old or id_of(batch) == record.follows:
                    return
                yield batch
            if not page.get("has_more"):
                return
            query[self.cursor] = id_of(page["data"][-1])

    @contextlib.asynccontextmanager
    async def _results(self, to: Endpoint, path: str) -> AsyncIterator[Iterator[str]]:
        """The lines of a file. They may hold secrets, so they are in no run's folder."""
        copy = scratch_file()
        try:
            with copy.open("w+b") as file:
                await to.download(path, self._timeout, file)
                file.seek(0)
                yield _checked_lines(file)
        finally:
            copy.unlink()

    async def _call(self, purpose: str, work: Callable[[Endpoint], Awaitable[T]]) -> T:
        try:
            return await self._retrying(work)
        except Fault as fault:
            raise self._halt(purpose, fault) from None

    async def _retrying(self, work: Callable[[Endpoint], Awaitable[T]]) -> T:
        async def attempt(to: Endpoint) -> T:
            try:
                return await work(to)
            except Fault as fault:
                # Here it is not about the model.
                fault.overruled = "fail" if fault.kind == "not_found" else None
                raise
            except (LookupError, AttributeError, TypeError, ValueError) as error:
                raise Fault(
                    "bad_reply", f"An unexpected reply: {faults.shown(repr(error))}"
                ) from None

        return await self._sender.call(attempt)

    def _halt(self, purpose: str, fault: Fault) -> Halt:
        return Halt(f"{self._sender.address} did not {purpose}. {fault.message}")


def _had_no_effect(fault: Fault) -> bool:
    if fault.refusal:
        return 300 <= fault.refusal.status < 500 and fault.kind != "server"
    return fault.kind in ("unreachable", "untrusted", "proxy")


def _checked_lines(file: BinaryIO) -> Iterator[str]:
    """Raises a Fault at the end if the file is cut short, or is something else."""
    last = None
    for line in filter(bytes.strip, file):
        yield (last := line.decode(errors="replace"))
    if last and "custom_id" not in faults.json_in(last):
        raise Fault("bad_reply", f"Not a batch's results: {faults.shown(last)}")


def _created_at(batch: JsonObject) -> float:
    """When it was created, or 0 if it does not say."""
    if isinstance(created := batch.get("created_at") or 0, str):
        return datetime.fromisoformat(created).timestamp()
    return float(created)


def id_of(made: JsonObject) -> str:
    if not isinstance(found := made.get("id"), str):
        raise Fault("bad_reply", f"It sent no id: {faults.shown(made)}")
    return found
