"""`evals.gate`, and the steps that it shares with the command."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

from evals.analysis.comparing.comparison import UNDECIDED
from evals.analysis.comparing.comparison_set import ComparisonSet
from evals.analysis.comparing.criteria import Choices
from evals.analysis.comparing.gate import GateResult
from evals.analysis.formats.run_report import how_to_finish
from evals.analysis.lookup import open_runs, output_path
from evals.analysis.page import render_page
from evals.config.invocation import Invocation
from evals.core import InputError
from evals.core.exit_codes import COMPLETE, GATE_FAILED, INCOMPLETE, INTERRUPTED
from evals.runner.against import Baseline, baseline_named, plan_of_a
from evals.runner.at_commit.variables import as_given
from evals.runner.draws import Asking
from evals.runner.entry import Finished, carry_out
from evals.runner.planning import plan_for
from evals.runner.result import Observer, why_incomplete
from evals.runner.sweep import folder_for
from evals.runner.unit import Unit
from evals.scripting.comparing import (
    ComparisonResult,
    CorrectedScore,
    Direction,
    Outputs,
    StrPath,
    as_result,
    choices_of,
    compare_runs,
    outputs_of,
)
from evals.scripting.running import RunResult, invocation_of, raise_unless_it_ran
from evals.scripting.shown import without_our_frames
from evals.util.paths import write_text
from evals.util.quoting import command_line


class Gated(NamedTuple):
    """How a gate ended that came as far as comparing."""

    comparisons: ComparisonSet
    result: GateResult
    page: Path


class Incomplete(Exception):
    """A side gave too few replies for the gate to go on."""


@without_our_frames
def gate(
    overrides: str | Sequence[str] = (),
    *,
    against: RunResult | StrPath,
    multirun: bool = False,
    config_dir: str | Path | None = None,
    model: Callable[..., object] | str | None = None,
    environment: type | str | None = None,
    data: Any = None,
    checks: Sequence[object] | None = None,
    named_checks: Mapping[str, object] | None = None,
    metric: str | Sequence[str] | None = None,
    by: str | None = None,
    margin: float | str | Mapping[str, float | str] | None = None,
    max_unpaired: float | str | None = None,
    better: Direction | Mapping[str, Direction] | None = None,
    gate: Literal["worse", "strict", "no-worse", True] = "worse",
    max_broken: int | None = None,
    limit: int = 20,
    markdown: StrPath | None = None,
    junit: StrPath | None = None,
    page: StrPath | None = None,
) -> ComparisonResult:
    """Do what `evals gate --against REF OVERRIDES` does. The result's `check()` is the gate.

    The other arguments are those of `evals.run` and of `evals.compare`.
    """
    outputs = outputs_of(gate, limit, markdown, junit, max_broken)
    choices = choices_of(metric, by, margin, max_unpaired, better)
    invocation = invocation_of(
        overrides, multirun, config_dir, model, environment, data, checks, named_checks
    )
    name = str(against.folder if isinstance(against, RunResult) else against)
    try:
        found = run_gate(name, invocation, choices, outputs, page and str(page), Observer())
    except Incomplete as stop:
        return ComparisonResult(verdict=UNDECIDED, status="incomplete", failure=str(stop))
    result = as_result(found.comparisons, found.result, outputs.limit)
    result["page"] = str(found.page)
    return result


@as_given()
def run_gate(
    against: str,
    invocation: Invocation,
    choices: Choices,
    outputs: Outputs,
    page: StrPath | None,
    observer: Observer,
) -> Gated:
    """Run A and then B, confirm the flips, and write the page and any job's summary."""
    if invocation.mode or invocation.versus:
        raise InputError(
            "A gate takes the settings of a new run, and no rerun=, resume=, rescore= or versus=."
        )
    choices = replace(choices, confirm=True)
    # A mistake in them must show before anything is paid for.
    if {"cost", "latency", "first_token"}.intersection(choices.criteria().metrics):
        # A reply from the cache has none of those.
        invocation = replace(invocation, overrides=[*invocation.overrides, "cache=false"])
    if page and Path(page).suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{page} should end in .html.")
    for name in filter(None, [page, outputs.markdown, outputs.junit]):
        output_path(str(name), [])
    summary = outputs.markdown or os.environ.get("GITHUB_STEP_SUMMARY")
    options = ["--confirm", f"--gate={outputs.gate}", *choices.as_options()]
    options += [] if outputs.max_broken is None else [f"--max-broken={outputs.max_broken}"]
    with baseline_named(against, invocation.output_dir) as baseline:
        folders = _run_both(baseline, invocation, observer, options)
        asking = Asking(observer, lambda run: invocation.functions, made_b=True)
        named = open_runs(folders, invocation.output_dir, None)
        try:
            found = compare_runs(named, choices, outputs._replace(markdown=summary), asking)
        except KeyboardInterrupt:
            observer.note(_how_to_confirm(folders, options))
            raise
    assert not isinstance(found, CorrectedScore)
    comparisons, result = found
    assert result
    if comparisons.obstacle:
        raise Incomplete(f"B gave too few replies. {comparisons.obstacle}")
    if any(each.is_for_lack_of_requests for each in result.failures):
        observer.note(_how_to_confirm(folders, options))
    write_text(path := Path(page or Path(folders[1], "report.html")), render_page(comparisons))
    return Gated(comparisons, result, path)


def _run_both(
    baseline: Baseline, invocation: Invocation, observer: Observer, options: Sequence[str]
) -> list[str]:
    """A goes first, since it is the likelier not to run. `options` are those of the comparison."""
    of_b = plan_for(invocation)
    of_a = plan_of_a(baseline, invocation, of_b)
    observer.note(f"A is {baseline.description}, and B is the working tree.")
    a = _finished(carry_out(of_a, invocation, observer), f"At {baseline.name}")
    if a.exit_code not in (COMPLETE, GATE_FAILED):
        why = next(filter(None, map(why_incomplete, a.results)), "")
        raise Incomplete(f"A ({a.folder}) is incomplete, so B was not asked. {why}")
    if hits := sum(result.report["cache_hits"] for result in a.results if result.report):
        observer.note(f"{hits:,} of A's replies came from the cache. To ask anew, add cache=false.")
    for job in of_b.jobs:
        # Nothing tells a cache that the working tree's code has changed.
        assert job.spec
        job.spec = job.spec.model_copy(
            update={"cache": False, "label": job.spec.label or "working tree"}
        )
    paid_for = [Unit(job.spec, folder_for(job)) for job in of_a.jobs if job.spec]
    b = carry_out(of_b, invocation, observer, paid_for)
    folders = [str(a.folder), str(b.folder)]
    if b.folder and b.exit_code in (INCOMPLETE, INTERRUPTED):
        left = [result.report for result in b.results if result.exit_code != COMPLETE]
        observer.note(f"B is incomplete. {how_to_finish(b.folder, left)}")
    if b.exit_code == INTERRUPTED:
        observer.note(_how_to_confirm(folders, options))
    _finished(b, "In the working tree")
    if not all(result.report for result in b.results):
        raise Incomplete(
            f"B could not be run. {next(filter(None, map(why_incomplete, b.results)), '')}"
        )
    return folders


def _how_to_confirm(folders: Sequence[str], options: Sequence[str]) -> str:
    again = command_line(["compare", *folders, *options])
    return f"To go on with the gate, and keep what has been paid for:\n  {again}"


def _finished(finished: Finished, where: str) -> Finished:
    try:
        raise_unless_it_ran(finished)
    except InputError as error:
        raise InputError(f"{where}: {error}") from None
    return finished
