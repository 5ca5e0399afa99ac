"""How a job ended, and whom to tell."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from evals.core import InputError, Report
from evals.core.exit_codes import BAD_INPUT, INCOMPLETE, INTERRUPTED
from evals.core.spec import RunSpec
from evals.engine.run_state import RunState
from evals.util import redaction


@dataclass
class JobResult:
    """How a run or a shard ended."""

    report: Report | None = None
    #: None if nothing was written.
    folder: Path | None = None
    #: Why there is no report, or what else went wrong.
    problem: str | None = None
    exit_code: int = INCOMPLETE
    #: What sets the job apart in its sweep.
    label: str = ""
    #: True if it has a `min_score`.
    has_floor: bool = False


def as_result(run: Callable[[], JobResult]) -> JobResult:
    """Also for a job that could not start."""
    try:
        return run()
    except InputError as error:
        return JobResult(problem=redaction.scrub(str(error)), exit_code=BAD_INPUT)
    except KeyboardInterrupt:
        return JobResult(problem="Interrupted.", exit_code=INTERRUPTED)


def why_incomplete(result: JobResult) -> str:
    if not (report := result.report):
        return result.problem or ""
    return report["stopped"] or next((str(e["example"]) for e in report["errors"].values()), "")


def may_have_more_to_ask(report: Report | None) -> bool:
    """A resume tries errors again, and may have raised a limit."""
    return (
        not report or report["status"] != "complete" or bool(report["errors"]) or "limits" in report
    )


class Observer:
    """Hears nothing; the command line's prints."""

    def starting(self, spec: RunSpec, folder: Path | None, addresses: Sequence[str]) -> None:
        """The input is valid, and requests are about to go to `addresses`."""

    def progress(self, run: RunState) -> None:
        """Called several times a second."""

    def progress_of_jobs(self, runs: Sequence[RunState]) -> None:
        """In place of `progress`, for jobs that run side by side: those that have not ended."""

    def progress_of_workers(self, done: int, planned: int, errors: int, running: int) -> None:
        """Under a launcher, in place of `progress`: the sums over the jobs that have started."""

    def note(self, text: str) -> None:
        """What a command of several steps is about to do."""

    def ended(self, result: JobResult) -> None:
        """A job or a shard is over."""
