import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from evals.runner.parallel.mailbox import Mailbox
from evals.runner.result import JobResult, Observer
from evals.runner.unit import Unit

logger = logging.getLogger("evals")


@dataclass
class JobState:
    """What the launch has heard of one job."""

    unit: Unit
    #: The process that has the job now.
    worker: str | None = None
    lost: bool = False
    skipped: bool = False
    result: JobResult | None = None
    #: Samples done, planned and errored.
    counts: Sequence[int] = (0, 0, 0)
    read_up_to: int = 0


class Relay:
    """Follows a launch: what the workers say is passed to the observer as it arrives."""

    def __init__(self, mailbox: Mailbox, units: Sequence[Unit], observer: Observer) -> None:
        self._mailbox, self._observer = mailbox, observer
        self.jobs = [JobState(unit) for unit in units]
        self._logged: set[str] = set()

    @property
    def at_work(self) -> int:
        return sum(job.worker is not None for job in self.jobs)

    def poll(self) -> None:
        for number, job in enumerate(self.jobs):
            if job.result or job.skipped:
                continue
            # Asked first: a worker that ends well has said so by the time it lets go.
            gone = job.worker if job.worker and not self._mailbox.is_held(number) else None
            messages, job.read_up_to = self._mailbox.receive(number, job.read_up_to)
            for message in messages:
                self._hear(job, message)
            if gone and job.worker == gone:
                self._lose(job)
        if self.at_work:
            done, planned, errors = (sum(job.counts[n] for job in self.jobs) for n in range(3))
            self._observer.progress_of_workers(done, planned, errors, self.at_work)

    def end(self, job: JobState, result: JobResult) -> None:
        result.label = job.unit.label
        job.result, job.worker, job.lost = result, None, False
        self._observer.ended(result)

    def _lose(self, job: JobState) -> None:
        logger.warning(f"{job.unit.label or 'The job'}: its worker, {job.worker}, was lost.")
        job.worker, job.lost = None, True

    def _hear(self, job: JobState, message: list[Any]) -> None:
        unit = job.unit
        match message:
            case ["taken", worker]:
                if job.worker:  # Ray and Slurm try a job again by themselves
                    self._lose(job)
                job.worker, job.lost = worker, False
            case ["skipped"]:
                job.worker, job.skipped = None, True
            case ["starting", addresses]:
                self._observer.starting(unit.spec, unit.folder, addresses)
            case ["count", *counts]:
                job.counts = counts
            case ["log", level, text] if level < logging.WARNING or text not in self._logged:
                if level >= logging.WARNING:
                    self._logged.add(text)
                logger.log(level, text)
            case ["ended", report, wrote, problem, exit_code]:
                self.end(job, JobResult(report, unit.folder if wrote else None, problem, exit_code))
