"""Whether a run is complete, and its exit code."""

from __future__ import annotations

from evals.analysis.summary import Ending, Report
from evals.core.spec import RunSpec
from evals.engine.context import RunContext
from evals.runner.result import COMPLETE, GATE_FAILED, INCOMPLETE, INTERRUPTED
from evals.store.tally import INVALID


def ending_of(run: RunContext, spec: RunSpec, ranges: dict[str, tuple[float, float]]) -> Ending:
    tally = run.recorder.tally
    errors, done = tally.errors.total(), len(tally.outcomes)
    if not run.is_shard:  # the merge counts over all shards
        _warn_of_doubts(run, spec)
    if failure := next(iter(run.recorder.failures_outside_samples()), None):
        run.halt(f"A request outside the sample loop failed: {failure}")
    nothing_scored = done > 0 and errors == done
    tolerable = errors <= run.tolerate_errors * run.planned + 1e-9 and not nothing_scored
    complete = not run.halted and done >= run.planned and tolerable
    return Ending(
        status="complete" if complete else "incomplete",
        planned=run.planned,
        stopped=run.halted,
        ranges=ranges,
        warnings=list(run.warnings.values()),
    )


def _warn_of_doubts(run: RunContext, spec: RunSpec) -> None:
    tally = run.recorder.tally
    scored = len(tally.outcomes) - tally.errors.total()
    if invalid := sum(outcome.facts.get("choice") == INVALID for outcome in tally.outcomes):
        run.warn(
            f"{invalid} of the judge's {scored} verdicts named no choice. `score` counts "
            "them as the lowest; `score_of_valid` and comparisons leave them out."
        )
    for role, spend in tally.spend.items():
        names = {served.partition(" (")[0] for served in spend.served}
        if len(names) > 1 and not spec.model.class_:
            run.warn(f"The {role} changed during the run: {', '.join(sorted(names))}.")


def exit_code(run: RunContext, report: Report, floor: float | None) -> int:
    if run.interrupted:
        return INTERRUPTED
    if report["status"] != "complete":
        return INCOMPLETE
    return GATE_FAILED if not run.is_shard and below_floor(report, floor) else COMPLETE


def below_floor(report: Report, floor: float | None) -> str | None:
    if floor is None:
        return None
    name, below = report["primary_metric"], f"below min_score={floor:g}."
    if (score := report["metrics"].get(name)) is None:
        return "min_score is set, but the eval reports no primary metric."
    if score < floor - 1e-12:
        return f"{name} is {score:.4g}, {below}"
    if (worst := report.get("worst_case", score)) < floor - 1e-12:
        return f"With errors as the worst score, {name} is {worst:.4g}, {below}"
    return None
