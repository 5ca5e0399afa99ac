"""What to do about a set of comparisons. It is to switch only if a plain gate would pass."""

from collections.abc import Sequence
from enum import Enum, auto
from statistics import fmean
from typing import NamedTuple

from evals.analysis.comparing.comparison import BETTER, EQUIVALENT, UNDECIDED, WORSE, Comparison
from evals.analysis.comparing.comparison_set import ComparisonSet, Location, SystemPair
from evals.analysis.comparing.findings import GateFailure
from evals.analysis.comparing.gate import Gate
from evals.analysis.comparing.run_pair import RunPair


class Ground(Enum):
    """Why the advice is what it is."""

    UNFINISHED = auto()
    SAME_RUN = auto()
    MUST_PASS_FAILED = auto()
    ALL_FAIL = auto()
    UNREAD_REPLIES = auto()
    LOSS = auto()
    MISSING_SCORES = auto()
    TOO_MANY_UNPAIRED = auto()
    NOT_COMPARED = auto()
    GATE_FAILS = auto()
    ONLY_USAGE = auto()
    GAIN_WITH_RISK = auto()
    GAIN = auto()
    WITHIN_MARGIN = auto()
    ERRATIC_JUDGE = auto()
    TOO_FEW_SAMPLES = auto()
    TOO_FEW_LABELS = auto()
    # The rest are about several systems.
    LARGEST_GAIN = auto()
    SEVERAL_GAINS = auto()
    ALL_LOSE = auto()
    ALL_WITHIN_MARGIN = auto()
    NO_GAIN = auto()


_ACTS_ON = {
    BETTER: (Ground.GAIN, Ground.LARGEST_GAIN, Ground.SEVERAL_GAINS),
    WORSE: (Ground.MUST_PASS_FAILED, Ground.LOSS, Ground.ALL_LOSE),
    EQUIVALENT: (Ground.WITHIN_MARGIN, Ground.ALL_WITHIN_MARGIN),
}


class Advice(NamedTuple):
    ground: Ground
    #: Those that it is about, the best first.
    system_pairs: Sequence[SystemPair]
    #: The gains or the losses that it rests on.
    found: Sequence[Location] = ()
    #: The comparison that leaves a doubt.
    doubtful: Comparison | None = None
    failure: GateFailure | None = None

    @property
    def acts_on(self) -> str:
        """A verdict; UNDECIDED if the advice is to look further first."""
        return next((v for v, grounds in _ACTS_ON.items() if self.ground in grounds), UNDECIDED)

    @property
    def run_pair(self) -> RunPair:
        """The one whose samples best show the reason for it."""
        systems = self.system_pairs[0]
        named = [each.pair for each in self.found if each.pair and each.systems is systems]
        failing = [pair for pair in systems.run_pairs if pair.must_pass_failures]
        return [*failing, *named, *systems.run_pairs][0]


def advise(comparisons: ComparisonSet) -> Advice:
    """Some runs must have been compared."""
    every = comparisons.system_pairs
    if comparisons.unfinished:
        return Advice(Ground.UNFINISHED, every)
    advice = {each: _on_systems(comparisons, each) for each in every}
    if not every[1:]:
        return advice[every[0]]
    if len({each.a for each in every}) > 1:
        # Each has a baseline of its own, as when one change is tried on several models.
        harmed = [each for each in every if advice[each].acts_on == WORSE]
        if harmed := harmed or [location.systems for location in comparisons.where(WORSE)]:
            return advice[harmed[0]]
    if (winners := [each for each in every if advice[each].acts_on == BETTER])[1:]:
        return _on_winners(comparisons, winners)
    if hopeful := winners or [each for each in every if each.verdict == BETTER]:
        return advice[hopeful[0]]
    actions = {each.acts_on for each in advice.values()}
    if actions == {WORSE}:
        return Advice(Ground.ALL_LOSE, every)
    return Advice(Ground.ALL_WITHIN_MARGIN if actions == {EQUIVALENT} else Ground.NO_GAIN, every)


def _on_winners(comparisons: ComparisonSet, winners: Sequence[SystemPair]) -> Advice:
    # Gains can be ranked only on one metric, from one baseline.
    can_rank = not comparisons.criteria.metrics[1:] and len({each.a for each in winners}) == 1
    ranked = sorted(winners, key=_gain, reverse=True) if can_rank else winners
    gains = [_found(comparisons, each, BETTER)[0] for each in ranked]
    if can_rank and _gain(ranked[0]) > _gain(ranked[1]) + 1e-9:
        return Advice(Ground.LARGEST_GAIN, ranked, gains[:1])
    return Advice(Ground.SEVERAL_GAINS, ranked, gains)


def _gain(systems: SystemPair) -> float:
    if systems.mean_of_evals:
        return systems.mean_of_evals.by_eval.difference
    return fmean(-pair.overall[0].change.loss for pair in systems.run_pairs)


def _on_systems(comparisons: ComparisonSet, systems: SystemPair) -> Advice:
    verdict, overall, pairs = systems.verdict, systems.overall, systems.run_pairs
    if all(pair.runs[1:] and pair.a.log == pair.b.log for pair in pairs):
        return Advice(Ground.SAME_RUN, [systems])
    if any(pair.must_pass_failures for pair in pairs):
        return Advice(Ground.MUST_PASS_FAILED, [systems])
    fallen = _found(comparisons, systems, WORSE)
    if not fallen and all(pair.with_flips.all_fail for pair in pairs):
        return Advice(Ground.ALL_FAIL, [systems])
    deciding = [each.comparison for each in fallen if each.comparison] or overall
    if any(c.verdict == verdict and c.unread.could_explain for c in deciding if not c.is_part):
        return Advice(Ground.UNREAD_REPLIES, [systems])
    if fallen:
        return Advice(Ground.LOSS, [systems], fallen)
    if doubt := _on_missing_results(comparisons, systems):
        return doubt
    if verdict != UNDECIDED and all(c.metric.is_usage for c in overall):
        return Advice(Ground.ONLY_USAGE, [systems])
    if verdict == BETTER:
        return _on_a_gain(comparisons, systems)
    if verdict == EQUIVALENT:
        return Advice(Ground.WITHIN_MARGIN, [systems])
    if any(c.has_erratic_judge for c in overall):
        return Advice(Ground.ERRATIC_JUDGE, [systems])
    is_labelled = not all(c.method.trusts_judge for c in overall)
    return Advice(Ground.TOO_FEW_LABELS if is_labelled else Ground.TOO_FEW_SAMPLES, [systems])


def _on_a_gain(comparisons: ComparisonSet, systems: SystemPair) -> Advice:
    """A gain on one metric, such as cost, does not show that the scores have held."""
    found = _found(comparisons, systems, BETTER)
    gained = {each.comparison.metric.name for each in found if each.comparison}
    if (mean := systems.mean_of_evals) and mean.verdict == BETTER:
        gained |= {c.metric.name for c in mean.comparisons}
    for c in (c for pair in systems.run_pairs if pair.overall[1:] for c in pair.overall):
        if not (c.metric.is_usage or c.metric.name in gained) and c.change.may_lose_past_margin:
            return Advice(Ground.GAIN_WITH_RISK, [systems], found, c)
    return Advice(Ground.GAIN, [systems], found)


def _on_missing_results(comparisons: ComparisonSet, systems: SystemPair) -> Advice | None:
    for c in (c for pair in systems.run_pairs for c in pair.overall + pair.parts):
        worst = c.worst_case
        is_undone = worst and not c.is_part and c.verdict_on(worst) != c.verdict == BETTER
        if worst and (is_undone or c.fell_in(worst)):
            return Advice(Ground.MISSING_SCORES, [systems])
        if not c.is_part and c.too_many_unpaired:
            return Advice(Ground.TOO_MANY_UNPAIRED, [systems], doubtful=c)
    if comparisons.alone:
        return Advice(Ground.NOT_COMPARED, [systems])
    gate = Gate().decide(comparisons)
    failures = [each for pair in systems.run_pairs for each in gate.failures_of(pair)]
    return Advice(Ground.GATE_FAILS, [systems], failure=failures[0]) if failures else None


def _found(comparisons: ComparisonSet, systems: SystemPair, verdict: str) -> list[Location]:
    """What the systems' verdict rests on. A gain in a part decides nothing."""
    own = (each for each in comparisons.where(verdict) if each.systems is systems)
    return [f for f in own if verdict == WORSE or not (f.comparison and f.comparison.is_part)]
