"""What the page has to show: comparisons, and the runs that are in none."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from evals.analysis.comparing.comparison import Comparison
from evals.analysis.comparing.comparison_set import ComparisonSet
from evals.analysis.comparing.criteria import PRIMARY, Criteria
from evals.analysis.comparing.metrics import USAGE, declared_direction
from evals.analysis.comparing.pairing import NO_GROUP
from evals.analysis.comparing.run_pair import RunPair
from evals.analysis.comparing.shown_metrics import ShownMetrics
from evals.analysis.comparing.standings import Standings, standings
from evals.analysis.formats import overview
from evals.analysis.results import Results
from evals.analysis.stats.pass_k import PassK
from evals.analysis.summary import per_sample_metric, shown_metric
from evals.core import Estimates, InputError, closest
from evals.store.tally import CHECK_PREFIX, is_a_number


@dataclass
class View:
    """A run alone, or as B of a comparison."""

    run: Results
    #: The score of each sample that says whether it is right; None if the run has none.
    metric: str | None
    #: The metric to plot, where a report has it; otherwise its primary one is.
    plotted: str | None
    pair: RunPair | None = None

    @property
    def comparison(self) -> Comparison | None:
        return self.pair.with_flips if self.pair else None

    @property
    def higher_is_better(self) -> bool:
        """On `metric`; in a comparison, as its verdict takes it."""
        if (compared := self.comparison) and compared.metric.source == self.metric:
            return compared.metric.higher_is_better
        try:
            return declared_direction(self.run, self.metric or "")
        except InputError:
            return True

    @property
    def runs(self) -> list[Results]:
        return self.pair.runs if self.pair else [self.run]

    @property
    def kind(self) -> str:
        """How the page's scripts lay out a row."""
        return "pair" if self.runs[1:] else "versus" if self.run.is_versus else "single"

    @property
    def names(self) -> list[str]:
        """A's and B's, or the run's."""
        return [side.name for side in self.pair.sides] if self.pair else [self.run.name]

    @property
    def check_metrics(self) -> list[str]:
        """The metric of each check that its runs have, the one that the run fails most first."""
        names = {name for run in self.runs for name in run.report["n"]}
        shares = {n: self.run.report["metrics"].get(n) for n in names if n.startswith(CHECK_PREFIX)}
        return sorted(shares, key=lambda name: (shares[name] is None, shares[name], name))

    @property
    def number_metrics(self) -> list[str]:
        """Those of the run alone, unless the plot of its score shows the only one."""
        names = list(filter(is_a_number, self.run.report["n"]))
        return [] if names == [self.run.report["primary_metric"]] else names

    @property
    def tries(self) -> list[int]:
        """Each k for which one of its runs reports pass@k or pass^k."""
        names = (n for run in self.runs for n in run.report["n"] if n not in run.tally.score_counts)
        return sorted({each.k for each in map(PassK.parse, names) if each})

    @property
    def own_groups(self) -> list[tuple[str, Estimates]]:
        """Those of the run alone that have its primary metric, the worst first."""
        report, metric = self.run.report, self.run.report["primary_metric"] or ""
        groups = ((name or NO_GROUP, group) for name, group in report.get("groups", {}).items())
        return sorted(
            (group for group in groups if group[1]["metrics"].get(metric) is not None),
            key=lambda group: group[1]["metrics"][metric] or 0,
            reverse=report["higher_is_better"] is False,
        )


def arrange(comparisons: ComparisonSet) -> list[View]:
    criteria = comparisons.criteria
    scores = [name for name in criteria.metrics if name not in (PRIMARY, *USAGE)]
    for name in scores:
        if not any(
            per_sample_metric(name, r.tally) or name in r.report["n"] for r in comparisons.runs
        ):
            known = [each for run in comparisons.runs for each in run.tally.score_counts]
            raise InputError(f"No run has {name} for each sample.{closest(name, known)}")
    metric = next(iter(scores), None)
    is_compared = any(each.pair or each.obstacle for each in comparisons.candidates)
    if criteria != Criteria((metric or PRIMARY,)) and not is_compared:
        raise InputError(
            "--margin, --max-unpaired, --better, --by and any --metric but one score are for a "
            "comparison of two runs of one eval."
        )
    views = []
    for candidate in comparisons.candidates:
        run, pair = candidate.run, candidate.pair
        own = shown_metric(run.report["primary_metric"], run.tally)
        if pair:
            compared = pair.with_flips.metric
            names = (compared.source, compared.name) if compared.grades_rows else (own, None)
            views.append(View(run, names[0], names[1], pair))
        elif candidate.is_alone:
            views.append(View(run, per_sample_metric(metric, run.tally) or own, metric))
    return views


def standings_of(comparisons: ComparisonSet) -> Standings | None:
    """None if neither a table of several evals nor a plot of costs could be drawn from them."""
    runs = [run for run in comparisons.runs if run.is_complete and not run.is_versus]
    is_table = len({comparisons.task_of[run] for run in runs}) > 1
    # A run's total is unknown if its judge's cost is, and the plot leaves that out anyway.
    has_costs = any(role["cost_usd"] for run in runs for role in run.report["roles"].values())
    if not (comparisons.run_pairs and runs[1:] and (is_table or has_costs)):
        return None
    criteria = Criteria(comparisons.criteria.metrics[:1], comparisons.criteria.directions)
    try:
        # The cautions already name the runs that are incomplete or have errors.
        return standings(runs, ShownMetrics(criteria, {}), warn=lambda _: None)
    except InputError:
        return None


def summary(comparisons: ComparisonSet, views: Sequence[View]) -> str:
    """The headline of a page with several views."""
    obstacles = sum(each.obstacle is not None for each in comparisons.alone)
    if not comparisons.run_pairs and obstacles:
        return "These runs cannot be compared."
    if not comparisons.run_pairs:
        return f"{len(views)} runs, each of its own eval."
    if not obstacles:
        return overview.headline(comparisons)
    verdicts = Counter(systems.verdict for systems in comparisons.system_pairs)
    return overview.against_the_baseline(verdicts + Counter({"not comparable": obstacles}))
