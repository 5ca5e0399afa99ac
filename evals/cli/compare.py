"""`evals compare A B [C...]`."""

import argparse
from collections.abc import Iterator
from pathlib import Path

from evals import wording
from evals.analysis.comparing.comparison import WORSE
from evals.analysis.comparing.comparison_set import ComparisonSet
from evals.analysis.comparing.gate import NO_WORSE, STRICT, Gate, left_alone
from evals.analysis.comparing.run_pair import RunPair
from evals.analysis.formats import overview
from evals.analysis.formats.data import as_data
from evals.analysis.formats.flips import titled_flips
from evals.analysis.formats.junit import junit
from evals.analysis.formats.markdown import markdown
from evals.analysis.results import Results
from evals.cli import terminal
from evals.cli.arguments import Parser, named_runs, named_suite
from evals.cli.outfiles import target
from evals.cli.terminal import Block, Table
from evals.core import InputError, JsonObject, excerpt
from evals.util.paths import write_text

_GATES = (WORSE, STRICT, NO_WORSE)
_MOST_GROUPS = 30


def parse(argv: list[str]) -> argparse.Namespace:
    parser = Parser(
        "evals compare", "Say whether each later run is better or worse than the first."
    )
    parser.add_runs()
    parser.add_verdict_options()
    add = parser.add_argument
    add(
        "--gate",
        nargs="?",
        const="worse",
        choices=_GATES,
        help="exit with 3 if worse; with strict, also if undecided; "
        "with no-worse, unless a loss past the margin is ruled out",
    )
    add(
        "--limit",
        type=int,
        default=5,
        metavar="N",
        help="how many fixed and broken samples to print",
    )
    add("--markdown", nargs="?", const="-", metavar="FILE", help="write Markdown, or print it")
    add("--junit", nargs="?", const="-", metavar="FILE", help="write JUnit XML, or print it")
    parser.add_json()
    # `--gate A B` must not take A for the kind of gate.
    followers = [*argv[1:], ""]
    words = [
        "--gate=worse" if word == "--gate" and following not in _GATES else word
        for word, following in zip(argv, followers, strict=False)
    ]
    options = parser.parse_intermixed_args(words)
    if [options.markdown, options.junit].count("-") + options.json > 1:
        raise InputError("Only one format can be printed. Give --markdown or --junit a FILE.")
    return options


def main(argv: list[str]) -> int:
    options = parse(argv)
    gate = Gate(options.gate) if options.gate else None
    runs = named_runs(options)
    if lone := lone_score(options, runs, gate):
        terminal.out_json(lone[0]) if options.json else terminal.show(lone[1])
        return 0
    comparisons = compared(options, runs, gate)
    if options.json:
        data = as_data(comparisons, gate or Gate())
        terminal.out_json(data[0] if len(data) == 1 else data)
    elif comparisons.run_pairs and "-" not in (options.markdown, options.junit):
        terminal.show(suite_blocks(comparisons, options.limit, "--limit N for more"))
    if problem := obstacle(comparisons):
        terminal.error(problem)
    if gate is None:
        for candidate in comparisons.alone:
            terminal.warn(left_alone(candidate))
        return 0
    objections = gate.objections(comparisons)
    for objection in objections:
        terminal.note(f"Gate failed: {objection.reason}")
    if not objections:
        terminal.note(f"Gate passed. {gate.assurance(comparisons) or ''}".rstrip())
    return objections[0].exit_code if objections else 0


def lone_score(
    options: argparse.Namespace, runs: list[Results], gate: Gate | None
) -> tuple[JsonObject, list[str]] | None:
    """With labels, one graded run has a corrected score, though it has no verdict."""
    if not options.labels or runs[1:] or runs[0].is_versus:
        return None
    for_two = "markdown", "junit", "metric", "by", "margin", "better", "max_unpaired"
    if gate or any(getattr(options, name) for name in for_two):
        raise InputError(
            "One graded run has a score but no verdict. Of the flags, it takes --json."
        )
    from evals.cli.labels import corrected_score

    return corrected_score(options.labels, runs)


def compared(options: argparse.Namespace, runs: list[Results], gate: Gate | None) -> ComparisonSet:
    """The comparison set, with its files for CI written."""
    for name in options.markdown, options.junit:
        if name not in (None, "-"):
            target(name, runs)
    comparisons = named_suite(options, runs)
    problem = obstacle(comparisons)
    if not problem or comparisons.unfinished:
        if options.markdown:
            _deliver(markdown(comparisons, gate, max(options.limit, 0)), options.markdown)
        if options.junit:
            _deliver(junit(comparisons, gate or Gate()), options.junit)
    if problem and not (gate and comparisons.unfinished):
        raise InputError(problem)
    return comparisons


def obstacle(comparisons: ComparisonSet) -> str | None:
    """A sweep may have runs that pair with nothing, but runs that were named one by one may not."""
    first = next((each.obstacle for each in comparisons.candidates if each.obstacle), None)
    if comparisons.run_pairs and (comparisons.by_eval or not first):
        return None
    return first or "A comparison needs two runs of one eval."


def _deliver(text: str, name: str) -> None:
    if name == "-":
        print(text)
    else:
        write_text(Path(name), text)


def suite_blocks(comparisons: ComparisonSet, limit: int, how_to_see_more: str) -> Iterator[Block]:
    first_lines = list(overview.first_lines(comparisons))
    yield from (overview.headline(comparisons), *first_lines)
    if grid := overview.overview(comparisons):
        yield from ("", Table(*grid))
    for pair in overview.worth_details(comparisons):
        if grid:
            yield f"\n{'-' * 40}\n\n{overview.title(comparisons, pair)}"
        elif first_lines:
            yield ""
        yield from overview.details(comparisons, pair)
        if groups := overview.group_table(pair, max(limit, _MOST_GROUPS)):
            yield from ("", Table(*groups))
        yield from ("", _changes(pair))
        yield from _flips(pair, max(limit, 0), how_to_see_more)


def _changes(pair: RunPair) -> Table:
    rows = [["run", *(side.run_id for side in pair.sides)]]
    if pair.pairing.is_versus:
        return Table(["", "A", "B"], [*rows, ["name", *(side.name for side in pair.sides)]])
    rows += [
        [key, wording.changed_value(a, b), wording.changed_value(b, a)]
        for key, (a, b) in pair.changes().items()
    ]
    costs = [run.report["cost_usd"] for run in (pair.a, pair.b)]
    rows += [["cost", *map(wording.dollars, costs)]] * any(costs)
    return Table(["", "A", "B"], rows, wrapping=3)


def _flips(pair: RunPair, limit: int, how_to_see_more: str) -> Iterator[str]:
    for title, shown, total in titled_flips(pair, limit):
        if shown:
            more = f" ({how_to_see_more})" * (len(shown) < total)
            yield f"\n{title}: {len(shown)} of {total:,}{more}"
        for row in shown:
            yield f"  {excerpt(wording.row_name(row))}: {excerpt(row['input'], 160)}"
            if row["expected"]:
                yield f"    expected {excerpt(row['expected'], 160) or '(empty)'}"
            for side in "ab":
                yield f"    {side.upper():9}{excerpt(row[f'reply_{side}'], 160) or '(empty)'}"
                unmet = row.get(f"reason_{side}", "").splitlines()
                yield from (f"      check  {excerpt(line, 300)}" for line in unmet)
