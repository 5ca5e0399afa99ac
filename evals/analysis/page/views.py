"""What the page has to show: comparisons, and the runs that are in none."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from evals.analysis.compare import Comparison, Criteria
from evals.analysis.lineup import line_up
from evals.analysis.results import Results
from evals.analysis.summary import per_sample_metric, shown_metric
from evals.core import InputError, closest


@dataclass
class View:
    """A run alone, or as B of a comparison."""

    run: Results
    #: The score of each sample that says whether it is right; None if the run has none.
    metric: str | None
    #: The metric to plot, where a report has it; otherwise its primary one is.
    plotted: str | None
    comparison: Comparison | None = None
    #: Why it could not be compared with its baseline.
    obstacle: str | None = None

    @property
    def runs(self) -> list[Results]:
        return [self.comparison.a, self.run] if self.comparison else [self.run]


def arrange(runs: Sequence[Results], criteria: Criteria, *, by_eval: bool) -> list[View]:
    metric = criteria.metric
    if metric is not None and not any(per_sample_metric(metric, run.tally) for run in runs):
        known = [name for run in runs for name in run.tally.score_counts]
        raise InputError(f"No run has {metric} for each sample.{closest(metric, known)}")
    contenders = line_up(runs, criteria, by_eval=by_eval)
    if criteria != Criteria(metric) and not any(e.comparison or e.obstacle for e in contenders):
        raise InputError(
            "--margin, --max-unpaired and --better are for a comparison of two runs of one eval."
        )
    views = []
    for contender in contenders:
        if c := contender.comparison:
            views.append(View(contender.run, c.metric, c.metric, c))
        elif contender.is_alone:
            tally, primary = contender.run.tally, contender.run.report["primary_metric"]
            shown = per_sample_metric(metric, tally) or shown_metric(primary, tally)
            views.append(View(contender.run, shown, metric, obstacle=contender.obstacle))
    return views


def summary(views: Sequence[View]) -> str:
    """The headline of a page with several views."""
    counts = Counter(view.comparison.verdict for view in views if view.comparison)
    obstacles = sum(view.obstacle is not None for view in views)
    if not counts and obstacles:
        return "These runs cannot be compared."
    if not counts:
        return f"{len(views)} runs, each of its own eval."
    counts["not comparable"] = obstacles
    order = "better", "worse", "equivalent", "undecided", "not comparable"
    return f"Against the baseline: {', '.join(f'{counts[v]} {v}' for v in order if counts[v])}."
