"""Systems against evals: each score, and which of them cannot be told from the best."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from evals.analysis.comparing import naming
from evals.analysis.comparing.comparison import Comparison
from evals.analysis.comparing.criteria import Criteria
from evals.analysis.comparing.lineup import line_up
from evals.analysis.comparing.matchup import Matchup
from evals.analysis.comparing.metrics import Metric, measure, usage_values
from evals.analysis.comparing.overall import Overall, scaled
from evals.analysis.comparing.pairing import pair
from evals.analysis.results import Results
from evals.analysis.stats.family import holm
from evals.analysis.stats.intervals import estimate, weighted_sum
from evals.analysis.stats.paired import ALPHA
from evals.core import InputError, Interval

BEST, TIED = "best", "tied"
OVERALL = "overall"


@dataclass
class Cell:
    """One system's score."""

    score: float
    interval: Interval | None
    n: int
    #: The mean dollars for a sample, without the judge's and cached replies; NaN if not known.
    cost: float
    #: BEST, TIED if it cannot be told from the best, or nothing.
    mark: str = ""


@dataclass
class Column:
    """An eval, or the mean of them all."""

    name: str
    #: None for a mean of evals.
    metric: Metric | None
    cells: dict[str, Cell] = field(default_factory=dict)
    runs: dict[str, Results] = field(default_factory=dict)


@dataclass
class Standings:
    """A row for each system, and a column for each eval."""

    systems: list[str]
    columns: list[Column]


def standings(
    runs: Sequence[Results], criteria: Criteria, warn: Callable[[str], None]
) -> Standings:
    measured = _measured(runs, criteria, warn)
    lined_up = line_up(list(measured), criteria, by_eval=True)
    tasks = [[contender.run for contender in task] for task in lined_up]
    system_of, columns = naming.system_names(tasks), []
    stopped = {system_of[run] for run in measured if run.not_asked}
    system_of = {run: name + " (early stop)" * (name in stopped) for run, name in system_of.items()}
    for name, task in zip(naming.task_names(tasks), tasks, strict=True):
        metric = measured[task[0]][0]
        cells = {system_of[run]: measured[run][1] for run in task}
        columns.append(Column(name, metric, cells, {system_of[run]: run for run in task}))

    def whole(column: Column, a: str, b: str) -> Comparison:
        return Matchup(column.runs[a], column.runs[b], criteria).wholes[0]

    for column in columns:
        sign = column.metric.sign if column.metric else 1
        _mark(column, sign, lambda own, a, b: whole(own, a, b).change.p_value)
    bounded = [column for column in columns if column.metric and column.metric.is_bounded]
    if bounded[1:] and not any(run.race for run in measured):
        overall = Column(OVERALL, None, _means(bounded, by_samples=False))
        _mark(overall, 1, lambda _, a, b: Overall([whole(c, a, b) for c in bounded], {}).p_value)
        columns.append(overall)
        if len({cell.n for column in bounded for cell in column.cells.values()}) > 1:
            columns.append(Column("overall by samples", None, _means(bounded, by_samples=True)))
    return Standings(list(dict.fromkeys(system_of[run] for run in measured)), columns)


def _measured(
    runs: Sequence[Results], criteria: Criteria, warn: Callable[[str], None]
) -> dict[Results, tuple[Metric, Cell]]:
    found, problems = {}, []
    for run in runs:
        try:
            found[run] = _score(run, criteria)
        except InputError as error:
            problems.append(f"{run.name} ({run.run_id}) is left out. {error}")
    if not found:
        raise InputError("\n".join(problems[:5]))
    for problem in problems:
        warn(problem)
    for run in found:
        if errors := run.report["samples"]["errors"]:
            warn(f"The score of {run.name} ({run.run_id}) leaves out {errors:,} errors.")
    return found


def _score(run: Results, criteria: Criteria) -> tuple[Metric, Cell]:
    if not run.is_complete:
        raise InputError(f"It is incomplete{'; finish it with resume=' * (not run.tool)}.")
    pairing = pair(run, run)
    metric = measure(pairing, criteria.metrics[0], criteria)
    if not (places := [n for n in range(len(pairing.a)) if metric.is_known(n)]):
        raise InputError(f"No sample has a {metric.name}.")
    bounds = metric.bounds if metric.is_bounded else None
    found = estimate([metric.a[n] for n in places], pairing.clusters(places), bounds)
    costs = [cost for cost in usage_values(pairing.a, "cost") if not math.isnan(cost)]
    cost = math.fsum(costs) / len(costs) if costs else math.nan
    return metric, Cell(found.mean, found.interval, found.n, cost)


def _mark(column: Column, sign: int, p_value: Callable[[Column, str, str], float]) -> None:
    """The best is picked by the data, so the tests are corrected for every pair of systems."""
    cells = column.cells
    if len(cells) < 2:
        return
    best = max(cells, key=lambda name: sign * cells[name].score)
    others = [name for name in cells if name != best]
    p_values = holm([p_value(column, best, name) for name in others], math.comb(len(cells), 2))
    cells[best].mark = BEST
    for name, corrected in zip(others, p_values, strict=True):
        is_level = math.isclose(cells[name].score, cells[best].score)
        cells[name].mark = BEST if is_level else TIED if corrected >= ALPHA else ""


def _means(columns: Sequence[Column], *, by_samples: bool) -> dict[str, Cell]:
    """For the systems that ran every eval."""
    means = {}
    for system in (name for name in columns[0].cells if all(name in c.cells for c in columns)):
        cells = [(c.metric, c.cells[system]) for c in columns if c.metric]
        n = sum(cell.n for _, cell in cells)
        parts = [
            (cell.n / n if by_samples else 1 / len(cells), *_scaled(metric, cell))
            for metric, cell in cells
        ]
        cost = math.fsum(part[0] * cell.cost for part, (_, cell) in zip(parts, cells, strict=True))
        means[system] = Cell(*weighted_sum(parts), n, cost)
    return means


def _scaled(metric: Metric, cell: Cell) -> tuple[float, Interval]:
    values = cell.score, *(cell.interval or metric.bounds)
    score, *ends = (scaled(each, metric.bounds, metric.higher_is_better) for each in values)
    return score, (min(ends), max(ends))
