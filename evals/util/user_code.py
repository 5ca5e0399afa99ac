"""Calling a user's function, which may be async, may hang, and may raise anything."""

import asyncio
import contextlib
import contextvars
import functools
import inspect
import re
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from typing import NamedTuple, cast

from evals.core import Halt, InputError
from evals.util.classes import load_class

#: Those that were passed from Python and cannot be imported, by the names that the config has.
Functions = Mapping[str, Callable[..., object]]

IMPORT_PATH = re.compile(r"(?!\d)[\w.]+(?<!\.py):[\w.]+")

_starting = threading.Lock()


class Overdue(Exception):
    """The time limit passed. A TimeoutError would not tell that from the code's own."""


class Returned(NamedTuple):
    """What a call gave, and how long the code itself took."""

    value: object
    seconds: float


def load_function(name: str, passed: Functions) -> Callable[..., object]:
    """`name` is `module:function`, or that of a function that was passed from Python."""
    if name in passed:
        return passed[name]
    if name.startswith("<"):
        raise InputError(
            f"{name} was passed from Python, and cannot be imported. Pass it to evals.run again, "
            "or put it in a module and name it as module:function."
        )
    if not IMPORT_PATH.fullmatch(name):
        raise InputError(f"Name a function as module:function, such as app:answer, not as {name}.")
    if not callable(found := load_class(name)):
        raise InputError(f"{name} is not a function.")
    return cast(Callable[..., object], found)


def call_within(timeout: float, function: Callable[[], object]) -> Returned:
    """Whatever it returns that is awaitable is awaited. Plain code that is overdue runs on."""
    ended: Future[Returned] = Future()
    # In the caller's context, so that a model that the code asks is logged for that sample.
    work = functools.partial(contextvars.copy_context().run, _call, function, ended)
    threading.Thread(target=work, daemon=True).start()
    try:
        error = ended.exception(min(timeout, threading.TIMEOUT_MAX))
    except TimeoutError:
        if ended.cancel():
            raise Overdue from None
        error = ended.exception()
    if error is None or isinstance(error, Exception | SystemExit | Halt):
        return ended.result()
    # Such as CancelledError, which would end the whole run rather than this sample.
    raise RuntimeError(f"{type(error).__name__}: {error}") from error


def _call(function: Callable[[], object], ended: Future[Returned]) -> None:
    started = time.monotonic()
    try:
        returned = Returned(function(), time.monotonic() - started)
    except BaseException as error:
        return _settle(ended, error)
    if not inspect.isawaitable(returned.value):
        return _settle(ended, returned)
    with _starting:
        loop = _shared_loop()
    task = asyncio.run_coroutine_threadsafe(_await(returned.value, returned.seconds, ended), loop)
    ended.add_done_callback(lambda _: ended.cancelled() and task.cancel())


async def _await(value: object, seconds: float, ended: Future[Returned]) -> None:
    started = time.monotonic()
    try:
        while inspect.isawaitable(value):
            value = await value
    except BaseException as error:
        return _settle(ended, error)
    _settle(ended, Returned(value, seconds + time.monotonic() - started))


def _settle(ended: Future[Returned], result: Returned | BaseException) -> None:
    if not ended.set_running_or_notify_cancel():
        return
    if isinstance(result, BaseException):
        ended.set_exception(result)
    else:
        ended.set_result(result)


@functools.cache
def _shared_loop() -> asyncio.AbstractEventLoop:
    """One for the whole process, since an async client is bound to the first loop that it meets.

    It is not the loop of our requests, which code that blocks would hold up.
    """
    loop = asyncio.new_event_loop()
    threading.Thread(target=_keep_running, args=(loop,), name="user code", daemon=True).start()
    return loop


def _keep_running(loop: asyncio.AbstractEventLoop) -> None:
    """A task that calls `sys.exit` or stops the loop would end it for all the others."""
    while not loop.is_closed():
        with contextlib.suppress(SystemExit, KeyboardInterrupt):
            loop.run_forever()
