"""The class path that configs hold for `model=recorded`."""

from evals.models.backends.recorded import RecordedBackend

RecordedCompletionFn = RecordedBackend
