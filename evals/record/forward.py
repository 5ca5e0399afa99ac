"""Following a log as it is written, and handing its events to a receiver."""

import contextlib
import itertools
import json
import logging
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Protocol

from evals.core import InputError, excerpt
from evals.store.events import Line, now
from evals.store.prompts import CONTINUES, Prompts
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
        #: How far the log has been read. Each line is read once, since a prompt may go on from it.
        self._offset, self._prompts = 0, Prompts()
        #: The events that have been read and not sent, each with its size.
        self._batch: list[tuple[Line, int]] = []
        self._highest_id = -1
        self.error: str | None = None
        self._warned = False
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._follow, daemon=True)

    def start(self) -> int:
        """Returns an event id above those that were delivered before."""
        delivered = self._bookmark.read() if self._bookmark else -1
        for event, size in self._unread_events() if delivered >= 0 else ():
            if event["event_id"] > delivered:
                self._batch.append((event, size))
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
        return len(self._batch) + sum(
            not raw.startswith(b'{"spec"') for raw in self._unread_lines()
        )

    def _follow(self) -> None:
        while not self._closing.wait(_PAUSE_AFTER_FAILURE if self.error else _POLL_SECONDS):
            self._deliver(partial=False)
            if self.error and not self._warned and not self._closing.is_set():
                self._warned = True
                logger.warning(f"The recorder is failing ({self.error}). The run goes on.")
        self._deliver(partial=True)

    def _unread_lines(self) -> Iterator[bytes]:
        if self._log.exists():
            with self._log.open("rb") as file:
                file.seek(self._offset)
                yield from itertools.takewhile(lambda raw: raw.endswith(b"\n"), file)

    def _unread_events(self) -> Iterator[tuple[Line, int]]:
        for raw in self._unread_lines():
            line = json.loads(raw)
            self._offset += len(raw)
            if "spec" in line:
                self._spec = line["spec"]
            elif "final_report" in line:
                yield self._as_event(line, self._highest_id + 1), len(raw)
            else:
                self._highest_id = max(self._highest_id, line["event_id"])
                is_whole, line = CONTINUES not in line, self._prompts.whole(line)
                yield line, len(raw if is_whole else jsonio.dumps(line).encode())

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
        try:
            self._send_full_batches()
            for event in self._unread_events():
                self._batch.append(event)
                self._send_full_batches()
            if self._batch and partial:
                self._send(len(self._batch))
        except Exception as error:
            cause = getattr(error, "orig", error)
            self.error = excerpt(redaction.scrub(f"{type(cause).__name__}: {cause}"), 200)

    def _send_full_batches(self) -> None:
        if self._batch[1:] and sum(size for _, size in self._batch) > _BATCH_BYTES:
            self._send(len(self._batch) - 1)
        if len(self._batch) >= self._batch_size:
            self._send(self._batch_size)

    def _send(self, count: int) -> None:
        import tenacity

        batch = [event for event, _ in self._batch[:count]]
        wait = tenacity.wait_random_exponential(multiplier=0.5)
        retrying = tenacity.Retrying(stop=tenacity.stop_after_attempt(3), wait=wait, reraise=True)
        retrying(self._receiver.send, self._spec, batch)
        self._batch, self.error = self._batch[count:], None
        if self._bookmark:
            self._bookmark.write(batch[-1]["event_id"])
