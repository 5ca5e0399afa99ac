"""A user's own code as a back end."""

import json
import time
from abc import abstractmethod
from collections.abc import Callable

from evals.core import Backend, Charge, JsonObject, Params, Reply, Request, reply_in
from evals.engine.scope import current_scope, entering
from evals.util import jsonio, redaction


class CodeBackend(Backend):
    """Runs code that may ask models, and may record the usage of what it pays for by itself."""

    def __init__(self, name: str) -> None:
        self._name = name

    @abstractmethod
    def _run(self, request: Request) -> Reply: ...

    def send(self, request: Request) -> Reply:
        scope, started = current_scope(), time.monotonic()
        run, call = scope.run, scope.call
        assert run and call
        call.recorded = []
        run.open_calls.append(call)
        try:
            with entering(scope._replace(role=request.role)):
                reply = self._run(request)
        finally:
            run.open_calls.remove(call)
            # Round a model's call, an event with no usage only repeats what that model logged.
            own = [data for data in call.recorded if data.get("usage") or not call.inner]
            request.charges.extend(Charge("sampling", _concealed(data)) for data in own)
        # Its last event becomes the reply's, so that one call has one event.
        data = reply.to_data() | {"model": self._name} | (request.charges.pop().data if own else {})
        if data["sampled"] != reply.texts:
            data["completions"] = reply.texts
        if "params" in data:
            data["asked_with"] = redaction.conceal_params(request.params)
        data["latency"] = reply.latency or round(time.monotonic() - started, 4)
        return Reply.from_data(data, reply.original)


class FunctionBackend(CodeBackend):
    """Calls a completion function. It is not retried."""

    def __init__(self, function: Callable[..., object], name: str, params: Params) -> None:
        super().__init__(name)
        self._function, self._params = function, params
        self.is_free = is_free(function)
        self.cacheable = bool(getattr(function, "cacheable", True))

    def validate(self) -> None:
        redaction.secrets_in(self._params)

    def _run(self, request: Request) -> Reply:
        params = {**request.params, **redaction.secrets_in(self._params)}
        result = self._function(request.prompt, **params)
        reply = reply_in(result)
        # What a model used is in that model's own event.
        return Reply(
            reply.texts,
            reply.finish_reason,
            tool_calls=reply.tool_calls,
            reasoning=reply.reasoning,
            logprobs=reply.logprobs,
            details=_attributes(result, reply, request.prompt),
            original=reply.original,
        )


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
