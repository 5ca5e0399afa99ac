"""What a launcher's job is: a run to finish, or one shard of it."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from evals.core.errors import InputError
from evals.core.spec import RunSpec
from evals.runner.result import BAD_INPUT, INTERRUPTED, JobResult, Observer
from evals.runner.run import Run
from evals.store.folder import CONFIG_FILE, read_spec
from evals.util import redaction

NOT_RUN = "It was not run."
LOST = "Its worker was lost."


@dataclass
class Unit:
    """It holds all that a worker needs."""

    spec: RunSpec
    folder: Path | None
    label: str = ""
    #: For a shard: its number, and how many there are.
    shard: tuple[int, int] | None = None
    #: How many shards of its run may be at work at once.
    peers: int = 1
    #: Those that have been shown already, by topic.
    warnings: dict[str, str] = field(default_factory=dict)

    def __call__(self, observer: Observer) -> JobResult:
        try:
            result = Run(self._current_spec(), self.folder, observer, **self._mode())()
        except InputError as error:
            result = JobResult(problem=redaction.scrub(str(error)), exit_code=BAD_INPUT)
        except KeyboardInterrupt:
            result = JobResult(problem="Interrupted.", exit_code=INTERRUPTED)
        result.label = self.label
        return result

    def _current_spec(self) -> RunSpec:
        """A job that a launcher tries again must find the data that its first try read."""
        if self.spec.provenance.data or not (self.folder and (self.folder / CONFIG_FILE).exists()):
            return self.spec
        return self.spec.model_copy(update={"provenance": read_spec(self.folder).provenance})

    def _mode(self) -> dict[str, Any]:
        if self.shard is None:
            return {}
        whole = self.spec.concurrency
        return {
            "shard": self.shard,
            "is_shard": True,
            "peers": self.peers,
            "concurrency": whole if whole == "auto" else max(1, whole // self.peers),
            "warnings": dict(self.warnings),
        }

    def stops_the_rest(self, result: JobResult) -> bool:
        # Whether a shard's errors are too many is judged on the whole run.
        ran_through = self.shard and result.report and not result.report["stopped"]
        return bool(result.exit_code) and self.spec.fail_fast and not ran_through
