"""What a log adds up to. A live run, a resumed one and a reader all count through this."""

from __future__ import annotations

import math
import sys
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any, get_args

from evals.core import DoubtKind, JsonObject, SampleKey
from evals.store.events import Line, is_outcome, is_paid, key_of
from evals.store.usage import Meter, token_counts

INVALID = "__invalid__"
#: The type of the event that holds a `Doubt`.
DOUBT = "doubt"
#: The metrics of `eval=checks`: that of the whole row, and the start of each check's.
PASSED, CHECK_PREFIX = "passed", "checks/"
#: Its weighted score, and the start of each number that a check gives.
WEIGHTED, NUMBER_PREFIX = "score", "scores/"
#: With a number's name, the topic of a warning that its function may have meant 0 as a failure.
MAY_MEAN_FAILURE = "may mean failure: "
#: The fact that lists a row's metrics whose checks have a weight of 0, and so decide nothing.
WEIGHTLESS = "weightless"
#: The fact that holds what another tool needs of a sample for a metric that is no mean, and the
#: result that holds the draws of such metrics.
VALUES, BOOTSTRAP = "values", "bootstrap"
#: The fact that names a judge which the eval has chosen, and not the config.
JUDGED_BY = "judged_by"
#: Ending a name among a row's unscored checks, it stands for any metric that starts that way.
ANY_NUMBER = "*"
#: The metrics of `versus`. A pair of equal replies, which no judge sees, has only the first.
PREFERENCE, CONTRADICTION, LONGER_WINS = "preference", "contradiction", "longer_wins"
#: Why a pair of `versus` is unscored, if B's run had an error in place of the reply.
B_FAILED = "b_failed"
#: A digest of the source of the functions that checked a sample.
CHECKS_HASH = "checks_hash"
#: Marks a row that an early stop or `max_samples` left out, and was asked because it must pass.
OUT_OF_TURN = "out_of_turn"

_DOUBT_KINDS = get_args(DoubtKind)


@dataclass(slots=True)
class Outcome:
    """How one repeat of one sample ended."""

    sample_id: str
    repeat: int
    loop: int
    scores: Mapping[str, float]
    #: Any of error (its kind), truncated, over_limit, loose, unscored, unscored_checks, weightless,
    #: choice, label, group, cluster and batch, and each kind of `Doubt`, with any cure.
    facts: Mapping[str, Any]
    #: What a comparison pairs on. `sample_hash` is `row_hash` without any reply in the row.
    row_id: str | None = None
    row_hash: str | None = None
    sample_hash: str | None = None
    question_hash: str | None = None
    #: A packed `Usage`, if the system under test was called.
    usage: bytes | None = None

    @property
    def key(self) -> SampleKey:
        return SampleKey(self.sample_id, self.repeat, self.loop)

    @property
    def error(self) -> str | None:
        return self.facts.get("error")

    def weighs(self, metric: str) -> bool:
        return metric in self.scores and metric not in self.facts.get(WEIGHTLESS, ())

    def lacks_verdict(self, metric: str) -> bool:
        """True if it has no such score because its judge or a check of its row could not tell."""
        facts = self.facts
        is_open = facts.get("choice") == INVALID or facts.get("unscored") == metric
        if unscored := facts.get("unscored_checks"):
            starts = (name[:-1] for name in unscored if name.endswith(ANY_NUMBER))
            is_any = metric.startswith(tuple(starts))
            is_open = is_open or is_any or metric in unscored
        return is_open and metric not in self.scores


@dataclass
class Spend:
    """What one role's calls used."""

    calls: int = 0
    cache_hits: int = 0
    retries: int = 0
    #: The calls and attempts whose tokens or cost were counted.
    billed: int = 0
    usage: Counter[str] = field(default_factory=Counter)
    known_cost: float = 0.0
    unpriced: int = 0
    #: Attempts that were given up, and that the server may have billed without saying.
    abandoned: int = 0
    #: The most that one call has cost, used and written.
    dearest: float = 0.0
    most_tokens: int = 0
    most_written: int = 0
    first_tokens: array[float] = field(default_factory=lambda: array("f"))
    latencies: array[float] = field(default_factory=lambda: array("f"))
    served: set[str] = field(default_factory=set)
    #: By a model's id, the API that any of its requests went through in place of its own.
    fallback_apis: dict[str, str] = field(default_factory=dict)

    @property
    def cost(self) -> float | None:
        return None if self.unpriced else round(self.known_cost, 10)


class Tally:
    """A log's outcomes and spending, added up line by line."""

    def __init__(self, *, for_pairing: bool = False) -> None:
        self.outcomes: list[Outcome] = []
        #: These are no fair draw from the samples, so they count in no score.
        self.out_of_turn: list[Outcome] = []
        self.errors: Counter[str] = Counter()
        self.first_errors: dict[str, str] = {}
        #: For each kind of `Doubt` and cure, the earliest row that has it, and that reply's end.
        self.doubt_examples: dict[tuple[str, str], tuple[int, str]] = {}
        self.spend: defaultdict[str, Spend] = defaultdict(Spend)
        self.score_sums: Counter[str] = Counter()
        self.score_counts: Counter[str] = Counter()
        #: The `sample_id`, the `input` and any `id` of each sample that is marked `must_pass`.
        self.must_pass: dict[SampleKey, JsonObject] = {}
        self._meter = Meter() if for_pairing else None
        self._shared: dict[str, Mapping[str, Any]] = {}

    def add(self, line: Line) -> None:
        if is_paid(line):
            self._add_call(line["role"], line["type"], line["data"])
            if self._meter:
                self._meter.add(line)
        elif is_outcome(line):
            self._add_outcome(line)
        elif kind := doubt_in(line):
            example = key_of(line).row, str(line["data"].get("example"))
            doubt = kind, str(line["data"].get("cure") or "")
            self.doubt_examples[doubt] = min(example, self.doubt_examples.get(doubt, example))

    def _add_call(self, role: str, kind: str, data: JsonObject) -> None:
        if kind == "abandoned_attempt":
            self.spend[role].abandoned += 1
        if kind not in ("sampling", "failed_attempt"):
            return
        spend = self.spend[role]
        if kind == "sampling":
            spend.calls += 1
            if isinstance(fallback := data.get("fallback_api"), dict):
                spend.fallback_apis |= fallback
            fingerprint = data.get("system_fingerprint")
            if model := data.get("model"):
                spend.served.add(f"{model} ({fingerprint})" if fingerprint else str(model))
            if data.get("latency") is not None:
                spend.latencies.append(data["latency"])
            if isinstance(data.get("first_token"), float):
                spend.first_tokens.append(data["first_token"])
        if source := data.get("source"):
            spend.cache_hits += source == "cache"
            return
        spend.retries += data.get("attempts", 1) - 1
        counts = token_counts(data.get("usage"))
        spend.billed += bool(counts or data.get("cost_usd"))
        for name, count in counts.items():
            spend.usage[name] += count
        if (tokens := counts.get("total_tokens", 0)) > spend.most_written:
            spend.most_tokens = max(spend.most_tokens, tokens)
            spend.most_written = max(spend.most_written, tokens - counts.get("prompt_tokens", 0))
        spend.dearest = max(spend.dearest, data.get("cost_usd") or 0)
        if (cost := data.get("cost_usd")) is None:
            spend.unpriced += 1
        else:
            spend.known_cost += cost

    def _add_outcome(self, line: Line) -> None:
        facts = dict(line["data"])
        scores = facts.pop("scores", {})
        message = facts.pop("message", "")
        question = facts.pop("question", "")
        facts.pop("fields", None)
        if facts.pop("must_pass", False):
            names = {"sample_id": line["sample_id"], "id": facts.get("id"), "input": question}
            self.must_pass[key_of(line).sample] = {k: v for k, v in names.items() if v is not None}
        identity = [facts.pop(name, None) for name in ("id", "sample_hash", "question_hash")]
        outcome = Outcome(
            sys.intern(line["sample_id"]),
            line.get("repeat", 0),
            line.get("loop", 0),
            self._share(scores),
            self._share(facts),
        )
        if self._meter:
            outcome.usage = self._meter.close(outcome.key)
            identity.append(line.get("row_hash"))
            interned = (None if part is None else sys.intern(part) for part in identity)
            outcome.row_id, outcome.sample_hash, outcome.question_hash, outcome.row_hash = interned
        if OUT_OF_TURN in facts:
            self.out_of_turn.append(outcome)
            return
        self.outcomes.append(outcome)
        if kind := outcome.error:
            self.errors[kind] += 1
            self.first_errors.setdefault(kind, message)
        for name, score in scores.items():
            self.score_sums[name] += score
            self.score_counts[name] += 1

    def _share(self, mapping: Mapping[str, Any]) -> Mapping[str, Any]:
        """Most outcomes are alike, so they share one copy; that keeps a large run small."""
        if len(self._shared) > 10_000:
            return {sys.intern(name): value for name, value in mapping.items()}
        return self._shared.setdefault(repr(mapping), mapping)

    def scored(self) -> Iterator[Outcome]:
        return (outcome for outcome in self.outcomes if not outcome.error)

    def count(self, fact: str) -> int:
        return sum(bool(outcome.facts.get(fact)) for outcome in self.outcomes)

    def cures(self, kind: str) -> Counter[str]:
        """How many outcomes with this doubt have each cure; the empty text stands for none."""
        found = (outcome.facts[kind] for outcome in self.outcomes if kind in outcome.facts)
        return Counter(sorted(cure if isinstance(cure, str) else "" for cure in found))

    def mean(self, metric: str) -> float | None:
        """The mean over samples of each sample's mean over its repeats."""
        means = sample_means(self.outcomes, metric)
        return math.fsum(means) / len(means) if means else None

    def means(self) -> dict[str, float]:
        return {name: mean for name in self.score_counts if (mean := self.mean(name)) is not None}

    @property
    def tokens(self) -> int:
        return sum(spend.usage["total_tokens"] for spend in list(self.spend.values()))

    @property
    def known_cost(self) -> float:
        return sum(spend.known_cost for spend in list(self.spend.values()))


def agrees(mean: float | None, figure: float) -> bool:
    """An eval or another tool may have added its numbers up in single precision."""
    return mean is not None and math.isclose(mean, figure, rel_tol=1e-6, abs_tol=1e-9)


def is_a_number(metric: str) -> bool:
    return metric == WEIGHTED or metric.startswith(NUMBER_PREFIX)


def is_of_a_check(metric: str) -> bool:
    """Only the rows that have the check have such a metric."""
    return metric.startswith((CHECK_PREFIX, NUMBER_PREFIX))


def by_sample(outcomes: Iterable[Outcome], metric: str | None = None) -> Iterator[list[Outcome]]:
    """Each sample's repeats, in an order that does not depend on which finished first."""
    chosen = [outcome for outcome in outcomes if metric is None or metric in outcome.scores]
    # Stable sorts on keys that exist already, rather than one on a new tuple for each outcome.
    chosen.sort(key=attrgetter("repeat"))
    chosen.sort(key=attrgetter("sample_id"))
    chosen.sort(key=lambda outcome: len(outcome.sample_id))
    chosen.sort(key=attrgetter("loop"))
    repeats: list[Outcome] = []
    for outcome in chosen:
        if repeats and (outcome.sample_id, outcome.loop) != (repeats[0].sample_id, repeats[0].loop):
            yield repeats
            repeats = []
        repeats.append(outcome)
    if repeats:
        yield repeats


def sample_means(outcomes: Sequence[Outcome], metric: str) -> list[float]:
    """In no fixed order, which spares a sort where there are no repeats."""
    if any(outcome.repeat for outcome in outcomes):
        return [sample_mean(repeats, metric) for repeats in by_sample(outcomes, metric)]
    return [float(outcome.scores[metric]) for outcome in outcomes if metric in outcome.scores]


def sample_mean(repeats: list[Outcome], metric: str) -> float:
    if len(repeats) == 1:  # Outcomes share their scores, where each mean would take memory.
        return float(repeats[0].scores[metric])
    return math.fsum(outcome.scores[metric] for outcome in repeats) / len(repeats)


def doubt_in(event: Line) -> str | None:
    """Its kind. An eval may have events of its own by that name."""
    is_ours = event.get("type") == DOUBT and isinstance(event["data"], dict)
    return event["data"]["kind"] if is_ours and event["data"].get("kind") in _DOUBT_KINDS else None


def half_sample_std(scores: Sequence[float], draws: int = 1000) -> float:
    """The spread of the mean over seeded draws of half the scores, without replacement."""
    import numpy as np

    half = len(scores) // 2
    if not half:
        return math.nan
    values, counts = np.unique(scores, return_counts=True)
    drawn = np.random.default_rng(0).multivariate_hypergeometric(counts, half, size=draws)
    return float(np.std(drawn @ values / half))
