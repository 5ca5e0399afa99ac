"""A ModelSpec as a completion function."""

from __future__ import annotations

from contextvars import ContextVar
from typing import Any, Protocol, Self

from evals.api import CompletionFn, Reply
from evals.core.errors import InputError, SampleError
from evals.core.spec import ModelSpec
from evals.engine.calls import Call, is_under_test
from evals.engine.context import Participant, RunContext, current_role, current_run
from evals.models.backends.faults import Fault
from evals.models.backends.http.apis import APIS
from evals.models.backends.http.backend import Remote
from evals.models.conversation import adapted
from evals.models.params import Params
from evals.models.prices import Pricing
from evals.prompt.base import CompletionPrompt, as_chat

#: Settings given for a class-based model, which reach the models that the class makes.
INHERITED: ContextVar[dict[str, Any] | None] = ContextVar("inherited", default=None)


class Backend(Participant, Protocol):
    address: str

    def check(self) -> None: ...

    def connect(self) -> None: ...

    def complete(self, body: dict[str, Any], billed: list[Fault]) -> dict[str, Any]: ...


class Model(CompletionFn):
    def __init__(self, spec: ModelSpec, api_key: str | None = None) -> None:
        if inherited := INHERITED.get():
            params = spec.params | inherited.get("params", {})
            spec = spec.model_copy(update={**inherited, "params": params})
        self.spec, self.model, self.role = spec, spec.name, current_role()
        self.pricing = Pricing(spec)
        self._run = run = current_run() or RunContext()
        self._params = Params(spec, self.role)
        self._backend = self._make_backend(api_key)
        self.address = self._backend.address
        run.participants.append(self)
        if run.saved_replies and is_under_test(self.role):
            return
        try:
            self._backend.check()
        except InputError as error:
            if not run.preview:
                raise
            run.warn(str(error))

    def _make_backend(self, api_key: str | None) -> Backend:
        if self.spec.api == "local":
            from evals.models.backends.local import Local

            return Local(self.spec)
        return Remote(self.spec, "judge" if self.role == "judge" else "model", self._run, api_key)

    def connect(self) -> None:
        """Do the slow imports and loading now, rather than in the first sample's thread."""
        self._backend.connect()

    def width(self) -> int:
        return self._backend.width()

    def stop(self, abandon: bool) -> None:
        self._backend.stop(abandon)

    def __deepcopy__(self, memo: Any) -> Self:
        """A solver is copied for each sample, and the copies share the model and its limits."""
        return self

    def __call__(self, prompt: Any, **kwargs: Any) -> Reply:
        run = current_run() or self._run
        if self.spec.api == "completions":
            prompt = CompletionPrompt(getattr(prompt, "raw_prompt", prompt)).to_formatted_prompt()
        else:
            prompt = adapted(as_chat(prompt, run.args.text_role), self.spec.conversation)
        requested = self._params.requested(kwargs)
        if run.preview:
            run.preview(self, self._body(prompt, self._params.to_send(requested, run)))
            return Reply({"sampled": [""] * requested.get("n", 1)})
        data = self._call(prompt, requested, run)
        # A server that ignores or refuses `n` is asked again for the rest.
        while (missing := requested.get("n", 1) - len(data["sampled"])) > 0:
            more = self._call(prompt, requested | {"n": missing}, run)
            data = data | {"sampled": data["sampled"] + more["sampled"]}
        return Reply(data)

    def _body(self, prompt: Any, params: dict[str, Any]) -> dict[str, Any]:
        return {"model": self.spec.name, **APIS[self.spec.api].request(prompt, params)}

    def _call(self, prompt: Any, requested: dict[str, Any], run: RunContext) -> dict[str, Any]:
        call = Call(self.role, "model", [self.spec.name, prompt], run)
        cache_key = [self.address, self.spec.api, self.spec.name, prompt, requested]
        return call.answer(cache_key, lambda: self._ask(call, prompt, requested))

    def _ask(self, call: Call, prompt: Any, requested: dict[str, Any]) -> dict[str, Any]:
        run = call.run
        while True:
            params = self._params.to_send(requested, run)
            billed: list[Fault] = []
            try:
                reply = self._backend.complete(self._body(prompt, params), billed)
                break
            except Fault as fault:
                if not self._params.adapt(fault, params, run):
                    raise SampleError(fault.kind, fault.message) from None
            finally:
                for attempt in billed:
                    cost = self.pricing.cost(attempt.usage)
                    spent = {"kind": attempt.kind, "usage": attempt.usage, "cost_usd": cost}
                    call.log_spend("failed_attempt", spent)
        cost = self.pricing.cost(reply["usage"])
        data = call.log("sampling", {"prompt": prompt, **reply, "params": params, "cost_usd": cost})
        if run.budget and not run.budget.can_count(data):
            run.halt(f"{self.spec.label} reports no token usage, so the budget cannot be kept.")
        return data
