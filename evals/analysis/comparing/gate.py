"""Whether a suite should fail a build."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from evals.analysis import wording
from evals.analysis.comparing.comparison import UNDECIDED, WORSE, Change, Comparison
from evals.analysis.comparing.lineup import Contender
from evals.analysis.comparing.matchup import Matchup
from evals.analysis.comparing.metrics import Metric
from evals.analysis.comparing.suite import Contest, Finding, Suite
from evals.analysis.formats import sentences
from evals.analysis.stats.intervals import Z, allowing_for_unseen
from evals.analysis.stats.paired import MCNEMAR, samples_to_detect
from evals.analysis.stats.powered import POWERED
from evals.analysis.stats.sequential import BETTING
from evals.analysis.wording import Quote

INCOMPLETE, FAILED = 1, 3
STRICT, NO_WORSE = "strict", "no-worse"


class Objection(NamedTuple):
    """One reason why a gate fails."""

    exit_code: int
    reason: str
    #: None if it is about the suite as a whole.
    matchup: Matchup | None = None
    #: About how many pairs would let `no-worse` pass.
    samples_needed: int | None = None


@dataclass
class Gate:
    """Fails if B is worse; `strict` also if that is undecided; `no-worse` goes by the margin."""

    kind: str = WORSE

    def objections(self, suite: Suite, quote: Quote = str) -> list[Objection]:
        """The first has the exit code. An incomplete suite's statistics are not judged."""
        found = []
        if unfinished := ", ".join(map(quote, suite.unfinished)):
            is_ours = suite.not_run or any(not (r.is_complete or r.tool) for r in suite.runs)
            cure = " Finish it with resume=." if is_ours else ""
            found.append(Objection(INCOMPLETE, f"{unfinished} is incomplete.{cure}"))
        for contest in suite.contests:
            for matchup in contest.matchups:
                if failed := matchup.must_pass_failures:
                    where = sentences.place(suite, Finding(contest, matchup), quote)
                    reason = _at(where, wording.must_pass_failures(failed, quote))
                    found.append(Objection(FAILED, reason, matchup))
            if not unfinished:
                found += self._to_the_scores(suite, contest, quote)
        if not unfinished:
            found += [Objection(FAILED, left_alone(each, quote)) for each in suite.alone]
        return found

    def _to_the_scores(self, suite: Suite, contest: Contest, quote: Quote) -> Iterator[Objection]:
        # Where each eval is within its margin, so is their mean.
        if contest.overall and contest.overall.verdict == WORSE and self.kind != NO_WORSE:
            where = sentences.place(suite, Finding(contest), quote)
            yield Objection(FAILED, _at(where, "the verdict is worse."))
        for matchup in contest.matchups:
            for c in matchup.counted:
                if problem := self._problem(c):
                    where = sentences.place(suite, Finding(contest, matchup, c), quote)
                    yield Objection(FAILED, _at(where, problem[0]), matchup, problem[1])

    def _problem(self, c: Comparison) -> tuple[str, int | None] | None:
        needs_proof = self.kind != WORSE and c.group is None
        if needs_proof and (share := c.too_many_unpaired) and not self._is_a_loss(c, c.change):
            return (
                f"{share:.0%} of the samples could not be paired, and --max-unpaired allows only "
                f"{c.max_unpaired:.0%}.",
                None,
            )
        if needs_proof and c.has_erratic_judge and c.verdict == UNDECIDED:
            return "the judge contradicts itself too often to show that B is as good.", None
        for change in filter(None, (c.change, c.worst_case)):
            lead = "" if change is c.change else f"with its {c.failures} as the worst score, "
            verdict = c.verdict_on(change)
            if self.kind == NO_WORSE:
                if self._is_a_loss(c, change) or (needs_proof and may_lose(c.metric, change)):
                    reason, needed = _why_not_ruled_out(c.metric, change)
                    return lead + reason, needed
            elif verdict == WORSE or (needs_proof and verdict == UNDECIDED):
                return f"{lead}{'B' if lead else 'the verdict'} is {verdict}.", None
        return None

    def _is_a_loss(self, c: Comparison, change: Change) -> bool:
        is_worse = c.verdict_on(change) == WORSE
        return is_worse and (self.kind != NO_WORSE or may_lose(c.metric, change))


def _at(where: str, reason: str) -> str:
    return f"{where}: {reason}" if where else reason


def left_alone(contender: Contender, quote: Quote = str) -> str:
    run_id, reason = quote(contender.run.run_id), quote(contender.why_alone)
    return f"{run_id} has no run to be compared with. {reason}"


def losses(metric: Metric, change: Change) -> tuple[float, float]:
    """The smallest and the largest loss that the samples leave possible."""
    difference = change.difference
    ends = [*difference.interval]
    if metric.is_bounded and not difference.test.startswith((MCNEMAR, BETTING, POWERED)):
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
