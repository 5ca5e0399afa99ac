"""A sandbox that stays open, with a folder in it. Only the server inside touches that folder."""

import asyncio
import contextlib
import json
import os
import signal
import sys
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

from evals.core import JsonObject, SampleError, excerpt_of_end
from evals.sandbox import bubblewrap
from evals.sandbox.bubblewrap import View
from evals.sandbox.commands import (
    BUBBLEWRAP,
    NONE,
    PYTHON_SETTINGS,
    SECONDS_TO_START,
    python_in,
    script_of,
)

KEY = "environment.args.sandbox"
_MARK = b"evals-answer:"
_LONGEST_LINE = 2**28
#: For any job, besides the time that its command is allowed.
_SPARE_SECONDS = 600
_SECONDS_TO_END = 30
#: The script comes on the input, since `ps` would show all of an argument to the agent.
_START = ("-I", "-X", "utf8", "-c", "import sys; exec(eval(sys.stdin.buffer.readline()))")
_GIT = {"NAME": "agent", "EMAIL": "agent@sandbox", "DATE": "1700000000 +0000"}
#: With these, a commit has the same id each time.
_VARIABLES = {f"GIT_{who}_{k}": v for who in ("AUTHOR", "COMMITTER") for k, v in _GIT.items()}
_VARIABLES |= PYTHON_SETTINGS | {"LANG": "C.UTF-8", "TZ": "UTC", "TERM": "dumb", "USER": "agent"}


class Limits(NamedTuple):
    """For all that is in one sandbox."""

    memory_mb: int
    disk_mb: int
    processes: int


class Ran(NamedTuple):
    """How a command ended."""

    code: int
    output: str
    #: Empty unless it was given an input. Otherwise they are in the output.
    errors: str
    #: The one that it was ended for: time, memory or output.
    limit: str | None
    seconds: float


class Session:
    """Each method raises SampleError if the sandbox itself fails."""

    def __init__(self, process: asyncio.subprocess.Process) -> None:
        self._process, self._lock = process, asyncio.Lock()

    @classmethod
    async def start(cls, sandbox: str, view: View, limits: Limits, path: str | None) -> Self:
        """`path` is the PATH of its commands, unless a container has its own."""
        users = bubblewrap.spare_users()
        with contextlib.ExitStack() as stack:
            own = _own_files(users, view, stack) if sandbox == BUBBLEWRAP else {}
            command, env = python_in(
                sandbox, KEY, lambda: bubblewrap.for_shell(view, limits.disk_mb, own)
            )
            if sandbox == NONE and "TMPDIR" in os.environ:
                env = env | {"TMPDIR": os.environ["TMPDIR"]}
            try:
                # In a session of its own it is spared Ctrl-C, and can clear up.
                process = await asyncio.create_subprocess_exec(
                    *command,
                    *_START,
                    stdin=asyncio.subprocess.PIPE,
                    stdout=asyncio.subprocess.PIPE,
                    stderr=asyncio.subprocess.STDOUT,
                    env=env,
                    start_new_session=True,
                    pass_fds=list(own.values()),
                    limit=_LONGEST_LINE,
                )
            except OSError as error:
                raise SampleError("sandbox", f"The sandbox failed: {error}") from None
        setup = limits._asdict() | {"is_bubblewrap": sandbox == BUBBLEWRAP, "users": users}
        setup["env"] = _VARIABLES | ({"PATH": path} if path else {})
        script = ascii(script_of("limits", "files", "running", "server"))
        await (session := cls(process))._exchange(
            f"{script}\n{json.dumps(setup)}", SECONDS_TO_START
        )
        return session

    async def ask(self, method: str, **arguments: Any) -> Any:
        """Call a method of the server."""
        seconds = _SPARE_SECONDS + arguments.get("timeout", 0)
        return await self._exchange(json.dumps([method, arguments]), seconds)

    async def run(
        self,
        argv: Sequence[str],
        timeout: float,
        most_output: int,
        stdin: str | None = None,
        env: Mapping[str, str] | None = None,
    ) -> Ran:
        job: JsonObject = {"argv": argv, "stdin": stdin, "env": env or {}}
        return Ran(**await self.ask("run", timeout=timeout, most_output=most_output, **job))

    async def _exchange(self, job: str, seconds: float) -> Any:
        stdin, stdout, said = self._process.stdin, self._process.stdout, b""
        assert stdin and stdout
        async with self._lock:
            try:
                async with asyncio.timeout(seconds):
                    if not stdin.is_closing():
                        stdin.write(job.encode() + b"\n")
                    while line := await stdout.readline():
                        if line.startswith(_MARK):
                            return json.loads(line.removeprefix(_MARK))
                        said = (said + line)[-1000:]
            except (TimeoutError, ValueError):
                said = b"it gave no answer."
            except asyncio.CancelledError:
                await self.aclose()  # Its answer would be taken for that of the next job.
                raise
        await self.aclose()
        cause = excerpt_of_end(said.decode(errors="replace").strip().rpartition("\n")[2], 300)
        raise SampleError("sandbox", f"The sandbox failed: {cause or 'it ended without a word.'}")

    async def aclose(self) -> None:
        """When this returns, its processes and its folder are gone."""
        process = self._process
        assert process.stdin
        if not process.stdin.is_closing():
            process.stdin.write(b"\n")  # A process that a user's code forked may hold the pipe too.
            process.stdin.close()
        try:
            await asyncio.wait_for(process.wait(), _SECONDS_TO_END)
        except TimeoutError:
            with contextlib.suppress(OSError):
                if sys.platform == "win32":
                    process.kill()
                else:
                    os.killpg(process.pid, signal.SIGKILL)


def _own_files(users: list[int], view: View, stack: contextlib.ExitStack) -> dict[str, int]:
    """In place of the machine's own, so that the user has one name wherever it runs."""
    numbers = [*users, 1000]
    texts = {
        "passwd": "".join(f"agent:x:{n}:{n}::/sample/home:/bin/bash\n" for n in numbers),
        "group": "".join(f"agent:x:{n}:\n" for n in numbers),
    }
    if not view.has_network:
        texts["hosts"] = "127.0.0.1 localhost sandbox\n"
    descriptors = {}
    for name, text in texts.items():
        descriptors[name], end = os.pipe()
        stack.callback(os.close, descriptors[name])
        os.write(end, text.encode())
        os.close(end)
    return descriptors
