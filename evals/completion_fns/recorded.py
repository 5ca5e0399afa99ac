"""`model=recorded`: the replies are in the data file already."""

from __future__ import annotations

from typing import Any

from evals.api import CompletionFn, CompletionResult, Reply
from evals.core.errors import InputError, SampleError
from evals.data.samples import find_key, is_null, missing_field, written
from evals.engine.calls import is_under_test
from evals.engine.context import RunContext, current_role, current_run
from evals.record.base import current_trial


class RecordedCompletionFn(CompletionFn):
    # The reply belongs to the row, not to the prompt.
    cacheable = False

    def __init__(self, field: str = "completion") -> None:
        self.field = field
        self._run = current_run() or RunContext()
        if is_under_test(current_role()):
            self._run.reply_field = field

    def check_sample(self, sample: dict[str, Any]) -> str:
        """Templates call this before the run starts."""
        key = self.field if self.field in sample else find_key(sample, self.field)
        if key is None:
            hint = " Name it with model.args.field=COLUMN."
            raise InputError(missing_field(sample, self.field) + hint)
        if sample[key] == "":
            where = getattr(sample, "where", "A sample")
            self._run.warn(
                f"{where} has an empty {self.field}, as may others. It is graded as an answer; "
                "if a request failed there, remove the row.",
                "empty reply",
            )
        return key

    def __call__(self, prompt: Any, **kwargs: Any) -> CompletionResult:
        trial = current_trial()
        sample = trial.sample if trial else {}
        reply = sample[self.check_sample(sample)]
        if is_null(reply):
            raise SampleError("no_saved_reply", f"The row's {self.field} is null.")
        return Reply({"sampled": [written(reply)]})
