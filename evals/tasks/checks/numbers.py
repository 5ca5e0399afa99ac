"""What a run knows of its checks' numbers: their scales, their weights, and which comes first."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from evals.checks.base import NUMBER
from evals.core import OVER_LIMIT, BadPart, InputError, Interval, JsonObject, Scale, Warn, excerpt
from evals.data.cells import as_number
from evals.data.samples import Row, is_blank
from evals.store.tally import MAY_MEAN_FAILURE, NUMBER_PREFIX, PASSED, WEIGHTED, Outcome, Tally
from evals.tasks.checks.kinds import options_of
from evals.tasks.checks.named import NamedCheck


class Weighing(NamedTuple):
    """Whether some checks have a weighted score, and from which score they pass."""

    is_weighed: bool = False
    threshold: float | None = None


def weighing(row: Row, checks: Sequence[NamedCheck], common: float | None, warn: Warn) -> Weighing:
    """Where nothing has a weight, a field `threshold` is likely data for a check."""
    is_weighed = common is not None or any(check.terms.weight is not None for check in checks)
    for leaf in (leaf for check in checks for leaf in check.leaves() if is_weighed):
        if leaf.only_measures and leaf.terms.weight != 0 and not leaf.scales[leaf.name].is_bounded:
            raise InputError(
                f"{leaf.name} has no range, so it cannot be weighed. Give it max, or a weight of 0."
            )
    if is_blank(own := row.get("threshold")):
        return Weighing(is_weighed, common)
    if not is_weighed:
        if not any(leaf.may_read("threshold") for check in checks for leaf in check.leaves()):
            where = getattr(row, "where", "A sample")
            warn(f"{where}: its threshold is ignored, since no check has a weight.", "threshold")
        return Weighing()
    try:
        threshold = float(str(as_number(own)))
    except ValueError:
        threshold = math.nan
    if not 0 <= threshold <= 1:
        raise BadPart(f"threshold must be from 0 to 1, not {excerpt(own, 40)}.", ("threshold",))
    return Weighing(True, threshold)


class Numbers:
    """Fills in a task's ranges and directions, as its rows are validated."""

    def __init__(self, ranges: dict[str, Interval | None], lower_is_better: list[str]) -> None:
        self._ranges, self._lower_is_better = ranges, lower_is_better
        self._scales: dict[str, Scale] = {}
        #: The metric of each check's own number, in the order in which the checks are listed.
        self._order: dict[str, None] = {}
        self._unbounded_functions: set[str] = set()
        #: True if some row is sure to pass or fail.
        self.has_verdicts = False

    def note(self, checks: Iterable[NamedCheck]) -> None:
        for leaf in (leaf for check in checks for leaf in check.leaves()):
            self._order[NUMBER_PREFIX + leaf.name] = None
            if leaf.check.may_give_any_number and not (leaf.terms.bounds or leaf.only_measures):
                self._unbounded_functions.add(NUMBER_PREFIX + leaf.name)
            else:
                self.has_verdicts |= not leaf.only_measures and leaf.terms.weight != 0
            for name, scale in leaf.scales.items():
                self._note_scale(NUMBER_PREFIX + name, scale)

    def _note_scale(self, metric: str, scale: Scale) -> None:
        if self._scales.setdefault(metric, scale) != scale:
            raise InputError(
                f"{metric} has another scale or direction here than elsewhere, so it has no mean. "
                "Give one of them a `name`."
            )
        if scale.is_bounded:
            self._ranges[metric] = scale.low, scale.high
        elif math.isfinite(scale.low):  # Its values must not be taken for shares if they are small.
            self._ranges[metric] = None
        if not (scale.higher_is_better or metric in self._lower_is_better):
            self._lower_is_better.append(metric)

    def metrics(self, tally: Tally, warn: Warn) -> JsonObject:
        """`passed` is there even if no row has it, unless the checks only give numbers."""
        means = dict(sorted(tally.means().items()))
        for name in sorted(self._unbounded_functions & means.keys()):
            if (values := {o.scores[name] for o in tally.outcomes if name in o.scores}) <= {0, 1}:
                warn(
                    f"{name} is only ever 0 or 1. That is a number, and fails no row. For a pass "
                    "or a failure, return True or False, or give the check `min: 1`.",
                    MAY_MEAN_FAILURE + name if 0 in values else None,
                )
        graded = [o for o in tally.scored() if o.facts.keys().isdisjoint({OVER_LIMIT, "unread"})]
        has_verdicts = self.has_verdicts or any(PASSED in each.scores for each in graded)
        if has_verdicts or not any(map(_has_only_numbers, graded)):
            return {PASSED: None} | means
        order = [WEIGHTED, *self._order, *(n for n in means if n.startswith(NUMBER_PREFIX))]
        means.pop(PASSED, None)
        # The first is the primary metric, so it must leave out as few rows as any.
        order = sorted(filter(means.__contains__, order), key=lambda n: -self._rows(n, tally))
        return {name: means[name] for name in order} | means

    @staticmethod
    def _rows(metric: str, tally: Tally) -> int:
        return sum(metric in o.scores or o.lacks_verdict(metric) for o in tally.outcomes)


def _has_only_numbers(outcome: Outcome) -> bool:
    return bool(outcome.scores) and not outcome.lacks_verdict(PASSED)


def refuse_mixed_numbers(checks: Sequence[NamedCheck]) -> None:
    """The numbers of one name are averaged, which would hide a loss at one `k` behind another."""
    first: dict[str, list[object]] = {}
    for leaf in (leaf for check in checks for leaf in check.leaves()):
        if NUMBER in leaf.check.scales and not leaf.terms.name:
            options = [getattr(leaf.check, name) for name in options_of(type(leaf.check))]
            if first.setdefault(leaf.name, options) != options:
                raise InputError(
                    f"two checks would be {NUMBER_PREFIX}{leaf.name}. Give each a name."
                )
