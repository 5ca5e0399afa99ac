"""`evals show RUN`: a run's report and its wrong answers."""

from evals.analysis import wording
from evals.analysis.results import Results
from evals.analysis.summary import bounds_of, shown_metric
from evals.analysis.transcripts import transcripts
from evals.cli import terminal
from evals.cli.arguments import Parser, named_runs
from evals.cli.summary import how_to_finish, show_report
from evals.core import JsonObject, SampleKey, excerpt
from evals.store.tally import INVALID, Outcome


def main(argv: list[str]) -> int:
    parser = Parser("evals show", "Print a run's report, its wrong answers and its errors.")
    parser.add_runs(1)
    parser.add_argument(
        "--limit", type=int, metavar="N", help="how many samples (default 10; JSON: all)"
    )
    parser.add_json()
    options = parser.parse_args(argv)
    runs = named_runs(options)
    if options.json:
        reports = [{**run.report, "wrong": _wrong(run, options.limit)[1]} for run in runs]
        terminal.out_json(reports[0] if len(runs) == 1 else reports)
        return 0
    for run in runs:
        _show(run, 10 if options.limit is None else options.limit)
    return 0


def _show(run: Results, limit: int) -> None:
    show_report(run.report, run.log if run.is_foreign else run.log.parent)
    for warning in run.report["warnings"]:
        terminal.warn(warning)
    total, rows = _wrong(run, limit)
    if total:
        terminal.out(f"\nWrong answers and errors: {len(rows):,} of {total:,} (--limit N for more)")
    for row in rows:
        repeat = row.pop("repeat")
        terminal.out(f"\n{row.pop('sample_id')}" + (f", repeat {repeat + 1}" if repeat else ""))
        for name, value in row.items():
            if name == "read" and value is None:
                terminal.out(f"  {name:9}(unread)")
            elif value or (name == "reply" and "error" not in row):
                terminal.out(f"  {name:9}{excerpt(value, 300) or '(empty)'}")
    if run.report["stopped"]:
        terminal.note(f"Stopped: {run.report['stopped']}")
    if run.report["status"] != "complete" and not run.is_foreign:
        terminal.note(how_to_finish(run.log.parent, [run.report]))
    terminal.out()


def _wrong(run: Results, limit: int | None) -> tuple[int, list[JsonObject]]:
    tally = run.tally
    metric = shown_metric(run.report["primary_metric"], tally) or ""
    scores = [outcome.scores[metric] for outcome in tally.outcomes if metric in outcome.scores]
    bounds = bounds_of(metric, tally, run.report["ranges"]) or (min(scores), max(scores))
    best = bounds[1] if run.report["higher_is_better"] else bounds[0]

    def shortfall(outcome: Outcome) -> float:
        if outcome.error or outcome.facts.get("choice") == INVALID or "unscored" in outcome.facts:
            return float("inf")
        return abs(best - outcome.scores.get(metric, best))

    wrong = [outcome for outcome in tally.outcomes if shortfall(outcome)]
    wrong.sort(key=lambda outcome: (-shortfall(outcome), outcome.key.place))
    rows: dict[SampleKey, JsonObject] = {outcome.key: {} for outcome in wrong[:limit]}
    for sample in transcripts(run, {key.sample for key in rows}):
        if (row := rows.get(key := sample.key)) is None:
            continue
        row |= {"sample_id": key.sample_id, "repeat": key.repeat, "input": sample.question}
        row |= {"expected": sample.expected, "reply": sample.reply}
        if "unread" in sample.outcome or sample.answer_read is not None:
            row["read"] = sample.answer_read
        if sample.reason:
            row["reason"] = sample.reason
        if (verdict := sample.judge_reply) is not None:
            row["judge"] = verdict
        if "choice" in sample.outcome:
            row["choice"] = sample.outcome["choice"]
        if sample.scores.get(metric, 0) not in (0, 1):
            row["score"] = wording.number(sample.scores[metric])
        if "error" in sample.outcome:
            row["error"] = f"{sample.outcome['error']}: {sample.outcome['message']}"
    return len(wrong), list(rows.values())
