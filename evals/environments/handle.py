"""The environment as a user's own agent gets it: each call of a tool is logged."""

import asyncio
import contextlib
import copy
import inspect
from collections.abc import AsyncIterator, Callable
from typing import Annotated, Any, cast

from pydantic import WithJsonSchema

from evals.core import JsonObject, Message, Reply, SampleError
from evals.core.reply import STEPS
from evals.engine.scope import Scope, at_work, blocking, current_scope, entering
from evals.environments.base import Environment, Toolbox, Unvalidated
from evals.environments.calling import ToolCaller, Tools
from evals.environments.functions import shaped_like
from evals.environments.opening import opened
from evals.util import jsonio
from evals.util.event_loop import held_up, in_thread, loop_named, spawn

#: For how long a tool may hold up all async code before the user is told.
_LONG_SECONDS = 1.0
_AWAIT = "In async code, use `await environment.call_async(name, arguments)`."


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

    async def call_async(self, name: str, arguments: object = None) -> str:
        """The same, while other samples' async code goes on."""
        return await in_thread(self.call, name, arguments)

    def _function(self, tool: JsonObject) -> Callable[..., object]:
        name, schema, unset = tool["name"], tool["parameters"], set[str]()
        try:
            original: Any = self._environment.original(name)
        except AttributeError:
            original = None
        if not callable(original):
            original = _described(tool)
            unset = {*schema.get("properties", ())} - {*schema.get("required", ())}
        signature = inspect.signature(original)

        def call(*args: object, **named: object) -> object:
            signature.bind(*args, **named)
            given = dict(zip(signature.parameters, args, strict=False)) | named
            # A framework passes the stand-in's default for what the model left out.
            given = {k: v for k, v in given.items() if not (v is None and k in unset)}
            reply = self._link.call(name, Unvalidated(given))
            if not reply.details["failed"]:
                return _snapshot(reply.original)
            if isinstance(reply.original, BaseException):
                raise reply.original
            return reply.details["result"]

        async def call_async(*args: object, **named: object) -> object:
            return await in_thread(call, *args, **named)

        function = shaped_like(
            original, call_async if inspect.iscoroutinefunction(original) else call
        )
        function.__name__, function.__doc__ = name, tool["description"] or function.__doc__
        return cast(Callable[..., object], function)


def _snapshot(value: object) -> object:
    """A result in the agent's history must not change with the state, nor change the state."""
    with contextlib.suppress(Exception):
        return copy.deepcopy(value) if isinstance(value, dict | list) else value
    return value


def _described(tool: JsonObject) -> Callable[..., object]:
    """Stands for a tool that has only a schema."""
    stand_in: Any = lambda: None  # noqa: E731
    schema, kind = tool["parameters"], inspect.Parameter.POSITIONAL_OR_KEYWORD
    required, properties = schema.get("required", ()), schema.get("properties", {})
    try:
        parameters = [
            inspect.Parameter(
                name,
                kind,
                default=inspect.Parameter.empty if name in required else None,
                annotation=_annotation(properties[name], is_required=name in required),
            )
            for name in sorted(properties, key=lambda name: name not in required)
        ]
    except ValueError:  # A name such as `from` is none to Python.
        parameters = [inspect.Parameter("arguments", inspect.Parameter.VAR_KEYWORD)]
    stand_in.__signature__, stand_in.__doc__ = inspect.Signature(parameters), tool["description"]
    return cast(Callable[..., object], stand_in)


def _annotation(schema: JsonObject, *, is_required: bool) -> object:
    """Frameworks make a tool's schema from its annotations. A reference would lead nowhere."""
    if '"$ref"' in jsonio.dumps(schema):
        return Any
    return Annotated[
        Any, WithJsonSchema(schema if is_required else {"anyOf": [schema, {"type": "null"}]})
    ]


class Link:
    """Between a sample's handle and its run. An agent may keep the handle from turn to turn."""

    def __init__(self, environment: Environment, tools: Tools) -> None:
        self.tools, self.handle = tools, Handle(environment, tools, self)
        #: The calls of this turn, each followed by its result.
        self.steps: list[Message] = []
        self.turn: tuple[Scope, ToolCaller] | None = None
        #: A fault of the agent's code, which no model may be told as a tool's result.
        self.misuse: SampleError | None = None
        self.in_flight: set[asyncio.Task[Reply]] = set()
        #: Those of all its turns.
        self.all_steps: list[Message] = []

    def call(self, name: str, arguments: object) -> Reply:
        """From any thread, even one that knows nothing of the sample."""
        if not self.turn:
            raise RuntimeError("This environment's turn is over. Each sample gets one of its own.")
        scope, caller = self.turn
        with entering(scope):
            return blocking(lambda: self._call(caller, scope.role, name, arguments))

    async def _call(self, caller: ToolCaller, role: str, name: str, arguments: object) -> Reply:
        steps, holds_up_others = self.steps, held_up.get() is loop_named("user code")
        self.in_flight.add(work := spawn(caller.call(role, name, arguments)))
        work.add_done_callback(self.in_flight.discard)
        reply = await work
        if holds_up_others and isinstance(reply.original, SampleError):
            problem = f"{name} is async, and cannot run while async code waits for it. {_AWAIT}"
            self.misuse = SampleError("exception", problem)
            raise self.misuse
        if holds_up_others and (reply.seconds or 0) > _LONG_SECONDS:
            problem = f"All samples' async code stood still while the tool {name} ran. {_AWAIT}"
            at_work()[0].warn(problem, "a tool that blocks")
        given = reply.details["arguments"]
        text = given if isinstance(given, str) else jsonio.dumps(given or {})
        function = {"name": name, "arguments": text}
        call = {
            "id": f"call_{len(self.all_steps) // 2 + 1}",
            "type": "function",
            "function": function,
        }
        steps += Message.calling([call]), Message.result_of(call, reply.details["result"])
        self.all_steps += steps[-2:]
        return reply


def reply_so_far() -> Reply:
    """One whose steps are the calls that a user's agent has made in this sample."""
    if not isinstance(link := at_work()[1].memory.get(id(Link)), Link):
        return Reply([""])
    return Reply([""], details={STEPS: link.all_steps} | link.tools.defaults(link.tools.homes))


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
    if link.in_flight:  # If the agent's time ran out in a tool that hangs, the fault is the tool's.
        await asyncio.wait(link.in_flight)
    if link.misuse:
        raise link.misuse
