"""What the user may choose of a comparison."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from evals.core import SampleKey

Labels = Mapping[tuple[str, SampleKey], float]

#: Stands for each eval's own primary metric.
PRIMARY = "primary"


class Margin(NamedTuple):
    """The largest difference that still counts as equivalent."""

    value: float
    #: A share of the metric's range, rather than a number in its units.
    is_share: bool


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
