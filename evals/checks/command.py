"""A command that looks at what the agent left in its folder."""

from fnmatch import fnmatchcase
from typing import Any, Protocol, cast, runtime_checkable

from pydantic import Field, InstanceOf

from evals.checks.base import Check, pass_or_fail
from evals.checks.values import Text, Texts, quoted
from evals.core import InputError, JsonObject, Score, Trajectory, Warn
from evals.core.program import CheckCommand, Ending
from evals.data.samples import Row


@runtime_checkable
class RunsCommands(Protocol):
    """A shell, as a check sees it."""

    async def __call__(self, command: CheckCommand, sample: Row, episode: Trajectory) -> Ending: ...

    def validate(self, command: CheckCommand, sample: Row) -> None: ...


class CommandSucceeds(Check):
    """The command exits with code 0."""

    needs = ()
    reads_reply = False

    value: Text
    files: Any = None
    timeout: float = Field(60, gt=0)
    #: Patterns. A change to any other file could have been aimed at the command itself.
    may_change: Texts | None = None

    run_command: InstanceOf[RunsCommands]

    @property
    def _command(self) -> CheckCommand:
        return CheckCommand(self.value, self.files, self.timeout, self.may_change is not None)

    def validate_sample(self, sample: Row, warn: Warn) -> None:
        if not self.value.strip():
            raise InputError("command is empty, so any agent would pass.")
        self.run_command.validate(self._command, sample)

    async def run(self, sample: Row, trajectory: Trajectory) -> Score:
        if (allowed := self.may_change) is not None:
            changed = cast(JsonObject, trajectory.state)["files"]
            if others := [x for x in changed if not any(fnmatchcase(x, each) for each in allowed)]:
                return pass_or_fail(False, f"may_change does not allow {quoted(others[:5])}.")
        ending = await self.run_command(self._command, sample, trajectory)
        return pass_or_fail(ending.kind == "passed", ending.reason)
