"""What is said of one comparison, in every format."""

import math
from collections.abc import Iterator, Sequence

from evals import wording
from evals.analysis.comparing.comparison import (
    BETTER,
    EQUIVALENT,
    UNDECIDED,
    WORSE,
    WORSE_HERE,
    Comparison,
)
from evals.analysis.comparing.comparison_set import ComparisonSet, Location
from evals.analysis.comparing.corrected import FEWEST_TO_TRUST, LabelReview
from evals.analysis.comparing.metrics import Metric
from evals.analysis.comparing.run_pair import RunPair, usage_ratio
from evals.analysis.formats import confirmation
from evals.wording import Quote, number, p_value

RATIOS = ("cost", "latency")
AT_WORST = "with what is missing counted against B"
ALL_FAIL = (
    "Every sample has the worst score in both runs. Check that the data and the grading are the "
    "ones that you meant."
)
_UNITS = {"latency": " in seconds", "first_token": " in seconds", "cost": " in dollars"}


def value(metric: Metric, amount: float, *, signed: bool = False) -> str:
    """A sample costs fractions of a cent, so usage gets as many places as it needs."""
    if not (metric.is_usage and metric.bounds[1] > 0):
        return number(amount, signed=signed)
    places = max(1, 3 - math.floor(math.log10(metric.bounds[1])))
    return f"{round(amount, places) + 0:{'+' if signed else ''}.{places}f}"


def interval(metric: Metric, ends: Sequence[float]) -> str:
    return f"[{', '.join(value(metric, end, signed=True) for end in ends)}]"


def levels(c: Comparison) -> list[str]:
    """A's mean and B's, unless only their difference tells anything."""
    return [] if c.metric.is_preference else [value(c.metric, mean) for mean in c.change.means]


def flip_titles(c: Comparison) -> tuple[str, str]:
    """For the samples that B lost, and for those that it won."""
    if c.metric.is_preference:
        return "Judged for A", "Judged for B"
    return ("Scored worse", "Scored better") if c.metric.is_graded else ("Broken", "Fixed")


def fallen_parts(fallen: Sequence[Comparison]) -> str:
    """How many groups and checks are among them."""
    groups = {c.group for c in fallen if c.group is not None}
    counts = {"group": len(groups), "check": sum(c.is_part and c.group is None for c in fallen)}
    return " and ".join(wording.counted(count, noun) for noun, count in counts.items() if count)


def headline(c: Comparison) -> str:
    if not c.unread.could_explain:
        return _verdict(c)
    a, b = ("an unknown number" if n is None else f"{n:,}" for n in (c.unread.a, c.unread.b))
    return f"{_verdict(c)} But unread replies could explain that: {a} in A, and {b} in B."


def is_qualified(c: Comparison) -> bool:
    """True if its headline goes on with a "But"."""
    return c.unread.could_explain or bool(c.too_many_unpaired and c.outcome != UNDECIDED)


def _verdict(c: Comparison) -> str:
    said = {
        BETTER: "B is better than A.",
        WORSE: "B is worse than A.",
        EQUIVALENT: f"B and A are equivalent, within {c.metric.margin:.3g}.",
        UNDECIDED: "Undecided: the difference could be chance.",
        WORSE_HERE: "B is worse than A on these rows. Whether it is on others is not shown.",
    }[verdict := c.outcome]
    if verdict == UNDECIDED and c.flips:
        said = "No loss shows on these rows. On others like them, the verdict is undecided."
    if c.verdict == UNDECIDED and c.has_erratic_judge:
        said = "Undecided: the judge often contradicts itself when the replies change places."
    if not (share := c.too_many_unpaired):
        return said
    lead = "Undecided:" if verdict == UNDECIDED else f"{said} But"
    limit = f"--max-unpaired allows {100 * c.max_unpaired:g}%"
    return f"{lead} {100 * share:.3g}% of the samples were left out, and {limit}."


def correction(comparisons: ComparisonSet) -> str:
    by_signs = comparisons.tests > len(comparisons.system_pairs) and any(
        c.is_plain for c in comparisons.system_pairs
    )
    method = "corrected by max-T" if by_signs else "Holm-corrected"
    return f"{method} for {comparisons.tests:,} tests"


def evidence(comparisons: ComparisonSet, c: Comparison, quote: Quote = str) -> list[str]:
    """The sentences that back a comparison's verdict."""
    metric, change = c.metric, c.change
    title = quote(metric.name) + (_UNITS.get(metric.name, "") if metric.is_usage else "")
    title += "" if metric.higher_is_better else " (lower is better)"
    test = change.difference.test
    if comparisons.tests > 1 and not c.decided_a_stop:
        test += f", {correction(comparisons)}"
    elif c.method.family > 1:
        test += f", corrected for the {c.method.family:,} runs of its sweep"
    amount, labels = value(metric, change.difference.mean, signed=True), c.labels
    won, lost = len(c.fixed), len(c.broken)
    said, counts = f"a change of {amount}", f"{c.paired:,} paired samples"
    if metric.is_preference:
        said = f"{amount} (-1 if A always wins, +1 if B does)"
    elif not labels:
        said = f"{' -> '.join(levels(c))}, {said}"
    if labels:
        title += ", corrected by people's labels"
        counts = f"{labels.corrected.ppi.labels:,} of {counts} are labelled"
    elif metric.is_preference:
        counts += f": B wins {won:,}, ties {c.paired - won - lost:,} and loses {lost:,}"
    elif metric.grades_rows:
        counts += f": {won:,} fixed, {lost:,} broken"
        counts += f", {len(c.flaky):,} flaky" if c.flips else ""
    lines = [
        f"{title}: {said}, 95% interval {interval(metric, change.difference.interval)}.",
        f"{counts}; {p_value(change.p_value)} ({test}).",
        *(on_labels(labels, signed=True) if labels else ()),
    ]
    if c.flips:
        lines += confirmation.verdicts(c)
    elif c.outcome == WORSE_HERE:
        lines.append(f"On these rows alone, {p_value(change.p_within_rows)} (exact, one-sided).")
    if metric.is_bounded and metric.margin >= metric.span:
        lines.append(
            f"A margin of {metric.margin:g} allows any loss. For points, write {metric.margin:g}%."
        )
    if c.all_fail:
        lines.append(ALL_FAIL)
    elif c.samples_needed and not (c.fell or c.flips):
        lines.append(f"About {c.samples_needed:,} samples would settle it.")
    if left_out := wording.left_out(c.left_out):
        lines.append(f"Left out: {left_out}.")
    if (whole := c.whole_score) and (left_out or abs(whole[0] - change.means[1]) > 1e-6):
        lines.append(f"B's whole score is {number(whole[0])}, over {whole[1]:,} samples.")
    if worst := c.worst_case:
        lines.append(
            f"Worst case, {AT_WORST}: {value(metric, worst.difference.mean, signed=True)} "
            f"{interval(metric, worst.difference.interval)}, {c.outcome_of(worst)}."
        )
    return lines


def on_labels(review: LabelReview, *, signed: bool) -> Iterator[str]:
    found = review.corrected
    for title, alone in (
        ("The judge alone says", found.judge),
        ("The labels alone say", found.people),
    ):
        if alone:
            ends = wording.interval(alone.interval, signed=signed)
            yield f"{title} {number(alone.mean, signed=signed)} {ends}."
    yield f"The judge agrees with {review.agreement:.0%} of the labels."
    if found.ppi.labels < FEWEST_TO_TRUST:
        yield f"With under {FEWEST_TO_TRUST} labelled samples, the interval is only a rough guide."
    if count := review.one_sided:
        yield f"Left out: {wording.counted(count, 'label')} for only one of a sample's two replies."
    if review.more_needed is None:
        yield "Labels for all of these samples are unlikely to settle it. That takes more samples."
    elif review.more_needed:
        yield f"Labels for about {review.more_needed:,} more samples would settle it."


def on_runs(pair: RunPair, quote: Quote = str) -> Iterator[str]:
    """What their own reports say that bears on the verdict."""
    yield from wording.judge_habits(pair.b.report)
    for name, run in zip("AB" if pair.runs[1:] else ["The judging"], pair.runs, strict=True):
        yield from (f"In {name}, {line}" for line in wording.limits(run.report, quote))
        if not run.is_complete:
            yield f"{name} is incomplete, so the verdict can still change."
        elif stop := run.report.get("early_stop"):
            yield f"{name} stopped early, after {stop['samples']:,} of {stop['of']:,} samples."


def ratios(run_pairs: Sequence[RunPair]) -> list[str]:
    """A run that holds both sides has only its judge's calls."""
    runs = [run for pair in run_pairs for run in (pair.a, pair.b)]

    def said(name: str) -> str:
        if not (found := usage_ratio(run_pairs, name)):
            is_free = name == "cost" and all(run.report["cost_usd"] == 0 for run in runs)
            return "no cost" if is_free else f"{name} unknown"
        ends = f" [{found.interval[0]:.2f}, {found.interval[1]:.2f}]" if found.interval else ""
        return f"{name} {found.ratio:.2f}x{ends}"

    if not any(pair.runs[1:] for pair in run_pairs):
        return []
    return [f"B against A: {', '.join(map(said, RATIOS))}."]


def place(comparisons: ComparisonSet, location: Location, quote: Quote = str) -> str:
    """Where it is, in as few words as tell it from the rest."""
    system = [quote(location.systems.b)] if comparisons.system_pairs[1:] else []
    return ", ".join(system + place_within(comparisons, location, quote))


def place_within(comparisons: ComparisonSet, location: Location, quote: Quote = str) -> list[str]:
    _, pair, c = location
    if pair is None:
        return ["the overall score"]
    parts = (
        [quote(comparisons.task_of[pair.b])] if len(set(comparisons.task_of.values())) > 1 else []
    )
    if c:
        parts += [quote(f"{pair.group_field}={c.group}")] if c.group is not None else []
        parts += [quote(c.metric.name)] if names_its_metric(location) else []
    return parts


def names_its_metric(location: Location) -> bool:
    _, pair, c = location
    return bool(pair and c and (pair.overall[1:] or c.metric is not pair.overall[0].metric))
