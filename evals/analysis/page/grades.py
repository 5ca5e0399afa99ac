"""The word that the page shows for a sample's score."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from evals import wording
from evals.analysis.results import Results
from evals.analysis.summary import bounds_of, is_pass_or_fail
from evals.analysis.transcripts import Transcript
from evals.core import JsonObject
from evals.store.tally import CONTRADICTION, INVALID


class SampleGrade(NamedTuple):
    """How a sample did."""

    #: right, partial, wrong, error, invalid or unscored; for versus, fixed, broken or tie.
    state: str
    text: str


class GradeScale:
    """What a run's score means: right at the best end of its range, wrong at the other."""

    def __init__(self, run: Results, metric: str | None, higher_is_better: bool) -> None:
        self._metric, tally, report = metric or "", run.tally, run.report
        seen = [o.scores[self._metric] for o in tally.outcomes if self._metric in o.scores]
        low, high = bounds_of(self._metric, tally, report["ranges"]) or (min(seen), max(seen))
        self._best, self._worst = (high, low) if higher_is_better else (low, high)
        self._is_pass_or_fail = is_pass_or_fail(self._metric, tally, report["ranges"])

    def grade(self, repeats: Sequence[Transcript]) -> SampleGrade:
        scores = [each.scores[self._metric] for each in repeats if self._metric in each.scores]
        if not scores:
            return self._without_score(repeats)
        return self._of_scores(scores, is_repeated=len(repeats) > 1)

    def _of_scores(self, scores: Sequence[float], *, is_repeated: bool) -> SampleGrade:
        mean, right = math.fsum(scores) / len(scores), scores.count(self._best)
        is_worst = scores.count(self._worst) == len(scores)
        state = "right" if right == len(scores) else "wrong" if is_worst else "partial"
        if not self._is_pass_or_fail:
            return SampleGrade(state, wording.number(mean))
        return SampleGrade(state, f"{right} of {len(scores)}" if is_repeated else state)

    def _without_score(self, repeats: Sequence[Transcript]) -> SampleGrade:
        outcomes = [each.outcome for each in repeats]
        if any("error" in outcome for outcome in outcomes):
            return SampleGrade("error", "error")
        if any(map(self._is_unscored, outcomes)):
            return SampleGrade("invalid", "unscored")
        return SampleGrade("unscored", str(outcomes[0].get("choice", "no score")))

    def _is_unscored(self, outcome: JsonObject) -> bool:
        is_open = "unscored" in outcome or self._metric in outcome.get("unscored_checks", ())
        return is_open or outcome.get("choice") == INVALID

    def opening(self, repeats: Sequence[Transcript]) -> int:
        """The place of the worst repeat. To have no score is worse only than to be right."""

        def shortfall(place: int) -> tuple[float, bool]:
            score = repeats[place].scores.get(self._metric)
            return (0, True) if score is None else (abs(score - self._best), False)

        return max(range(len(repeats)), key=shortfall)


class PreferenceScale(GradeScale):
    """For a score that says which of two replies is better."""

    def grade(self, repeats: Sequence[Transcript]) -> SampleGrade:
        found = super().grade(repeats)
        was_judged = any(CONTRADICTION in each.scores for each in repeats)
        return SampleGrade("tie", "identical") if found.state == "tie" and not was_judged else found

    def _of_scores(self, scores: Sequence[float], *, is_repeated: bool) -> SampleGrade:
        if not (lean := math.fsum(scores)):
            return SampleGrade("tie", "tie")
        return SampleGrade("fixed", "B wins") if lean > 0 else SampleGrade("broken", "A wins")

    def opening(self, repeats: Sequence[Transcript]) -> int:
        """No vote is a failure, so it is the one nearest to their mean."""
        votes = {
            n: s for n, r in enumerate(repeats) if (s := r.scores.get(self._metric)) is not None
        }
        mean = math.fsum(votes.values()) / (len(votes) or 1)
        return min(votes, key=lambda place: abs(votes[place] - mean), default=0)
