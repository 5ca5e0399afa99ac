from __future__ import annotations

import argparse
from dataclasses import replace
from typing import TYPE_CHECKING, NoReturn

from evals.core import InputError

if TYPE_CHECKING:
    from evals.analysis.comparing.comparison_set import ComparisonSet
    from evals.analysis.comparing.criteria import Criteria
    from evals.analysis.results import Results


class Parser(argparse.ArgumentParser):
    """A parser with the flags that several commands share. Its errors are InputErrors."""

    def __init__(self, prog: str, description: str, *, add_help: bool = True) -> None:
        super().__init__(prog, description=description, add_help=add_help, allow_abbrev=False)

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See `{self.prog} --help`.")

    def add_json(self) -> None:
        self.add_argument("--json", action="store_true", help="print JSON")

    def add_config_dir(self) -> None:
        self.add_argument(
            "--config-dir",
            "-cd",
            action="append",
            default=[],
            metavar="DIR",
            help="a folder of your own config groups",
        )

    def add_runs(self, count: str | int = "+") -> None:
        self.add_argument(
            "runs",
            nargs=count,
            metavar="RUN",
            help="a run's or a sweep's folder, the start of its id, or a log, or a folder of logs",
        )
        self.add_argument(
            "--output-dir",
            default="outputs",
            metavar="DIR",
            help="the folder in which run ids are looked up",
        )
        self.add_argument(
            "--filter",
            metavar="NAME",
            help="the lm-eval filter whose scores are read (default: each task's first filter)",
        )

    def add_metric_options(self, purpose: str) -> None:
        self.add_argument(
            "--metric",
            action="append",
            help=f"{purpose}: a score, checks/NAME, latency, first_token, cost or tokens "
            "(default: primary, which is each eval's own)",
        )
        self.add_argument(
            "--better",
            type=direction,
            action="append",
            metavar="[METRIC=]higher|lower",
            help="whether higher or lower scores are better (default: as the eval says)",
        )

    def add_verdict_options(self) -> None:
        add = self.add_argument
        self.add_metric_options("a metric to compare (repeat the option for several)")
        add("--by", metavar="FIELD", help="also group the rows by this field, and test each group")
        add(
            "--margin",
            type=margin,
            action="append",
            metavar="[METRIC=]AMOUNT",
            help="the largest difference that still counts as equivalent (default: 2%% of the "
            "metric's range)",
        )
        unpaired = (
            "the largest share of samples that may be unpaired if the runs are to be called "
            "equivalent (default: 5%%)"
        )
        add("--max-unpaired", type=non_negative, metavar="SHARE", help=unpaired)
        add(
            "--labels",
            metavar="FILE",
            help="correct the grades with human labels, from a sheet that `evals label` wrote",
        )


def criteria(options: argparse.Namespace) -> Criteria:
    from evals.analysis.comparing.criteria import PRIMARY, Criteria, Margin

    metrics = tuple(dict.fromkeys(options.metric or [PRIMARY]))
    margins = {name: Margin(*amount) for name, amount in options.margin or ()}
    directions = dict(options.better or ())
    for name in (margins.keys() | directions.keys()) - {None, *metrics}:
        raise InputError(
            f"{name} has a margin or a direction, but is not compared. Add --metric {name}."
        )
    chosen = Criteria(metrics, directions, margins, by=options.by)
    limit = options.max_unpaired
    return chosen if limit is None else replace(chosen, max_unpaired=limit)


def opened_runs(options: argparse.Namespace) -> list[Results]:
    from evals.analysis.lookup import open_runs

    found = open_runs(options.runs, options.output_dir, options.filter)
    return [run for runs in found for run in runs]


def named_runs(options: argparse.Namespace) -> list[Results]:
    """With a warning for what was chosen or left out in reading another tool's log."""
    from evals.analysis.lookup import reading_notes
    from evals.cli import terminal

    for note in reading_notes(runs := opened_runs(options)):
        terminal.warn(note)
    return runs


def named_suite(options: argparse.Namespace, runs: list[Results]) -> ComparisonSet:
    from evals.analysis.comparing.comparison_set import ComparisonSet
    from evals.analysis.lookup import jobs_not_run
    from evals.analysis.results import with_baselines

    not_run = [job for name in options.runs for job in jobs_not_run(name, options.output_dir)]
    chosen = criteria(options)
    if options.labels:
        from evals.analysis.sheet import Sheet
        from evals.cli.labels import read_labels

        if options.metric or options.by:
            raise InputError("Labels are of the primary metric, so they take no --metric or --by.")
        if not (runs[1:] or runs[0].is_versus):
            raise InputError("For one run's corrected score, use `evals compare RUN --labels`.")
        chosen = replace(chosen, labels=read_labels(options.labels, Sheet(runs)))
    elif len(options.runs) == 1:
        runs = with_baselines(runs)
    return ComparisonSet(runs, chosen, by_eval=any(run.sweep for run in runs), not_run=not_run)


def margin(text: str) -> tuple[str | None, tuple[float, bool]]:
    """Its metric, if it names one; the number; and whether that was a percentage."""
    name, _, amount = text.rpartition("=")
    return name or None, (non_negative(amount), amount.endswith("%"))


def direction(text: str) -> tuple[str | None, bool]:
    """Its metric, if it names one, and whether higher is better."""
    name, _, way = text.rpartition("=")
    if way not in ("higher", "lower"):
        raise argparse.ArgumentTypeError(f"give higher or lower, not {way!r}")
    return name or None, way == "higher"


def non_negative(text: str) -> float:
    from evals.core.spec import amount_in

    return amount_in(text)
