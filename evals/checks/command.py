"""A command that looks at what the agent left in its folder."""

from fnmatch import fnmatchcase
from typing import Any, Protocol, cast, runtime_checkable

from pydantic import Field, InstanceOf

from evals.checks.base import Check, pass_or_fail, unscored
from evals.checks.false_passes import can_exit, changed_tests, controls
from evals.checks.values import Text, Texts, quoted
from evals.core import InputError, JsonObject, Score, Trajectory, Warn
from evals.core.program import CheckCommand, Ending
from evals.data.samples import Row


@runtime_checkable
class RunsCommands(Protocol):
    """A shell, as a check sees it."""

    async def __call__(self, command: CheckCommand, sample: Row, episode: Trajectory) -> Ending: ...

    def validate(self, command: CheckCommand, sample: Row) -> None: ...

    def names_in(self, files: object, sample: Row) -> frozenset[str]: ...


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
        return CheckCommand(self.value, self.files, self.timeout)

    def validate_sample(self, sample: Row, warn: Warn) -> None:
        if not self.value.strip():
            raise InputError("command is empty, so any agent would pass.")
        self.run_command.validate(self._command, sample)

    async def run(self, sample: Row, trajectory: Trajectory) -> Score:
        changed = cast(JsonObject, trajectory.state)["files"]
        if (allowed := self.may_change) and (
            others := [x for x in changed if not any(fnmatchcase(x, each) for each in allowed)]
        ):
            return pass_or_fail(False, f"may_change does not allow {quoted(others[:5])}.")
        ending = await self.run_command(self._command, sample, trajectory)
        if ending.kind != "passed":
            return pass_or_fail(False, ending.reason)
        given = self.run_command.names_in(sample.get("files"), sample)
        hidden = self.run_command.names_in(self.files, sample)
        # An honest agent may do what follows too, so it neither fails for that nor passes.
        if not allowed and (suspects := sorted(changed_tests(self.value, changed, given) - hidden)):
            return unscored(
                f"It passed after the agent changed {quoted(suspects[:5])}, which can make any "
                "test pass. To allow or forbid that, give the check `may_change`, and use rescore=."
            )

        async def passes(text: str) -> bool:
            control = self._command._replace(text=text)
            return (await self.run_command(control, sample, trajectory)).kind == "passed"

        for each in controls(self.value, given, hidden) if can_exit(changed) else ():
            if await passes(each.failing_last) and not await passes(each.failing_first):
                return unscored(
                    f"It exited with code 0 before {quoted(each.scripts[:5])} had run to the end. "
                    "If the agent's code may exit, have the test run it as a process, and use "
                    "rescore=."
                )
        return pass_or_fail(True, None)
