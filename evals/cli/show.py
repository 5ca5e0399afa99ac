"""`evals show RUN`: a run's report and its wrong answers."""

from evals.analysis.formats.run_report import how_to_finish, report_blocks
from evals.analysis.formats.wrong_answers import wrong_lines, wrong_rows
from evals.analysis.lookup import open_runs
from evals.analysis.results import Results
from evals.cli import terminal
from evals.cli.arguments import Parser


def main(argv: list[str]) -> int:
    parser = Parser("evals show", "Print a run's report, its wrong answers and its errors.")
    parser.add_runs(1)
    parser.add_argument(
        "--limit", type=int, metavar="N", help="how many samples (default 10; JSON: all)"
    )
    parser.add_json()
    options = parser.parse_args(argv)
    runs = open_runs(options.runs, options.output_dir, options.filter).runs
    if options.json:
        reports = [{**run.report, "wrong": wrong_rows(run, options.limit)[1]} for run in runs]
        terminal.out_json(reports[0] if len(runs) == 1 else reports)
        return 0
    for run in runs:
        _show(run, 10 if options.limit is None else options.limit)
    return 0


def _show(run: Results, limit: int) -> None:
    terminal.show(report_blocks(run.report, run.log if run.foreign else run.log.parent))
    for warning in run.report["warnings"]:
        terminal.warn(warning)
    terminal.show(wrong_lines(run, limit, "--limit N for more"))
    if run.report["stopped"]:
        terminal.note(f"Stopped: {run.report['stopped']}")
    if run.report["status"] != "complete" and not run.foreign:
        terminal.note(how_to_finish(run.log.parent, [run.report]))
    terminal.out()
