"""The types that every other part shares. This package imports no other of ours."""

from evals.core.backend import Backend, BatchedBackend, Batches, RowBackend, Tariff
from evals.core.errors import (
    BadPart,
    Halt,
    InputError,
    LenientIdeal,
    PartPath,
    Restart,
    SampleError,
    UnknownName,
    closest,
    excerpt,
    excerpt_of_end,
    extra_needed,
    import_extra,
)
from evals.core.reply import OVER_LIMIT, Reply, total
from evals.core.report import REPORT_FORMAT, Estimates, Interval, Report
from evals.core.request import (
    TOKEN_LIMITS,
    Charge,
    Chat,
    JsonObject,
    Params,
    Prompt,
    Request,
    Warn,
    is_in_episode,
    is_under_test,
)
from evals.core.sample_key import SampleKey
from evals.core.score import Doubt, DoubtKind, Graded, Scale, Score
from evals.core.trajectory import Message, Trajectory
