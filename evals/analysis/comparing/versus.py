"""A run of `versus`, turned into the two sides that the rest of a comparison works on."""

import math
from array import array
from collections.abc import Iterable
from dataclasses import replace
from operator import attrgetter

from evals.analysis.comparing.corrected import Corrected
from evals.analysis.comparing.methods import Method
from evals.analysis.comparing.metrics import Metric
from evals.analysis.comparing.pairing import Pairing, ScoredSample
from evals.core import InputError
from evals.core.provenance import Side
from evals.store.tally import CONTRADICTION, PREFERENCE, Tally

#: A judge that tossed a coin would contradict itself twice as often.
_MOST_CONTRADICTIONS = 0.25


def two_sides(method: Method, metrics: Iterable[Metric]) -> tuple[Method, list[Metric]]:
    """They are those of the run paired with itself. Each side gets its share of each vote."""
    method = replace(method, pairing=_with_sides(method.pairing))
    if isinstance(method, Corrected):
        labels = {place: _shares(vote) for place, (_, vote) in method.labels.items()}
        certain = {n for n, sample in enumerate(method.pairing.b) if not _was_judged(sample)}
        method = replace(method, labels=labels, certain=certain)
    return method, list(map(_as_shares, metrics))


def is_erratic(tally: Tally) -> bool:
    judged = tally.score_counts[CONTRADICTION]
    return tally.score_sums[CONTRADICTION] > _MOST_CONTRADICTIONS * judged


def identical_pairs(tally: Tally) -> int:
    """How many tied without the judge."""
    judged = {each.key.sample for each in tally.outcomes if CONTRADICTION in each.scores}
    tied = {each.key.sample for each in tally.outcomes if each.scores.get(PREFERENCE) == 0}
    return len(tied - judged)


def _with_sides(pairing: Pairing) -> Pairing:
    run, unpaired = pairing.runs[1], 0
    sides = Side(run_id=run.run_id, name="reply_a"), Side(run_id=run.run_id, name="reply_b")
    if saved := run.sides:
        sides = saved.a, saved.b
        # A limit on the pairs that were judged applies to the others in proportion.
        unpaired = saved.unpaired and math.ceil(saved.unpaired * len(pairing.a) / saved.pairs)
    return replace(
        pairing,
        sides=sides,
        unpaired=unpaired,
        has_erratic_judge=is_erratic(run.tally),
        reply_of_a=attrgetter("rival_reply"),
    )


def _shares(vote: float) -> tuple[float, float]:
    """A's and B's. B's minus A's is the preference."""
    return (1 - vote) / 2, (1 + vote) / 2


def _as_shares(metric: Metric) -> Metric:
    if metric.name != PREFERENCE:
        raise InputError(
            f"A versus run can be compared only on the metric {PREFERENCE}. Remove --metric."
        )
    a, b = (array("d", (_shares(vote)[side] for vote in metric.b)) for side in (0, 1))
    return replace(metric, a=a, b=b, bounds=(0, 1), is_preference=True)


def _was_judged(sample: ScoredSample) -> bool:
    """Equal replies tie without a judge."""
    return any(CONTRADICTION in each.scores for each in sample.repeats)
