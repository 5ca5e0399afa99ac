"""`evals compare A B [C...]`, and the options and the output that `evals gate` shares."""

import argparse

from evals.analysis.comparing.comparison import WORSE
from evals.analysis.comparing.comparison_set import ComparisonSet
from evals.analysis.comparing.criteria import count
from evals.analysis.comparing.findings import NotCompared
from evals.analysis.comparing.gate import GATES, Gate, GateResult
from evals.analysis.formats import findings
from evals.analysis.formats.data import as_data
from evals.analysis.formats.text import as_blocks
from evals.cli import terminal
from evals.cli.arguments import Parser, choices, named_runs
from evals.core import InputError
from evals.core.exit_codes import INCOMPLETE
from evals.scripting.comparing import CorrectedScore, Outputs, asking_for, compare_runs


def parse(parser: Parser, argv: list[str]) -> tuple[argparse.Namespace, Outputs]:
    """With the options that say what is wanted of a comparison."""
    add = parser.add_argument
    add(
        "--gate",
        nargs="?",
        const=WORSE,
        choices=GATES,
        help="exit with 3 if worse; with strict, also if undecided; "
        "with no-worse, unless a loss past the margin is ruled out",
    )
    most = "exit with 3 if more than N rows are confirmed as broken, whatever was fixed"
    add("--max-broken", type=count, metavar="N", help=most)
    add("--limit", type=int, default=5, metavar="N", help="how many samples of each kind to print")
    add("--markdown", nargs="?", const="-", metavar="FILE", help="write Markdown, or print it")
    add("--junit", nargs="?", const="-", metavar="FILE", help="write JUnit XML, or print it")
    parser.add_json()
    # `--gate A B` must not take A for the kind of gate.
    followers = [*argv[1:], ""]
    words = [
        "--gate=worse" if word == "--gate" and following not in GATES else word
        for word, following in zip(argv, followers, strict=False)
    ]
    options = parser.parse_intermixed_args(words)
    if [options.markdown, options.junit].count("-") + options.json > 1:
        raise InputError("Only one format can be printed. Give --markdown or --junit a FILE.")
    gate = options.gate or (None if options.max_broken is None else WORSE)
    return options, Outputs(
        gate, options.limit, options.markdown, options.junit, options.max_broken
    )


def main(argv: list[str]) -> int:
    parser = Parser(
        "evals compare", "Say whether each later run is better or worse than the first."
    )
    parser.add_runs()
    parser.add_verdict_options()
    parser.add_labels()
    again = "ask the rows that flipped again, to tell the broken ones from the flaky"
    parser.add_argument("--confirm", action="store_true", help=again)
    parser.add_argument(
        "--budget",
        action="append",
        default=[],
        metavar="[usd=|tokens=]AMOUNT",
        help="for B and its draws together (default: B's own budget)",
    )
    options, outputs = parse(parser, argv)
    progress = None
    if options.confirm:
        from evals.cli.progress import Progress

        terminal.outlive()
        progress = Progress()
    asking = asking_for(chosen := choices(options), options.budget, progress, {})
    found = compare_runs(named_runs(options), chosen, outputs, asking)
    if isinstance(found, CorrectedScore):
        terminal.out_json(found.data) if options.json else terminal.show(found.lines)
        return 0
    code = show(*found, options)
    return INCOMPLETE if options.confirm and not found[0].is_confirmed else code


def show(comparisons: ComparisonSet, gate: GateResult | None, options: argparse.Namespace) -> int:
    """It returns the exit code."""
    if options.json:
        data = as_data(comparisons, gate or Gate().decide(comparisons))
        terminal.out_json(data[0] if len(data) == 1 else data)
    elif comparisons.run_pairs and "-" not in (options.markdown, options.junit):
        terminal.show(as_blocks(comparisons, options.limit, "--limit N for more"))
    if comparisons.obstacle:
        terminal.error(comparisons.obstacle)
    if gate is None:
        for candidate in comparisons.alone:
            terminal.warn(findings.reason(NotCompared(candidate)))
        return 0
    for reason in findings.failures(comparisons, gate):
        terminal.note(f"Gate failed: {reason}")
    if not gate.failures:
        terminal.note(findings.passed(comparisons, gate))
    return gate.exit_code
