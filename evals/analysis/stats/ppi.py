"""Prediction-powered inference with power tuning (PPI++). docs/statistics.md gives the method."""

import math
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass
from statistics import covariance, fmean

from evals.analysis.stats.intervals import cluster_sums, t_quantile
from evals.analysis.stats.paired import ALPHA, samples_to_detect
from evals.core import Interval

#: With fewer labelled samples or clusters, no spread is left to measure once the weight is fitted.
FEWEST_LABELS = 3
# One more error of this share of the range keeps a few, similar errors from looking certain.
_SPARE_ERROR = 0.3


@dataclass
class PpiEstimate:
    """The mean of what people would say of every sample."""

    mean: float
    interval: Interval
    #: For a mean of 0.
    p_value: float
    #: How much of the judge's figure was used, from 0 to 1.
    weight: float
    labels: int
    #: The parts of the mean's variance that more labels would leave, and that they would shrink.
    floor: float
    reducible: float

    def labels_to_detect(self, size: float) -> int | None:
        """None if no number of labels on these samples would do."""
        room = 10**6 / samples_to_detect(size, 10**6) - self.floor if size else 0
        return math.ceil(self.labels * self.reducible / room) if room > 0 else None


def ppi_mean(
    judged: Sequence[float],
    labels: Mapping[int, float],
    clusters: Sequence[Hashable] | None,
    bounds: Interval,
    certain: Collection[int] = (),
) -> PpiEstimate:
    """`labels` and `certain` go by position in `judged`. A certain value needs no correction."""
    total, n = len(judged), len(labels)
    labelled_units = len({clusters[place] for place in labels}) if clusters else n
    if labelled_units < FEWEST_LABELS:
        variance = (bounds[1] - bounds[0]) ** 2 / 4 / max(1, n)
        return PpiEstimate(fmean(labels.values() or judged), bounds, 1.0, 0, n, 0, variance)
    said, beside = list(labels.values()), [judged[place] for place in labels]
    others = [v for place, v in enumerate(judged) if place not in labels and place not in certain]
    weight, doubtful = _tuned_weight(said, beside, others), n + len(others)

    def fitted(slope: float) -> list[float]:
        bias = fmean(said) - slope * fmean(beside)
        return [v if place in certain else slope * v + bias for place, v in enumerate(judged)]

    # This is the paper's estimate, written over all the samples so that clusters can be summed.
    values = fitted(weight * doubtful / len(others) if others else 0)
    mean, stands_for = min(bounds[1], max(bounds[0], fmean(values))), doubtful / total / n
    shares = [(value - mean) / total for value in values]
    errors = [stands_for * (labels.get(place, value) - value) for place, value in enumerate(values)]
    parts = cluster_sums([x + y for x, y in zip(shares, errors, strict=True)], clusters)
    variance = _sum_of_powers(parts, 2) * labelled_units / (degrees := labelled_units - 2)
    variance += (stands_for * _SPARE_ERROR * (bounds[1] - bounds[0])) ** 2
    floor = min(variance, _sum_of_powers(cluster_sums(shares, clusters), 2))
    skew = _sum_of_powers(parts, 3) / variance
    # Labels that happen to be alike pull the tuned weight down, but not the slope of a regression.
    slope = covariance(said, beside) / covariance(beside, beside) if len(set(beside)) > 1 else 0
    centres = mean, fmean(fitted(min(1, max(0, slope))))

    def interval(alpha: float) -> Interval:
        t = t_quantile(degrees, alpha)
        # Labels that all agree with the judge may have missed so large a share of its errors.
        unseen = (1 - alpha ** (1 / labelled_units)) * doubtful / total
        low = min(min(centres) - _reach(t, variance, -skew), mean - unseen * (mean - bounds[0]))
        high = max(max(centres) + _reach(t, variance, skew), mean + unseen * (bounds[1] - mean))
        return max(bounds[0], low), min(bounds[1], high)

    holding, excluding = 0.0, 1.0
    for _ in range(30):
        low, high = interval(alpha := (holding + excluding) / 2)
        holding, excluding = (alpha, excluding) if low <= 0 <= high else (holding, alpha)
    return PpiEstimate(mean, interval(ALPHA), excluding, weight, n, floor, variance - floor)


def _tuned_weight(said: Sequence[float], beside: Sequence[float], others: Sequence[float]) -> float:
    """The paper's lambda, from the judge's values `beside` the labels, and its `others`."""
    n, every = len(said), [*beside, *others]
    if not others or (spread := covariance(every, every)) < 1e-12:
        return 0.0
    ideal = covariance(said, beside) * (n - 1) / n / ((1 + n / len(others)) * spread)
    return min(1.0, max(0.0, ideal))


def _reach(t: float, variance: float, skew: float) -> float:
    """As in Wilson's interval, the variance grows with the distance towards the long tail."""
    lean = t**2 * max(0, skew) / 2
    return lean + math.sqrt(lean**2 + t**2 * variance)


def _sum_of_powers(values: Sequence[float], power: int) -> float:
    return math.fsum(each**power for each in values)
