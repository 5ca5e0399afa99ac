"""The rows that flipped between two runs, and their fresh draws."""

from dataclasses import dataclass, field
from functools import cached_property

from evals.analysis.comparing.metrics import Metric
from evals.analysis.comparing.pairing import Pairing, ScoredSample, samples_of
from evals.analysis.results import Results
from evals.analysis.stats.confirming import evidence_of_change
from evals.store.tally import CHECKS_HASH

BROKEN, FIXED, FLAKY = "broken", "fixed", "flaky"


@dataclass(eq=False)
class Flip:
    """A row whose score moved, and whether each of its fresh draws passed."""

    #: True if B did worse.
    fell: bool
    a: list[bool] = field(default_factory=list)
    b: list[bool] = field(default_factory=list)
    rounds: int = 0
    #: What the draws have shown it to be.
    kind: str = FLAKY

    @property
    def evidence(self) -> float:
        """That the row has changed in the way that it flipped."""
        better, worse = (self.a, self.b) if self.fell else (self.b, self.a)
        return evidence_of_change(sum(better), sum(worse), len(self.b))

    @property
    def counts(self) -> dict[str, dict[str, int]]:
        sides = {"a": self.a, "b": self.b}
        return {name: {"passed": sum(each), "asked": len(each)} for name, each in sides.items()}

    def confirm(self) -> None:
        self.kind = BROKEN if self.fell else FIXED


def is_far(metric: Metric, x: float, y: float) -> bool:
    """A graded score moves a little on nearly every row."""
    return abs(x - y) > (metric.span / 4 - 1e-9 if metric.is_graded else 1e-9)


def repeats_run(draw: Results, run: Results) -> bool:
    """True if the draw is complete, and had the run's own rows and checks."""

    def marks(sample: ScoredSample) -> tuple[object, ...]:
        return sample.key, sample.first.row_hash, sample.first.facts.get(CHECKS_HASH)

    return draw.is_complete and {*map(marks, samples_of(draw))} <= {*map(marks, samples_of(run))}


class Draws:
    """Those that are saved for a pair of runs."""

    def __init__(self, pairing: Pairing) -> None:
        self._pairing, (a, b) = pairing, pairing.runs
        #: With those that did not finish.
        self.saved = b.draws_against(a)
        of_each = [
            [(d, run) for run in self.saved if (d := run.draw) and d.of == side.run_id]
            for side in (a, b)
        ]
        of_a, of_b = (
            [(draw, run) for draw, run in draws if repeats_run(run, side)]
            for draws, side in zip(of_each, (a, b), strict=True)
        )
        #: Why A could not be asked again, if it could not.
        self.why_alone = next(filter(None, (draw.why_alone for draw, _ in of_b)), None)
        #: B is asked last in each round.
        self.rounds = max((draw.round for draw, _ in of_b), default=0)
        if self.why_alone:
            of_a, of_b = [], [(draw, run) for draw, run in of_b if draw.why_alone]
        self._counted = of_a, of_b

    @property
    def runs(self) -> list[Results]:
        return [run for side in self._counted for _, run in side]

    @cached_property
    def _samples(self) -> list[dict[int, dict[int, ScoredSample]]]:
        """For A and for B, by place and round."""
        found: list[dict[int, dict[int, ScoredSample]]] = [{}, {}]
        for side, firsts in enumerate((self._pairing.a, self._pairing.b)):
            places = {sample.key: place for place, sample in enumerate(firsts)}
            for draw, run in self._counted[side]:
                for sample in (each for each in samples_of(run) if each.key in places):
                    found[side].setdefault(places[sample.key], {})[draw.round] = sample
        return found

    @property
    def places(self) -> set[int]:
        return set(self._samples[1])

    def scores_of_b(self, metric: Metric, place: int) -> list[float]:
        """Of its first round alone, since whether there was another depends on that."""
        rounds = self._samples[1].get(place)
        return _scores(rounds[min(rounds)], metric, metric.worst) if rounds else []

    def flip(self, metric: Metric, place: int, x: float, y: float) -> Flip:
        """A draw passes if it is nearer to the better of the first scores, A's `x` and B's `y`."""
        flip = Flip(fell=metric.sign * (y - x) < 0)
        middle = (x + y) / 2

        def passes(scores: list[float]) -> list[bool]:
            return [metric.sign * (score - middle) > 0 for score in scores]

        of_a, of_b = (side.get(place, {}) for side in self._samples)
        for number in sorted(of_b.keys() if self.why_alone else of_b.keys() & of_a.keys()):
            flip.a += [] if self.why_alone else passes(_scores(of_a[number], metric, metric.best))
            flip.b += passes(_scores(of_b[number], metric, metric.worst))
            flip.rounds += 1
        return flip


def _scores(sample: ScoredSample, metric: Metric, if_missing: float) -> list[float]:
    """As in a gate's worst case, what is missing counts against B."""
    return [each.scores.get(metric.source, if_missing) for each in sample.repeats]
