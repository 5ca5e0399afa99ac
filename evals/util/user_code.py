"""Calling a user's function, which may be async, may hang, and may raise anything."""

import asyncio
import functools
import inspect
import re
import time
from collections.abc import Callable, Mapping
from typing import NamedTuple, cast

from evals.core import InputError, SampleError
from evals.util.classes import load_class
from evals.util.event_loop import (
    Inbox,
    held_up,
    in_thread,
    loop_named,
    on_thread,
    returned_or_raised,
)

#: Those that were passed from Python and cannot be imported, by the names that the config has.
Functions = Mapping[str, Callable[..., object]]

IMPORT_PATH = re.compile(r"(?!\d)[\w.]+(?<!\.py):[\w.]+")
_WOULD_HANG = (
    "Async code called a model directly, and that needs async code too, which cannot run "
    "meanwhile. Call the model with `await asyncio.to_thread(...)`."
)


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


async def call_within(
    timeout: float | None, function: Callable[[], object], thread: Inbox | None = None
) -> Returned:
    """Call it in a thread, and await what it returns if that can be. Overdue plain code runs on."""
    try:
        async with asyncio.timeout(timeout) as limit:
            timed = functools.partial(_timed, function)
            value, seconds = await (on_thread(thread, timed) if thread else in_thread(timed))
            if not inspect.isawaitable(value):
                return Returned(value, seconds)
            # On our own loop, code that blocks would add to the time that other samples measure.
            if (loop := loop_named("user code")) is held_up.get():
                raise SampleError("exception", _WOULD_HANG)
            ended = asyncio.run_coroutine_threadsafe(_awaited(value), loop)
            value, error, more = await asyncio.wrap_future(ended)
            return Returned(returned_or_raised(value, error), seconds + more)
    except TimeoutError:
        if limit.expired():
            raise Overdue from None
        raise


def _timed(function: Callable[[], object]) -> Returned:
    started = time.monotonic()
    return Returned(function(), time.monotonic() - started)


async def _awaited(value: object) -> tuple[object, BaseException | None, float]:
    started = time.monotonic()
    try:
        while inspect.isawaitable(value):
            value = await value
    except BaseException as error:
        return None, error, 0
    return value, None, time.monotonic() - started
