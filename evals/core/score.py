"""What a check says of a reply."""

from dataclasses import dataclass, field
from typing import NamedTuple


class Scale(NamedTuple):
    """The range of a score, and which end of it is good."""

    low: float = 0
    high: float = 1
    higher_is_better: bool = True


@dataclass
class Score:
    """One grade of one reply."""

    #: The metric that it counts towards.
    name: str
    #: None is "unscored": the check could not tell, which is neither a pass nor a fail.
    value: float | None
    scale: Scale = field(default_factory=Scale)
    #: Why it is not the best value, in a sentence.
    reason: str | None = None
    #: The answer that was read in the reply.
    picked: object = None
    #: It passed, but would fail under `strict`.
    loose: bool = False
    #: Further numbers that were measured on the way, by name.
    metrics: dict[str, float] = field(default_factory=dict)

    @property
    def correct(self) -> bool:
        return self.value == (self.scale.high if self.scale.higher_is_better else self.scale.low)
