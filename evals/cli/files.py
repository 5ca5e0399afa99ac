"""`evals report`, `evals table` and `evals export`: runs as files to pass on."""

import io
import sys
from pathlib import Path

from evals.analysis.export import EXCEL_MARK, write_csv, write_jsonl
from evals.analysis.lookup import output_path
from evals.cli import terminal
from evals.cli.arguments import Parser, choices, named_runs
from evals.core import InputError
from evals.util.paths import replacing, write_text


def report(argv: list[str]) -> int:
    from evals.analysis.page import render_page
    from evals.scripting.comparing import comparison_set

    parser = Parser("evals report", "Write one HTML page for a run, a comparison or a sweep.")
    parser.add_runs()
    parser.add_argument(
        "-o", "--output", default="report.html", metavar="FILE", help="default: report.html"
    )
    parser.add_verdict_options()
    options = parser.parse_intermixed_args(argv)
    if Path(options.output).suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{options.output} should end in .html. For a table, use `evals export`.")
    named = named_runs(options)
    page = render_page(comparison_set(named, choices(options)))
    write_text(output_path(options.output, named.runs), page)
    terminal.out(options.output)
    return 0


def table(argv: list[str]) -> int:
    from evals.analysis.comparing.standings import standings
    from evals.analysis.formats.table import FORMATS

    parser = Parser("evals table", "Put models against evals, with intervals and an overall score.")
    parser.add_runs()
    parser.add_argument("--format", choices=FORMATS, help="default: by FILE's ending, or md")
    parser.add_argument("-o", "--output", metavar="FILE", help="default: print")
    parser.add_metric_options("the score in each cell")
    options = parser.parse_intermixed_args(argv)
    if (options.metric or [])[1:]:
        raise InputError("A table shows one metric. Make a table for each.")
    named = named_runs(options)
    for job in named.not_run():
        terminal.warn(f"{job} was not run.")
    ending = Path(options.output or "").suffix.lower()
    kind = options.format or {".csv": "csv", ".tex": "latex"}.get(ending, "md")
    found = standings(named.runs, choices(options).criteria(), terminal.warn)
    for run in (run for column in found.columns for run in column.runs.values()):
        if errors := run.report["samples"]["errors"]:
            terminal.warn(f"The score of {run.name} ({run.run_id}) leaves out {errors:,} errors.")
    text = FORMATS[kind](found)
    if options.output:
        path = output_path(options.output, named.runs)
        write_text(path, EXCEL_MARK + text if kind == "csv" else text)
        terminal.out(options.output)
    else:
        sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
        sys.stdout.write(text)
    return 0


def export(argv: list[str]) -> int:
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
        if run.report["status"] != "complete":
            terminal.warn(f"{run.run_id} is incomplete: samples that never finished have no row.")
    if not options.output:
        sys.stdout.reconfigure(encoding="utf-8", newline="")  # type: ignore[union-attr]
        if as_csv:
            write_csv(runs, sys.stdout)
        else:
            # JSON lets through some characters that a terminal acts on.
            write_jsonl(runs, sys.stdout, as_ascii=True)
        return 0
    with replacing(output_path(options.output, runs)) as file:
        stream = io.TextIOWrapper(file, "utf-8", newline="")
        stream.write(EXCEL_MARK if as_csv else "")
        (write_csv if as_csv else write_jsonl)(runs, stream)
        stream.detach()
    terminal.out(options.output)
    return 0
