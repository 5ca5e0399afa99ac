import math
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from evals import wording
from evals.analysis.summary import primary_metric
from evals.cli import terminal
from evals.core.spec import RunSpec
from evals.engine.run_state import RunState
from evals.runner.result import JobResult, Observer

_SECONDS_BETWEEN_LINES = 5
_MOST_STATES = 3


class Progress(Observer):
    """What a run says while it goes: a live bar on a terminal, and plain lines elsewhere."""

    def __init__(self) -> None:
        self._bar: Any = None
        self._declared: list[str] = []
        self._last_run_id = self._last_status = ""
        #: The first words of the batches' states, which are mostly their ids.
        self._batches_told: set[str] = set()
        self._last_line = time.monotonic()
        self._told_of_halt = False

    def starting(self, spec: RunSpec, folder: Path | None, addresses: Sequence[str]) -> None:
        self._declared, self._last_line = spec.eval.metrics, time.monotonic()
        self._told_of_halt = False
        if spec.provenance.draw:  # Its round has been announced.
            return
        terminal.note(
            f"Running {spec.eval.name} on {spec.model_label}" + (f" in {folder}" if folder else "")
        )
        # The shards of a run all go to the same place.
        for address in addresses if spec.run_id != self._last_run_id else ():
            terminal.note(f"  {address}")
        self._last_run_id = spec.run_id

    def note(self, text: str) -> None:
        terminal.note(text)

    def progress(self, run: RunState) -> None:
        tally = run.log.tally
        done, counts = len(tally.outcomes), dict(tally.score_counts)
        metric = primary_metric(self._declared, counts)
        score = f"{metric} {tally.score_sums[metric] / counts[metric]:.3f}, " if metric else ""
        if run.halted and self._is_overdue() and not self._told_of_halt:
            self._told_of_halt = True
            terminal.note(f"{run.halted} Waiting for the replies in flight; Ctrl-C gives them up.")
        details = f"{score}{tally.errors.total():,} errors"
        self._show(done, run.planned, details + self._batches([run]))

    def progress_of_jobs(self, runs: Sequence[RunState]) -> None:
        done = sum(len(run.log.tally.outcomes) for run in runs)
        errors = sum(run.log.tally.errors.total() for run in runs)
        if planned := sum(run.planned for run in runs):
            jobs = f"{len(runs):,} job{'s' if runs[1:] else ''} under way"
            self._show(done, planned, f"{errors:,} errors, {jobs}{self._batches(runs)}")

    def _batches(self, runs: Sequence[RunState]) -> str:
        """What those of the last few runs are doing. A new batch's id is worth a line at once."""
        states = list(filter(None, (run.rounds.status for run in runs)))[-_MOST_STATES:]
        if new := {state.split()[0] for state in states} - self._batches_told:
            self._batches_told |= new
            self._last_line = -math.inf
        return "".join(f"; {state}" for state in states)

    def progress_of_workers(self, done: int, planned: int, errors: int, running: int) -> None:
        if planned:
            self._show(done, planned, f"{errors:,} errors, {running:,} at work")

    def _is_overdue(self) -> bool:
        return time.monotonic() - self._last_line >= _SECONDS_BETWEEN_LINES

    def _show(self, done: int, total: int, details: str) -> None:
        status = f"{done:,}/{total:,} done, {details}"
        # While the bar is up, sys.stderr is its stand-in.
        if self._bar is not None or sys.stderr.isatty():
            self._draw(done, total, status)
        elif self._is_overdue() and status != self._last_status:
            self._last_line, self._last_status = time.monotonic(), status
            terminal.note(status)

    def _draw(self, done: int, total: int, status: str) -> None:
        if self._bar is None:
            from rich import progress
            from rich.console import Console

            text = progress.TextColumn("{task.description}", markup=False)
            columns = progress.BarColumn(24), text, progress.TimeRemainingColumn()
            self._bar = progress.Progress(
                *columns,
                console=Console(stderr=True),
                transient=True,
                auto_refresh=False,
                redirect_stdout=False,
            )
            self._bar.add_task("")
            self._bar.start()
        self._bar.update(0, completed=done, total=total, description=status, refresh=True)

    def ended(self, result: JobResult) -> None:
        if self._bar is not None:
            self._bar.stop()
            self._bar = None
        # A lone run has no label, and is summed up by the caller.
        if not result.label:
            return
        report = result.report
        if report and report["status"] == "complete":
            name = report["primary_metric"]
            score = f", {name} {wording.number(report['metrics'][name])}" if name else ""
            terminal.note(f"{result.label}: complete{score}")
        elif report:
            example = next((f"{kind}: {e['example']}" for kind, e in report["errors"].items()), "")
            terminal.error(f"{result.label}: incomplete. {report['stopped'] or example}")
        if result.problem:
            terminal.error(f"{result.label}: {result.problem}")
