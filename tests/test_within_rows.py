"""The exact tests of a loss on these very rows."""

import itertools
import math
import random
from collections import Counter

import pytest

from evals.analysis.stats.within_rows import LEVEL, LossTest, Tries, tarone


def test_the_shuffle_agrees_with_trying_every_deal():
    def weight(a, b):
        change = sum(b) / len(b) - sum(a) / len(a)
        return round(32 * change * abs(change))

    rng = random.Random(1)
    for _ in range(40):
        rows = [
            [[rng.random() < chance for _ in range(rng.randint(2, 3))] for chance in (0.7, 0.4)]
            for _ in range(3)
        ]
        deals = [
            Counter(weight(d[: len(a)], d[len(a) :]) for d in itertools.permutations(a + b))
            for a, b in rows
        ]
        observed = sum(weight(a, b) for a, b in rows)
        as_low = sum(
            math.prod(ways for _, ways in each)
            for each in itertools.product(*(deal.items() for deal in deals))
            if sum(value for value, _ in each) <= observed
        )
        found = LossTest(Counter(Tries(sum(a), len(a), sum(b), len(b)) for a, b in rows))
        assert found.p_value == pytest.approx(as_low / math.prod(d.total() for d in deals))
        assert found.least_p_value <= found.p_value


@pytest.mark.parametrize("count", range(1, 16))
def test_rows_that_are_asked_once_hold_the_level_whatever_their_chances(count):
    """The chance of each number of broken and fixed rows is worked out, given that one flipped."""
    rng = random.Random(count)

    def p_value(broken, fixed):
        same = count - broken - fixed
        rows = {Tries(1, 1, 0, 1): broken, Tries(0, 1, 1, 1): fixed, Tries(1, 1, 1, 1): same}
        return LossTest(+Counter(rows)).p_value

    for chances in [0.5] * count, *([rng.random() for _ in range(count)] for _ in range(5)):
        ways = Counter({(0, 0): 1.0})
        for flip in (chance * (1 - chance) for chance in chances):
            before, ways = ways, Counter()
            for (broken, fixed), chance in before.items():
                ways[broken + 1, fixed] += chance * flip
                ways[broken, fixed + 1] += chance * flip
                ways[broken, fixed] += chance * (1 - 2 * flip)
        flipped = 1 - ways.pop((0, 0))
        for level in LEVEL, LEVEL / 5, LEVEL / 25:
            assert sum(c for each, c in ways.items() if p_value(*each) <= level) <= level * flipped


def test_groups_that_could_show_nothing_take_no_share():
    collapse, steady = (LossTest(Counter({Tries(1, 1, b, 1): 5})) for b in (0, 1))
    assert tarone([collapse, *[steady] * 100]) == 1
    assert collapse.p_value == pytest.approx(1 / (4**5 - 2**5))
