"""`evals gate --against REF SETTINGS...`."""

from evals.analysis.comparing.comparison import WORSE
from evals.cli import compare, terminal
from evals.cli.arguments import Parser, choices
from evals.cli.progress import Progress
from evals.config.invocation import Invocation
from evals.runner.result import INCOMPLETE
from evals.scripting.gating import Incomplete, run_gate


def main(argv: list[str]) -> int:
    parser = Parser(
        "evals gate",
        "Run a git ref (A) and the working tree (B) on the working tree's rows and checks, ask "
        "the rows that flipped again, and exit with 3 if B is worse.",
    )
    add = parser.add_argument
    add("overrides", nargs="*", metavar="KEY=VALUE", help="the settings of a run")
    add(
        "--against",
        required=True,
        metavar="REF|RUN",
        help="a branch, a tag, a commit or a saved run",
    )
    add("--multirun", "-m", action="store_true", help="sweep over comma-separated values")
    parser.add_config_dir()
    add("--config-name", "-cn", default="config", metavar="NAME", help="a whole config of your own")
    add("--page", metavar="FILE", help="default: report.html in B's folder")
    parser.add_verdict_options()
    options, outputs = compare.parse(parser, argv)
    invocation = Invocation(
        options.overrides, options.multirun, options.config_dir, options.config_name
    )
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
