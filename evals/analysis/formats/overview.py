"""The first lines and the tables: the verdict, what got worse, and what got better."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from evals import wording
from evals.analysis.comparing.comparison import BETTER, EQUIVALENT, UNDECIDED, WORSE, Comparison
from evals.analysis.comparing.comparison_set import ComparisonSet, Location, SystemPair
from evals.analysis.comparing.mean_of_evals import Mean
from evals.analysis.comparing.run_pair import RunPair
from evals.analysis.formats import sentences
from evals.analysis.formats.how_to_pair import how_to_pair
from evals.wording import Quote, counted, number

_MOST_FINDINGS = 20
_MOST_DETAILS = 5
_FIGURES = ("A", "B", "change", "95% interval", "n", "verdict")


class Grid(NamedTuple):
    """A table whose first `names` columns hold the user's text."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    names: int


def headline(comparisons: ComparisonSet) -> str:
    only, fallen = comparisons.only, comparisons.findings(WORSE)
    parts = sentences.fallen_parts([f.comparison for f in fallen if f.comparison])
    buts = [f"{parts} got worse"] if parts and only and only.verdict == WORSE else []
    everything = (c for pair in comparisons.run_pairs for c in pair.overall + pair.parts)
    if not fallen and any(c.worst_case and c.fell_in(c.worst_case) for c in everything):
        buts.append(f"{sentences.AT_WORST}, B is worse")
    if failed := sum(len(pair.must_pass_failures) for pair in comparisons.run_pairs):
        buts.append(wording.must_pass_count(failed))
    if comparisons.unfinished and not (only and not comparisons.not_run):
        buts.append(f"{counted(len(comparisons.unfinished), 'run')} did not finish")
    if only and not (parts and not only.fell):
        said = sentences.headline(only)
    else:
        said = _on_parts(only, parts) if only else _verdict(comparisons)
        overall = [whole for pair in comparisons.run_pairs for whole in pair.overall]
        if any(whole.too_many_unpaired for whole in overall):
            buts.append("many samples were left out")
        if any(c.verdict in (BETTER, WORSE) and c.unread.could_explain for c in overall):
            buts.append("unread replies could explain a change")
    joint = "And" if fallen or " But " in said else "But"
    return f"{said} {joint} {', and '.join(buts)}." if buts else said


def _on_parts(whole: Comparison, parts: str) -> str:
    though = ", though better overall" if whole.verdict == BETTER else ""
    return f"B is worse than A on {parts}{though}."


def _verdict(comparisons: ComparisonSet) -> str:
    if not comparisons.system_pairs:
        return "Nothing could be compared."
    if comparisons.system_pairs[1:]:
        return against_the_baseline(Counter(map(_standing, comparisons.system_pairs)))
    worse, better = (len(comparisons.findings(verdict)) for verdict in (WORSE, BETTER))
    of_all = f"of {comparisons.tests:,} comparisons"
    if worse:
        rows = "" if comparisons.verdict == WORSE else " on these rows"
        gains = f", and better in {better}" if better else ""
        return f"B is worse than A{rows} in {worse} {of_all}{gains}."
    return {
        BETTER: f"B is better than A in {better} {of_all}, and worse in none.",
        EQUIVALENT: "B and A are equivalent, within the margin.",
        UNDECIDED: "Undecided: the difference in each total could be chance."
        if better
        else "Undecided: every difference could be chance.",
    }[comparisons.verdict]


def _standing(systems: SystemPair) -> str:
    has_fallen = any(c.fell for pair in systems.run_pairs for c in pair.compared)
    return sentences.WORSE_HERE if has_fallen and systems.verdict != WORSE else systems.verdict


def against_the_baseline(tally: Counter[str]) -> str:
    order = BETTER, WORSE, sentences.WORSE_HERE, EQUIVALENT, UNDECIDED, "not comparable"
    return f"Against the baseline: {', '.join(f'{tally[v]} {v}' for v in order if tally[v])}."


def first_lines(comparisons: ComparisonSet, quote: Quote = str) -> Iterator[str]:
    """Those that follow the headline."""
    yield from _findings(comparisons, WORSE, quote)
    for systems in comparisons.system_pairs:
        for pair in systems.run_pairs:
            if failed := pair.must_pass_failures:
                where = sentences.place(comparisons, Location(systems, pair), quote)
                yield f"{where}: " * bool(where) + wording.must_pass_failures(failed, quote)
    yield from _findings(comparisons, BETTER, quote)
    for systems in () if comparisons.only else comparisons.system_pairs:
        yield from of_systems(systems, quote)
    if comparisons.tests > 1 and not comparisons.only:
        stopped = any(c.decided_a_stop for pair in comparisons.run_pairs for c in pair.overall)
        which = "Each p-value" + ", except one that stopped a run," * stopped
        yield f"{which} is {sentences.correction(comparisons)}; the intervals are not."


def _findings(comparisons: ComparisonSet, verdict: str, quote: Quote) -> Iterator[str]:
    found = [
        f
        for f in comparisons.findings(verdict)
        if not comparisons.only or f.comparison is not comparisons.only
    ]
    for place in found[:_MOST_FINDINGS]:
        where, c = sentences.place(comparisons, place, quote), place.comparison
        if c:
            before, after, change, ends = figures(c)[:4]
            name = "" if sentences.names_its_metric(place) else quote(c.metric.name)
            where = ", ".join(filter(None, [where, name]))
            said = f"{before} -> {after}, " * (not c.pairing.is_versus)
            said += f"{change} {ends}"
        elif overall := place.systems.mean_of_evals:
            said = _mean(overall.by_eval)
        lead = sentences.WORSE_HERE if place.is_only_on_these_rows else verdict
        yield f"{lead.capitalize()}: {where}: {said}, {wording.p_value(place.p_value)}."
    if found[_MOST_FINDINGS:]:
        yield f"{verdict.capitalize()}: {len(found) - _MOST_FINDINGS:,} more."


def of_systems(systems: SystemPair, quote: Quote = str) -> Iterator[str]:
    yield f"A is {quote(systems.a)}, and B is {quote(systems.b)}."
    if overall := systems.mean_of_evals:
        count, total = len(overall.comparisons), len(systems.run_pairs)
        which = f"{count} evals" if count == total else f"the {count} evals that have a range"
        yield f"Overall, the mean of {which}: {_mean(overall.by_eval)}."
        yield f"Weighted by samples: {_mean(overall.by_sample)}."
    yield from sentences.ratios(systems.run_pairs)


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


def overview(comparisons: ComparisonSet) -> Grid | None:
    """A row for each eval and metric, if there are several run pairs."""
    if not comparisons.run_pairs[1:]:
        return None
    rows = [
        [systems.b, comparisons.task_of[pair.b], whole.metric.name, *figures(whole)]
        for systems in comparisons.system_pairs
        for pair in systems.run_pairs
        for whole in pair.overall
    ]
    return _without_constants(["system", "eval", "metric"], rows)


def worst_first(c: Comparison) -> tuple[bool, float]:
    """A sort key. Metrics are put on one scale by their ranges."""
    return not c.fell, c.metric.sign * c.change.difference.mean / (c.metric.span or 1)


def shown_groups(pair: RunPair, limit: int) -> list[Comparison]:
    """Of more than `limit` groups, those with the strongest evidence of a change."""

    def surest_first(c: Comparison) -> tuple[float, bool, tuple[bool, float]]:
        # Small groups share a p-value of 1.
        return c.change.difference.p_value, not c.change.difference.mean, worst_first(c)

    return sorted(sorted(pair.groups, key=surest_first)[:limit], key=worst_first)


def group_table(pair: RunPair, limit: int) -> Grid | None:
    rows = [[str(c.group), c.metric.name, *figures(c)] for c in shown_groups(pair, limit)]
    title = str(pair.group_field)
    title += f" ({len(rows)} of {len(pair.groups):,})" * (len(rows) < len(pair.groups))
    return _without_constants([title, "metric"], rows) if rows else None


def _without_constants(names: Sequence[str], rows: Sequence[Sequence[str]]) -> Grid:
    kept = [n for n in range(len(names)) if len({row[n] for row in rows}) > 1] or [0]
    return Grid(
        [*(names[n] for n in kept), *_FIGURES],
        [[*(row[n] for n in kept), *row[len(names) :]] for row in rows],
        len(kept),
    )


def worth_details(comparisons: ComparisonSet) -> list[RunPair]:
    """Of many run pairs, only those in which something happened; the worse ones first."""
    if not comparisons.run_pairs[_MOST_DETAILS:]:
        return comparisons.run_pairs
    failing = [pair for pair in comparisons.run_pairs if pair.must_pass_failures]
    decided = (place.pair for each in (WORSE, BETTER) for place in comparisons.findings(each))
    return [pair for pair in dict.fromkeys([*failing, *decided]) if pair]


def title(comparisons: ComparisonSet, pair: RunPair, quote: Quote = str) -> str:
    a, b = map(quote, comparisons.names_in(pair))
    return f"{quote(comparisons.task_of[pair.b])}: {b} (B) against {a} (A)"


def details(comparisons: ComparisonSet, pair: RunPair, quote: Quote = str) -> Iterator[str]:
    """The sentences about one run pair that the first lines have not said."""
    for whole in pair.overall:
        if pair.overall[1:] or comparisons.run_pairs[1:]:
            lead = f"On {quote(whole.metric.name)}: " * bool(pair.overall[1:])
            yield lead + sentences.headline(whole)
        yield from sentences.evidence(comparisons, whole, quote)
    if any(any(whole.left_out.values()) for whole in pair.overall):
        yield from filter(None, [how_to_pair(pair.pairing, quote)])
    if comparisons.only or comparisons.run_pairs[1:]:
        yield from sentences.ratios([pair])
    yield from sentences.cautions(pair, quote)
