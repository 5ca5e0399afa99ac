"""`evals compare A B [C...]`."""

import argparse

from evals.analysis.comparing.findings import NotCompared
from evals.analysis.comparing.gate import GATES, Gate
from evals.analysis.formats import findings
from evals.analysis.formats.data import as_data
from evals.analysis.formats.text import as_blocks
from evals.cli import terminal
from evals.cli.arguments import Parser, choices, named_runs
from evals.core import InputError
from evals.scripting.comparing import CorrectedScore, Outputs, compare_runs


def _parse(argv: list[str]) -> argparse.Namespace:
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
        choices=GATES,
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
        "--gate=worse" if word == "--gate" and following not in GATES else word
        for word, following in zip(argv, followers, strict=False)
    ]
    options = parser.parse_intermixed_args(words)
    if [options.markdown, options.junit].count("-") + options.json > 1:
        raise InputError("Only one format can be printed. Give --markdown or --junit a FILE.")
    return options


def main(argv: list[str]) -> int:
    options = _parse(argv)
    outputs = Outputs(options.gate, options.limit, options.markdown, options.junit)
    found = compare_runs(named_runs(options), choices(options), outputs)
    if isinstance(found, CorrectedScore):
        terminal.out_json(found.data) if options.json else terminal.show(found.lines)
        return 0
    comparisons, gate = found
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
