"""A run's wrong answers and errors, as JSON and as lines."""

import re
from collections.abc import Container, Iterator, Sequence

from evals import wording
from evals.analysis.formats import episodes
from evals.analysis.results import Results
from evals.analysis.summary import bounds_of, shown_metric
from evals.analysis.transcripts import Transcript, transcripts
from evals.core import InputError, JsonObject, SampleKey, closest, excerpt
from evals.store.tally import CHECK_PREFIX, INVALID, Outcome
from evals.util.paths import PACKAGE

_LIBRARY = re.compile(
    rf"[/\\](site|dist)-packages[/\\]|[/\\]python3\.\d+[/\\]|^{re.escape(str(PACKAGE))}"
)


def failures_of_check(name: str, runs: Sequence[Results]) -> list[set[SampleKey]]:
    """For each run, the samples and repeats that failed it. Some run must have the check."""
    found = list(map(_failures_by_check, runs))
    known = sorted({check for failures in found for check in failures})
    if name not in known and (name := name.removeprefix(CHECK_PREFIX)) not in known:
        listed = f" The checks are {', '.join(known[:30])}." if known else " No row has any."
        raise InputError(f"There is no check {name}.{closest(name, known) or listed}")
    return [failures.get(name, set()) for failures in found]


def _failures_by_check(run: Results) -> dict[str, set[SampleKey]]:
    found: dict[str, set[SampleKey]] = {}
    for sample in transcripts(run):
        verdicts = [(str(check["name"]), check["passed"] is False) for check in sample.checks]
        # A named check within a group has a rate, but no entry of its own.
        rates = (each for each in sample.scores.items() if each[0].startswith(CHECK_PREFIX))
        verdicts += [(name.removeprefix(CHECK_PREFIX), rate == 0) for name, rate in rates]
        for name, has_failed in verdicts:
            found.setdefault(name, set()).update([sample.key] if has_failed else [])
    return found


def wrong_lines(
    run: Results, limit: int, how_to_see_more: str, only: Container[SampleKey] | None = None
) -> Iterator[str]:
    total, rows = wrong_rows(run, limit, only)
    if only is not None and not total:
        yield "\nNo row failed that check."
    if total:
        more = f" ({how_to_see_more})" if len(rows) < total else ""
        title = "Pairs that B did not win" if run.is_versus else "Wrong answers and errors"
        title = title if only is None else "Rows that failed that check"
        yield f"\n{title}: {len(rows):,} of {total:,}{more}"
    for row in rows:
        repeat = row["repeat"]
        yield f"\n{excerpt(wording.row_name(row))}" + (f", repeat {repeat + 1}" if repeat else "")
        for name, value in row.items():
            if name in ("sample_id", "id", "repeat", "checks"):
                continue
            if name == "steps":
                yield from ("  steps", *(f"  {line}" for line in episodes.step_lines(value)))
            elif name == "state":
                yield from ("  state", *(f"    {line}" for line in episodes.state_lines(value)))
            elif name == "read" and value is None:
                yield f"  {name:9}(unread)"
            elif name == "choice":
                yield f"  {name:9}{excerpt(wording.choice(value), 300)}"
            elif name == "reason" and "checks" in row:
                yield from (f"  {'check':9}{excerpt(line, 400)}" for line in value.split("\n"))
            elif value or (name == "reply" and "error" not in row):
                yield f"  {name:9}{excerpt(value, 300) or '(empty)'}"


def wrong_rows(
    run: Results, limit: int | None, only: Container[SampleKey] | None = None
) -> tuple[int, list[JsonObject]]:
    """`only` takes the place of the wrong ones, since a row may fail a check and still pass."""
    tally = run.tally
    metric = shown_metric(run.report["primary_metric"], tally) or ""
    scores = [outcome.scores[metric] for outcome in tally.outcomes if metric in outcome.scores]
    bounds = bounds_of(metric, tally, run.report["ranges"]) or (min(scores), max(scores))
    best = bounds[0] if run.report["higher_is_better"] is False else bounds[1]

    def shortfall(outcome: Outcome) -> float:
        is_open = "unscored" in outcome.facts or outcome.facts.get("unscored_checks")
        if outcome.error or outcome.facts.get("choice") == INVALID or is_open:
            return float("inf")
        return abs(best - outcome.scores.get(metric, best))

    if only is None:
        wrong = [outcome for outcome in tally.outcomes if shortfall(outcome)]
    else:
        wrong = [each for each in (*tally.outcomes, *tally.out_of_turn) if each.key in only]
    wrong.sort(key=lambda outcome: (-shortfall(outcome), outcome.key.place))
    rows: dict[SampleKey, JsonObject] = {outcome.key: {} for outcome in wrong[:limit]}
    for sample in transcripts(run, {key.sample for key in rows}):
        if (row := rows.get(key := sample.key)) is None:
            continue
        row |= {"sample_id": key.sample_id, "repeat": key.repeat, "input": sample.question}
        row |= {"id": sample.row_id} if sample.row_id else {}
        row |= {"reply_a": sample.rival_reply} if run.is_versus else {}
        row |= {"expected": sample.expected, "reply": sample.reply}
        if "unread" in sample.outcome or sample.answer_read is not None:
            row["read"] = sample.answer_read
        if sample.reason:
            row["reason"] = sample.reason
        if sample.unmet_checks:
            row["checks"] = sample.unmet_checks
        elif (verdict := sample.judge_reply) is not None:
            row["judge"] = verdict
        if "choice" in sample.outcome:
            row["choice"] = sample.outcome["choice"]
        if sample.scores.get(metric, 0) not in (0, 1):
            row["score"] = wording.number(sample.scores[metric])
        if "error" in sample.outcome:
            row["error"] = f"{sample.outcome['error']}: {sample.outcome['message']}"
            if raised := _where_raised(sample):
                row["raised"] = raised
        if sample.has_steps:
            row["steps"] = sample.steps
        if "unfinished" in sample.outcome:
            row["ended"] = "max_user_turns"
        if (state := sample.state) is not None:
            row["state"] = state
    return len(wrong), list(rows.values())


def _where_raised(sample: Transcript) -> str | None:
    """The last frame of an error's traceback that is not in a library."""
    text = "".join(str(error.get("traceback", "")) for error in sample.data_of("error"))
    frames = re.findall(r'(?m)^ *File "(.*)", (line \d+, in .*)', text)
    own = [frame for frame in frames if not _LIBRARY.search(frame[0])]
    return ", ".join(own[-1]) if own else None
