"""`evals.compare`, and what it returns."""

import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from os import PathLike, fspath
from typing import Any, Literal

from evals.analysis.comparing.comparison import UNDECIDED
from evals.analysis.comparing.comparison_set import ComparisonSet
from evals.analysis.comparing.gate import Gate
from evals.analysis.formats.data import as_data, of_suite
from evals.analysis.formats.fallen import fallen_groups
from evals.analysis.lookup import open_runs, reading_notes
from evals.cli import compare as command
from evals.cli.terminal import Block
from evals.core import InputError
from evals.scripting.running import RunResult
from evals.scripting.shown import Shown, as_text, without_our_frames
from evals.util import jsonio
from evals.wording import counted

_Path = str | PathLike[str]
_Runs = RunResult | _Path | Sequence[RunResult | _Path]
_Direction = Literal["higher", "lower"]


class ComparisonResult(Shown):
    """B against A, with the fields of `evals compare --json`."""

    def __init__(
        self,
        *args: Any,
        blocks: Sequence[Block] = (),
        objection: str | None = None,
        cautions: Sequence[str] = (),
        **fields: Any,
    ) -> None:
        super().__init__(*args, **fields)
        self._shown, self._objection, self._cautions = blocks, objection, cautions

    @property
    def verdict(self) -> str:
        """better, worse, equivalent or undecided."""
        return str(self["verdict"])

    def check(self) -> None:
        """Raise AssertionError, with the broken rows, where `evals compare --gate` would fail."""
        __tracebackhide__ = True
        if self._objection:
            raise AssertionError(as_text([f"Gate failed: {self._objection}", "", *self._shown]))
        # pytest hides what a passing test logs, but lists its warnings.
        if self._cautions:
            warnings.warn(as_text(["The gate passes, but:", *self._cautions]), stacklevel=2)

    def _blocks(self) -> Iterable[Block]:
        return self._shown or [dict.__repr__(self)]


@without_our_frames
def compare(
    a: _Runs,
    b: _Runs | None = None,
    *,
    metric: str | Sequence[str] | None = None,
    by: str | None = None,
    margin: float | str | Mapping[str, float | str] | None = None,
    max_unpaired: float | str | None = None,
    better: _Direction | Mapping[str, _Direction] | None = None,
    labels: _Path | None = None,
    gate: Literal["worse", "strict", "no-worse", True] = "worse",
    limit: int = 20,
    markdown: _Path | None = None,
    junit: _Path | None = None,
    output_dir: _Path | None = None,
    filter: str | None = None,
) -> ComparisonResult:
    """Do what `evals compare A B` does.

    Each is a result, a run's or a sweep's folder, the start of an id, a log, or a list of runs.
    """
    flags = {
        "metric": metric,
        "by": by,
        "margin": margin,
        "max-unpaired": max_unpaired,
        "better": better,
        "labels": labels,
        "gate": "worse" if gate is True else gate,
        "limit": limit,
        "markdown": markdown,
        "junit": junit,
        "output-dir": output_dir,
        "filter": filter,
    }
    options = command.parse(
        ["A", *(f"--{k}={each}" for k, v in flags.items() for each in _words(v))]
    )
    options.runs, sweeps = [], []
    for letter, given in (("A", a), ("B", b))[: 1 if b is None else 2]:
        is_list = isinstance(given, list | tuple)
        for reference in map(_reference, given if isinstance(given, list | tuple) else [given]):
            options.runs.append(reference)
            sweeps.append(letter if is_list else None)
    runs = []
    found = open_runs(options.runs, options.output_dir, options.filter)
    for sweep, named in zip(sweeps, found, strict=True):
        for run in named:
            run.sweep = run.sweep or sweep
            runs.append(run)
    for note in reading_notes(runs):
        warnings.warn(note, stacklevel=3)
    if lone := command.lone_score(options, runs, None):
        no_verdict = "One graded run has a score but no verdict."
        return ComparisonResult(jsonio.plain(lone[0]), blocks=lone[1], objection=no_verdict)
    chosen_gate = Gate(options.gate)
    comparisons = command.compared(options, runs, chosen_gate)
    if problem := command.obstacle(comparisons):
        raise InputError(problem)
    parts = as_data(comparisons, chosen_gate)
    data = (
        parts[0] if len(parts) == 1 else of_suite(comparisons, chosen_gate) | {"comparisons": parts}
    )
    return ComparisonResult(
        jsonio.plain(data),
        blocks=list(command.suite_blocks(comparisons, limit, "limit=N for more")),
        objection="\n".join(each.reason for each in chosen_gate.objections(comparisons)),
        cautions=list(dict.fromkeys(_cautions(comparisons, chosen_gate))),
    )


def _cautions(comparisons: ComparisonSet, gate: Gate) -> Iterator[str]:
    """What a gate that passes should still say."""
    compared = [pair.with_flips for pair in comparisons.run_pairs]
    yield from filter(None, [gate.assurance(comparisons)])
    broken, fixed = sum(len(c.broken) for c in compared), sum(len(c.fixed) for c in compared)
    if comparisons.verdict == UNDECIDED and broken > fixed:
        yield (
            f"{counted(broken, 'row')} broke and {fixed:,} {'was' if fixed == 1 else 'were'} "
            "fixed, which could be chance. Mark a row must_pass to have it fail the gate alone."
        )
    for pair in comparisons.run_pairs:
        yield from (f"{fall.lead} {fall.figures}" for fall in fallen_groups(pair))
    # Those of other tools' logs were given when they were read.
    yield from (
        note for run in comparisons.runs if not run.foreign for note in run.report["warnings"]
    )


def _words(value: object) -> list[object]:
    """A flag's values."""
    if isinstance(value, Mapping):
        return [f"{name}={each}" for name, each in value.items()]
    return list(value) if isinstance(value, list | tuple) else [value] * (value is not None)


def _reference(run: object) -> str:
    if isinstance(run, RunResult):
        if run.folder is None:
            raise InputError("A run that wrote no files cannot be compared.")
        return str(run.folder)
    if not isinstance(run, str | PathLike):
        raise InputError(f"evals.compare takes results or paths, not a {type(run).__name__}.")
    return str(fspath(run))
