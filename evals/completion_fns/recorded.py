"""The class path that configs hold for `model=recorded`."""

from evals.models.recorded import RecordedBackend

RecordedCompletionFn = RecordedBackend
