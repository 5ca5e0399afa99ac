"""Did it get better or worse?"""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from evals.analysis.pairing import Pairing, Scored, pair
from evals.analysis.results import Results
from evals.analysis.stats.intervals import Z
from evals.analysis.stats.paired import ALPHA, Difference, paired_difference, samples_to_detect
from evals.analysis.summary import bounds_of, per_sample_metric, primary_metric
from evals.core import InputError, Interval, closest
from evals.core.differences import HOW_IT_RAN, differences
from evals.core.spec import CodeVersion, validated
from evals.store.tally import CHECK_PREFIX, PASSED

DEFAULT_MARGIN = 0.02
MAX_UNPAIRED = 0.05

Pair = tuple[Scored, Scored]


@dataclass(frozen=True)
class Criteria:
    """What the user may choose of a comparison."""

    metric: str | None = None
    #: None follows the eval.
    higher_is_better: bool | None = None
    margin: float = DEFAULT_MARGIN
    #: A share of the metric's range, rather than a number in its units.
    margin_is_share: bool = True
    #: With a larger share of the samples left out, the runs are never equivalent.
    max_unpaired: float = MAX_UNPAIRED


class Unread(NamedTuple):
    """The replies of the pairs in which no answer was found. None if a run did not count them."""

    a: int | None
    b: int | None
    #: Their pairs make up half of the difference or more, or without them the verdict is another.
    could_explain: bool


@dataclass
class Comparison:
    """B against A."""

    a: Results
    b: Results
    metric: str
    higher_is_better: bool
    bounds: Interval
    margin: float
    pairing: Pairing
    #: The means of A and of B over the pairs that count.
    means: tuple[float, float]
    paired: int
    difference: Difference
    left_out: dict[str, int]
    max_unpaired: float
    fixed: list[Pair]
    broken: list[Pair]
    #: With B's errors and all invalid verdicts as the worst score; None if B had none that matter.
    worst_case: Difference | None
    #: After Holm's correction, among `family` comparisons.
    p_value: float = field(init=False)
    family: int = 1

    def __post_init__(self) -> None:
        self.p_value = self.difference.p_value

    @property
    def verdict(self) -> str:
        return self._verdict(self.difference, self.p_value)

    @property
    def worst_case_verdict(self) -> str | None:
        worst = self.worst_case
        return self._verdict(worst, worst.p_value) if worst else None

    @property
    def failures(self) -> str:
        """What the worst case counts, in words."""
        invalid = any(sample.invalid for sample in self.pairing.b)
        return "errors" + " and all invalid verdicts" * invalid

    @property
    def too_many_unpaired(self) -> float | None:
        """The share of the samples that were left out, if it is past the limit."""
        left_out = sum(self.left_out.values())
        share = left_out / (left_out + self.paired)
        return share if share > self.max_unpaired else None

    @cached_property
    def unread(self) -> Unread:
        pairs = _scored_pairs(self.pairing)
        a, b = (
            sum(both[side].unread for both in pairs) if "unread" in run.report["samples"] else None
            for side, run in enumerate((self.a, self.b))
        )
        if not (a or b):
            return Unread(a, b, False)
        if not (read := [(x, y) for x, y in pairs if not (x.unread or y.unread)]):
            return Unread(a, b, True)
        rest = paired_difference(*_values(read), _clusters(read), self.bounds)
        whole = self.difference.mean * len(pairs)
        theirs = whole - rest.mean * len(read)
        is_much = abs(theirs) > 1e-6 and theirs * whole >= whole**2 / 2 - 1e-6
        verdicts = {self._verdict(each, each.p_value) for each in (rest, self.difference)}
        return Unread(a, b, is_much or len(verdicts) > 1)

    def _verdict(self, difference: Difference, p_value: float) -> str:
        if p_value < ALPHA:
            return "better" if (difference.mean > 0) == self.higher_is_better else "worse"
        low, high = difference.interval
        is_close = -self.margin <= low and high <= self.margin
        return "equivalent" if is_close and not self.too_many_unpaired else "undecided"

    @property
    def samples_needed(self) -> int | None:
        """About how many pairs would settle an undecided comparison."""
        if self.verdict != "undecided" or self.too_many_unpaired:
            return None
        size, span = abs(self.difference.mean), self.bounds[1] - self.bounds[0]
        if not (target := max(size, self.margin)):
            return None
        needed = samples_to_detect(target, self.difference.variance)
        if not size:
            # With no differences at all, this many bring the interval inside the margin.
            needed = max(needed, math.ceil(Z**2 * (span / self.margin - 1)))
        return max(
            needed, math.ceil(self.paired * 1.25), math.ceil(6 * span / target) if size else 0
        )

    def changes(self) -> dict[str, tuple[object, object]]:
        """What differs in config, data and served model, as (A's, B's)."""
        changed = {}
        if self.a.is_foreign == self.b.is_foreign:
            found = differences(self.a.config, self.b.config)
            changed = {key: both for key, both in found.items() if not HOW_IT_RAN.fullmatch(key)}
        for section in "judge", "solver", "modelgraded":
            if f"{section}.name" in changed and None in changed[f"{section}.name"]:
                own = f"{section}.name"
                changed = {
                    k: v for k, v in changed.items() if k == own or not k.startswith(section)
                }
        return changed | differences(_circumstances(self.a), _circumstances(self.b))


def _circumstances(run: Results) -> dict[str, str | None]:
    facts = {"data": ", ".join(digest[:8] for digest in run.data_hashes[:6]) or None}
    if code := (run.config.get("provenance") or {}).get("application"):
        facts["commit"] = str(validated(CodeVersion, code, "provenance.application"))
    for role, spend in run.tally.spend.items():
        facts[f"served {role}"] = ", ".join(sorted(spend.served))
    return facts


def compare(a: Results, b: Results, criteria: Criteria) -> Comparison:
    name = _metric(a, b, criteria.metric)
    pairing = pair(a, b, name)
    pairs = _scored_pairs(pairing)
    left_out = _left_out(pairing)
    if not pairs:
        counts = ", ".join(f"{count} {why}" for why, count in left_out.items() if count)
        raise InputError(f"{a.run_id} and {b.run_id} have no scored sample in common ({counts}).")
    higher = criteria.higher_is_better
    higher = _declared_direction(a, name) if higher is None else higher
    before, after = _values(pairs)
    bounds = _bounds(name, a, b, [*before, *after])
    sign = 1 if higher else -1
    return Comparison(
        a=a,
        b=b,
        metric=name,
        higher_is_better=higher,
        bounds=bounds,
        margin=criteria.margin * (bounds[1] - bounds[0] if criteria.margin_is_share else 1),
        pairing=pairing,
        means=(math.fsum(before) / len(pairs), math.fsum(after) / len(pairs)),
        paired=len(pairs),
        difference=paired_difference(before, after, _clusters(pairs), bounds),
        left_out=left_out,
        max_unpaired=criteria.max_unpaired,
        fixed=[p for p, x, y in zip(pairs, before, after, strict=True) if sign * (y - x) > 1e-9],
        broken=[p for p, x, y in zip(pairs, before, after, strict=True) if sign * (y - x) < -1e-9],
        worst_case=_worst_case(pairing, bounds, bounds[0] if higher else bounds[1]),
    )


def _scored_pairs(pairing: Pairing) -> list[Pair]:
    both = zip(pairing.a, pairing.b, strict=True)
    return [(x, y) for x, y in both if None not in (x.value, y.value)]


def _values(pairs: Sequence[Pair]) -> tuple[list[float], list[float]]:
    return [x.value or 0.0 for x, _ in pairs], [y.value or 0.0 for _, y in pairs]


def _declared_direction(run: Results, metric: str) -> bool:
    if metric in run.report.get("lower_is_better", ()):
        return False
    if run.report["higher_is_better"] or run.report.get("lower_is_better"):
        return True
    primary = run.report["primary_metric"]
    if metric != per_sample_metric(primary, run.tally):
        raise InputError(
            f"Lower is better for {primary}, but which way is better for {metric}? "
            "Add --better higher or --better lower."
        )
    return False


def _metric(a: Results, b: Results, asked: str | None) -> str:
    shared = [name for name in a.tally.score_counts if name in b.tally.score_counts]
    if asked is not None:
        if (name := per_sample_metric(asked, a.tally)) in shared:
            return str(name)
        raise InputError(
            f"The runs do not both have {asked} for each sample.{closest(asked, shared)}"
        )
    for run in (a, b) if a.report["primary_metric"] == b.report["primary_metric"] == PASSED else ():
        # One check must not stand in for them all.
        if PASSED not in run.tally.score_counts and any(n.startswith(CHECK_PREFIX) for n in shared):
            raise InputError(f"No row of {run.run_id} passed or failed. `evals show` says why.")
    for candidate in a.report["primary_metric"], primary_metric([], shared):
        if (name := per_sample_metric(candidate, a.tally)) in shared:
            return str(name)
    has = " and ".join(
        f"{run.run_id} has {', '.join(run.tally.score_counts) or 'none'}" for run in (a, b)
    )
    raise InputError(
        f"The runs share no score for each sample: {has}. If a rubric lacks choice_scores, "
        "add them with rescore=."
    )


def _bounds(metric: str, a: Results, b: Results, values: list[float]) -> Interval:
    known = [bounds_of(metric, run.tally, run.report["ranges"]) for run in (a, b)]
    ends = [end for bounds in known for end in bounds or (min(values), max(values))]
    low, high = min(ends), max(ends)
    return (low, high) if high > low else (min(0, low), max(0, high))


def _left_out(pairing: Pairing) -> dict[str, int]:
    counts = {"added": pairing.added, "removed": pairing.removed, "edited": pairing.edited}
    counts |= {"errored": 0, "invalid": 0, "unscored": 0}
    for both in zip(pairing.a, pairing.b, strict=True):
        if lacking := [sample for sample in both if sample.value is None]:
            errored = any(sample.errored for sample in lacking)
            invalid = any(sample.invalid for sample in lacking)
            counts["errored" if errored else "invalid" if invalid else "unscored"] += 1
    return counts


def _clusters(pairs: Sequence[Pair]) -> list[Hashable] | None:
    for side in 0, 1:
        if all("cluster" in both[side].first.facts for both in pairs):
            return [both[side].first.facts["cluster"] for both in pairs]
    return None


def _worst_case(pairing: Pairing, bounds: Interval, worst: float) -> Difference | None:
    """Invalid verdicts count on both sides, so that an unreliable judge alone fails no gate."""
    both = list(zip(pairing.a, pairing.b, strict=True))
    if not any(x.value is not None and (y.errored or y.invalid) for x, y in both):
        return None

    def at_worst(sample: Scored, failed: float) -> float:
        return worst if sample.value is None else failed * worst + (1 - failed) * sample.value

    pairs = [
        (x, y)
        for x, y in both
        if (x.value is not None or x.invalid) and (y.value is not None or y.errored or y.invalid)
    ]
    before = [at_worst(x, x.invalid) for x, _ in pairs]
    after = [at_worst(y, y.errored + y.invalid) for _, y in pairs]
    return paired_difference(before, after, _clusters(pairs), bounds)
