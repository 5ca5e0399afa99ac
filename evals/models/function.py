"""A user's own code as a back end."""

import functools
import json
import time
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import cast

from evals.core import Backend, Charge, JsonObject, Params, Reply, Request
from evals.engine.scope import current_scope, entering, users_code
from evals.engine.trial import Call
from evals.util import jsonio, redaction


class CodeBackend(Backend):
    """Runs code that may ask models, and may record the usage of what it pays for by itself."""

    def __init__(self, name: str, *, holds_models: bool = False) -> None:
        """With `holds_models`, an answer that it gives without any is free."""
        self._name, self._holds_models = name, holds_models

    @abstractmethod
    async def _run(self, request: Request) -> Reply: ...

    async def send(self, request: Request) -> Reply:
        scope, started = current_scope(), time.monotonic()
        run, call = scope.run, scope.call
        assert run and call
        call.recorded = []
        run.open_calls.append(call)
        try:
            with entering(scope._replace(role=request.role)):
                reply = await self._run(request)
        finally:
            run.open_calls.remove(call)
            # Round a model's call, an event with no usage only repeats what that model logged.
            asked = any(not each.call.startswith("tool:") for each in (*call.inner, *call.failed))
            own = [data for data in call.recorded if data.get("usage") or not asked]
            request.charges.extend(Charge("sampling", _concealed(data)) for data in own)
        # Its last event becomes the reply's, so that one call has one event.
        data = {"model": self._name} | reply.to_data() | (request.charges.pop().data if own else {})
        if data["sampled"] != reply.texts:
            data["completions"] = reply.texts
        if "params" in data and own:
            data["asked_with"] = redaction.conceal_params(request.params)
        data["latency"] = reply.latency or _latency(call, time.monotonic() - started)
        answer = Reply.from_data(data, reply.original)
        has_own_cost = answer.usage or "cost_usd" in reply.details
        if (asked or self._holds_models) and not has_own_cost:
            answer.event_type = "completion"  # It is paid for through the models that it asked.
        return answer


def _latency(call: Call, elapsed: float) -> float | None:
    """As for a model, no wait for a turn, a retry or a batch counts, and a replay takes as long."""
    if call.logged:
        return call.logged.get("latency")
    own = [seconds for _, seconds in call.inner_times if seconds is not None]
    if len(own) < len(call.inner_times):
        return None
    waited = sum(max(0, took - (seconds or 0)) for took, seconds in call.inner_times)
    return round(max([elapsed - waited, *own]), 4)


class UsersBackend(CodeBackend):
    """A back end that `model.class` names. It gets a thread, as all plain code of a user's does."""

    def __init__(self, backend: Backend, name: str) -> None:
        super().__init__(name)
        self._backend = backend
        self.address, self.is_free = backend.address, backend.is_free
        for method in "body", "validate", "connect", "width", "stop":
            setattr(self, method, getattr(backend, method))

    async def _run(self, request: Request) -> Reply:
        return cast(Reply, await users_code(functools.partial(self._backend.send, request)))


class FunctionBackend(CodeBackend):
    """Calls a completion function. It is not retried."""

    def __init__(self, function: Callable[..., object], name: str, params: Params) -> None:
        super().__init__(name)
        self._function, self._params = function, params
        self.is_free = is_free(function)

    def validate(self) -> None:
        redaction.secrets_in(self._params)

    async def _run(self, request: Request) -> Reply:
        params = {**request.params, **redaction.secrets_in(self._params)}
        result = await users_code(functools.partial(self._function, request.prompt, **params))
        reply = reply_in(result)
        # What a model used is in that model's own event.
        details = _attributes(result, reply, request.prompt)
        return replace(reply, usage=None, model=None, latency=None, details=details)


def reply_in(result: object) -> Reply:
    """What a completion function returned, as a `Reply`."""
    given = result.get_completions()  # type: ignore[attr-defined]
    texts = [given] if isinstance(given, str) else list(given)
    behind = getattr(result, "_reply", None)
    if isinstance(behind, Reply) and behind.texts == texts:
        return replace(behind, original=result)
    if not texts or not all(isinstance(text, str) for text in texts):
        raise TypeError(f"get_completions() must return texts, not {texts!r}")
    # An eval is handed the result itself only if that gives it the same texts.
    return Reply(texts, original=result if isinstance(given, list | tuple) else None)


def _concealed(recorded: JsonObject) -> JsonObject:
    """The code got its secret parameters whole, and may have recorded them."""
    data: JsonObject = jsonio.plain(recorded)
    besides = {name: value for name, value in data.items() if name not in ("prompt", "sampled")}
    return data | redaction.conceal_params(besides)


def is_free(code: object) -> bool:
    """A class says so itself. It is not inherited, since a subclass may pay."""
    return vars(type(code)).get("is_free") is True


def _attributes(result: object, reply: Reply, prompt: object) -> JsonObject:
    """What else an eval may read of a result, as far as a log can hold it."""
    kept = reply.details.get("attributes", {}) | {
        name: value
        for name, value in getattr(result, "__dict__", {}).items()
        if not name.startswith("_") and value is not prompt and _can_be_logged({name: value})
    }
    return {"attributes": kept} if kept else {}


def _can_be_logged(attribute: JsonObject) -> bool:
    try:
        json.dumps(attribute)
    except (TypeError, ValueError):
        return False
    return bool(redaction.conceal(attribute) == attribute)
