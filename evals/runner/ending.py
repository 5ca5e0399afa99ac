"""Whether a run is complete, and its exit code."""

from evals.analysis.summary import Ending
from evals.core import Report
from evals.core.spec import RunSpec
from evals.engine.run_state import RunState
from evals.runner.result import COMPLETE, GATE_FAILED, INCOMPLETE, INTERRUPTED
from evals.store.tally import INVALID


def ending_of(run: RunState, spec: RunSpec) -> Ending:
    errors, done = run.log.tally.errors.total(), len(run.log.tally.outcomes)
    if run.options.part.stage != "shard":  # The merge counts over all shards.
        _warn_of_doubts(run, spec)
    nothing_scored = done > 0 and errors == done
    tolerable = errors <= spec.tolerate_errors * run.planned + 1e-9 and not nothing_scored
    complete = not run.halted and done >= run.planned and tolerable
    return Ending(
        status="complete" if complete else "incomplete",
        planned=run.planned,
        stopped=run.halted,
        ranges=run.log.spec.get("ranges", {}),
        lower_is_better=run.log.spec.get("lower_is_better", []),
        warnings=list(run.warnings.values()),
    )


def _warn_of_doubts(run: RunState, spec: RunSpec) -> None:
    tally = run.log.tally
    scored = len(tally.outcomes) - tally.errors.total()
    if invalid := sum(outcome.facts.get("choice") == INVALID for outcome in tally.outcomes):
        run.warn(
            f"{invalid} of the judge's {scored} verdicts named no choice. `score` counts "
            "them as the lowest; `score_of_valid` and comparisons leave them out."
        )
    if unscored := tally.count("unscored"):
        run.warn(f"The check could not score {unscored} of {scored} replies; they are left out.")
    for role, spend in tally.spend.items():
        names = {served.partition(" (")[0] for served in spend.served}
        if len(names) > 1 and not spec.model.class_:
            run.warn(f"The {role} changed during the run: {', '.join(sorted(names))}.")


def exit_code(run: RunState, report: Report, floor: float | None) -> int:
    if run.interrupted:
        return INTERRUPTED
    if report["status"] != "complete":
        return INCOMPLETE
    is_shard = run.options.part.stage == "shard"
    return GATE_FAILED if not is_shard and below_floor(report, floor) else COMPLETE


def below_floor(report: Report, floor: float | None) -> str | None:
    if floor is None:
        return None
    name, below = report["primary_metric"], f"below min_score={floor:g}."
    if (score := report["metrics"].get(name or "")) is None:
        return "min_score is set, but the eval reports no primary metric."
    if score < floor - 1e-12:
        return f"{name} is {score:.4g}, {below}"
    if (worst := report.get("worst_case", score)) < floor - 1e-12:
        return f"With errors as the worst score, {name} is {worst:.4g}, {below}"
    return None
