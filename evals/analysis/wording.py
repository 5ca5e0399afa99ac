"""A comparison in words and as data, the same for the terminal, Markdown, JUnit and the page."""

from collections.abc import Callable, Sequence

from evals.analysis.compare import Comparison, Pair
from evals.analysis.summary import release_of
from evals.analysis.transcripts import transcripts
from evals.core import JsonObject, Report, SampleKey, excerpt

#: Makes a user's or a model's text harmless in the format that a sentence is for.
Quote = Callable[[str], str]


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


def p_value(value: float) -> str:
    return "p < 0.001" if value < 0.001 else f"p = {value:.3f}"


def near_misses(report: Report) -> list[str]:
    return [
        f"Near misses: {count:,} would pass with {settings}."
        for settings, count in report.get("near_misses", {}).items()
    ]


def not_scored(report: Report) -> str:
    """What a report's worst case counts."""
    samples = report["samples"]
    return " and ".join(
        ["errors"] * bool(samples["errors"]) + ["unscored rows"] * ("unscored" in samples)
    )


def row_name(row: JsonObject) -> str:
    """Its own id comes first."""
    return f"{row['id']} ({row['sample_id']})" if "id" in row else str(row["sample_id"])


def must_pass_failures(rows: Sequence[JsonObject], quote: Quote = str, limit: int = 10) -> str:
    """A clause that names them."""
    names = [
        f"{quote(excerpt(row.get('id') or row['sample_id'], 80))}"
        + (f" ({quote(excerpt(row['input'], 50))})" if row["input"] and "id" not in row else "")
        + f" {row['why']}"
        for row in rows[:limit]
    ]
    names += [f"and {len(rows) - limit:,} more"] * (len(rows) > limit)
    return f"{counted(len(rows), 'must_pass row')} did not pass: {'; '.join(names)}."


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def headline(c: Comparison) -> str:
    if not c.unread.could_explain:
        return _verdict(c)
    a, b = ("an unknown number" if n is None else f"{n:,}" for n in (c.unread.a, c.unread.b))
    return f"{_verdict(c)} But unread replies could explain that: {a} in A, and {b} in B."


def _verdict(c: Comparison) -> str:
    said = {
        "better": "B is better than A.",
        "worse": "B is worse than A.",
        "equivalent": f"B and A are equivalent, within {c.margin:.3g}.",
        "undecided": "Undecided: the difference could be chance.",
    }[c.verdict]
    if not (share := c.too_many_unpaired):
        return said
    lead = "Undecided:" if c.verdict == "undecided" else f"{said} But"
    limit = f"--max-unpaired allows {100 * c.max_unpaired:g}%"
    return f"{lead} {100 * share:.3g}% of the samples were left out, and {limit}."


def findings(c: Comparison) -> list[str]:
    """The sentences that back the verdict."""
    change, direction = c.difference, "" if c.higher_is_better else " (lower is better)"
    correction = f", Holm-corrected for {c.family}" if c.family > 1 else ""
    lines = [
        f"{c.metric}{direction}: {number(c.means[0])} -> {number(c.means[1])}, a change of "
        f"{number(change.mean, signed=True)}, "
        f"95% interval {interval(change.interval, signed=True)}.",
        f"{c.paired:,} paired samples: {len(c.fixed):,} fixed, {len(c.broken):,} broken; "
        f"{p_value(c.p_value)} ({change.test}{correction}).",
    ]
    if c.samples_needed:
        lines.append(f"About {c.samples_needed:,} samples would settle it.")
    if left_out := ", ".join(f"{count:,} {why}" for why, count in c.left_out.items() if count):
        lines.append(f"Left out: {left_out}.")
    if c.worst_case:
        lines.append(
            f"Worst case, with B's {c.failures} as the worst score: "
            f"{number(c.worst_case.mean, signed=True)} "
            f"{interval(c.worst_case.interval, signed=True)}, {c.worst_case_verdict}."
        )
    releases = release_of(c.a.spec), release_of(c.b.spec)
    if all(releases) and releases[0] != releases[1]:
        lines.append(
            f"Releases {releases[0]} and {releases[1]} graded A and B, and may read replies "
            "differently. Compare with a rescore= of the older run."
        )
    for letter, run in ("A", c.a), ("B", c.b):
        if run.report["status"] != "complete":
            lines.append(f"{letter} is incomplete, so this is not the last word.")
    return lines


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


def flips(c: Comparison, pairs: Sequence[Pair]) -> list[JsonObject]:
    """Each pair with both replies. Of a sample's repeats, the one nearest to its mean is shown."""
    rows: list[JsonObject] = [
        {"sample_id": b.key.sample_id, "sample_id_a": a.key.sample_id} for a, b in pairs
    ]
    for side, letter in enumerate("ab" if pairs else ""):
        wanted = {
            both[side].key: (row, both[side].value) for row, both in zip(rows, pairs, strict=True)
        }
        distances: dict[SampleKey, tuple[float, int]] = {}
        for shown in transcripts((c.a, c.b)[side], wanted):
            row, value = wanted[key := shown.key.sample]
            if c.metric not in shown.scores or value is None:
                continue
            distance = abs(shown.scores[c.metric] - value), shown.key.repeat
            if distance <= distances.setdefault(key, distance):
                distances[key] = distance
                row |= {"input": shown.question, "expected": shown.expected}
                row |= {f"reply_{letter}": shown.reply, f"score_{letter}": value}
                row |= {"id": shown.row_id} if shown.row_id else {}
                row |= {f"reason_{letter}": shown.reason} if shown.unmet_checks else {}
    return rows


def fixed_and_broken(
    c: Comparison, limit: int | None = None
) -> tuple[list[JsonObject], list[JsonObject]]:
    fixed = c.fixed[:limit]
    rows = flips(c, fixed + c.broken[:limit])
    return rows[: len(fixed)], rows[len(fixed) :]


def as_data(c: Comparison) -> JsonObject:
    fixed, broken = fixed_and_broken(c)
    worst = c.worst_case and {
        "difference": c.worst_case.mean,
        "interval": c.worst_case.interval,
        "verdict": c.worst_case_verdict,
    }
    return {
        "verdict": c.verdict,
        "metric": c.metric,
        "higher_is_better": c.higher_is_better,
        "difference": c.difference.mean,
        "interval": c.difference.interval,
        "p_value": c.p_value,
        "uncorrected_p_value": c.difference.p_value,
        "test": c.difference.test,
        "margin": c.margin,
        "samples_needed": c.samples_needed,
        "paired": c.paired,
        "left_out": c.left_out,
        "worst_case": worst,
        "unread": c.unread._asdict(),
        "a": {"run_id": c.a.run_id, "mean": c.means[0], "status": c.a.report["status"]},
        "b": {"run_id": c.b.run_id, "mean": c.means[1], "status": c.b.report["status"]},
        "changes": c.changes(),
        "fixed": fixed,
        "broken": broken,
    }
