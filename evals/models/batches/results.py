"""The lines that a batch gave back, in whatever order."""

import contextlib
from pathlib import Path
from typing import NamedTuple

from evals.core import JsonObject
from evals.models import faults
from evals.models.faults import MAX_REPLY_BYTES, Fault
from evals.store import masking
from evals.store.batches import BatchRecord
from evals.util import jsonio

#: The codes of a request that the batch never came to.
_NOT_RUN = ("batch_expired", "batch_cancelled", "request_timeout", "server_error")


class Answer(NamedTuple):
    """Where the result of one request is."""

    record: BatchRecord
    #: In the record's results. None if it has no line.
    offset: int | None

    def reply(self, folder: Path) -> JsonObject:
        """What the API would have sent. Raises a Fault for a line that failed."""
        if self.offset is None:
            raise Fault("server", f"The batch is {self.record.ended}, and has no line for it.")
        with self.record.results(folder).open("rb") as file:
            file.seek(self.offset)
            text = file.readline(MAX_REPLY_BYTES + 1)
        if len(text) > MAX_REPLY_BYTES:
            raise faults.too_large()
        line = jsonio.loads(text.decode(errors="replace"))
        response, error = line.get("response"), line.get("error")
        if isinstance(response, dict) and isinstance(status := response.get("status_code"), int):
            if status != 200:
                raise faults.from_error(status, response.get("body") or {"error": error})
            marks = line.get(masking.MASKED)
            body = faults.without_error(masking.unmasked(response.get("body"), marks))
            if masking.has_lost_secret(body, marks):
                lost = masking.lost_secret()
                raise Fault(lost.kind, str(lost), usage=body.get("usage"))
            return body
        is_final = isinstance(error, dict) and error.get("code") not in (None, *_NOT_RUN)
        fault = faults.from_error(400 if is_final else 500, {"error": error})
        fault.message = fault.message.partition(": ")[2]
        raise fault


def answers_of(record: BatchRecord, folder: Path) -> dict[str, Answer]:
    """One for each ticket whose failure is not in the log already."""
    offsets: dict[str, int | None] = dict.fromkeys(record.tickets)
    offset = 0
    with record.results(folder).open("rb") as file:
        for line in file:
            # A request whose line cannot be read counts as one that has none.
            with contextlib.suppress(ValueError, LookupError, TypeError):
                ticket = jsonio.loads(line.decode(errors="replace"))["custom_id"]
                if offsets[ticket] is None:
                    offsets[ticket] = offset
            offset += len(line)
    seen = record.failures_seen(folder)
    for ticket in seen.read_text("ascii").split() if seen.exists() else ():
        offsets.pop(ticket, None)
    return {ticket: Answer(record, offset) for ticket, offset in offsets.items()}
