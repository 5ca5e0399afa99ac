"""A run's own verdict: against its baseline, or between the two sides that it holds."""

from pathlib import Path

from evals.analysis.comparing.comparison import UNDECIDED, WORSE, Comparison
from evals.analysis.comparing.criteria import PRIMARY, Criteria
from evals.analysis.comparing.matchup import Matchup
from evals.analysis.results import Results
from evals.analysis.summary import per_sample_metric
from evals.core import InputError, JsonObject
from evals.core.spec import RunSpec
from evals.store.folder import is_run, relocated


def saved_baseline(spec: RunSpec, folder: Path) -> Results | None:
    """As it stands on disk."""
    if not (spec.until and (race := spec.provenance.race) and (saved := race.baseline)):
        return None
    found = relocated(Path(saved.path), saved.run_id, folder)
    if not is_run(found, saved.run_id):
        raise InputError(f"The baseline is not in {saved.path}. To do without it, add until=null.")
    return Results(found)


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


def as_saved(c: Comparison) -> JsonObject:
    """For the report."""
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
