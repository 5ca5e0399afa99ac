"""The samples that were fixed or broken, with both replies."""

from collections.abc import Sequence

from evals.analysis.comparing.comparison import Comparison
from evals.analysis.comparing.run_pair import RunPair
from evals.analysis.transcripts import transcripts
from evals.core import JsonObject, SampleKey
from evals.store.tally import sample_mean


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
                reply = shown.rival_reply if pairing.is_versus and letter == "a" else shown.reply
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


def titled_flips(pair: RunPair, limit: int) -> list[tuple[str, list[JsonObject], int]]:
    """The losses and then the gains, each with a title and with how many there are in all."""
    c = pair.with_flips
    fixed, broken = fixed_and_broken(pair, c, limit)
    lost, won = ("Judged for A", "Judged for B") if c.pairing.is_versus else ("Broken", "Fixed")
    return [(lost, broken, len(c.broken)), (won, fixed, len(c.fixed))]
