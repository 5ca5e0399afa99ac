"""The first lines and the tables: the verdict, what got worse, and what got better."""

from collections import Counter
from collections.abc import Iterator, Sequence

from evals import wording
from evals.analysis.comparing import cautions
from evals.analysis.comparing.comparison import (
    BETTER,
    EQUIVALENT,
    UNDECIDED,
    WORSE,
    WORSE_HERE,
    Comparison,
)
from evals.analysis.comparing.comparison_set import ComparisonSet, Location, SystemPair
from evals.analysis.comparing.findings import GateFailure, MustPassFailed
from evals.analysis.comparing.mean_of_evals import Mean
from evals.analysis.comparing.replies import fixed_and_broken, flips
from evals.analysis.comparing.run_pair import RunPair
from evals.analysis.formats import confirmation, findings, sentences
from evals.analysis.formats.blocks import Table
from evals.analysis.formats.how_to_pair import how_to_pair
from evals.core import JsonObject
from evals.wording import Quote, counted, number

_MOST_FINDINGS = 20
_MOST_DETAILS = 5
_FIGURES = ("A", "B", "change", "95% interval", "n", "verdict")


def headline(comparisons: ComparisonSet) -> str:
    only, fallen = comparisons.only, comparisons.where(WORSE)
    parts = sentences.fallen_parts([f.comparison for f in fallen if f.comparison])
    buts = [f"{parts} got worse"] if parts and only and only.verdict == WORSE else []
    if not fallen and comparisons.falls_at_worst:
        buts.append(f"{sentences.AT_WORST}, B is worse")
    if failed := sum(len(pair.must_pass_failures) for pair in comparisons.run_pairs):
        buts.append(wording.must_pass_count(failed))
    if comparisons.unfinished and not (only and not comparisons.not_run):
        buts.append(f"{counted(len(comparisons.unfinished), 'run')} did not finish")
    joint = "And" if fallen else "But"
    if only and not (parts and not only.fell):
        said = sentences.headline(only)
        joint = "And" if sentences.is_qualified(only) else joint
    else:
        said = _on_parts(only, parts) if only else _verdict(comparisons)
        if any(c.too_many_unpaired for c in comparisons.overall):
            buts.append("many samples were left out")
        if any(
            c.verdict in (BETTER, WORSE) and c.unread.could_explain for c in comparisons.overall
        ):
            buts.append("unread replies could explain a change")
    return f"{said} {joint} {', and '.join(buts)}." if buts else said


def _on_parts(total: Comparison, parts: str) -> str:
    though = ", though better overall" if total.verdict == BETTER else ""
    return f"B is worse than A on {parts}{though}."


def _verdict(comparisons: ComparisonSet) -> str:
    if not comparisons.system_pairs:
        return "Nothing could be compared."
    if comparisons.system_pairs[1:]:
        return against_the_baseline(Counter(each.outcome for each in comparisons.system_pairs))
    worse, better = (len(comparisons.where(verdict)) for verdict in (WORSE, BETTER))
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


def against_the_baseline(tally: Counter[str]) -> str:
    order = BETTER, WORSE, WORSE_HERE, EQUIVALENT, UNDECIDED, "not comparable"
    return f"Against the baseline: {', '.join(f'{tally[v]} {v}' for v in order if tally[v])}."


def first_lines(comparisons: ComparisonSet, quote: Quote = str) -> Iterator[str]:
    """Those that follow the headline."""
    yield from _changes(comparisons, WORSE, quote)
    for systems in comparisons.system_pairs:
        for pair in systems.run_pairs:
            if failed := pair.must_pass_failures:
                found = GateFailure(MustPassFailed(failed), Location(systems, pair))
                yield findings.failure(comparisons, found, quote)
    yield from _changes(comparisons, BETTER, quote)
    for systems in () if comparisons.only else comparisons.system_pairs:
        yield from of_systems(systems, quote)
    if comparisons.tests > 1 and not comparisons.only:
        which = "Each p-value"
        if any(c.decided_a_stop for c in comparisons.overall):
            which += ", except one that stopped a run,"
        yield f"{which} is {sentences.correction(comparisons)}; the intervals are not."


def _changes(comparisons: ComparisonSet, verdict: str, quote: Quote) -> Iterator[str]:
    only = comparisons.only
    found = [each for each in comparisons.where(verdict) if not only or each.comparison is not only]
    for location in found[:_MOST_FINDINGS]:
        where = sentences.place(comparisons, location, quote)
        if c := location.comparison:
            name = "" if sentences.names_its_metric(location) else quote(c.metric.name)
            where = ", ".join(filter(None, [where, name]))
            said = " ".join(figures(c)[2:4])
            if means := sentences.levels(c):
                said = f"{' -> '.join(means)}, {said}"
        elif mean := location.systems.mean_of_evals:
            said = _mean(mean.by_eval)
        lead = WORSE_HERE if location.is_only_on_these_rows else verdict
        yield f"{lead.capitalize()}: {where}: {said}, {wording.p_value(location.p_value)}."
    if found[_MOST_FINDINGS:]:
        yield f"{verdict.capitalize()}: {len(found) - _MOST_FINDINGS:,} more."


def of_systems(systems: SystemPair, quote: Quote = str) -> Iterator[str]:
    yield f"A is {quote(systems.a)}, and B is {quote(systems.b)}."
    if mean := systems.mean_of_evals:
        count, total = len(mean.comparisons), len(systems.run_pairs)
        which = f"{count} evals" if count == total else f"the {count} evals that have a range"
        yield f"Overall, the mean of {which}: {_mean(mean.by_eval)}."
        yield f"Weighted by samples: {_mean(mean.by_sample)}."
    yield from sentences.ratios(systems.run_pairs)


def _mean(mean: Mean) -> str:
    change = (
        f"{number(mean.difference, signed=True)} {wording.interval(mean.interval, signed=True)}"
    )
    return f"{number(mean.a)} -> {number(mean.b)}, {change}"


def figures(c: Comparison) -> list[str]:
    metric, difference = c.metric, c.change.difference
    return [
        *(sentences.levels(c) or ["-", "-"]),
        sentences.value(metric, difference.mean, signed=True),
        sentences.interval(metric, difference.interval),
        f"{c.paired:,}",
        c.outcome,
    ]


def summary_table(comparisons: ComparisonSet) -> Table | None:
    """A row for each eval and metric, if there are several run pairs."""
    if not comparisons.run_pairs[1:]:
        return None
    rows = [
        [systems.b, comparisons.task_of[pair.b], total.metric.name, *figures(total)]
        for systems in comparisons.system_pairs
        for pair in systems.run_pairs
        for total in pair.overall
    ]
    return _without_constants(["system", "eval", "metric"], rows)


def shown_groups(pair: RunPair, limit: int) -> list[Comparison]:
    """Of more than `limit` groups, those with the strongest evidence of a change."""

    def surest_first(c: Comparison) -> tuple[float, bool, tuple[bool, float]]:
        # Small groups share a p-value of 1.
        return c.change.difference.p_value, not c.change.difference.mean, c.worst_first

    return sorted(sorted(pair.groups, key=surest_first)[:limit], key=lambda c: c.worst_first)


def group_table(pair: RunPair, limit: int) -> Table | None:
    rows = [[str(c.group), c.metric.name, *figures(c)] for c in shown_groups(pair, limit)]
    title = str(pair.group_field)
    if len(rows) < len(pair.groups):
        title += f" ({len(rows)} of {len(pair.groups):,})"
    return _without_constants([title, "metric"], rows) if rows else None


def number_table(pair: RunPair) -> Table | None:
    """None if the sentences above it have said all."""
    if all(c in pair.overall for c in pair.numbers):
        return None
    return _without_constants(["metric"], [[c.metric.name, *figures(c)] for c in pair.numbers])


def _without_constants(names: Sequence[str], rows: Sequence[Sequence[str]]) -> Table:
    kept = [n for n in range(len(names)) if len({row[n] for row in rows}) > 1] or [0]
    return Table(
        [*(names[n] for n in kept), *_FIGURES],
        [[*(row[n] for n in kept), *row[len(names) :]] for row in rows],
        len(kept),
    )


def worth_details(comparisons: ComparisonSet) -> list[RunPair]:
    """Of many run pairs, only those in which something happened; the worse ones first."""
    if not comparisons.run_pairs[_MOST_DETAILS:]:
        return comparisons.run_pairs
    failing = [
        pair for pair in comparisons.run_pairs if pair.must_pass_failures or pair.confirmed_breaks
    ]
    decided = (found.pair for each in (WORSE, BETTER) for found in comparisons.where(each))
    return [pair for pair in dict.fromkeys([*failing, *decided]) if pair]


def title(comparisons: ComparisonSet, pair: RunPair, quote: Quote = str) -> str:
    return f"{quote(comparisons.task_of[pair.b])}: {sides(comparisons, pair, quote)}"


def sides(comparisons: ComparisonSet, pair: RunPair, quote: Quote = str) -> str:
    a, b = map(quote, comparisons.names_in(pair))
    return f"{b} (B) against {a} (A)"


def details(comparisons: ComparisonSet, pair: RunPair, quote: Quote = str) -> Iterator[str]:
    """The sentences about one run pair that the first lines have not said."""
    for total in pair.overall:
        if pair.overall[1:] or comparisons.run_pairs[1:]:
            lead = f"On {quote(total.metric.name)}: " if pair.overall[1:] else ""
            yield lead + sentences.headline(total)
        yield from sentences.evidence(comparisons, total, quote)
    yield from confirmation.on_draws(comparisons, pair, quote)
    if any(any(total.left_out.values()) for total in pair.overall):
        yield from filter(None, [how_to_pair(pair.pairing, quote)])
    if comparisons.only or comparisons.run_pairs[1:]:
        yield from sentences.ratios([pair])
    yield from (findings.caution(comparisons, each, quote) for each in cautions.on_method(pair))
    yield from sentences.on_runs(pair, quote)


def titled_flips(pair: RunPair, limit: int) -> list[tuple[str, list[JsonObject], int]]:
    """The losses, the gains and the flaky rows, each with a title and how many there are."""
    c = pair.with_flips
    (fixed, broken), (lost, won) = fixed_and_broken(pair, c, limit), sentences.flip_titles(c)
    for row in (*fixed, *broken) if c.metric.is_graded and not c.metric.is_preference else ():
        row["moved"] = " -> ".join(sentences.value(c.metric, row[f"score_{x}"]) for x in "ab")
    flaky = flips(c, c.flaky[:limit])
    for row in (row for row in (*broken, *fixed, *flaky) if "draws" in row):
        row["again"] = confirmation.passes(row)
    return [
        (lost, broken, len(c.broken)),
        (won, fixed, len(c.fixed)),
        ("Flaky", flaky, len(c.flaky)),
    ]
