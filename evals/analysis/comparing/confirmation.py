"""What fresh draws show of the rows that flipped, and which rows need more of them."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from statistics import fmean

from evals.analysis.comparing.change import tries_of
from evals.analysis.comparing.comparison import Comparison
from evals.analysis.comparing.flips import BROKEN, FIXED, FLAKY, Flip, is_far
from evals.analysis.comparing.run_pair import RunPair
from evals.analysis.stats.confirming import Pool, evidence_of_loss
from evals.analysis.stats.within_rows import LEVEL, LossTest, tarone
from evals.store.usage import Usage

_MOST_ROUNDS = 10
#: If A cannot be asked, B is asked this often in each round, for so many rounds at most.
DRAWS_ALONE, _ROUNDS_ALONE = 5, 3
#: A row is asked until the chance that it has changed is past one of these, and for as long as
#: its own draws speak for a change.
_UNLIKELY, _SURE = 0.3, 0.98
#: The test of broken rows and that of a spread loss each get half of the error rate.
_ENOUGH = 2 / LEVEL

_Row = tuple[RunPair, int]


class Confirmation:
    """The draws of a command's runs, as they are saved now."""

    def __init__(self, run_pairs: Sequence[RunPair]) -> None:
        #: The flipped rows of each comparison that draws can bear on, by place.
        self._flips: dict[Comparison, dict[int, Flip]] = {}
        self._rows: dict[Flip, _Row] = {}
        self._p_values: dict[Comparison, float] = {}
        #: For each pair of runs, the places of the rows to ask in the next round.
        self.open_rows: dict[RunPair, set[int]] = {pair: set() for pair in run_pairs}
        for pair in run_pairs:
            self._find_flips(pair)
        alone = [pair for pair in run_pairs if pair.draws.why_alone]
        both = [pair for pair in run_pairs if not pair.draws.why_alone]
        self._test_b_alone(alone)
        self._test_both([c for pair in both for c in _tested(pair)])
        self._methods = bool(alone) + bool(both)

    @property
    def is_finished(self) -> bool:
        return not any(self.open_rows.values())

    def apply(self) -> None:
        """Its test takes the place of the one that has only the first draws to go by."""
        for c, flips in self._flips.items():
            # A row that was only in doubt has not flipped, unless it has turned out broken.
            flipped = _flipped(c)
            c.flips = {n: flip for n, flip in flips.items() if n in flipped or flip.kind == BROKEN}
            c.change.p_within_rows = min(1.0, self._methods * self._p_values.get(c, 1.0))

    def _find_flips(self, pair: RunPair) -> None:
        """A row of a group has the same `Flip` as in its total."""
        of_metric: dict[str, dict[int, Flip]] = {}
        for c in _tested(pair):
            if c.group is None:
                of_metric[c.metric.name] = {
                    n: pair.draws.flip(c.metric, n, *both) for n, both in _to_ask(c, pair).items()
                }
            every = of_metric[c.metric.name]
            self._flips[c] = {place: every[place] for place in c.places if place in every}
            self._rows |= {flip: (pair, place) for place, flip in self._flips[c].items()}

    def _ask(self, flip: Flip) -> None:
        if flip.kind == FLAKY and flip.rounds < _MOST_ROUNDS:
            pair, place = self._rows[flip]
            self.open_rows[pair].add(place)

    def _test_both(self, tested: Sequence[Comparison]) -> None:
        every = [flip for c in tested if c.group is None for flip in self._flips[c].values()]
        self._sort([flip for flip in every if not flip.fell])
        of_breaks = self._sort([flip for flip in every if flip.fell])
        fallen = [c for c in tested if any(flip.fell for flip in self._flips[c].values())]
        # As in a verdict, many checks and groups must not hide a loss in a total.
        sharing = Counter(c.is_part for c in fallen)
        promising: list[Flip] = []
        for c in fallen:
            flips = self._flips[c].values()
            signs = Counter(x - y for flip in flips for x, y in zip(flip.a, flip.b, strict=True))
            spread = evidence_of_loss(signs[1], signs[-1]) / (len(sharing) * sharing[c.is_part])
            self._p_values[c] = 2 / max(2, spread, of_breaks if _more_broken(flips) else 0)
            promising += flips if spread > 1 else ()
        if all(self._p_values[c] > LEVEL for c in fallen):
            for flip in promising:
                self._ask(flip)

    def _sort(self, flips: Sequence[Flip]) -> float:
        """Of rows that flipped the same way. It returns the evidence that any has changed."""
        of_row: dict[_Row, list[float]] = defaultdict(list)
        for flip in flips:
            of_row[self._rows[flip]].append(flip.evidence)
        # The metrics of a row come from one reply, so their evidence cannot be multiplied.
        pool = Pool(list(map(fmean, of_row.values())))
        for flip in flips:
            chance = pool.chance(flip.evidence)
            if chance >= _SURE and pool.evidence >= _ENOUGH:
                flip.confirm()
            elif chance > _UNLIKELY or flip.evidence > 1 or not flip.rounds:
                self._ask(flip)
        return pool.evidence

    def _test_b_alone(self, pairs: Sequence[RunPair]) -> None:
        """A's first draw is a fair one only of rows that were chosen without a look at it."""
        tests: dict[Comparison, LossTest] = {}
        for pair in pairs:
            self.open_rows[pair] = rows_for_b_alone(pair) - pair.draws.places
            for c in _tested(pair):
                for flip in (f for f in self._flips[c].values() if f.fell not in f.b):
                    if flip.rounds < _ROUNDS_ALONE:
                        self._ask(flip)
                    else:
                        flip.confirm()
                metric, firsts = c.metric, pair.pairing.a
                drawn = ((n, pair.draws.scores_of_b(metric, n)) for n in _failed_in_b(c))
                rows = (tries_of(metric, firsts[n].scores(metric.source), b) for n, b in drawn if b)
                tests[c] = LossTest(Counter(rows))
        count = tarone(list(tests.values()))
        for c, test in tests.items():
            if _more_broken(self._flips[c].values()):
                self._p_values[c] = count * test.p_value


def rows_for_b_alone(pair: RunPair) -> set[int]:
    """Those of the first round: all that flipped, and all that B failed."""
    return {place for c in _tested(pair) for place in (*_failed_in_b(c), *_flipped(c))}


def _tested(pair: RunPair) -> list[Comparison]:
    return [c for c in pair.compared if c.has_draws]


def _to_ask(c: Comparison, pair: RunPair) -> dict[int, tuple[float, float]]:
    """A cached failure of A's may be out of date, and would hide a row that B has broken."""
    metric, firsts = c.metric, pair.pairing.a
    in_doubt = {
        place: (metric.best, _score_of_b(c, place))
        for place in (() if pair.draws.why_alone else _failed_in_b(c))
        if any(Usage.unpacked(each.usage).cached for each in firsts[place].repeats)
    }
    return in_doubt | _flipped(c)


def _flipped(c: Comparison) -> dict[int, tuple[float, float]]:
    """By place, A's score and B's."""
    scores = ((place, c.metric.a[place], _score_of_b(c, place)) for place in c.places)
    return {place: (x, y) for place, x, y in scores if is_far(c.metric, x, y)}


def _failed_in_b(c: Comparison) -> list[int]:
    metric = c.metric
    scored = (place for place in c.places if not math.isnan(metric.a[place]))
    return [place for place in scored if is_far(metric, metric.best, _score_of_b(c, place))]


def _score_of_b(c: Comparison, place: int) -> float:
    """The worst, if an error or a check that could not tell has left it none."""
    metric = c.metric
    is_lost = math.isnan(metric.b[place]) and c.pairing.b[place].lost(metric.source)
    return metric.worst if is_lost else metric.b[place]


def _more_broken(flips: Iterable[Flip]) -> bool:
    kinds = Counter(flip.kind for flip in flips)
    return kinds[BROKEN] > kinds[FIXED]
