"""pass@k and pass^k: the chance that any of k tries passes, and that all of them do."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple, Self

ANY, ALL = "@", "^"


class PassK(NamedTuple):
    """One such metric. As text, it is its name."""

    sign: str
    k: int

    @classmethod
    def parse(cls, name: str) -> Self | None:
        found = re.fullmatch(r"pass([@^])([1-9][0-9]{0,8})", name)
        return cls(found[1], int(found[2])) if found else None

    def __str__(self) -> str:
        return f"pass{self.sign}{self.k}"

    def chance(self, scores: Sequence[float]) -> float:
        """If the k tries are drawn from these scores of 0 or 1. NaN if there are too few."""
        tries, passed = len(scores), round(sum(scores))
        if tries < self.k:
            return math.nan
        if self.sign == ALL:
            return math.comb(passed, self.k) / math.comb(tries, self.k)
        return 1 - math.comb(tries - passed, self.k) / math.comb(tries, self.k)


def worth_reporting(repeats: int) -> list[PassK]:
    sizes = [k for k in range(1, repeats + 1) if k <= 10 or k in (20, 50, 100, repeats)]
    return [PassK(sign, k) for sign in (ANY, ALL) for k in sizes]
