"""`evals compare A B [C...]`."""

import argparse
from collections.abc import Iterator
from pathlib import Path

from evals.analysis import wording
from evals.analysis.comparing.comparison import WORSE
from evals.analysis.comparing.gate import NO_WORSE, STRICT, Gate, left_alone
from evals.analysis.comparing.matchup import Matchup
from evals.analysis.comparing.suite import Suite
from evals.analysis.formats import opening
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
    suite = compared(options, runs, gate)
    if options.json:
        data = as_data(suite, gate or Gate())
        terminal.out_json(data[0] if len(data) == 1 else data)
    elif suite.matchups and "-" not in (options.markdown, options.junit):
        terminal.show(suite_blocks(suite, options.limit, "--limit N for more"))
    if problem := obstacle(suite):
        terminal.error(problem)
    if gate is None:
        for contender in suite.alone:
            terminal.warn(left_alone(contender))
        return 0
    objections = gate.objections(suite)
    for objection in objections:
        terminal.note(f"Gate failed: {objection.reason}")
    if not objections:
        terminal.note(f"Gate passed. {gate.assurance(suite) or ''}".rstrip())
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


def compared(options: argparse.Namespace, runs: list[Results], gate: Gate | None) -> Suite:
    """The suite, with its files for CI written."""
    for name in options.markdown, options.junit:
        if name not in (None, "-"):
            target(name, runs)
    suite = named_suite(options, runs)
    problem = obstacle(suite)
    if not problem or suite.unfinished:
        if options.markdown:
            _deliver(markdown(suite, gate, max(options.limit, 0)), options.markdown)
        if options.junit:
            _deliver(junit(suite, gate or Gate()), options.junit)
    if problem and not (gate and suite.unfinished):
        raise InputError(problem)
    return suite


def obstacle(suite: Suite) -> str | None:
    """A sweep may have runs that pair with nothing, but runs that were named one by one may not."""
    first = next((each.obstacle for each in suite.contenders if each.obstacle), None)
    if suite.matchups and (suite.by_eval or not first):
        return None
    return first or "A comparison needs two runs of one eval."


def _deliver(text: str, name: str) -> None:
    if name == "-":
        print(text)
    else:
        write_text(Path(name), text)


def suite_blocks(suite: Suite, limit: int, how_to_see_more: str) -> Iterator[Block]:
    first_lines = list(opening.first_lines(suite))
    yield from (opening.headline(suite), *first_lines)
    if overview := opening.overview(suite):
        yield from ("", Table(*overview))
    for matchup in opening.worth_details(suite):
        if overview:
            yield f"\n{'-' * 40}\n\n{opening.title(suite, matchup)}"
        elif first_lines:
            yield ""
        yield from opening.details(suite, matchup)
        if groups := opening.group_table(matchup, max(limit, _MOST_GROUPS)):
            yield from ("", Table(*groups))
        yield from ("", _changes(matchup))
        yield from _flips(matchup, max(limit, 0), how_to_see_more)


def _changes(matchup: Matchup) -> Table:
    rows = [["run", *(side.run_id for side in matchup.sides)]]
    if matchup.pairing.is_versus:
        return Table(["", "A", "B"], [*rows, ["name", *(side.name for side in matchup.sides)]])
    rows += [
        [key, wording.changed_value(a, b), wording.changed_value(b, a)]
        for key, (a, b) in matchup.changes().items()
    ]
    costs = [run.report["cost_usd"] for run in (matchup.a, matchup.b)]
    rows += [["cost", *map(wording.dollars, costs)]] * any(costs)
    return Table(["", "A", "B"], rows, wrapping=3)


def _flips(matchup: Matchup, limit: int, how_to_see_more: str) -> Iterator[str]:
    for title, shown, total in titled_flips(matchup, limit):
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
