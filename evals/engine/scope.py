"""Which run, sample and call the running code works for, and the doors to a user's plain code.

Each sample is a task with its own scope. A thread that it starts, and a task that such a thread
waits for, inherit that. So code written for openai/evals need not be told any of them.
"""

import asyncio
import functools
import threading
from collections.abc import Awaitable, Callable, Iterator
from contextlib import AsyncExitStack, contextmanager
from contextvars import ContextVar
from typing import NamedTuple, TypeVar

from evals.core import Halt, Params, SampleError
from evals.engine.run_state import RunOptions, RunState
from evals.engine.trial import Call, Trial
from evals.util.event_loop import Inbox, borrow_thread, give_back, wait
from evals.util.user_code import call_within

T = TypeVar("T")

_STRAY = (
    "A model was called from a thread that the eval or its model started, so the call belongs to "
    "no sample. Submit it as pool.submit(contextvars.copy_context().run, function, ...), or "
    "resume with concurrency=1."
)


class Scope(NamedTuple):
    """The run, the sample and the call that a task or a thread is working for."""

    run: RunState | None = None
    trial: Trial | None = None
    call: Call | None = None
    #: Whose usage a model that is made here counts as.
    role: str = "helper"
    #: Settings given for a class-based model, which reach the models that the class makes.
    inherited: Params = {}
    #: Set by a solver that holds an agent: its own `Trial.memory`, and its task's `current_state`.
    memory: dict[int, object] | None = None
    task_state: object = None
    #: That of the user's thread that waits for this work, and runs any more of their code for it.
    waiter: Inbox | None = None


_SCOPE = ContextVar("scope", default=Scope())  # noqa: B039
_runs: list[RunState] = []

current_scope, set_scope, reset_scope = _SCOPE.get, _SCOPE.set, _SCOPE.reset


def at_work() -> tuple[RunState, Trial]:
    """For code on the event loop, which always works for a trial."""
    scope = current_scope()
    assert scope.run and scope.trial
    return scope.run, scope.trial


def own_memory() -> dict[int, object]:
    """Where an agent keeps what it remembers of one conversation."""
    memory = current_scope().memory
    return at_work()[1].memory if memory is None else memory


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


async def users_code(function: Callable[[], object]) -> object:
    """From the event loop, call code that may ask models in its turn. It may be async.

    A sample's code stays on one thread, since it may hold a lock or a database there.
    """
    run, trial = at_work()
    thread = current_scope().waiter or trial.thread or await _own_thread(run, trial)
    try:
        return (await call_within(None, function, thread)).value
    except asyncio.CancelledError:
        trial.thread = None  # It may never return, so no other sample must get it.
        raise


async def _own_thread(run: RunState, trial: Trial) -> Inbox:
    def release() -> None:
        if trial.thread:
            give_back(trial.thread)
        trial.thread = None

    trial.closers.append((held := AsyncExitStack()).aclose)
    if run.rounds.queues:
        await held.enter_async_context(run.rounds.holding(run.rounds.threads, trial))
    trial.thread = borrow_thread()
    held.callback(release)
    return trial.thread


def blocking(
    work: Callable[[], Awaitable[T]], home: RunState | None = None, variant: str | None = None
) -> T:
    """From a user's code, wait for the event loop. `home` and `variant` are as for `caller`."""
    run, trial, call = caller(home, variant)
    shows_progress = run.rounds.queues and trial is run.outside
    tick = functools.partial(run.on_progress, run) if shows_progress else None
    inbox = Inbox()
    with entering(current_scope()._replace(run=run, trial=trial, call=call, waiter=inbox)):
        return wait(run.interruptible(work()), tick, inbox)


def caller(
    home: RunState | None = None, variant: str | None = None
) -> tuple[RunState, Trial, Call | None]:
    """Whom a request is made for. `home` is the run in which the model was made."""
    run, trial, call, *_ = current_scope()
    if run or trial:
        run = run or home or RunState()
        return run, trial or run.outside, call
    # A thread that a user's code started has no scope, but works for the run that is going on.
    working = [each for each in _runs if not each.turn or each.turn.state == "working"]
    is_stray = len(working) == 1 and threading.current_thread() is not threading.main_thread()
    run = working[0] if is_stray else home or RunState()
    running = [] if run.guards.has_strays else list(run.running)
    if not running or (run.width() == 1 and not run.rounds.queues):
        # An open call of the same code is beside this one, and not round it.
        around = (call for call in run.open_calls[::-1] if call.request.variant != variant)
        return run, running[0] if running else run.outside, next(around, None)
    run.halt(_STRAY)
    for trial in running:
        trial.failures[None] = Halt(_STRAY)
    # Some pools would wait for ever for a thread that a Halt had ended.
    raise SampleError("exception", _STRAY)
