"""What a comparison can find, as types with fields. `formats/` has the words for each."""

from collections.abc import Sequence
from typing import NamedTuple

from evals.analysis.comparing.comparison import Comparison
from evals.analysis.comparing.comparison_set import Location
from evals.analysis.comparing.lineup import Candidate
from evals.analysis.comparing.metrics import Metric
from evals.core import JsonObject


class Unfinished(NamedTuple):
    """Runs that are incomplete, and jobs that were not run."""

    names: Sequence[str]
    can_resume: bool


class Unconfirmed:
    """Some rows that flipped have yet to be asked again."""


class TooManyBroken(NamedTuple):
    broken: int
    allowed: int


class FailedWithoutA(NamedTuple):
    """B fails rows for which A has no reply, so no draw can show that they are not broken."""

    rows: int


class NotCompared(NamedTuple):
    candidate: Candidate


class MustPassFailed(NamedTuple):
    rows: Sequence[JsonObject]


class BadOutcome(NamedTuple):
    outcome: str
    #: True if that is only with what is missing counted against B.
    at_worst: bool = False


class LossPastMargin(NamedTuple):
    metric: Metric
    loss: float
    at_worst: bool


class LossNotRuledOut(NamedTuple):
    metric: Metric
    loss: float
    largest: float
    at_worst: bool
    paired: int
    #: About how many pairs would rule it out. None if no number would.
    samples_needed: int | None


class TooManyUnpaired(NamedTuple):
    share: float
    allowed: float


class TooFewScores(NamedTuple):
    metric: Metric
    share_lacking: float


class AllFail:
    """Both runs have the worst score everywhere."""


class ErraticJudge:
    """It often contradicts itself when the replies change places."""


class DifferentJudges:
    """A milder judge would pass for a better system."""


class DifferentUsers:
    """So would a more obliging simulated user."""


class JudgeNotOverruled(NamedTuple):
    """The judge finds a loss, and people's labels are too few or do not refute it."""

    fallen: Comparison
    labels: int
    labels_needed: int


class GroupCutShort(NamedTuple):
    """An early stop left it too few rows to show a loss."""

    field: str
    group: str


Reason = (
    Unfinished
    | Unconfirmed
    | TooManyBroken
    | FailedWithoutA
    | NotCompared
    | MustPassFailed
    | BadOutcome
    | LossPastMargin
    | LossNotRuledOut
    | TooManyUnpaired
    | TooFewScores
    | AllFail
    | ErraticJudge
    | DifferentJudges
    | DifferentUsers
    | JudgeNotOverruled
    | GroupCutShort
)


class GateFailure(NamedTuple):
    reason: Reason
    #: None if it is about all the runs.
    location: Location | None = None

    @property
    def is_for_lack_of_requests(self) -> bool:
        return isinstance(self.reason, Unfinished | Unconfirmed)


class PossibleLoss(NamedTuple):
    """The largest that a gate which passes may have missed."""

    location: Location
    metric: Metric
    loss: float


class MoreBrokenThanFixed(NamedTuple):
    """The verdict is undecided all the same."""

    broken: int
    fixed: int


class RegressedGroup(NamedTuple):
    """The total hides its loss. Unless the comparison `fell`, that could be chance."""

    field: str
    comparison: Comparison


class IntervalExcludesZero:
    """Its verdict is undecided all the same."""


class DifferentReleases(NamedTuple):
    a: str
    b: str


class DifferentSurroundings(NamedTuple):
    """The agents had another environment or simulated user, which may be all that changed."""

    #: Of the config.
    section: str


class OneOfSeveralFilters(NamedTuple):
    """The logs are lm-eval's."""

    name: str


class DoubtfulLead(NamedTuple):
    """A paired test cannot tell the best system from one that costs far less."""

    best: str
    cheaper: str
    #: The best one's cost, over the other's. Infinite if that is free.
    cost_ratio: float
    p_value: float


Caution = (
    PossibleLoss
    | MoreBrokenThanFixed
    | RegressedGroup
    | IntervalExcludesZero
    | DifferentReleases
    | DifferentSurroundings
    | OneOfSeveralFilters
    | DoubtfulLead
)
