"""A paired test that holds whenever it is stopped. docs/statistics.md gives the method."""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from statistics import NormalDist

from evals.analysis.stats.intervals import Z, cluster_sums
from evals.analysis.stats.paired import ALPHA, Difference, paired_difference
from evals.core import Interval

#: The share of ALPHA that all early looks spend together. The rest is for the test at the end.
EARLY_SHARE = 0.2
_FINAL_WIDENING = NormalDist().inv_cdf(1 - ALPHA * (1 - EARLY_SHARE) / 2) / Z
# Each gambler stakes one of these shares of its wealth. Bold ones win soonest on a large
# difference, which is where stopping saves most, so they start with more.
_STAKES = [0.9 * 0.6**rank for rank in range(10)]
_PURSES = [1 / (rank + 2) for rank in range(10)]


def sequential_difference(
    a: Sequence[float],
    b: Sequence[float],
    clusters: Sequence[Hashable] | None,
    bounds: Interval,
    *,
    largest_cluster: int,
    is_final: bool,
) -> Difference:
    """`largest_cluster` is of all that could have been asked, and `is_final` if all were."""
    fixed, span = paired_difference(a, b, clusters, bounds), bounds[1] - bounds[0]
    changes = [after - before for before, after in zip(a, b, strict=True)]
    sizes = cluster_sums([1.0] * len(changes), clusters)
    units = Counter(zip(cluster_sums(changes, clusters), sizes, strict=True))
    largest = max(largest_cluster, *sizes) if clusters else 1
    p_value, (low, high) = 1.0, (0.0, 0.0)
    if span:
        against_less, against_more = (_evidence(units, largest, span, sign) for sign in (1, -1))
        p_value = 2 / max(against_less(0), against_more(0)) / EARLY_SHARE
        low, high = _edge(against_less, span), -_edge(against_more, span)
    if not is_final:
        early = replace(fixed, interval=(low, high), p_value=min(1.0, p_value))
        return replace(early, test="betting e-process", allows_for_rare=True)
    ends = [fixed.mean + _FINAL_WIDENING * (end - fixed.mean) for end in fixed.interval]
    return replace(
        fixed,
        interval=(max(low, ends[0]), min(high, ends[1])),
        p_value=min(1.0, p_value, fixed.p_value / (1 - EARLY_SHARE)),
        test=f"{fixed.test}, allowing for early looks",
    )


def _evidence(
    units: Counter[tuple[float, float]], largest: float, span: float, sign: int
) -> Callable[[float], float]:
    """For a claim that `sign` times the mean is at most so much, the wealth of betting against it.

    Under the claim no bet is favourable, so wealth reaches W with a chance of at most 1 / W.
    """
    import numpy as np

    (sums, sizes), counts = np.array(list(units)).T, np.array(list(units.values()))
    purses = np.array(_PURSES) / sum(_PURSES)

    def wealth(claimed: float) -> float:
        # No payoff is below -1, so no gambler is ruined.
        payoffs = (sign * sums - claimed * sizes) / (largest * (span + claimed))
        logs = np.log1p(np.outer(_STAKES, payoffs)) @ counts
        return float(purses @ np.exp(np.clip(logs, -700, 700)))

    return wealth


def _edge(wealth: Callable[[float], float], span: float) -> float:
    """The largest claim that the bets refute."""
    refuted, standing = -span, span
    for _ in range(40):
        middle = (refuted + standing) / 2
        is_refuted = wealth(middle) >= 2 / (ALPHA * EARLY_SHARE)
        refuted, standing = (middle, standing) if is_refuted else (refuted, middle)
    return refuted
