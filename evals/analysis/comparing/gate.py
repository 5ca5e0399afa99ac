"""Whether a comparison set should fail a build."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from evals import wording
from evals.analysis.comparing.comparison import UNDECIDED, WORSE, Change, Comparison
from evals.analysis.comparing.comparison_set import ComparisonSet, Location, SystemPair
from evals.analysis.comparing.corrected import FEWEST_TO_TRUST, Corrected
from evals.analysis.comparing.lineup import Candidate
from evals.analysis.comparing.metrics import Metric
from evals.analysis.comparing.run_pair import RunPair
from evals.analysis.formats import sentences
from evals.analysis.stats.intervals import Z, allowing_for_unseen
from evals.analysis.stats.paired import MCNEMAR, samples_to_detect
from evals.analysis.stats.ppi import PPI
from evals.analysis.stats.sequential import BETTING
from evals.wording import Quote

INCOMPLETE, FAILED = 1, 3
STRICT, NO_WORSE = "strict", "no-worse"
_MOST_UNSEEN = 0.5


class Objection(NamedTuple):
    """One reason why a gate fails."""

    exit_code: int
    reason: str
    #: None if it is about the comparison set as a whole.
    pair: RunPair | None = None
    #: About how many pairs would let `no-worse` pass.
    samples_needed: int | None = None


@dataclass
class Gate:
    """Fails if B is worse; `strict` also if that is undecided; `no-worse` goes by the margin."""

    kind: str = WORSE

    def objections(self, comparisons: ComparisonSet, quote: Quote = str) -> list[Objection]:
        """The first has the exit code. An incomplete comparison set's statistics are not judged."""
        found = []
        if unfinished := ", ".join(map(quote, comparisons.unfinished)):
            is_ours = any(
                not r.tool and (comparisons.not_run or not r.is_complete) for r in comparisons.runs
            )
            cure = " Finish it with resume=." if is_ours else ""
            found.append(Objection(INCOMPLETE, f"{unfinished} is incomplete.{cure}"))
        for systems in comparisons.system_pairs:
            for pair in systems.run_pairs:
                if failed := pair.must_pass_failures:
                    where = sentences.place(comparisons, Location(systems, pair), quote)
                    reason = _at(where, wording.must_pass_failures(failed, quote))
                    found.append(Objection(FAILED, reason, pair))
            if not unfinished:
                found += self._to_the_scores(comparisons, systems, quote)
        if not unfinished:
            found += [Objection(FAILED, left_alone(each, quote)) for each in comparisons.alone]
        return found

    def assurance(self, comparisons: ComparisonSet, quote: Quote = str) -> str | None:
        """For a gate that passes though a total is undecided: the loss that it may have missed."""
        undecided = [
            (losses(c.metric, change)[1], c.metric, Location(systems, pair))
            for systems in comparisons.system_pairs
            for pair in systems.run_pairs
            for c in pair.overall
            for change in filter(None, (c.change, c.worst_case))
            if c.verdict_on(change) == UNDECIDED
        ]
        if not any(loss > 0 for loss, _, _ in undecided):
            return None
        loss, metric, place = max(undecided, key=lambda each: each[0] / (each[1].span or 1))
        where = sentences.place(comparisons, place, quote)
        return (
            f"The samples leave room for doubt, so it could have missed a loss of up to "
            f"{sentences.value(metric, loss)} in {quote(metric.name)}"
            + (f" ({where})." if where else ".")
        )

    def _to_the_scores(
        self, comparisons: ComparisonSet, systems: SystemPair, quote: Quote
    ) -> Iterator[Objection]:
        # Where each eval is within its margin, so is their mean.
        if (
            systems.mean_of_evals
            and systems.mean_of_evals.verdict == WORSE
            and self.kind != NO_WORSE
        ):
            where = sentences.place(comparisons, Location(systems), quote)
            yield Objection(FAILED, _at(where, "the verdict is worse."))
        for pair in systems.run_pairs:
            for c in pair.overall + pair.parts:
                if problem := self._problem(c, quote) or self._unrefuted(comparisons, pair, quote):
                    where = sentences.place(comparisons, Location(systems, pair, c), quote)
                    yield Objection(FAILED, _at(where, problem[0]), pair, problem[1])
            where = sentences.place(comparisons, Location(systems, pair), quote)
            if pair.has_two_judges:
                reason = "A and B had different judges. Give both one, with rescore= and judge=."
                yield Objection(FAILED, _at(where, reason), pair)
            if short := pair.groups_cut_short:
                reason = (
                    f"B stopped before {quote(f'{pair.group_field}={short[0]}')} had enough "
                    "rows to show a loss. Resume it with until=null."
                )
                yield Objection(FAILED, _at(where, reason), pair)

    def _problem(self, c: Comparison, quote: Quote) -> tuple[str, int | None] | None:
        needs_proof = self.kind != WORSE and not c.is_part
        if needs_proof and (share := c.too_many_unpaired) and not self._is_a_loss(c, c.change):
            return (
                f"{share:.0%} of the samples could not be paired, and --max-unpaired allows only "
                f"{c.max_unpaired:.0%}.",
                None,
            )
        if needs_proof and c.has_erratic_judge and c.verdict == UNDECIDED:
            return "the judge contradicts itself too often to show that B is as good.", None
        for change in filter(None, (c.change if c.paired else None, c.worst_case)):
            lead = f"{sentences.AT_WORST}, " if change is c.worst_case else ""
            verdict = c.verdict_on(change)
            if self.kind == NO_WORSE:
                if self._is_a_loss(c, change) or (needs_proof and may_lose(c.metric, change)):
                    reason, needed = _why_not_ruled_out(c.metric, change)
                    return lead + reason, needed
            elif verdict != WORSE and change.is_worse_on_these_rows:
                return f"{lead}B is worse on these rows.", None
            elif verdict == WORSE or (needs_proof and verdict == UNDECIDED):
                return f"{lead}{'B' if lead else 'the verdict'} is {verdict}.", None
        lack = None if c.is_part else _too_little_evidence(c, quote)
        return (lack, None) if lack else None

    def _is_a_loss(self, c: Comparison, change: Change) -> bool:
        return c.fell_in(change) and (self.kind != NO_WORSE or may_lose(c.metric, change))

    def _unrefuted(
        self, comparisons: ComparisonSet, pair: RunPair, quote: Quote
    ) -> tuple[str, None] | None:
        """A loss that the judge finds stands until enough labels show that the judge is wrong."""
        if not isinstance(method := pair.method, Corrected):
            return None
        judged = comparisons.by_the_judge.run_pairs[comparisons.run_pairs.index(pair)]
        fallen = [c for c in judged.compared if self._is_a_loss(c, c.change)]
        if not fallen:
            return None
        metric, change = pair.overall[0].metric, pair.overall[0].change
        found = method.correct(change.places, change.before, change.after, metric.bounds)
        lead = "the judge finds B worse"
        if fallen[0].is_part:
            lead += f" on {quote(fallen[0].group or fallen[0].metric.name)}"
        if (labels := found.ppi.labels) < (needed := min(FEWEST_TO_TRUST, found.open_to_labels)):
            return f"{lead}. To overrule it takes {needed} labels, and there are {labels}.", None
        if losses(metric, change)[1] >= -metric.sign * found.judge.mean:
            return f"{lead}, and the labels do not show that it is wrong.", None
        return None


def _too_little_evidence(c: Comparison, quote: Quote) -> str | None:
    if c.all_fail:
        return "every sample has the worst score in both runs, so no loss could show."
    if c.unseen > max(_MOST_UNSEEN, c.max_unpaired):
        lacked = f"{quote(c.metric.name)} for {c.unseen:.0%} of the samples"
        return f"too little evidence: B has no {lacked}."
    return None


def _at(where: str, reason: str) -> str:
    return f"{where}: {reason}" if where else reason


def left_alone(candidate: Candidate, quote: Quote = str) -> str:
    run_id, reason = quote(candidate.run.run_id), quote(candidate.why_alone)
    return f"{run_id} has no run to be compared with. {reason}"


def losses(metric: Metric, change: Change) -> tuple[float, float]:
    """The smallest and the largest loss that the samples leave possible."""
    difference = change.difference
    ends = [*difference.interval]
    if metric.is_bounded and not difference.test.startswith((MCNEMAR, BETTING, PPI)):
        # Many small differences give a short t interval, which hides rare large ones.
        ends += allowing_for_unseen(difference.mean, difference.units, (-metric.span, metric.span))
    losses = [-metric.sign * end for end in ends]
    return min(losses), max(losses)


def may_lose(metric: Metric, change: Change) -> bool:
    return losses(metric, change)[1] > metric.margin + 1e-12


def _why_not_ruled_out(metric: Metric, change: Change) -> tuple[str, int | None]:
    least, most = losses(metric, change)
    loss, margin = -metric.sign * change.difference.mean, metric.margin
    seen, largest, allowed = (sentences.value(metric, each) for each in (loss, most, margin))
    if least > margin or (loss >= margin and least > 0):
        return f"B loses {seen}, and the margin is {allowed}.", None
    possible = f"B may lose up to {largest}, and the margin is {allowed}."
    # Where the loss so far is past the margin, only a B that is as good as A can still pass.
    if not (room := margin - loss if loss < margin else margin):
        return possible, None
    paired, difference = len(change.places), change.difference
    needed = max(samples_to_detect(room, difference.variance), math.ceil(paired * 1.25))
    if metric.is_bounded:
        needed = max(needed, math.ceil(Z**2 * (metric.span / room - 1) * paired / difference.units))
    unless = f" B has lost {seen} so far; if that is chance," if loss >= margin else ""
    return (
        f"too few samples: {possible}{unless} {'about' if unless else 'About'} {needed:,} "
        f"samples are needed, and there are {paired:,}.",
        needed,
    )
