"""Python functions as tools."""

import functools
import inspect
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from typing import Any

from pydantic import PydanticUserError, TypeAdapter, ValidationError

from evals.core import InputError, JsonObject, excerpt
from evals.environments.base import Environment, ToolResult
from evals.util import jsonio
from evals.util.classes import load_class
from evals.util.user_code import Overdue, call_within


class FunctionTools:
    """The signature is the schema and the docstring the description."""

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

    def open(self) -> AbstractAsyncContextManager[Environment]:
        """Any state that the functions keep is their own affair."""
        return nullcontext(self)

    async def call(self, name: str, arguments: JsonObject, timeout: float) -> ToolResult:
        function = functools.partial(self._callers[name].validate_python, arguments)
        try:
            value, _ = await call_within(timeout, function)
            return ToolResult(value if isinstance(value, str) else jsonio.dumps(value))
        except Overdue:
            raise TimeoutError from None
        except ValidationError as error:
            problems = (f"{'.'.join(map(str, p['loc']))}: {p['msg']}" for p in error.errors())
            return ToolResult("; ".join(problems), True)
        except (Exception, SystemExit) as error:
            return ToolResult(f"{type(error).__name__}: {error}", True)
