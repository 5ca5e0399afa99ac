"""The two replies of a pair: for a judge or a person, and where a sample was fixed or broken."""

from collections.abc import Callable, Sequence

from evals.analysis.comparing.comparison import Comparison
from evals.analysis.comparing.pairing import ScoredSample
from evals.analysis.comparing.parting import parting
from evals.analysis.comparing.run_pair import RunPair
from evals.analysis.json_paths import differences
from evals.analysis.results import Results
from evals.analysis.transcripts import Transcript, transcripts
from evals.core import Chat, JsonObject, SampleKey
from evals.store.tally import Outcome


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


def shown_repeats(c: Comparison, place: int) -> tuple[SampleKey, SampleKey]:
    """Those that show why a sample moved: the worse side's worst, and the other side's best."""
    metric, pairing = c.metric, c.pairing
    rose = metric.b[place] > metric.a[place]

    def chosen(sample: ScoredSample, *, highest: bool) -> SampleKey:
        scored = (each for each in sample.repeats if metric.source in each.scores)
        pick = max if highest else min
        return pick(scored, key=lambda each: each.scores[metric.source], default=sample.first).key

    b = chosen(pairing.b[place], highest=rose)
    # A preference is one vote on both replies.
    return b if metric.is_preference else chosen(pairing.a[place], highest=not rose), b


def flips(c: Comparison, places: Sequence[int]) -> list[JsonObject]:
    pairing, keys = c.pairing, [shown_repeats(c, place) for place in places]
    rows: list[JsonObject] = [
        {"sample_id": b.sample_id, "sample_id_a": a.sample_id} for a, b in keys
    ]
    for row, flip in zip(rows, map(c.flips.get, places), strict=True):
        row |= {"draws": flip.counts} if flip else {}
    in_a: dict[int, Transcript] = {}
    for side, (letter, values) in enumerate(zip("ab", (c.metric.a, c.metric.b), strict=True)):
        wanted = {both[side]: number for number, both in enumerate(keys)}
        samples = {key.sample for key in wanted}
        for shown in transcripts(pairing.runs[side], samples) if samples else ():
            if (number := wanted.get(shown.key)) is None:
                continue
            row = rows[number]
            row |= {"input": shown.question, "expected": shown.expected}
            reply = pairing.reply_of_a(shown) if letter == "a" else shown.reply
            row |= {f"reply_{letter}": reply, f"score_{letter}": values[places[number]]}
            if "error" in shown.outcome:
                row[f"reason_{letter}"] = f"{shown.outcome['error']}: {shown.outcome['message']}"
            row |= {"id": shown.row_id} if shown.row_id else {}
            row |= {f"reason_{letter}": shown.reason} if shown.unmet_checks else {}
            if letter == "a":
                in_a[number] = shown
            elif not c.metric.is_preference:
                row |= _how_episodes_differ(in_a.pop(number), shown)
    return rows


def _how_episodes_differ(a: Transcript, b: Transcript) -> JsonObject:
    found: JsonObject = {}
    if a.has_steps or b.has_steps:
        found["parting"] = parting(a.steps, b.steps)
    if (before := a.state) is not None and (after := b.state) is not None:
        found["state_differences"] = differences(before, after)
    return found and {"repeat_a": a.key.repeat, "repeat_b": b.key.repeat} | found


def fixed_and_broken(
    pair: RunPair, c: Comparison, limit: int | None = None
) -> tuple[list[JsonObject], list[JsonObject]]:
    """The broken samples of groups that got worse come first."""
    worse = {place for group in pair.worse_groups for place in group.places}
    fixed, broken = c.fixed[:limit], sorted(c.broken, key=lambda place: place not in worse)[:limit]
    rows = flips(c, fixed + broken)
    return rows[: len(fixed)], rows[len(fixed) :]
