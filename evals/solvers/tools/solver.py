"""The loop: ask the model, run the tools that it calls, and ask again."""

import re
import threading
from contextlib import ExitStack
from typing import Self

from evals.api import CompletionFn
from evals.core import (
    Halt,
    InputError,
    JsonObject,
    Reply,
    Request,
    SampleError,
    import_extra,
    is_under_test,
    reply_in,
)
from evals.core.spec import validated
from evals.engine.perform import perform
from evals.engine.scope import caller, current_scope
from evals.solvers.adapters import as_completion_fn, chosen_by_user
from evals.solvers.solver import PostProcessors, Solver, SolverResult
from evals.solvers.tools.episode import Episode, ToolArgs, parsed_arguments
from evals.solvers.tools.functions import FunctionTools
from evals.solvers.tools.toolbox import Toolbox
from evals.task_state import TaskState
from evals.util import jsonio


class ToolSolver(Solver):
    """Lets the model call tools until it answers."""

    asks_through_models = True

    def __init__(
        self,
        model: CompletionFn,
        postprocessors: PostProcessors = (),
        registry: object = None,
        **args: object,
    ) -> None:
        super().__init__(postprocessors, registry)
        self.model, self.args = as_completion_fn(model), validated(ToolArgs, args, "solver.args")
        #: By the name that the model is given: where a tool is, and its name there.
        self._homes: dict[str, tuple[Toolbox, str]] = {}
        # A slot covers every server. With one for each, two samples could wait for each other.
        self._slots = threading.Semaphore(self.args.max_connections)
        self._tools: list[JsonObject] = []
        if not self.args.functions and not self.args.mcp:
            raise InputError("solver=tools needs solver.args.functions or solver.args.mcp.")
        run = current_scope().run
        if run and run.guards.saved_replies:
            # A rescore has every tool's result, so it starts no server to list the tools.
            run.guards.saved_replies.overlooked.add("tools")
        else:
            self._open(run.resources if run else ExitStack())

    def _open(self, resources: ExitStack) -> None:
        boxes: list[Toolbox] = [FunctionTools(self.args.functions)]
        for server in self.args.mcp:
            import_extra("mcp", "mcp", "solver.args.mcp")
            from evals.solvers.tools.mcp_servers import McpTools

            boxes.append(McpTools(server, self.args.timeout, resources))
        for box in boxes:
            for tool in box.tools:
                # MCP allows names that the model APIs refuse.
                name = re.sub(r"[^A-Za-z0-9_-]", "_", tool["name"])[:64]
                if name in self._homes:
                    raise InputError(f"Two tools are named {name}.")
                self._homes[name] = box, tool["name"]
                self._tools.append({"type": "function", "function": tool | {"name": name}})
        if not self._tools:
            raise InputError("No server in solver.args.mcp offers a tool.")

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def _solve(self, task_state: TaskState, **kwargs: object) -> SolverResult:
        if kwargs.get("tools"):
            raise Halt("This eval brings its own tools and grades the calls; drop solver=tools.")
        chat = task_state.to_chat()
        # A template's token limit is meant for the answer, and would cut a call's arguments.
        params = {name: value for name, value in kwargs.items() if name != "max_tokens"}
        params |= chosen_by_user(kwargs, self._role) | {"tools": self._tools}
        episode = Episode(self._homes, self._slots, self.args)
        with episode.borrowed:
            for turn in range(self.args.max_turns):
                reply = reply_in(self.model(chat, **params))
                text, calls = reply.text, reply.tool_calls
                if not calls:
                    return SolverResult(text)
                if turn + 1 == self.args.max_turns:
                    break
                echoed = [_echo(call, f"call_{turn}_{n}") for n, call in enumerate(calls)]
                chat = [*chat, {"role": "assistant", "content": text or None, "tool_calls": echoed}]
                for call, echo in zip(calls, echoed, strict=True):
                    if (ran := self._run(call["function"], episode)).over_limit:
                        return SolverResult("")
                    result = str(ran.details["result"])
                    chat.append({"role": "tool", "tool_call_id": echo["id"], "content": result})
        limit = f"solver.args.max_turns={self.args.max_turns}"
        if not is_under_test(self._role):
            raise SampleError("turn_limit", f"No answer within {limit}.")
        _, trial, outer = caller()
        trial.run_into(limit, outer)
        return SolverResult("")

    def _run(self, function: JsonObject, episode: Episode) -> Reply:
        request = Request(self._role, "tool", function.get("arguments"), name=function["name"])  # type: ignore[arg-type]
        return perform(request, episode, None, *caller())


def _echo(call: JsonObject, spare_id: str) -> JsonObject:
    """A call as it goes back. Servers parse the history, and refuse one with broken arguments."""
    arguments = call["function"].get("arguments")
    try:
        parsed = parsed_arguments(arguments)
    except ValueError:
        parsed = {}
    text = arguments if parsed and isinstance(arguments, str) else jsonio.dumps(parsed)
    function = call["function"] | {"arguments": text}
    return call | {"id": call.get("id") or spare_id, "type": "function", "function": function}
