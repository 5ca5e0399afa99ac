"""The environments that one sample has open, and their final state."""

import asyncio
import re
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from typing import Generic, TypeVar, cast

from evals.core import Backend, Chat, Reply, Request, SampleError
from evals.data.samples import Row
from evals.engine.perform import perform
from evals.engine.scope import at_work
from evals.environments.base import Environment, EnvironmentFactory, Toolbox
from evals.util import jsonio

T = TypeVar("T")

MAX_STATE_CHARACTERS = 20_000_000
#: What is left of an object that JSON cannot hold.
_OPAQUE = re.compile(r'(?<!\\)"<([\w.<>]+) object at 0x[0-9A-Fa-f]+>"')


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


async def final_state(box: EnvironmentFactory, messages: Chat) -> object:
    """It is asked for as a call is, so that a resume or a rescore finds it in the log."""
    episode = jsonio.digest([box.start_of(cast(Row, at_work()[1].sample)), messages])
    request = Request("model", "state", episode, is_stateful=True)
    reply = await perform(request, _StateReader(box), None)
    at_work()[1].memory[id(_StateReader)] = reply.details.get("digest")
    return reply.extras["state"]


def state_digest() -> object:
    """Of this sample's final state as it was, even if the log has masked a secret in that."""
    return at_work()[1].memory[id(_StateReader)]


class _StateReader(Backend):
    """The back end of the request for the final state."""

    def __init__(self, box: Toolbox) -> None:
        self._box = box

    async def send(self, request: Request) -> Reply:
        text = jsonio.dumps(await (await opened(self._box)).state())
        if len(text) > MAX_STATE_CHARACTERS:
            limit = f"{MAX_STATE_CHARACTERS:,} characters"
            raise SampleError("environment", f"The final state is past the limit of {limit}.")
        if found := _OPAQUE.search(text):
            raise SampleError("environment", f"The final state is not JSON: it has a {found[1]}.")
        # Among the extras, a secret that was masked stops only a check that reads it.
        details = {"extras": {"state": (state := jsonio.loads(text))}}
        return Reply([], details=details | {"digest": jsonio.digest(state)}, event_type="state")
