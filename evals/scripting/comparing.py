"""`evals.compare`, and what it returns."""

import warnings
from collections.abc import Iterable, Sequence
from os import PathLike, fspath
from typing import Any, Literal

from evals.analysis import compare as analysis
from evals.analysis import wording
from evals.analysis.gate import Gate
from evals.cli import compare as command
from evals.cli.arguments import criteria, named_runs
from evals.cli.terminal import Block
from evals.core import InputError
from evals.scripting.running import RunResult
from evals.scripting.shown import Shown, as_text
from evals.util import jsonio

_Path = str | PathLike[str]


class ComparisonResult(Shown):
    """B against A, with the fields of `evals compare --json`."""

    def __init__(
        self, *args: Any, blocks: Sequence[Block] = (), objection: str | None = None, **fields: Any
    ) -> None:
        super().__init__(*args, **fields)
        self._shown, self._objection = blocks, objection

    @property
    def verdict(self) -> str:
        """better, worse, equivalent or undecided."""
        return str(self["verdict"])

    def check(self) -> None:
        """Raise AssertionError, with the broken rows, where `evals compare --gate` would fail."""
        __tracebackhide__ = True
        if self._objection:
            raise AssertionError(as_text([f"Gate failed: {self._objection}", "", *self._shown]))
        if self.verdict == "undecided" and len(self["broken"]) > len(self["fixed"]):
            counts = f"{len(self['broken'])} rows broke and {len(self['fixed'])} were fixed"
            warnings.warn(f"{counts}, which could be chance. The gate passes.", stacklevel=2)

    def _blocks(self) -> Iterable[Block]:
        return self._shown or [dict.__repr__(self)]


def compare(
    a: RunResult | _Path,
    b: RunResult | _Path,
    *,
    metric: str | None = None,
    margin: float | str | None = None,
    max_unpaired: float | str | None = None,
    better: Literal["higher", "lower"] | None = None,
    gate: Literal["worse", "strict", True] = "worse",
    limit: int = 20,
    markdown: _Path | None = None,
    junit: _Path | None = None,
    output_dir: _Path | None = None,
) -> ComparisonResult:
    """Do what `evals compare A B` does. Each run is a result, a folder or the start of an id."""
    flags = {
        "metric": metric,
        "margin": margin,
        "max-unpaired": max_unpaired,
        "better": better,
        "gate": "worse" if gate is True else gate,
        "limit": limit,
        "markdown": markdown,
        "junit": junit,
        "output-dir": output_dir,
    }
    options = command.parse(["A", "B", *(f"--{k}={v}" for k, v in flags.items() if v is not None)])
    options.runs = [_reference(a), _reference(b)]
    runs = named_runs(options)
    if len(runs) != 2:
        raise InputError(
            "evals.compare takes two runs. For a sweep, use the command evals compare."
        )
    command.check_targets(options, runs)
    comparison = analysis.compare(runs[0], runs[1], criteria(options))
    chosen_gate = Gate(options.gate == "strict")
    command.write_for_ci([comparison], chosen_gate, options)
    objection = chosen_gate.objection(comparison)
    return ComparisonResult(
        jsonio.plain(wording.as_data(comparison)),
        blocks=list(command.comparison_blocks(comparison, max(limit, 0), "limit=N for more")),
        objection=objection[1] if objection else None,
    )


def _reference(run: object) -> str:
    if isinstance(run, RunResult):
        if run.folder is None:
            raise InputError("A run that wrote no files cannot be compared.")
        return str(run.folder)
    if not isinstance(run, str | PathLike):
        raise InputError(f"evals.compare takes results or paths, not a {type(run).__name__}.")
    return str(fspath(run))
