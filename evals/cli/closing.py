"""What is printed when a run or a sweep is over."""

from pathlib import Path

from evals import wording
from evals.analysis.formats.blocks import Table
from evals.analysis.formats.run_report import how_to_finish, report_blocks
from evals.cli import terminal
from evals.core.exit_codes import BAD_INPUT, COMPLETE, GATE_FAILED, INCOMPLETE, INTERRUPTED
from evals.core.spec import REPLIES_CLASS
from evals.runner.entry import Finished
from evals.runner.result import JobResult
from evals.runner.unit import NOT_RUN
from evals.util.quoting import command_line


def show(finished: Finished, *, as_json: bool) -> None:
    results, first = finished.results, finished.results[0]
    if as_json and (finished.is_sweep or first.report):
        reports = [r.report or {"status": "incomplete", "stopped": r.problem} for r in results]
        terminal.out_json(reports if finished.is_sweep else reports[0])
    elif finished.is_sweep:
        _table(finished)
    elif first.report:
        terminal.show(report_blocks(first.report, first.folder))
    if not finished.is_sweep or len(results) == 1:
        if first.report and first.report["stopped"]:
            terminal.note(f"Stopped: {first.report['stopped']}")
        if first.problem:
            (terminal.warn if first.exit_code == COMPLETE else terminal.error)(first.problem)
    if (folder := finished.folder) and finished.exit_code in (INCOMPLETE, INTERRUPTED):
        left = [r.report for r in results if r.exit_code not in (COMPLETE, GATE_FAILED)]
        if any(result.exit_code == BAD_INPUT for result in results):
            terminal.note(
                "A resume keeps the sweep's settings. If the error is a mistyped setting, correct "
                "it and start a new sweep."
            )
        terminal.note(how_to_finish(folder, left))


def _table(finished: Finished) -> None:
    results = finished.results
    verdicts = {} if finished.exit_code == INTERRUPTED else _verdicts(results)
    metrics = {name for r in results if r.report and (name := r.report["primary_metric"])}
    priced = any(r.report and r.report["cost_usd"] for r in results)
    rows = [_row(result, verdicts.get(result.folder), len(metrics) > 1) for result in results]
    header = [
        "job",
        next(iter(metrics)) if len(metrics) == 1 else "score",
        "95% interval",
        "n",
        "verdict" if verdicts else "status",
    ]
    if priced:
        header.append("cost")
    terminal.show([Table(header, [row[: len(header)] for row in rows], prose=4)])
    if stops := [r.report["early_stop"] for r in results if r.report and "early_stop" in r.report]:
        costs = [stop["usd_saved"] for stop in stops]
        saved = wording.saving(
            sum(stop["samples_saved"] for stop in stops), None if None in costs else sum(costs)
        )
        terminal.out(f"Stopping early saved {saved}.")
    if folder := finished.sweep_folder:
        terminal.out(f"Sweep: {folder}")
        if verdicts:
            terminal.out("For the details, in the terminal or as a page:")
            for command in "compare", "report":
                terminal.out(f"  {command_line([command, str(folder)])}")


def _row(result: JobResult, verdict: str | None, names_metric: bool) -> list[str]:
    if not (report := result.report):
        return [result.label, "-", "", "", "not run" if result.problem == NOT_RUN else "failed", ""]
    name, samples = report["primary_metric"] or "", report["samples"]
    states = [verdict if report["status"] == "complete" else "incomplete"]
    states += ["early stop"] if "early_stop" in report else []
    states += [f"{samples['errors']:,} errors"] if samples["errors"] else []
    states += [f"{over:,} over a limit"] if (over := samples.get("over_limit")) else []
    if failed := report.get("must_pass", {}).get("failed"):
        states.append(wording.must_pass_count(len(failed)))
    return [
        result.label or report["model"],
        wording.number(report["metrics"].get(name)) + (f" {name}" if name and names_metric else ""),
        wording.interval(report["intervals"].get(name)),
        f"{report['n'].get(name, samples['scored']):,}",
        ", ".join(filter(None, states)) or "complete",
        wording.dollars(report["cost_usd"]),
    ]


def _verdicts(results: list[JobResult]) -> dict[Path | None, str]:
    """Each complete run against the one that it raced, or else the first of its eval."""
    from evals.analysis.comparing.comparison_set import ComparisonSet
    from evals.analysis.comparing.criteria import Criteria
    from evals.analysis.formats.sentences import fallen_parts
    from evals.analysis.results import Results, with_baselines

    complete = [r for r in results if r.report and r.report["status"] == "complete"]
    runs = [Results(result.folder, result.label) for result in complete if result.folder]
    runs = [run for run in runs if run.eval_class != REPLIES_CLASS]
    verdicts: dict[Path | None, str] = {}
    for candidate in ComparisonSet(with_baselines(runs), Criteria(), by_eval=True).candidates:
        folder = candidate.run.folder
        if pair := candidate.pair:
            change = wording.number(pair.overall[0].change.difference.mean, signed=True)
            verdicts[folder] = f"{pair.verdict} ({change})"
            if parts := fallen_parts([c for c in pair.compared if c.fell]):
                verdicts[folder] = f"worse on {parts} ({change} overall)"
            if (total := pair.overall[0]).fell:
                verdicts[folder] = f"{total.outcome} ({change})"
        elif candidate.is_baseline or candidate.obstacle:
            verdicts[folder] = "baseline" if candidate.is_baseline else "not comparable"
    return verdicts
