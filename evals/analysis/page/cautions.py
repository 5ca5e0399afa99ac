"""What a reader must know before acting on the verdict."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from evals import wording
from evals.analysis.comparing.cautions import (
    different_surroundings,
    doubtful_leads,
    regressed_groups,
)
from evals.analysis.comparing.comparison_set import ComparisonSet
from evals.analysis.comparing.run_pair import RunPair
from evals.analysis.comparing.standings import Standings
from evals.analysis.comparing.versus import is_erratic
from evals.analysis.formats import findings
from evals.analysis.page.views import View
from evals.analysis.results import Results

# A run's warnings that the page gives itself, with a link. Older reports have the last two forms.
_GIVEN_ANYWAY = re.compile(
    rf"{wording.UNREAD_WARNING}|{wording.UNSCORED_WARNING}|{wording.ERRATIC_WARNING}"
    r"|\d+ of the judge's \d+ verdicts|.* could not score [\d,]+ of "
)
# Those of the data file with which a warning starts, which tell a reader nothing.
_FOLDERS = re.compile(r"^/[^:,]*/(?=[^/:,]+[:,] )")
_MOST_NAMES = 3

#: What follows a run's name, the rest of the sentence, and the filter for its samples.
_Note = tuple[str, str, str | None]


class Notice(NamedTuple):
    """One line beside the verdict."""

    lead: str
    text: str = ""
    #: The part of the page's address that shows the samples concerned.
    link: Mapping[str, object] | None = None


def of_page(
    comparisons: ComparisonSet, views: Sequence[View], opening: int, standings: Standings | None
) -> Iterator[Notice]:
    """Those on the view that the page opens on come before those on the others."""
    numbered = sorted(enumerate(views), key=lambda each: each[0] != opening)
    for doubt in doubtful_leads(comparisons, standings)[:1] if standings else ():
        yield Notice(*findings.doubtful_lead(doubt))
    for number, view in numbered:
        if view.pair:
            where = f"{view.run.name}: " if views[1:] else ""
            yield from _of_pair(view.pair, where, number)
            for found in different_surroundings(view.pair):
                yield Notice(where + findings.caution(comparisons, found))
    if comparisons.confirmation and not comparisons.is_confirmed:
        yield Notice("The confirmation is not finished,", "so rows shown as broken may be flaky.")
    if comparisons.criteria.labels and comparisons.run_pairs:
        yield Notice(
            "Only the verdict is corrected by people's labels.",
            "The scores and the samples below show the judge's own grades.",
        )
    for alone in comparisons.alone:
        if alone.obstacle or comparisons.run_pairs:
            yield Notice(f"{alone.run.name} is not compared.", alone.why_alone)
    yield from (Notice(f"{label} was not run.") for label in comparisons.not_run)
    shown_in = {run: number for number, view in reversed(numbered) for run in view.runs}
    runs_with: dict[_Note, list[Results]] = {}
    for notes in _of_run, _warnings:
        for run in comparisons.runs:
            for note in dict.fromkeys(notes(run)):
                runs_with.setdefault(note, []).append(run)
    for (verb, text, tag), runs in runs_with.items():
        who = _who(runs, comparisons, views)
        lead = f"{who} {verb}" if verb else f"{who}:" if comparisons.runs[1:] else ""
        places = [shown_in.get(run, 0) for run in runs]
        link = {"view": opening if opening in places else places[0], "filter": tag}
        yield Notice(lead, text, link if tag else None)
    disclaimers = dict.fromkeys(run.report.get("disclaimer") for run in comparisons.runs)
    yield from (Notice("Disclaimer:", text) for text in disclaimers if text)


def _who(runs: Sequence[Results], comparisons: ComparisonSet, views: Sequence[View]) -> str:
    if runs[1:] and len(runs) == len(comparisons.runs):
        return "Each run"
    if runs[1:]:
        task = comparisons.task_of[runs[0]]
        if {*runs} == {run for run, name in comparisons.task_of.items() if name == task}:
            return f"Each run of {task}"
        names = "; ".join(run.name for run in runs)
        return f"Each of {len(runs):,} runs" if runs[_MOST_NAMES:] else f"Each of {names}"
    if views[1:]:
        return runs[0].name
    return "The run" if not views[0].runs[1:] else "B" if runs[0] is views[0].run else "A"


def _of_pair(pair: RunPair, where: str, view: int) -> Iterator[Notice]:
    if failed := pair.must_pass_failures:
        yield Notice(where + wording.must_pass_failures(failed))
    for found in regressed_groups(pair):
        lead, text = findings.regressed_group(found)
        yield Notice(where + lead, text, {"view": view, "group": found.comparison.group})
    if broken := pair.confirmed_breaks:
        text = f"and B failed {'them' if len(broken) > 1 else 'it'} in fresh draws too."
        if others := len(broken.difference(pair.with_flips.broken)):
            text += f" That includes {others:,} broken only on another check or metric."
        lead = f"{wording.counted(len(broken), 'row')} broke,"
        yield Notice(where + lead, text, {"view": view, "filter": "broken"})


def _of_run(run: Results) -> Iterator[_Note]:
    report, samples = run.report, run.report["samples"]
    if report["status"] != "complete":
        scored = f"{wording.number(samples['scored'])} of {wording.number(samples['planned'])}"
        yield "is incomplete:", f"{scored} scored. {report['stopped'] or ''}", None
    if samples["errors"]:
        kinds = ", ".join(f"{error['count']:,} {kind}" for kind, error in report["errors"].items())
        said = f"which are left out of its scores: {kinds}."
        if "worst_case" in report:
            said += f" {wording.at_worst(report)}"
        yield "has errors,", said, "errors"
    if count := samples["truncated"]:
        yield "reached the token limit", f"in {count:,} of its samples.", "truncated"
    if count := samples.get("unread", 0):
        said = f"in {count:,} of its samples no answer was found, so they count as wrong."
        yield "has unread replies:", said, "unread"
    lines = [line.removeprefix(wording.UNSCORED_WARNING) for line in wording.unscored(run.tally)]
    if not lines and (count := samples.get("unscored", 0)):  # Another tool graded them.
        lines.append(f"{count:,}, which are left out of its scores.")
    yield from (("has unscored samples:", line.strip(), "invalid") for line in lines)


def _warnings(run: Results) -> Iterator[_Note]:
    report = run.report
    if run.is_versus and is_erratic(run.tally):
        yield "", wording.erratic_judge(run.tally), "contradicted"
    for text in *wording.limits(report), *wording.near_misses(report), *report["warnings"]:
        if not _GIVEN_ANYWAY.match(text):
            yield "", _FOLDERS.sub("", text), None
