"""Python functions as tools."""

import functools
import inspect
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from typing import Any

from pydantic import PydanticUserError, TypeAdapter, ValidationError

from evals.core import InputError, JsonObject, excerpt
from evals.environments.base import Environment, Toolbox, ToolResult
from evals.util import jsonio
from evals.util.classes import load_class
from evals.util.fingerprint import is_function
from evals.util.user_code import Overdue, call_within


def shaped_like(original: Callable[..., object], function: Any) -> Any:
    """Give `function` the name, docstring and signature that `original` is called with."""
    functools.update_wrapper(function, original, updated=())
    del function.__wrapped__  # It may be a method of one sample's environment.
    function.__signature__ = signature = inspect.signature(original, eval_str=True)
    annotated = (p for p in signature.parameters.values() if p.annotation is not p.empty)
    function.__annotations__ = {p.name: p.annotation for p in annotated}
    return function


class Signature:
    """A function's signature is a tool's schema, and its docstring the description."""

    def __init__(self, function: Callable[..., object], label: str) -> None:
        try:
            # This one only hands back its arguments, and so serves the method of every instance.
            echo = shaped_like(function, lambda *args, **named: (args, named))
            self._adapter: TypeAdapter[Any] = TypeAdapter(echo)
            schema = self._adapter.json_schema()
        except (PydanticUserError, NameError) as error:
            raise InputError(f"{label} cannot be a tool: {excerpt(error, 200)}") from error
        if schema.get("type") != "object":
            raise InputError(f"{label} cannot be a tool: a model passes arguments by name only.")
        about = inspect.getdoc(function) or ""
        self.tool: JsonObject = {"name": echo.__name__, "description": about, "parameters": schema}

    def call(self, function: Callable[..., object], arguments: JsonObject) -> object:
        args, named = self._adapter.validate_python(arguments)
        return function(*args, **named)


async def result_of(
    call: Awaitable[object], as_json: Callable[[object], object] = lambda value: value
) -> ToolResult:
    try:
        told = as_json(value := await call)
        return ToolResult(told if isinstance(told, str) else jsonio.dumps(told), False, value)
    except Overdue:
        raise TimeoutError from None
    except ValidationError as error:
        problems = (f"{'.'.join(map(str, p['loc']))}: {p['msg']}" for p in error.errors())
        return ToolResult("; ".join(problems), True, error)
    except (Exception, SystemExit) as error:
        return ToolResult(f"{type(error).__name__}: {error}", True, error)


class FunctionTools(Toolbox, Environment):
    """The functions that `solver.args.functions` names."""

    def __init__(self, paths: Sequence[str]) -> None:
        self.tools = []
        self._callers: dict[str, Callable[[JsonObject], object]] = {}
        for path in paths:
            if not is_function(function := load_class(path)):
                raise InputError(f"{path} is not a function. Name one as module:function.")
            self.tools.append((signature := Signature(function, path)).tool)
            self._callers[function.__name__] = functools.partial(signature.call, function)

    def open(self) -> AbstractAsyncContextManager[Environment]:
        """Any state that the functions keep is their own affair."""
        return nullcontext(self)

    async def call(self, name: str, arguments: JsonObject, timeout: float) -> ToolResult:
        async def run() -> object:
            return (await call_within(timeout, lambda: self._callers[name](arguments))).value

        return await result_of(run())
