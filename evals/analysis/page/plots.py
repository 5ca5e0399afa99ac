"""Where the marks of the plots go. Places are percentages, so a plot fits any width."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from evals.analysis.comparing.comparison import Comparison
from evals.analysis.comparing.standings import Column, Standings
from evals.analysis.page.views import View
from evals.analysis.results import Results

_MOST_STEPS = 5


class Axis:
    """Reaches from one round number to another, past all the values."""

    def __init__(self, values: Sequence[float]) -> None:
        low, high = min(values, default=0), max(values, default=0)
        if math.isclose(low, high, abs_tol=1e-12):
            low, high = min(low, 0), max(high, 0) if abs(high) > 1e-12 else 1
        power = 10.0 ** math.floor(math.log10((high - low) / _MOST_STEPS))
        for step in (power * factor for factor in (1, 2, 5, 10, 20)):
            first, last = math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9)
            if last - first <= _MOST_STEPS:
                break
        self.ticks = [step * count for count in range(first, last + 1)]

    def at(self, value: float, *, from_end: bool = False) -> str:
        share = min(max(self._share(value), 0), 1)
        return f"{100 * (1 - share if from_end else share):.2f}%"

    def _share(self, value: float) -> float:
        return (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])


class LogAxis(Axis):
    """Reaches from one power of ten to another, past values that are positive and not all equal."""

    def __init__(self, values: Sequence[float]) -> None:
        first, last = math.floor(math.log10(min(values))), math.ceil(math.log10(max(values)))
        self.ticks = [10.0**power for power in range(first, last + 1)]

    def _share(self, value: float) -> float:
        return math.log(value / self.ticks[0], self.ticks[-1] / self.ticks[0])


@dataclass
class PlottedScore:
    """One run's mark in a plot."""

    run: Results
    value: float | None
    interval: Sequence[float] | None
    n: int | None


@dataclass
class ScorePlot:
    """The scores of several runs on one axis."""

    metric: str | None
    #: None if it holds the only runs of several evals.
    eval: str | None
    scores: list[PlottedScore]

    @property
    def axis(self) -> Axis:
        marks = [x for s in self.scores for x in (s.value, *(s.interval or ())) if x is not None]
        ranges = [s.run.report["ranges"].get(self.metric or "") or [0] for s in self.scores]
        return Axis([*marks, *(end for ends in ranges for end in ends)])


def scores(views: Sequence[View]) -> list[ScorePlot]:
    """A plot for the runs of each baseline, and one for each metric of the other runs."""
    plots: dict[tuple[Results | None, str | None], dict[Results, PlottedScore]] = {}
    for view in views:
        for run in view.runs:
            report = run.report
            metric = view.plotted if view.plotted in report["metrics"] else report["primary_metric"]
            name = metric or ""
            found = (
                report["metrics"].get(name),
                report["intervals"].get(name),
                report["n"].get(name),
            )
            baseline = view.pair.a if view.pair else None
            plots.setdefault((baseline, metric), {})[run] = PlottedScore(run, *found)
    return [
        ScorePlot(metric, baseline.report["eval"] if baseline else None, list(rows.values()))
        for (baseline, metric), rows in plots.items()
    ]


def change_axis(comparisons: Sequence[Comparison]) -> Axis:
    """For the changes of one metric, and its margin."""
    margin, changes = comparisons[0].metric.margin, [c.change.difference for c in comparisons]
    return Axis([-margin, margin, *(x for each in changes for x in (each.mean, *each.interval))])


@dataclass
class CostPlot:
    """Each system's score against the dollars that a thousand samples cost it."""

    column: Column
    #: The cheapest comes first.
    costs: dict[str, float]

    @cached_property
    def across(self) -> Axis:
        costs = list(self.costs.values())
        return LogAxis(costs) if 0 < costs[0] < costs[-1] / 20 else Axis([0, *costs])

    @cached_property
    def up(self) -> Axis:
        cells = [self.column.cells[system] for system in self.costs]
        return Axis([x for cell in cells for x in (cell.score, *(cell.interval or ()))])


def against_cost(standings: Standings) -> CostPlot | None:
    """Of the overall score or the only eval, if the costs of two systems are known."""
    if column := standings.overall:
        known = {name: 1000 * c.cost for name, c in column.cells.items() if not math.isnan(c.cost)}
        if len(known) > 1 and any(known.values()):
            return CostPlot(column, dict(sorted(known.items(), key=lambda item: item[1])))
    return None
