"""A reply that a data file holds."""

from evals.core import Reply, SampleError
from evals.data.samples import written
from evals.prompt.reasoning import split_thought


def is_one_text(cell: object) -> bool:
    """Many tools save a reply as a list of its completions."""
    texts = cell if isinstance(cell, list) else [cell]
    return len(texts) == 1 and isinstance(texts[0], str)


def recorded_reply(cell: object) -> Reply:
    """As it would have been if it had come live. Any value but a text is taken as JSON."""
    if not is_one_text(cell):
        return Reply([written(cell)], model="recorded")
    thought, answer = split_thought(cell[0] if isinstance(cell, list) else str(cell))
    if answer is None:
        raise SampleError("truncated", "The recorded reply ends inside <think>, before any answer.")
    return Reply([answer], model="recorded", reasoning=[thought] if thought else None)
