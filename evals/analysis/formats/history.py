"""A history in words, for the terminal and the page."""

from collections.abc import Iterator

from evals import wording
from evals.analysis.comparing.falls import Fall, Measured
from evals.analysis.comparing.history import History, LeftOut, Trend
from evals.analysis.comparing.timeline import MOST_POOLED, Point, settings_of
from evals.analysis.formats.blocks import Block, Table
from evals.core import excerpt
from evals.core.differences import differences

_LEFT_OUT = {
    LeftOut.DAMAGED: "damaged",
    LeftOut.DRAW: "asked only a few rows again",
    LeftOut.RESCORE: "rescored",
    LeftOut.VERSUS: "of versus",
    LeftOut.INCOMPLETE: "incomplete",
    LeftOut.EARLY_STOP: "stopped early",
    LeftOut.NO_SCORE: "without the score",
    LeftOut.SURPLUS: f"older than the last {MOST_POOLED} of one commit",
}
_FALLS_PRINTED, _NAMED = 3, 4


def headline(history: History) -> str:
    trends = history.trends
    if not any(c.tests for each in trends for c in (each.course, *each.inner_courses.values())):
        return "No two runs of one system can be compared yet."
    if not (fallen := [trend for trend in trends if trend.falls]):
        return "Nothing fell by more than chance explains."
    falls = wording.counted(sum(len(trend.falls) for trend in fallen), "fall")
    return f"{falls}, in {len(fallen):,} of {len(trends):,} lines." if trends[1:] else f"{falls}."


def coverage(history: History) -> str:
    counts = ", ".join(f"{count:,} {_LEFT_OUT[why]}" for why, count in history.left_out.items())
    return f"From {wording.counted(history.runs, 'run')}." + (counts and f" Left out: {counts}.")


def name_of(point: Point) -> str:
    return point.commit or point.runs[0].run_id


def on_fall(point: Point, fall: Fall) -> str:
    """`point` is where it is marked."""
    if fall.at is not point:
        ends = f"from the run {fall.since.runs[0].run_id} to {fall.at.runs[0].run_id}"
        when = f"within {name_of(point)}, {ends}"
    elif fall.steps > 1:
        when = f"over the {fall.steps} steps from {name_of(fall.since)} to {name_of(point)}"
    else:
        when = f"from {name_of(fall.since)} to {name_of(point)}"
    first, *others = fall.losses
    before, after = map(wording.number, first.means)
    also = f" So did {_some(list(map(_subject, others)))}." if others else ""
    changed = list(differences(settings_of(fall.since.runs[0]), settings_of(fall.at.runs[0])))
    return (
        f"{_subject(first)} got worse {when}: {before} -> {after}, with {first.broken:,} broken "
        f"and {first.fixed:,} fixed of {wording.counted(first.paired, 'paired row')} "
        f"({wording.p_value(fall.p_value)}).{also}"
    ) + (f" Changed: {_some(changed)}." if changed else "")


def _subject(loss: Measured) -> str:
    return excerpt(loss.metric, 60) + (f" in {excerpt(loss.group, 60)}" if loss.group else "")


def _some(names: list[str]) -> str:
    more = f" and {len(names) - _NAMED:,} more" if names[_NAMED:] else ""
    return ", ".join(names[:_NAMED]) + more


def on_gaps(trend: Trend) -> Iterator[str]:
    """Where a fall could not have been seen."""
    if obstacles := trend.course.obstacles:
        yield (
            f"Not compared with the point before: {_some(list(map(name_of, obstacles)))}. "
            f"{next(iter(obstacles.values()))}"
        )
    if counts := [f"{n:,} at {name_of(point)}" for point, n in trend.course.unpaired.items() if n]:
        yield f"Rows that were new, edited or unscored, and so not compared: {_some(counts)}."


def history_blocks(history: History) -> Iterator[Block]:
    yield f"{headline(history)} {coverage(history)}"
    if history.trends:
        header = ["eval", "system", "points", "first", "latest", "falls", "flaky", "never pass"]
        yield from ("", Table(header, list(map(summary_of, history.trends)), 2))
    for trend in history.trends:
        lines = [on_fall(*each) for each in trend.falls[-_FALLS_PRINTED:]]
        if earlier := len(trend.falls) - len(lines):
            lines.append(f"The page has {wording.counted(earlier, 'earlier fall')}.")
        if lines := [*lines, *on_gaps(trend)]:
            yield from (f"\n{trend.task}, {trend.system}", *(f"  {line}" for line in lines))
    yield ""


def summary_of(trend: Trend) -> list[str]:
    first, latest = (trend.score(trend.line[end]).value for end in (0, -1))
    counts = len(trend.falls), len(trend.flaky), len(trend.never_pass)
    figures = map(wording.number, (len(trend.points), first, latest, *counts))
    return [trend.task, trend.system, *figures]
