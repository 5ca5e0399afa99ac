"""What the user may choose of a comparison."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from evals.core import InputError, SampleKey
from evals.core.spec import amount_in

Labels = Mapping[tuple[str, SampleKey], float]

#: Stands for each eval's own primary metric.
PRIMARY = "primary"


class Margin(NamedTuple):
    """The largest difference that still counts as equivalent."""

    value: float
    #: A share of the metric's range, rather than a number in its units.
    is_share: bool

    @classmethod
    def parse(cls, text: str) -> Self:
        return cls(amount_in(text), text.endswith("%"))


DEFAULT_MARGIN = Margin(0.02, is_share=True)


@dataclass(frozen=True)
class Criteria:
    """In `directions` and `margins`, the key None stands for the metrics that have no key."""

    metrics: tuple[str, ...] = (PRIMARY,)
    #: True where higher is better. Without one, the eval says.
    directions: Mapping[str | None, bool] = field(default_factory=dict)
    margins: Mapping[str | None, Margin] = field(default_factory=dict)
    #: With a larger share of the samples left out, the runs are never equivalent.
    max_unpaired: float = 0.05
    #: The field whose groups count for the verdict.
    by: str | None = None
    #: What people said of some samples: by run id and sample, a score or a preference.
    labels: Labels | None = None
    #: True if the rows that flipped must have been asked again.
    confirm: bool = False


@dataclass
class Choices:
    """The same, as the options of a command or the arguments of `evals.compare` give it."""

    metric: Sequence[str] | None = None
    better: Sequence[tuple[str | None, bool]] | None = None
    margin: Sequence[tuple[str | None, Margin]] | None = None
    max_unpaired: float | None = None
    by: str | None = None
    #: The path of a sheet that people have filled in.
    labels: str | None = None
    confirm: bool | None = None

    def as_options(self) -> list[str]:
        """Those that give the same verdict on the command line, apart from any labels."""

        def of(name: str | None, value: str) -> str:
            return f"{name}={value}" if name else value

        margins = (
            (n, f"{100 * m.value:.12g}%" if m.is_share else str(m.value))
            for n, m in self.margin or ()
        )
        given = [
            *(("metric", name) for name in self.metric or ()),
            *(("better", of(n, "higher" if up else "lower")) for n, up in self.better or ()),
            *(("margin", of(*each)) for each in margins),
            ("max-unpaired", self.max_unpaired),
            ("by", self.by),
        ]
        return [f"--{name}={value}" for name, value in given if value is not None]

    def criteria(self) -> Criteria:
        """Without the labels, which can be read only beside their runs."""
        metrics = tuple(dict.fromkeys(self.metric or [PRIMARY]))
        margins, directions = dict(self.margin or ()), dict(self.better or ())
        for name in (margins.keys() | directions.keys()) - {None, *metrics}:
            raise InputError(
                f"{name} has a margin or a direction, but is not compared. Add --metric {name}."
            )
        limit = Criteria.max_unpaired if self.max_unpaired is None else self.max_unpaired
        return Criteria(metrics, directions, margins, limit, self.by, confirm=bool(self.confirm))


def margin(text: str) -> tuple[str | None, Margin]:
    """Reads `[METRIC=]AMOUNT`. Raises ValueError."""
    name, _, amount = text.rpartition("=")
    return name or None, Margin.parse(amount)


def direction(text: str) -> tuple[str | None, bool]:
    """Reads `[METRIC=]higher|lower`, as True for higher. Raises ValueError."""
    name, _, way = text.rpartition("=")
    if way not in ("higher", "lower"):
        raise ValueError(f"give higher or lower, not {way!r}")
    return name or None, way == "higher"


def count(text: str) -> int:
    """Raises ValueError unless it is a whole number from 0 up."""
    if (number := int(text)) < 0:
        raise ValueError(text)
    return number
