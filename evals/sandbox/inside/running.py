"""Running one command after another, and watching what they leave running."""

from __future__ import annotations

import contextlib
import os
import resource
import select
import signal
import subprocess
import sys
import time
from typing import Any

from evals.sandbox.inside.limits import (
    MOST_OUTPUT,
    POLL_SECONDS,
    memory_of_processes,
    processes,
    set_limits,
)

#: Then every process that can be seen is one of the sandbox's.
IS_ALONE = os.getpid() == 1


class _Output:
    """The start and the end of what was printed."""

    def __init__(self, most: int) -> None:
        self._half, self._kept, self.size = most // 2, bytearray(), 0

    def add(self, more: bytes) -> None:
        self.size += len(more)
        self._kept += more
        del self._kept[self._half : -self._half]

    def text(self) -> str:
        lost = self.size - len(self._kept)
        gap = f"\n[{lost:,} bytes are left out here.]\n".encode() if lost else b""
        return (self._kept[: self._half] + gap + self._kept[self._half :]).decode(errors="replace")


class Runner:
    """All the processes of one sandbox. It exits when whoever asked for them speaks or has gone."""

    def __init__(self, limits: dict[str, int]) -> None:
        self._memory = limits["memory_mb"] * 2**20
        self._limits = {resource.RLIMIT_FSIZE: limits["disk_mb"] * 2**20}
        if limits["is_bubblewrap"]:
            self._limits[resource.RLIMIT_NPROC] = limits["processes"]
        if not IS_ALONE:
            self._limits[resource.RLIMIT_DATA] = self._memory
        #: A process in the background would die of a closed pipe, so each is read to its end.
        self._pipes: dict[int, _Output] = {}
        #: The process groups of the commands that may still have a process.
        self._groups: set[int] = set()
        self._codes: dict[int, int] = {}
        self._has_children = False

    def run(
        self, argv: list[str], folder: str, env: dict[str, str], job: dict[str, Any]
    ) -> dict[str, Any]:
        """With a `stdin`, its errors are kept apart from its output."""
        outputs = [_Output(job["most_output"]) for _ in range(1 if job["stdin"] is None else 2)]
        pipes, (given, feed) = [os.pipe() for _ in outputs], os.pipe()
        self._pipes.update({pipes[n][0]: output for n, output in enumerate(outputs)})
        started, limit = time.monotonic(), None
        with open(feed, "wb", buffering=0) as stdin:
            try:
                child = subprocess.Popen(
                    argv,
                    stdin=given,
                    stdout=pipes[0][1],
                    stderr=pipes[-1][1],
                    cwd=folder,
                    env=env,
                    start_new_session=True,
                    preexec_fn=lambda: set_limits(self._limits),
                )
            except (OSError, ValueError) as error:
                outputs[-1].add(f"It could not be started: {error}".encode(errors="replace"))
                child = None
            for end in (given, *(end for _, end in pipes)):
                os.close(end)
            if child:
                limit = self._watch(child.pid, stdin, outputs, job)
                child.returncode = self._codes.pop(child.pid)
        return {
            "code": child.returncode if child else 127,
            "output": outputs[0].text(),
            "errors": outputs[-1].text() if outputs[1:] else "",
            "limit": limit,
            "seconds": round(time.monotonic() - started, 4),
        }

    def _watch(
        self, child: int, stdin: Any, outputs: list[_Output], job: dict[str, Any]
    ) -> str | None:
        """Returns, once it has ended, the limit that it was ended for."""
        self._groups.add(child)
        self._codes.clear()
        os.set_blocking(stdin.fileno(), False)
        unsent, limit = (job["stdin"] or "").encode(errors="replace"), None
        deadline = time.monotonic() + job["timeout"]
        while child not in self._codes:
            try:
                unsent = unsent and unsent[stdin.write(unsent) or 0 :]
            except BrokenPipeError:
                unsent = b""
            if not unsent:
                stdin.close()
            is_open = outputs[0] in self._pipes.values()
            if self._read(POLL_SECONDS if is_open else 0.001):
                sys.exit()
            if self._ended_for_memory():
                limit = limit or "memory"
            elif sum(output.size for output in outputs) > MOST_OUTPUT:
                limit = limit or "output"
            elif time.monotonic() > deadline:
                limit = limit or "time"
            if limit:
                _kill(-child)
            self._reap()
        self._read(0)  # What it printed last fits in its pipe.
        return limit

    def idle(self) -> None:
        """Until the next job comes."""
        while not self._read(5 * POLL_SECONDS if self._has_children else None):
            self._ended_for_memory()
            self._reap()

    def _read(self, seconds: float | None) -> bool:
        """True if there is something on our own input, or that has ended."""
        ready = select.select([0, *self._pipes], [], [], seconds)[0]
        for pipe in filter(None, ready):
            if more := os.read(pipe, 2**20):
                self._pipes[pipe].add(more)
            else:
                del self._pipes[pipe]
                os.close(pipe)
        return 0 in ready

    def _ended_for_memory(self) -> bool:
        if is_over := IS_ALONE and memory_of_processes() > self._memory:
            self.end_all()
        return is_over

    def _reap(self) -> None:
        try:
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                by_signal = os.WIFSIGNALED(status := ended[1]) and 128 + os.WTERMSIG(status)
                if ended[0] in self._groups:
                    self._codes[ended[0]] = by_signal or os.WEXITSTATUS(status)
            self._has_children = True
        except ChildProcessError:
            self._has_children = False
        # The number of a group that has ended may go to a process that is not ours.
        self._groups = {group for group in self._groups if _kill(-group, 0)}

    def end_all(self) -> None:
        while True:
            for target in [-1] if IS_ALONE else [*(-group for group in self._groups), *_children()]:
                _kill(target)
            self._reap()
            if not self._has_children:
                return
            time.sleep(0.001)


def _kill(target: int, number: int = signal.SIGKILL) -> bool:
    with contextlib.suppress(OSError):
        os.kill(target, number)
        return True
    return False


def _children() -> list[int]:
    found = []
    for process in processes():
        with contextlib.suppress(OSError), open(f"/proc/{process}/stat", "rb") as file:
            if int(file.read().rpartition(b")")[2].split()[1]) == os.getpid():
                found.append(process)
    return found
