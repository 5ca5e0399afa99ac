"""Laying out the options of a multiple-choice question."""

import random
import string
from collections.abc import Sequence

__all__ = ["make_abc"]


def make_abc(
    answers: Sequence[str],
    *,
    correct_idx: int = 0,
    shuffle: bool = True,
    rng: random.Random | None = None,
) -> tuple[str, str]:
    """The lines `A) text`, and the letter that the right answer got."""
    order = list(range(len(answers)))
    if shuffle:
        if rng is None:
            raise ValueError("make_abc needs rng= to shuffle")
        rng.shuffle(order)
    letters = string.ascii_uppercase
    lines = [f"{letters[place]}) {answers[index]}" for place, index in enumerate(order)]
    return "\n".join(lines), letters[order.index(correct_idx)]
