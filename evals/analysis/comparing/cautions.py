"""What a verdict does not say, and a reader should know before acting on it."""

import math
from collections.abc import Iterator

from evals.analysis.comparing import findings
from evals.analysis.comparing.comparison import BETTER, UNDECIDED, WORSE, WORSE_HERE, Comparison
from evals.analysis.comparing.comparison_set import ComparisonSet
from evals.analysis.comparing.findings import Caution, RegressedGroup
from evals.analysis.comparing.run_pair import RunPair
from evals.analysis.comparing.standings import BEST, TIED, Standings
from evals.analysis.summary import release_of

#: A group that loses this share of the metric's range is named, even if that could be chance.
_NOTABLE_LOSS = 0.1
#: A system is much cheaper than one that costs this many times as much.
_FAR_DEARER = 2


def on_method(pair: RunPair) -> Iterator[Caution]:
    """On how the runs were graded and tested."""
    if any(map(_looks_decided, (*pair.overall, *pair.groups))):
        yield findings.IntervalExcludesZero()
    first, second = release_of(pair.a.spec), release_of(pair.b.spec)
    if first and second and first != second:
        yield findings.DifferentReleases(first, second)
    if pair.a.filters[1:] or pair.b.filters[1:]:
        yield findings.OneOfSeveralFilters(pair.a.filters[0])
    yield from different_surroundings(pair)


def different_surroundings(pair: RunPair) -> list[Caution]:
    changed = {key.partition(".")[0] for key in pair.changes()}
    sections = (each for each in ("environment", "user_model") if each in changed)
    return [findings.DifferentSurroundings(each) for each in sections]


def on_losses(comparisons: ComparisonSet) -> Iterator[Caution]:
    """On those that a gate lets pass."""
    compared = [pair.with_flips for pair in comparisons.run_pairs]
    broken, fixed = sum(len(c.broken) for c in compared), sum(len(c.fixed) for c in compared)
    if comparisons.verdict == UNDECIDED and broken > fixed and not comparisons.is_confirmed:
        yield findings.MoreBrokenThanFixed(broken, fixed)
    for pair in comparisons.run_pairs:
        yield from regressed_groups(pair)


def regressed_groups(pair: RunPair) -> list[RegressedGroup]:
    """Those that are worse or, if none is, the one that fell most."""
    hidden = {c.metric.name for c in pair.overall if not c.fell}
    groups = [c for c in pair.groups if c.metric.name in hidden]
    groups.sort(key=lambda c: c.worst_first)
    named = [c for c in groups if c.fell] or [c for c in groups if _is_notable(c)][:1]
    return [RegressedGroup(str(pair.group_field), c) for c in named]


def doubtful_leads(comparisons: ComparisonSet, standings: Standings) -> list[findings.DoubtfulLead]:
    """The cheapest comes first. A sweep's verdicts test each system only against its baseline."""
    every, column = comparisons.system_pairs, standings.overall
    # The standings go by the judge's own grades, which labels overrule.
    if not (column and every[1:]) or comparisons.criteria.labels:
        return []
    cells, harmed = column.cells, {each.b for each in every if each.outcome in (WORSE, WORSE_HERE)}
    leaders = [name for name in cells if cells[name].mark == BEST and name not in harmed]
    if not leaders:
        return []
    best = max(leaders, key=lambda name: cells[name].cost)
    beaten = {each.a for each in every if each.b == best and each.verdict == BETTER}
    cost = cells[best].cost
    found = [
        findings.DoubtfulLead(best, name, cost / cell.cost if cell.cost else math.inf, cell.p_value)
        for name, cell in cells.items()
        if cell.mark in (BEST, TIED)
        and name not in harmed | beaten
        and cost > 0
        and cost >= _FAR_DEARER * cell.cost
    ]
    return sorted(found, key=lambda each: each.cost_ratio, reverse=True)


def _is_notable(c: Comparison) -> bool:
    return len(c.broken) > 1 and c.change.loss >= _NOTABLE_LOSS * c.metric.span - 1e-9


def _looks_decided(c: Comparison) -> bool:
    low, high = c.change.difference.interval
    return c.outcome == UNDECIDED and (low > 0 or high < 0)
