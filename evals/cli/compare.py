"""`evals compare A B [C...]`."""

import argparse
from collections.abc import Iterator
from pathlib import Path

from evals.analysis import ci_formats, wording
from evals.analysis.compare import Comparison
from evals.analysis.gate import FAILED, INCOMPLETE, Gate
from evals.analysis.lineup import Contender, line_up
from evals.analysis.results import Results, jobs_not_run
from evals.cli import terminal
from evals.cli.arguments import Parser, criteria, named_runs, names_a_sweep
from evals.cli.outfiles import target
from evals.cli.terminal import Block, Table
from evals.core import InputError, excerpt
from evals.util.paths import write_text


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
        choices=["worse", "strict"],
        help="exit with 3 if worse; with strict, also if undecided or too many are unpaired",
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
        "--gate=worse" if word == "--gate" and following not in ("worse", "strict") else word
        for word, following in zip(argv, followers, strict=False)
    ]
    options = parser.parse_intermixed_args(words)
    if [options.markdown, options.junit].count("-") + options.json > 1:
        raise InputError("Only one format can be printed. Give --markdown or --junit a FILE.")
    return options


def main(argv: list[str]) -> int:
    options = parse(argv)
    runs = named_runs(options)
    check_targets(options, runs)
    gate = Gate(options.gate == "strict") if options.gate else None
    unfinished = [run.run_id for run in runs if run.report["status"] != "complete"]
    unfinished += [
        label for name in options.runs for label in jobs_not_run(name, options.output_dir)
    ]
    by_eval = names_a_sweep(options, runs)
    contenders = line_up(runs, criteria(options), by_eval=by_eval)
    comparisons = [contender.comparison for contender in contenders if contender.comparison]
    obstacle = next((contender.obstacle for contender in contenders if contender.obstacle), None)
    if not comparisons or (obstacle and not by_eval):
        problem = obstacle or "A comparison needs two runs of one eval."
        if not (gate and unfinished):
            raise InputError(problem)
        terminal.error(problem)
        comparisons = []
    alone = [
        _left_alone(contender) for contender in contenders if contender.is_alone and comparisons
    ]
    _emit(comparisons, gate, options)
    if gate is None:
        for problem in alone:
            terminal.warn(problem)
        return 0
    objections = [objection for c in comparisons if (objection := gate.objection(c))]
    objections += [(FAILED, problem) for problem in alone]
    if unfinished:
        objections = [
            (INCOMPLETE, f"{', '.join(unfinished)} is incomplete. Finish it with resume=.")
        ]
    for _, reason in objections:
        terminal.note(f"Gate failed: {reason}")
    if not objections:
        terminal.note("Gate passed.")
    return objections[0][0] if objections else 0


def _left_alone(contender: Contender) -> str:
    reason = contender.obstacle or f"No other run of {contender.run.report['eval']} pairs with it."
    return f"{contender.run.run_id} is compared with nothing. {reason}"


def check_targets(options: argparse.Namespace, runs: list[Results]) -> None:
    for name in options.markdown, options.junit:
        if name not in (None, "-"):
            target(name, runs)


def write_for_ci(
    comparisons: list[Comparison], gate: Gate | None, options: argparse.Namespace
) -> None:
    if options.markdown:
        _deliver(ci_formats.markdown(comparisons, gate, max(options.limit, 0)), options.markdown)
    if options.junit:
        _deliver(ci_formats.junit(comparisons, gate), options.junit)


def _emit(comparisons: list[Comparison], gate: Gate | None, options: argparse.Namespace) -> None:
    write_for_ci(comparisons, gate, options)
    if options.json:
        data = [wording.as_data(comparison) for comparison in comparisons]
        terminal.out_json(data[0] if len(data) == 1 else data)
    elif "-" not in (options.markdown, options.junit):
        for number, comparison in enumerate(comparisons):
            if number:
                terminal.out("\n" + "-" * 40 + "\n")
            terminal.show(
                comparison_blocks(comparison, max(options.limit, 0), "--limit N for more")
            )


def _deliver(text: str, name: str) -> None:
    if name == "-":
        print(text)
    else:
        write_text(Path(name), text)


def comparison_blocks(c: Comparison, limit: int, how_to_see_more: str) -> Iterator[Block]:
    yield from (wording.headline(c), *wording.findings(c), "")
    rows = [["run", c.a.run_id, c.b.run_id]]
    rows += [
        [key, wording.changed_value(a, b), wording.changed_value(b, a)]
        for key, (a, b) in c.changes().items()
    ]
    costs = [run.report["cost_usd"] for run in (c.a, c.b)]
    rows += [["cost", *map(wording.dollars, costs)]] * any(costs)
    yield Table(["", "A", "B"], rows, wrapping=3)
    fixed, broken = wording.fixed_and_broken(c, limit)
    for title, shown, total in ("Broken", broken, len(c.broken)), ("Fixed", fixed, len(c.fixed)):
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
