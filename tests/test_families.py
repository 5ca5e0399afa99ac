"""Corrections for many tests, and the error rates of a whole suite."""

import itertools
import math
import random

import pytest
from scipy.special import stdtrit

from benchmarks.suites import MARGIN, Design, failures, false_verdicts
from evals.analysis.stats.family import PairedTest, corrected, holm
from evals.analysis.stats.intervals import t_quantile
from evals.analysis.stats.paired import paired_ratio, sign_flip


def paired_test(shares):
    return PairedTest(sign_flip([s for s in shares.values() if s]), lambda: shares)


def test_blocks_of_one_test_get_holms_correction():
    rng = random.Random(1)
    for count in range(1, 9):
        p_values = [rng.random() ** 3 for _ in range(count)]
        found = corrected([[PairedTest(p, dict)] for p in p_values])
        assert [each for (each,) in found] == pytest.approx(holm(p_values, count))


def test_copies_of_a_test_and_tiny_groups_cost_no_power():
    test = paired_test(dict.fromkeys(range(7), 1.0))
    tiny = [paired_test({100 + n: 1.0}) for n in range(20)]
    assert corrected([[test, *tiny]])[0][0] == test.p_value
    assert max(corrected([[test] * 10])[0]) == pytest.approx(test.p_value, abs=0.004)


def test_max_t_agrees_with_trying_every_sign():
    rng = random.Random(2)
    rows = [{unit: rng.gauss(shift, 1) for unit in range(10)} for shift in (1.2, 0.8, 0.5, 0)]

    def size(row, signs):
        return abs(sum(s * row[unit] for unit, s in enumerate(signs))) / math.hypot(*row.values())

    rows.sort(key=lambda row: -size(row, [1] * 10))
    draws, exact = list(itertools.product((1, -1), repeat=10)), []
    for rank, row in enumerate(rows):
        own = size(row, [1] * 10) - 1e-9
        exact.append(sum(max(size(r, s) for r in rows[rank:]) >= own for s in draws) / len(draws))
    found = corrected([list(map(paired_test, rows))])[0]
    assert found == pytest.approx(list(itertools.accumulate(exact, max)), rel=0.2, abs=0.003)


def test_the_interval_of_a_ratio_covers():
    rng, held = random.Random(3), 0
    for _ in range(400):
        sizes = [rng.lognormvariate(0, 0.7) for _ in range(60)]
        a, b = ([factor * size * rng.uniform(0.5, 1.5) for size in sizes] for factor in (1, 3))
        low, high = paired_ratio(a, b, None)[1]
        held += low <= 3 <= high
    assert 0.92 <= held / 400 <= 0.98


def test_the_series_for_t_is_close():
    assert t_quantile(1000) == pytest.approx(stdtrit(1000, 0.975), abs=1e-8)


@pytest.mark.slow
def test_a_suite_holds_its_error_rate_and_catches_a_fall():
    assert false_verdicts(Design(27, 30, 1, 0), 200)[0] <= 0.05
    assert false_verdicts(Design(1, 120, 2, 20), 60)[0] <= 0.05
    assert failures(Design(1, 300, 1, 0), "no-worse", MARGIN, 200) >= 0.95
    assert failures(Design(27, 150, 1, 0), "worse", 0.35, 4) == 1
