"""One self-contained HTML page for a history. It has no script."""

from collections.abc import Sequence
from functools import cached_property

from evals.analysis.comparing.history import History, RowRecord, Trend
from evals.analysis.comparing.timeline import Point
from evals.analysis.formats import history as words
from evals.analysis.page import new_environment
from evals.analysis.page.plots import Axis
from evals.analysis.transcripts import transcripts
from evals.core import SampleKey, excerpt

_ROWS_SHOWN, _POINTS_IN_A_STRIP, _MOST_LABELS = 100, 24, 4


class Chart:
    """A trend's points at even steps, as percentages of the width."""

    def __init__(self, trend: Trend) -> None:
        self._trend = trend
        self._places = {point: place for place, point in enumerate(trend.points)}
        self.step = 100 / len(trend.points)

    def x(self, point: Point) -> float:
        return round(self.step * (self._places[point] + 0.5), 2)

    @cached_property
    def up(self) -> Axis:
        scores = map(self._trend.score, self._trend.points)
        return Axis([x for score in scores for x in (score.value, *(score.interval or ()))])

    def y(self, value: float) -> str:
        return self.up.at(value, from_end=True)

    @cached_property
    def dearest(self) -> float:
        return max(point.cost or 0 for point in self._trend.points)

    @property
    def labelled(self) -> list[Point]:
        """So few that their names fit on a phone, counted from the latest."""
        points = self._trend.points
        return points[:: -((len(points) - 1) // _MOST_LABELS + 1)]


def _questions(trend: Trend, records: Sequence[RowRecord]) -> dict[SampleKey, tuple[str, str]]:
    """Each row's name and question."""
    return {
        each.key.sample: (each.row_id or str(each.key.sample_id), excerpt(each.question, 200))
        for each in transcripts(trend.latest_whole_run, {record.key for record in records})
    }


def render_history(history: History) -> str:
    environment = new_environment()
    environment.globals |= {"words": words, "Chart": Chart, "questions": _questions}
    environment.globals |= {"ROWS_SHOWN": _ROWS_SHOWN, "POINTS_IN_A_STRIP": _POINTS_IN_A_STRIP}
    return environment.get_template("history.html").render(history=history)
