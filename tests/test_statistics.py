import itertools
import math
import random

import pytest
from scipy import stats

from benchmarks.simulation import DESIGNS, simulate
from evals.analysis.stats.family import holm
from evals.analysis.stats.intervals import estimate, standard_error, wilson
from evals.analysis.stats.paired import (
    mcnemar,
    paired_difference,
    samples_to_detect,
    sign_flip,
    tango,
)


def near(expected):
    return pytest.approx(expected, abs=1e-6)


def test_known_values():
    assert wilson(7, 10) == near((0.396778, 0.892209))
    assert wilson(0, 10) == near((0, 0.277533))
    values, clusters = [1, 1, 1, 0, 0, 0, 1, 0, 1, 1, 1, 0], [n // 3 for n in range(12)]
    assert standard_error(values, clusters) == (near(0.209718), 4)
    assert (mcnemar(5, 15), mcnemar(0, 5), mcnemar(0, 0)) == near((0.041389, 0.0625, 1))
    assert samples_to_detect(0.03, 1 / 9) == 969
    assert holm([0.04, 0.01, 0.03], 3) == near([0.06, 0.03, 0.06])


def test_agreement_with_scipy():
    rng = random.Random(0)
    for _ in range(100):
        n = rng.randint(2, 400)
        k = rng.randint(0, n)
        test = stats.binomtest(k, n)
        assert wilson(k, n) == near(tuple(test.proportion_ci(method="wilson")))
        assert mcnemar(k, n - k) == near(test.pvalue)
        values = [rng.gauss(3, 2) for _ in range(n)]
        expected = tuple(stats.ttest_1samp(values, 0).confidence_interval())
        assert estimate(values).interval == near(expected)


def test_a_t_interval_that_passes_a_bound_is_widened_on_the_other_side():
    assert estimate([1] * 9 + [0.8], None, (0, 1)).interval == near((wilson(9.8, 10)[0], 1))


def test_tangos_interval_ends_where_the_score_test_rejects():
    """The constrained estimate is found by search here, and by a formula in the source."""
    from scipy.optimize import minimize_scalar

    rng = random.Random(1)
    for _ in range(40):
        up, down, same = (rng.randint(1, 60) for _ in range(3))
        n = up + down + same
        for delta in tango(up, down, n):

            def unlikeliness(q, delta=delta, counts=(up, down, same)):
                shares = q + delta, q, 1 - 2 * q - delta
                return -sum(c * math.log(s) for c, s in zip(counts, shares, strict=True))

            bounds = max(0, -delta), (1 - delta) / 2
            q = minimize_scalar(unlikeliness, bounds=bounds, options={"xatol": 1e-10}).x
            z = (up - down - n * delta) / math.sqrt(n * (2 * q + delta * (1 - delta)))
            assert abs(z) == pytest.approx(1.959964, abs=1e-4)


def test_the_sign_flip_test_equals_counting_every_flip():
    rng = random.Random(2)
    for _ in range(40):
        values = [rng.choice([-3, -1, 1, 2, 5]) / 5 for _ in range(rng.randint(1, 9))]
        flips = itertools.product(*((value, -value) for value in values))
        as_far = sum(abs(sum(flip)) >= abs(sum(values)) - 1e-9 for flip in flips)
        assert sign_flip(values) == near(as_far / 2 ** len(values))


@pytest.mark.parametrize("count", [300, 3000])
def test_the_sign_flip_test_on_many_values_is_seeded_and_near_a_t_test(count):
    rng = random.Random(3)
    values = [rng.gauss(1.5 / math.sqrt(count), 1) for _ in range(count)]
    assert sign_flip(values) == sign_flip(values[::-1])
    assert sign_flip(values) == pytest.approx(stats.ttest_1samp(values, 0).pvalue, abs=0.01)


def test_swapping_the_runs_mirrors_the_result_and_no_interval_is_a_point():
    rng = random.Random(4)
    for _ in range(200):
        n, levels = rng.randint(1, 40), rng.choice([[0, 1], [1], [0.5], [0, 0.2, 0.6, 1]])
        a, b = ([rng.choice(levels) for _ in range(n)] for _ in "ab")
        clusters = rng.choice([None, [rng.randrange(5) for _ in range(n)]])
        there, back = (paired_difference(*runs, clusters, (0, 1)) for runs in ((a, b), (b, a)))
        low, high = there.interval
        assert -1 <= low <= there.mean + 1e-9 <= high + 2e-9 <= 1 + 2e-9
        assert high - low > 0.01
        assert (there.p_value, low, high) == near(
            (back.p_value, -back.interval[1], -back.interval[0])
        )


@pytest.mark.parametrize(("design", "n"), list(itertools.product(DESIGNS, (10, 100))))
def test_a_small_simulation_keeps_the_error_rates(design, n):
    trials = 400
    slack = 2 * math.sqrt(0.05 * 0.95 / trials)
    false_verdicts, *coverage = simulate(design, n, trials)
    assert false_verdicts <= 0.05 + slack
    assert min(coverage) >= 0.94 - slack


def scored(evals, server, replies, *, fields=(), more=""):
    """Run samples whose nth asking is right if `replies[sample][n]` is."""
    rows = [{"input": str(n), "ideal": "yes"} for n in range(len(replies))]
    rows = [row | dict(extra) for row, extra in itertools.zip_longest(rows, fields, fillvalue={})]
    server.respond = lambda request: "yes" if replies[int(request.text)][request.seen] else "no"
    return evals(f"{evals.samples(rows)} {more}")


def test_a_report_gives_n_and_the_interval(evals, server):
    done = scored(evals, server, [[1]] * 7 + [[0]] * 3)
    assert done.run.report["intervals"]["accuracy"] == near([0.396778, 0.892209])
    assert done.run.report["n"]["accuracy"] == 10
    assert "[0.397, 0.892]" in done.out


def test_repeats_are_averaged_within_a_sample_and_give_pass_at_k(evals, server):
    report = scored(evals, server, [[1] * 3 + [0] * 7] * 2, more="repeats=10").run.report
    assert (report["metrics"]["accuracy"], report["n"]["accuracy"]) == (near(0.3), 2)
    assert report["metrics"]["pass@5"] == near(11 / 12)


def test_clusters_and_groups(evals, server):
    replies = [[right] for right in (1, 1, 1, 0, 0, 0, 1, 0, 1, 1, 1, 0)]
    fields = [{"story": n // 3, "half": "ab"[n // 6]} for n in range(12)]
    more = "eval.args.cluster_by=story eval.args.group_by=half"
    report = scored(evals, server, replies, fields=fields, more=more).run.report
    assert report["standard_errors"]["accuracy"] == near(0.209718)
    assert report["intervals"]["accuracy"] == [0, 1]
    by_group = {name: group["metrics"]["accuracy"] for name, group in report["groups"].items()}
    assert by_group == near({"a": 1 / 2, "b": 2 / 3})
    evals.refuses(f"{evals.samples()} eval.args.cluster_by=story", "line", "story")
