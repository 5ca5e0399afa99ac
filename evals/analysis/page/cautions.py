"""What a reader must know before acting on the verdict."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from evals import wording
from evals.analysis.comparing.cautions import different_surroundings, regressed_groups
from evals.analysis.comparing.comparison_set import ComparisonSet
from evals.analysis.comparing.run_pair import RunPair
from evals.analysis.formats import findings
from evals.analysis.page.views import View
from evals.analysis.results import Results


class Notice(NamedTuple):
    """One line beside the verdict."""

    lead: str
    text: str = ""
    #: The part of the page's address that shows the samples concerned.
    link: dict[str, object] | None = None


def of_page(comparisons: ComparisonSet, views: Sequence[View]) -> Iterator[Notice]:
    for number, view in enumerate(views):
        if view.pair:
            where = f"{view.run.name}: " if views[1:] else ""
            yield from _of_pair(view.pair, where, number)
            for found in different_surroundings(view.pair):
                yield Notice(where + findings.caution(comparisons, found))
    if comparisons.criteria.labels and comparisons.run_pairs:
        yield Notice(
            "Only the verdict is corrected by people's labels.",
            "The scores and the samples below show the judge's own grades.",
        )
    for alone in comparisons.alone:
        if alone.obstacle or comparisons.run_pairs:
            yield Notice(f"{alone.run.name} is not compared.", alone.why_alone)
    yield from (Notice(f"{label} was not run.") for label in comparisons.not_run)
    shown_in = {run: n for n, view in reversed([*enumerate(views)]) for run in view.runs}
    names = {run: run.name if views[1:] else _letter(run, views[0]) for run in comparisons.runs}
    for run, who in names.items():
        yield from _of_run(run, who, shown_in.get(run, 0))
    for run, who in names.items():
        for note in [
            *wording.limits(run.report),
            *wording.near_misses(run.report),
            *run.report["warnings"],
        ]:
            if not note.startswith(wording.UNREAD_WARNING):
                yield Notice(f"{who}:" if comparisons.runs[1:] else "", note)
    disclaimers = dict.fromkeys(run.report.get("disclaimer") for run in comparisons.runs)
    yield from (Notice("Disclaimer:", text) for text in disclaimers if text)


def _letter(run: Results, view: View) -> str:
    return "The run" if not view.runs[1:] else "B" if run is view.run else "A"


def _of_pair(pair: RunPair, where: str, view: int) -> Iterator[Notice]:
    if failed := pair.must_pass_failures:
        yield Notice(where + wording.must_pass_failures(failed))
    for found in regressed_groups(pair):
        lead, text = findings.regressed_group(found)
        yield Notice(where + lead, text, {"view": view, "group": found.comparison.group})


def _of_run(run: Results, who: str, view: int) -> Iterator[Notice]:
    report, samples = run.report, run.report["samples"]
    if report["status"] != "complete":
        scored = f"{wording.number(samples['scored'])} of {wording.number(samples['planned'])}"
        yield Notice(f"{who} is incomplete:", f"{scored} scored. {report['stopped'] or ''}")
    if samples["errors"]:
        kinds = ", ".join(f"{error['count']:,} {kind}" for kind, error in report["errors"].items())
        said = f"which are left out of its scores: {kinds}."
        if "worst_case" in report:
            said += f" {wording.at_worst(report)}"
        yield Notice(f"{who} has errors,", said, {"view": view, "filter": "errors"})
    if count := samples["truncated"]:
        yield Notice(
            f"{who} reached the token limit",
            f"in {count:,} of its samples.",
            {"view": view, "filter": "truncated"},
        )
    if count := samples.get("unread", 0):
        yield Notice(
            f"{who} has unread replies:",
            f"in {count:,} of its samples no answer was found, so they count as wrong.",
            {"view": view, "filter": "unread"},
        )
