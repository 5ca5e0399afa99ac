"""Exact tests of whether B is worse on these very rows. docs/statistics.md gives the method.

They hold if A and B have the same chance of passing each row, whatever those chances are.
"""

import math
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from evals.analysis.stats.paired import ALPHA

#: A gate spends the other half of ALPHA on the verdict's losses.
LEVEL = ALPHA / 2
#: Over more rows than this, the test that goes by the flips alone is as strong.
_SMALL = 15
#: A row that goes from always passing to never passing weighs this much.
_FULL_WEIGHT = 32
_ROUNDING = 1e-12


class Tries(NamedTuple):
    """How often each side passed one row, and how often it was asked."""

    a_passed: int
    a_asked: int
    b_passed: int
    b_asked: int


class LossTest:
    """One-sided. `rows` says how many rows had each result."""

    def __init__(self, rows: Counter[Tries]) -> None:
        self._count = rows.total()
        is_asked_once = all(row.a_asked == row.b_asked == 1 for row in rows)
        self._is_small = is_asked_once and self._count <= _SMALL
        self._varied = {
            row: count
            for row, count in rows.items()
            if 0 < row.a_passed + row.b_passed < row.a_asked + row.b_asked
        }

    @cached_property
    def least_p_value(self) -> float:
        """What it would give for the largest loss that these rows allow."""
        if self._is_small and self._varied:
            return _loss_by_coins(self._count, self._count)
        chances = ((_shuffled(row), count) for row, count in self._varied.items())
        return math.prod(each[min(each)] ** count for each, count in chances)

    @cached_property
    def p_value(self) -> float:
        if not self._varied:
            return 1.0
        if self._is_small:
            lost = sum((row.a_passed - row.b_passed) * n for row, n in self._varied.items())
            return _loss_by_coins(lost, self._count)
        return max(self.least_p_value, _loss_by_shuffling(self._varied))


def tarone(tests: Sequence[LossTest]) -> int:
    """How many tests share LEVEL. Those that could never reach their share take none."""
    least = sorted(test.least_p_value for test in tests)
    return next((k for k in range(1, len(least)) if least[k] > LEVEL / k), len(least))


def rows_to_show_a_collapse(tests: int) -> int:
    """So many rows that all break fail a gate, among so many tests."""
    return next(n for n in range(1, _SMALL) if tests * _loss_by_coins(n, n) <= LEVEL)


def _loss_by_coins(lost: int, rows: int) -> float:
    """The chance of such a net loss if each answer were a coin's toss, which makes it likeliest.

    It is given that a row flipped, since a group in which none did is not tested.
    """
    ways = sum(math.comb(2 * rows, heads) for heads in range(rows - lost + 1))
    return min(1.0, ways / (4.0**rows - 2.0**rows))


def _weight(row: Tries) -> int:
    """Squaring keeps a few rows that collapse from being lost among many that waver."""
    change = row.b_passed / row.b_asked - row.a_passed / row.a_asked
    return round(_FULL_WEIGHT * change * abs(change))


def _shuffled(row: Tries) -> dict[int, float]:
    """The chance of each weight, if the row's passes were dealt to the two sides at random."""
    passed, chances = row.a_passed + row.b_passed, dict[int, float]()
    deals = math.comb(row.a_asked + row.b_asked, passed)
    for b in range(max(0, passed - row.a_asked), min(passed, row.b_asked) + 1):
        weight = _weight(row._replace(a_passed=passed - b, b_passed=b))
        ways = math.comb(row.a_asked, passed - b) * math.comb(row.b_asked, b)
        chances[weight] = chances.get(weight, 0) + ways / deals
    return chances


def _loss_by_shuffling(rows: dict[Tries, int]) -> float:
    """The chance of so low a sum of weights. The rows' distributions are convolved by FFT."""
    import numpy as np

    alike: Counter[tuple[tuple[int, float], ...]] = Counter()
    observed = 0
    for row, count in rows.items():
        lowest = min(chances := _shuffled(row))
        alike[tuple((weight - lowest, chance) for weight, chance in chances.items())] += count
        observed += count * (_weight(row) - lowest)
    step = math.gcd(*(weight for each in alike for weight, _ in each)) or 1
    highest = sum(count * max(each)[0] // step for each, count in alike.items())
    size = 1 << max(1, highest).bit_length()
    spectrum = np.ones(size // 2 + 1, complex)
    for each, count in alike.items():
        distribution = np.zeros(size)
        for weight, chance in each:
            distribution[weight // step] = chance
        spectrum *= np.fft.rfft(distribution) ** count
    return min(1.0, max(_ROUNDING, float(np.fft.irfft(spectrum)[: observed // step + 1].sum())))
