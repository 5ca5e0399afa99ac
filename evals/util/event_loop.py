"""The one event loop, on which every sample and request runs, and the ways on and off it.

It has a thread of its own. So the thread that started a run stays free for Ctrl-C and the progress
line, and may be one that has a loop already, as a notebook's does.
"""

import asyncio
import contextlib
import contextvars
import functools
import os
import threading
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from queue import Empty, SimpleQueue
from typing import Any, ParamSpec, TypeVar, cast

from evals.core import Halt

P = ParamSpec("P")
T = TypeVar("T")

#: What a thread is to do.
Inbox = SimpleQueue[Callable[[], None]]

_TICK_SECONDS, _IDLE_SECONDS = 0.1, 5.0
#: A text of so many characters is masked in a millisecond or two.
_SHORT = 8000
_OURS = "evals"
_MOST_WORKERS = 1024

_starting = threading.Lock()
_loops: dict[str, asyncio.AbstractEventLoop] = {}
#: A loop holds its tasks only weakly.
_tasks: set[asyncio.Task[Any]] = set()
#: That of each thread that has nothing to do.
_idle: dict[Inbox, bool] = {}
#: The loop, if any, that a plain call has stopped while the running code does its work.
held_up = contextvars.ContextVar[asyncio.AbstractEventLoop | None]("held_up", default=None)

if hasattr(os, "register_at_fork"):  # A child process has none of its parent's threads.
    os.register_at_fork(after_in_child=_loops.clear)
    os.register_at_fork(after_in_child=_idle.clear)


def loop_named(name: str) -> asyncio.AbstractEventLoop:
    """It lasts as long as the process, since an async client is bound to its first loop."""
    with _starting:
        if name not in _loops:
            _loops[name] = loop = asyncio.new_event_loop()
            # All samples share it, and asyncio's few threads would have them wait for each other.
            loop.set_default_executor(ThreadPoolExecutor(_MOST_WORKERS))
            threading.Thread(target=_keep_running, args=(loop,), name=name, daemon=True).start()
        return _loops[name]


def our_loop() -> asyncio.AbstractEventLoop:
    return loop_named(_OURS)


def _keep_running(loop: asyncio.AbstractEventLoop) -> None:
    """A task that calls `sys.exit` or stops the loop would end it for all the others."""
    while not loop.is_closed():
        with contextlib.suppress(SystemExit, KeyboardInterrupt):
            loop.run_forever()


def _running_loop() -> asyncio.AbstractEventLoop | None:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None


def on_loop(callback: Callable[[], object]) -> None:
    """Call it now if this is the loop's thread, and else as soon as the loop can."""
    if (loop := our_loop()) is _running_loop():
        callback()
    else:
        loop.call_soon_threadsafe(callback)


def spawn(work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
    _tasks.add(task := asyncio.create_task(work))
    task.add_done_callback(_tasks.discard)
    return task


def wait(
    work: Awaitable[T], tick: Callable[[], object] | None = None, inbox: Inbox | None = None
) -> T:
    """Have the loop do `work`, in this thread's context.

    Meanwhile, this thread calls `tick` now and then, and does what is put in `inbox`.
    """
    if (own := _running_loop()) is our_loop():
        raise RuntimeError("The event loop cannot wait for itself.")
    jobs, ended = inbox or Inbox(), list[tuple[object, BaseException | None]]()

    async def report() -> None:
        held_up.set(own or held_up.get())
        try:
            ended.append((await work, None))
        except BaseException as error:
            ended.append((None, error))
        jobs.put(lambda: None)

    on_loop(lambda: spawn(report()))
    while not ended:
        try:
            job = jobs.get(timeout=tick and _TICK_SECONDS)
        except Empty:
            job = cast(Callable[[], None], tick)
        job()
    value, error = ended[0]
    if error:
        raise error
    return cast(T, value)


def borrow_thread() -> Inbox:
    """There are as many as are asked for, since one may wait for another.

    They are daemons, unlike an executor's, so that code that hangs cannot keep the process alive.
    """
    try:
        return _idle.popitem()[0]
    except KeyError:
        threading.Thread(target=_serve, args=(inbox := Inbox(),), daemon=True).start()
        return inbox


def give_back(inbox: Inbox) -> None:
    _idle[inbox] = True


def _serve(inbox: Inbox) -> None:
    while True:
        try:
            inbox.get(timeout=_IDLE_SECONDS)()
        except Empty:
            if _idle.pop(inbox, False):
                return


async def on_thread(inbox: Inbox, function: Callable[[], T]) -> T:
    """Call it in this task's context. If the task is cancelled, the call runs on unheeded."""
    loop, context = asyncio.get_running_loop(), contextvars.copy_context()
    done: asyncio.Future[tuple[object, BaseException | None]] = loop.create_future()

    def job() -> None:
        ended: tuple[object, BaseException | None]
        try:
            ended = context.run(function), None
        except BaseException as error:
            is_main = threading.current_thread() is threading.main_thread()
            if isinstance(error, KeyboardInterrupt) and is_main:
                raise
            ended = None, error
        loop.call_soon_threadsafe(lambda: None if done.done() else done.set_result(ended))

    inbox.put(job)
    return cast(T, returned_or_raised(*await done))


async def in_thread(function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    inbox = borrow_thread()

    def call() -> T:
        try:
            return function(*args, **kwargs)
        finally:
            give_back(inbox)

    return await on_thread(inbox, call)


async def in_thread_if_long(
    characters: int, function: Callable[P, T], *args: P.args, **kwargs: P.kwargs
) -> T:
    """For work on text. What holds up the loop adds to the time that other samples measure."""
    if characters <= _SHORT:
        return function(*args, **kwargs)
    # Several busy threads would leave the loop little of the interpreter, so they go one at a time,
    # and the loop catches up between them.
    async with _one_at_a_time(asyncio.get_running_loop()):
        await asyncio.sleep(0.001)
        return await in_thread(function, *args, **kwargs)


@functools.cache
def _one_at_a_time(loop: asyncio.AbstractEventLoop) -> asyncio.Lock:
    return asyncio.Lock()


def returned_or_raised(value: object, error: BaseException | None) -> object:
    if error is None:
        return value
    if isinstance(error, Exception | SystemExit | Halt):
        raise error
    # Such as CancelledError, which would end the whole run rather than this sample.
    raise RuntimeError(f"{type(error).__name__}: {error}") from error
