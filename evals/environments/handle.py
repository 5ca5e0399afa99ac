"""The environment as a user's own agent gets it: each call of a tool is logged."""

import asyncio
import contextlib
import inspect
from collections.abc import AsyncIterator, Callable
from typing import Any, cast

from evals.core import JsonObject, Message, Reply
from evals.engine.scope import Scope, at_work, blocking, current_scope, entering
from evals.environments.base import Environment, Toolbox, Unvalidated
from evals.environments.calling import ToolCaller, Tools
from evals.environments.functions import shaped_like
from evals.environments.opening import opened
from evals.util import jsonio


class Handle:
    """It has the environment's attributes, with each tool as a function."""

    def __init__(self, environment: Environment, tools: Tools, link: "Link") -> None:
        self._environment, self._link = environment, link
        #: As the chat API's `tools` takes them.
        self.schemas = tools.offered
        #: With their signatures and docstrings, as agent frameworks take them.
        self.tools = [self._function(each["function"]) for each in tools.offered]
        vars(self).update({function.__name__: function for function in self.tools})

    def __getattr__(self, name: str) -> object:
        if name.startswith("__"):
            raise AttributeError(name)
        return self._environment.original(name)

    def call(self, name: str, arguments: object = None) -> str:
        """Run a call that a model made. What is wrong with it is told in the result."""
        return str(self._link.call(name, jsonio.plain(arguments)).details["result"])

    def _function(self, tool: JsonObject) -> Callable[..., object]:
        try:
            original = self._environment.original(name := tool["name"])
        except AttributeError:
            original = _described(tool)
        signature = inspect.signature(original)

        def call(*args: object, **named: object) -> object:
            by_name = dict(zip(signature.parameters, args, strict=False))
            signature.bind(*args, **named)
            reply = self._link.call(name, Unvalidated(by_name | named))
            if not reply.details["failed"]:
                return reply.original
            if isinstance(reply.original, BaseException):
                raise reply.original
            return reply.details["result"]

        async def call_async(*args: object, **named: object) -> object:
            return await asyncio.to_thread(call, *args, **named)

        function = shaped_like(
            original, call_async if inspect.iscoroutinefunction(original) else call
        )
        function.__name__ = name
        return cast(Callable[..., object], function)


def _described(tool: JsonObject) -> Callable[..., object]:
    """Stands for a tool that has only a schema."""
    stand_in: Any = lambda: None  # noqa: E731
    schema, kind = tool["parameters"], inspect.Parameter.POSITIONAL_OR_KEYWORD
    required = schema.get("required", ())
    names = sorted(schema.get("properties", ()), key=lambda name: name not in required)
    try:
        parameters = [
            inspect.Parameter(
                name, kind, default=inspect.Parameter.empty if name in required else None
            )
            for name in names
        ]
    except ValueError:  # A name such as `from` is none to Python.
        parameters = [inspect.Parameter("arguments", inspect.Parameter.VAR_KEYWORD)]
    stand_in.__signature__, stand_in.__doc__ = inspect.Signature(parameters), tool["description"]
    return cast(Callable[..., object], stand_in)


class Link:
    """Between a sample's handle and its run. An agent may keep the handle from turn to turn."""

    def __init__(self, environment: Environment, tools: Tools) -> None:
        self.tools, self.handle = tools, Handle(environment, tools, self)
        #: The calls of this turn, each followed by its result.
        self.steps: list[Message] = []
        self.turn: tuple[Scope, ToolCaller] | None = None
        self._count = 0

    def call(self, name: str, arguments: object) -> Reply:
        """From any thread, even one that knows nothing of the sample."""
        if not self.turn:
            raise RuntimeError("This environment's turn is over. Each sample gets one of its own.")
        scope, caller = self.turn
        with entering(scope):
            return blocking(lambda: self._call(caller, scope.role, name, arguments))

    async def _call(self, caller: ToolCaller, role: str, name: str, arguments: object) -> Reply:
        reply = await caller.call(role, name, arguments)
        self._count += 1
        given = reply.details["arguments"]
        text = given if isinstance(given, str) else jsonio.dumps(given or {})
        function = {"name": name, "arguments": text}
        call = {"id": f"call_{self._count}", "type": "function", "function": function}
        self.steps += Message.calling([call]), Message.result_of(call, reply.details["result"])
        return reply


@contextlib.asynccontextmanager
async def linked(box: Toolbox, timeout: tuple[str, float]) -> AsyncIterator[Link]:
    """For one turn of the sample that is at work."""
    memory = at_work()[1].memory
    if id(Link) not in memory:
        memory[id(Link)] = Link(await opened(box), Tools([(box, await box.offered())]))
    link = cast(Link, memory[id(Link)])
    link.steps, link.turn = [], (current_scope(), ToolCaller(link.tools, timeout, timeout))
    try:
        yield link
    finally:
        link.turn = None
