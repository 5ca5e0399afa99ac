"""The loop: ask the model, run the tools that it calls, and ask again."""

import asyncio
from contextlib import ExitStack

from pydantic import Field

from evals.agents.base import Agent, chat_of, chosen_by_user
from evals.core import (
    Halt,
    InputError,
    Message,
    Params,
    Prompt,
    Reply,
    SampleError,
    Trajectory,
    import_extra,
    is_under_test,
)
from evals.core.settings import Settings, validated
from evals.engine.scope import at_work, current_scope
from evals.environments.base import McpServer, Toolbox
from evals.environments.calling import ToolCaller, Tools
from evals.environments.functions import FunctionTools
from evals.prompt.tool_calls import as_sent_back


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
        run, self._role = current_scope().run, current_scope().role
        self._environment = run.environment if run and is_under_test(self._role) else None
        if not (self._args.functions or self._args.mcp or self._environment):
            raise InputError("solver=tools needs solver.args.functions or solver.args.mcp.")
        self._tools, self._boxes = Tools([]), list[Toolbox]()
        if run and run.guards.saved_replies:
            # A rescore has every tool's result, so it starts nothing to list the tools.
            run.guards.saved_replies.overlooked.add("tools")
            self._environment = None
            return
        self._load(run.resources if run else ExitStack())
        if run and run.rounds.queues and self._args.mcp:
            run.warn(
                "A sample keeps its MCP server while it waits for a batch, so only "
                f"solver.args.max_connections={self._args.max_connections} samples go on in each "
                "round. Raise that for fewer rounds."
            )

    def _load(self, resources: ExitStack) -> None:
        args, slots = self._args, asyncio.Semaphore(self._args.max_connections)
        self._boxes.append(FunctionTools(args.functions))
        for server in args.mcp:
            import_extra("mcp", "mcp", "solver.args.mcp")
            from evals.environments.mcp import McpTools

            self._boxes.append(McpTools(server, args.timeout, slots, resources))
        self._tools = Tools((box, box.tools) for box in self._boxes)
        if not (self._tools.offered or self._environment):
            raise InputError("No server in solver.args.mcp offers a tool.")

    async def _tools_of_sample(self) -> Tools:
        if not self._environment:
            return self._tools
        return Tools([(box, await box.offered()) for box in (self._environment, *self._boxes)])

    async def __call__(self, prompt: Prompt, params: Params) -> Trajectory:
        if params.get("tools"):
            raise Halt("This eval brings its own tools and grades the calls; drop solver=tools.")
        args, tools = self._args, await self._tools_of_sample()
        # A template's token limit is meant for the answer, and would cut a call's arguments.
        own = {name: value for name, value in params.items() if name != "max_tokens"}
        own |= chosen_by_user(params, self._role) | {"tools": tools.offered}
        chat, steps = chat_of(prompt), list[Message]()
        caller = ToolCaller(
            tools,
            ("solver.args.timeout", args.timeout),
            ("solver.args.max_seconds", args.max_seconds),
        )
        for turn in range(args.max_turns):
            reply = (await self._ask([*chat, *steps], own)).reply
            if not reply.tool_calls:
                return Trajectory(reply, steps)
            if turn + 1 == args.max_turns:
                break
            caller.seconds_left -= reply.seconds or 0
            calls = as_sent_back(reply.tool_calls, f"call_{turn}")
            steps.append(Message.calling(calls, reply.text))
            for made, call in zip(reply.tool_calls, calls, strict=True):
                function = made["function"]
                ran = await caller.call(self._role, function["name"], function.get("arguments"))
                if ran.over_limit:
                    return Trajectory(Reply([""]), steps)
                steps.append(Message.result_of(call, str(ran.details["result"])))
        limit = f"solver.args.max_turns={args.max_turns}"
        if not is_under_test(self._role):
            raise SampleError("turn_limit", f"No answer within {limit}.")
        at_work()[1].run_into(limit, current_scope().call)
        return Trajectory(Reply([""]), steps)
