from __future__ import annotations

import asyncio
import contextvars
import functools
import inspect
import threading
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from pydantic import PydanticUserError, TypeAdapter, ValidationError

from evals.core import InputError, excerpt
from evals.solvers.tools.toolbox import RunTool, ToolResult
from evals.util import jsonio
from evals.util.classes import load_class


class FunctionTools:
    """Python functions as tools. The signature is the schema and the docstring the description."""

    def __init__(self, paths: Sequence[str]) -> None:
        self.tools: list[dict[str, Any]] = []
        self._callers: dict[str, TypeAdapter[Any]] = {}
        for path in paths:
            function = load_class(path)
            if not inspect.isroutine(function):
                raise InputError(f"{path} is not a function. Name one as module:function.")
            try:
                caller: TypeAdapter[Any] = TypeAdapter(function)
                schema = caller.json_schema()
            except (PydanticUserError, NameError) as error:
                raise InputError(f"{path} cannot be a tool: {excerpt(error, 200)}") from error
            if schema.get("type") != "object":
                raise InputError(f"{path} cannot be a tool: a model passes arguments by name only.")
            self._callers[function.__name__] = caller
            about = inspect.getdoc(function) or ""
            self.tools.append(
                {"name": function.__name__, "description": about, "parameters": schema}
            )

    def borrow(self) -> AbstractContextManager[RunTool]:
        return nullcontext(self._run)

    def _run(self, name: str, arguments: dict[str, Any], timeout: float) -> ToolResult:
        results: list[ToolResult] = []
        # In the sample's context, so that a model that the tool asks is logged for that sample.
        call = functools.partial(contextvars.copy_context().run, self._call, name, arguments)
        thread = threading.Thread(target=lambda: results.append(call()), daemon=True)
        thread.start()
        thread.join(timeout)
        if not results:
            raise TimeoutError
        return results[0]

    def _call(self, name: str, arguments: dict[str, Any]) -> ToolResult:
        try:
            value = self._callers[name].validate_python(arguments)
            value = asyncio.run(value) if inspect.iscoroutine(value) else value
            return ToolResult(value if isinstance(value, str) else jsonio.dumps(value))
        except ValidationError as error:
            problems = (f"{'.'.join(map(str, p['loc']))}: {p['msg']}" for p in error.errors())
            return ToolResult("; ".join(problems), True)
        except BaseException as error:  # whatever ends this thread unreported looks like a hang
            return ToolResult(f"{type(error).__name__}: {error}", True)
