"""The loop: ask the model, run the tools that it calls, and ask again."""

from __future__ import annotations

import re
import threading
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from typing import Any, Self

from pydantic import Field

from evals.api import CompletionFn, tool_calls_of
from evals.core.errors import Halt, InputError, SampleError, closest, excerpt, import_extra
from evals.core.spec import Settings, validated
from evals.engine.calls import Call
from evals.engine.context import current_run
from evals.solvers.adapters import as_completion_fn, chosen_by_user
from evals.solvers.solver import Solver, SolverResult
from evals.solvers.tools.functions import FunctionTools
from evals.solvers.tools.toolbox import McpServer, RunTool, Toolbox, ToolResult
from evals.task_state import TaskState
from evals.util import jsonio

MAX_RESULT_CHARACTERS = 1_000_000


class _Args(Settings):
    functions: list[str] = Field(default_factory=list)
    mcp: list[McpServer] = Field(default_factory=list)
    max_turns: int = Field(10, ge=1)
    timeout: float = Field(60, gt=0)
    max_seconds: float = Field(600, gt=0)
    max_connections: int = Field(4, ge=1)


@dataclass
class _Episode:
    """One sample's way through the loop."""

    deadline: float
    borrowed: ExitStack = field(default_factory=ExitStack)
    runners: dict[Toolbox, RunTool] = field(default_factory=dict)
    has_slot: bool = False


class ToolSolver(Solver):
    asks_through_models = True

    def __init__(
        self,
        model: CompletionFn,
        postprocessors: Sequence[Any] = (),
        registry: Any = None,
        **args: Any,
    ) -> None:
        super().__init__(postprocessors, registry)
        self.model, self.args = as_completion_fn(model), validated(_Args, args, "solver.args")
        #: By the name that the model is given: where a tool is, and its name there.
        self._homes: dict[str, tuple[Toolbox, str]] = {}
        # A slot covers every server. With one for each, two samples could wait for each other.
        self._slots = threading.Semaphore(self.args.max_connections)
        self._tools: list[dict[str, Any]] = []
        if not self.args.functions and not self.args.mcp:
            raise InputError("solver=tools needs solver.args.functions or solver.args.mcp.")
        run = current_run()
        # A rescore has every tool's result, so it needs no server.
        if not (run and run.saved_replies):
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

    def __deepcopy__(self, memo: Any) -> Self:
        return self

    def _solve(self, task_state: TaskState, **kwargs: Any) -> SolverResult:
        if kwargs.get("tools"):
            raise Halt("This eval brings its own tools and grades the calls; drop solver=tools.")
        chat = task_state.to_chat()
        # A template's token limit is meant for the answer, and would cut a call's arguments.
        params = {name: value for name, value in kwargs.items() if name != "max_tokens"}
        params |= chosen_by_user(kwargs, self._role) | {"tools": self._tools}
        episode = _Episode(time.monotonic() + self.args.max_seconds)
        with episode.borrowed:
            for turn in range(self.args.max_turns):
                reply = self.model(chat, **params)
                text, calls = reply.get_completions()[0], tool_calls_of(reply)
                if not calls:
                    return SolverResult(text)
                if turn + 1 == self.args.max_turns:
                    break
                echoed = [_echo(call, f"call_{turn}_{n}") for n, call in enumerate(calls)]
                chat = [*chat, {"role": "assistant", "content": text or None, "tool_calls": echoed}]
                for call, echo in zip(calls, echoed, strict=True):
                    result = self._result(call["function"], episode)
                    chat.append({"role": "tool", "tool_call_id": echo["id"], "content": result})
        raise SampleError(
            "turn_limit", f"No answer in solver.args.max_turns={self.args.max_turns}."
        )

    def _result(self, function: dict[str, Any], episode: _Episode) -> str:
        name, arguments = function["name"], function.get("arguments")
        call = Call(self._role, "tool", [name, arguments])
        if (data := call.replayed()) is None:
            try:
                result, seconds = self._execute(call, name, arguments, episode)
            except SampleError as error:
                # An eval that catches this must still not score the sample.
                raise call.failed(error) from error.__cause__
            if len(result.text) > MAX_RESULT_CHARACTERS:
                limit = f"the result is past the limit of {MAX_RESULT_CHARACTERS} characters."
                result = ToolResult(limit, True)
            text = jsonio.whole_characters("Error: " * result.failed + result.text)
            data = {"name": name, "arguments": arguments, "result": text, "failed": result.failed}
            call.log("tool_call", data | {"seconds": round(seconds, 4)})
        return str(data["result"])

    def _execute(
        self, call: Call, name: str, arguments: Any, episode: _Episode
    ) -> tuple[ToolResult, float]:
        if name not in self._homes:
            return ToolResult(f"there is no tool {name}.{closest(name, self._homes)}", True), 0
        try:
            parsed = _parsed(arguments)
        except ValueError as error:
            problem = f"the arguments must be a JSON object ({error}): {excerpt(arguments, 500)}"
            return ToolResult(problem, True), 0
        box, own_name = self._homes[name]
        if not episode.has_slot and not isinstance(box, FunctionTools):
            self._take_slot(episode)
        call.run.check()
        if box not in episode.runners:
            episode.runners[box] = episode.borrowed.enter_context(box.borrow())
        started, timeout = time.monotonic(), self.args.timeout
        if (left := episode.deadline - started) > 0:
            with suppress(TimeoutError):
                result = episode.runners[box](own_name, parsed, min(timeout, left))
                return result, time.monotonic() - started
        if left < timeout:
            raise SampleError(
                "time_limit", f"No answer in solver.args.max_seconds={self.args.max_seconds:g}."
            )
        raise SampleError(
            "tool_timeout", f"{name} did not return in solver.args.timeout={timeout:g} s."
        )

    def _take_slot(self, episode: _Episode) -> None:
        """Waiting for other samples does not use up this one's time."""
        started = time.monotonic()
        episode.has_slot = episode.borrowed.enter_context(self._slots)
        episode.deadline += time.monotonic() - started


def _parsed(arguments: Any) -> dict[str, Any]:
    if isinstance(arguments, str | None):
        arguments = jsonio.loads((arguments or "").strip() or "{}")
    if not isinstance(arguments, dict):
        raise ValueError("this is another kind of value")
    return arguments


def _echo(call: dict[str, Any], spare_id: str) -> dict[str, Any]:
    """A call as it goes back. Servers parse the history, and refuse one with broken arguments."""
    arguments = call["function"].get("arguments")
    try:
        parsed = _parsed(arguments)
    except ValueError:
        parsed = {}
    text = arguments if parsed and isinstance(arguments, str) else jsonio.dumps(parsed)
    function = call["function"] | {"arguments": text}
    return call | {"id": call.get("id") or spare_id, "type": "function", "function": function}
