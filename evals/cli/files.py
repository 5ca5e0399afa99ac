"""`evals report` and `evals export`: runs as files to pass on."""

import io
import sys
from pathlib import Path

from evals.analysis.results import jobs_not_run
from evals.cli import terminal
from evals.cli.arguments import Parser, criteria, named_runs, names_a_sweep
from evals.cli.outfiles import target
from evals.core import InputError
from evals.util.paths import replacing, write_text


def report(argv: list[str]) -> int:
    from evals.analysis.page import render_page

    parser = Parser("evals report", "Write one HTML page for a run, a comparison or a sweep.")
    parser.add_runs()
    parser.add_argument(
        "-o", "--output", default="report.html", metavar="FILE", help="default: report.html"
    )
    parser.add_verdict_options()
    options = parser.parse_intermixed_args(argv)
    if Path(options.output).suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{options.output} should end in .html. For a table, use `evals export`.")
    runs = named_runs(options)
    page = render_page(
        runs,
        criteria(options),
        by_eval=names_a_sweep(options, runs),
        not_run=[job for name in options.runs for job in jobs_not_run(name, options.output_dir)],
    )
    write_text(target(options.output, runs), page)
    terminal.out(options.output)
    return 0


def export(argv: list[str]) -> int:
    from evals.analysis.export import write_csv, write_jsonl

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
    runs = named_runs(options)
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
    with replacing(target(options.output, runs)) as file:
        # Excel reads a CSV file as UTF-8 only if it has a byte-order mark.
        stream = io.TextIOWrapper(file, "utf-8-sig" if as_csv else "utf-8", newline="")
        (write_csv if as_csv else write_jsonl)(runs, stream)
        stream.detach()
    terminal.out(options.output)
    return 0
