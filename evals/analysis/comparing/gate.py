"""Whether a set of comparisons should fail a build."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from evals.analysis.comparing import findings
from evals.analysis.comparing.change import Change
from evals.analysis.comparing.comparison import UNDECIDED, WORSE, WORSE_HERE, Comparison
from evals.analysis.comparing.comparison_set import ComparisonSet, Location, SystemPair
from evals.analysis.comparing.corrected import FEWEST_TO_TRUST
from evals.analysis.comparing.findings import GateFailure, PossibleLoss, Reason
from evals.analysis.comparing.metrics import Metric
from evals.analysis.comparing.run_pair import RunPair
from evals.analysis.stats.intervals import Z
from evals.analysis.stats.paired import samples_to_detect
from evals.core.exit_codes import COMPLETE, GATE_FAILED, INCOMPLETE

STRICT, NO_WORSE = "strict", "no-worse"
GATES = (WORSE, STRICT, NO_WORSE)
_MOST_UNSEEN = 0.5


@dataclass
class GateResult:
    kind: str
    failures: list[GateFailure]
    #: Only for a gate that passes though a total is undecided.
    possible_loss: PossibleLoss | None

    @property
    def exit_code(self) -> int:
        if any(each.is_for_lack_of_requests for each in self.failures):
            return INCOMPLETE
        return GATE_FAILED if self.failures else COMPLETE

    @property
    def samples_needed(self) -> int | None:
        """About how many pairs would let `no-worse` pass."""
        reasons = (each.reason for each in self.failures)
        needs = (r.samples_needed for r in reasons if isinstance(r, findings.LossNotRuledOut))
        return max(filter(None, needs), default=None)

    def failures_of(self, pair: RunPair | None) -> list[GateFailure]:
        """With None, those that belong to no one pair of runs."""
        return [each for each in self.failures if (each.location and each.location.pair) is pair]


@dataclass
class Gate:
    """Fails if B is worse; `strict` also if that is undecided; `no-worse` goes by the margin."""

    kind: str = WORSE
    #: It also fails if more rows than this are confirmed as broken, whatever was fixed.
    max_broken: int | None = None

    def decide(self, comparisons: ComparisonSet) -> GateResult:
        failures = list(self._failures(comparisons))
        return GateResult(self.kind, failures, None if failures else _possible_loss(comparisons))

    def _failures(self, comparisons: ComparisonSet) -> Iterator[GateFailure]:
        """While a run is incomplete, no statistics are judged."""
        if unfinished := comparisons.unfinished:
            ours = (run for run in comparisons.runs if not run.tool)
            can_resume = any(comparisons.not_run or not run.is_complete for run in ours)
            yield GateFailure(findings.Unfinished(unfinished, can_resume))
        for systems in comparisons.system_pairs:
            for pair in systems.run_pairs:
                if failed := pair.must_pass_failures:
                    yield GateFailure(findings.MustPassFailed(failed), Location(systems, pair))
            if not unfinished:
                yield from self._of_scores(comparisons, systems)
                yield from self._of_flips(comparisons, systems)
        if not unfinished:
            yield from (GateFailure(findings.NotCompared(each)) for each in comparisons.alone)

    def _of_scores(self, comparisons: ComparisonSet, systems: SystemPair) -> Iterator[GateFailure]:
        # Where each eval is within its margin, so is their mean.
        if (mean := systems.mean_of_evals) and mean.verdict == WORSE and self.kind != NO_WORSE:
            yield GateFailure(findings.BadOutcome(WORSE), Location(systems))
        for pair in systems.run_pairs:
            for c in pair.overall + pair.parts:
                if reason := self._problem(c) or self._unrefuted(comparisons, pair):
                    yield GateFailure(reason, Location(systems, pair, c))
            if pair.has_two_judges:
                yield GateFailure(findings.DifferentJudges(), Location(systems, pair))
            if pair.has_two_users:
                yield GateFailure(findings.DifferentUsers(), Location(systems, pair))
            if short := pair.groups_cut_short:
                cut = findings.GroupCutShort(str(pair.group_field), short[0])
                yield GateFailure(cut, Location(systems, pair))

    def _of_flips(self, comparisons: ComparisonSet, systems: SystemPair) -> Iterator[GateFailure]:
        if not (confirmation := comparisons.confirmation):
            return
        pairs = systems.run_pairs
        for pair in filter(confirmation.open_rows.get, pairs):
            yield GateFailure(findings.Unconfirmed(), Location(systems, pair))
        if self.max_broken is None:
            for pair in pairs:
                if rows := _failed_without_a(pair):
                    yield GateFailure(findings.FailedWithoutA(rows), Location(systems, pair))
            return
        broken = {pair: count for pair in pairs if (count := len(_broken_rows(pair)))}
        if (total := sum(broken.values())) > self.max_broken:
            too_many = findings.TooManyBroken(total, self.max_broken)
            yield from (GateFailure(too_many, Location(systems, pair)) for pair in broken)

    def _problem(self, c: Comparison) -> Reason | None:
        needs_proof = self.kind != WORSE and not c.is_part
        if needs_proof and (share := c.too_many_unpaired) and not self._is_a_loss(c, c.change):
            return findings.TooManyUnpaired(share, c.max_unpaired)
        if needs_proof and c.has_erratic_judge and c.verdict == UNDECIDED:
            return findings.ErraticJudge()
        for change in filter(None, (c.change if c.paired else None, c.worst_case)):
            outcome, at_worst = c.outcome_of(change), change is c.worst_case
            if self.kind == NO_WORSE:
                if self._is_a_loss(c, change) or (needs_proof and change.may_lose_past_margin):
                    return _why_not_ruled_out(c.metric, change, at_worst)
            elif outcome in (WORSE, WORSE_HERE) or (needs_proof and outcome == UNDECIDED):
                return findings.BadOutcome(outcome, at_worst)
        if c.is_part:
            return None
        if c.all_fail:
            return findings.AllFail()
        is_mostly_unseen = c.unseen > max(_MOST_UNSEEN, c.max_unpaired)
        return findings.TooFewScores(c.metric, c.unseen) if is_mostly_unseen else None

    def _is_a_loss(self, c: Comparison, change: Change) -> bool:
        return c.fell_in(change) and (self.kind != NO_WORSE or change.may_lose_past_margin)

    def _unrefuted(self, comparisons: ComparisonSet, pair: RunPair) -> Reason | None:
        """A loss that the judge finds stands until enough labels show that the judge is wrong."""
        if not (review := (total := pair.overall[0]).labels):
            return None
        judged = comparisons.by_the_judge.run_pairs[comparisons.run_pairs.index(pair)]
        if not (fallen := [c for c in judged.compared if self._is_a_loss(c, c.change)]):
            return None
        found = review.corrected
        labels, needed = found.ppi.labels, min(FEWEST_TO_TRUST, found.open_to_labels)
        if labels < needed or total.change.losses[1] >= -total.metric.sign * found.judge.mean:
            return findings.JudgeNotOverruled(fallen[0], labels, needed)
        return None


def _broken_rows(pair: RunPair) -> set[int]:
    """With those that no draw can clear, since A has no score to hold against B's."""
    return pair.confirmed_breaks.union(*(c.broken_at_worst for c in pair.overall))


def _failed_without_a(pair: RunPair) -> int:
    """A judge's gaps are left to the worst case, since they fall on both sides alike."""
    firsts = pair.pairing.padded.a
    places = set[int]().union(*(c.broken_at_worst for c in pair.overall))
    return sum(bool(firsts[place].is_absent or firsts[place].errored) for place in places)


def _why_not_ruled_out(metric: Metric, change: Change, at_worst: bool) -> Reason:
    (least, most), loss, margin = change.losses, change.loss, metric.margin
    if least > margin or (loss >= margin and least > 0):
        return findings.LossPastMargin(metric, loss, at_worst)
    paired, difference, needed = len(change.places), change.difference, None
    # Where the loss so far is past the margin, only a B that is as good as A can still pass.
    if (room := margin - loss if loss < margin else margin) and not metric.draws:
        needed = max(samples_to_detect(room, difference.variance), math.ceil(paired * 1.25))
        if metric.is_bounded:
            for_rare_losses = Z**2 * (metric.span / room - 1) * paired / difference.units
            needed = max(needed, math.ceil(for_rare_losses))
    return findings.LossNotRuledOut(metric, loss, most, at_worst, paired, needed)


def _possible_loss(comparisons: ComparisonSet) -> PossibleLoss | None:
    undecided = [
        PossibleLoss(Location(systems, pair), c.metric, change.losses[1])
        for systems in comparisons.system_pairs
        for pair in systems.run_pairs
        for c in pair.overall
        for change in filter(None, (c.change, c.worst_case))
        if c.verdict_on(change) == UNDECIDED
    ]
    if not any(each.loss > 0 for each in undecided):
        return None
    return max(undecided, key=lambda each: each.loss / (each.metric.span or 1))
