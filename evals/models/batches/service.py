"""A provider's files and batches, through the openai package and our one retry loop."""

import asyncio
import functools
import time
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any, BinaryIO, TypeVar
from urllib.parse import parse_qsl

import httpx2
import openai
from openai.types import Batch

from evals.core import Halt
from evals.data.storage import scratch_file
from evals.models import faults
from evals.models.apis.sender import Sender
from evals.models.apis.transport import Endpoint, for_openai_alone
from evals.models.faults import Fault
from evals.store import masking
from evals.store.batches import BatchRecord

T = TypeVar("T")

_TAG = "evals_tag"
#: How far the provider's clock may be from ours.
_CLOCKS_APART = 86_400
_SECONDS_TO_SHOW = 10


@functools.cache
def _client(endpoint: Endpoint, timeout: float) -> openai.AsyncOpenAI:
    """It says who asks just as the endpoint does, whatever else it finds in the environment."""
    unwanted: dict[str, Any] = {
        name: openai.omit for name in for_openai_alone() if name not in endpoint.identity
    }
    return openai.AsyncOpenAI(
        api_key="none",
        base_url=endpoint.address._replace(query="").geturl(),
        default_query=dict(parse_qsl(endpoint.address.query)),
        default_headers={**unwanted, **endpoint.identity},
        max_retries=0,
        timeout=timeout,
        http_client=openai.DefaultAsyncHttpxClient(follow_redirects=False),
    )


class Service:
    """Each method raises Halt if the provider will not do it."""

    def __init__(self, sender: Sender, timeout: float) -> None:
        self._sender, self._timeout = sender, timeout

    async def upload(self, lines: Path, tag: str) -> str:
        async def upload(client: openai.AsyncOpenAI) -> str:
            with lines.open("rb") as file:
                return _id_of(
                    await client.files.create(file=(f"{tag}.jsonl", file), purpose="batch")
                )

        return await self._call("accept the batch's input file", upload)

    async def create(self, record: BatchRecord, url: str) -> str:
        #: When the last attempt ended that may have created it, though it seemed to fail.
        doubted: float | None = None

        async def create(client: openai.AsyncOpenAI) -> str:
            nonlocal doubted
            if doubted and (found := await _awaited(record, doubted, client)):
                return found
            try:
                batch = await client.batches.create(
                    input_file_id=record.input_file_id,
                    endpoint=url,  # type: ignore[arg-type]
                    completion_window="24h",
                    metadata={_TAG: record.tag},
                )
                return _id_of(batch)
            except Exception as error:
                doubted = doubted if isinstance(error, openai.RateLimitError) else time.time()
                raise

        return await self._call("create a batch", create)

    async def find(self, record: BatchRecord) -> str | None:
        """The id of the batch, if it was created."""
        return await self._call(
            "list its batches", functools.partial(_awaited, record, record.written_at)
        )

    async def state(self, batch_id: str) -> Batch:
        async def retrieve(client: openai.AsyncOpenAI) -> Batch:
            _id_of(batch := await client.batches.retrieve(batch_id))
            return batch

        return await self._call(f"report the status of the batch {batch_id}", retrieve)

    async def download(self, batch: Batch, target: BinaryIO) -> None:
        """Its output and error files. A line that went missing here would be paid for again."""
        names = [name for name in (batch.output_file_id, batch.error_file_id) if name]
        finished, copy = batch.request_counts and batch.request_counts.completed, scratch_file()

        async def download(client: openai.AsyncOpenAI) -> None:
            target.truncate(target.seek(0))
            count = 0
            for name in names:
                async with client.files.with_streaming_response.content(name) as response:
                    with copy.open("wb") as file:
                        async for chunk in response.iter_bytes():
                            file.write(chunk)
                count += _copy_results(copy, target, may_be_empty=name == batch.error_file_id)
            if count < (finished or 0):
                raise Fault("bad_reply", f"It gave {count:,} of {finished:,} results.")

        await self._call(f"give the results of the batch {batch.id}", download)
        copy.unlink()

    async def cancel(self, batch_id: str) -> None:
        await self._call(
            f"cancel the batch {batch_id}", lambda client: client.batches.cancel(batch_id)
        )

    async def _call(self, purpose: str, work: Callable[[openai.AsyncOpenAI], Awaitable[T]]) -> T:
        async def attempt(endpoint: Endpoint) -> T:
            try:
                return await work(_client(endpoint, self._timeout))
            except openai.APIStatusError as error:
                response = error.response
                fault = faults.from_status(response.status_code, response.text, response.headers)
                # Here it is not about the model.
                fault.overruled = "fail" if fault.kind == "not_found" else None
                raise fault from None
            except (openai.APIConnectionError, httpx2.HTTPError) as error:
                raise Fault("connection", faults.shown(error.__cause__ or error)) from None
            except (openai.APIError, AttributeError, TypeError, ValueError) as error:
                raise Fault("bad_reply", faults.shown(error)) from None

        try:
            return await self._sender.call(attempt)
        except Fault as fault:
            raise Halt(f"{self._sender.address} did not {purpose}. {fault.message}") from None


def _copy_results(lines: Path, target: BinaryIO, *, may_be_empty: bool) -> int:
    """Returns their number. Raises a Fault if the file is cut short, or is something else."""
    count, last = 0, b""
    with lines.open("rb") as file:
        for last in filter(bytes.strip, file):
            text = masking.without_met_secrets(last.decode(errors="replace"))
            target.write(f"{text.rstrip()}\n".encode())
            count += 1
    if (count or not may_be_empty) and "custom_id" not in faults.json_in(
        last.decode(errors="replace")
    ):
        raise Fault("bad_reply", f"Not a batch's results: {faults.shown(last)}")
    return count


async def _awaited(record: BatchRecord, since: float, client: openai.AsyncOpenAI) -> str | None:
    """A batch whose creation was under way `since` may take a while to show in the list."""
    deadline = min(since, time.time()) + _SECONDS_TO_SHOW
    while not (found := await _find(record, client)) and time.time() < deadline:
        await asyncio.sleep(1)
    return found


async def _find(record: BatchRecord, client: openai.AsyncOpenAI) -> str | None:
    """The list has the newest first."""
    page = await client.batches.list(limit=100)
    if not isinstance(page.data, list):
        raise Fault("bad_reply", "It sent no list of batches.")
    async for batch in page:
        is_tagged = (batch.metadata or {}).get(_TAG) == record.tag
        if is_tagged or batch.input_file_id == record.input_file_id:
            return batch.id
        if 10**9 < (batch.created_at or 0) < record.written_at - _CLOCKS_APART:
            break
    return None


def _id_of(made: object) -> str:
    if not isinstance(found := getattr(made, "id", None), str):
        raise Fault("bad_reply", f"It sent no id: {faults.shown(made)}")
    return found
