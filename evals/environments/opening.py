"""The environments that one sample has open, and their final state."""

import asyncio
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from typing import Generic, TypeVar, cast

from evals.core import Backend, Chat, Reply, Request, SampleError
from evals.engine.perform import perform
from evals.engine.scope import at_work
from evals.environments.base import Environment, Toolbox
from evals.util import jsonio

T = TypeVar("T")

MAX_STATE_CHARACTERS = 20_000_000


class _Held(Generic[T]):
    """Something that a sample has entered."""

    def __init__(self) -> None:
        self.entered: list[T] = []
        self.stack = AsyncExitStack()
        #: A user's code may call from several threads within one sample.
        self.lock = asyncio.Lock()

    async def close(self) -> None:
        self.entered = []
        await self.stack.aclose()


async def held(owner: object, make: Callable[[], AbstractAsyncContextManager[T]]) -> T:
    """This sample's own. It is entered when first needed, and lasts over all the sample's turns.

    The run's environment lasts until the checks have ended too.
    """
    run, trial = at_work()
    own = cast(_Held[T], trial.memory.setdefault(id(owner), _Held()))
    async with own.lock:
        if not own.entered:
            own.entered.append(await own.stack.enter_async_context(make()))
            (trial.last_closers if owner is run.environment else trial.closers).append(own.close)
    return own.entered[0]


async def opened(box: Toolbox) -> Environment:
    return await held(box, box.open)


async def final_state(box: Toolbox, messages: Chat) -> object:
    """It is asked for as a call is, so that a resume or a rescore finds it in the log."""
    request = Request("model", "state", jsonio.digest(messages), is_stateful=True)
    return (await perform(request, _StateReader(box), None)).extras["state"]


class _StateReader(Backend):
    """The back end of the request for the final state."""

    def __init__(self, box: Toolbox) -> None:
        self._box = box

    async def send(self, request: Request) -> Reply:
        text = jsonio.dumps(await (await opened(self._box)).state())
        if len(text) > MAX_STATE_CHARACTERS:
            limit = f"{MAX_STATE_CHARACTERS:,} characters"
            raise SampleError("environment", f"The final state is past the limit of {limit}.")
        # Among the extras, a secret that was masked stops only a check that reads it.
        return Reply([], details={"extras": {"state": jsonio.loads(text)}}, event_type="state")
