"""Did one metric get better or worse?"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import NamedTuple

from evals.analysis.comparing.change import Change
from evals.analysis.comparing.corrected import Corrected, LabelReview, agreement
from evals.analysis.comparing.flips import BROKEN, FLAKY, Flip
from evals.analysis.comparing.methods import Method
from evals.analysis.comparing.metrics import Metric
from evals.analysis.comparing.pairing import Pairing
from evals.analysis.comparing.worst_case import RowScores, at_worst, preference_at_worst
from evals.analysis.stats.intervals import Z
from evals.analysis.stats.paired import ALPHA, samples_to_detect
from evals.analysis.stats.within_rows import rows_to_show_a_collapse
from evals.store.tally import PASSED, is_of_a_check
from evals.store.usage import Usage

BETTER, WORSE, EQUIVALENT, UNDECIDED = "better", "worse", "equivalent", "undecided"
#: A loss that is shown for the rows that were asked, and not for others like them.
WORSE_HERE = "worse on these rows"


class Unread(NamedTuple):
    """The replies of the pairs in which no answer was found. None if a run did not count them."""

    a: int | None
    b: int | None
    #: Their pairs make up half of the difference or more, or without them the verdict is another.
    could_explain: bool


@dataclass(eq=False)
class Comparison:
    """B against A on one metric, over all their pairs or those of one group.

    Its `verdict` is on questions like these. A gate also asks whether B `fell` on these very rows.
    """

    method: Method
    metric: Metric
    #: Of all its pairs, with or without a value.
    places: Sequence[int]
    #: Of its samples that only B has, in the padded pairing.
    own_places: Sequence[int]
    max_unpaired: float
    group: str | None = None
    #: True for a group or a check, which can fail a gate, but need not prove anything.
    is_part: bool = False
    #: By place, the rows that were asked again. A finished confirmation fills it in.
    flips: Mapping[int, Flip] = field(default_factory=dict)

    @property
    def pairing(self) -> Pairing:
        return self.method.pairing

    @cached_property
    def paired(self) -> int:
        return sum(map(self.metric.is_known, self.places))

    @cached_property
    def change(self) -> Change:
        return self._change_over(self.places)

    def _change_over(self, places: Sequence[int]) -> Change:
        metric, a, b = self.metric, self.pairing.a, self.pairing.b

        def repeats() -> Iterable[RowScores]:
            known = filter(metric.is_known, places if self.has_draws else ())
            return (
                RowScores(n, a[n].scores(metric.source), b[n].scores(metric.source)) for n in known
            )

        means = ((n, metric.a[n], metric.b[n]) for n in places if metric.is_known(n))
        return Change(self.method, metric, means, repeats)

    @property
    def has_draws(self) -> bool:
        """A preference is one draw for both sides, and labels stand for other samples too."""
        return (
            self.method.trusts_judge and self.metric.grades_rows and not self.metric.is_preference
        )

    @property
    def verdict(self) -> str:
        return self.verdict_on(self.change)

    @property
    def fell(self) -> bool:
        """True if B is worse, be it only on these rows."""
        return self.fell_in(self.change)

    def fell_in(self, change: Change) -> bool:
        return change.is_worse_on_these_rows or self.verdict_on(change) == WORSE

    @property
    def outcome(self) -> str:
        return self.outcome_of(self.change)

    def outcome_of(self, change: Change) -> str:
        """The verdict, or WORSE_HERE if that does not tell of a loss on these rows."""
        verdict = self.verdict_on(change)
        return WORSE_HERE if change.is_worse_on_these_rows and verdict != WORSE else verdict

    def verdict_on(self, change: Change, *, corrected: bool = True) -> str:
        difference, margin = change.difference, self.metric.margin
        if (change.p_value if corrected else difference.p_value) < ALPHA:
            return BETTER if self.metric.sign * difference.mean > 0 else WORSE
        is_close = -margin <= difference.interval[0] and difference.interval[1] <= margin
        return EQUIVALENT if is_close and not self.is_doubtful else UNDECIDED

    def could_show_a_collapse(self, rows_in_all: float, tests: int) -> bool:
        """For a run that stops early. Only a row that A gets right can break."""
        enough, metric = rows_to_show_a_collapse(tests), self.metric
        can_break = sum(score != metric.worst for score in self.change.before)
        # If A fails nearly all of them, there is little to lose.
        return can_break >= enough or len(self.places) >= min(rows_in_all, 5 * enough)

    @property
    def decided_a_stop(self) -> bool:
        """The run stopped at just enough evidence, so any further correction would undo it."""
        return not self.is_part and self.method.stopped_on(self.metric.name)

    @property
    def is_doubtful(self) -> bool:
        """True if more samples of the same kind would not show the runs to be equivalent."""
        return bool(self.too_many_unpaired) or self.has_erratic_judge

    @property
    def all_fail(self) -> bool:
        """Both runs have the worst score everywhere, so the fault is likely the test's."""
        metric, change = self.metric, self.change
        is_scored = metric.is_bounded and not metric.is_preference
        return is_scored and all(x == metric.worst for x in chain(change.before, change.after))

    @property
    def has_erratic_judge(self) -> bool:
        return self.pairing.has_erratic_judge and self.method.trusts_judge

    @cached_property
    def fixed(self) -> list[int]:
        return self._moved(self.metric.sign)

    @cached_property
    def broken(self) -> list[int]:
        confirmed = (place for place, flip in self.flips.items() if flip.kind == BROKEN)
        return sorted({*self._moved(-self.metric.sign), *confirmed})

    @property
    def broken_at_worst(self) -> set[int]:
        """The rows that B fails and of which A has no score, by place in the padded pairing."""
        metric, worst, firsts = self.metric, self.worst_case, self.pairing.padded.a
        rows = zip(worst.places, worst.after, strict=True) if worst and self.has_draws else ()
        return {n for n, y in rows if not (firsts[n].scores(metric.source) or metric.passes(y))}

    @cached_property
    def flaky(self) -> list[int]:
        """Those that flipped, and did not keep to that when they were asked again."""
        return [place for place, flip in self.flips.items() if flip.kind == FLAKY]

    def _moved(self, sign: int) -> list[int]:
        """Seconds and dollars differ for every sample, and fix or break none."""
        metric, flaky = self.metric, set(self.flaky)
        places = (n for n in self.change.places if n not in flaky) if metric.grades_rows else ()
        return [place for place in places if sign * (metric.b[place] - metric.a[place]) > 1e-9]

    @cached_property
    def left_out(self) -> dict[str, int]:
        pairing = self.pairing
        (a, b), added, removed = pairing.runs, len(pairing.added), pairing.removed
        counts = {"added": max(0, added - a.not_asked), "removed": max(0, removed - b.not_asked)}
        counts["edited"] = len(pairing.edited)
        if pairing.unpaired:
            counts["unpaired"] = pairing.unpaired
        counts = {} if self.is_part else counts
        counts |= {"errored": 0, "invalid": 0, "unscored": 0}
        for place in self.places:
            if not self.metric.is_known(place) and (why := self._why_left_out(place)):
                counts[why] = counts.get(why, 0) + 1
        return counts

    def _why_left_out(self, place: int) -> str | None:
        """None for a row that does not have the check that is measured."""
        metric, sides = self.metric, (self.pairing.a[place], self.pairing.b[place])
        values = metric.a[place], metric.b[place]
        lacking = [each for each, value in zip(sides, values, strict=True) if math.isnan(value)]
        explained = [each.errored or each.invalid(metric.source) for each in lacking]
        is_of_some_rows = is_of_a_check(metric.source) or metric.source == PASSED
        if is_of_some_rows and len(lacking) == 2 and not all(explained):
            return None
        if any(each.errored or each.lacks_reply for each in lacking):
            return "errored"
        if metric.is_usage:
            is_cached = any(Usage.unpacked(each.first.usage).cached for each in lacking)
            return "cached" if is_cached else "unmeasured"
        return "invalid" if any(explained) and not metric.is_preference else "unscored"

    @cached_property
    def too_many_unpaired(self) -> float | None:
        """The share of the samples that were left out and could hide a loss, if past the limit."""
        counts, pairing, metric = dict(self.left_out, cached=0), self.pairing, self.metric
        if pairing.is_a_draw:
            counts |= {"added": 0, "removed": 0}
        elif counts.get("added") and metric.is_bounded:
            new = (metric.of_repeats(each.scores(metric.source)) for each in pairing.added)
            counts["added"] = min(counts["added"], sum(score != metric.best for score in new))
        share = sum(counts.values()) / (sum(counts.values()) + self.paired)
        return share if share > self.max_unpaired else None

    @cached_property
    def unseen(self) -> float:
        """The share of the rows of which B's run says nothing: it lacks them, or their score."""
        metric, pairing = self.metric, self.pairing
        seen, unseen = len(self.own_places), pairing.dropped + self.left_out.get("unpaired", 0)
        for place in self.places:
            sample = pairing.b[place]
            if not math.isnan(metric.b[place]):
                seen += 1
            elif math.isnan(metric.a[place]):  # The metric may be none of this row's.
                is_lost = sample.errored or sample.invalid(metric.source)
                unseen += bool(is_lost or sample.lacks_reply)
            else:
                unseen += self._why_left_out(place) != "cached"
        return unseen / (seen + unseen)

    @cached_property
    def worst_case(self) -> Change | None:
        """With what is missing counted against B, if anything does count."""
        metric, padded = self.metric, self.pairing.padded
        if metric.is_preference:
            shares = preference_at_worst(metric, padded.b, self.places)
            return Change(self.method, metric, shares) if shares else None
        is_whole = not self.own_places and not any(
            padded.b[n].errored or padded.b[n].invalid(metric.source) or not metric.is_known(n)
            for n in self.places
        )
        if is_whole or not metric.grades_rows:
            return None
        if not (rows := at_worst(metric, padded, chain(self.places, self.own_places))):
            return None
        values = ((place, metric.of_repeats(a), metric.of_repeats(b)) for place, a, b in rows)
        means = [each for each in values if not math.isnan(sum(each))]
        method = replace(self.method, pairing=padded)
        return Change(method, metric, means, lambda: rows if self.has_draws else ())

    @cached_property
    def unread(self) -> Unread:
        pairing, whole = self.pairing, self.change
        a, b = (
            sum(side[n].unread for n in whole.places) if "unread" in run.report["samples"] else None
            for side, run in zip((pairing.a, pairing.b), pairing.runs, strict=True)
        )
        if not ((a or b) and self.metric.grades_rows):
            return Unread(a, b, False)
        read = [n for n in whole.places if not (pairing.a[n].unread or pairing.b[n].unread)]
        if not read:
            return Unread(a, b, True)
        rest = self._change_over(read)
        total = whole.difference.mean * self.paired
        theirs = total - rest.difference.mean * len(read)
        is_much = abs(theirs) > 1e-6 and theirs * total >= total**2 / 2 - 1e-6
        verdicts = {self.verdict_on(each, corrected=False) for each in (rest, whole)}
        return Unread(a, b, is_much or len(verdicts) > 1)

    @cached_property
    def labels(self) -> LabelReview | None:
        """None if it goes by no labels."""
        if not isinstance(method := self.method, Corrected):
            return None
        metric, change = self.metric, self.change
        found = method.correct(change.places, change.before, change.after, metric.bounds)
        both = [
            each
            for place, labels in method.labels.items()
            if metric.is_known(place)
            for each in zip((metric.a[place], metric.b[place]), labels, strict=True)
        ]
        more = found.more_labels(metric.margin) if self.verdict == UNDECIDED else 0
        return LabelReview(found, agreement(both, metric.bounds), method.one_sided, more)

    @property
    def whole_score(self) -> tuple[float, int] | None:
        """What B's run reported, and of how many samples, whether or not they pair."""
        report, name = self.pairing.runs[1].report, self.metric.name
        if self.metric.is_preference or (score := report["metrics"].get(name)) is None:
            return None
        return float(score), report["n"].get(name, report["samples"]["scored"])

    @property
    def worst_first(self) -> tuple[bool, float]:
        """A sort key. Metrics are put on one scale by their ranges."""
        return not self.fell, -self.change.loss / (self.metric.span or 1)

    @property
    def samples_needed(self) -> int | None:
        """About how many pairs would settle an undecided comparison."""
        if self.verdict != UNDECIDED or self.is_doubtful or not self.method.trusts_judge:
            return None
        if self.metric.draws:  # How its spread shrinks with more samples is not known.
            return None
        difference, margin, span = self.change.difference, self.metric.margin, self.metric.span
        size = abs(difference.mean)
        if not (target := max(size, margin)):
            return None
        needed = samples_to_detect(target, difference.variance)
        if not size:
            # With no differences at all, this many bring the interval inside the margin.
            needed = max(needed, math.ceil(Z**2 * (span / margin - 1)))
        return max(
            needed, math.ceil(self.paired * 1.25), math.ceil(6 * span / target) if size else 0
        )
