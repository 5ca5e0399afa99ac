"""Processes that run math-verify.

Its own time limit uses signals, which a thread cannot have and a huge power does not heed. So each
worker is a run of this file, and ends itself when a comparison takes too long.
"""

import contextlib
import faulthandler
import json
import logging
import os
import queue
import re
import subprocess
import sys
import time
import weakref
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

    def compare(self, ideal: str, answer: str) -> Finding:
        worker, usable = self._idle.get(), None
        try:
            worker = worker or _Worker(self._seconds)
            started = time.monotonic()
            if finding := worker.ask(ideal, answer):
                usable = worker
                return cast(Finding, finding)
            if time.monotonic() - started < self._seconds:
                raise ChildProcessError("the process that compares expressions died.")
            return "too slow"
        finally:
            self._idle.put(usable)


class _Worker:
    """One process, which ends when this object does."""

    def __init__(self, seconds: float) -> None:
        # In a session of its own it is spared Ctrl-C. If we are killed, its input ends.
        self._process = subprocess.Popen(
            [sys.executable, "-P", __file__, str(seconds)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            encoding="utf-8",
            start_new_session=True,
        )
        weakref.finalize(self, _stop, self._process)
        if not self.ask("1", "1"):  # Its imports are no part of the first comparison's time.
            raise ChildProcessError(
                'math-verify does not start. Try python -c "import math_verify"'
            )

    def ask(self, ideal: str, answer: str) -> str:
        """The empty text if the process has ended."""
        assert self._process.stdin and self._process.stdout
        with contextlib.suppress(BrokenPipeError):
            print(json.dumps([ideal, answer]), file=self._process.stdin, flush=True)
        return self._process.stdout.readline().strip()


def _stop(process: subprocess.Popen[str]) -> None:
    process.kill()
    process.wait()


def _serve(seconds: float) -> None:
    from math_verify import LatexExtractionConfig, parse, verify

    def parsed(latex: str) -> list[object]:
        """The expression if it is one, and then its tidied text."""
        boxed = f"$\\boxed{{{' '.join(latex.split())}}}$"
        found: list[object] = parse(
            boxed, [LatexExtractionConfig()], extraction_mode="first_match", parsing_timeout=None
        )
        return found

    def compare(*texts: str) -> Finding:
        ideal, answer = map(parsed, texts)
        # Six places would make 0.0000001 equal to 0.0000002.
        places = 6 + max(map(len, re.findall(r"(?<![\d.])0?\.(0{3,})", " ".join(texts))), default=0)
        if verify(ideal, answer, float_rounding=places, timeout_seconds=None):
            return "equal"
        return "bad ideal" if len(ideal) < 2 else "bad answer" if len(answer) < 2 else "different"

    logging.disable()
    findings, sys.stdout = sys.stdout, sys.stderr
    compare("\\frac{x}{2}", "\\sqrt{x}")  # The parser and sympy load much on first use.
    for line in sys.stdin:
        faulthandler.dump_traceback_later(seconds, exit=True)
        finding = compare(*json.loads(line))
        faulthandler.cancel_dump_traceback_later()
        print(finding, file=findings, flush=True)


if __name__ == "__main__":
    _serve(float(sys.argv[1]))
