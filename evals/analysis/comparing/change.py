"""A difference between two runs, and its tests."""

import math
from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property

from evals.analysis.comparing.methods import Method
from evals.analysis.comparing.metrics import Metric
from evals.analysis.comparing.worst_case import RowScores
from evals.analysis.stats.intervals import allowing_for_unseen
from evals.analysis.stats.paired import for_graded_scores
from evals.analysis.stats.within_rows import LEVEL, LossTest, Tries


class Change:
    """B minus A over some pairs, tested."""

    def __init__(
        self,
        method: Method,
        metric: Metric,
        rows: Iterable[tuple[int, float, float]],
        repeats: Callable[[], Iterable[RowScores]] = tuple,
    ) -> None:
        """Each row has a pair's place, A's value and B's. There must be one at least.

        `repeats` gives the scores behind those values, where each is a draw of its own.
        """
        self._metric, self._repeats = metric, repeats
        self.places, self.before, self.after = array("i"), array("d"), array("d")
        for place, x, y in rows:
            self.places.append(place)
            self.before.append(x)
            self.after.append(y)
        self.difference = method.test(self.places, self.before, self.after, metric.bounds)
        if metric.is_graded and metric.is_bounded and method.is_plain:
            (low, high), before = metric.bounds, self.means[0]
            ends = low - before, high - before
            self.difference = for_graded_scores(self.difference, ends, len(self.places))
        #: A comparison set corrects it for the other tests.
        self.p_value = min(1.0, method.family * self.difference.p_value)
        #: That of a loss on these very rows. It depends on the other tests, so a set fills it in.
        self.p_within_rows = 1.0

    @property
    def loss(self) -> float:
        return -self._metric.sign * self.difference.mean

    @property
    def is_loss(self) -> bool:
        return self.loss > 1e-12

    @property
    def is_worse_on_these_rows(self) -> bool:
        return self.p_within_rows <= LEVEL

    @property
    def losses(self) -> tuple[float, float]:
        """The smallest and the largest loss that the samples leave possible."""
        metric, found = self._metric, self.difference
        ends = [*found.interval]
        if metric.is_bounded and not found.allows_for_rare:
            ends += allowing_for_unseen(found.mean, found.units, (-metric.span, metric.span))
        losses = [-metric.sign * end for end in ends]
        return min(losses), max(losses)

    @property
    def may_lose_past_margin(self) -> bool:
        return self.losses[1] > self._metric.margin + 1e-12

    @cached_property
    def loss_test(self) -> LossTest:
        return LossTest(Counter(tries_of(self._metric, a, b) for _, a, b in self._repeats()))

    @property
    def means(self) -> tuple[float, float]:
        return math.fsum(self.before) / len(self.places), math.fsum(self.after) / len(self.places)

    def shares(self, units: Sequence[int]) -> dict[int, float]:
        """The sum of each unit's differences, if it has any."""
        sums: dict[int, float] = defaultdict(float)
        for place, x, y in zip(self.places, self.before, self.after, strict=True):
            if x != y:
                sums[units[place]] += y - x
        return sums


def tries_of(metric: Metric, a: list[float], b: list[float]) -> Tries:
    """Repeats that lie far apart in one half of the range are split at their own middle."""
    passes = metric.passes
    if a[1:] and b[1:] and len({*map(passes, a + b)}) == 1:
        low, high = min(a + b), max(a + b)
        if high - low >= metric.span / 4:
            above = [sum(metric.sign * (2 * x - low - high) > 0 for x in side) for side in (a, b)]
            return Tries(above[0], len(a), above[1], len(b))
    return Tries(sum(map(passes, a)), len(a), sum(map(passes, b)), len(b))
