"""Which sample of one run is which sample of another."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field

from evals.analysis.results import Results
from evals.store.events import sample_index
from evals.store.tally import INVALID, Outcome, by_sample, sample_mean


@dataclass(slots=True)
class Scored:
    """A sample, with its repeats averaged."""

    first: Outcome
    #: None if no repeat has the score.
    value: float | None
    #: The share of its repeats that ended in an error.
    errored: float
    #: The share that lack the score because the judge gave no verdict.
    invalid: float

    @property
    def sample_id(self) -> str:
        return self.first.sample_id


@dataclass
class Pairing:
    #: a[i] and b[i] are one sample.
    a: list[Scored] = field(default_factory=list)
    b: list[Scored] = field(default_factory=list)
    added: int = 0
    removed: int = 0
    edited: int = 0


def scored_samples(results: Results, metric: str) -> list[Scored]:
    samples = []
    for repeats in by_sample(results.tally.outcomes):
        having = [outcome for outcome in repeats if metric in outcome.scores]
        errors = sum(outcome.error is not None for outcome in repeats)
        value = (
            None
            if not having
            else having[0].scores[metric]
            if len(having) == 1
            else sample_mean(having, metric)
        )
        invalid = sum(o.facts.get("choice") == INVALID and metric not in o.scores for o in repeats)
        shares = (count and count / len(repeats) for count in (errors, invalid))
        samples.append(Scored(repeats[0], value, *shares))
    return samples


def pair(a: Results, b: Results, metric: str) -> Pairing:
    left, right, pairing = scored_samples(a, metric), scored_samples(b, metric), Pairing()

    def match(key: Callable[[Outcome], Hashable], same: Callable[[Outcome, Outcome], bool]) -> None:
        """Take out those whose key is unique on both sides."""
        nonlocal left, right
        ours, theirs = _by_unique(left, key), _by_unique(right, key)
        for name in ours:
            if name in theirs and same(ours[name].first, theirs[name].first):
                pairing.a.append(ours[name])
                pairing.b.append(theirs[name])
            elif name in theirs:
                pairing.edited += 1
        left, right = (
            [s for s in side if key(s.first) not in ours or key(s.first) not in theirs]
            for side in (left, right)
        )

    if a.is_foreign or b.is_foreign:
        match(lambda outcome: outcome.sample_id, lambda x, y: True)
    else:
        match(lambda outcome: outcome.row_id, _same_question)
        match(lambda outcome: outcome.row_hash, lambda x, y: True)
        left, right = _match_duplicates(left, right, pairing)
        match(lambda outcome: outcome.question_hash, lambda x, y: True)
        # What is left in the same place on both sides was edited there.
        match(lambda o: None if o.row_id else sample_index(o.sample_id), lambda x, y: False)
    pairing.removed, pairing.added = len(left), len(right)
    return pairing


def _by_unique(samples: list[Scored], key: Callable[[Outcome], Hashable]) -> dict[Hashable, Scored]:
    found: dict[Hashable, Scored] = {}
    repeated: set[Hashable] = {None}
    for sample in samples:
        name = key(sample.first)
        if found.setdefault(name, sample) is not sample:
            repeated.add(name)
    for name in repeated:
        found.pop(name, None)
    return found


def _match_duplicates(
    left: list[Scored], right: list[Scored], pairing: Pairing
) -> tuple[list[Scored], list[Scored]]:
    """Identical rows pair by which occurrence they are."""

    def numbered(samples: list[Scored]) -> dict[tuple[str | None, int], Scored]:
        seen: Counter[str | None] = Counter()
        keyed = {}
        for sample in samples:
            seen[sample.first.row_hash] += 1
            keyed[sample.first.row_hash, seen[sample.first.row_hash]] = sample
        return keyed

    ours, theirs = numbered(left), numbered(right)
    for key in [key for key in ours if key in theirs]:
        pairing.a.append(ours.pop(key))
        pairing.b.append(theirs.pop(key))
    return list(ours.values()), list(theirs.values())


def _same_question(a: Outcome, b: Outcome) -> bool:
    return a.row_hash == b.row_hash or (
        a.question_hash is not None and a.question_hash == b.question_hash
    )
