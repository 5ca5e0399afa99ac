"""One score for several evals."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from evals.analysis.comparing.comparison import BETTER, UNDECIDED, WORSE, Comparison
from evals.analysis.stats.intervals import Z, weighted_sum
from evals.analysis.stats.paired import ALPHA, sign_flip
from evals.core import Interval


class Mean(NamedTuple):
    """A weighted mean of evals' scores, for A and for B."""

    a: float
    b: float
    difference: float
    interval: Interval


def scaled(score: float, bounds: Interval, higher_is_better: bool) -> float:
    """From 0 at the worst end of its range to 1 at the best."""
    return abs(score - bounds[0 if higher_is_better else 1]) / (bounds[1] - bounds[0])


class MeanOfEvals:
    """B against A on the mean of several evals, each scaled so that 0 is worst and 1 is best."""

    def __init__(self, comparisons: Sequence[Comparison], numbers: dict[Hashable, int]) -> None:
        """Each comparison's metric is bounded. `numbers` is for `Pairing.units`."""
        self.comparisons = comparisons
        self._units = [c.pairing.units(numbers) for c in comparisons]
        self.uncorrected_p_value = sign_flip([s for s in self.shares().values() if abs(s) > 1e-12])
        self.p_value = self.uncorrected_p_value

    @property
    def verdict(self) -> str:
        if self.p_value >= ALPHA:
            return UNDECIDED
        return BETTER if self.by_eval.difference > 0 else WORSE

    @cached_property
    def by_eval(self) -> Mean:
        return self._mean([1.0] * len(self.comparisons))

    @cached_property
    def by_sample(self) -> Mean:
        return self._mean([c.paired for c in self.comparisons])

    def shares(self) -> dict[int, float]:
        """What each unit adds to the difference, enlarged to about the size of a score."""
        sums: dict[int, float] = defaultdict(float)
        most = max(c.paired for c in self.comparisons)
        for c, units in zip(self.comparisons, self._units, strict=True):
            for unit, share in c.change.shares(units).items():
                sums[unit] += share * _factor(c) * most / c.paired
        return sums

    def _mean(self, sizes: Sequence[float]) -> Mean:
        weights = [size / sum(sizes) for size in sizes]
        weighted = list(zip(weights, self.comparisons, strict=True))
        a, b = (
            math.fsum(
                weight * scaled(c.change.means[side], c.metric.bounds, c.metric.higher_is_better)
                for weight, c in weighted
            )
            for side in (0, 1)
        )
        difference, (low, high) = weighted_sum([(weight, *_gain(c)) for weight, c in weighted])
        # Evals that ask the same questions are not independent, and may need a wider interval.
        residuals: dict[int, float] = defaultdict(float)
        for (weight, c), units in zip(weighted, self._units, strict=True):
            for place, residual in _residuals(c):
                residuals[units[place]] += weight * residual
        half = Z * math.sqrt(math.fsum(each**2 for each in residuals.values()))
        return Mean(a, b, difference, (min(low, difference - half), max(high, difference + half)))


def _factor(c: Comparison) -> float:
    return c.metric.sign / c.metric.span


def _gain(c: Comparison) -> tuple[float, Interval]:
    low, high = sorted(_factor(c) * end for end in c.change.difference.interval)
    return _factor(c) * c.change.difference.mean, (low, high)


def _residuals(c: Comparison) -> Iterator[tuple[int, float]]:
    change, factor = c.change, _factor(c) / c.paired
    for place, x, y in zip(change.places, change.before, change.after, strict=True):
        yield place, factor * (y - x - change.difference.mean)
