"""A command that looks at what the agent left in its folder."""

import re
from fnmatch import fnmatchcase
from typing import Any, Protocol, cast, runtime_checkable

from pydantic import Field, InstanceOf

from evals.checks.base import Check, pass_or_fail, unscored
from evals.checks.values import Text, Texts, quoted
from evals.core import InputError, JsonObject, Score, Trajectory, Warn
from evals.core.program import CheckCommand, Ending
from evals.data.samples import Row
from evals.util.event_loop import in_thread

#: A test runner loads these unasked, or Python takes them for the runner itself.
_HOOK = re.compile(
    r"(.*/)?(conftest\.py|\.?pytest\.(ini|toml)|(site|user)customize\.py)|(pytest|unittest)(\.py|/.*)"
)
_SETTINGS = re.compile(r"(.*/)?(pyproject\.toml|setup\.cfg|tox\.ini)")
_TEST = re.compile(r"(?i)(.*[/._-])?(tests?|specs?)([/._-].*)?")
#: By the programs that read them, the files that say what a command such as `make test` does.
_RECIPES = {
    "g?make": r"(GNUm|[Mm])akefile|.*\.mk",
    "npm|npx|pnpm|yarn|bun|jest|vitest|mocha": (
        r"package\.json|\.(npm|mocha)rc.*|(jest|vitest)\.config\..*"
    ),
    "just": r"\.?[Jj]ustfile",
    "rake": "Rakefile",
    "tox|nox": r"tox\.(ini|toml)|noxfile\.py",
    "gradlew?|mvnw?": r"gradlew|mvnw|build\.gradle.*|pom\.xml",
}
#: Nothing looks at what a script does that comes last, so an empty one would pass.
_LAST_SCRIPT = re.compile(
    r"(?:^|&&|[;\n]) *(?:(?:(?:ba|z)?sh|python[\d.]*|node|ruby|perl) +(?:\./)?|\./)"
    r"([\w./-]+)(?: [\w ./=-]*)?$"
)


@runtime_checkable
class RunsCommands(Protocol):
    """A shell, as a check sees it."""

    async def __call__(self, command: CheckCommand, sample: Row, episode: Trajectory) -> Ending: ...

    def validate(self, command: CheckCommand, sample: Row) -> None: ...

    def names_in(self, files: object, sample: Row) -> set[str]: ...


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
        is_open = ending.kind == "passed" and not allowed
        if is_open and (suspects := await in_thread(self._suspects, changed, sample)):
            return unscored(
                f"It passed after the agent changed {quoted(suspects[:5])}, which can make any "
                "test pass. To allow or forbid that, give the check `may_change`, and use rescore=."
            )
        return pass_or_fail(ending.kind == "passed", ending.reason)

    def _suspects(self, changed: JsonObject, sample: Row) -> list[str]:
        """An honest agent may change these too, so they neither fail it nor let it pass."""
        scripts = tuple(f"/{name}" for name in _LAST_SCRIPT.findall(self.value.strip()))
        found = {name for name in changed if _TEST.fullmatch(name) or f"/{name}".endswith(scripts)}
        if found:  # A test that it has added cannot pass for one that it was given.
            found &= self.run_command.names_in(sample.get("files"), sample)
        for name, text in changed.items():
            if _HOOK.fullmatch(name) or (_SETTINGS.fullmatch(name) and "addopts" in str(text)):
                found.add(name)
        for programs, recipe in _RECIPES.items():
            if re.search(rf"\b({programs})\b", self.value):
                found |= {name for name in changed if re.fullmatch(f"(.*/)?({recipe})", name)}
        return sorted(found and found - self.run_command.names_in(self.files, sample))
