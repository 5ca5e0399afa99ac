"""The options that several commands share."""

from __future__ import annotations

import argparse
from dataclasses import fields
from typing import TYPE_CHECKING, NoReturn

from evals.cli import terminal
from evals.core import InputError

if TYPE_CHECKING:
    from evals.analysis.comparing.criteria import Choices
    from evals.analysis.lookup import NamedRuns
    from evals.config.invocation import Invocation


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

    def add_settings(self) -> None:
        """Those of a run, which `invocation_of` reads."""
        add = self.add_argument
        add("overrides", nargs="*", metavar="KEY=VALUE", help="the settings of a run")
        add("--multirun", "-m", action="store_true", help="sweep over comma-separated values")
        add("--config-name", "-cn", default="config", metavar="NAME", help="a config of your own")
        self.add_config_dir()

    def add_runs(self, count: str | int = "+") -> None:
        self.add_argument(
            "runs",
            nargs=count,
            metavar="RUN",
            help="a folder, the start of an id, a label, `latest`, a log, or a folder of logs",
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

    def add_metric_options(self, purpose: str, metavar: str = "METRIC") -> None:
        self.add_argument(
            "--metric",
            action="append",
            metavar=metavar,
            help=f"{purpose}: a score, checks/NAME, latency, first_token, cost or tokens "
            "(default: primary, which is each eval's own)",
        )
        self.add_argument(
            "--better",
            type=_direction,
            action="append",
            metavar="[METRIC=]higher|lower",
            help="whether higher or lower scores are better (default: as the eval says)",
        )

    def add_verdict_options(self) -> None:
        from evals.analysis.comparing.criteria import margin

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

    def add_labels(self) -> None:
        self.add_argument(
            "--labels",
            metavar="FILE",
            help="correct the grades with human labels, from a sheet that `evals label` wrote",
        )


def invocation_of(options: argparse.Namespace) -> Invocation:
    from evals.config.invocation import Invocation

    return Invocation(options.overrides, options.multirun, options.config_dir, options.config_name)


def choices(options: argparse.Namespace) -> Choices:
    """Those that the command has."""
    from evals.analysis.comparing.criteria import Choices

    return Choices(**{each.name: getattr(options, each.name, None) for each in fields(Choices)})


def named_runs(options: argparse.Namespace) -> NamedRuns:
    """With a warning for what was chosen or left out in reading another tool's log."""
    from evals.analysis.lookup import open_runs, reading_notes

    named = open_runs(options.runs, options.output_dir, options.filter)
    for note in reading_notes(named.runs):
        terminal.warn(note)
    return named


def _direction(text: str) -> tuple[str | None, bool]:
    from evals.analysis.comparing.criteria import direction

    try:
        return direction(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def non_negative(text: str) -> float:
    from evals.core.spec import amount_in

    return amount_in(text)
