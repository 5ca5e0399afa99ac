"""Splitting one eval into jobs, and merging their logs into an ordinary run."""

import contextlib
import logging
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from evals.core import InputError, SampleKey
from evals.core.exit_codes import BAD_INPUT, INTERRUPTED
from evals.engine.rebuild import Standing
from evals.engine.run_state import Part
from evals.record import RecorderBase
from evals.runner.result import JobResult, Observer, may_have_more_to_ask
from evals.runner.run import Run
from evals.runner.unit import NOT_RUN, Unit
from evals.store.events import Line, is_outcome, is_paid, key_of, read_log
from evals.store.folder import (
    CONFIG_FILE,
    LOG_FILE,
    holding,
    read_report,
    shard_folder,
)
from evals.util import jsonio, redaction

logger = logging.getLogger("evals")


def runs_in_shards(unit: Unit) -> bool:
    """Once the shards' folders are deleted, only the merged log knows what was paid for."""
    if unit.folder and (unit.folder / LOG_FILE).exists():
        return unit.spec.shards > 1 and shard_folder(unit.folder, 0).parent.exists()
    return unit.spec.shards > 1


class Sharded:
    """A run that is split: its shards' units of work, and their merging."""

    def __init__(self, unit: Unit, resources: contextlib.ExitStack, *, parallel: bool) -> None:
        """Validates the run and saves its config, so that no job is launched for bad input."""
        if unit.folder is None:
            raise InputError(
                "recorder=console cannot be used with shards, because their results are merged in "
                "the run's folder. Choose another recorder, or set shards=1."
            )
        self._label, self._folder, self._functions = unit.label, unit.folder, unit.functions
        self._ledger = unit.part.ledger
        self._is_new = not self._folder.exists()
        trial_run = Run(unit.spec, None, Observer(), Part("validate"), unit.functions)
        if not self._is_new:
            resources.enter_context(holding(self._folder))
            trial_run.treat_as_resumed()
        trial_run()
        if not trial_run.state.loops:
            raise InputError(
                f"{unit.spec.eval.name} cannot have shards: it asks a model before it calls "
                "eval_all_samples, or never calls it, and each shard would repeat that work."
            )
        if self._is_new:
            resources.enter_context(holding(self._folder))
        trial_run.save_config(self._folder)
        self._spec, self._warnings = trial_run.spec, trial_run.state.warnings
        count = max(1, min(self._spec.shards, trial_run.state.planned // self._spec.repeats))
        self._folders = [shard_folder(self._folder, number) for number in range(count)]
        left = [number for number, folder in enumerate(self._folders) if not _is_done(folder)]
        self._peers = len(left) if parallel else 1
        #: The shards that have work left.
        self.units = [] if _is_done(self._folder) else list(map(self._unit, left))
        if self.units and isinstance(width := self._spec.concurrency, int) and width < self._peers:
            logger.warning(
                f"Each shard asks at least one sample at a time, so {self._peers} requests "
                f"may be in flight, although concurrency={width}."
            )

    def _unit(self, number: int) -> Unit:
        count = len(self._folders)
        label = f"{self._label} shard {number + 1} of {count}".strip()
        folder = self._folders[number]
        part = Part("shard", number, count, self._peers, ledger=self._ledger)
        return Unit(self._spec, folder, label, part, self._warnings, self._functions)

    def merge(self, results: Sequence[JobResult]) -> JobResult:
        """`results` are those of `units`."""
        if not any((folder / LOG_FILE).exists() for folder in (self._folder, *self._folders)):
            return self._never_started(results)
        interrupted = any(result.exit_code == INTERRUPTED for result in results)
        stopped = "Interrupted." if interrupted else _why_unfinished(results)
        try:
            result = self._merged(stopped)
        except InputError as error:
            result = JobResult(None, self._folder, redaction.scrub(str(error)))
        except KeyboardInterrupt:
            result = JobResult(None, self._folder, "Interrupted.", INTERRUPTED)
        result.label = self._label
        if interrupted:
            result.exit_code = INTERRUPTED
        return result

    def _never_started(self, results: Sequence[JobResult]) -> JobResult:
        codes = {result.exit_code for result in results}
        problem = next((r.problem for r in results if r.problem != NOT_RUN), NOT_RUN)
        if codes == {BAD_INPUT} and self._is_new:
            # All but a launcher's own logs, which may say more.
            (self._folder / CONFIG_FILE).unlink()
            if not any(self._folder.glob("launcher/.submitit/*/*.err")):
                shutil.rmtree(self._folder, ignore_errors=True)
            return JobResult(None, None, problem, BAD_INPUT, self._label)
        return JobResult(None, self._folder, problem, max(codes), self._label)

    def _merged(self, stopped: str | None) -> JobResult:
        with contextlib.ExitStack() as held:
            for folder in self._folders:
                held.enter_context(holding(folder))
            reports = filter(None, map(read_report, self._folders))
            said = [warning for report in reports for warning in report["warnings"]]
            part = Part("merge", stopped=stopped, ledger=self._ledger)
            run = Run(self._spec, self._folder, Observer(), part, self._functions)
            fresh = {text: text for text in said if text not in self._warnings.values()}
            run.state.warnings |= self._warnings | fresh
            run.merged_lines = self._lines(run.recorder)
            return run()

    def _lines(self, recorder: RecorderBase) -> Iterator[Line]:
        """An earlier merge's events keep their numbers, by which a receiver knows them."""
        scored: set[SampleKey] = set()
        stands = Standing(recorder)
        for line in _events(self._folder):
            # The next number was the earlier final report's.
            recorder.next_event_id = max(recorder.next_event_id, line["event_id"] + 2)
            if is_outcome(line) and stands(line):
                scored.add(key_of(line))
        paid: set[str] = set()
        for line in _events(self._folder):
            if is_paid(line):
                paid.add(_identity(line))
            if is_paid(line) or key_of(line) in scored:
                yield line
        for line in (line for folder in self._folders for line in _events(folder)):
            known = paid and _identity(line) in paid if is_paid(line) else key_of(line) in scored
            if not known:
                line["event_id"] = recorder.next_event_id
                recorder.next_event_id += 1
                yield line


def _identity(line: Line) -> str:
    return jsonio.digest([key_of(line), line["role"], line["type"], line["created_at"]])


def _events(folder: Path) -> Iterator[Line]:
    if (log := folder / LOG_FILE).exists():
        yield from (line for _, _, line in read_log(log) if "type" in line)


def _is_done(folder: Path) -> bool:
    return not may_have_more_to_ask(read_report(folder))


def _why_unfinished(results: Sequence[JobResult]) -> str | None:
    """Errors alone stop nothing: whether they are too many is judged on the whole run."""
    reasons = [
        (result.label[result.label.rindex("shard ") :].capitalize(), reason)
        for result in results
        if (reason := result.report["stopped"] if result.report else result.problem)
    ]
    return next((f"{shard}: {reason}" for shard, reason in reasons), None)
