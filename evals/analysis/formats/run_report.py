"""A run's report, as lines and tables."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from evals import wording
from evals.analysis.formats.blocks import Block, Table
from evals.core import Estimates, Report
from evals.store.folder import SWEEPS
from evals.util.quoting import command_line

_COUNTED = {
    "truncated": "cut short by the token limit",
    "over_limit": "over a limit",
    "unread": "unread",
    "timed_out": "whose code ran out of time",
    "unfinished": "whose simulated user had not ended at eval.args.max_user_turns",
    "unscored": "unscored",
    "no_verdict": "unscored",
    "matches_disagree": "with matches that disagree",
    "asked_again": "for which the judge was asked again",
}
#: These kinds of error always come from a check, which a resume would give the same reply.
_GRADING_ERRORS = ("missing_field", "bad_check", "slow_pattern")


def report_blocks(report: Report, folder: Path | None) -> Iterator[Block]:
    early = ", from an early stop" if "early_stop" in report else ""
    yield f"{report['eval']} on {report['model']}: {report['status']}{early}"
    if metrics := report["metrics"]:
        names = sorted(metrics, key=lambda name: name != report["primary_metric"])
        shown = [name for name in names if name != "loose_passes" or metrics[name]]
        yield Table(
            ["metric", "value", "95% interval", "n"], [_row(name, report, name) for name in shown]
        )
    for name, value in report.get("other_results", {}).items():
        yield f"{name}: {value}"
    primary = report["primary_metric"] or ""
    if groups := {
        name: g for name, g in report.get("groups", {}).items() if primary in g["metrics"]
    }:
        yield ""
        yield Table(
            ["group", primary, "95% interval", "n"],
            [_row(name, g, primary) for name, g in groups.items()],
        )
    if confusion := report.get("confusion"):
        yield ""
        choices = next(iter(confusion.values()))
        yield Table(
            ["label \\ judge", *map(wording.choice, choices)],
            [[label, *map(str, row.values())] for label, row in confusion.items()],
        )
    yield from (*wording.own_verdict(report), *wording.early_stop(report), *_remarks(report))
    yield f"Run: {folder or report['run_id']}"


def _row(title: str, part: Estimates, metric: str) -> list[str]:
    if metric not in part["n"]:
        return [title, wording.number(part["metrics"][metric]), "", ""]
    value = wording.number(part["metrics"][metric])
    return [title, value, wording.interval(part["intervals"][metric]), f"{part['n'][metric]:,}"]


def _remarks(report: Report) -> list[str]:
    samples = report["samples"]
    counts = [
        f"{samples['scored']:,} of {samples['planned']:,} scored",
        f"{samples['errors']:,} errors",
    ]
    counts += [
        f"{samples[name]:,} {words}" for name, words in _COUNTED.items() if samples.get(name)
    ]
    lines = [f"Samples: {', '.join(counts)}."]
    lines += [f"  {e['count']:,} {kind}: {e['example']}" for kind, e in report["errors"].items()]
    if "worst_case" in report:
        left_out = f"{wording.not_scored(report).capitalize()} are left out of the scores."
        lines.append(f"{left_out} {wording.at_worst(report)}")
    if marked := report.get("must_pass"):
        all_passed = f"{wording.counted(marked['rows'], 'must_pass row')} passed."
        lines.append(wording.must_pass_failures(f) if (f := marked["failed"]) else all_passed)
    if loose := report["metrics"].get("loose_passes"):
        lines.append(f"{loose:,} passed only loosely; eval.args.strict=true would fail them.")
    lines += wording.limits(report) + wording.near_misses(report)
    if invalid := report["metrics"].get("counts/__invalid__"):
        lines.append(f"`evals show` has the judge's replies for the {invalid:,} unscored.")
    for role, spent in report["roles"].items():
        usage = spent["usage"]
        parts = [f"{spent['calls']:,} calls"]
        parts += [
            f"{spent[key]:,} {key.replace('_', ' ')}"
            for key in ("retries", "cache_hits")
            if spent[key]
        ]
        if usage["total_tokens"] is not None:
            parts.append(
                f"{usage['prompt_tokens'] or 0:,} + {usage['completion_tokens'] or 0:,} tokens"
            )
        if first := spent.get("first_token_seconds"):
            parts.append(f"median {first['median']:.2f} s to the first token")
        parts.append(f"cost {wording.dollars(spent['cost_usd'])}")
        if lost := spent.get("attempts_of_unknown_cost"):
            parts.append(f"and {wording.counted(lost, 'attempt')} of unknown cost")
        lines.append(f"{role.capitalize()}: {', '.join(parts)}.")
    return lines + [f"Disclaimer: {text}" for text in filter(None, [report.get("disclaimer")])]


def how_to_finish(folder: Path, reports: Sequence[Report | None]) -> str:
    """`reports` are those of the jobs in `folder` that are incomplete; None for one with none."""
    if reports and all(report and _failed_in_grading(report) for report in reports):
        return "A resume would fail on the same saved replies. The errors above say what to change."
    needs = [report.get("resume_with", []) if report else [] for report in reports]
    if needs and all(each is None for each in needs):
        return "A resume would stop in the same way."
    overrides = dict.fromkeys(override for each in needs for override in each or ())
    stuck = [report for report in reports if report and _lacks_only_replies(report)]
    if not stuck or len(stuck) < len(reports):
        return f"To finish it:\n  {command_line([f'resume={folder}', *overrides])}"
    runs = folder.parent.parent if folder.parent.name == SWEEPS else None
    lines = (command_line([f"rerun={runs / r['run_id'] if runs else folder}"]) for r in stuck)
    return (
        "A resume would find the same replies missing. Ask again in a new run; for recorded "
        "replies, first fill in the rows and add allow_changed_data=true:\n  " + "\n  ".join(lines)
    )


def _failed_in_grading(report: Report) -> bool:
    errors = report["errors"]
    return bool(errors) and all(
        kind in _GRADING_ERRORS or error.get("needs_rescore") for kind, error in errors.items()
    )


def _lacks_only_replies(report: Report) -> bool:
    return not report["stopped"] and report["errors"].keys() == {"no_saved_reply"}
