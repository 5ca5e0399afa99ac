"""Numbers and phrases, the same for the terminal, Markdown, JUnit and the page."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence

from evals.core import JsonObject, Report, excerpt
from evals.store.tally import (
    ANY_NUMBER,
    B_FAILED,
    CHECK_PREFIX,
    CONTRADICTION,
    INVALID,
    LONGER_WINS,
    NUMBER_PREFIX,
    PREFERENCE,
    Tally,
    is_of_a_check,
)

#: Makes a user's or a model's text harmless in the format that a sentence is for.
Quote = Callable[[str], str]

#: How three of a run's warnings start.
UNREAD_WARNING = "No answer could be read"
ERRATIC_WARNING = "The judge contradicts itself"
UNSCORED_WARNING = "Unscored samples:"


class Command(str):
    """A line to be copied and run, which no format may cut short."""


def number(value: float | None, *, signed: bool = False) -> str:
    if value is None:
        return "-"
    if isinstance(value, int) and not signed:
        return f"{value:,}"
    return f"{round(value, 3) + 0:{'+' if signed else ''}.3f}"


def interval(bounds: Sequence[float] | None, *, signed: bool = False) -> str:
    return f"[{', '.join(number(float(end), signed=signed) for end in bounds)}]" if bounds else "-"


def dollars(cost: float | None) -> str:
    if cost is None:
        return "unknown"
    return (
        f"${cost:,.2f}" if cost >= 1 or not cost else f"${cost:.4f}" if cost >= 1e-4 else "<$0.0001"
    )


def p_figure(value: float) -> str:
    return "< 0.001" if value < 0.001 else f"{value:.3f}"


def p_value(value: float) -> str:
    return "p < 0.001" if value < 0.001 else f"p = {value:.3f}"


def near_misses(report: Report) -> list[str]:
    return [
        f"Near misses: {count:,} would pass with {settings}."
        for settings, count in report.get("near_misses", {}).items()
    ]


def limits(report: Report, quote: Quote = str) -> list[str]:
    return [
        f"{counted(count, 'sample')} gave no answer within {quote(limit)}, and "
        f"{'counts' if count == 1 else 'count'} as wrong."
        for limit, count in report.get("limits", {}).items()
    ]


def own_verdict(report: Report) -> list[str]:
    """Of a run of versus, or one that raced a baseline."""
    if not (found := report.get("comparison")):
        return []
    against = f"against {found['baseline']}" if found["baseline"] else "on B"
    so_far = "" if report["status"] == "complete" else ", so far"
    change = (
        f"{number(found['difference'], signed=True)} {interval(found['interval'], signed=True)}"
    )
    lines = [
        f"Verdict {against}{so_far}: {report['verdict']}. {found['metric']} {change}, "
        f"{p_value(found['p_value'])} ({found['test']})."
    ]
    if fallen := found.get("worse_on"):
        names = ", ".join(excerpt(name, 60) for name in fallen[:10])
        lines.append(f"On these rows, B is worse on {names}{' and more' if fallen[10:] else ''}.")
    if found["worst_case"] not in (None, report["verdict"]):
        lines.append(f"With its failures as the worst score, the verdict is {found['worst_case']}.")
    if "wins" in report:
        lines.append(
            f"B wins {report['wins']:,}, ties {report['ties']:,} and loses {report['losses']:,}."
        )
    return lines + judge_habits(report)


def judge_habits(report: Report) -> list[str]:
    if "wins" not in report:
        return []
    metrics, lines = report["metrics"], []
    seen, pairs = (report["n"].get(name, 0) for name in (CONTRADICTION, PREFERENCE))
    if seen < pairs:
        lines.append(
            f"The judge saw {seen:,} of these {counted(pairs, 'pair')}. In the other "
            f"{pairs - seen:,}, the replies were identical or one was empty."
        )
    share, longer = metrics.get(CONTRADICTION), metrics.get(LONGER_WINS)
    if share is None:
        return lines
    said = f"The judge contradicts itself between the orders in {of_pairs_seen(share, seen)}"
    if longer is not None:
        said += f", and the longer reply has {longer:.0%} of the wins"
    return [*lines, f"{said}."]


def of_pairs_seen(share: float, seen: int) -> str:
    return f"{share:.0%} of the {counted(seen, 'pair')} that it saw"


def erratic_judge(tally: Tally) -> str:
    share = of_pairs_seen(tally.mean(CONTRADICTION) or 0, tally.score_counts[CONTRADICTION])
    return (
        f"{ERRATIC_WARNING} in {share} in both orders. It is choosing by position or by chance, so "
        "its ties do not show that the runs are alike. Use rescore= to try another judge or "
        "clearer criteria."
    )


def unscored(tally: Tally) -> Iterator[str]:
    """On the replies that a judge or a check could not grade, and what becomes of them."""
    facts, graded = [o.facts for o in tally.outcomes], len(tally.outcomes) - tally.errors.total()

    def said(count: int, grader: str, fate: str = "They are left out of the score.") -> str:
        share = f"{count:,} of {graded:,}"
        return f"{UNSCORED_WARNING} {share}, on which {grader} gave no verdict. {fate}"

    if count := sum(each.get("choice") == INVALID for each in facts):
        if tally.score_counts["score"] > tally.score_counts["score_of_valid"]:
            fate = "`score` counts them as the lowest; `score_of_valid` and comparisons do not."
            yield said(count, "the judge", fate)
        else:
            yield said(count, "the judge")
    lacking = Counter(each["unscored"] for each in facts if "unscored" in each)
    if count := lacking.total() - lacking[B_FAILED]:
        yield said(count, "the judge" if PREFERENCE in lacking else "the check")
    checks = Counter(name for each in facts for name in each.get("unscored_checks", ()))
    for name in sorted(filter(is_of_a_check, checks)):
        if name.startswith(CHECK_PREFIX):
            yield said(checks[name], name, "They neither pass nor fail that check.")
        elif not (name.endswith(ANY_NUMBER) or name.replace(NUMBER_PREFIX, CHECK_PREFIX) in checks):
            yield said(checks[name], name, "They are left out of it.")


def choice(name: str) -> str:
    """A judge's, for people to read."""
    return "(unscored)" if name == INVALID else name


def left_out(counts: Mapping[str, int]) -> str:
    """JSON tells the unscored samples that are `invalid` from the rest, and people need not."""
    merged = Counter[str]()
    for why, count in counts.items():
        merged["unscored" if why == "invalid" else why] += count
    return ", ".join(f"{count:,} {why}" for why, count in merged.items() if count)


def saving(samples: int, cost: float | None) -> str:
    return counted(samples, "sample") + (f" and about {dollars(cost)}" if cost else "")


def early_stop(report: Report) -> list[str]:
    if not (stop := report.get("early_stop")):
        return []
    saved = saving(stop["samples_saved"], stop["usd_saved"])
    return [
        f"Stopped early, after {stop['samples']:,} of {stop['of']:,} samples, which saved {saved}.",
        "A score from an early stop tends to overstate a difference. For a score to publish, "
        "finish the run: resume it with until=null.",
    ]


def not_scored(report: Report) -> str:
    """What a report's worst case counts."""
    samples = report["samples"]
    kinds = {"errors": samples["errors"], "unscored rows": "unscored" in samples}
    return " and ".join(kind for kind, has_any in kinds.items() if has_any)


def at_worst(report: Report) -> str:
    """The report must have a worst case."""
    who = f"the {not_scored(report)}"
    return (
        f"If {who} were given the worst score, the result would be {number(report['worst_case'])}."
    )


def row_name(row: JsonObject) -> str:
    """Its own id comes first."""
    return f"{row['id']} ({row['sample_id']})" if "id" in row else str(row["sample_id"])


def must_pass_count(failed: int) -> str:
    return f"{counted(failed, 'must_pass row')} did not pass"


def must_pass_failures(rows: Sequence[JsonObject], quote: Quote = str, limit: int = 10) -> str:
    """A clause that names them."""
    names = [
        f"{quote(excerpt(row.get('id') or row['sample_id'], 80))}"
        + (f" ({quote(excerpt(row['input'], 50))})" if row["input"] else "")
        + f" {row['why']}"
        for row in rows[:limit]
    ]
    if rows[limit:]:
        names.append(f"and {len(rows) - limit:,} more")
    return f"{must_pass_count(len(rows))}: {'; '.join(names)}."


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def with_notes(text: str, notes: Sequence[str]) -> str:
    return f"{text} ({', '.join(notes)})" if notes else text


def changed_value(value: object, other: object, limit: int = 60) -> str:
    """Of two long texts, the part where they begin to differ."""
    if value is None:
        return "(none)"
    if isinstance(value, str) and isinstance(other, str) and len(value) > limit:
        same = next(
            (i for i, (x, y) in enumerate(zip(value, other, strict=False)) if x != y),
            min(len(value), len(other)),
        )
        if same > limit // 2:
            value = "..." + value[same - limit // 3 :]
    return excerpt(value, limit)
