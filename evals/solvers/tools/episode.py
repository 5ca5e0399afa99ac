"""Running the tools that one sample's model calls."""

import threading
import time
from collections.abc import Mapping
from contextlib import ExitStack, suppress

from pydantic import Field

from evals.core import (
    OVER_LIMIT,
    Backend,
    JsonObject,
    Reply,
    Request,
    SampleError,
    closest,
    excerpt,
)
from evals.core.spec import Settings
from evals.engine.scope import caller
from evals.solvers.tools.functions import FunctionTools
from evals.solvers.tools.toolbox import McpServer, RunTool, Toolbox, ToolResult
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


class Episode(Backend):
    """One sample's way through the tool loop, and the back end of its tool calls."""

    def __init__(
        self, homes: Mapping[str, tuple[Toolbox, str]], slots: threading.Semaphore, args: ToolArgs
    ) -> None:
        self._homes, self._slots, self._args = homes, slots, args
        self._deadline = time.monotonic() + args.max_seconds
        self._runners: dict[Toolbox, RunTool] = {}
        self._has_slot = False
        self.borrowed = ExitStack()

    def send(self, request: Request) -> Reply:
        asked = {"name": request.name, "arguments": request.prompt}
        if not (executed := self._execute(str(request.name), request.prompt)):
            limit = f"solver.args.max_seconds={self._args.max_seconds:.15g}"
            ended = {"result": "Error: the time ran out.", "failed": True, OVER_LIMIT: limit}
            return Reply([""], details=asked | ended)
        result, seconds = executed
        if len(result.text) > MAX_RESULT_CHARACTERS:
            limit = f"the result is past the limit of {MAX_RESULT_CHARACTERS} characters."
            result = ToolResult(limit, True)
        text = jsonio.whole_characters("Error: " * result.failed + result.text)
        ended = {"result": text, "failed": result.failed, "seconds": round(seconds, 4)}
        return Reply([text], details=asked | ended)

    def _execute(self, name: str, arguments: object) -> tuple[ToolResult, float] | None:
        """None if the episode has used up its time."""
        if name not in self._homes:
            return ToolResult(f"there is no tool {name}.{closest(name, self._homes)}", True), 0
        try:
            parsed = parsed_arguments(arguments)
        except ValueError as error:
            problem = f"the arguments must be a JSON object ({error}): {excerpt(arguments, 500)}"
            return ToolResult(problem, True), 0
        box, own_name = self._homes[name]
        if not self._has_slot and not isinstance(box, FunctionTools):
            self._take_slot()
        if box not in self._runners:
            self._runners[box] = self.borrowed.enter_context(box.borrow())
        started, timeout = time.monotonic(), self._args.timeout
        if (left := self._deadline - started) > 0:
            with suppress(TimeoutError):
                result = self._runners[box](own_name, parsed, min(timeout, left))
                return result, time.monotonic() - started
        if left < timeout:
            return None
        limit = f"solver.args.timeout={timeout:g} s"
        raise SampleError("tool_timeout", f"{name} did not return in {limit}.")

    def _take_slot(self) -> None:
        """Waiting for other samples does not use up this one's time."""
        started = time.monotonic()
        self._has_slot = self.borrowed.enter_context(self._slots)
        self._deadline += time.monotonic() - started
        caller()[0].raise_if_halted()


def parsed_arguments(arguments: object) -> JsonObject:
    if isinstance(arguments, str | None):
        arguments = jsonio.loads((arguments or "").strip() or "{}")
    if not isinstance(arguments, dict):
        raise ValueError("this is another kind of value")
    return arguments
