"""`evals label`, and the sheet's way back into `evals compare --labels`."""

import csv
import io
from collections.abc import Sequence
from pathlib import Path

from evals import wording
from evals.analysis.comparing.criteria import Labels
from evals.analysis.formats import labelled
from evals.analysis.results import Results
from evals.analysis.sheet import KEY, Filled, Sheet
from evals.cli import terminal
from evals.cli.arguments import Parser, named_runs
from evals.cli.outfiles import EXCEL_MARK, target
from evals.core import InputError, JsonObject
from evals.data.fields import find_key
from evals.data.files import DataFiles, reading
from evals.data.rows import Layout, open_rows
from evals.data.samples import is_blank, written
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
    sheet = Sheet(runs := named_runs(options))
    rows, text = list(sheet.rows(options.n)), io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_ALL).writerows(rows)
    write_text(target(options.output, runs), EXCEL_MARK + text.getvalue())
    terminal.out(options.output)
    if (count := (len(rows) - 1) // len(runs)) < options.n:
        terminal.note(f"Only {wording.counted(count, 'sample')} can be labelled.")
    command = command_line(["compare", *options.runs, "--labels", options.output])
    terminal.note(f"Fill in the column `{sheet.column}`, from the top. Then:\n  {command}")
    return 0


def read_labels(name: str, sheet: Sheet) -> Labels:
    if not Path(name).is_file():
        raise InputError(f"There is no file {name}. `evals label` writes one to fill in.")
    if Path(name).suffix.lower() not in (".csv", ".tsv", ".xlsx"):
        raise InputError(f"Save {name} as .csv or .xlsx first.")
    wanted = KEY, sheet.column
    with reading(DataFiles(is_lenient=True)):
        rows = open_rows(name, Layout(wanted))
    filled = []
    for index, row in enumerate(rows):
        where = rows.where(index)
        columns = [find_key(row, each) for each in wanted]
        # A spreadsheet may leave out the empty cells at the end of a row.
        if columns[0] is None:
            raise InputError(f"{where} has no {KEY}. Is this a sheet that `evals label` wrote?")
        cells = (row.get(column) for column in columns)
        filled.append(Filled(where, *("" if is_blank(c) else written(c).strip() for c in cells)))
    if not (labels := sheet.labels(filled)):
        raise InputError(f"{name} has no labels in a column named {sheet.column}.")
    return labels


def corrected_score(name: str, runs: Sequence[Results]) -> tuple[JsonObject, list[str]]:
    """Of one graded run, as JSON and as lines."""
    sheet = Sheet(runs)
    found, agreed = sheet.corrected_score(read_labels(name, sheet))
    score, labels = found.ppi, labelled.of_correction(found, agreed)
    data = {"run_id": runs[0].run_id, "metric": sheet.metric.name, "mean": score.mean}
    return data | {"interval": score.interval, "labels": labels}, [
        f"{sheet.metric.name}, as people would grade it: {wording.number(score.mean)}, "
        f"95% interval {wording.interval(score.interval)}.",
        f"{score.labels:,} of {found.judge.n:,} samples are labelled.",
        *labelled.lines(labels, signed=False),
    ]
