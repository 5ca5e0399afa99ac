"""Anthropic's Message Batches: the requests go in one body, and a batch has no metadata."""

import json
from pathlib import Path

from evals.core import JsonObject
from evals.models import faults
from evals.models.apis.sender import Sender
from evals.models.apis.transport import Endpoint
from evals.models.batches.service import Service, id_of
from evals.models.batches.state import State
from evals.models.faults import Fault
from evals.store.batches import BatchRecord

#: The status that each type of error has in a live reply. Any other is the server's fault.
_STATUSES = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "request_too_large": 413,
    "rate_limit_error": 429,
}
_ENDINGS = ("succeeded", "errored", "canceled", "expired")


class AnthropicService(Service):
    """The tag is in each `custom_id`, so only the results of a batch show whose it is."""

    route, cursor = "/messages/batches", "after_id"

    def __init__(self, sender: Sender, timeout: float) -> None:
        super().__init__(sender, timeout)
        #: By id, the tag of each batch whose results have been looked into.
        self._tags: dict[str, str] = {}

    def line(self, tag: str, ticket: str, api: str, body: JsonObject) -> JsonObject:
        # These are 57 of the 64 letters, digits, hyphens and underscores that it allows.
        return {"custom_id": f"{tag}-{ticket}", "params": body}

    async def prepare(self, record: BatchRecord, lines: Path) -> None:
        async def newest(to: Endpoint) -> str | None:
            page = await to.call("GET", self.route, self._timeout, limit="1")
            return next(map(id_of, page["data"]), None)

        record.follows = await self._call("list its batches", newest)

    def _creation(self, record: BatchRecord, lines: Path) -> bytes:
        return b'{"requests": [%b]}' % lines.read_bytes().rstrip().replace(b"\n", b",")

    def _state(self, batch: JsonObject) -> State:
        status, done = batch["processing_status"], sum(batch["request_counts"][e] for e in _ENDINGS)
        if batch.get("cancel_initiated_at"):
            status = "cancelled" if status == "ended" else "cancelling"
        # Its `results_url` may name any host, and the key goes only to the model's own.
        files = [f"{self.route}/{id_of(batch)}/results"]
        return State("completed" if status == "ended" else status, done, files, results=done)

    async def _is_own(self, to: Endpoint, record: BatchRecord, batch: JsonObject) -> bool | None:
        state, name = self._state(batch), id_of(batch)
        size = state.done + batch["request_counts"]["processing"]
        if size != len(record.tickets) or batch.get("archived_at"):
            return False
        if not state.has_ended:
            return None
        if name not in self._tags:
            async with self._results(to, state.files[0]) as lines:
                self._tags[name] = faults.json_in(next(lines, ""))["custom_id"].partition("-")[0]
        return self._tags[name] == record.tag

    def _as_stored(self, record: BatchRecord, line: str) -> str:
        given = faults.json_in(line)
        (tag, _, ticket), result = given["custom_id"].partition("-"), given["result"]
        if tag != record.tag:
            raise Fault("bad_reply", "They are the results of another batch.")
        stored: JsonObject = {"custom_id": ticket}
        if result["type"] == "succeeded":
            stored["response"] = {"status_code": 200, "body": result["message"]}
        elif result["type"] == "errored":
            status = _STATUSES.get(result["error"].get("error", {}).get("type"), 500)
            stored["response"] = {"status_code": status, "body": result["error"]}
        else:
            stored["error"] = {"message": f"It was {result['type']} before it was run."}
        return json.dumps(stored)
