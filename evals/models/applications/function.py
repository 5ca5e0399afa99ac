"""`model=python/app:answer`."""

import copy
import functools
import inspect
from collections.abc import Callable
from dataclasses import replace
from typing import Any, cast

from evals.core import (
    OVER_LIMIT,
    Charge,
    Chat,
    InputError,
    JsonObject,
    Params,
    Reply,
    Request,
    SampleError,
    is_under_test,
)
from evals.core.model_spec import ModelSpec, section_of
from evals.core.provenance import CodeVersion
from evals.core.trajectory import calls_in
from evals.engine.run_state import RunState
from evals.environments.handle import linked
from evals.models.applications.base import (
    CONVERSATION_ID,
    ApplicationBackend,
    lone_question,
    reply_from,
)
from evals.models.applications.folders import in_folder_of
from evals.models.applications.pieces import Pieces
from evals.models.applications.slots import Slots
from evals.models.applications.spans import read_trace
from evals.models.applications.steps import Watched, with_steps
from evals.models.applications.tracing import Recording, listen, recording
from evals.models.faults import shown
from evals.models.function import CodeBackend
from evals.util import jsonio, redaction
from evals.util.classes import construct
from evals.util.event_loop import in_thread
from evals.util.fingerprint import bound_arguments, fingerprint, unbound
from evals.util.git import version_of
from evals.util.user_code import Overdue, call_within, load_function

_RETURNS = "Return text, or a dict with 'text' or 'messages'."
_AS_MESSAGES = "With a system prompt or earlier turns, the input is a list of messages, not text."


class PythonApplication(CodeBackend, ApplicationBackend):
    """Calls a function, within a time limit. It is imported only when it is to be asked."""

    def __init__(self, spec: ModelSpec, role: str, run: RunState) -> None:
        super().__init__(spec.name)
        self._spec, self._section, self._run_state = spec, section_of(role), run
        # Another function may have that name tomorrow, or in the next line.
        self._is_importable = not spec.name.startswith("<")
        self._owner = spec.name.partition(":")[0] if self._is_importable else object()
        self._slots = Slots(run, spec.requests_per_minute)
        self._found: Callable[..., object] | None = None
        self._function: Callable[..., object] | None = None
        saved = run.guards.saved_replies
        self._takes_prompt, self._takes_row = True, bool(saved and role in saved.took_row)
        self._environment = run.environment if role == "model" else None
        self._is_traced = bool(run.options.trace) and is_under_test(role)
        #: Which of `environment` and `conversation_id` it is given.
        self._takes: set[str] = set()

    def validate(self) -> None:
        spec, where = self._spec, f"{self._section}.args"
        with in_folder_of(self._owner):
            found = load_function(spec.name, self._run_state.options.functions)
            self._found, args = found, redaction.reveal(spec.args)
            if isinstance(found, type):
                found, args = construct(found, args, where), {}
        if not callable(found):
            raise InputError(f"{spec.name} is a class whose instances cannot be called.")
        self._read_signature(found, args)
        # With a solver, it is that which runs the tools.
        if self._environment and "environment" not in self._takes and self._is_unwrapped():
            raise InputError(
                f"{spec.name} could not use the environment. Give it a parameter `environment`."
            )
        if spec.version and not self._is_importable:
            self._run_state.warn(f"{spec.name} cannot be imported, so its replies are not cached.")
        if self._is_traced:
            listen()
        self._function = functools.partial(found, **args)

    def _is_unwrapped(self) -> bool:
        return self._run_state.options.models.get("model") == self._spec

    def _read_signature(self, function: Callable[..., object], args: JsonObject) -> None:
        self._takes_row = False
        try:
            signature = inspect.signature(function)
        except ValueError:  # Some built-in functions have none.
            return
        self._takes_row = "row" in signature.parameters
        self._takes_prompt = [*signature.parameters][:1] != ["row"]
        named = [*signature.parameters][self._takes_prompt :]
        bound = {*args, *getattr(function, "keywords", ())}
        offered = {CONVERSATION_ID, "environment"} if self._environment else {CONVERSATION_ID}
        self._takes = offered.intersection(named) - bound
        self.is_stateful = bool(self._takes)
        try:
            given = args | self._row_argument({}) | dict.fromkeys(self._takes)
            signature.bind(*([""] if self._takes_prompt else []), **given)
        except TypeError as error:
            raise InputError(
                f"Cannot call {self._spec.name}: {error}. It gets the input first, and by name "
                "`row`, `conversation_id`, any `environment` that the config names, and "
                f"{self._section}.args. {_AS_MESSAGES}"
            ) from None

    def _row_argument(self, row: object) -> JsonObject:
        return {"row": jsonio.plain(row)} if self._takes_row else {}

    def code_version(self) -> CodeVersion | None:
        """That of its code, if git knows it."""
        return version_of(self._function) if self._function else None

    def describe(self) -> dict[str, str] | None:
        """What else tells its code from other code of that name."""
        if self._found is None:
            return None
        return {"source": fingerprint(unbound(self._found)), **bound_arguments(self._found)}

    def validate_setting(self, name: str) -> None:
        if not self._takes_prompt:
            raise InputError(
                f"{self._spec.name} takes only the row, so {name} would never reach it. Give it a "
                "first parameter for the input."
            )

    def params(self, sample: object) -> Params:
        return {"row": self._run_state.digest_of_given(sample)} if self._takes_row else {}

    def cache_scope(self, sample: object) -> list[object] | None:
        """What keeps a conversation or acts on an environment must hear every request."""
        is_cacheable = self._is_importable and not self.is_stateful
        traced = ["traced"] if self._is_traced else []
        return [self._row_argument(sample), *traced] if is_cacheable else None

    def width(self) -> int:
        return self._slots.width

    def body(self, request: Request) -> JsonObject:
        return {"input": _given(request), **self._row_argument(request.sample)}

    async def send(self, request: Request) -> Reply:
        async with self._slots.holding():
            return await super().send(request)

    async def _run(self, request: Request) -> Reply:
        if not self._is_traced:
            reply, watched = await self._call_in_environment(request)
            return with_steps(reply, request, self._conversation(), None, watched)
        spans = Recording()
        try:
            with recording(spans):
                reply, watched = await self._call_in_environment(request)
                spans.is_abandoned = bool(reply.over_limit)
            # The list of prices is slow to load.
            traced, usage = await in_thread(read_trace, spans, request.warn)
            reply = replace(reply, usage=reply.usage or usage)
            return with_steps(reply, request, self._conversation(), traced, watched)
        except Exception:
            # What it spent before it failed still counts against the budget.
            if usage := (await in_thread(read_trace, spans, lambda *_: None))[1]:
                request.charges.append(Charge("failed_attempt", {"usage": usage}))
            raise

    async def _call_in_environment(self, request: Request) -> tuple[Reply, Watched | None]:
        named = self._row_argument(request.sample)
        if CONVERSATION_ID in self._takes:
            named[CONVERSATION_ID] = self._conversation().id
        if not (self._environment and "environment" in self._takes):
            return await self._call(request, named), None
        timeout = f"{self._section}.timeout", self._spec.timeout
        async with linked(self._environment, timeout) as link:
            reply = await self._call(request, named | {"environment": link.handle})
        reply.details |= link.tools.defaults([c["function"]["name"] for c in calls_in(link.steps)])
        return reply, Watched(link.tools.homes, link.steps)

    async def _call(self, request: Request, named: JsonObject) -> Reply:
        assert self._function
        prompt, pieces = [_given(request)] if self._takes_prompt else [], Pieces()
        call = functools.partial(self._function, *prompt, **named)
        try:
            with in_folder_of(self._owner):
                value, seconds = await call_within(
                    self._spec.timeout, lambda: pieces.gathered(call)
                )
        except Overdue:
            limit = f"{self._section}.timeout={self._spec.timeout:.15g}"
            if is_under_test(request.role):
                return Reply([""], latency=self._spec.timeout, details={OVER_LIMIT: limit})
            raise SampleError(
                "timeout", f"{self._spec.name} did not return in {limit} s."
            ) from None
        except (AttributeError, TypeError) as error:
            if prompt and isinstance(prompt[0], list) and "list" in str(error):
                error.add_note(_AS_MESSAGES)
            raise
        finally:
            pieces.is_abandoned = True
        reply = replace(self._reply_in(value), latency=round(seconds, 4))
        if pieces.first_token is not None:
            reply.details["first_token"] = pieces.first_token
        return reply

    def _reply_in(self, value: Any) -> Reply:
        if isinstance(value, str | int | float) and value == value:
            return reply_from(value, {})
        fields = jsonio.plain(value)
        if not isinstance(fields, dict):
            what = "None" if value is None else f"a {type(value).__name__}"
            raise SampleError("bad_reply", f"{self._spec.name} returned {what}. {_RETURNS}")
        if error := fields.get("error"):
            raise SampleError(
                "bad_reply", f"{self._spec.name} reports an error: {shown(error, 380)}"
            )
        # What JSON cannot hold became its repr, which is no answer.
        text = value.get("text") if isinstance(value, dict) else fields.get("text")
        is_answer = isinstance(fields.get("text"), int | float | list | dict) or isinstance(
            text, str
        )
        has_steps = fields.get("tool_calls") or fields.get("messages")
        if not is_answer and not (text is None and has_steps):
            returned = shown(jsonio.dumps(fields), 200)
            raise SampleError(
                "bad_reply", f"{self._spec.name} returned no text: {returned} {_RETURNS}"
            )
        return reply_from(fields.pop("text", None), fields)


def _given(request: Request) -> str | Chat:
    """A copy, since the function may add to the list."""
    chat = cast(Chat, request.prompt)
    question = lone_question(chat)
    return copy.deepcopy(chat) if question is None else question
