"""`evals report`, `export`, `label` and `show`: saved runs, in forms for people."""

import argparse
import csv
import functools
import io
import sys
from pathlib import Path

from evals import wording
from evals.analysis.export import EXCEL_MARK, write_csv, write_jsonl
from evals.analysis.formats.run_report import how_to_finish, report_blocks
from evals.analysis.formats.wrong_answers import failures_of_check, wrong_lines, wrong_rows
from evals.analysis.lookup import open_runs, output_path
from evals.analysis.results import Results
from evals.cli import terminal
from evals.cli.arguments import Parser, choices, named_runs
from evals.core import InputError, SampleKey
from evals.util.paths import replacing, write_text
from evals.util.quoting import command_line


def report(argv: list[str]) -> int:
    from evals.analysis.page import render_page
    from evals.scripting.comparing import comparison_set

    parser = Parser("evals report", "Write one HTML page for a run, a comparison or a sweep.")
    parser.add_runs("*")
    parser.add_argument(
        "--history",
        action="store_true",
        help="show each eval over time; without a RUN, all the runs in --output-dir",
    )
    parser.add_argument(
        "-o", "--output", metavar="FILE", help="default: report.html, or history.html"
    )
    parser.add_verdict_options()
    parser.add_labels()
    options = parser.parse_intermixed_args(argv)
    if options.output is None:
        options.output = "history.html" if options.history else "report.html"
    if Path(options.output).suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{options.output} should end in .html. For a table, use `evals export`.")
    if options.history:
        return _history(options)
    if not options.runs:
        parser.error("name a RUN, such as latest, or add --history")
    named = named_runs(options)
    page = render_page(comparison_set(named, choices(options)))
    write_text(output_path(options.output, named.runs), page)
    terminal.out(options.output)
    return 0


def _history(options: argparse.Namespace) -> int:
    from evals.analysis.comparing.history import History
    from evals.analysis.formats.history import history_blocks
    from evals.analysis.page.history import render_history
    from evals.cli.past_runs import runs_under

    for name in "by", "margin", "max_unpaired", "labels":
        if getattr(options, name) is not None:
            raise InputError(f"--history takes no --{name.replace('_', '-')}.")
    if len(options.metric or ()) > 1:
        raise InputError("--history takes one --metric.")
    runs, damaged = ([], 0) if options.runs else runs_under(Path(options.output_dir).expanduser())
    # One at a time, since here two names may well stand for one run.
    for name in options.runs:
        runs += open_runs([name], options.output_dir, options.filter).runs
    if not runs:
        raise InputError(f"There are no runs in {options.output_dir}.")
    history = History(runs, choices(options).criteria(), damaged)
    write_text(output_path(options.output, runs), render_history(history))
    terminal.show(history_blocks(history))
    terminal.out(options.output)
    return 0


def export(argv: list[str]) -> int:
    from evals.scripting.own_fields import own_fields

    fields_of = functools.partial(own_fields, warn=terminal.warn)
    parser = Parser("evals export", "Write a row for each sample and repeat.")
    parser.add_runs()
    parser.add_argument("-o", "--output", metavar="FILE", help="default: print")
    parser.add_argument(
        "--format", choices=["csv", "jsonl"], help="default: by FILE's ending, or csv"
    )
    parser.add_argument(
        "--json", dest="format", action="store_const", const="jsonl", help="--format jsonl"
    )
    options = parser.parse_intermixed_args(argv)
    runs = named_runs(options).runs
    ending = Path(options.output or "x.csv").suffix.lower()
    if not options.format and ending not in (".csv", ".jsonl"):
        raise InputError(f"{options.output} should end in .csv or .jsonl; or give --format.")
    as_csv = (options.format or ending[1:]) == "csv"
    for run in runs:
        if not run.is_complete:
            terminal.warn(f"{run.run_id} is incomplete: samples that never finished have no row.")
    if not options.output:
        sys.stdout.reconfigure(encoding="utf-8", newline="")  # type: ignore[union-attr]
        if as_csv:
            write_csv(runs, fields_of, sys.stdout)
        else:
            # JSON lets through some characters that a terminal acts on.
            write_jsonl(runs, fields_of, sys.stdout, as_ascii=True)
        return 0
    with replacing(output_path(options.output, runs)) as file:
        stream = io.TextIOWrapper(file, "utf-8", newline="")
        stream.write(EXCEL_MARK if as_csv else "")
        (write_csv if as_csv else write_jsonl)(runs, fields_of, stream)
        stream.detach()
    terminal.out(options.output)
    return 0


def label(argv: list[str]) -> int:
    from evals.analysis.sheet import sheet_for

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


def show(argv: list[str]) -> int:
    parser = Parser("evals show", "Print a run's report, its wrong answers and its errors.")
    parser.add_runs(1)
    parser.add_argument(
        "--limit", type=int, metavar="N", help="how many samples (default 10; JSON: all)"
    )
    parser.add_argument("--check", metavar="NAME", help="only the rows that failed this check")
    parser.add_json()
    options = parser.parse_args(argv)
    runs = open_runs(options.runs, options.output_dir, options.filter).runs
    chosen: dict[Results, set[SampleKey]] = {}
    if options.check is not None:
        chosen = dict(zip(runs, failures_of_check(options.check, runs), strict=True))
    if options.json:
        reports = [
            {**run.report, "wrong": wrong_rows(run, options.limit, chosen.get(run))[1]}
            for run in runs
        ]
        terminal.out_json(reports[0] if len(runs) == 1 else reports)
        return 0
    for run in runs:
        _show(run, 10 if options.limit is None else options.limit, chosen.get(run))
    return 0


def _show(run: Results, limit: int, only: set[SampleKey] | None) -> None:
    terminal.show(report_blocks(run.report, run.log if run.foreign else run.folder))
    for warning in run.report["warnings"]:
        terminal.warn(warning)
    terminal.show(wrong_lines(run, limit, "--limit N for more", only))
    if run.report["stopped"]:
        terminal.note(f"Stopped: {run.report['stopped']}")
    if not run.is_complete and not run.foreign:
        terminal.note(how_to_finish(run.folder, [run.report]))
    terminal.out()
