"""The rows that a run has to get right, whatever its score."""

import itertools
from collections.abc import Sequence

from evals.core import JsonObject
from evals.store.tally import Outcome, Tally, by_sample

NOT_RUN = "was not run"


def unmet_rows(tally: Tally, metric: str, best: float | None) -> list[JsonObject]:
    """Each marked row that lacks the `best` score in any of its repeats, and `why`."""
    asked = itertools.chain(tally.outcomes, tally.out_of_turn)
    marked = (o for o in asked if tally.must_pass and o.key.sample in tally.must_pass)
    return [
        tally.must_pass[repeats[0].key.sample] | {"why": why}
        for repeats in by_sample(marked)
        if (why := shortfall(repeats, metric, best))
    ]


def shortfall(repeats: Sequence[Outcome], metric: str, best: float | None) -> str | None:
    scores = [outcome.scores[metric] for outcome in repeats if metric in outcome.scores]
    if best is not None and (failed := sum(abs(score - best) > 1e-9 for score in scores)):
        return "failed" + f" in {failed} of {len(repeats)} repeats" * (len(repeats) > 1)
    if any(outcome.error for outcome in repeats):
        return "ended in an error"
    if best is None or len(scores) < len(repeats):
        return "has no score that says whether it passed"
    return None
