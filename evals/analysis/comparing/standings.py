"""Systems against evals: each score, and which of them cannot be told from the best."""

import functools
import math
import operator
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace

from evals.analysis.comparing.comparison import Comparison
from evals.analysis.comparing.criteria import PRIMARY, Criteria
from evals.analysis.comparing.lineup import line_up, system_names, task_names
from evals.analysis.comparing.mean_of_evals import MeanOfEvals, scaled
from evals.analysis.comparing.metrics import Metric, mean_of_known, measure, usage_values
from evals.analysis.comparing.pairing import ScoredSample, pair_samples
from evals.analysis.comparing.pooling import Coverage, PooledRuns, keys_of_luck, pool
from evals.analysis.comparing.run_pair import RunPair
from evals.analysis.comparing.shown_metrics import ShownMetrics
from evals.analysis.results import Results
from evals.analysis.stats.family import holm
from evals.analysis.stats.intervals import estimate, weighted_sum
from evals.analysis.stats.paired import ALPHA
from evals.core import InputError, Interval
from evals.store.tally import agrees

BEST, TIED, UNTESTED = "best", "tied", "untested"
OVERALL = "overall"


@dataclass
class ScoreCell:
    """One system's score."""

    score: float
    interval: Interval | None
    n: int
    #: The mean dollars for a sample, without the judge's and cached replies; NaN if not known.
    cost: float
    #: The score if every sample that lacks one had the worst. It decides which is the best.
    at_worst: float
    #: How many samples that is.
    missing: int
    #: How many samples ran into a limit, and so are wrong.
    over_limit: int
    #: False if the run's score is not the mean of its samples' scores, which a test goes by.
    is_mean: bool = True
    #: BEST; TIED if it cannot be told from the best; UNTESTED if no fair test could; or nothing.
    mark: str = ""
    #: Of its loss to the best, corrected for every pair of systems.
    p_value: float = 1.0
    #: None unless runs were pooled.
    coverage: Coverage | None = None


@dataclass
class Column:
    """An eval, or the mean of them all."""

    name: str
    #: None for a mean of evals.
    metric: Metric | None
    cells: dict[str, ScoreCell] = field(default_factory=dict)
    runs: dict[str, Results] = field(default_factory=dict)
    #: True if its scores can be given as percentages.
    is_share: bool = True


@dataclass
class Standings:
    """A row for each system, and a column for each eval."""

    systems: list[str]
    columns: list[Column]
    #: The keys that were pooled over.
    over: Sequence[str]
    #: The keys to add to those, if rows differ only in a seed. Their columns then have no marks.
    unpooled: Sequence[str]
    #: True if an eval was given a metric of its own.
    has_own_metrics: bool

    @property
    def overall(self) -> Column | None:
        """The mean of the evals, or the only one."""
        means = (c for c in self.columns if (c.name, c.metric) == (OVERALL, None))
        return next(means, None) if self.columns[1:] else self.columns[0]


def standings(
    runs: Sequence[Results],
    shown: ShownMetrics,
    warn: Callable[[str], None],
    over: Sequence[str] = (),
) -> Standings:
    """Runs that differ only in the settings `over` are pooled."""
    measured = measure_runs(pool(runs, over, warn), shown, warn)
    tasks = tasks_of(list(measured), shown)
    system_of = system_names(tasks)
    stopped = {system_of[run] for run in measured if run.not_asked}
    system_of |= {run: f"{name} (early stop)" for run, name in system_of.items() if name in stopped}
    columns, unpooled = [], []

    def compare(over: Sequence[Column], a: str, b: str) -> list[Comparison]:
        pairs = ((column.runs[a], column.runs[b]) for column in over)
        return [RunPair(x, y, shown.criteria_for(x)).overall[0] for x, y in pairs]

    for name, task in zip(task_names(tasks), tasks, strict=True):
        cells = {system_of[run]: measured[run][1] for run in task}
        column = Column(name, measured[task[0]][0], cells, {system_of[run]: run for run in task})
        column.is_share = all(is_share(run, measured[run][0]) for run in task)
        columns.append(column)
        if keys := keys_of_luck(task):
            unpooled += keys
        else:
            _mark(column, functools.partial(compare, [column]))
    bounded = [column for column in columns if column.metric and column.metric.is_bounded]
    if bounded[1:] and not any(run.race for run in measured):
        overall = Column(OVERALL, None, _means(bounded, by_samples=False))
        if not unpooled:
            _mark(overall, functools.partial(compare, bounded))
        columns.append(overall)
        if len({cell.n for column in bounded for cell in column.cells.values()}) > 1:
            columns.append(Column("overall by samples", None, _means(bounded, by_samples=True)))
    systems = list(dict.fromkeys(system_of[run] for run in measured))
    return Standings(systems, columns, over, list(dict.fromkeys(unpooled)), bool(shown.of_eval))


def tasks_of(runs: Sequence[Results], shown: ShownMetrics) -> list[list[Results]]:
    """The runs of each column, in the order of their evals."""
    with_metric: dict[tuple[str, ...], list[Results]] = {}
    for run in runs:
        with_metric.setdefault(shown.criteria_for(run).metrics, []).append(run)
    tasks = [
        [candidate.run for candidate in task]
        for alike in with_metric.values()
        for task in line_up(alike, shown.criteria_for(alike[0]), by_eval=True)
    ]
    evals = [run.report["eval"] for run in runs]
    return sorted(tasks, key=lambda task: evals.index(task[0].report["eval"]))


def measure_runs(
    runs: Sequence[Results], shown: ShownMetrics, warn: Callable[[str], None]
) -> dict[Results, tuple[Metric, ScoreCell]]:
    found, problems = {}, {}
    for run in runs:
        try:
            found[run] = _score(run, shown.criteria_for(run))
        except InputError as error:
            problems[run] = f"{run.name} ({run.run_id}) is left out. {error}"
    # A mistyped metric must not just make its eval's column go away.
    lost = {run.report["eval"] for run in problems if shown.chosen_for(run) and run.is_complete}
    lost -= {run.report["eval"] for run in found if shown.chosen_for(run)}
    if lost or not found:
        fatal = [why for run, why in problems.items() if run.report["eval"] in lost or not found]
        raise InputError("\n".join(fatal[:5]))
    for problem in problems.values():
        warn(problem)
    for run, (metric, cell) in found.items():
        if errors := run.report["samples"]["errors"]:
            warn(f"The score of {run.name} ({run.run_id}) leaves out {errors:,} errors.")
        if isinstance(run, PooledRuns):
            cell.coverage = run.coverage
            if _runs_differ(run, metric, shown.criteria_for(run), len(found)):
                warn(
                    f"The runs {run.run_id} ({run.report['model']} on {run.report['eval']}) differ "
                    "by more than chance. Their interval does not allow for other such runs."
                )
    return found


def _runs_differ(pooled: PooledRuns, metric: Metric, criteria: Criteria, cells: int) -> bool:
    """The highest against the lowest, corrected for every pair in every cell."""
    runs = sorted(pooled.runs, key=lambda run: run.tally.mean(metric.source) or 0)
    if not runs[1:] or metric.is_usage:
        return False
    try:
        change = RunPair(runs[0], runs[-1], criteria).overall[0].change
    except InputError:
        return False
    return change.p_value * math.comb(len(runs), 2) * cells < ALPHA


def is_share(run: Results, metric: Metric) -> bool:
    """A graded score that only happens to lie between 0 and 1, such as a distance, is none."""
    # The templates state a range only where it is another.
    is_template = run.eval_class.startswith("evals.elsuite.")
    is_declared = is_template or metric.source in (run.spec.get("ranges") or {})
    return metric.is_bounded and metric.bounds == (0, 1) and (is_declared or not metric.is_graded)


def _score(run: Results, criteria: Criteria) -> tuple[Metric, ScoreCell]:
    if not run.is_complete:
        cure = "" if run.tool else "; finish it with resume="
        raise InputError(f"It is incomplete{cure}.")
    pairing = pair_samples(run, run)
    metric = measure(pairing, criteria.metrics[0], criteria)
    if not (places := [n for n in range(len(pairing.a)) if metric.is_known(n)]):
        raise InputError(f"No sample has a {metric.name}.")
    bounds = metric.bounds if metric.is_bounded else None
    values, clusters = [metric.a[n] for n in places], pairing.clusters(places)
    found = estimate(values, clusters, bounds, is_graded=metric.is_graded)
    cost = mean_of_known(usage_values(pairing.a, "cost"))
    at_worst = mean_of_known(_at_worst(metric, pairing.a))
    missing = sum(sample.lost(metric.source) for sample in pairing.a)
    over = run.report["samples"].get("over_limit", 0)
    cell = ScoreCell(found.mean, found.interval, found.n, cost, at_worst, missing, over)
    return (metric, cell) if metric.pass_k else _as_reported(run, criteria.metrics[0], metric, cell)


def _at_worst(metric: Metric, samples: Sequence[ScoredSample]) -> list[float]:
    values = []
    for sample, value in zip(samples, metric.a, strict=True):
        if (lost := sample.lost(metric.source)) and not metric.is_usage:
            value = metric.of_repeats(sample.scores(metric.source) + [metric.worst] * lost)
        values.append(value)
    return values


def _as_reported(
    run: Results, asked: str, metric: Metric, cell: ScoreCell
) -> tuple[Metric, ScoreCell]:
    """A table shows what the run reported, also where that is no mean of the samples' scores."""
    report = run.report
    name = report["primary_metric"] if asked == PRIMARY else asked
    if metric.is_usage or not name or (score := report["metrics"].get(name)) is None:
        return metric, cell
    if metric.draws:
        return metric, replace(cell, interval=report["intervals"].get(name))
    if agrees(cell.score, score):
        return replace(metric, name=name), cell
    # An eval may have counted its invalid verdicts as the worst score already.
    at_worst = cell.at_worst if name in report["n"] else score + cell.at_worst - cell.score
    missing = report["samples"]["errors"] if name in report["n"] else cell.missing
    interval, n = report["intervals"].get(name), report["n"].get(name, cell.n)
    is_bounded = metric.is_bounded and metric.bounds[0] <= score <= metric.bounds[1]
    stated = report["higher_is_better"] if name != metric.name else None
    higher = metric.higher_is_better if stated is None else stated
    shown = replace(metric, name=name, is_bounded=is_bounded, higher_is_better=higher)
    return shown, ScoreCell(
        score, interval, n, cell.cost, at_worst, missing, cell.over_limit, False
    )


def _mark(column: Column, compare: Callable[[str, str], list[Comparison]]) -> None:
    """The best is picked by the data, so the tests are corrected for every pair of systems."""
    cells, sign = column.cells, column.metric.sign if column.metric else 1
    if len(cells) < 2:
        return
    best = max(cells, key=lambda name: sign * cells[name].at_worst)
    # A seed or a prompt that only one side has may be all that sets the two apart.
    values = {n: own.values for n, c in cells.items() if (own := c.coverage) and not own.is_lone}
    every = functools.reduce(operator.or_, values.values(), Counter[Hashable]())
    lacking = [name for name in values if values[name] != every]
    for name in cells if best in lacking else lacking:
        cells[name].mark = UNTESTED
    if best in lacking:
        return
    others = [name for name in cells if name != best and not cells[name].mark]
    tests = [_against_the_best(compare, best, name) for name in others]
    p_values = holm([p_value for p_value, _ in tests], math.comb(len(cells), 2))
    cells[best].mark = BEST
    for name, corrected, (_, is_fair) in zip(others, p_values, tests, strict=True):
        cells[name].p_value = corrected
        if math.isclose(cells[name].at_worst, cells[best].at_worst):
            cells[name].mark = BEST
        elif corrected >= ALPHA:
            is_tested = is_fair and cells[name].is_mean and cells[best].is_mean
            cells[name].mark = TIED if is_tested else UNTESTED


def _against_the_best(
    compare: Callable[[str, str], list[Comparison]], best: str, other: str
) -> tuple[float, bool]:
    """The p-value of its loss, and whether enough samples pair for a large one to mean much."""
    try:
        overall = compare(best, other)
    except InputError:  # Each pairs with the first run of its eval, but not with the other.
        return 1.0, False
    is_fair = all(sum(c.left_out.values()) <= c.max_unpaired * c.paired for c in overall)
    if overall[1:]:
        mean = MeanOfEvals(overall, {})
        return mean.p_value if mean.by_eval.difference < 0 else 1.0, is_fair
    # The best was not asked the other's own rows, and may fail them too.
    changes = filter(
        None, (overall[0].change, None if overall[0].own_places else overall[0].worst_case)
    )
    return min((change.p_value for change in changes if change.is_loss), default=1.0), is_fair


def _means(columns: Sequence[Column], *, by_samples: bool) -> dict[str, ScoreCell]:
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
        at_worst = math.fsum(
            part[0] * scaled(cell.at_worst, metric.bounds, metric.higher_is_better)
            for part, (metric, cell) in zip(parts, cells, strict=True)
        )
        missing, is_mean = sum(c.missing for _, c in cells), all(c.is_mean for _, c in cells)
        over = sum(cell.over_limit for _, cell in cells)
        means[system] = ScoreCell(*weighted_sum(parts), n, cost, at_worst, missing, over, is_mean)
        means[system].coverage = _joint([c.coverage for _, c in cells if c.coverage])
    return means


def _joint(parts: Sequence[Coverage]) -> Coverage | None:
    if all(part.is_lone for part in parts):
        return parts[0] if parts else None
    values = [(n, value) for n, part in enumerate(parts) for value in part.values.elements()]
    return Coverage(Counter(values), sum(part.wanted for part in parts), Counter())


def _scaled(metric: Metric, cell: ScoreCell) -> tuple[float, Interval]:
    values = cell.score, *(cell.interval or metric.bounds)
    score, *ends = (scaled(each, metric.bounds, metric.higher_is_better) for each in values)
    return score, (min(ends), max(ends))
