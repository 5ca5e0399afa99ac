"""The statistics behind `until=settled` and `--labels`, seeded and quick."""

import math
import random

import numpy as np
import pytest

from benchmarks import labels, settling
from evals.analysis.stats.intervals import Z
from evals.analysis.stats.paired import ALPHA
from evals.analysis.stats.ppi import ppi_mean
from evals.analysis.stats.sequential import _evidence, sequential_difference
from evals.engine.order import in_batches
from tests.support.selection import one_in

pytestmark = pytest.mark.in_process


@pytest.mark.parametrize("claimed", [-0.4, 0, 0.3])
def test_wealth_is_a_martingale_under_a_true_claim(claimed):
    """Waudby-Smith and Ramdas, 2024: it then has a mean of exactly 1, at every size."""
    up, n = (1 + claimed) / 2, 12
    wealths = (_evidence({(1, 1): k, (-1, 1): n - k}, 1, 1, 1)(claimed) for k in range(n + 1))
    chances = (math.comb(n, k) * up**k * (1 - up) ** (n - k) for k in range(n + 1))
    assert np.dot(list(wealths), list(chances)) == pytest.approx(1)


def test_wealth_is_what_the_authors_library_gives():
    """The figure is from `betting_mart` of confseq 0.0.11, with our stakes."""
    differences = {(1, 1): 30, (0, 1): 60, (-1, 1): 8, (0.5, 1): 2}
    assert _evidence(differences, 1, 1, 1)(0.05) == pytest.approx(24.751835)


@pytest.mark.slow
def test_an_early_interval_agrees_with_its_test_and_mirrors():
    rng = random.Random(0)
    for _ in range(60):
        n, rate = rng.randint(1, 200), rng.random()
        a, b = ([round(rng.random() ** power, 1) for _ in range(n)] for power in (1, 2 * rate))
        clusters = rng.choice([None, [k // 3 for k in range(n)]])
        found, back = (
            sequential_difference(*both, clusters, (0, 1), largest_cluster=3, is_final=False)
            for both in ((a, b), (b, a))
        )
        low, high = found.interval
        assert -1 <= low <= found.mean <= high <= 1
        assert (found.p_value < ALPHA) == (low > 0 or high < 0)
        assert back.interval == pytest.approx((-high, -low))


def test_batches_hold_each_sample_once_and_split_no_cluster():
    rng = random.Random(0)
    for count in 0, 1, 16, 17, 500:
        clusters = [str(rng.randrange(120)) for _ in range(count)]
        indices, ends, *_ = in_batches(enumerate({"cluster": name} for name in clusters))
        assert sorted(indices) == list(range(count)) and ends[-1] == count
        for end in ends:
            assert {clusters[n] for n in indices[:end]}.isdisjoint(
                clusters[n] for n in indices[end:]
            )


@pytest.mark.slow
def test_races_hold_their_error_rate_and_settle_a_gain_early():
    assert settling.measured(settling.Design(60, largest_cluster=3), 150)[0] <= 0.05
    found, _, asked = settling.measured(settling.Design(5000, 0.1), 40)
    assert found == 1 and asked <= 350


@pytest.mark.slow
@pytest.mark.parametrize("judge", one_in(3, labels.JUDGES))
def test_thirty_labels_cover_the_truth_whatever_the_judge(judge):
    assert labels.measured("preference", judge, 30, 500)[0] >= 0.94


def test_labels_for_every_sample_leave_the_judge_no_say():
    rng = random.Random(0)
    said = [rng.choice([-1, 0, 1]) for _ in range(50)]
    found = ppi_mean([1.0] * 25 + said[25:], dict(enumerate(said)), None, (-1, 1))
    assert found.mean == pytest.approx(np.mean(said))


@pytest.mark.heavy
def test_the_correction_is_that_of_ppi_py():
    from ppi_py import ppi_mean_ci, ppi_mean_pointestimate

    generator = np.random.default_rng(0)
    for noise in 0.05, 0.2, 1:
        people = generator.random(5000)
        judged = np.clip(people + 0.1 + noise * generator.normal(size=5000), 0, 1)
        data = people[:400], judged[:400], judged[400:]
        found = ppi_mean(judged.tolist(), dict(enumerate(people[:400])), None, (0, 1))
        assert found.mean == pytest.approx(ppi_mean_pointestimate(*data).item())
        low, high = (end.item() for end in ppi_mean_ci(*data, alpha=ALPHA))
        assert math.sqrt(found.floor + found.reducible) * 2 * Z == pytest.approx(high - low, 0.02)
        assert found.interval == pytest.approx((low, high), abs=0.15 * (high - low))
