"""Where the marks of the plots go. Places are percentages, so a plot fits any width."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from evals.analysis.comparing.comparison import Comparison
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

    def at(self, value: float) -> str:
        share = (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])
        return f"{100 * min(max(share, 0), 1):.2f}%"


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
            baseline = view.matchup.a if view.matchup else None
            plots.setdefault((baseline, metric), {})[run] = PlottedScore(run, *found)
    return [
        ScorePlot(metric, baseline.report["eval"] if baseline else None, list(rows.values()))
        for (baseline, metric), rows in plots.items()
    ]


def change_axis(c: Comparison) -> Axis:
    difference, margin = c.change.difference, c.metric.margin
    return Axis([*difference.interval, difference.mean, -margin, margin])
