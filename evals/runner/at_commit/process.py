"""The command's side of a run in a checkout: it shows the progress, and calls the checks.

Check functions stay in this process, so that both sides are graded by the working tree's code.
"""

import contextlib
import functools
import logging
import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from typing import Any

from evals.checks.python import traits_of
from evals.core import InputError
from evals.core.spec import RunSpec
from evals.runner.at_commit import worker
from evals.runner.at_commit.checkout import Checkout, checked_out
from evals.runner.at_commit.imports import import_path
from evals.runner.at_commit.repository import Repository
from evals.runner.at_commit.variables import as_given, variables_for
from evals.runner.result import JobResult, Observer
from evals.tasks.checks.kinds import PYTHON
from evals.util.event_loop import wait
from evals.util.user_code import IMPORT_PATH, Functions, call_within, load_function

logger = logging.getLogger("evals")

_MOST_CHECKS_AT_ONCE = 128


@as_given()
def run_in_checkout(job: worker.Job, functions: Functions, observer: Observer) -> JobResult:
    spec, repository = job.spec, Repository()
    assert spec.provenance.checkout and spec.provenance.ref
    if not (commit := repository.commit_named(spec.provenance.checkout.commit)):
        raise InputError(f"This repository lacks the commit {spec.provenance.checkout}.")
    if str(repository.folder) != (folder := spec.provenance.ref.folder):
        raise InputError(f"It ran in {repository.root / folder}. Give the command there.")
    checks = _check_functions(spec, functions)
    changed = repository.changed_since(commit) - {file.path for file in spec.provenance.data}
    with checked_out(repository, commit) as checkout:
        ours, theirs = Pipe()
        with theirs:
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", worker.__name__, str(theirs.fileno())],
                cwd=checkout.folder,
                env=_variables(spec, checkout),
                stdin=subprocess.DEVNULL,
                stdout=sys.__stderr__,
                pass_fds=[theirs.fileno()],
                # Ctrl-C is passed on from here, and so reaches it only once.
                start_new_session=True,
            )
        with process, ours, ThreadPoolExecutor(_MOST_CHECKS_AT_ONCE) as threads:
            traits = {name: traits_of(each) for name, each in checks.items()}
            ours.send((job, checkout.tree, checkout.ignored, changed, traits))
            listen = functools.partial(_listen, ours, observer, _Caller(ours, checks, threads))
            try:
                result = listen()
            except KeyboardInterrupt:
                process.send_signal(signal.SIGINT)
                result = listen()
        checkout.refuse_changes_through_links()
    return result


def _variables(spec: RunSpec, checkout: Checkout) -> dict[str, str]:
    """The programs that the application starts must not find today's code either."""
    given, ceiling = variables_for(spec, checkout), str(checkout.tree.parent)
    path = import_path(checkout.repository, checkout.tree)
    own = [each for each in path if each.startswith(ceiling)]
    inherited = given.get("PYTHONPATH", "").split(os.pathsep)
    return given | {
        worker.IMPORT_PATH: os.pathsep.join(path),
        "PYTHONPATH": os.pathsep.join(filter(None, [*own, *inherited])),
        "GIT_CEILING_DIRECTORIES": ceiling,
    }


def _check_functions(spec: RunSpec, functions: Functions) -> dict[str, Callable[..., object]]:
    def names_in(value: object) -> Iterator[str]:
        if isinstance(value, dict) and isinstance(value.get(PYTHON), str):
            yield value[PYTHON]
        for each in value.values() if isinstance(value, dict) else ():
            yield from names_in(each)
        for each in value if isinstance(value, list) else ():
            yield from names_in(each)

    entries = [spec.eval.args.get("checks"), spec.eval.args.get("named_checks")]
    # A check's own value may have a key of that name too.
    names = [name for name in names_in(entries) if name in functions or IMPORT_PATH.fullmatch(name)]
    with contextlib.chdir("."):  # A module may change the folder when it is imported.
        return {name: load_function(name, functions) for name in names}


class _Caller:
    """Calls a check for the worker, in a thread, and sends back what came of it."""

    def __init__(self, pipe: Connection, checks: Functions, threads: ThreadPoolExecutor) -> None:
        self._pipe, self._checks, self._threads = pipe, checks, threads
        self._sending = threading.Lock()

    def __call__(self, number: int, name: str, args: Any, kwargs: Any) -> None:
        self._threads.submit(
            self._answer, number, functools.partial(self._checks[name], *args, **kwargs)
        )

    def _answer(self, number: int, call: Callable[[], object]) -> None:
        try:
            answer = pickle.dumps((wait(call_within(None, call)).value, None))
        except AssertionError as failure:
            answer = pickle.dumps((None, AssertionError(str(failure))))
        except (Exception, SystemExit) as error:  # The worker may not have its class.
            answer = pickle.dumps((None, RuntimeError(f"{type(error).__name__}: {error}")))
        with self._sending, contextlib.suppress(OSError):
            self._pipe.send((number, answer))


def _listen(pipe: Connection, observer: Observer, call: _Caller) -> JobResult:
    handlers: dict[str, Callable[..., object]] = {
        "starting": observer.starting,
        "progress": observer.progress_of_workers,
        "log": logger.log,
        "call": call,
    }
    with contextlib.suppress(EOFError, ConnectionError):
        while (message := pipe.recv())[0] in handlers:
            handlers[message[0]](*message[1:])
        result: JobResult = message[1]
        return result
    return JobResult(problem="The process that ran the checkout's code has died.")
