"""`evals.run`, and what it returns."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from os import PathLike, fspath
from pathlib import Path
from typing import Any

from evals.analysis import export
from evals.analysis.comparing.comparison_set import ComparisonSet
from evals.analysis.comparing.criteria import Criteria
from evals.analysis.comparing.gate import Gate
from evals.analysis.formats import findings
from evals.analysis.formats.blocks import Block, as_text
from evals.analysis.formats.run_report import how_to_finish, report_blocks
from evals.analysis.formats.wrong_answers import wrong_lines
from evals.analysis.results import Results
from evals.config.invocation import MODES, Invocation
from evals.config.overrides import assignment
from evals.config.source import escaped
from evals.core import InputError, JsonObject
from evals.core.exit_codes import BAD_INPUT, GATE_FAILED, INTERRUPTED
from evals.core.spec import PASSED_ROWS
from evals.runner.ending import short_of_perfect
from evals.runner.entry import Finished, execute
from evals.runner.result import JobResult, Observer
from evals.scripting.own_fields import own_fields
from evals.scripting.passed import FunctionNames, check_entry, saved_rows, split_overrides
from evals.scripting.shown import Shown, without_our_frames
from evals.util import jsonio
from evals.util.quoting import printable
from evals.util.user_code import Functions

_ROWS_PRINTED, _ROWS_IN_A_FAILURE = 5, 20


class RunResult(Shown):
    """A run's report, with its rows and a check for tests."""

    def __init__(
        self,
        *args: Any,
        job: JobResult | None = None,
        functions: Functions | None = None,
        **fields: Any,
    ) -> None:
        """It takes what a dict does, since libraries copy a dict by calling its class."""
        super().__init__(*args, **fields)
        self._job = job or JobResult()
        #: Those that cannot be imported, which a confirmation needs again.
        self.functions = functions or {}
        #: None if the run wrote no files.
        self.folder = self._job.folder and self._job.folder.absolute()

    def __getstate__(self) -> JsonObject:
        """A lambda cannot be pickled."""
        return vars(self) | {"functions": {}}

    def rows(self) -> list[JsonObject]:
        """A dict for each sample and repeat, as `evals export` writes them."""
        if self.folder is None:
            raise InputError("This run wrote no files, so it has no rows to read.")
        run = Results(self.folder)
        return list(export.records([run], lambda each: own_fields(each, warnings.warn)))

    def check(self) -> None:
        """Raise AssertionError, with the failed rows, if it is incomplete or below `min_score`.

        Without a `min_score`, every row must pass; a run with a verdict must pass the gate.
        """
        __tracebackhide__ = True
        if problem := self._problem():
            raise AssertionError(as_text([problem, "", *self._blocks(_ROWS_IN_A_FAILURE)]))
        # pytest hides what a passing test logs, but lists its warnings.
        for warning in self["warnings"]:
            warnings.warn(printable(warning), stacklevel=2)

    def _problem(self) -> str | None:
        job = self._job
        if self["status"] != "complete" or not job.report:
            return f"The run is incomplete. {self['stopped'] or 'Some samples ended in an error.'}"
        if job.has_floor:
            return job.problem if job.exit_code == GATE_FAILED else None
        if self.folder and (runs := Results(self.folder).own_comparison()):
            comparisons = ComparisonSet(runs, Criteria(), by_eval=False)
            reasons = findings.failures(comparisons, Gate().decide(comparisons))
            return " ".join(f"Gate failed: {reason}" for reason in reasons) or None
        return short_of_perfect(job.report)

    def _blocks(self, limit: int = _ROWS_PRINTED) -> Iterator[Block]:
        if not (report := self._job.report):
            yield dict.__repr__(self)
            return
        yield from report_blocks(report, self._job.folder)
        yield from (f"Warning: {warning}" for warning in report["warnings"])
        if report["stopped"]:
            yield f"Stopped: {report['stopped']}"
        if self.folder and self.folder.exists():
            yield from wrong_lines(Results(self.folder), limit, ".rows() has them all")
            if report["status"] != "complete":
                yield "\n" + how_to_finish(self.folder, [report])


@without_our_frames
def run(
    overrides: str | Sequence[str] = (),
    *,
    multirun: bool = False,
    config_dir: str | Path | None = None,
    model: Callable[..., object] | str | None = None,
    environment: type | str | None = None,
    data: Any = None,
    checks: Sequence[object] | None = None,
    named_checks: Mapping[str, object] | None = None,
) -> Any:
    """Do what `evals OVERRIDES` does, and return the report; for a sweep, a list of them.

    `model` is the application's function, and `environment` an agent's class. `data` is a list of
    dicts, a DataFrame or a file; with it, the eval is `checks` unless another is named. `checks`,
    which may be functions, are for every row, and `named_checks` for the rows that name them.

    Bad config or data raises InputError. A run that could not finish has the status "incomplete".
    """
    invocation = invocation_of(
        overrides, multirun, config_dir, model, environment, data, checks, named_checks
    )
    finished = execute(invocation, Observer())
    raise_unless_it_ran(finished)
    results = [
        RunResult(
            job.report or {"status": "incomplete", "stopped": job.problem, "metrics": {}},
            job=job,
            functions=invocation.functions,
        )
        for job in finished.results
    ]
    return results if finished.is_sweep else results[0]


def raise_unless_it_ran(finished: Finished) -> None:
    if finished.exit_code == BAD_INPUT:
        raise InputError("\n".join(dict.fromkeys(str(job.problem) for job in finished.results)))
    if finished.exit_code == INTERRUPTED:
        raise KeyboardInterrupt


def invocation_of(
    overrides: str | Sequence[str],
    multirun: bool,
    config_dir: str | Path | None,
    model: Callable[..., object] | str | None,
    environment: type | str | None,
    data: Any,
    checks: Sequence[object] | None,
    named_checks: Mapping[str, object] | None,
) -> Invocation:
    words = split_overrides(overrides) if isinstance(overrides, str) else list(overrides)
    lines = [word for word in words if word not in ("-m", "--multirun")]
    keys = {line.partition("=")[0].lstrip("+") for line in lines}
    names, check_names, rows, passed = FunctionNames(), FunctionNames("check "), None, {}
    if callable(model) and "resume" in keys:  # The rest of the saved model's settings stay.
        passed["model.name"] = names(model)
    elif model is not None:
        passed["model"] = f"python/{names(model)}" if callable(model) else model
    if environment is not None:
        own = environment if isinstance(environment, str) else f"python/{names(environment)}"
        passed["environment"] = own
    if data is not None:
        if not (keys & {"eval", "eval_set", *MODES} or config_dir):
            passed["eval"] = "checks"
        rows = None if isinstance(data, str | PathLike) else saved_rows(data)
        passed["eval.args.samples_jsonl"] = PASSED_ROWS if rows else escaped(fspath(data))
    if checks is not None:
        passed["eval.args.checks"] = escaped(jsonio.dumps(check_entry(checks, check_names)))
    if named_checks is not None:
        named = {name: check_entry(each, check_names) for name, each in named_checks.items()}
        passed["eval.args.named_checks"] = escaped(jsonio.dumps(named))
    for key in sorted(keys & passed.keys()):
        raise InputError(f"{key} is given twice: in the overrides, and as an argument.")
    return Invocation(
        [*(assignment(key, value) for key, value in passed.items()), *lines],
        multirun or lines != words,
        [str(config_dir)] if config_dir else [],
        rows=rows,
        functions=names.not_importable | check_names.not_importable,
    )
