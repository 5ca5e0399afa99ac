"""A run of `versus`, which holds both sides of its comparison."""

from array import array
from dataclasses import replace

from evals.analysis.comparing.metrics import Metric
from evals.core import InputError
from evals.store.tally import CONTRADICTION, PREFERENCE, Tally

#: A judge that tossed a coin would contradict itself twice as often.
MOST_CONTRADICTIONS = 0.25


def as_shares(metric: Metric) -> Metric:
    """Each side's share of the judge's vote. B's minus A's is the preference."""
    if metric.name != PREFERENCE:
        raise InputError(f"A run of versus compares its two sides on {PREFERENCE} alone.")
    a, b = (array("d", ((1 + sign * value) / 2 for value in metric.b)) for sign in (-1, 1))
    return replace(metric, a=a, b=b, bounds=(0, 1))


def is_erratic(tally: Tally) -> bool:
    return tally.score_sums[CONTRADICTION] > MOST_CONTRADICTIONS * tally.score_counts[CONTRADICTION]
