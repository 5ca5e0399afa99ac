"""The two replies of a pair: for a judge or a person, and where a sample was fixed or broken."""

from collections.abc import Callable, Sequence

from evals.analysis.comparing.comparison import Comparison
from evals.analysis.comparing.pairing import ScoredSample
from evals.analysis.comparing.run_pair import RunPair
from evals.analysis.results import Results
from evals.analysis.transcripts import Transcript, transcripts
from evals.core import Chat, JsonObject, SampleKey
from evals.store.tally import Outcome, sample_mean


def first_repeats(
    run: Results, samples: Sequence[ScoredSample], will_do: Callable[[Outcome], bool]
) -> list[Transcript]:
    """Each sample must have one that will do."""
    keys = [next(filter(will_do, sample.repeats)).key for sample in samples]
    found = {each.key: each for each in transcripts(run, {key.sample for key in keys})}
    return [found[key] for key in keys]


def asked_of_both(x: Transcript, y: Transcript) -> Chat:
    """A message that only one run was sent would favour that run, or give it away."""
    ours, theirs = x.messages, y.messages
    if ours[-1] == theirs[-1]:
        return [message for message in ours if message in theirs]
    shared = [message for message in ours[:-1] if message in theirs]
    return [*shared, {"role": "user", "content": x.whole_question}]


def flips(c: Comparison, places: Sequence[int]) -> list[JsonObject]:
    """Of a sample's repeats, the one nearest to its mean is shown."""
    pairing, name = c.pairing, c.metric.source
    rows: list[JsonObject] = [
        {"sample_id": pairing.b[n].key.sample_id, "sample_id_a": pairing.a[n].key.sample_id}
        for n in places
    ]
    sides = zip("ab", pairing.runs, (pairing.a, pairing.b), (c.metric.a, c.metric.b), strict=True)
    for letter, run, samples, values in sides if places else ():
        wanted = {samples[n].key: (row, values[n]) for row, n in zip(rows, places, strict=True)}
        repeats = {
            samples[n].key: [o for o in samples[n].repeats if name in o.scores] for n in places
        }
        distances: dict[SampleKey, tuple[float, int]] = {}
        for shown in transcripts(run, wanted):
            row, value = wanted[key := shown.key.sample]
            if name not in shown.scores:
                continue
            mean = sample_mean(repeats[key], name)
            distance = abs(shown.scores[name] - mean), shown.key.repeat
            if distance <= distances.setdefault(key, distance):
                distances[key] = distance
                row |= {"input": shown.question, "expected": shown.expected}
                reply = pairing.reply_of_a(shown) if letter == "a" else shown.reply
                row |= {f"reply_{letter}": reply, f"score_{letter}": value}
                row |= {"id": shown.row_id} if shown.row_id else {}
                row |= {f"reason_{letter}": shown.reason} if shown.unmet_checks else {}
    return rows


def fixed_and_broken(
    pair: RunPair, c: Comparison, limit: int | None = None
) -> tuple[list[JsonObject], list[JsonObject]]:
    """The broken samples of groups that got worse come first."""
    worse = {place for group in pair.worse_groups for place in group.places}
    fixed, broken = c.fixed[:limit], sorted(c.broken, key=lambda place: place not in worse)[:limit]
    rows = flips(c, fixed + broken)
    return rows[: len(fixed)], rows[len(fixed) :]
