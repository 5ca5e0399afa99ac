"""All the comparisons of one command, as one family of tests with one verdict."""

import functools
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from evals.analysis.comparing.change import Change
from evals.analysis.comparing.comparison import UNDECIDED, WORSE, WORSE_HERE, Comparison
from evals.analysis.comparing.confirmation import Confirmation
from evals.analysis.comparing.criteria import Criteria
from evals.analysis.comparing.lineup import Candidate, line_up, system_names, task_names
from evals.analysis.comparing.mean_of_evals import MeanOfEvals
from evals.analysis.comparing.pairing import logged_fields
from evals.analysis.comparing.run_pair import RunPair, joint_verdict
from evals.analysis.results import Results
from evals.analysis.stats.family import PairedTest, corrected
from evals.analysis.stats.paired import FEWEST_THAT_CAN_DECIDE
from evals.analysis.stats.within_rows import tarone
from evals.core import InputError, closest

#: What holds a p-value that a family corrects, and its test.
_Member = tuple[Change | MeanOfEvals, PairedTest]
_Pick = Callable[[Comparison], Change | None]

#: The share of the family's error rate that checks and groups get. With a share for each of them,
#: fifty groups would hide a loss in the total.
_SHARE_OF_PARTS = 0.2


@dataclass(eq=False)
class SystemPair:
    """One system against another, on each eval that both ran."""

    a: str
    b: str
    run_pairs: list[RunPair] = field(default_factory=list)
    _numbers: dict[Hashable, int] = field(default_factory=dict)

    @functools.cached_property
    def mean_of_evals(self) -> MeanOfEvals | None:
        """On each eval's first metric, where that has a range."""
        bounded = [pair.overall[0] for pair in self.run_pairs if pair.overall[0].metric.is_bounded]
        return MeanOfEvals(bounded, self._numbers) if bounded[1:] and self.is_plain else None

    @property
    def is_plain(self) -> bool:
        return all(c.method.is_plain for c in self.overall)

    @property
    def verdict(self) -> str:
        verdicts = [pair.verdict for pair in self.run_pairs]
        if self.mean_of_evals and self.mean_of_evals.verdict != UNDECIDED:
            verdicts.append(self.mean_of_evals.verdict)
        return UNDECIDED if self._has_fallen and WORSE not in verdicts else joint_verdict(verdicts)

    @property
    def outcome(self) -> str:
        """The verdict, or WORSE_HERE if that does not tell of a loss on these rows."""
        return WORSE_HERE if self._has_fallen and self.verdict != WORSE else self.verdict

    @property
    def _has_fallen(self) -> bool:
        return any(pair.has_fallen for pair in self.run_pairs)

    @property
    def overall(self) -> list[Comparison]:
        return [c for pair in self.run_pairs for c in pair.overall]

    def members(self, changes_of: Callable[[RunPair], Iterable[Change | None]]) -> list[_Member]:
        @functools.cache
        def units(pair: RunPair) -> list[int]:
            return pair.pairing.padded.units(self._numbers)

        def test(pair: RunPair, change: Change) -> PairedTest:
            return PairedTest(change.difference.p_value, lambda: change.shares(units(pair)))

        return [(c, test(pair, c)) for pair in self.run_pairs for c in changes_of(pair) if c]


class Location(NamedTuple):
    """What a finding is about. With no run pair, that is the mean of the systems' evals."""

    systems: SystemPair
    pair: RunPair | None = None
    comparison: Comparison | None = None

    @property
    def is_only_on_these_rows(self) -> bool:
        return bool(self.comparison and self.comparison.outcome == WORSE_HERE)

    @property
    def p_value(self) -> float:
        if self.comparison is None:
            assert self.systems.mean_of_evals
            return self.systems.mean_of_evals.p_value
        change = self.comparison.change
        return change.p_within_rows if self.is_only_on_these_rows else change.p_value


class ComparisonSet:
    """Runs, lined up and compared. Its p-values are corrected together."""

    def __init__(
        self,
        runs: Sequence[Results],
        criteria: Criteria,
        *,
        by_eval: bool,
        not_run: Sequence[str] = (),
    ) -> None:
        """`not_run` holds the labels of a sweep's jobs that left no log."""
        self.runs, self.criteria, self.by_eval, self.not_run = runs, criteria, by_eval, not_run
        tasks = line_up(runs, criteria, by_eval=by_eval)
        self.candidates = [candidate for task in tasks for candidate in task]
        self.run_pairs = [each.pair for each in self.candidates if each.pair]
        #: Each pair of runs on each metric, over all its samples.
        self.overall = [c for pair in self.run_pairs for c in pair.overall]
        columns = [[candidate.run for candidate in task] for task in tasks]
        named = zip(task_names(columns), columns, strict=True)
        self.task_of = {run: name for name, column in named for run in column}
        self.system_of = system_names(columns)
        system_pairs: dict[tuple[str, str], SystemPair] = {}
        for pair in self.run_pairs:
            sides = self.names_in(pair)
            system_pairs.setdefault(sides, SystemPair(*sides)).run_pairs.append(pair)
        self.system_pairs = list(system_pairs.values())
        self._refuse_unknown_field()
        #: How many tests the verdict rests on.
        self.tests = self._correct(lambda c: c.change if c.paired else None, with_mean=True)
        self._correct(lambda c: c.worst_case)
        is_wanted = criteria.confirm or any(pair.draws.saved for pair in self.run_pairs)
        #: None if nobody has asked for one. People's labels are of the first replies alone.
        self.confirmation = (
            Confirmation(self.run_pairs) if is_wanted and not criteria.labels else None
        )
        if self.confirmation and self.is_confirmed:
            self.confirmation.apply()

    @property
    def is_confirmed(self) -> bool:
        """True if each row that flipped has been asked again, for as long as it needed to be."""
        return bool(self.confirmation and self.confirmation.is_finished)

    def names_in(self, pair: RunPair) -> tuple[str, str]:
        """A's and B's."""
        if sides := pair.pairing.sides:
            judging = pair.b.job or pair.b.label
            return sides[0].name, f"{sides[1].name} ({judging})" if judging else sides[1].name
        return self.system_of[pair.a], self.system_of[pair.b]

    def _refuse_unknown_field(self) -> None:
        by = self.criteria.by
        if not (by and self.run_pairs) or any(pair.groups for pair in self.run_pairs):
            return
        hint = " The runs logged no fields."
        if known := sorted({n for run in self.runs for _, row in logged_fields(run) for n in row}):
            hint = closest(by, known) or f" The fields to group by are {', '.join(known[:30])}."
        elif any(not run.tool for run in self.runs):
            hint += " For an older run, rescore= logs them."
        raise InputError(f"No row has the field {by}.{hint}")

    def _correct(self, pick: _Pick, with_mean: bool = False) -> int:
        """Weighted Holm over the totals and the parts, which inherit the totals' share."""
        overall = self._corrected(lambda pair: map(pick, pair.overall), with_mean)
        parts = self._corrected(lambda pair: map(pick, pair.parts))
        changes = [c for pair in self.run_pairs for c in map(pick, pair.overall + pair.parts) if c]
        _test_within_rows(changes)
        stops = [c for c in self.overall if c.decided_a_stop]
        standing = {change for c in stops for change in (c.change, c.worst_case)}
        is_shared = any(_can_decide(change) for change in changes if change in parts)
        for holder, p_value in overall.items():
            if holder not in standing:
                holder.p_value = max(holder.p_value, p_value)
                if is_shared:
                    holder.p_value = min(1.0, holder.p_value / (1 - _SHARE_OF_PARTS))
        inherited = max((holder.p_value for holder in overall), default=0)
        for holder, p_value in parts.items():
            own = max(holder.p_value, p_value)
            holder.p_value = min(own / _SHARE_OF_PARTS, max(own, inherited))
        return len(overall) + len(parts)

    def _corrected(
        self, changes_of: Callable[[RunPair], Iterable[Change | None]], with_mean: bool = False
    ) -> dict[Change | MeanOfEvals, float]:
        blocks: list[list[_Member]] = []
        for systems in self.system_pairs:
            members = systems.members(changes_of)
            if with_mean and (mean := systems.mean_of_evals):
                members.append((mean, PairedTest(mean.uncorrected_p_value, mean.shares)))
            blocks += [members] if systems.is_plain else [[member] for member in members]
        adjusted = corrected([[test for _, test in block] for block in blocks])
        return {
            holder: p_value
            for block, p_values in zip(blocks, adjusted, strict=True)
            for (holder, _), p_value in zip(block, p_values, strict=True)
        }

    @property
    def verdict(self) -> str:
        return joint_verdict([systems.verdict for systems in self.system_pairs])

    @property
    def only(self) -> Comparison | None:
        """The comparison, if there is no other but its own checks and groups."""
        return self.overall[0] if len(self.overall) == 1 else None

    @property
    def falls_at_worst(self) -> bool:
        """True if B is worse somewhere, once what is missing is counted against it."""
        everything = (c for pair in self.run_pairs for c in pair.overall + pair.parts)
        return any(c.worst_case and c.fell_in(c.worst_case) for c in everything)

    @property
    def obstacle(self) -> str | None:
        """A sweep may have runs that pair with nothing. Runs that were named one by one may not."""
        first = next((each.obstacle for each in self.candidates if each.obstacle), None)
        if self.run_pairs and (self.by_eval or not first):
            return None
        return first or "A comparison needs two runs of one eval."

    @functools.cached_property
    def by_the_judge(self) -> "ComparisonSet":
        """The same without people's labels."""
        return ComparisonSet(self.runs, replace(self.criteria, labels=None), by_eval=self.by_eval)

    @property
    def unfinished(self) -> list[str]:
        return [*(run.run_id for run in self.runs if not run.is_complete), *self.not_run]

    @property
    def alone(self) -> list[Candidate]:
        return [candidate for candidate in self.candidates if candidate.is_alone]

    def where(self, verdict: str) -> list[Location]:
        """Where it has that verdict: means of evals, then evals, then parts; the surest first.

        The losses include those that are shown only for these rows.
        """
        of_means = ((each, each.mean_of_evals) for each in self.system_pairs)
        means = [Location(each) for each, mean in of_means if mean and mean.verdict == verdict]
        found = [
            (systems, pair, comparison)
            for systems in self.system_pairs
            for pair in systems.run_pairs
            for comparison in pair.compared
            if (WORSE if comparison.fell else comparison.verdict) == verdict
        ]
        found.sort(key=lambda each: (each[2].is_part, each[2].change.difference.p_value))
        return means + [Location(*each) for each in found]


def _can_decide(change: Change) -> bool:
    differences = sum(x != y for x, y in zip(change.before, change.after, strict=True))
    return differences >= FEWEST_THAT_CAN_DECIDE


def _test_within_rows(changes: Sequence[Change]) -> None:
    if losses := [change for change in changes if change.is_loss]:
        count = tarone([change.loss_test for change in changes])
        for change in losses:
            change.p_within_rows = min(1.0, count * change.loss_test.p_value)
