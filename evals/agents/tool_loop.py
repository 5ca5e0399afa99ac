"""The loop: ask the model, run the tools that it calls, and ask again."""

import asyncio
import re
import time
from contextlib import AsyncExitStack, ExitStack, suppress
from typing import cast

from pydantic import Field

from evals.agents.base import Agent, chat_of, chosen_by_user
from evals.core import (
    OVER_LIMIT,
    Backend,
    Halt,
    InputError,
    JsonObject,
    Message,
    Params,
    Prompt,
    Reply,
    Request,
    SampleError,
    Trajectory,
    closest,
    excerpt,
    import_extra,
    is_under_test,
)
from evals.core.settings import Settings, validated
from evals.engine.perform import perform
from evals.engine.scope import at_work, current_scope
from evals.environments.base import Environment, McpServer, Toolbox, ToolResult
from evals.environments.functions import FunctionTools
from evals.prompt.tool_calls import as_sent_back, parsed_arguments
from evals.util import jsonio

MAX_RESULT_CHARACTERS = 1_000_000


class ToolArgs(Settings):
    """The arguments of `solver=tools`."""

    functions: list[str] = Field(default_factory=list)
    mcp: list[McpServer] = Field(default_factory=list)
    max_turns: int = Field(10, ge=1)
    timeout: float = Field(60, gt=0)
    max_seconds: float = Field(600, gt=0)
    max_connections: int = Field(4, ge=1)


class ToolLoop(Agent):
    """Lets the model call tools until it answers."""

    def __init__(self, model: Agent, **args: object) -> None:
        self._ask, self._args = model, validated(ToolArgs, args, "solver.args")
        if not self._args.functions and not self._args.mcp:
            raise InputError("solver=tools needs solver.args.functions or solver.args.mcp.")
        run, self._role = current_scope().run, current_scope().role
        self._tools = _Tools(self._args)
        if run and run.guards.saved_replies:
            # A rescore has every tool's result, so it starts no server to list the tools.
            run.guards.saved_replies.overlooked.add("tools")
            return
        self._tools.load(run.resources if run else ExitStack())
        if run and run.rounds.queues and self._args.mcp:
            run.warn(
                "A sample keeps its MCP server while it waits for a batch, so only "
                f"solver.args.max_connections={self._args.max_connections} samples go on in each "
                "round. Raise that for fewer rounds."
            )

    async def __call__(self, prompt: Prompt, params: Params) -> Trajectory:
        if params.get("tools"):
            raise Halt("This eval brings its own tools and grades the calls; drop solver=tools.")
        # A template's token limit is meant for the answer, and would cut a call's arguments.
        own = {name: value for name, value in params.items() if name != "max_tokens"}
        own |= chosen_by_user(params, self._role) | {"tools": self._tools.offered}
        chat, steps, caller = chat_of(prompt), list[Message](), _Caller(self._tools, self._args)
        for turn in range(self._args.max_turns):
            reply = (await self._ask([*chat, *steps], own)).reply
            if not reply.tool_calls:
                return Trajectory(reply, steps)
            if turn + 1 == self._args.max_turns:
                break
            caller.seconds_left -= reply.seconds or 0
            calls = as_sent_back(reply.tool_calls, f"call_{turn}")
            steps.append(Message.calling(calls, reply.text))
            for made, call in zip(reply.tool_calls, calls, strict=True):
                if (ran := await self._run(made["function"], caller)).over_limit:
                    return Trajectory(Reply([""]), steps)
                caller.seconds_left -= ran.seconds or 0
                steps.append(Message.result_of(call, str(ran.details["result"])))
        limit = f"solver.args.max_turns={self._args.max_turns}"
        if not is_under_test(self._role):
            raise SampleError("turn_limit", f"No answer within {limit}.")
        at_work()[1].run_into(limit, current_scope().call)
        return Trajectory(Reply([""]), steps)

    async def _run(self, function: JsonObject, caller: Backend) -> Reply:
        arguments = cast(Prompt, function.get("arguments"))
        request = Request(self._role, "tool", arguments, name=function["name"], is_stateful=True)
        return await perform(request, caller, None)


class _Tools:
    """The tools of every toolbox, and each sample's environments."""

    def __init__(self, args: ToolArgs) -> None:
        self._args = args
        #: As a request's `tools` has them.
        self.offered: list[JsonObject] = []
        #: By the name that the model is given: where a tool is, and its name there.
        self.homes: dict[str, tuple[Toolbox, str]] = {}
        # A slot covers every server. With one for each, two samples could wait for each other.
        self._slots = asyncio.Semaphore(args.max_connections)

    def load(self, resources: ExitStack) -> None:
        boxes: list[Toolbox] = [FunctionTools(self._args.functions)]
        for server in self._args.mcp:
            import_extra("mcp", "mcp", "solver.args.mcp")
            from evals.environments.mcp import McpTools

            boxes.append(McpTools(server, self._args.timeout, resources))
        for box in boxes:
            for tool in box.tools:
                # MCP allows names that the model APIs refuse.
                name = re.sub(r"[^A-Za-z0-9_-]", "_", tool["name"])[:64]
                if name in self.homes:
                    raise InputError(f"Two tools are named {name}.")
                self.homes[name] = box, tool["name"]
                self.offered.append({"type": "function", "function": tool | {"name": name}})
        if not self.offered:
            raise InputError("No server in solver.args.mcp offers a tool.")

    async def environment(self, box: Toolbox) -> Environment:
        """This sample's own, which is opened at its first call and lasts over all its turns."""
        run, trial = at_work()
        opened = cast(_Opened, trial.memory.setdefault(id(self), _Opened()))
        if opened.close not in trial.closers:
            trial.closers.append(opened.close)
        async with opened.lock:
            if not (opened.has_slot or isinstance(box, FunctionTools)):
                await opened.stack.enter_async_context(run.rounds.holding(self._slots, trial))
                opened.has_slot = True
            if box not in opened.environments:
                opened.environments[box] = await opened.stack.enter_async_context(box.open())
        return opened.environments[box]


class _Opened:
    """What one sample has open."""

    def __init__(self) -> None:
        self.environments: dict[Toolbox, Environment] = {}
        self.stack, self.has_slot = AsyncExitStack(), False
        #: A user's eval may ask from several threads within one sample.
        self.lock = asyncio.Lock()

    async def close(self) -> None:
        self.environments, self.has_slot = {}, False
        await self.stack.aclose()


class _Caller(Backend):
    """The back end of the tool calls that lead to one answer."""

    def __init__(self, tools: _Tools, args: ToolArgs) -> None:
        self._tools, self._args = tools, args
        #: Only the model's and the tools' own time counts, and no wait for a batch or a slot.
        self.seconds_left = args.max_seconds

    async def send(self, request: Request) -> Reply:
        data: JsonObject = {"name": request.name, "arguments": request.prompt}
        if executed := await self._execute(str(request.name), request.prompt):
            (text, failed), seconds = executed
            if len(text) > MAX_RESULT_CHARACTERS:
                text = f"the result is past the limit of {MAX_RESULT_CHARACTERS} characters."
                failed = True
            text = jsonio.whole_characters(f"Error: {text}" if failed else text)
            data |= {"result": text, "failed": failed, "seconds": round(seconds, 4)}
        else:
            limit = f"solver.args.max_seconds={self._args.max_seconds:.15g}"
            data |= {"result": "Error: the time ran out.", "failed": True, OVER_LIMIT: limit}
        return Reply([], details=data, event_type="tool_call")

    async def _execute(self, name: str, arguments: object) -> tuple[ToolResult, float] | None:
        """None if the answer has used up its time."""
        homes, timeout = self._tools.homes, self._args.timeout
        if name not in homes:
            return ToolResult(f"there is no tool {name}.{closest(name, homes)}", True), 0
        try:
            parsed = parsed_arguments(arguments)
        except ValueError as error:
            problem = f"the arguments must be a JSON object ({error}): {excerpt(arguments, 500)}"
            return ToolResult(problem, True), 0
        if self.seconds_left <= 0:
            return None
        box, own_name = homes[name]
        environment, started = await self._tools.environment(box), time.monotonic()
        with suppress(TimeoutError):
            result = await environment.call(own_name, parsed, min(timeout, self.seconds_left))
            return result, time.monotonic() - started
        if self.seconds_left < timeout:
            return None
        limit = f"solver.args.timeout={timeout:g} s"
        raise SampleError("tool_timeout", f"{name} did not return in {limit}.")
