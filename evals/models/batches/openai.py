"""OpenAI's Batch API, which Azure and Groq have too: a file of requests, and files of results."""

import json
import re
from pathlib import Path

import aiohttp

from evals.core import JsonObject
from evals.models.apis.apis import APIS
from evals.models.apis.transport import Endpoint
from evals.models.batches.service import Service, id_of
from evals.models.batches.state import QUEUE_IS_FULL, State
from evals.models.faults import Fault
from evals.store.batches import BatchRecord

_TAG = "evals_tag"
#: Azure keeps only 500 files that have no expiry, and takes none shorter than these 14 days.
_EXPIRY = {"expires_after[anchor]": "created_at", "expires_after[seconds]": "1209600"}


class OpenAIService(Service):
    """A batch is known by the tag in its metadata, or by its input file."""

    route, cursor = "/batches", "after"

    def line(self, tag: str, ticket: str, api: str, body: JsonObject) -> JsonObject:
        return {"custom_id": ticket, "method": "POST", "url": _url_of(api), "body": body}

    async def prepare(self, record: BatchRecord, lines: Path) -> None:
        async def upload(to: Endpoint, fields: dict[str, str]) -> str:
            form = aiohttp.FormData({"purpose": "batch", **fields}, quote_fields=False)
            with lines.open("rb") as file:
                name = f"{record.tag}.jsonl"
                form.add_field("file", file, filename=name, content_type="application/octet-stream")
                return id_of(await to.call("POST", "/files", self._timeout, form()))

        async def attempt(to: Endpoint) -> str:
            try:
                return await upload(to, _EXPIRY)
            except Fault as fault:
                if not (fault.refusal and fault.refusal.status in (400, 422)):
                    raise
            return await upload(to, {})  # Not every provider knows of an expiry.

        record.input_file_id = await self._call("accept the batch's input file", attempt)

    def _creation(self, record: BatchRecord, lines: Path) -> bytes:
        asked = {
            "input_file_id": record.input_file_id,
            "endpoint": _url_of(str(record.api)),
            "completion_window": "24h",
            "metadata": {_TAG: record.tag},
        }
        return json.dumps(asked).encode()

    def _state(self, batch: JsonObject) -> State:
        counts = batch.get("request_counts") or {}
        output, errors = batch.get("output_file_id"), (batch.get("errors") or {}).get("data") or []
        # Azure has used capitals and one l, and names an output file even if the batch failed.
        status = re.sub("cancel+", "cancell", batch["status"].lower())
        completed = counts.get("completed")
        causes = (f"{error.get('message')} ({error.get('code')})" for error in errors)
        return State(
            status,
            done=(completed or 0) + (counts.get("failed") or 0),
            files=[f"/files/{id}/content" for id in (output, batch.get("error_file_id")) if id],
            results=int(bool(output) and status != "failed") if completed is None else completed,
            refusal=" ".join(dict.fromkeys(causes)),
            is_queue_full=any(error.get("code") == QUEUE_IS_FULL for error in errors),
        )

    async def _is_own(self, to: Endpoint, record: BatchRecord, batch: JsonObject) -> bool:
        is_tagged = (batch.get("metadata") or {}).get(_TAG) == record.tag
        return is_tagged or batch.get("input_file_id") == record.input_file_id


def _url_of(api: str) -> str:
    return f"/v1{APIS[api].path}"
