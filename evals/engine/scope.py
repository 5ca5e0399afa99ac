"""Where the running code is. It serves only what openai/evals made global: a completion function,
a solver and the `record_*` functions are told neither their run nor their sample."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

from evals.core import Halt, Params, SampleError
from evals.engine.run_state import RunOptions, RunState
from evals.engine.trial import Call, Trial

_STRAY = (
    "A model was called from a thread that the eval or its model started, so the call belongs to "
    "no sample. Submit it as pool.submit(contextvars.copy_context().run, function, ...), or "
    "resume with concurrency=1."
)


class Scope(NamedTuple):
    """The run, the sample and the call that a thread is working for."""

    run: RunState | None = None
    trial: Trial | None = None
    call: Call | None = None
    #: Whose usage a model that is made here counts as.
    role: str = "helper"
    #: Settings given for a class-based model, which reach the models that the class makes.
    inherited: Params = {}


_SCOPE = ContextVar("scope", default=Scope())  # noqa: B039
_runs: list[RunState] = []

current_scope = _SCOPE.get


def current_options() -> RunOptions:
    return run.options if (run := current_scope().run) else RunOptions()


@contextmanager
def entering(scope: Scope) -> Iterator[None]:
    token = _SCOPE.set(scope)
    try:
        yield
    finally:
        _SCOPE.reset(token)


@contextmanager
def in_run(run: RunState) -> Iterator[None]:
    _runs.append(run)
    try:
        with entering(Scope(run)):
            yield
    finally:
        _runs.remove(run)


@contextmanager
def standing_aside(run: RunState) -> Iterator[None]:
    """While other runs take their turns, no thread is taken to work for this one."""
    _runs.remove(run)
    try:
        yield
    finally:
        _runs.append(run)


def caller(
    home: RunState | None = None, variant: str | None = None
) -> tuple[RunState, Trial, Call | None]:
    """Whom a request is made for. `home` is the run in which the model was made."""
    run, trial, call, *_ = current_scope()
    if run or trial:
        run = run or home or RunState()
        return run, trial or run.outside, call
    # A thread that a user's code started has no scope, but works for the run that is going on.
    is_stray = len(_runs) == 1 and threading.current_thread() is not threading.main_thread()
    run = _runs[0] if is_stray else home or RunState()
    running = [] if run.guards.has_strays else list(run.running)
    if not running or run.width() == 1:
        # An open call of the same code is beside this one, and not round it.
        around = (call for call in run.open_calls[::-1] if call.request.variant != variant)
        return run, running[0] if running else run.outside, next(around, None)
    run.halt(_STRAY)
    for trial in running:
        trial.failures[None] = Halt(_STRAY)
    # Some pools would wait for ever for a thread that a Halt had ended.
    raise SampleError("exception", _STRAY)
