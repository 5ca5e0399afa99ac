"""The one event loop, on which every sample and request runs, and the ways on and off it.

It has a thread of its own. So the thread that started a run stays free for Ctrl-C and the progress
line, and may be one that has a loop already, as a notebook's does.
"""

import asyncio
import contextlib
import contextvars
import os
import threading
from collections.abc import Awaitable, Callable, Coroutine
from queue import Empty, SimpleQueue
from typing import Any, ParamSpec, TypeVar, cast

from evals.core import Halt

P = ParamSpec("P")
T = TypeVar("T")

_TICK_SECONDS, _IDLE_SECONDS = 0.1, 5.0
_OURS = "evals"

_starting = threading.Lock()
_loops: dict[str, asyncio.AbstractEventLoop] = {}
#: A loop holds its tasks only weakly.
_tasks: set[asyncio.Task[Any]] = set()
#: The inbox of each thread that has nothing to do.
_idle: dict[SimpleQueue[Callable[[], None]], bool] = {}

if hasattr(os, "register_at_fork"):  # A child process has none of its parent's threads.
    os.register_at_fork(after_in_child=_loops.clear)
    os.register_at_fork(after_in_child=_idle.clear)


def loop_named(name: str) -> asyncio.AbstractEventLoop:
    """It lasts as long as the process, since an async client is bound to its first loop."""
    with _starting:
        if name not in _loops:
            _loops[name] = loop = asyncio.new_event_loop()
            threading.Thread(target=_keep_running, args=(loop,), name=name, daemon=True).start()
        return _loops[name]


def our_loop() -> asyncio.AbstractEventLoop:
    return loop_named(_OURS)


def _keep_running(loop: asyncio.AbstractEventLoop) -> None:
    """A task that calls `sys.exit` or stops the loop would end it for all the others."""
    while not loop.is_closed():
        with contextlib.suppress(SystemExit, KeyboardInterrupt):
            loop.run_forever()


def _is_on_loop() -> bool:
    return threading.current_thread().name == _OURS


def on_loop(callback: Callable[[], object]) -> None:
    """Call it now if this is the loop's thread, and else as soon as the loop can."""
    if _is_on_loop():
        callback()
    else:
        our_loop().call_soon_threadsafe(callback)


def spawn(work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
    _tasks.add(task := asyncio.create_task(work))
    task.add_done_callback(_tasks.discard)
    return task


def wait(work: Awaitable[T], tick: Callable[[], object] | None = None) -> T:
    """Have the loop do `work`, in this thread's context. Meanwhile, call `tick` now and then."""
    if _is_on_loop():
        raise RuntimeError("The event loop cannot wait for itself.")
    done: SimpleQueue[tuple[object, BaseException | None]] = SimpleQueue()

    async def report() -> None:
        try:
            done.put((await work, None))
        except BaseException as error:
            done.put((None, error))

    on_loop(lambda: spawn(report()))
    while True:
        try:
            value, error = done.get(timeout=tick and _TICK_SECONDS)
        except Empty:
            assert tick
        else:
            break
        tick()
    if error:
        raise error
    return cast(T, value)


async def in_thread(function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Call it in this task's context. If the task is cancelled, the call runs on unheeded.

    There are as many threads as calls, since one may wait for another. They are daemons, unlike an
    executor's, so that code that hangs cannot keep the process alive.
    """
    loop, context = asyncio.get_running_loop(), contextvars.copy_context()
    done: asyncio.Future[tuple[object, BaseException | None]] = loop.create_future()

    def job() -> None:
        try:
            ended = context.run(function, *args, **kwargs), None
        except BaseException as error:
            ended = None, error  # type: ignore[assignment]
        _idle[inbox] = True
        loop.call_soon_threadsafe(lambda: None if done.done() else done.set_result(ended))

    try:
        inbox, _ = _idle.popitem()
    except KeyError:
        inbox = SimpleQueue()
        threading.Thread(target=_serve, args=(inbox,), daemon=True).start()
    inbox.put(job)
    return cast(T, returned_or_raised(*await done))


def _serve(inbox: SimpleQueue[Callable[[], None]]) -> None:
    while True:
        try:
            inbox.get(timeout=_IDLE_SECONDS)()
        except Empty:
            if _idle.pop(inbox, False):
                return


def returned_or_raised(value: object, error: BaseException | None) -> object:
    if error is None:
        return value
    if isinstance(error, Exception | SystemExit | Halt):
        raise error
    # Such as CancelledError, which would end the whole run rather than this sample.
    raise RuntimeError(f"{type(error).__name__}: {error}") from error
