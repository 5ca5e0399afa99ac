"""`environment=shell`: each sample has a folder in a sandbox, and the tool `bash`."""

import asyncio
import contextlib
import functools
import os
from collections.abc import AsyncIterator, Callable, Sequence
from pathlib import Path
from typing import Annotated, cast

from pydantic import BeforeValidator, Field

from evals.core import InputError, JsonObject, SampleError, Warn, excerpt, excerpt_of_end
from evals.core.settings import Settings, validated
from evals.data.files import active_files
from evals.data.samples import Row, is_blank, written
from evals.engine.run_state import RunState
from evals.engine.scope import at_work
from evals.environments.base import Environment, EnvironmentFactory, ToolResult
from evals.environments.given_files import FileReader, GivenFiles
from evals.sandbox.bubblewrap import View
from evals.sandbox.commands import BUBBLEWRAP, NONE, SLOTS, SYSTEM_PATH, remedy_for
from evals.sandbox.inside.files import batch_of
from evals.sandbox.installed import Installed, installed
from evals.sandbox.session import KEY, Limits, Ran, Session
from evals.util import jsonio
from evals.util.event_loop import in_thread, wait
from evals.util.open_files import spare_files

TOOL = "bash"
#: With these, a failure on an earlier line or before a pipe is not lost.
STRICT = ("-e", "-o", "pipefail")
#: A list, for which one name may stand.
Names = Annotated[list[str], BeforeValidator(lambda x: [x] if isinstance(x, str) else x)]


class ShellArgs(Settings):
    """The arguments of `environment=shell`, which docs/agents.md explains."""

    sandbox: str = BUBBLEWRAP
    root: str | None = None
    programs: Names = Field(default_factory=list)
    timeout: float = Field(60, gt=0)
    setup_timeout: float = Field(600, gt=0)
    memory_mb: int = Field(2048, ge=64)
    disk_mb: int = Field(512, ge=1)
    processes: int = Field(256, ge=8)
    max_output: int = Field(16_000, ge=100, le=500_000)
    max_open: int = Field(500, ge=1)


class Shell(EnvironmentFactory):
    """Where each sample's folder comes from."""

    row_fields = ("files", "setup")

    def __init__(self, run: RunState, **args: object) -> None:
        self.args = own = validated(ShellArgs, args, "environment.args")
        self.files, self._run, self._data = FileReader(), run, active_files()
        self._root = Path(own.root).expanduser().resolve() if own.root else None
        #: True if its commands are this machine's, and not those of a root or a container.
        self.is_local = own.sandbox in (BUBBLEWRAP, NONE) and not own.root
        self._programs: list[Installed] | None = None
        # Each takes a few open files, and the models' connections need some too.
        self._slots = asyncio.Semaphore(min(own.max_open, (spare_files() or 10**6) // 6 or 1))
        about = (
            "Run a command with bash, and get what it prints. Each starts in your working folder. "
            "Files last from one command to the next, but variables and `cd` do not. "
            f"A command is ended after {own.timeout:g} seconds."
        )
        schema = {"type": "object", "properties": {"command": {"type": "string"}}}
        self.tools = [
            {"name": TOOL, "description": about, "parameters": schema | {"required": ["command"]}}
        ]
        try:
            if not run.options.is_rescore:
                wait(self.try_out())
        except InputError as error:
            if run.options.part.stage != "preview":
                raise
            run.warn(str(error))

    async def try_out(self) -> None:
        """Raises InputError if the sandbox does not work, so that no reply is paid for in vain."""
        args = self.args
        if self._programs is not None:
            return
        if self._root and not (args.sandbox == BUBBLEWRAP and self._root.is_dir()):
            raise InputError(f"environment.args.root must be a folder, and needs {KEY}=bubblewrap.")
        if args.programs and not self.is_local:
            raise InputError("A root or a container has its own programs. Install them there.")
        programs = [installed(name, "environment.args.programs") for name in args.programs]
        try:
            async with contextlib.aclosing(await self._start(programs, View())) as session:
                if (ran := await session.run([TOOL, "-c", ":"], 60, 1000)).code:
                    raise InputError(f"The sandbox cannot run bash. {excerpt(ran.output, 300)}")
        except SampleError as error:
            needs = " The root must have python3." if self._root else ""
            needs += " A shell needs bubblewrap 0.7 or later." if "--size" in str(error) else ""
            raise InputError(f"{error}{needs or remedy_for(args.sandbox, KEY)}") from None
        self._programs = programs

    async def start(self, agent: Installed | None = None, room: int = 1) -> Session:
        """Only the sandbox of an `agent` has the network. `room` multiplies its disk."""
        programs = [*([agent] if agent else []), *(self._programs or ())]
        return await self._start(programs, View(hidden=self._hidden, has_network=bool(agent)), room)

    async def _start(self, programs: list[Installed], view: View, room: int = 1) -> Session:
        args, shown = self.args, [path for each in programs for path in each.paths]
        view = view._replace(root=self._root, shown=shown)
        usual = {BUBBLEWRAP: SYSTEM_PATH, NONE: os.environ.get("PATH")}.get(args.sandbox)
        folders = [str(folder) for each in programs for folder in each.folders]
        limits = Limits(args.memory_mb, args.disk_mb * room, args.processes)
        return await Session.start(
            args.sandbox, view, limits, usual and ":".join([*folders, usual])
        )

    @functools.cached_property
    def _hidden(self) -> list[str]:
        """The data and the logs have the checks, and so does the history of any repository."""
        outputs = self._run.log.spec.get("run_config", {}).get("output_dir", "outputs")
        paths = outputs, *(file.path for file in self._data.read.values())
        real = [Path(os.path.realpath(path)) for path in paths]
        histories = {folder / ".git" for path in real for folder in path.parents}
        return list(map(str, [*real, *filter(Path.is_dir, histories)]))

    def validate_sample(self, sample: Row, warn: Warn) -> None:
        self.files(sample.get("files"), sample)
        if not (is_blank(setup := sample.get("setup")) or isinstance(setup, str)):
            raise InputError(f"setup is one command, not {excerpt(written(setup), 60)}.")

    def start_of(self, sample: Row) -> str:
        return jsonio.digest([self.files(sample.get("files"), sample).digest, sample.get("setup")])

    def ending_of(self, ran: Ran, timeout: float) -> str:
        """A sentence on a command that did not succeed."""
        return {
            "time": f"It did not end in {timeout:g} seconds.",
            "memory": f"It used over {self.args.memory_mb:,} MB of memory.",
            "output": "It printed too much, and was ended.",
            None: f"It exited with code {ran.code}.",
        }[ran.limit]

    @contextlib.asynccontextmanager
    async def open(self) -> AsyncIterator[Environment]:
        run, trial = at_work()
        async with run.rounds.holding(self._slots, trial):
            folder = Folder(self, await self.start())
            try:
                await folder.prepare(cast(Row, trial.sample))
                yield folder
            finally:
                await folder.session.aclose()


class Folder(Environment):
    """One sample's files, and the sandbox that they are in."""

    def __init__(self, shell: Shell, session: Session) -> None:
        self._shell, self.session = shell, session
        self._before: JsonObject = {}
        #: False until its final state has been read, and so if the episode came from a log.
        self.has_ended = False

    async def prepare(self, sample: Row) -> None:
        shell, timeout = self._shell, self._shell.args.setup_timeout
        await self.put(shell.files(sample.get("files"), sample))
        await self.session.ask("backdate")
        if not is_blank(setup := sample.get("setup")):
            ran = await self.run(str(setup), timeout, STRICT)
            if ran.code or ran.limit:
                said = f"{shell.ending_of(ran, timeout)} {excerpt_of_end(ran.output, 300)}"
                raise SampleError("setup", f"The setup failed: {said}".rstrip())
        self._before = await self.session.ask("listing")

    async def put(self, given: GivenFiles) -> None:
        entries = given.entries()
        while batch := await in_thread(batch_of, entries):
            await self.session.ask("put", entries=batch)

    async def move_to(self, new: Session) -> None:
        """Only the folder comes along: no process, no cache and nothing from outside it."""
        old, self.session = self.session, new
        async with contextlib.aclosing(old):
            while batch := await old.ask("take"):
                await new.ask("put", entries=batch)

    async def run(self, command: str, timeout: float, flags: Sequence[str] = ()) -> Ran:
        async with SLOTS:
            at_work()[0].raise_if_halted()
            argv = [TOOL, *flags, "-c", "--", command]
            return await self.session.run(argv, timeout, self._shell.args.max_output)

    async def call(self, name: str, arguments: JsonObject, timeout: float) -> ToolResult:
        """It keeps to its own time limit, past which the episode can go on."""
        if arguments.keys() != {"command"} or not isinstance(arguments["command"], str):
            return ToolResult("the one argument is `command`, which is a text.", True)
        ran = await self.run(arguments["command"], timeout := self._shell.args.timeout)
        text, ending = ran.output, self._shell.ending_of(ran, timeout)
        if ran.limit:
            text = f"{ending}\n{text}".rstrip()
        elif ran.code:
            text = f"{text.rstrip()}\n[{ending}]".lstrip("\n")
        return ToolResult(text or "[It printed nothing.]", bool(ran.limit), text, ran.seconds)

    def original(self, name: str) -> Callable[..., object]:
        def bash(command: str) -> str:
            raise NotImplementedError  # An agent's framework reads only its signature.

        bash.__doc__ = self._shell.tools[0]["description"]
        return bash if name == TOOL else super().original(name)

    async def state(self) -> object:
        self.has_ended = True
        return await self.session.ask("changes", before=self._before)
