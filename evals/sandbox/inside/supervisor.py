"""Runs one program of a reply.

It reads a job from its input, runs that in a child process within the job's limits, and prints how
it ended. If it prints nothing, the sandbox has failed, which says nothing of the program.
"""

from __future__ import annotations

import builtins
import contextlib
import json
import linecache
import os
import random
import resource
import select
import signal
import sys
import tempfile
import time
import traceback
from pathlib import Path
from typing import Any

from evals.sandbox.inside.limits import (
    MOST_OUTPUT,
    POLL_SECONDS,
    leave_root,
    memory_of_processes,
    processes,
    set_limits,
)

_STARTED = b"+"
_MOST_PROCESSES = 32
_MOST_FILES = 64


def main() -> None:
    # Process 1 of a namespace gets from within it only the signals that it has a handler for.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    job = json.loads(sys.stdin.buffer.readline())
    os.environ.clear()
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    with contextlib.ExitStack() as ending:
        if not job["is_bubblewrap"]:
            os.chdir(ending.enter_context(tempfile.TemporaryDirectory()))
        # Only this process knows the proof, so no exit code and no output can pass for it.
        proof = os.urandom(16).hex().encode()
        (report, report_end), (output, output_end) = os.pipe(), os.pipe()
        if not (child := os.fork()):
            try:
                _confine(job, report_end, output_end)
                os.write(3, _STARTED)
                os.write(3, _failure(job["sources"]) or proof)
            except BaseException as error:
                os.write(3, repr(error).encode())
            finally:
                os._exit(0)
        os.close(report_end)
        os.close(output_end)
        try:
            kind, reason = _Watch(child, job, report, output).ending(proof)
        finally:
            with contextlib.suppress(OSError):
                os.killpg(child, signal.SIGKILL)
        print("\nevals-ending:" + json.dumps([kind, reason]), flush=True)


def _confine(job: dict[str, Any], report: int, output: int) -> None:
    os.setsid()
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    for source, target in (output, 1), (output, 2), (report, 3):
        os.dup2(source, target)
    os.closerange(4, 256)
    limits = {
        resource.RLIMIT_DATA: job["memory_mb"] * 2**20,
        resource.RLIMIT_FSIZE: MOST_OUTPUT,
        resource.RLIMIT_NOFILE: _MOST_FILES,
    }
    if job["is_bubblewrap"]:
        leave_root(job["users"])
        limits[resource.RLIMIT_NPROC] = _MOST_PROCESSES
    set_limits(limits)
    random.seed(0)


def _failure(sources: list[list[str]]) -> bytes:
    """Run the sources in one namespace. Empty if each came to its end."""
    # With builtins of their own, they are unaffected by code that replaces the real ones.
    namespace = {"__name__": "__main__", "__builtins__": dict(vars(builtins))}
    try:
        for name, text in sources:
            exec(compile(text, name, "exec", dont_inherit=True), namespace)
    except BaseException as error:
        # Code that the sources run in turn is quoted if they have put its lines in the cache.
        frames = traceback.walk_tb(error.__traceback__)
        places = [(frame.f_code.co_filename, line) for frame, line in frames]
        own = [place for place in places if place[0] in linecache.cache and "/" not in place[0]]
        lines = [linecache.getline(*place).strip() for place in own]
        said = traceback.format_exception_only(type(error), error)[-1].strip()[:200]
        return (said + "".join(f", at: {line[:200]}" for line in lines[-1:])).encode(
            errors="replace"
        )
    return b""


class _Watch:
    """Holds a running program to the limits that the kernel does not keep."""

    def __init__(self, child: int, job: dict[str, Any], report: int, output: int) -> None:
        self._child, self._job, self._report = child, job, report
        self._pipes, self._started = [report, output], time.monotonic()
        self._reported, self._written = b"", 0

    def ending(self, proof: bytes) -> tuple[str, str | None]:
        """The kind of its ending, and a sentence on why it did not pass."""
        while not (ended := os.waitpid(self._child, os.WNOHANG))[0]:
            self._read(POLL_SECONDS if self._pipes else 0.002)
            if passed_limit := self._passed_limit():
                return passed_limit
        self._read(0)
        if not self._reported.startswith(_STARTED):
            sys.exit(f"The program could not be started. {self._reported.decode(errors='replace')}")
        if self._reported.endswith(proof):
            return "passed", None
        if said := self._reported[1:].decode(errors="replace"):
            return "failed", said
        if os.WIFSIGNALED(ended[1]):
            return "failed", f"It was ended by a signal: {signal.strsignal(os.WTERMSIG(ended[1]))}."
        return "failed", "It exited before the tests had run to their end."

    def _read(self, seconds: float) -> None:
        for pipe in select.select([0, *self._pipes], [], [], seconds)[0]:
            if pipe == 0:
                sys.exit("Whoever asked for this program has gone.")
            self._written += len(more := os.read(pipe, 2**16))
            if not more:
                self._pipes.remove(pipe)
            elif pipe == self._report and len(self._reported) < 2**12:
                self._reported += more

    def _passed_limit(self) -> tuple[str, str] | None:
        seconds, memory = self._job["timeout"], self._job["memory_mb"]
        if self._seconds() >= seconds and self._reported:
            return "timed_out", f"It did not end in {seconds:g} seconds."
        if self._written > MOST_OUTPUT:
            return "failed", f"It printed over {MOST_OUTPUT >> 20} MB."
        if self._job["is_bubblewrap"] and _memory_in_use() > memory * 2**20:
            return "failed", f"It used over {memory:,} MB of memory."
        return None

    def _seconds(self) -> float:
        """Without those that it waited for a core, so that a busy machine gives the same score."""
        seconds = time.monotonic() - self._started
        with contextlib.suppress(OSError):
            own = Path(f"/proc/{self._child}")
            # Where it has several threads or processes, they may be waiting for each other.
            has_children = self._job["is_bubblewrap"] and len(processes()) > 2
            if not has_children and len(list((own / "task").iterdir())) == 1:
                seconds -= int((own / "schedstat").read_text().split()[1]) / 1e9
        return seconds


def _memory_in_use() -> int:
    """By all the processes in the sandbox, and by its files, which are in memory too."""
    used = memory_of_processes()
    for space in map(os.statvfs, ("/tmp", "/dev/shm")):
        used += (space.f_blocks - space.f_bfree) * space.f_frsize
    return used
