"""Keeps one folder. Each line of its input names a method, and a line of its output answers.

It ends with its input, and so also if whoever started it is killed.
"""

from __future__ import annotations

import contextlib
import ctypes
import json
import os
import signal
import sys
from collections.abc import Iterator
from typing import Any

from evals.sandbox.inside import files
from evals.sandbox.inside.limits import leave_root
from evals.sandbox.inside.running import IS_ALONE, Runner

_SET_DUMPABLE, _SET_CHILD_SUBREAPER = 4, 36


class _Server:
    """Its public methods are the jobs."""

    def __init__(self, setup: dict[str, Any]) -> None:
        self.runner, self._env = Runner(setup), setup["env"]
        if setup["is_bubblewrap"]:
            leave_root(setup["users"])
            self.home = "/sample/home"
        else:
            self._env = {"PATH": os.environ.get("PATH", os.defpath), **self._env}
            name = "sample" if IS_ALONE else f"evals-{os.urandom(8).hex()}"
            self.home = os.path.join(os.environ.get("TMPDIR", "/tmp"), name)
        if sys.platform == "linux":
            # No command can then reach our memory or our pipes, or get away as an orphan.
            for option, value in (_SET_DUMPABLE, 0), (_SET_CHILD_SUBREAPER, 1):
                ctypes.CDLL(None).prctl(option, value, 0, 0, 0)
        os.umask(0o022)
        os.mkdir(self.home, 0o700)
        self._top = os.path.join(self.home, "work")
        self._leaving: Iterator[dict[str, Any]] | None = None

    def folder(self) -> str:
        """The agent may have removed it or locked it."""
        files.make_folder(self.home)
        files.make_folder(self._top)
        return self._top

    def run(self, argv: list[str], env: dict[str, str], **job: Any) -> dict[str, Any]:
        return self.runner.run(argv, self.folder(), {**self._env, "HOME": self.home, **env}, job)

    def put(self, entries: list[dict[str, Any]]) -> None:
        for entry in entries:
            files.put(self.folder(), entry)

    def take(self) -> list[dict[str, Any]]:
        """The next part of the folder."""
        self.runner.end_all()
        self._leaving = self._leaving or files.entries(self.folder())
        return files.batch_of(self._leaving)

    def backdate(self) -> None:
        files.backdate(self.folder())

    def listing(self) -> dict[str, list[Any]]:
        return files.listing(self.folder())

    def changes(self, before: dict[str, list[Any]]) -> dict[str, Any]:
        self.runner.end_all()
        return files.changes(self.folder(), before)

    def restore(self, state: dict[str, Any]) -> None:
        files.restore(self.folder(), state)


def main() -> None:
    # Process 1 of a namespace gets from within it only the signals that it has a handler for.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    server, answer = _Server(json.loads(sys.stdin.buffer.readline())), None
    try:
        while True:
            print("\nevals-answer:" + json.dumps(answer), flush=True)
            server.runner.idle()
            if not (line := sys.stdin.buffer.readline().strip()):
                return
            method, arguments = json.loads(line)
            answer = getattr(server, method)(**arguments)
    finally:
        server.runner.end_all()
        with contextlib.suppress(OSError):
            files.remove(server.home)
