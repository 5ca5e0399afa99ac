"""`model=command`: a program that works in the sample's folder, such as a coding agent."""

import contextlib
import re
from pathlib import Path
from typing import cast

from pydantic import Field, field_validator

from evals.core import (
    OVER_LIMIT,
    InputError,
    JsonObject,
    Params,
    Reply,
    Request,
    SampleError,
    excerpt_of_end,
)
from evals.core.model_spec import ModelSpec
from evals.core.settings import Settings, validated
from evals.engine.run_state import RunState
from evals.engine.scope import at_work
from evals.environments.base import as_words, variables_named
from evals.environments.opening import opened
from evals.environments.shell import Folder, Names, Shell
from evals.models.applications.base import ApplicationBackend
from evals.models.applications.slots import Slots
from evals.prompt.base import as_text
from evals.sandbox.installed import Installed, absolute, installed
from evals.util import redaction

_INPUT = "{input}"
#: Anywhere else, it would be part of a script, and a shell would expand it.
_AS_AN_ARGUMENT = re.compile(r"(--?[\w-]+=)?\{input\}")
#: A program is ended past this, so no reply is cut.
_MOST_OUTPUT = 16 * 2**20


class CommandArgs(Settings):
    """The arguments of `model=command`, which docs/agents.md explains."""

    command: list[str] = Field(min_length=1)
    env: Names = Field(default_factory=list)
    read: Names = Field(default_factory=list)

    _split = field_validator("command", mode="before")(as_words)


class CommandApplication(ApplicationBackend):
    """Runs the program once for each turn, in a sandbox that has the network."""

    is_stateful = True

    def __init__(self, spec: ModelSpec, role: str, run: RunState) -> None:
        if role != "model" or run.options.models.get(role) != spec:
            raise InputError(
                "model=command can only be the system under test, with no solver. If there is a "
                "judge, name it with judge=MODEL."
            )
        if not isinstance(run.environment, Shell):
            raise InputError("model=command works in a folder, so it needs environment=shell.")
        self._spec, self._shell = spec, run.environment
        given = {name: value for name, value in spec.args.items() if value is not None}
        self._args = validated(CommandArgs, given, "model.args")
        self._argv, self._env = self._args.command, dict[str, str]()
        self._program = Installed(Path(), [], [])
        self._slots = Slots(run, spec.requests_per_minute)

    def validate(self) -> None:
        args = CommandArgs(**redaction.reveal(self._args.model_dump()))
        if any(_INPUT in word and not _AS_AN_ARGUMENT.fullmatch(word) for word in args.command):
            raise InputError(
                f"In model.args.command, {_INPUT} must be a whole argument, or follow --option=. "
                "To add text to it, use eval.args.prompt_template."
            )
        self._argv, self._env = args.command, variables_named(args.env, "model.args.env")
        shown = list(map(absolute, args.read))
        if missing := next((path for path in shown if not path.exists()), None):
            raise InputError(f"model.args.read: there is no {missing}.")
        if self._shell.is_local:
            self._program = installed(args.command[0], "model.args.command")
            self._argv[0] = str(self._program.program)
            shown += self._script()
        self._program.paths.extend(shown)

    def _script(self) -> list[Path]:
        """As in `python agent.py`. Any other name is one in the sample's folder."""
        word = next((word for word in self._argv[1:] if not word.startswith("-")), "")
        with contextlib.suppress(OSError, RuntimeError):  # It may be a long text.
            if (path := absolute(word)).is_file():
                self._argv[self._argv.index(word, 1)] = str(path)
                return [path, path.resolve()]
        return []

    def params(self, sample: object) -> Params:
        return {}

    def cache_scope(self, sample: object) -> list[object] | None:
        """A cached reply would come without its files."""
        return None

    def width(self) -> int:
        return self._slots.width

    def body(self, request: Request) -> JsonObject:
        return {"command": self._args.command, "input": as_text(request.prompt)}

    async def send(self, request: Request) -> Reply:
        folder, memory = cast(Folder, await opened(self._shell)), at_work()[1].memory
        if id(self) not in memory:
            await folder.move_to(await self._shell.start(self._program))
            memory[id(self)] = True
        text, timeout = as_text(request.prompt), self._spec.timeout
        argv = [word.replace(_INPUT, text) for word in self._argv]
        stdin = "" if any(_INPUT in word for word in self._argv) else text
        async with self._slots.holding():
            ran = await folder.session.run(argv, timeout, _MOST_OUTPUT, stdin, self._env)
        if ran.limit == "time":
            limit = f"model.timeout={timeout:.15g}"
            return Reply([""], latency=timeout, details={OVER_LIMIT: limit})
        if ran.code or ran.limit:
            # A secret is masked before the text is cut, since a piece of it would not be known.
            said = excerpt_of_end(redaction.scrub(ran.errors or ran.output), 500)
            problem = f"The program failed. {self._shell.ending_of(ran, timeout)} {said}"
            if re.search("No such file|No module named|not found|Permission denied", said):
                problem += " (It can read only its installation and model.args.read.)"
            raise SampleError("exit_code", problem.rstrip())
        return Reply([ran.output.removesuffix("\n")], latency=ran.seconds)
