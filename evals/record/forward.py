import contextlib
import json
import logging
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Protocol

from evals.core import InputError, excerpt
from evals.store.events import Line, now
from evals.util import jsonio, redaction
from evals.util.paths import write_text

_POLL_SECONDS = 0.5
_PAUSE_AFTER_FAILURE = 10.0
# Below the 1 MB that nginx takes in a request, and that Snowflake advises for a statement.
_BATCH_BYTES = 800_000
_BOOKMARK_FORMAT = 1

logger = logging.getLogger("evals")


class Receiver(Protocol):
    """What `recorder.class` names."""

    batch_size: int

    def send(self, spec: dict[str, Any], events: list[Line]) -> None:
        """Store the events or raise. After a failure, the same ones may come again."""


def checked_batch_size(size: Any) -> int:
    if type(size) is not int or size < 1:
        raise InputError("recorder.batch_size must be a whole number from 1.")
    return size


class Bookmark:
    """The last event that a destination got, for a resumed run to go on from."""

    def __init__(self, path: Path, destination: str) -> None:
        self._path, self._destination = path, destination

    def read(self) -> int:
        """-1 if there is none to trust: sending again is harmless, and skipping is not."""
        with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
            mark = json.loads(self._path.read_bytes())
            if (mark["format"], mark["destination"]) == (_BOOKMARK_FORMAT, self._destination):
                return int(mark["event_id"])
        return -1

    def write(self, event_id: int) -> None:
        mark = {"format": _BOOKMARK_FORMAT, "destination": self._destination, "event_id": event_id}
        write_text(self._path, jsonio.dumps(mark))


class Forwarder:
    """Copies the local log to a receiver, behind the run and never in its way."""

    def __init__(self, receiver: Receiver, log: Path, bookmark: Bookmark | None = None) -> None:
        self._receiver, self._log, self._bookmark = receiver, log, bookmark
        self._batch_size = checked_batch_size(getattr(receiver, "batch_size", None))
        self._spec: dict[str, Any] = {}
        #: Where the events that are still to be sent start.
        self._offset = 0
        self._highest_id = -1
        self.error: str | None = None
        self._warned = False
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._follow, daemon=True)

    def start(self) -> int:
        """Returns an event id above those that were delivered before."""
        delivered = self._bookmark.read() if self._bookmark else -1
        for offset, event in self._pending() if delivered >= 0 else ():
            if event["event_id"] <= delivered:
                self._offset = offset
            if event["event_id"] >= delivered:
                break
        self._highest_id = max(self._highest_id, delivered)
        self._thread.start()
        return delivered + 1

    def close(self, patience: float | None = None) -> int:
        """Send what is left, and return how many events were not delivered."""
        self._closing.set()
        # Ctrl-C ends the wait for a slow receiver, and the report is still written.
        with contextlib.suppress(KeyboardInterrupt):
            self._thread.join(patience)
        return sum(not raw.startswith(b'{"spec"') for _, raw in self._unsent_lines())

    def _follow(self) -> None:
        while not self._closing.wait(_PAUSE_AFTER_FAILURE if self.error else _POLL_SECONDS):
            self._deliver(partial=False)
            if self.error and not self._warned and not self._closing.is_set():
                self._warned = True
                logger.warning(f"The recorder is failing ({self.error}). The run goes on.")
        self._deliver(partial=True)

    def _unsent_lines(self) -> Iterator[tuple[int, bytes]]:
        """Each whole line, with the offset of its end."""
        if not self._log.exists():
            return
        with self._log.open("rb") as file:
            offset = file.seek(self._offset)
            for raw in file:
                if not raw.endswith(b"\n"):
                    return
                offset += len(raw)
                yield offset, raw

    def _pending(self) -> Iterator[tuple[int, Line]]:
        for offset, raw in self._unsent_lines():
            line = json.loads(raw)
            if "spec" in line:
                self._spec = line["spec"]
            elif "final_report" in line:
                yield offset, self._as_event(line, self._highest_id + 1)
            else:
                self._highest_id = max(self._highest_id, line["event_id"])
                yield offset, line

    def _as_event(self, line: Line, event_id: int) -> Line:
        return {
            "run_id": line["run_id"],
            "event_id": event_id,
            "sample_id": None,
            "type": "final_report",
            "data": line["final_report"],
            "created_by": self._spec.get("created_by", ""),
            "created_at": now(),
        }

    def _deliver(self, partial: bool) -> None:
        batch: list[Line] = []
        end = 0
        try:
            for offset, event in self._pending():
                if batch and offset - self._offset > _BATCH_BYTES:
                    self._send(batch, end)
                    batch = []
                batch.append(event)
                end = offset
                if len(batch) >= self._batch_size:
                    self._send(batch, end)
                    batch = []
            if batch and partial:
                self._send(batch, end)
        except Exception as error:
            cause = getattr(error, "orig", error)
            self.error = excerpt(redaction.scrub(f"{type(cause).__name__}: {cause}"), 200)

    def _send(self, batch: list[Line], offset: int) -> None:
        import tenacity

        wait = tenacity.wait_random_exponential(multiplier=0.5)
        retrying = tenacity.Retrying(stop=tenacity.stop_after_attempt(3), wait=wait, reraise=True)
        retrying(self._receiver.send, self._spec, batch)
        self._offset, self.error = offset, None
        if self._bookmark:
            self._bookmark.write(batch[-1]["event_id"])
