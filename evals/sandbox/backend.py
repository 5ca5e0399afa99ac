"""A program as a request, so that it is logged, and a resume or a rescore need not run it again."""

import contextlib
import functools
import json
import os
import signal
import subprocess
import sys
import threading
import time

from evals.core import Backend, InputError, JsonObject, Reply, Request, SampleError, excerpt_of_end
from evals.core.program import Ending, Program
from evals.data.files import active_files
from evals.engine.perform import perform
from evals.engine.run_state import RunState
from evals.engine.scope import Scope, entering
from evals.sandbox.bubblewrap import for_program, spare_users
from evals.sandbox.commands import (
    BUBBLEWRAP,
    SECONDS_TO_START,
    SLOTS,
    python_in,
    remedy_for,
    script_of,
)
from evals.util import jsonio
from evals.util.event_loop import in_thread, wait

_KEY, _MARK = "eval.args.sandbox", "evals-ending:"
#: How many times its limit a program may take on the clock, where it has to wait for a core.
_SLOWDOWN = 10
_UNLIMITED = "no limit on memory"
_TRIAL_SOURCE = f"""
import decimal, hashlib, resource
if not 0 <= resource.getrlimit(resource.RLIMIT_DATA)[0] <= 2**30:
    raise OSError({_UNLIMITED!r})
"""
_TRIAL = Program([("trial", _TRIAL_SOURCE)], timeout=30, memory_mb=1024)


class Sandbox(Backend):
    """Runs programs under bubblewrap, after a command prefix, or with no sandbox."""

    is_free = True

    def __init__(self, name: str | None, run: RunState) -> None:
        """Raises InputError if it does not work, so that no reply is paid for in vain."""
        self._name, self._run = name or BUBBLEWRAP, run
        # A run that has begun has had its trial, and its data can no longer be corrected.
        self._makes_trials = not active_files().is_resumed
        self._trials: dict[str, Ending] = {}
        try:
            if warning := _try_out(self._name):
                run.warn(warning)
        except InputError as error:
            if run.options.part.stage != "preview":
                raise
            run.warn(str(error))
            self._makes_trials = False

    async def __call__(self, program: Program) -> Ending:
        if self._run.guards.preview:
            return Ending("failed", "`validate` runs no reply's code.")
        return await self._performed(program)

    def try_first(self, program: Program) -> Ending:
        """Run a program that checks the input. It is in no log, since the run has not begun."""
        if not self._makes_trials:
            return Ending("passed", None)
        if (key := jsonio.digest(program)) not in self._trials:
            apart = RunState()
            with entering(Scope(apart, apart.outside)):
                self._trials[key] = wait(self._performed(program))
        return self._trials[key]

    async def _performed(self, program: Program) -> Ending:
        limits = {"timeout": program.timeout, "memory_mb": program.memory_mb, "sandbox": self._name}
        sources = [{"name": name, "text": text} for name, text in program.sources]
        request = Request("helper", "program", sources, limits, sample=program)
        details = (await perform(request, self, None)).details
        return Ending(details["ending"], details["reason"])

    async def send(self, request: Request) -> Reply:
        program = request.sample
        assert isinstance(program, Program)
        async with SLOTS:
            self._run.raise_if_halted()
            started = time.monotonic()
            kind, reason = await in_thread(_execute, self._name, program)
        ended = {"ending": kind, "reason": reason, "seconds": round(time.monotonic() - started, 4)}
        return Reply([], details=ended, event_type="program")


@functools.cache
def _try_out(sandbox: str) -> str | None:
    """A warning, if it works only in part."""
    try:
        if (ending := _execute(sandbox, _TRIAL)).kind == "passed":
            return None
        if _UNLIMITED in str(ending.reason):
            return (
                "This system refuses to limit a program's memory, as macOS does, so "
                "eval.args.memory_mb has no effect."
            )
        problem = f"The sandbox cannot run Python: {ending.reason}"
    except SampleError as error:
        problem = str(error)
    raise InputError(problem + remedy_for(sandbox, _KEY))


def _execute(sandbox: str, program: Program) -> Ending:
    """Raises SampleError if the sandbox itself fails."""
    command, environment = python_in(sandbox, _KEY, for_program)
    job = program._asdict() | {"is_bubblewrap": sandbox == BUBBLEWRAP, "users": spare_users()}
    seconds = SECONDS_TO_START + _SLOWDOWN * program.timeout
    try:
        said = _output_of(
            [*command, "-c", script_of("limits", "supervisor")], environment, job, seconds
        )
    except OSError as error:
        said = str(error)
    for line in reversed(said.splitlines()):
        if line.startswith(_MARK):
            return Ending(*json.loads(line.removeprefix(_MARK)))
    cause = excerpt_of_end(said, 300) or "it exited without an error message."
    raise SampleError("sandbox", f"The sandbox failed: {cause}")


def _output_of(
    command: list[str], environment: dict[str, str], job: JsonObject, seconds: float
) -> str:
    # In a session of its own it is spared Ctrl-C. If we are killed, its input ends, and so does it.
    process = subprocess.Popen(
        command,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env=environment,
        start_new_session=True,
    )
    assert process.stdin and process.stdout

    def kill() -> None:
        with contextlib.suppress(OSError):
            if sys.platform == "win32":
                process.kill()
            else:
                os.killpg(process.pid, signal.SIGKILL)

    deadline = threading.Timer(seconds, kill)
    deadline.daemon = True
    deadline.start()
    try:
        with contextlib.suppress(BrokenPipeError):
            process.stdin.write(json.dumps(job).encode() + b"\n")
            process.stdin.flush()
        return process.stdout.read(2**20).decode(errors="replace")
    finally:
        with contextlib.suppress(BrokenPipeError), process:
            pass
        deadline.cancel()
