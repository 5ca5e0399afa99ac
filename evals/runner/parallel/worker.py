"""What runs in a launcher's worker. It prints nothing: all goes to the launch's mailbox."""

from __future__ import annotations

import _thread
import contextlib
import functools
import logging
import os
import signal
import socket
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from evals.core.exit_codes import BAD_INPUT, INTERRUPTED
from evals.core.spec import RunSpec
from evals.engine.run_state import RunState
from evals.runner.parallel.mailbox import LAUNCH, Mailbox
from evals.runner.result import JobResult, Observer
from evals.util import redaction

logger = logging.getLogger("evals")

_SECONDS_BETWEEN_COUNTS = 1.0
_SECONDS_BETWEEN_LOOKS = 0.1

_at_work = threading.Lock()


@dataclass
class WorkerJob:
    """Hydra's task function. `config.unit` picks the unit."""

    mailbox: Mailbox
    #: A job in a cluster's queue is meant to go on when the command that sent it has gone.
    outlives_launch: bool
    #: The worker is the command's child, which would wait minutes for another job.
    is_pooled: bool
    directory: Path = field(default_factory=Path.cwd)
    log_level: int = field(default_factory=logger.getEffectiveLevel)

    def __call__(self, config: Any) -> JobResult | None:
        mailbox, number = self.mailbox, config.unit
        try:
            os.chdir(self.directory)
            unit = mailbox.unit(number)
        except OSError as error:
            problem = (
                f"The worker on {socket.gethostname()} cannot read {error.filename}. Workers need "
                "the current folder and output_dir, shared under the same paths."
            )
            return JobResult(problem=problem, exit_code=BAD_INPUT)
        if self.is_pooled:
            _leave_with_parent()
        with (
            _at_work,
            mailbox.lock(number),
            _Reporter(mailbox, number, self._is_orphaned).taking_logs(self.log_level) as reporter,
        ):
            # First, so that a launch that is stopping either waits for this job or is obeyed.
            mailbox.send(number, "taken", f"process {os.getpid()} on {socket.gethostname()}")
            if (
                mailbox.flag("stop").exists()
                or mailbox.flag("closed").exists()
                or self._is_orphaned()
            ):
                mailbox.send(number, "skipped")
                return None
            result = JobResult(problem="Interrupted.", exit_code=INTERRUPTED, label=unit.label)
            with contextlib.suppress(KeyboardInterrupt), _interrupted_by(mailbox.flag("stop")):
                result = unit(reporter)
            if unit.stops_the_rest(result):
                mailbox.flag("closed").touch()
            reporter.ended(result)
        return result

    def _is_orphaned(self) -> bool:
        """A lock is freed however its holder dies."""
        return not (self.outlives_launch or self.mailbox.is_held(LAUNCH))


@functools.cache
def _leave_with_parent() -> None:
    def watch(parent: int) -> None:
        while os.getppid() == parent:
            time.sleep(_SECONDS_BETWEEN_COUNTS)
        with _at_work:
            os._exit(1)

    threading.Thread(target=watch, args=(os.getppid(),), daemon=True).start()


class _Reporter(Observer, logging.Handler):
    """Posts a job's progress and log messages to the mailbox."""

    def __init__(self, mailbox: Mailbox, number: int, is_orphaned: Callable[[], bool]) -> None:
        super().__init__()
        self._is_orphaned = is_orphaned
        self._mailbox, self._number = mailbox, number
        self._run: RunState | None = None
        self._next_count = 0.0

    @contextlib.contextmanager
    def taking_logs(self, level: int) -> Iterator[_Reporter]:
        before = logger.handlers, logger.propagate, logger.level
        logger.handlers, logger.propagate = [self], False
        logger.setLevel(level)
        try:
            yield self
        finally:
            logger.handlers, logger.propagate, level = before
            logger.setLevel(level)

    def emit(self, record: logging.LogRecord) -> None:
        text = redaction.scrub(record.getMessage())
        self._mailbox.send(self._number, "log", record.levelno, text)

    def starting(self, spec: RunSpec, folder: Path | None, addresses: Sequence[str]) -> None:
        self._mailbox.send(self._number, "starting", list(map(redaction.scrub, addresses)))

    def progress(self, run: RunState) -> None:
        self._run = run
        # Python drops a KeyboardInterrupt that is raised in a finalizer, or in some imports.
        if not run.interrupted and self._mailbox.flag("stop").exists():
            run.halt("Interrupted.", interrupted=True)
        # The replies in flight are paid for, so it waits for those.
        if not run.halted and self._is_orphaned():
            run.halt("The command that started this job has gone.")
        if time.monotonic() >= self._next_count:
            self._next_count = time.monotonic() + _SECONDS_BETWEEN_COUNTS
            self._count(run)

    def _count(self, run: RunState) -> None:
        tally = run.log.tally
        errors = tally.errors.total()
        self._mailbox.send(self._number, "count", len(tally.outcomes), run.planned, errors)

    def ended(self, result: JobResult) -> None:
        if self._run:
            self._count(self._run)
        wrote = result.folder is not None
        self._mailbox.send(
            self._number, "ended", result.report, wrote, result.problem, result.exit_code
        )


@contextlib.contextmanager
def _interrupted_by(flag: Path) -> Iterator[None]:
    """Turns the flag into Ctrl-C: once, though the terminal's own may arrive as well."""
    over = threading.Event()

    def interrupt(*_: Any) -> None:
        if not over.is_set():
            over.set()
            raise KeyboardInterrupt

    def watch() -> None:
        while not over.wait(_SECONDS_BETWEEN_LOOKS):
            if flag.exists():
                _thread.interrupt_main()

    before = signal.signal(signal.SIGINT, interrupt)
    watcher = threading.Thread(target=watch, daemon=True)
    try:
        watcher.start()
        yield
    finally:
        over.set()
        watcher.join()
        signal.signal(signal.SIGINT, before)
