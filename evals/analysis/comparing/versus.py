"""A run of `versus`, which holds both sides of its comparison."""

from array import array
from collections.abc import Sequence
from dataclasses import replace

from evals.analysis.comparing.metrics import Metric
from evals.analysis.comparing.pairing import ScoredSample
from evals.core import InputError
from evals.store.tally import B_FAILED, CONTRADICTION, PREFERENCE, Tally

#: A judge that tossed a coin would contradict itself twice as often.
MOST_CONTRADICTIONS = 0.25


def as_shares(metric: Metric) -> Metric:
    """Each side's share of the judge's vote. B's minus A's is the preference."""
    if metric.name != PREFERENCE:
        raise InputError(
            f"A versus run can be compared only on the metric {PREFERENCE}. Remove --metric."
        )
    a, b = (array("d", ((1 + sign * value) / 2 for value in metric.b)) for sign in (-1, 1))
    return replace(metric, a=a, b=b, bounds=(0, 1))


def b_failed(sample: ScoredSample) -> bool:
    return sample.first.facts.get("unscored") == B_FAILED


def at_worst(
    metric: Metric, samples: Sequence[ScoredSample], places: Sequence[int]
) -> list[tuple[int, float, float]]:
    """The shares with each error of B's run as a loss; none if it had none.

    A failure of the judge says nothing of either side, and stays out.
    """
    lost = [(place, 1.0, 0.0) for place in places if b_failed(samples[place])]
    return lost and lost + [(n, metric.a[n], metric.b[n]) for n in places if metric.is_known(n)]


def is_erratic(tally: Tally) -> bool:
    return tally.score_sums[CONTRADICTION] > MOST_CONTRADICTIONS * tally.score_counts[CONTRADICTION]
