"""The two replies of a pair, as they are put before a judge or a person."""

from collections.abc import Callable, Sequence

from evals.analysis.comparing.pairing import ScoredSample
from evals.analysis.results import Results
from evals.analysis.transcripts import Transcript, transcripts
from evals.core import Chat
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
