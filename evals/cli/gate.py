"""`evals gate --against REF SETTINGS...`."""

from evals.analysis.comparing.comparison import WORSE
from evals.cli import compare, terminal
from evals.cli.arguments import Parser, choices, invocation_of
from evals.cli.progress import Progress
from evals.core.exit_codes import INCOMPLETE
from evals.scripting.gating import Incomplete, run_gate


def main(argv: list[str]) -> int:
    parser = Parser(
        "evals gate",
        "Run a git ref (A) and the working tree (B) on the working tree's rows and checks, ask "
        "the rows that flipped again, and exit with 3 if B is worse.",
    )
    parser.add_settings()
    add = parser.add_argument
    add(
        "--against",
        required=True,
        metavar="REF|RUN",
        help="a branch, a tag, a commit or a saved run",
    )
    add("--page", metavar="FILE", help="default: report.html in B's folder")
    parser.add_verdict_options()
    options, outputs = compare.parse(parser, argv)
    invocation = invocation_of(options)
    outputs = outputs._replace(gate=outputs.gate or WORSE)
    terminal.outlive()
    try:
        found = run_gate(
            options.against, invocation, choices(options), outputs, options.page, Progress()
        )
    except Incomplete as stop:
        terminal.note(f"Gate failed: {stop}")
        return INCOMPLETE
    terminal.note("")
    code = compare.show(found.comparisons, found.result, options)
    terminal.note(f"The page is {found.page}")
    return code
