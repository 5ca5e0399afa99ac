"""`evals label`."""

import csv
import io
from pathlib import Path

from evals import wording
from evals.analysis.export import EXCEL_MARK
from evals.analysis.lookup import output_path
from evals.analysis.sheet import sheet_for
from evals.cli import terminal
from evals.cli.arguments import Parser, named_runs
from evals.core import InputError
from evals.util.paths import write_text
from evals.util.shell import command_line


def main(argv: list[str]) -> int:
    parser = Parser("evals label", "Write a random, blind sample of replies for people to label.")
    parser.add_runs()
    parser.add_argument("-n", type=int, default=80, help="how many samples (default: 80)")
    parser.add_argument(
        "-o", "--output", default="labels.csv", metavar="FILE", help="default: labels.csv"
    )
    options = parser.parse_intermixed_args(argv)
    if options.n < 1:
        raise InputError("-n takes a number of samples, from 1 up.")
    if Path(options.output).suffix.lower() != ".csv":
        raise InputError(f"{options.output} should end in .csv.")
    if Path(options.output).exists():
        raise InputError(
            f"{options.output} exists, and may hold labels. Give another name with -o."
        )
    sheet = sheet_for(runs := named_runs(options).runs)
    rows, text = list(sheet.rows(options.n)), io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_ALL).writerows(rows)
    write_text(output_path(options.output, runs), EXCEL_MARK + text.getvalue())
    terminal.out(options.output)
    if (count := (len(rows) - 1) // len(runs)) < options.n:
        terminal.note(f"Only {wording.counted(count, 'sample')} can be labelled.")
    command = command_line(["compare", *options.runs, "--labels", options.output])
    terminal.note(f"Fill in the column `{sheet.column}`, from the top. Then:\n  {command}")
    return 0
