"""A run's own verdict: against its baseline, or between the two sides that it holds."""

from collections.abc import Mapping
from pathlib import Path

from evals.analysis.comparing.comparison import UNDECIDED, WORSE, Comparison
from evals.analysis.comparing.criteria import PRIMARY, Criteria
from evals.analysis.comparing.matchup import Matchup
from evals.analysis.results import Results
from evals.analysis.summary import per_sample_metric
from evals.core import InputError, Interval, JsonObject
from evals.core.spec import VERSUS_CLASS, RunSpec, amount_in
from evals.engine.run_state import RunState


def refuse_wide_margin(margin: str | None, ranges: Mapping[str, Interval]) -> None:
    """Under a forgotten percent sign, any loss would be called equivalent."""
    widest = max([1, *(high - low for low, high in ranges.values())])
    if margin and amount_in(margin) >= (1 if margin.endswith("%") else widest):
        raise InputError(f"margin={margin} allows any loss. Write 3 points as 0.03 or 3%.")


def standing(run: Results, baseline: Results | None) -> Comparison:
    """What `evals compare` finds. Raises InputError if that cannot compare them."""
    a = baseline or run
    # A log that is still open has no report, which would name the primary metric.
    declared = next(iter(a.config["eval"]["metrics"]), None)
    is_open = not a.is_complete and per_sample_metric(declared, a.tally)
    return Matchup(a, run, Criteria((str(declared) if is_open else PRIMARY,))).wholes[0]


def is_settled(c: Comparison) -> bool:
    """As for a gate, a B that fails on its hard samples must not look better for it."""
    if c.verdict in (WORSE, UNDECIDED):
        return c.verdict == WORSE
    return c.worst_case is None or c.verdict_on(c.worst_case) == c.verdict


def own(state: RunState, spec: RunSpec, folder: Path | None) -> JsonObject | None:
    """For the report. None if the run has no verdict of its own."""
    if not (folder and (spec.until or spec.eval.class_ == VERSUS_CLASS)):
        return None
    try:
        baseline = (run := Results(folder)).baseline()
        if baseline and (errors := baseline.tally.errors.total()):
            state.warn(f"The verdict leaves out {errors:,} samples on which the baseline failed.")
        return _as_saved(standing(run, baseline)) if baseline or run.is_versus else None
    except InputError as error:
        if not state.halted:
            state.warn(f"There is no verdict. {error}")
        return None


def _as_saved(c: Comparison) -> JsonObject:
    difference, worst = c.change.difference, c.worst_case
    return {
        "verdict": c.verdict,
        "baseline": None if c.pairing.is_versus else c.pairing.runs[0].run_id,
        "metric": c.metric.name,
        "difference": difference.mean,
        "interval": difference.interval,
        "p_value": c.change.p_value,
        "test": difference.test,
        "margin": c.metric.margin,
        "paired": c.paired,
        "worst_case": worst and c.verdict_on(worst),
    }
