"""All the comparisons of one command, as one family of tests with one verdict."""

import functools
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from evals.analysis.comparing import naming
from evals.analysis.comparing.comparison import UNDECIDED, WORSE, Change, Comparison
from evals.analysis.comparing.criteria import Criteria
from evals.analysis.comparing.groups import logged_fields
from evals.analysis.comparing.lineup import Contender, line_up
from evals.analysis.comparing.matchup import Matchup, joint_verdict
from evals.analysis.comparing.overall import Overall
from evals.analysis.results import Results
from evals.analysis.stats.family import PairedTest, corrected
from evals.analysis.stats.paired import FEWEST_THAT_CAN_DECIDE
from evals.analysis.stats.within_rows import tarone
from evals.core import InputError, closest

#: What holds a p-value that a family corrects, and its test.
_Member = tuple[Change | Overall, PairedTest]
_Pick = Callable[[Comparison], Change | None]

#: The share of the family's error rate that checks and groups get. With a share for each of them,
#: fifty groups would hide a loss in the total.
_SHARE_OF_PARTS = 0.2


@dataclass(eq=False)
class Contest:
    """One system against another, on each eval that both ran."""

    a: str
    b: str
    matchups: list[Matchup] = field(default_factory=list)
    _numbers: dict[Hashable, int] = field(default_factory=dict)

    @functools.cached_property
    def overall(self) -> Overall | None:
        """On each eval's first metric, where that has a range."""
        bounded = [m.wholes[0] for m in self.matchups if m.wholes[0].metric.is_bounded]
        return Overall(bounded, self._numbers) if bounded[1:] and self.is_plain else None

    @property
    def is_plain(self) -> bool:
        return all(matchup.method.is_plain for matchup in self.matchups)

    @property
    def verdict(self) -> str:
        verdicts = [matchup.verdict for matchup in self.matchups]
        if self.overall and self.overall.verdict != UNDECIDED:
            verdicts.append(self.overall.verdict)
        has_fallen = any(c.fell for matchup in self.matchups for c in matchup.compared)
        return UNDECIDED if has_fallen and WORSE not in verdicts else joint_verdict(verdicts)

    def members(self, changes_of: Callable[[Matchup], Iterable[Change | None]]) -> list[_Member]:
        @functools.cache
        def units(matchup: Matchup) -> list[int]:
            return matchup.pairing.padded.units(self._numbers)

        def test(matchup: Matchup, change: Change) -> PairedTest:
            return PairedTest(change.difference.p_value, lambda: change.shares(units(matchup)))

        return [(c, test(m, c)) for m in self.matchups for c in changes_of(m) if c]


class Finding(NamedTuple):
    """Something that got better or worse. With no matchup, it is a contest's overall score."""

    contest: Contest
    matchup: Matchup | None = None
    comparison: Comparison | None = None

    @property
    def is_only_on_these_rows(self) -> bool:
        return bool(self.comparison and self.comparison.fell and self.comparison.verdict != WORSE)

    @property
    def p_value(self) -> float:
        if self.comparison is None:
            assert self.contest.overall
            return self.contest.overall.p_value
        change = self.comparison.change
        return change.p_within_rows if self.is_only_on_these_rows else change.p_value


class Suite:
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
        self.contenders = [contender for task in tasks for contender in task]
        self.matchups = [each.matchup for each in self.contenders if each.matchup]
        columns = [[contender.run for contender in task] for task in tasks]
        named = zip(naming.task_names(columns), columns, strict=True)
        self.task_of = {run: name for name, column in named for run in column}
        self.system_of = naming.system_names(columns)
        contests: dict[tuple[str, str], Contest] = {}
        for matchup in self.matchups:
            sides = self.names_in(matchup)
            contests.setdefault(sides, Contest(*sides)).matchups.append(matchup)
        self.contests = list(contests.values())
        self._refuse_unknown_field()
        #: How many tests the verdict rests on.
        self.tests = self._correct(lambda c: c.change if c.paired else None, with_overall=True)
        self._correct(lambda c: c.worst_case)

    def names_in(self, matchup: Matchup) -> tuple[str, str]:
        """A's and B's."""
        if matchup.pairing.is_versus:
            (a, b), own = matchup.sides, matchup.b.job or matchup.b.label
            return a.name, b.name + f" ({own})" * bool(own)
        return self.system_of[matchup.a], self.system_of[matchup.b]

    def _refuse_unknown_field(self) -> None:
        if (by := self.criteria.by) and self.matchups and not any(m.groups for m in self.matchups):
            known = sorted({n for run in self.runs for _, row in logged_fields(run) for n in row})
            hint = closest(by, known) or f" The fields to group by are {', '.join(known[:30])}."
            older = " The runs logged no fields."
            older += " For an older run, rescore= logs them." * any(not r.tool for r in self.runs)
            raise InputError(f"No row has the field {by}.{hint if known else older}")

    def _correct(self, pick: _Pick, with_overall: bool = False) -> int:
        """Weighted Holm over the totals and the parts, which inherit the totals' share."""
        wholes = self._corrected(lambda m: map(pick, m.wholes), with_overall)
        parts = self._corrected(lambda m: map(pick, m.parts))
        changes = [c for m in self.matchups for c in map(pick, m.wholes + m.parts) if c]
        _test_within_rows(changes)
        stops = [c for matchup in self.matchups for c in matchup.wholes if c.decided_a_stop]
        standing = {change for c in stops for change in (c.change, c.worst_case)}
        is_shared = any(_can_decide(change) for change in changes if change in parts)
        for holder, p_value in wholes.items():
            if holder not in standing:
                holder.p_value = max(holder.p_value, p_value)
                if is_shared:
                    holder.p_value = min(1.0, holder.p_value / (1 - _SHARE_OF_PARTS))
        inherited = max((holder.p_value for holder in wholes), default=0)
        for holder, p_value in parts.items():
            own = max(holder.p_value, p_value)
            holder.p_value = min(own / _SHARE_OF_PARTS, max(own, inherited))
        return len(wholes) + len(parts)

    def _corrected(
        self, changes_of: Callable[[Matchup], Iterable[Change | None]], with_overall: bool = False
    ) -> dict[Change | Overall, float]:
        blocks: list[list[_Member]] = []
        for contest in self.contests:
            members = contest.members(changes_of)
            if with_overall and (overall := contest.overall):
                members.append((overall, PairedTest(overall.uncorrected_p_value, overall.shares)))
            blocks += [members] if contest.is_plain else [[member] for member in members]
        adjusted = corrected([[test for _, test in block] for block in blocks])
        return {
            holder: p_value
            for block, p_values in zip(blocks, adjusted, strict=True)
            for (holder, _), p_value in zip(block, p_values, strict=True)
        }

    @property
    def verdict(self) -> str:
        return joint_verdict([contest.verdict for contest in self.contests])

    @property
    def only(self) -> Comparison | None:
        """The comparison, if there is no other but its own checks and groups."""
        wholes = [whole for matchup in self.matchups for whole in matchup.wholes]
        return wholes[0] if len(wholes) == 1 else None

    @functools.cached_property
    def by_the_judge(self) -> "Suite":
        """The same without people's labels."""
        return Suite(self.runs, replace(self.criteria, labels=None), by_eval=self.by_eval)

    @property
    def unfinished(self) -> list[str]:
        return [*(run.run_id for run in self.runs if not run.is_complete), *self.not_run]

    @property
    def alone(self) -> list[Contender]:
        return [contender for contender in self.contenders if contender.is_alone]

    def findings(self, verdict: str) -> list[Finding]:
        """Overall scores, then evals, then their parts; within each, the surest first.

        The losses include those that are shown only for these rows.
        """
        overalls = [Finding(c) for c in self.contests if c.overall and c.overall.verdict == verdict]
        found = [
            (contest, matchup, comparison)
            for contest in self.contests
            for matchup in contest.matchups
            for comparison in matchup.compared
            if (WORSE if comparison.fell else comparison.verdict) == verdict
        ]
        found.sort(key=lambda each: (each[2].is_part, each[2].change.difference.p_value))
        return overalls + [Finding(*each) for each in found]


def _can_decide(change: Change) -> bool:
    differences = sum(x != y for x, y in zip(change.before, change.after, strict=True))
    return differences >= FEWEST_THAT_CAN_DECIDE


def _test_within_rows(changes: Sequence[Change]) -> None:
    if losses := [change for change in changes if change.is_loss]:
        count = tarone([change.loss_test for change in changes])
        for change in losses:
            change.p_within_rows = min(1.0, count * change.loss_test.p_value)
