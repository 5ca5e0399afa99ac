"""What saved runs say over time: where each eval fell, and which rows cannot be trusted."""

import contextlib
import enum
import functools
import itertools
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from evals.analysis.comparing.criteria import PRIMARY, Criteria
from evals.analysis.comparing.falls import Course, Fall, Family
from evals.analysis.comparing.metrics import measure
from evals.analysis.comparing.pairing import pair_samples
from evals.analysis.comparing.timeline import Point, Timeline, timelines
from evals.analysis.results import Results
from evals.core import InputError, Interval, SampleKey, closest


class LeftOut(enum.Enum):
    """Why a run is in no point."""

    DAMAGED = enum.auto()
    DRAW = enum.auto()
    RESCORE = enum.auto()
    VERSUS = enum.auto()
    INCOMPLETE = enum.auto()
    EARLY_STOP = enum.auto()
    NO_SCORE = enum.auto()
    SURPLUS = enum.auto()


class Score(NamedTuple):
    """That of a point, over all its own rows."""

    value: float
    interval: Interval | None
    n: int | None


class Tries(NamedTuple):
    """How one row did at one point."""

    passed: int
    asked: int


@dataclass
class RowRecord:
    """How one row did over time."""

    key: SampleKey
    #: Only the points that scored the row as it now is.
    tries: dict[Point, Tries]

    @property
    def total(self) -> Tries:
        return Tries(*map(sum, zip(*self.tries.values(), strict=True)))


class Trend:
    """The findings on one timeline."""

    def __init__(self, timeline: Timeline, criteria: Criteria) -> None:
        self.task, self.system, self.points = timeline.task, timeline.system, timeline.points
        self._criteria = criteria
        self.metric = _metric_of(self.points[0].runs[0], criteria)
        own = [point for point in self.points if not point.is_only_a_ref] or self.points
        start = self.points.index(own[0])
        #: The points that follow on from each other. A gate's baseline may be of any age, so it
        #: is among them only as their start.
        self.line = [*self.points[max(start - 1, 0) : start], *own]
        self.course = Course(self.line, criteria)
        #: A hosted model or a service may change while the commit stays.
        self.inner_courses = {
            point: Course([Point([run]) for run in point.runs], criteria)
            for point in self.line
            if point.runs[1:]
        }
        #: With the point at which each is marked. The history fills it in.
        self.falls: list[tuple[Point, Fall]] = []

    def find_falls(self, family: Family) -> None:
        falls = [(fall.at, fall) for fall in self.course.falls(family)]
        falls += [
            (at, f) for at, course in self.inner_courses.items() for f in course.falls(family)
        ]
        self.falls = sorted(falls, key=lambda each: self.line.index(each[0]))

    def score(self, point: Point) -> Score:
        report, name = point.pooled.report, self.metric
        value = report["metrics"].get(name) or 0.0
        return Score(float(value), report["intervals"].get(name), report["n"].get(name))

    @functools.cached_property
    def latest_whole_run(self) -> Results:
        """The rows that are listed are this run's."""
        runs = [run for point in self.line for run in point.runs]
        return next((run for run in reversed(runs) if not run.is_limited), runs[-1])

    @functools.cached_property
    def _records(self) -> list[RowRecord]:
        tries: dict[SampleKey, dict[Point, Tries]] = {}
        # The runs of a point that fell within itself are no repeats of one another.
        split = {point for point, fall in self.falls if fall.at is not point}
        for point in self.line:
            with contextlib.suppress(InputError):
                run = point.runs[-1] if point in split else point.pooled
                pairing = pair_samples(run, self.latest_whole_run)
                metric = measure(pairing, self._criteria.metrics[0], self._criteria)
                if not (metric.is_bounded and metric.grades_rows):
                    continue
                for then, now in zip(pairing.a, pairing.b, strict=True):
                    if scores := then.scores(metric.source):
                        passed = sum(map(metric.passes, scores))
                        tries.setdefault(now.key, {})[point] = Tries(passed, len(scores))
        return [RowRecord(key, tries[key]) for key in sorted(tries, key=lambda key: key.place)]

    @functools.cached_property
    def flaky(self) -> list[RowRecord]:
        """Those that differ between repeats, or went back and forth. The least steady is first."""
        explained = set()
        for point, fall in self.falls:
            end = self.line.index(point) + 1
            explained |= (
                {point, *self.line[end - fall.steps : end]} if fall.at is point else {point}
            )

        def unsteadiness(record: RowRecord) -> int:
            mixed = sum(0 < each.passed < each.asked for each in record.tries.values())
            states = [(point, each.passed > 0) for point, each in record.tries.items()]
            # A row that broke in a fall and came back with its repair did as it should.
            flips = sum(
                before != after and (after or point not in explained)
                for (_, before), (point, after) in itertools.pairwise(states)
            )
            return mixed + flips if mixed or flips > 1 else 0

        return sorted(filter(unsteadiness, self._records), key=unsteadiness, reverse=True)

    @functools.cached_property
    def never_pass(self) -> list[RowRecord]:
        """Those that failed each time, which must be more than once."""
        return [each for each in self._records if not each.total.passed and each.total.asked > 1]


class History:
    """Each system's trend on each eval. Those that fell come first."""

    def __init__(self, runs: Sequence[Results], criteria: Criteria, damaged: int = 0) -> None:
        runs = list({run.log if run.foreign else run.run_id: run for run in runs}.values())
        reasons = {run: _why_left_out(run, criteria) for run in runs}
        kept = [run for run in runs if not reasons[run]]
        if not kept and (name := criteria.metrics[0]) != PRIMARY:
            known = sorted({metric for run in runs for metric in run.report["metrics"]})
            raise InputError(f"No complete run has the score {name}.{closest(name, known)}")
        lines = timelines(kept, [run for run in runs if reasons[run]])
        self.trends = [Trend(line, criteria) for line in lines]
        courses = [c for each in self.trends for c in (each.course, *each.inner_courses.values())]
        family = Family(courses)
        for trend in self.trends:
            trend.find_falls(family)
        self.trends.sort(key=lambda trend: not trend.falls)
        surplus = sum(line.surplus for line in lines)
        self.runs = len(kept) - surplus
        self.left_out = Counter(filter(None, reasons.values()))
        self.left_out += Counter({LeftOut.DAMAGED: damaged, LeftOut.SURPLUS: surplus})


def _metric_of(run: Results, criteria: Criteria) -> str:
    return str(
        run.report["primary_metric"] if criteria.metrics[0] == PRIMARY else criteria.metrics[0]
    )


def _why_left_out(run: Results, criteria: Criteria) -> LeftOut | None:
    if run.provenance.get("draw"):
        return LeftOut.DRAW
    if run.provenance.get("rescore_of"):
        return LeftOut.RESCORE
    if run.is_versus:
        return LeftOut.VERSUS
    try:
        if not run.is_complete:
            return LeftOut.INCOMPLETE
        if not run.tally.outcomes or run.report["metrics"].get(_metric_of(run, criteria)) is None:
            return LeftOut.NO_SCORE
        return LeftOut.EARLY_STOP if run.not_asked else None
    except InputError:
        return LeftOut.DAMAGED
