"""Carrying out an invocation. The command line and `evals.run` both come through here."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from evals.analysis.results import Results
from evals.config.invocation import Invocation
from evals.config.plan import Plan, resumed
from evals.core import InputError
from evals.core.exit_codes import BAD_INPUT, COMPLETE, GATE_FAILED, INCOMPLETE, INTERRUPTED
from evals.engine.run_state import Part
from evals.interop.hosted import sharing_workers
from evals.runner.baselines import refuse_lone_baseline
from evals.runner.ending import below_floor
from evals.runner.parallel.launch import launch, parallel_or_none, run_here
from evals.runner.parallel.shards import Sharded, runs_in_shards
from evals.runner.planning import plan_for
from evals.runner.result import JobResult, Observer, may_have_more_to_ask
from evals.runner.spending import shared_ledger
from evals.runner.sweep import Sweep, folder_for
from evals.runner.unit import LOST, Unit
from evals.store.folder import LOG_FILE, holding, read_report, read_spec
from evals.util import redaction
from evals.util.user_code import Functions


@dataclass
class Finished:
    """How each job of an invocation ended."""

    results: list[JobResult]
    is_sweep: bool = False
    sweep_folder: Path | None = None

    @property
    def folder(self) -> Path | None:
        """The one that names all of it."""
        return self.sweep_folder if self.is_sweep else self.results[0].folder

    @property
    def exit_code(self) -> int:
        codes = {result.exit_code for result in self.results}
        if codes == {BAD_INPUT}:
            return BAD_INPUT
        codes = {INCOMPLETE if code == BAD_INPUT else code for code in codes}
        return next(
            (code for code in (INTERRUPTED, INCOMPLETE, GATE_FAILED) if code in codes), COMPLETE
        )


@sharing_workers()
def execute(invocation: Invocation, observer: Observer) -> Finished:
    source, functions = invocation.source, invocation.functions
    if invocation.mode != "resume":
        return carry_out(plan_for(invocation), invocation, observer)
    if invocation.names_a_sweep:
        return _sweep(Sweep.reopen(invocation), observer, functions, ())
    spec, launcher = resumed(invocation, read_spec(source))
    refuse_lone_baseline(spec)
    return _alone(Unit(spec, source, functions=functions), launcher, observer, ())


@sharing_workers()
def carry_out(
    plan: Plan, invocation: Invocation, observer: Observer, earlier: Sequence[Unit] = ()
) -> Finished:
    """What the command has spent on `earlier` runs counts against its budget."""
    if plan.is_sweep:
        return _sweep(Sweep.new(plan, invocation), observer, invocation.functions, earlier)
    spec = plan.jobs[0].spec
    assert spec
    unit = Unit(spec, folder_for(plan.jobs[0]), functions=invocation.functions)
    return _alone(unit, plan.launcher, observer, earlier)


def _alone(unit: Unit, launcher: Any, observer: Observer, earlier: Sequence[Unit]) -> Finished:
    if launcher is not None and unit.spec.shards == 1:
        raise InputError("A launcher runs the jobs of a sweep or shards. Add -m, or shards=N.")
    launcher = _launcher(launcher, unit.functions)
    with shared_ledger([unit, *earlier], unit.folder) as ledger:
        (result,) = _finish([unit], launcher, observer, unit.folder, ledger)
    result.has_floor = unit.spec.min_score is not None
    return Finished([result])


def _launcher(config: Any, functions: Functions) -> Any:
    if (launcher := parallel_or_none(config)) is not None and functions:
        raise InputError(
            f"A launcher's workers cannot import {next(iter(functions))}. "
            "Define it at the top level of a module."
        )
    return launcher


def _sweep(
    sweep: Sweep, observer: Observer, functions: Functions, earlier: Sequence[Unit]
) -> Finished:
    results: dict[int, JobResult] = {}
    units: dict[int, Unit] = {}
    every: list[Unit] = []
    if sweep.plan.launcher is not None and sweep.folder is None:
        raise InputError(
            "recorder=console cannot be used with a launcher, because its workers write to a "
            "shared run folder. Choose another recorder."
        )
    launcher = _launcher(sweep.plan.launcher, functions)
    with holding(sweep.folder) if sweep.folder else contextlib.nullcontext():
        sweep.save()
        for index, (job, folder) in enumerate(zip(sweep.plan.jobs, sweep.run_folders, strict=True)):
            if job.spec is None:
                results[index] = JobResult(problem=job.error, exit_code=BAD_INPUT, label=job.label)
                observer.ended(results[index])
                continue
            every.append(unit := Unit(job.spec, folder, job.label, functions=functions))
            saved = _from_disk(unit)
            # A racer finds its verdict again, with no request, since its baseline may be mended.
            if saved and _leaves_nothing_to_do(saved) and not job.spec.until:
                results[index] = saved
            else:
                units[index] = unit
        with shared_ledger([*every, *earlier], sweep.folder) as ledger:
            finished = _finish(list(units.values()), launcher, observer, sweep.folder, ledger)
    results |= dict(zip(units, finished, strict=True))
    for index, job in enumerate(sweep.plan.jobs):
        results[index].has_floor = bool(job.spec and job.spec.min_score is not None)
    return Finished([results[index] for index in sorted(results)], True, sweep.folder)


def _leaves_nothing_to_do(result: JobResult) -> bool:
    if not (report := result.report) or may_have_more_to_ask(report):
        return False
    return not (report.get("undelivered_events") or "early_stop" in report)


def _finish(
    units: list[Unit], launcher: Any, observer: Observer, home: Path | None, ledger: Path | None
) -> list[JobResult]:
    """Launch all the runs and shards together, then merge each sharded run."""
    results: dict[int, JobResult] = {}
    sharded: dict[int, Sharded] = {}
    for unit in units:
        unit.part = Part(ledger=ledger)
    parts: dict[int, list[Unit]] = {}
    with contextlib.ExitStack() as resources:
        for index, unit in enumerate(units):
            try:
                if runs_in_shards(unit):
                    sharded[index] = Sharded(unit, resources, parallel=launcher is not None)
                parts[index] = sharded[index].units if index in sharded else [unit]
            except InputError as error:
                problem = redaction.scrub(str(error))
                results[index] = JobResult(None, None, problem, BAD_INPUT, unit.label)
                observer.ended(results[index])
        work = [part for each in parts.values() for part in each]
        ended = iter(
            launch(work, launcher, observer, home / "launcher")
            if launcher is not None and home
            else run_here(work, observer)
        )
        for index, each in parts.items():
            own = [next(ended) for _ in each]
            if index in sharded:
                results[index] = sharded[index].merge(own)
                observer.ended(results[index])
            else:
                results[index] = _with_what_it_wrote(own[0], units[index])
    return [results[index] for index in range(len(units))]


def _with_what_it_wrote(result: JobResult, unit: Unit) -> JobResult:
    if result.problem == LOST and unit.folder and (unit.folder / LOG_FILE).exists():
        with contextlib.suppress(InputError):
            result.report, result.folder = Results(unit.folder).report, unit.folder
    return result


def _from_disk(unit: Unit) -> JobResult | None:
    if unit.folder is None or not (report := read_report(unit.folder)):
        return None
    if report["status"] != "complete":
        return JobResult(report, unit.folder, label=unit.label)
    problem = below_floor(report, unit.spec.min_score)
    return JobResult(report, unit.folder, problem, GATE_FAILED if problem else COMPLETE, unit.label)
