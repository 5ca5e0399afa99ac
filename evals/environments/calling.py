"""Calling a tool: by the name that an agent knows, within limits, and into the log."""

import time
from collections.abc import Collection, Iterable
from contextlib import suppress
from typing import cast

from evals.core import (
    OVER_LIMIT,
    Backend,
    InputError,
    JsonObject,
    Prompt,
    Reply,
    Request,
    SampleError,
    closest,
    excerpt,
)
from evals.core.reply import DEFAULTS
from evals.engine.perform import perform
from evals.environments.base import Toolbox, ToolResult
from evals.environments.opening import opened
from evals.prompt.tool_calls import offered_name, parsed_arguments
from evals.util import jsonio

MAX_RESULT_CHARACTERS = 1_000_000


class Tools:
    """The tools of several toolboxes."""

    def __init__(self, listed: Iterable[tuple[Toolbox, list[JsonObject]]]) -> None:
        #: As a request's `tools` has them.
        self.offered: list[JsonObject] = []
        #: By the name that the model is given: where a tool is, and its name there.
        self.homes: dict[str, tuple[Toolbox, str]] = {}
        for box, tools in listed:
            for tool in tools:
                if (name := offered_name(tool["name"])) in self.homes:
                    raise InputError(f"Two tools are named {name}.")
                self.homes[name] = box, tool["name"]
                self.offered.append({"type": "function", "function": tool | {"name": name}})

    def defaults(self, names: Collection[str | None]) -> JsonObject:
        """For the details of a reply that called these tools."""
        found: dict[str, JsonObject] = {}
        for tool in (
            each["function"] for each in self.offered if each["function"]["name"] in names
        ):
            for key, schema in (tool["parameters"].get("properties") or {}).items():
                if isinstance(schema, dict) and "default" in schema:
                    found.setdefault(tool["name"], {})[key] = schema["default"]
        return {DEFAULTS: found} if found else {}


class ToolCaller(Backend):
    """The back end of the tool calls that lead to one answer."""

    def __init__(self, tools: Tools, timeout: tuple[str, float], most: tuple[str, float]) -> None:
        """The limits, for one call and for all, are each a key of the config and its seconds."""
        self._tools, self._timeout, self._most = tools, timeout, most
        #: Only the model's and the tools' own time counts, and no wait for a batch or a slot.
        self.seconds_left = most[1]

    async def call(self, role: str, name: str, arguments: object) -> Reply:
        request = Request(role, "tool", cast(Prompt, arguments), name=name, is_stateful=True)
        reply = await perform(request, self, None)
        self.seconds_left -= reply.seconds or 0
        return reply

    async def send(self, request: Request) -> Reply:
        # A copy, since the tool may change what it is given.
        data: JsonObject = {"name": request.name, "arguments": jsonio.plain(request.prompt)}
        if not (executed := await self._execute(str(request.name), request.prompt)):
            limit = "{}={:.15g}".format(*self._most)
            data |= {"result": "Error: the time ran out.", "failed": True, OVER_LIMIT: limit}
            return Reply([], details=data, event_type="tool_call")
        (text, failed, value, _), seconds = executed
        if len(text) > MAX_RESULT_CHARACTERS:
            text = f"the result is past the limit of {MAX_RESULT_CHARACTERS} characters."
            failed, value = True, None
        text = jsonio.whole_characters(f"Error: {text}" if failed else text)
        data |= {"result": text, "failed": failed, "seconds": round(seconds, 4)}
        data |= self._tools.defaults([request.name])
        return Reply([], details=data, original=value, event_type="tool_call")

    async def _execute(self, name: str, arguments: object) -> tuple[ToolResult, float] | None:
        """None if the answer has used up its time."""
        homes, (key, timeout) = self._tools.homes, self._timeout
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
        environment, started = await opened(box), time.monotonic()
        with suppress(TimeoutError):
            result = await environment.call(own_name, parsed, min(timeout, self.seconds_left))
            return result, result.seconds or time.monotonic() - started
        if self.seconds_left < timeout:
            return None
        raise SampleError("tool_timeout", f"{name} did not return in {key}={timeout:g} s.")
