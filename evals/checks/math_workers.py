"""Processes that run math-verify.

Its own time limit goes by the clock, and a huge power does not heed it. So each worker is a process
that the system ends when one comparison has used too much CPU time, however busy the machine is.
"""

import contextlib
import json
import os
import queue
import signal
import subprocess
import sys
import weakref
from pathlib import Path
from typing import Literal, cast

Finding = Literal["equal", "different", "too slow", "bad ideal", "bad answer"]

_MOST_WORKERS = 4


class MathWorkers:
    """A few workers, each started when it is first needed. Many threads use them at once."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._idle: queue.LifoQueue[_Worker | None] = queue.LifoQueue()
        for _ in range(min(os.cpu_count() or 1, _MOST_WORKERS)):
            self._idle.put(None)

    def compare(self, *texts: str) -> Finding:
        """They are the ideal, the answer, and the unit of each."""
        worker, usable = self._idle.get(), None
        try:
            worker = worker or _Worker(self._seconds)
            if finding := worker.ask(*texts):
                usable = worker
                return cast(Finding, finding)
            if not worker.ran_out_of_time():
                raise ChildProcessError("the process that compares expressions died.")
            return "too slow"
        finally:
            self._idle.put(usable)


class _Worker:
    """One process, which ends when this object does."""

    def __init__(self, seconds: float) -> None:
        # In a session of its own it is spared Ctrl-C. If we are killed, its input ends.
        self._process = subprocess.Popen(
            [sys.executable, "-P", str(Path(__file__).with_name("math_equality.py")), str(seconds)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            encoding="utf-8",
            start_new_session=True,
        )
        weakref.finalize(self, _stop, self._process)
        if not self.ask(
            "1", "1", "", ""
        ):  # Its imports are no part of the first comparison's time.
            raise ChildProcessError(
                'math-verify does not start. Try python -c "import math_verify"'
            )

    def ran_out_of_time(self) -> bool:
        return self._process.wait() == -signal.SIGPROF

    def ask(self, *texts: str) -> str:
        """The empty text if the process has ended."""
        assert self._process.stdin and self._process.stdout
        with contextlib.suppress(BrokenPipeError):
            print(json.dumps(texts), file=self._process.stdin, flush=True)
        return self._process.stdout.readline().strip()


def _stop(process: subprocess.Popen[str]) -> None:
    process.kill()
    process.wait()
