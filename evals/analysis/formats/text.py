"""A set of comparisons as lines and tables, for a terminal or a notebook."""

from collections.abc import Iterator

from evals import wording
from evals.analysis.comparing.comparison_set import ComparisonSet
from evals.analysis.comparing.run_pair import RunPair
from evals.analysis.formats import episodes, overview
from evals.analysis.formats.blocks import Block, Table
from evals.core import excerpt

_MOST_GROUPS = 30


def as_blocks(comparisons: ComparisonSet, limit: int, how_to_see_more: str) -> Iterator[Block]:
    first_lines = list(overview.first_lines(comparisons))
    yield from (overview.headline(comparisons), *first_lines)
    if grid := overview.summary_table(comparisons):
        yield from ("", grid)
    for pair in overview.worth_details(comparisons):
        if grid:
            yield f"\n{'-' * 40}\n\n{overview.title(comparisons, pair)}"
        elif first_lines:
            yield ""
        yield from overview.details(comparisons, pair)
        tables = overview.number_table(pair), overview.group_table(pair, max(limit, _MOST_GROUPS))
        for table in filter(None, tables):
            yield from ("", table)
        yield from ("", _changes(pair))
        yield from _flips(pair, max(limit, 0), how_to_see_more)


def _changes(pair: RunPair) -> Table:
    rows = [["run", *(side.run_id for side in pair.sides)]]
    if not pair.runs[1:]:  # The settings of a run that holds both sides are neither side's.
        return Table(["", "A", "B"], [*rows, ["name", *(side.name for side in pair.sides)]])
    rows += [
        [key, wording.changed_value(a, b), wording.changed_value(b, a)]
        for key, (a, b) in pair.changes().items()
    ]
    costs = [run.report["cost_usd"] for run in (pair.a, pair.b)]
    if any(costs):
        rows.append(["cost", *map(wording.dollars, costs)])
    return Table(["", "A", "B"], rows, wrapping=3)


def _flips(pair: RunPair, limit: int, how_to_see_more: str) -> Iterator[str]:
    for title, shown, total in overview.titled_flips(pair, limit):
        if shown:
            more = f" ({how_to_see_more})" if len(shown) < total else ""
            yield f"\n{title}: {len(shown)} of {total:,}{more}"
        for row in shown:
            yield f"  {excerpt(wording.row_name(row))}: {excerpt(row['input'], 160)}"
            if row["expected"]:
                yield f"    expected {excerpt(row['expected'], 160) or '(empty)'}"
            if "moved" in row:
                yield f"    {excerpt(pair.with_flips.metric.name)}: {row['moved']}"
            for side in "ab":
                yield f"    {side.upper():9}{excerpt(row[f'reply_{side}'], 160) or '(empty)'}"
                unmet = row.get(f"reason_{side}", "").splitlines()
                yield from (f"      check  {excerpt(line, 300)}" for line in unmet)
            if "again" in row:
                yield f"    again    {row['again']}"
            yield from (f"    {line}" for line in episodes.contrast_lines(row))
