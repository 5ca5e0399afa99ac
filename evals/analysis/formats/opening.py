"""A suite's first lines and its tables: the verdict, what got worse, and what got better."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from evals.analysis import wording
from evals.analysis.comparing.comparison import BETTER, EQUIVALENT, UNDECIDED, WORSE, Comparison
from evals.analysis.comparing.matchup import Matchup
from evals.analysis.comparing.overall import Mean
from evals.analysis.comparing.repairing import how_to_pair
from evals.analysis.comparing.suite import Contest, Finding, Suite
from evals.analysis.formats import sentences
from evals.analysis.wording import Quote, counted, number

_MOST_FINDINGS = 20
_MOST_DETAILS = 5
_FIGURES = ("A", "B", "change", "95% interval", "n", "verdict")


class Grid(NamedTuple):
    """A table whose first `names` columns hold the user's text."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    names: int


def headline(suite: Suite) -> str:
    only, fallen = suite.only, suite.findings(WORSE)
    parts = sentences.fallen_parts([f.comparison for f in fallen if f.comparison])
    buts = [f"{parts} got worse"] if parts and only and only.verdict == WORSE else []
    everything = (c for matchup in suite.matchups for c in matchup.wholes + matchup.parts)
    if not fallen and any(c.worst_case and c.fell_in(c.worst_case) for c in everything):
        buts.append(f"{sentences.AT_WORST}, B is worse")
    if failed := sum(len(matchup.must_pass_failures) for matchup in suite.matchups):
        buts.append(wording.must_pass_count(failed))
    if suite.unfinished and not (only and not suite.not_run):
        buts.append(f"{counted(len(suite.unfinished), 'run')} did not finish")
    if only and not (parts and not only.fell):
        said = sentences.headline(only)
    else:
        said = _on_parts(only, parts) if only else _verdict(suite)
        wholes = [whole for matchup in suite.matchups for whole in matchup.wholes]
        if any(whole.too_many_unpaired for whole in wholes):
            buts.append("many samples were left out")
        if any(c.verdict in (BETTER, WORSE) and c.unread.could_explain for c in wholes):
            buts.append("unread replies could explain a change")
    joint = "And" if fallen or " But " in said else "But"
    return f"{said} {joint} {', and '.join(buts)}." if buts else said


def _on_parts(whole: Comparison, parts: str) -> str:
    though = ", though better overall" if whole.verdict == BETTER else ""
    return f"B is worse than A on {parts}{though}."


def _verdict(suite: Suite) -> str:
    if not suite.contests:
        return "Nothing could be compared."
    if suite.contests[1:]:
        return against_the_baseline(Counter(map(_standing, suite.contests)))
    worse, better = (len(suite.findings(verdict)) for verdict in (WORSE, BETTER))
    of_all = f"of {suite.tests:,} comparisons"
    if worse:
        rows = "" if suite.verdict == WORSE else " on these rows"
        gains = f", and better in {better}" if better else ""
        return f"B is worse than A{rows} in {worse} {of_all}{gains}."
    return {
        BETTER: f"B is better than A in {better} {of_all}, and worse in none.",
        EQUIVALENT: "B and A are equivalent, within the margin.",
        UNDECIDED: "Undecided: the difference in each total could be chance."
        if better
        else "Undecided: every difference could be chance.",
    }[suite.verdict]


def _standing(contest: Contest) -> str:
    has_fallen = any(c.fell for matchup in contest.matchups for c in matchup.compared)
    return sentences.WORSE_HERE if has_fallen and contest.verdict != WORSE else contest.verdict


def against_the_baseline(tally: Counter[str]) -> str:
    order = BETTER, WORSE, sentences.WORSE_HERE, EQUIVALENT, UNDECIDED, "not comparable"
    return f"Against the baseline: {', '.join(f'{tally[v]} {v}' for v in order if tally[v])}."


def first_lines(suite: Suite, quote: Quote = str) -> Iterator[str]:
    """Those that follow the headline."""
    yield from _findings(suite, WORSE, quote)
    for contest in suite.contests:
        for matchup in contest.matchups:
            if failed := matchup.must_pass_failures:
                where = sentences.place(suite, Finding(contest, matchup), quote)
                yield f"{where}: " * bool(where) + wording.must_pass_failures(failed, quote)
    yield from _findings(suite, BETTER, quote)
    for contest in () if suite.only else suite.contests:
        yield from of_contest(contest, quote)
    if suite.tests > 1 and not suite.only:
        stopped = any(c.decided_a_stop for matchup in suite.matchups for c in matchup.wholes)
        which = "Each p-value" + ", except one that stopped a run," * stopped
        yield f"{which} is {sentences.correction(suite)}; the intervals are not."


def _findings(suite: Suite, verdict: str, quote: Quote) -> Iterator[str]:
    found = [f for f in suite.findings(verdict) if not suite.only or f.comparison is not suite.only]
    for finding in found[:_MOST_FINDINGS]:
        where, c = sentences.place(suite, finding, quote), finding.comparison
        if c:
            before, after, change, ends = figures(c)[:4]
            name = "" if sentences.names_its_metric(finding) else quote(c.metric.name)
            where = ", ".join(filter(None, [where, name]))
            said = f"{before} -> {after}, " * (not c.pairing.is_versus)
            said += f"{change} {ends}"
        elif overall := finding.contest.overall:
            said = _mean(overall.by_eval)
        lead = sentences.WORSE_HERE if finding.is_only_on_these_rows else verdict
        yield f"{lead.capitalize()}: {where}: {said}, {wording.p_value(finding.p_value)}."
    if found[_MOST_FINDINGS:]:
        yield f"{verdict.capitalize()}: {len(found) - _MOST_FINDINGS:,} more."


def of_contest(contest: Contest, quote: Quote = str) -> Iterator[str]:
    yield f"A is {quote(contest.a)}, and B is {quote(contest.b)}."
    if overall := contest.overall:
        count, total = len(overall.comparisons), len(contest.matchups)
        which = f"{count} evals" if count == total else f"the {count} evals that have a range"
        yield f"Overall, the mean of {which}: {_mean(overall.by_eval)}."
        yield f"Weighted by samples: {_mean(overall.by_sample)}."
    yield from sentences.ratios(contest.matchups)


def _mean(mean: Mean) -> str:
    change = (
        f"{number(mean.difference, signed=True)} {wording.interval(mean.interval, signed=True)}"
    )
    return f"{number(mean.a)} -> {number(mean.b)}, {change}"


def figures(c: Comparison) -> list[str]:
    metric, difference = c.metric, c.change.difference
    return [
        *("-" if c.pairing.is_versus else sentences.value(metric, mean) for mean in c.change.means),
        sentences.value(metric, difference.mean, signed=True),
        sentences.interval(metric, difference.interval),
        f"{c.paired:,}",
        sentences.verdict_word(c),
    ]


def overview(suite: Suite) -> Grid | None:
    """A row for each eval and metric, if there are several matchups."""
    if not suite.matchups[1:]:
        return None
    rows = [
        [contest.b, suite.task_of[matchup.b], whole.metric.name, *figures(whole)]
        for contest in suite.contests
        for matchup in contest.matchups
        for whole in matchup.wholes
    ]
    return _without_constants(["system", "eval", "metric"], rows)


def worst_first(c: Comparison) -> tuple[bool, float]:
    """A sort key. Metrics are put on one scale by their ranges."""
    return not c.fell, c.metric.sign * c.change.difference.mean / (c.metric.span or 1)


def shown_groups(matchup: Matchup, limit: int) -> list[Comparison]:
    """Of more than `limit` groups, those with the strongest evidence of a change."""

    def surest_first(c: Comparison) -> tuple[float, bool, tuple[bool, float]]:
        # Small groups share a p-value of 1.
        return c.change.difference.p_value, not c.change.difference.mean, worst_first(c)

    return sorted(sorted(matchup.groups, key=surest_first)[:limit], key=worst_first)


def group_table(matchup: Matchup, limit: int) -> Grid | None:
    rows = [[str(c.group), c.metric.name, *figures(c)] for c in shown_groups(matchup, limit)]
    title = str(matchup.group_field)
    title += f" ({len(rows)} of {len(matchup.groups):,})" * (len(rows) < len(matchup.groups))
    return _without_constants([title, "metric"], rows) if rows else None


def _without_constants(names: Sequence[str], rows: Sequence[Sequence[str]]) -> Grid:
    kept = [n for n in range(len(names)) if len({row[n] for row in rows}) > 1] or [0]
    return Grid(
        [*(names[n] for n in kept), *_FIGURES],
        [[*(row[n] for n in kept), *row[len(names) :]] for row in rows],
        len(kept),
    )


def worth_details(suite: Suite) -> list[Matchup]:
    """Of many matchups, only those in which something happened; the worse ones first."""
    if not suite.matchups[_MOST_DETAILS:]:
        return suite.matchups
    failing = [matchup for matchup in suite.matchups if matchup.must_pass_failures]
    decided = (finding.matchup for each in (WORSE, BETTER) for finding in suite.findings(each))
    return [matchup for matchup in dict.fromkeys([*failing, *decided]) if matchup]


def title(suite: Suite, matchup: Matchup, quote: Quote = str) -> str:
    a, b = map(quote, suite.names_in(matchup))
    return f"{quote(suite.task_of[matchup.b])}: {b} (B) against {a} (A)"


def details(suite: Suite, matchup: Matchup, quote: Quote = str) -> Iterator[str]:
    """The sentences about one matchup that the first lines have not said."""
    for whole in matchup.wholes:
        if matchup.wholes[1:] or suite.matchups[1:]:
            lead = f"On {quote(whole.metric.name)}: " * bool(matchup.wholes[1:])
            yield lead + sentences.headline(whole)
        yield from sentences.evidence(suite, whole, quote)
    if any(any(whole.left_out.values()) for whole in matchup.wholes):
        yield from filter(None, [how_to_pair(matchup.pairing, quote)])
    if suite.only or suite.matchups[1:]:
        yield from sentences.ratios([matchup])
    yield from sentences.cautions(matchup, quote)
