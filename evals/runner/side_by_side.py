"""A sweep with batches: while one job waits for its provider, the next one works.

Each job has a thread, since an eval calls its sample loop and waits for that to return. Only one
works at a time, so the limits on requests hold as they do for jobs that run one after another.
"""

import contextlib
import contextvars
import math
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from evals.core.exit_codes import INCOMPLETE, INTERRUPTED
from evals.core.spec import RunSpec
from evals.engine.run_state import RunState
from evals.engine.turn import Turn
from evals.runner.result import JobResult, Observer
from evals.runner.unit import NOT_RUN, Unit
from evals.store.batches import BATCHES
from evals.util.open_files import spare_files

#: Runs a job, or the jobs of one race, and tells the observer how each ended.
RunGroup = Callable[[Sequence[Unit], Observer], list[JobResult]]

_SECONDS_BETWEEN_LOOKS, _SECONDS_BETWEEN_REPORTS = 0.02, 0.1
#: A job that waits keeps its samples, their threads and its files. Past these, no other starts.
_MOST_SAMPLES, _MOST_THREADS, _FILES_A_JOB = 200_000, 4000, 16


def has_batches(unit: Unit) -> bool:
    spec = unit.spec
    return any(model.batch for model in spec.models)


class _Job(threading.Thread, Observer):
    """A group of units at work. It passes on what they say, but for their progress."""

    def __init__(self, units: Sequence[Unit], run_group: RunGroup, sweep: "SideBySide") -> None:
        super().__init__(daemon=True)
        self.units, self._run_group, self._sweep = units, run_group, sweep
        self._variables = contextvars.copy_context()
        self.turn = Turn()
        #: A user's code may change the current folder, which all threads share.
        self.directory = Path.cwd()
        self.runs: list[RunState] = []
        self.results: list[JobResult] = []
        self.error: BaseException | None = None

    def run(self) -> None:
        units = [replace(unit, on_start=self._join_in) for unit in self.units]
        try:
            self.results = self._variables.run(self._run_group, units, self)
        except BaseException as error:
            self.error = error
        finally:
            self.runs = []

    def _join_in(self, run: RunState) -> None:
        run.turn = self.turn
        self.runs.append(run)
        if self._sweep.skipped_as == INTERRUPTED:
            self.interrupt()

    def interrupt(self) -> None:
        for run in self.runs:
            run.halt("Interrupted.", interrupted=True)

    def starting(self, spec: RunSpec, folder: Path | None, addresses: Sequence[str]) -> None:
        with self._sweep.speaking:
            self._sweep.observer.starting(spec, folder, addresses)

    def ended(self, result: JobResult) -> None:
        with self._sweep.speaking:
            self._sweep.observer.ended(result)


class SideBySide:
    """Gives the jobs their turns, while the calling thread shows the progress and takes Ctrl-C."""

    def __init__(
        self, groups: Sequence[Sequence[Unit]], run_group: RunGroup, observer: Observer
    ) -> None:
        self.observer, self.speaking = observer, threading.Lock()
        #: The exit code of the jobs that are not to start any more.
        self.skipped_as: int | None = None
        self._jobs = [_Job(units, run_group, self) for units in groups]
        # The budget must hear of the batches that an earlier command sent before any other goes.
        self._unstarted = deque(sorted(self._jobs, key=lambda job: not _was_batched(job.units)))
        #: Those that have not ended, in the order of their last turns.
        self._started: list[_Job] = []
        self._latest: _Job | None = None
        self._reported_at = 0.0

    def __call__(self) -> list[list[JobResult]]:
        with contextlib.chdir(Path()):
            try:
                self._see_through()
            except KeyboardInterrupt:
                self._interrupt()
                self._see_through()
        for error in filter(None, (job.error for job in self._jobs)):
            raise error
        code = self.skipped_as or INCOMPLETE
        return [
            job.results or [JobResult(None, None, NOT_RUN, code, unit.label) for unit in job.units]
            for job in self._jobs
        ]

    def _see_through(self) -> None:
        while self._started or self._unstarted:
            # This is read first, so that no job starts before a failure has been heeded.
            working = [job for job in self._started if job.turn.state == "working"]
            for job in [job for job in self._started if not job.is_alive()]:
                self._note_end(job)
            if not working:
                self._give_turn()
            self._report()
            time.sleep(_SECONDS_BETWEEN_LOOKS)

    def _note_end(self, job: _Job) -> None:
        self._started.remove(job)
        if job.error or any(result.exit_code == INTERRUPTED for result in job.results):
            self._interrupt()
        elif any(map(Unit.stops_the_rest, job.units, job.results)):
            self.skipped_as = self.skipped_as or INCOMPLETE
            self._unstarted.clear()

    def _interrupt(self) -> None:
        self.skipped_as = INTERRUPTED
        self._unstarted.clear()
        for job in self._started:
            job.interrupt()

    def _give_turn(self) -> None:
        """A job that has not started goes first, so that all have their batches out soon."""
        is_new = bool(self._unstarted) and self._has_room()
        ready = (job for job in self._started if job.turn.state == "ready")
        if not (job := self._unstarted.popleft() if is_new else next(ready, None)):
            return
        if self._latest:
            self._latest.directory = Path.cwd()
        os.chdir(job.directory)
        self._started = [*(each for each in self._started if each is not job), job]
        job.turn.sharers = len(self._started) + len(self._unstarted)
        self._latest, job.turn.state = job, "working"
        if is_new:
            job.start()

    def _has_room(self) -> bool:
        samples = sum(len(run.running) for job in self._started for run in job.runs)
        return not self._started or (
            samples < _MOST_SAMPLES
            and threading.active_count() < _MOST_THREADS
            and _FILES_A_JOB * len(self._started) < (spare_files() or math.inf)
        )

    def _report(self) -> None:
        if time.monotonic() > self._reported_at + _SECONDS_BETWEEN_REPORTS:
            self._reported_at = time.monotonic()
            with self.speaking:
                self.observer.progress_of_jobs([run for job in self._started for run in job.runs])


def _was_batched(units: Sequence[Unit]) -> bool:
    return any(unit.folder and (unit.folder / BATCHES).is_dir() for unit in units)
