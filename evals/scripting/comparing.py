"""`evals.compare`, and the steps that it shares with the commands."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from os import PathLike, fspath
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeVar

from evals import wording
from evals.analysis.comparing import cautions, criteria
from evals.analysis.comparing.comparison import WORSE
from evals.analysis.comparing.comparison_set import ComparisonSet
from evals.analysis.comparing.criteria import Choices, Labels
from evals.analysis.comparing.gate import GATES, Gate, GateResult
from evals.analysis.formats import findings, sentences
from evals.analysis.formats.blocks import Block, as_text
from evals.analysis.formats.data import as_data, of_labels, of_set
from evals.analysis.formats.junit import junit as as_junit
from evals.analysis.formats.markdown import markdown as as_markdown
from evals.analysis.formats.text import as_blocks
from evals.analysis.lookup import NamedRuns, open_runs, output_path, reading_notes
from evals.analysis.results import Results, with_baselines
from evals.analysis.sheet import KEY, Filled, Sheet, is_one_side, sheet_for
from evals.core import InputError, JsonObject
from evals.core.settings import validated
from evals.core.spec import BudgetSpec, amount_in
from evals.scripting.shown import Shown, without_our_frames
from evals.util import jsonio
from evals.util.paths import write_text

if TYPE_CHECKING:
    from evals.runner.draws import Asking
    from evals.runner.result import Observer
    from evals.scripting.running import RunResult
    from evals.util.user_code import Functions

T = TypeVar("T")
StrPath = str | PathLike[str]
Direction = Literal["higher", "lower"]


class Outputs(NamedTuple):
    """What is wanted of a comparison, besides its verdict."""

    gate: str | None
    #: How many fixed and broken samples are shown.
    limit: int
    #: Each is a file, or `-` to print it.
    markdown: str | None
    junit: str | None
    max_broken: int | None = None


class CorrectedScore(NamedTuple):
    """With labels, one graded run has this, though it has no verdict."""

    data: JsonObject
    lines: list[str]


class ComparisonResult(Shown):
    """B against A, with the fields of `evals compare --json`."""

    def __init__(
        self,
        *args: Any,
        blocks: Sequence[Block] = (),
        failure: str | None = None,
        cautions: Sequence[str] = (),
        **fields: Any,
    ) -> None:
        super().__init__(*args, **fields)
        self._shown, self._failure, self._cautions = blocks, failure, cautions

    @property
    def verdict(self) -> str:
        """better, worse, equivalent or undecided."""
        return str(self["verdict"])

    def check(self) -> None:
        """Raise AssertionError, with the broken rows, where `evals compare --gate` would fail."""
        __tracebackhide__ = True
        if self._failure:
            raise AssertionError(as_text([f"Gate failed: {self._failure}", "", *self._shown]))
        # pytest hides what a passing test logs, but lists its warnings.
        if self._cautions:
            warnings.warn(as_text(["The gate passes, but:", *self._cautions]), stacklevel=2)

    def _blocks(self) -> Iterable[Block]:
        return self._shown or [dict.__repr__(self)]


@without_our_frames
def compare(
    a: RunResult | StrPath | Sequence[RunResult | StrPath],
    b: RunResult | StrPath | Sequence[RunResult | StrPath] | None = None,
    *,
    metric: str | Sequence[str] | None = None,
    by: str | None = None,
    margin: float | str | Mapping[str, float | str] | None = None,
    max_unpaired: float | str | None = None,
    better: Direction | Mapping[str, Direction] | None = None,
    labels: StrPath | None = None,
    gate: Literal["worse", "strict", "no-worse", True] = "worse",
    limit: int = 20,
    markdown: StrPath | None = None,
    junit: StrPath | None = None,
    output_dir: StrPath | None = None,
    filter: str | None = None,
    confirm: bool = False,
    max_broken: int | None = None,
    budget: float | Mapping[str, float] | None = None,
) -> ComparisonResult:
    """Do what `evals compare A B` does.

    Each is a result, a folder, the start of an id, a label, a log, or a list of runs.
    """
    outputs = outputs_of(gate, limit, markdown, junit, max_broken)
    choices = choices_of(metric, by, margin, max_unpaired, better)
    choices = replace(choices, labels=_text(labels), confirm=confirm)
    given = list(_given_runs(a, b))
    references, sweeps = [_reference(run) for run, _ in given], [side for _, side in given]
    named = open_runs(references, _text(output_dir) or "outputs", _text(filter), sweeps)
    for note in reading_notes(named.runs):
        warnings.warn(note, stacklevel=3)
    # Here a gate is always there, and only `check()` asks for its result.
    is_score = choices.labels and is_one_side(named.runs)
    passed = {_reference(run): getattr(run, "functions", {}) for run, _ in given}
    asking = asking_for(choices, _parsed("budget", budget, str), None, passed)
    found = compare_runs(
        named, choices, outputs._replace(gate=None) if is_score else outputs, asking
    )
    if isinstance(found, CorrectedScore):
        no_verdict = "One graded run has a score but no verdict."
        return ComparisonResult(jsonio.plain(found.data), blocks=found.lines, failure=no_verdict)
    comparisons, result = found
    assert result
    return as_result(comparisons, result, outputs.limit)


def outputs_of(
    gate: object, limit: int, markdown: object, junit: object, max_broken: int | None
) -> Outputs:
    """From the arguments of a function, as `choices_of` is."""
    if (kind := WORSE if gate is True else gate) not in GATES:
        raise InputError(f"gate takes {', '.join(GATES)} or True, not {gate!r}.")
    if _text(markdown) == _text(junit) == "-":
        raise InputError("Only one format can be printed. Give --markdown or --junit a FILE.")
    most = next(iter(_parsed("max_broken", max_broken, criteria.count)), None)
    return Outputs(str(kind), _parsed("limit", limit, int)[0], _text(markdown), _text(junit), most)


def choices_of(
    metric: object, by: object, margin: object, max_unpaired: object, better: object
) -> Choices:
    return Choices(
        metric=_parsed("metric", metric, str),
        better=_parsed("better", better, criteria.direction),
        margin=_parsed("margin", margin, criteria.margin),
        max_unpaired=next(iter(_parsed("max_unpaired", max_unpaired, amount_in)), None),
        by=_text(by),
    )


def asking_for(
    choices: Choices,
    budget: Sequence[str],
    observer: Observer | None,
    functions: Mapping[str, Functions],
) -> Asking | None:
    """Each limit of the budget is `[usd=|tokens=]AMOUNT`. `functions` go by a run's folder."""
    if not choices.confirm:
        if budget:
            raise InputError(
                "--budget is for the requests of --confirm. Add that, or leave it out."
            )
        return None
    from evals.runner.draws import Asking
    from evals.runner.result import Observer

    limits = {name or "usd": amount for name, _, amount in (x.rpartition("=") for x in budget)}
    return Asking(
        observer or Observer(),
        lambda run: functions.get(str(run.folder), {}),
        validated(BudgetSpec, limits, "budget") if limits else None,
    )


def compare_runs(
    named: NamedRuns, choices: Choices, outputs: Outputs, asking: Asking | None = None
) -> tuple[ComparisonSet, GateResult | None] | CorrectedScore:
    """The comparisons and the result of any gate. It writes the files for CI too."""
    if choices.labels and is_one_side(named.runs):
        for_two = choices.metric, choices.by, choices.margin, choices.better, choices.max_unpaired
        if any((outputs.gate, outputs.markdown, outputs.junit, asking, *for_two)):
            raise InputError(
                "One graded run has a score but no verdict. Of the flags, it takes --json."
            )
        return _corrected_score(choices.labels, named.runs[0])
    for name in outputs.markdown, outputs.junit:
        if name is not None and name != "-":
            output_path(name, named.runs)
    comparisons = comparison_set(named, choices)
    if asking and not (comparisons.obstacle or comparisons.unfinished):
        from evals.runner import draws

        if not (why_not := draws.obstacle(comparisons.run_pairs)):
            draws.confirm(comparisons.run_pairs, asking)
        elif asking.made_b and outputs.max_broken is None:
            asking.observer.note(f"{why_not} The gate goes by the first replies.")
            choices = replace(choices, confirm=False)
        else:
            raise InputError(why_not)
        comparisons = comparison_set(named, choices)
    if outputs.max_broken is not None and not comparisons.confirmation:
        raise InputError("--max-broken counts the breaks that are confirmed. Add --confirm.")
    gate = Gate(outputs.gate, outputs.max_broken).decide(comparisons) if outputs.gate else None
    problem = comparisons.obstacle
    if not problem or comparisons.unfinished:
        if outputs.markdown:
            _deliver_markdown(comparisons, gate, max(outputs.limit, 0), outputs.markdown)
        if outputs.junit:
            _deliver(as_junit(comparisons, gate or Gate().decide(comparisons)), outputs.junit)
    if problem and not (gate and comparisons.unfinished):
        raise InputError(problem)
    return comparisons, gate


def comparison_set(named: NamedRuns, choices: Choices) -> ComparisonSet:
    runs, not_run, chosen = named.runs, named.not_run(), choices.criteria()
    if choices.labels:
        if choices.metric or choices.by:
            raise InputError("Labels are of the primary metric, so they take no --metric or --by.")
        if is_one_side(runs):
            raise InputError("For one run's corrected score, use `evals compare RUN --labels`.")
        chosen = replace(chosen, labels=_read_labels(choices.labels, sheet_for(runs)))
    elif len(named.references) == 1:
        runs = with_baselines(runs)
    return ComparisonSet(runs, chosen, by_eval=any(run.sweep for run in runs), not_run=not_run)


def _corrected_score(path: str, run: Results) -> CorrectedScore:
    sheet = sheet_for([run])
    review = sheet.corrected_score(_read_labels(path, sheet))
    score, name = review.corrected.ppi, sheet.metric.name
    data = {"run_id": run.run_id, "metric": name, "mean": score.mean, "interval": score.interval}
    lines = [
        f"{name}, as people would grade it: {wording.number(score.mean)}, "
        f"95% interval {wording.interval(score.interval)}.",
        f"{score.labels:,} of {review.corrected.judge.n:,} samples are labelled.",
        *sentences.on_labels(review, signed=False),
    ]
    return CorrectedScore(data | {"labels": of_labels(review)}, lines)


def _read_labels(name: str, sheet: Sheet) -> Labels:
    from evals.data.fields import find_key
    from evals.data.files import DataFiles, reading
    from evals.data.rows import Layout, open_rows
    from evals.data.samples import is_blank, written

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


def _deliver_markdown(
    comparisons: ComparisonSet, gate: GateResult | None, limit: int, name: str
) -> None:
    summary, path = os.environ.get("GITHUB_STEP_SUMMARY"), Path(name)
    if not (summary and path.resolve() == Path(summary).resolve()):
        _deliver(as_markdown(comparisons, gate, limit), name)
        return
    # All the commands of a step share this file, and its limit.
    with path.open("ab") as file:
        text = as_markdown(comparisons, gate, limit, taken := file.tell())
        file.write((f"\n\n{text}" if taken else text).encode(errors="backslashreplace"))


def _deliver(text: str, name: str) -> None:
    if name == "-":
        print(text)
    else:
        write_text(Path(name), text)


def as_result(comparisons: ComparisonSet, gate: GateResult, limit: int) -> ComparisonResult:
    if comparisons.obstacle:
        raise InputError(comparisons.obstacle)
    parts = as_data(comparisons, gate)
    data = parts[0] if len(parts) == 1 else of_set(comparisons, gate) | {"comparisons": parts}
    found = [*filter(None, [gate.possible_loss]), *cautions.on_losses(comparisons)]
    said = [findings.caution(comparisons, each) for each in found]
    # Those of other tools' logs were given when they were read.
    said += [note for run in comparisons.runs if not run.foreign for note in run.report["warnings"]]
    return ComparisonResult(
        jsonio.plain(data),
        blocks=list(as_blocks(comparisons, limit, "limit=N for more")),
        failure="\n".join(findings.failures(comparisons, gate)),
        cautions=list(dict.fromkeys(said)),
    )


def _text(value: object) -> str | None:
    return None if value is None else str(value)


def _parsed(name: str, value: object, parse: Callable[[str], T]) -> list[T]:
    """An argument holds what its option would be given: one value, several, or one by metric."""
    if isinstance(value, Mapping):
        value = [f"{metric}={each}" for metric, each in value.items()]
    values = value if isinstance(value, list | tuple) else [value]
    try:
        return [parse(str(each)) for each in values if each is not None]
    except ValueError:
        raise InputError(f"{name} cannot be {value!r}. See `evals compare --help`.") from None


def _given_runs(a: object, b: object) -> Iterator[tuple[object, str | None]]:
    """Each run, and its side if that is a list, which is then compared as a sweep is."""
    for letter, given in [("A", a)] if b is None else [("A", a), ("B", b)]:
        if isinstance(given, list | tuple):
            yield from ((each, letter) for each in given)
        else:
            yield given, None


def _reference(run: object) -> str:
    if isinstance(run, str | PathLike):
        return str(fspath(run))
    # The commands give only paths, and need not wait for all that a run imports.
    from evals.scripting.running import RunResult

    if not isinstance(run, RunResult):
        raise InputError(f"evals.compare takes results or paths, not a {type(run).__name__}.")
    if run.folder is None:
        raise InputError("A run that wrote no files cannot be compared.")
    return str(run.folder)
