"""`environment=python/shop:Shop`: a plain class, of which each sample has an instance."""

import asyncio
import contextlib
import functools
import inspect
import traceback
from collections.abc import AsyncIterator, Callable
from typing import Any, cast

from evals.core import Halt, InputError, JsonObject, SampleError, excerpt
from evals.core.spec import EnvironmentSpec
from evals.data.samples import Row, with_json_cells
from evals.data.tables import marks_must_pass
from evals.engine.rounds import MOST_THREADS
from evals.engine.run_state import RunState
from evals.engine.scope import at_work
from evals.environments.base import Environment, EnvironmentFactory, ToolResult, Unvalidated
from evals.environments.functions import Signature, result_of
from evals.environments.opening import opened
from evals.environments.sharing import SharedData
from evals.util import jsonio, redaction
from evals.util.classes import parameters
from evals.util.event_loop import borrow_thread, give_back, in_thread
from evals.util.user_code import Overdue, call_within, load_function

#: For each of the constructor, `state` and `close`.
_MOST_SECONDS = 600
_MAY_BE_A_BUG = (TypeError, AttributeError, KeyError)
_NO_TOOLS = {"state", "close", "tools"}


class ClassTools(EnvironmentFactory):
    """The class's public methods are the tools, with any that it describes in `tools`."""

    def __init__(self, spec: EnvironmentSpec, run: RunState) -> None:
        self.name, self._threads = spec.class_, asyncio.Semaphore(MOST_THREADS)
        self._run, self.tools = run, []
        self._signatures: dict[str, Signature] = {}
        if run.options.is_rescore:
            return
        with contextlib.chdir("."):  # Its module must not move the run to other data.
            found = load_function(spec.class_, run.options.functions)
        if not isinstance(found, type):
            raise InputError(f"{self.name} is not a class. For functions, use solver=tools.")
        self._class, self.shared = found, SharedData(found)
        named = {*parameters(found), *inspect.signature(found).parameters}
        self._args, self._takes_row = redaction.reveal(spec.args), "row" in named
        try:
            inspect.signature(self._class).bind(**self._arguments({}))
        except TypeError as error:
            raise InputError(
                f"Cannot build {self.name}: {error}. It gets the row if it has a parameter `row`, "
                "and environment.args by name."
            ) from None
        #: Those that a library's base class brings, such as pydantic's, are no tools.
        self.methods = [
            name
            for name in dict.fromkeys(n for c in self._class.__mro__[::-1] for n in vars(c))
            if not (name.startswith("_") or name in _NO_TOOLS or _is_pydantics(self._class, name))
            and _is_method(inspect.getattr_static(self._class, name))
        ]

    def _arguments(self, row: object) -> JsonObject:
        """Copies, so that no instance sees what another has changed."""
        own = {"row": with_json_cells(row)} if self._takes_row else {}
        return cast(JsonObject, jsonio.plain(self._args | own))

    def signature(self, method: Callable[..., object], name: str) -> Signature:
        if name not in self._signatures:
            self._signatures[name] = Signature(method, f"{self.name}.{name}")
        return self._signatures[name]

    def start_of(self, sample: Row) -> str:
        given = {name: value for name, value in sample.items() if not marks_must_pass(name)}
        return self._run.digest_of_given(given)

    async def offered(self) -> list[JsonObject]:
        return cast(_Instance, await opened(self)).tools

    @contextlib.asynccontextmanager
    async def open(self) -> AsyncIterator[Environment]:
        run, trial = at_work()
        async with run.rounds.holding(self._threads, trial):
            instance = _Instance(self)
            try:
                await instance.build(
                    functools.partial(self._class, **self._arguments(trial.sample))
                )
                yield instance
            except InputError as error:  # It is about the class, and so about every sample.
                raise Halt(str(error)) from None
            finally:
                try:
                    await instance.close()
                except SampleError as error:  # Its episode is whole, and has been graded.
                    run.warn(str(error), "closing an environment")


def _is_its_own(error: Any, instance: object) -> bool:
    """No argument could cause these, unless the tool runs code that the agent wrote."""
    lacks_attribute = isinstance(error, AttributeError) and error.obj is instance
    if not (isinstance(error, NameError | ImportError) or lacks_attribute or _is_outage(error)):
        return False
    files = (frame.filename for frame in traceback.extract_tb(error.__traceback__))
    return not any(file.startswith("<") and "frozen" not in file for file in files)


def _is_outage(error: BaseException | None) -> bool:
    """Clients wrap the system's error. One that a tool raises to test the agent has no number."""
    while error is not None and not (isinstance(error, ConnectionError) and error.errno):
        error = error.__context__
    return error is not None


def _is_method(attribute: object) -> bool:
    """A decorator may have made it an object of another kind."""
    is_wrapped = hasattr(attribute, "__wrapped__") or isinstance(attribute, functools.partialmethod)
    return inspect.isfunction(attribute) or is_wrapped


def _is_pydantics(cls: type, name: str) -> bool:
    owner = next(each for each in cls.__mro__ if name in vars(each))
    return owner.__module__.startswith("pydantic") or name == "model_post_init"


class _Instance(Environment):
    """All its plain code runs on one thread, since it may hold a database there."""

    def __init__(self, box: ClassTools) -> None:
        self._box, self._thread = box, borrow_thread()
        self._object: Any = None
        self.tools: list[JsonObject] = []
        self._described: set[str] = set()
        self._is_stuck = False

    async def _run(self, function: Callable[[], object], timeout: float) -> object:
        try:
            return (await call_within(timeout, function, self._thread)).value
        except (Overdue, asyncio.CancelledError):
            self._is_stuck = True
            raise

    async def _housekeeping(self, name: str, function: Callable[[], object]) -> object:
        """What goes wrong here is no fault of the agent's."""
        try:
            return await self._run(function, _MOST_SECONDS)
        except Overdue:
            problem = f"did not return in {_MOST_SECONDS} s."
        except (Exception, SystemExit) as error:
            problem = f"raised {type(error).__name__}: {excerpt(error, 300)}"
        raise SampleError("environment", redaction.scrub(f"{self._box.name}{name} {problem}"))

    async def build(self, make: Callable[[], object]) -> None:
        self._object = await self._housekeeping("()", make)
        given = getattr(self._object, "tools", None)
        given = await self._housekeeping(".tools()", given) if inspect.ismethod(given) else given
        is_schemas = isinstance(given, list | tuple) and all(isinstance(x, dict) for x in given)
        described = [self._schema(each) for each in cast(Any, given if is_schemas else ())]
        self._described = {tool["name"] for tool in described}
        methods = self._box.methods
        if unmet := self._described.difference(methods):
            if "call" not in methods:
                raise InputError(
                    f"{self._box.name} describes the tool {min(unmet)}, but has neither a method "
                    "of that name nor call(name, arguments)."
                )
            methods = [name for name in methods if name != "call"]
        self.tools = described + [
            self._box.signature(getattr(self._object, name), name).tool | {"name": name}
            for name in methods
            if name not in self._described
        ]
        if not self.tools:
            raise InputError(f"{self._box.name} has no public method, and so no tool.")

    def _schema(self, given: JsonObject) -> JsonObject:
        """From the shape that the chat API, Responses, Anthropic or MCP gives it."""
        tool = jsonio.plain(given.get("function", given))
        if not (isinstance(tool, dict) and isinstance(tool.get("name"), str)):
            raise InputError(f"In {self._box.name}.tools, {excerpt(given, 60)} has no name.")
        schemas = (tool.get(key) for key in ("parameters", "input_schema", "inputSchema"))
        schema = next(filter(None, schemas), {"type": "object", "properties": {}})
        return {
            "name": tool["name"],
            "description": tool.get("description") or "",
            "parameters": schema,
        }

    async def call(self, name: str, arguments: JsonObject, timeout: float) -> ToolResult:
        def run() -> object:
            if name not in self._box.methods:
                return self._object.call(name, dict(arguments))
            method = getattr(self._object, name)
            if name in self._described or isinstance(arguments, Unvalidated):
                return method(**arguments)
            return self._box.signature(method, name).call(method, arguments)

        result = await result_of(self._run(run, timeout), jsonio.by_value)
        if not result.failed:
            return result
        problem = f"{self._box.name}.{name} raised {excerpt(result.text, 200)}"
        if _is_its_own(result.value, self._object):
            raise SampleError("environment", problem)
        if isinstance(result.value, _MAY_BE_A_BUG):
            told = "The agent got that as the result. If the tool is at fault, so is the score."
            at_work()[0].warn(f"{problem}. {told}", f"{name} raised")
        return result

    def original(self, name: str) -> Callable[..., object]:
        return cast(Callable[..., object], getattr(self._object, name))

    async def state(self) -> object:
        def read() -> object:
            found = getattr(self._object, "state", None)
            return found() if callable(found) else found

        state = None if self._is_stuck else await self._housekeeping(".state()", read)
        if name := await in_thread(self._box.shared.changed_in, self._object, state):
            raise SampleError(
                "environment",
                f"The state of {self._box.name} is kept in {name}, which all samples share. Give "
                "each instance a copy.deepcopy of it.",
            )
        return await in_thread(jsonio.by_value, state)

    async def close(self) -> None:
        try:
            if callable(close := getattr(self._object, "close", None)) and not self._is_stuck:
                await self._housekeeping(".close()", close)
        finally:
            if not self._is_stuck:
                give_back(self._thread)
