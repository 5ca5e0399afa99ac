"""The process that does one run in a checkout. All that it has to say goes to the command."""

import _thread
import contextlib
import functools
import importlib.util
import itertools
import logging
import os
import pickle
import signal
import sys
import threading
import traceback
from collections.abc import Sequence, Set
from concurrent.futures import Future
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NamedTuple

from evals.checks.python import RemoteFunction
from evals.core import InputError
from evals.core.exit_codes import BAD_INPUT
from evals.core.spec import RunSpec
from evals.engine.run_state import Part, RunState
from evals.runner.build import library_of
from evals.runner.result import JobResult, Observer, as_result
from evals.runner.run import Run
from evals.store.folder import folder_of
from evals.util.event_loop import returned_or_raised
from evals.util.user_code import Functions

IMPORT_PATH = "EVALS_IMPORT_PATH"


class Job(NamedTuple):
    """Its paths are absolute."""

    spec: RunSpec
    folder: Path | None
    part: Part


class _Command(Observer, logging.Handler):
    """The other end of the pipe."""

    def __init__(self, pipe: Connection) -> None:
        super().__init__()
        self._pipe, self._sending, self._numbers = pipe, threading.Lock(), itertools.count()
        self._answers: dict[int, Future[bytes]] = {}
        threading.Thread(target=self._read, daemon=True).start()

    def _read(self) -> None:
        with contextlib.suppress(EOFError, OSError):
            while True:
                number, answer = self._pipe.recv()
                self._answers.pop(number).set_result(answer)
        _thread.interrupt_main()  # The command has gone, and nothing more is to be paid for.

    def send(self, *message: object) -> None:
        with self._sending, contextlib.suppress(OSError):
            self._pipe.send(message)

    def call(self, name: str, /, *args: object, **kwargs: object) -> object:
        self._answers[number := next(self._numbers)] = answer = Future[bytes]()
        self.send("call", number, name, args, kwargs)
        return returned_or_raised(*pickle.loads(answer.result()))

    def emit(self, record: logging.LogRecord) -> None:
        self.send("log", record.levelno, record.getMessage())

    def starting(self, spec: RunSpec, folder: Path | None, addresses: Sequence[str]) -> None:
        self.send("starting", spec, folder_of(spec), addresses)

    def progress(self, run: RunState) -> None:
        tally = run.log.tally
        self.send("progress", len(tally.outcomes), run.planned, tally.errors.total(), 1)


def _refuse_code_from_elsewhere(spec: RunSpec, tree: Path, ignored: Sequence[Path]) -> None:
    """An ignored file, or one of another project, is today's whatever the commit."""
    if spec.model.api != "python":
        return
    library_of(spec)
    name, found = spec.model.name, None
    with contextlib.suppress(Exception, SystemExit), contextlib.chdir("."):
        found = importlib.util.find_spec(name.partition(":")[0])
    file = Path(found.origin).resolve() if found and found.origin else tree
    is_todays = any(file.is_relative_to(tree / each) for each in ignored)
    if name.startswith("<") or is_todays or not file.is_relative_to(tree):
        raise InputError(
            f"{name} cannot be imported from the commit's files, so it cannot be run as it was. "
            "Its module must be committed in this repository, and have it at the top level."
        )


def _stop_at_todays_file(
    command: _Command, tree: str, changed: Set[str], event: str, args: tuple[object, ...]
) -> None:
    """The commit's code may hold an absolute path. It could catch an error, so the process ends."""
    if event != "open" or not isinstance(path := args[0], str | os.PathLike):
        return
    if (real := os.path.realpath(path)) in changed and any(
        frame.f_code.co_filename.startswith(tree)
        for frame, _ in traceback.walk_stack(sys._getframe())
    ):
        problem = (
            f"The commit's code opens {real}, which has changed since. Have it find that file by "
            "a relative path, or give --against a saved run."
        )
        command.send("ended", JobResult(problem=problem, exit_code=BAD_INPUT))
        os._exit(BAD_INPUT)


def main() -> None:
    sys.path[:] = os.environ.pop(IMPORT_PATH).split(os.pathsep)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    job, tree, ignored, changed, traits = (pipe := Connection(int(sys.argv[1]))).recv()
    os.set_inheritable(pipe.fileno(), False)
    command, logger = _Command(pipe), logging.getLogger("evals")
    logger.handlers, logger.propagate = [command], False
    checks: Functions = {
        n: RemoteFunction(t, functools.partial(command.call, n)) for n, t in traits.items()
    }

    sys.addaudithook(functools.partial(_stop_at_todays_file, command, f"{tree}{os.sep}", changed))

    def run() -> JobResult:
        _refuse_code_from_elsewhere(job.spec, tree, ignored)
        return Run(job.spec, job.folder, command, job.part, checks)()

    result = as_result(run)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    command.send("ended", result)
    sys.stdout.flush()
    os._exit(0)  # A thread of the application's must not keep it alive.


if __name__ == "__main__":
    importlib.import_module(__spec__.name).main()
