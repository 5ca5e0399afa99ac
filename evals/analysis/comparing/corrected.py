"""What people would say of all the samples, from a judge's grades and their labels of a few."""

import math
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Self

from evals.analysis.comparing.criteria import Labels
from evals.analysis.comparing.methods import Method
from evals.analysis.comparing.pairing import Pairing
from evals.analysis.stats.intervals import Estimate, estimate
from evals.analysis.stats.paired import Difference
from evals.analysis.stats.ppi import PpiEstimate, ppi_mean
from evals.core import InputError, Interval

#: From so many labels up, the interval has been seen to hold.
FEWEST_TO_TRUST = 30


@dataclass
class CorrectedMean:
    """The corrected figure, beside the two that it is made from."""

    ppi: PpiEstimate
    judge: Estimate
    people: Estimate | None
    #: How many samples could be labelled.
    open_to_labels: int

    def more_labels(self, margin: float) -> int | None:
        """About how many would show the difference, or that it is within the margin.

        None if there are not so many samples.
        """
        ppi = self.ppi
        needed = ppi.labels_to_detect(max(abs(ppi.mean), margin)) or math.inf
        if ppi.labels < FEWEST_TO_TRUST and needed > self.open_to_labels:
            needed = min(FEWEST_TO_TRUST, self.open_to_labels)
        if needed > self.open_to_labels or ppi.labels >= self.open_to_labels:
            return None
        return int(min(self.open_to_labels, max(needed, ppi.labels + 10))) - ppi.labels


@dataclass
class LabelReview:
    """What people's labels say of a judge's figure."""

    corrected: CorrectedMean
    agreement: float
    #: How many labels have no counterpart in the other run.
    one_sided: int = 0
    #: How many more would settle the verdict. None if there are not so many samples.
    more_needed: int | None = 0


def correction(
    judged: Sequence[float],
    labels: Mapping[int, float],
    clusters: Sequence[Hashable] | None,
    bounds: Interval,
    certain: Collection[int] = (),
) -> CorrectedMean:
    """The arguments are those of `ppi_mean`."""
    theirs = [clusters[place] for place in labels] if clusters else None
    return CorrectedMean(
        ppi_mean(judged, labels, clusters, bounds, certain),
        estimate(judged, clusters, bounds),
        estimate(list(labels.values()), theirs, bounds) if labels else None,
        len(judged) - len(certain),
    )


def agreement(both: Sequence[tuple[float, float]], bounds: Interval) -> float:
    """The share of a judge's values that are in the same third of the range as their labels."""

    def third(value: float) -> int:
        return min(2, int(3 * (value - bounds[0]) / (bounds[1] - bounds[0])))

    return fmean(third(judged) == third(label) for judged, label in both)


@dataclass
class Corrected(Method):
    """For scores of which people have checked some."""

    #: By place, what people say of A's reply and of B's.
    labels: Mapping[int, tuple[float, float]]
    #: How many labels have no counterpart in the other run.
    one_sided: int
    #: The places whose scores no judge had a part in, such as the worst score of an error.
    certain: Collection[int]
    trusts_judge = False

    @classmethod
    def by(cls, labels: Labels, pairing: Pairing) -> Self:
        (first, second), found = pairing.runs, {}
        for place, (x, y) in enumerate(zip(pairing.a, pairing.b, strict=True)):
            a, b = labels.get((first.run_id, x.key)), labels.get((second.run_id, y.key))
            if a is not None and b is not None:
                found[place] = a, b
        if not found:
            raise InputError(
                "No sample has a label for both runs. `evals label A B` makes a sheet for two."
            )
        errors = {place for place, sample in enumerate(pairing.padded.b) if sample.errored == 1}
        return cls(pairing, found, len(labels) - len(found) * len({first, second}), errors)

    def correct(
        self, places: Sequence[int], a: Sequence[float], b: Sequence[float], bounds: Interval
    ) -> CorrectedMean:
        span = bounds[1] - bounds[0]
        changes = [after - before for before, after in zip(a, b, strict=True)]
        certain = {n for n, place in enumerate(places) if place in self.certain}
        labelled = ((n, self.labels.get(place)) for n, place in enumerate(places))
        said = {n: both[1] - both[0] for n, both in labelled if both and n not in certain}
        return correction(changes, said, self.pairing.clusters(places), (-span, span), certain)

    def test(
        self, places: Sequence[int], a: Sequence[float], b: Sequence[float], bounds: Interval
    ) -> Difference:
        found = self.correct(places, a, b, bounds).ppi
        variance = len(places) * (found.floor + found.reducible)
        figures = found.mean, found.interval, found.p_value
        return Difference(*figures, "PPI++", variance, len(places), allows_for_rare=True)
