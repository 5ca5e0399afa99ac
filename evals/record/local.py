"""The log file. A line reaches the operating system before the sample that made it goes on."""

from __future__ import annotations

import base64
import hashlib
import re
from os import PathLike
from pathlib import Path
from typing import Any, BinaryIO

from evals.core.errors import Halt
from evals.record.base import RecorderBase
from evals.store.events import LOG_FORMAT, Line, is_outcome, is_paid, read_log
from evals.util import jsonio
from evals.util.paths import replacing

_INLINE_IMAGE = re.compile(r'(?<!\\)"data:image/(png|jpeg|gif|webp);base64,([A-Za-z0-9+/]+={0,2})"')


class LocalRecorder(RecorderBase):
    def __init__(self, log_path: str | PathLike[str], run_spec: Any = None) -> None:
        super().__init__(run_spec)
        self.path = Path(log_path)
        self.images = self.path.parent / "images"
        #: Whether `get_events` returns the very objects that were recorded, at a cost in memory.
        self.keeps_events = True
        self._file: BinaryIO | None = None
        self._failure = "The log is closed."

    def _open(self) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self._file = self.path.open("ab", buffering=0)
        if not self._file.tell():
            self._append([self.header])

    @property
    def header(self) -> Line:
        return {"spec": {**self.spec, "format": LOG_FORMAT}}

    def record_final_report(self, final_report: Any, **extra: Any) -> None:
        super().record_final_report(final_report)
        self.start()
        with self._lock:
            self._append([{"final_report": final_report, "run_id": self.spec["run_id"], **extra}])

    def close(self) -> None:
        with self._lock:
            if self._file:
                self._file.close()
            self._file = None

    def _write(self, lines: list[Line]) -> None:
        self._append(lines)
        if self.keeps_events:
            self._events += [line for line in lines if not (is_paid(line) or is_outcome(line))]

    def _append(self, lines: list[Line]) -> None:
        if self._file is None:
            raise Halt(self._failure)
        text = "".join(jsonio.dumps(line) + "\n" for line in lines)
        try:
            if '"data:image/' in text:
                text = _INLINE_IMAGE.sub(self._keep_image, text)
            unwritten = memoryview(text.encode())
            while unwritten:
                unwritten = unwritten[self._file.write(unwritten) :]
        except OSError as error:
            # Nothing may follow a torn line, or it would no longer be the last.
            self.close()
            self._failure = f"Cannot write {self.path}: {error.strerror}."
            raise Halt(self._failure) from error

    def _keep_image(self, image: re.Match[str]) -> str:
        if len(image[2]) % 4:
            return image[0]
        content = base64.b64decode(image[2])
        path = self.images / f"{hashlib.sha256(content).hexdigest()}.{image[1]}"
        if not path.exists():
            self.images.mkdir(exist_ok=True)
            with replacing(path) as file:
                file.write(content)
        return f'"images/{path.name}"'

    def _stored(self, type: str) -> list[Line]:
        only_in_file = type in ("sampling", "completion", "tool_call", "failed_attempt")
        if not self.started or (self.keeps_events and not only_in_file):
            return super()._stored(type)
        with self._lock:
            return [line for _, _, line in read_log(self.path) if line.get("type") == type]
