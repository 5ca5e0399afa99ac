"""Where a score fell over time. All the tests of a history are one family."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from evals.analysis.comparing.criteria import Criteria
from evals.analysis.comparing.run_pair import RunPair
from evals.analysis.comparing.timeline import Point
from evals.analysis.stats.paired import ALPHA, FEWEST_THAT_CAN_DECIDE
from evals.analysis.stats.within_rows import LEVEL, LossTest, tarone
from evals.core import InputError

#: A point is held against those 1, 3, 9... steps before it, so that a slow slide adds up.
_STRIDE = 3


class Measured(NamedTuple):
    """What is kept of one `Comparison`, which would hold on to all its rows."""

    metric: str
    #: As `topic=refunds`. None for all the rows.
    group: str | None
    is_part: bool
    means: tuple[float, float]
    paired: int
    broken: int
    fixed: int
    is_loss: bool
    #: The two tests of a gate: on questions like these, and on these very rows.
    p_value: float
    can_decide: bool
    loss_test: LossTest


@dataclass
class Fall:
    """`at` is worse than `since`, which is the nearest point that shows it."""

    since: Point
    at: Point
    steps: int
    #: The total comes first, if it fell.
    losses: list[Measured]
    #: The first of those losses', corrected for the whole history.
    p_value: float


class Family:
    """Totals get half of the error rate, lest many checks and groups hide a loss in them."""

    def __init__(self, courses: Sequence["Course"]) -> None:
        tests = [each for course in courses for found in course.tests.values() for each in found]
        kinds = {each.is_part for each in tests}
        #: What each of the two p-values is multiplied by. A hopeless test costs the others nothing.
        self._factors: dict[bool, tuple[float, float]] = {}
        for is_part in kinds:
            own = [each for each in tests if each.is_part == is_part]
            across = sum(each.can_decide for each in own)
            within = tarone([each.loss_test for each in own]) * ALPHA / LEVEL
            self._factors[is_part] = len(kinds) * across, len(kinds) * within

    def p_value(self, test: Measured) -> float:
        """Each of the two tests errs towards a loss with a chance of ALPHA / 2."""
        if not test.is_loss:
            return 1.0
        across, within = self._factors[test.is_part]
        on_others = across * test.p_value if test.can_decide else 1.0
        return min(1.0, on_others, within * test.loss_test.p_value)


class Course:
    """Points in their order, each compared with some of those before it."""

    def __init__(self, points: Sequence[Point], criteria: Criteria) -> None:
        self._points = points
        #: By the places of the earlier and the later point.
        self.tests: dict[tuple[int, int], list[Measured]] = {}
        #: Why a point could not be compared with the one before it.
        self.obstacles: dict[Point, str] = {}
        #: How many of a point's rows are new, edited or unscored beside the one before it.
        self.unpaired: dict[Point, int] = {}
        for later, point in enumerate(points):
            for earlier in _baselines(later):
                try:
                    pair = RunPair(points[earlier].pooled, point.pooled, criteria)
                except InputError as error:
                    self.obstacles |= {point: str(error)} if earlier == later - 1 else {}
                    continue
                self.tests[earlier, later] = list(_measured(pair))
                if earlier == later - 1:
                    self.unpaired[point] = sum((pair.overall[0].left_out | {"removed": 0}).values())

    def falls(self, family: Family) -> Iterator[Fall]:
        """What has fallen once is afterwards held only against what came since."""
        fell_at: dict[tuple[str, str | None], int] = {}
        for later, point in enumerate(self._points):
            for earlier in _baselines(later):
                tests = self.tests.get((earlier, later), [])
                losses = [
                    test
                    for test in tests
                    if earlier >= fell_at.get((test.metric, test.group), 0)
                    and family.p_value(test) < ALPHA
                ]
                if losses:
                    losses.sort(key=lambda test: (test.is_part, family.p_value(test)))
                    # Whatever lost with it is a part of the same fall, even if too small to show.
                    fell_at |= {(test.metric, test.group): later for test in tests if test.is_loss}
                    since, p_value = self._points[earlier], family.p_value(losses[0])
                    yield Fall(since, point, later - earlier, losses, p_value)
                    break


def _baselines(place: int) -> Iterator[int]:
    """The nearest comes first, and the first of all comes last."""
    steps = 1
    while steps < place:
        yield place - steps
        steps *= _STRIDE
    if place:
        yield 0


def _measured(pair: RunPair) -> Iterator[Measured]:
    for each in pair.compared:
        change, moved = each.change, len(each.broken) + len(each.fixed)
        yield Measured(
            each.metric.name,
            None if each.group is None else f"{pair.group_field}={each.group}",
            each.is_part,
            change.means,
            each.paired,
            len(each.broken),
            len(each.fixed),
            change.is_loss,
            change.difference.p_value,
            moved >= FEWEST_THAT_CAN_DECIDE or not each.metric.grades_rows,
            change.loss_test,
        )
