"""What a launcher's job is: a run to finish, or one shard of it."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from evals.core.spec import RunSpec
from evals.engine.loop import SampleLoop
from evals.engine.run_state import Part, RunState
from evals.runner.result import JobResult, Observer, as_result
from evals.runner.run import Run
from evals.store.folder import CONFIG_FILE, read_spec
from evals.util.user_code import Functions

NOT_RUN = "It was not run."
LOST = "Its worker was lost."


@dataclass
class Unit:
    """It holds all that a worker needs."""

    spec: RunSpec
    folder: Path | None
    label: str = ""
    part: Part = field(default_factory=Part)
    #: Those that have been shown already, by topic.
    warnings: dict[str, str] = field(default_factory=dict)
    functions: Functions = field(default_factory=dict)
    #: Is given the run before that begins.
    on_start: Callable[[RunState], None] | None = None

    def __call__(
        self, observer: Observer, pace: Callable[[RunState, SampleLoop], None] | None = None
    ) -> JobResult:
        def here() -> JobResult:
            run = Run(self._current_spec(), self.folder, observer, self.part, self.functions)
            run.state.warnings |= self.warnings
            run.state.pace = pace and functools.partial(pace, run.state)
            if self.on_start:
                self.on_start(run.state)
            return run()

        result = as_result(
            (lambda: self._in_checkout(observer)) if self.spec.provenance.ref else here
        )
        result.label = self.label
        return result

    def _in_checkout(self, observer: Observer) -> JobResult:
        from evals.runner.at_commit.process import run_in_checkout
        from evals.runner.at_commit.worker import Job

        job = Job(self._current_spec(), self.folder and self.folder.absolute(), self.part)
        result = run_in_checkout(job, self.functions, observer)
        result.folder = result.folder and self.folder
        return result

    def _current_spec(self) -> RunSpec:
        """A job that a launcher tries again must find the data that its first try read."""
        if self.spec.provenance.data or not (self.folder and (self.folder / CONFIG_FILE).exists()):
            return self.spec
        return self.spec.model_copy(update={"provenance": read_spec(self.folder).provenance})

    def stops_the_rest(self, result: JobResult) -> bool:
        # Whether a shard's errors are too many is judged on the whole run.
        ran_through = self.part.stage == "shard" and result.report and not result.report["stopped"]
        return bool(result.exit_code) and self.spec.fail_fast and not ran_through
