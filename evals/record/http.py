import logging
import re
from os import PathLike
from typing import Any

from evals.core import InputError, excerpt
from evals.record.base import LocalRecorder
from evals.record.forward import Forwarder, checked_batch_size
from evals.store.events import Line
from evals.util import jsonio

logger = logging.getLogger("evals")


class HttpReceiver:
    """Posts events to a URL, as JSON lists."""

    def __init__(self, url: str | None = None, batch_size: int = 100, timeout: float = 10) -> None:
        import httpx2

        if not re.match(r"https?://[^/\s]\S*$", str(url)):
            raise InputError("recorder=http needs recorder.url=http(s)://...")
        if type(timeout) not in (int, float) or timeout <= 0:
            raise InputError("recorder.timeout must be a number of seconds above 0.")
        try:
            self._url = httpx2.URL(str(url))
        except httpx2.InvalidURL:
            # Its message would quote a part of the password.
            raise InputError(
                "recorder.url is not a valid URL. In a password, write / ? # as %2F %3F %23."
            ) from None
        self.batch_size = checked_batch_size(batch_size)
        self._client = httpx2.Client(timeout=timeout, headers={"content-type": "application/json"})

    def send(self, spec: dict[str, Any], events: list[Line]) -> None:
        response = self._client.post(self._url, content=jsonio.dumps(events).encode())
        if not response.is_success:
            raise OSError(f"HTTP {response.status_code} {excerpt(response.text, 100)}".strip())


class HttpRecorder(LocalRecorder):
    """For use outside a run: writes `local_fallback_path`, and posts from it."""

    def __init__(
        self,
        url: str,
        run_spec: object,
        local_fallback_path: str | PathLike[str],
        fail_percent_threshold: float = 5,
        batch_size: int = 100,
    ) -> None:
        super().__init__(local_fallback_path, run_spec)
        self.fail_percent_threshold = fail_percent_threshold
        self._forwarder = Forwarder(HttpReceiver(url, batch_size), self.path)

    def _open(self) -> None:
        super()._open()
        self._forwarder.start()

    def record_final_report(self, final_report: object, **extra: object) -> None:
        super().record_final_report(final_report, **extra)
        if undelivered := self._forwarder.close():
            message = f"{undelivered} events are only in {self.path}: {self._forwarder.error}"
            if 100 * undelivered > self.fail_percent_threshold * (self.next_event_id + 1):
                raise RuntimeError(message)
            logger.warning(message)
