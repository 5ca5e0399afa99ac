"""Whether a run is complete, and its exit code."""

from evals.analysis.comparing.versus import is_erratic
from evals.analysis.summary import RunEnding
from evals.core import JsonObject, Report
from evals.core.exit_codes import COMPLETE, GATE_FAILED, INCOMPLETE, INTERRUPTED
from evals.core.spec import NO_DIRECTION, RunSpec
from evals.engine.run_state import RunState
from evals.runner.versus import needs_baseline
from evals.store.tally import (
    B_FAILED,
    MAY_MEAN_FAILURE,
    PASSED,
    is_a_number,
    is_of_a_check,
)
from evals.version import __version__
from evals.wording import UNREAD_WARNING, erratic_judge, must_pass_failures, not_scored, unscored

#: The share of unread replies that passes without a warning.
_FEW = 0.03


def ending_of(run: RunState, spec: RunSpec, comparison: JsonObject | None) -> RunEnding:
    errors, done = run.log.tally.errors.total(), len(run.log.tally.outcomes)
    if run.options.part.stage != "shard":  # The merge counts over all shards.
        _warn_of_doubts(run, spec)
    # A draw may have only the one row on which B always fails.
    is_of_b = (draw := spec.provenance.draw) and draw.of == draw.between[1]
    nothing_scored = done > 0 and errors == done and not is_of_b
    tolerable = errors <= run.options.tolerate_errors * run.planned + 1e-9 and not nothing_scored
    complete = not run.halted and done >= run.planned and tolerable
    return RunEnding(
        status="complete" if complete else "incomplete",
        planned=run.planned,
        stopped=run.halted,
        resume_with=run.resume_with,
        ranges=run.log.spec.get("ranges", {}),
        lower_is_better=run.log.spec.get("lower_is_better", []),
        warnings=list(run.warnings.values()),
        unclear_checks=[
            t.removeprefix(MAY_MEAN_FAILURE) for t in run.warnings if t.startswith(MAY_MEAN_FAILURE)
        ],
        comparison=comparison,
    )


def _warn_of_doubts(run: RunState, spec: RunSpec) -> None:
    tally = run.log.tally
    scored = len(tally.outcomes) - tally.errors.total()
    for warning in unscored(tally):
        run.warn(warning)
    _warn_of_reading(run, spec, scored)
    if spec.eval.higher_is_better is None:
        run.warn(f"{NO_DIRECTION} Or give --better to `evals compare`.")
    if slow := tally.count("timed_out"):
        run.warn(
            f"{slow:,} of {scored:,} programs ran out of time, and count as wrong. To give them "
            f"more, use rescore= with a higher {tally.cures('timed_out').most_common(1)[0][0]}."
        )
    if spec.provenance.version != __version__:
        run.warn(
            f"Release {spec.provenance.version} began this run, and its grades are kept. "
            "rescore= grades every reply by this release's rules."
        )
    b_failed = sum(outcome.facts.get("unscored") == B_FAILED for outcome in tally.outcomes)
    if is_erratic(tally) and not needs_baseline(spec):
        run.warn(erratic_judge(tally))
    if lacking := b_failed + (sides.unpaired if (sides := spec.provenance.versus) else 0):
        run.warn(f"{lacking:,} samples lack a reply in one run or both, and are left out.")
    for role, spend in tally.spend.items():
        names = {served.partition(" (")[0] for served in spend.served}
        if len(names) > 1 and not spec.model.class_:
            run.warn(f"The {role} changed during the run: {', '.join(sorted(names))}.")


def _warn_of_reading(run: RunState, spec: RunSpec, scored: int) -> None:
    tally = run.log.tally

    def example(kind: str, cure: str = "") -> str:
        return f'"{tally.doubt_examples.get((kind, cure), (0, ""))[1]}"'

    if (unread := tally.count("unread")) > _FEW * scored:
        advice = cure = tally.cures("unread").most_common(1)[0][0]
        if (
            sum({"unread", "truncated"} <= each.facts.keys() for each in tally.outcomes)
            > unread / 2
        ):
            advice = (
                "Most of them reached the token limit. Raise it with eval.args.max_tokens or "
                "model.params."
            )
        run.warn(
            f"{UNREAD_WARNING} in {unread:,} of {scored:,} replies, such as "
            f"{example('unread', cure)}, so they count as wrong. {advice}".strip()
        )
    if disputed := tally.count("matches_disagree"):
        which = spec.eval.args.get("extract_match", "last")
        other = "first" if which == "last" else "last"
        run.warn(
            f"In {disputed:,} of {scored:,} replies the matches of eval.args.extract disagree, as "
            f"in {example('matches_disagree')}. The {which} was graded. The last match is right "
            "if the model corrects itself, and the first is right if it goes on to invent another "
            "question. To grade the other match, use rescore= with "
            f"eval.args.extract_match={other}."
        )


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
    problems = [_low_score(report, floor) or _unclear(report)]
    if failed := report.get("must_pass", {}).get("failed"):
        problems.append(must_pass_failures(failed))
    return " ".join(filter(None, problems)) or None


def short_of_perfect(report: Report) -> str | None:
    """Why not every row has passed, if it has not."""
    name = report["primary_metric"] or ""
    score, ends = report["metrics"].get(name), report["ranges"].get(name)
    if failed := report.get("must_pass", {}).get("failed"):
        return must_pass_failures(failed)
    if score is None:
        return "No row passed or failed."
    if is_a_number(name) and any(map(is_of_a_check, report["metrics"])):
        return "The checks give only numbers, so nothing says what passes. Give them min or max."
    if report["higher_is_better"] is None:
        return NO_DIRECTION
    if not ends:
        return f"{name} has no known range, so nothing says what passes. Set min_score."
    rule = "Without a min_score, every row must pass."
    best = ends[1 if report["higher_is_better"] else 0]
    if abs(score - best) > 1e-12:
        return f"{name} is {score:.4g}. {rule}"
    if abs((worst := report.get("worst_case", score)) - best) > 1e-12:
        return f"With {not_scored(report)} as the worst score, {name} is {worst:.4g}. {rule}"
    return _unclear(report)


def _unclear(report: Report) -> str | None:
    """The share of rows that pass is not known if a function's 0 may be a failure."""
    if not (report["primary_metric"] == PASSED and (names := report.get("unclear_checks"))):
        return None
    return (
        f"{', '.join(names)} gave 0 on some rows, which may or may not be a failure. Return True "
        "or False, or give the check `min`, or a `scale` if it only measures."
    )


def _low_score(report: Report, floor: float) -> str | None:
    """`floor` is the worst score that passes."""
    name, sign = report["primary_metric"], 1 if report["higher_is_better"] else -1
    below = f"below min_score={floor:g}."
    below = below if sign > 0 else f"and lower is better, so it is worse than min_score={floor:g}."
    if (score := report["metrics"].get(name or "")) is None:
        if name == PASSED:
            return (
                "min_score is set, but no row passed or failed, because the checks could not "
                "score any of them."
            )
        return "min_score is set, but the eval reports no primary metric."
    if sign * (score - floor) < -1e-12:
        return f"{name} is {score:.4g}, {below}"
    if sign * ((worst := report.get("worst_case", score)) - floor) < -1e-12:
        return f"With {not_scored(report)} as the worst score, {name} is {worst:.4g}, {below}"
    if report["samples"].get("unscored") and report["ranges"].get(name or "", ()) is None:
        return f"{name} has no range, so with {not_scored(report)} it may not meet min_score."
    return None
