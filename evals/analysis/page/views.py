"""What the page has to show: comparisons, and the runs that are in none."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from evals.analysis.comparing.comparison import Comparison
from evals.analysis.comparing.criteria import PRIMARY, Criteria
from evals.analysis.comparing.matchup import Matchup
from evals.analysis.comparing.metrics import USAGE
from evals.analysis.comparing.suite import Suite
from evals.analysis.formats import opening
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
    matchup: Matchup | None = None
    #: Why it could not be compared with its baseline.
    obstacle: str | None = None

    @property
    def comparison(self) -> Comparison | None:
        return self.matchup.with_flips if self.matchup else None

    @property
    def runs(self) -> list[Results]:
        return [self.matchup.a, self.run] if self.matchup and not self.run.is_versus else [self.run]


def arrange(suite: Suite) -> list[View]:
    criteria = suite.criteria
    scores = [name for name in criteria.metrics if name not in (PRIMARY, *USAGE)]
    for name in scores:
        if not any(per_sample_metric(name, run.tally) for run in suite.runs):
            known = [each for run in suite.runs for each in run.tally.score_counts]
            raise InputError(f"No run has {name} for each sample.{closest(name, known)}")
    metric = next(iter(scores), None)
    is_compared = any(each.matchup or each.obstacle for each in suite.contenders)
    if criteria != Criteria((metric or PRIMARY,)) and not is_compared:
        raise InputError(
            "--margin, --max-unpaired, --better, --by and any --metric but one score are for a "
            "comparison of two runs of one eval."
        )
    views = []
    for contender in suite.contenders:
        run, matchup = contender.run, contender.matchup
        own = shown_metric(run.report["primary_metric"], run.tally)
        if matchup:
            compared = matchup.with_flips.metric
            shown = own if compared.is_usage else compared.name
            views.append(View(run, shown, shown, matchup))
        elif contender.is_alone:
            shown = per_sample_metric(metric, run.tally) or own
            views.append(View(run, shown, metric, obstacle=contender.obstacle))
    return views


def summary(suite: Suite, views: Sequence[View]) -> str:
    """The headline of a page with several views."""
    obstacles = sum(view.obstacle is not None for view in views)
    if not suite.matchups and obstacles:
        return "These runs cannot be compared."
    if not suite.matchups:
        return f"{len(views)} runs, each of its own eval."
    if not obstacles:
        return opening.headline(suite)
    verdicts = Counter(contest.verdict for contest in suite.contests)
    return opening.against_the_baseline(verdicts + Counter({"not comparable": obstacles}))
