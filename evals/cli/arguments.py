from __future__ import annotations

import argparse
from dataclasses import replace
from typing import TYPE_CHECKING, NoReturn

from evals.core import InputError

if TYPE_CHECKING:
    from evals.analysis.compare import Criteria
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
            help="a run's or a sweep's folder, the start of its id, or a log file",
        )
        self.add_argument(
            "--output-dir", default="outputs", metavar="DIR", help="where ids are looked up"
        )

    def add_verdict_options(self) -> None:
        self.add_argument("--metric", help="the score to compare (default: the primary metric)")
        margin = "the largest difference that counts as none (default: 2%% of the metric's range)"
        self.add_argument("--margin", type=amount, help=margin)
        unpaired = "with more of the samples left out, runs are never equivalent (default: 5%%)"
        self.add_argument("--max-unpaired", type=non_negative, metavar="SHARE", help=unpaired)
        self.add_argument(
            "--better", choices=["higher", "lower"], help="which scores (default: as the eval says)"
        )


def criteria(options: argparse.Namespace) -> Criteria:
    from evals.analysis.compare import Criteria

    higher = options.better and options.better == "higher"
    chosen = Criteria(options.metric, higher, *options.margin or ())
    limit = options.max_unpaired
    return chosen if limit is None else replace(chosen, max_unpaired=limit)


def names_a_sweep(options: argparse.Namespace, runs: list[Results]) -> bool:
    return any(run.label for run in runs) or len(runs) > len(options.runs)


def named_runs(options: argparse.Namespace) -> list[Results]:
    from evals.analysis.results import open_runs

    return [run for reference in options.runs for run in open_runs(reference, options.output_dir)]


def amount(text: str) -> tuple[float, bool]:
    """The number, and whether it was a percentage."""
    return non_negative(text), text.endswith("%")


def non_negative(text: str) -> float:
    """A number, or a percentage such as 2%."""
    value = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    if not 0 <= value < float("inf"):
        raise ValueError(text)
    return value
