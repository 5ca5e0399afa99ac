"""Correcting p-values, so that a whole family of tests errs as seldom as one test."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from evals.analysis.stats.paired import FEWEST_THAT_CAN_DECIDE

_FEWEST_DRAWS, _MOST_DRAWS = 999, 9999
_MOST_STEPS = 2 * 10**8
_CELLS_AT_ONCE = 2 * 10**6
# So many draws beyond the largest statistic fix its p-value well enough to stop (Besag, Clifford).
_ENOUGH_BEYOND = 200


class PairedTest(NamedTuple):
    """One test of a family."""

    p_value: float
    #: What each unit adds to its difference. Tests that share a unit's number share its sign.
    shares: Callable[[], Mapping[int, float]]


def corrected(blocks: Sequence[Sequence[PairedTest]]) -> list[list[float]]:
    """Max-T within each block, whose tests are on the same two systems, and Holm across them.

    Each step takes the block whose next test is strongest, and charges it for the blocks left.
    """
    queues = [_step_down(block)[::-1] for block in blocks]
    adjusted, highest = [[1.0] * len(block) for block in blocks], 0.0
    while left := [number for number, queue in enumerate(queues) if queue]:
        number = min(left, key=lambda each: queues[each][-1][1])
        place, p_value = queues[number].pop()
        highest = adjusted[number][place] = max(highest, min(1.0, len(left) * p_value))
    return adjusted


def holm(p_values: Sequence[float], among: int) -> list[float]:
    """`among` counts these and any tests that could have been made in their place."""
    adjusted, highest = list(p_values), 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        highest = adjusted[index] = max(highest, min(1.0, (among - rank) * p_values[index]))
    return adjusted


def _step_down(tests: Sequence[PairedTest]) -> list[tuple[int, float]]:
    """Each test's place, strongest first, and its p-value among itself and those after it."""
    if len(tests) == 1:
        return [(0, tests[0].p_value)]
    rows = {place: row for place, test in enumerate(tests) if (row := _standardised(test.shares()))}
    order = sorted(rows, key=lambda place: -abs(math.fsum(rows[place].values())))
    counts, draws = _draws_beyond([rows[place] for place in order]) if order[1:] else ([0], 0)
    steps = []
    for rank, (place, count) in enumerate(zip(order, counts, strict=False)):
        own, chance = tests[place].p_value, (count + 1) / (draws + 1)
        if not count:  # The chance is too small for the draws to tell, and Bonferroni bounds it.
            chance = min(chance, own * (len(order) - rank))
        steps.append((place, max(own, chance)))
    hopeless = sorted(set(range(len(tests))) - set(rows), key=lambda place: tests[place].p_value)
    return steps + [(place, min(1.0, tests[place].p_value * len(tests))) for place in hopeless]


def _standardised(shares: Mapping[int, float]) -> dict[int, float] | None:
    """None for a test that no signs could make significant, which so costs the others nothing."""
    differing = {unit: share for unit, share in shares.items() if abs(share) > 1e-12}
    if len(differing) < FEWEST_THAT_CAN_DECIDE:
        return None
    spread = math.sqrt(math.fsum(share**2 for share in differing.values()))
    return {unit: share / spread for unit, share in differing.items()}


def _draws_beyond(rows: Sequence[Mapping[int, float]]) -> tuple[list[int], int]:
    """For each row, how many draws of signs gave it or a later row a sum as far from 0 as its
    own; and how many draws there were."""
    import numpy as np
    from scipy.sparse import csr_array

    units, columns = np.unique([unit for row in rows for unit in row], return_inverse=True)
    starts = np.cumsum([0, *map(len, rows)])
    matrix = csr_array(([share for row in rows for share in row.values()], columns, starts))
    observed = np.abs(matrix.sum(axis=1))[:, None] - 1e-9
    planned = min(_MOST_DRAWS, max(_FEWEST_DRAWS, _MOST_STEPS // len(columns)))
    generator, beyond, draws = np.random.default_rng(0), np.zeros(len(rows), int), 0
    while draws < planned and beyond[0] < _ENOUGH_BEYOND:
        batch = min(planned - draws, 500, max(1, _CELLS_AT_ONCE // max(len(units), len(rows))))
        signs = 2.0 * generator.integers(2, size=(len(units), batch), dtype=bool) - 1
        largest = np.maximum.accumulate(np.abs(matrix @ signs)[::-1])[::-1]
        beyond += (largest >= observed).sum(axis=1)
        draws += batch
    return beyond.tolist(), draws
