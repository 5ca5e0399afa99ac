"""What is said of the rows that were asked again."""

from collections.abc import Iterator

from evals import wording
from evals.analysis.comparing.comparison import WORSE, Comparison
from evals.analysis.comparing.comparison_set import ComparisonSet
from evals.analysis.comparing.run_pair import RunPair
from evals.core import JsonObject, excerpt, total
from evals.wording import Quote, counted


def verdicts(c: Comparison) -> Iterator[str]:
    """The one on these rows, and the one on others."""
    here = "the fresh draws show no loss overall"
    if c.change.is_worse_on_these_rows:
        here = f"B is {WORSE}; {wording.p_value(c.change.p_within_rows)} (fresh draws, one-sided)"
    yield f"On these rows, {here}."
    yield f"On other questions like them, the verdict is {c.verdict}, from the first draws alone."


def on_draws(comparisons: ComparisonSet, pair: RunPair, quote: Quote = str) -> Iterator[str]:
    if not comparisons.confirmation:
        return
    draws, about = pair.draws, as_data(comparisons, pair)
    if draws.rounds:
        cost = f", for {wording.dollars(about['cost_usd'])}" if about["cost_usd"] else ""
        rows, replies = counted(len(draws.places), "row"), counted(about["draws"], "draw")
        yield f"Asked again: {rows}, in {counted(draws.rounds, 'round')} and {replies}{cost}."
    if draws.why_alone:
        yield (
            f"A could not be asked again. {quote(excerpt(draws.why_alone, 300))} So only B was, "
            "and a row counts as broken if A passed it and B never does."
        )
    if not comparisons.is_confirmed:
        yield "The confirmation is not finished, so none of its draws is counted yet."


def passes(row: JsonObject) -> str:
    """Of a row's fresh draws."""
    sides = ((side.upper(), row["draws"][side]) for side in "ab")
    return ", ".join(
        f"{name} passed {n['passed']} of {n['asked']}" for name, n in sides if n["asked"]
    )


def as_data(comparisons: ComparisonSet, pair: RunPair) -> JsonObject:
    runs = pair.draws.runs
    return {
        "finished": comparisons.is_confirmed,
        "broken": len(pair.confirmed_breaks),
        "draws": sum(len(run.tally.outcomes) for run in runs),
        "cost_usd": total([run.report["cost_usd"] for run in runs]),
        "runs": [str(run.folder) for run in runs],
        "why_only_b": pair.draws.why_alone,
    }
