"""A comparison set as Markdown, for a pull request or a job's summary."""

import re
from collections.abc import Iterator, Sequence

from evals import wording
from evals.analysis.comparing.comparison_set import ComparisonSet
from evals.analysis.comparing.gate import GateResult
from evals.analysis.comparing.run_pair import RunPair
from evals.analysis.formats import findings, overview
from evals.analysis.formats.blocks import Table
from evals.core import excerpt
from evals.util.quoting import printable

#: GitHub drops a job's summary that is over 1 MiB.
_MOST_BYTES = 1_000_000
_MOST_FAILURES, _MOST_GROUPS = 20, 200
_FLIP_COLUMNS = {
    "id": "Id",
    "input": "Input",
    "expected": "Expected",
    "moved": "Score",
    "again": "Asked again",
    "reply_a": "A",
    "reply_b": "B",
    "reason_a": "Failed in A",
    "reason_b": "Failed in B",
}


def code(text: object) -> str:
    """In a code span, text makes no link, mention, image or HTML. A command is not cut short."""
    shown = printable(excerpt(text, 2000 if isinstance(text, wording.Command) else 200))
    fence = "`" * (max(map(len, re.findall("`+", shown)), default=0) + 1)
    pad = " " if "`" in shown else ""
    return f"{fence}{pad}{shown}{pad}{fence}" if shown else ""


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> Iterator[str]:
    """Of cells that are Markdown already."""
    for line in header, ["---"] * len(header), *rows:
        yield "| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |"
    yield ""


def _grid(grid: Table | None) -> Iterator[str]:
    if grid:
        header, *rows = (
            [*map(code, row[: grid.wrapping]), *row[grid.wrapping :]]
            for row in (grid.header, *grid.rows)
        )
        yield from table(header, rows)


def markdown(
    comparisons: ComparisonSet, gate: GateResult | None, limit: int, taken: int = 0
) -> str:
    """`taken` is the size in bytes of what it will be added to."""
    kept: list[str] = []
    room, is_folded = _MOST_BYTES - taken - 200, False
    for line in _lines(comparisons, gate, limit):
        if (room := room - len(line.encode()) - 1) < 0:
            if is_folded:
                kept += ["", "</details>"]
            kept += ["", "The rest is left out, to stay within GitHub's limit of 1 MiB.", ""]
            break
        is_folded = line.startswith("<details>") or (is_folded and line != "</details>")
        kept.append(line)
    return "\n".join(kept)


def _lines(comparisons: ComparisonSet, gate: GateResult | None, limit: int) -> Iterator[str]:
    yield from (f"### {overview.headline(comparisons)}", "")
    yield from (f"- {line}" for line in overview.first_lines(comparisons, code))
    if gate:
        reasons = findings.failures(comparisons, gate, code)
        yield from (f"- **Gate failed:** {reason}" for reason in reasons[:_MOST_FAILURES])
        if reasons[_MOST_FAILURES:]:
            yield f"- The gate has {len(reasons) - _MOST_FAILURES:,} more reasons."
        if not reasons:
            yield f"- {findings.passed(comparisons, gate, code)}"
    if grid := overview.summary_table(comparisons):
        yield from ("", *_grid(grid))
    for pair in overview.worth_details(comparisons):
        if grid:
            yield from (f"#### {overview.title(comparisons, pair, code)}", "")
        yield from _pair(comparisons, pair, limit)


def _pair(comparisons: ComparisonSet, pair: RunPair, limit: int) -> Iterator[str]:
    for letter, run in zip("AB", pair.sides, strict=True):
        yield f"- {letter}: {code(run.name)}, run {code(run.run_id)}"
    yield from (f"- {line}" for line in overview.details(comparisons, pair, code))
    yield from ("", *_grid(overview.number_table(pair)))
    yield from _grid(overview.group_table(pair, _MOST_GROUPS))
    if changes := pair.changes():
        rows = [
            [code(key), code(wording.changed_value(a, b)), code(wording.changed_value(b, a))]
            for key, (a, b) in changes.items()
        ]
        yield from table(["Changed", "A", "B"], rows)
    for title, shown, total in overview.titled_flips(pair, limit):
        if shown:
            keys = [key for key in _FLIP_COLUMNS if any(key in row for row in shown)]
            cells = [[code(row.get(key, "")) for key in keys] for row in shown]
            yield from (f"<details><summary>{title}: {len(shown)} of {total}</summary>", "")
            yield from (*table([_FLIP_COLUMNS[key] for key in keys], cells), "</details>", "")
