"""A completion function that someone else wrote, with its calls logged like any model's."""

from __future__ import annotations

import json
import time
from typing import Any, Self

from evals.api import CompletionFn, CompletionResult, Reply
from evals.core.errors import SampleError
from evals.core.spec import ModelSpec
from evals.engine.calls import Call
from evals.engine.context import current_role, current_run, in_role
from evals.models.prices import Pricing
from evals.record.base import in_trial
from evals.util import jsonio, redaction


class Logged:
    def __init__(self, fn: CompletionFn, spec: ModelSpec) -> None:
        self._fn, self._spec, self.role = fn, spec, current_role()
        self._run, self.pricing = current_run(), Pricing(spec)

    # Evals written for openai/evals look at the function that they are given.
    def __getattr__(self, name: str) -> Any:
        return getattr(self._fn, name)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._fn)

    def __deepcopy__(self, memo: Any) -> Self:
        return self

    def __call__(self, prompt: Any, **kwargs: Any) -> CompletionResult:
        kwargs = {k: v for k, v in (kwargs | self._spec.params).items() if v is not None}
        call = Call(self.role, "function", prompt, self._run)
        if call.run.preview:
            call.run.preview(self, {"prompt": prompt, **kwargs})
            return Reply({"sampled": [""] * kwargs.get("n", 1)})
        live: list[CompletionResult] = []

        def ask() -> dict[str, Any]:
            result, data = self._ask(call, prompt, kwargs)
            live.append(result)
            return data

        request = [self._spec.class_, self._spec.args, prompt, kwargs]
        cache_key = request if getattr(self._fn, "cacheable", True) else None
        # It may call a model itself, which would wait for ever behind its own reservation.
        data = call.answer(cache_key, ask, reserve=False)
        return live[0] if live else Reply(data)

    def _ask(
        self, call: Call, prompt: Any, kwargs: dict[str, Any]
    ) -> tuple[CompletionResult, dict[str, Any]]:
        trial, started = call.trial, time.monotonic()
        held_before = len(trial.held or [])
        try:
            with in_role(self.role), in_trial(trial):
                result = self._fn(prompt, **kwargs)
            completions = list(result.get_completions())
            if not completions or not all(isinstance(text, str) for text in completions):
                raise TypeError(f"get_completions() must return texts, not {completions!r}")
        except SampleError:
            raise
        except Exception as error:
            raise SampleError("exception", f"{type(error).__name__}: {error}") from error
        own = [event for event in (trial.held or [])[held_before:] if event["type"] == "sampling"]
        for event in own:
            (trial.held or []).remove(event)
        data = {"prompt": prompt, "sampled": completions, **_attributes(result, prompt)}
        if call.inner:
            return result, call.log("completion", data)
        # Its own sampling events become the logged ones, so that they survive a resume.
        recorded = [jsonio.plain(event["data"]) for event in own] or [{}]
        for earlier in recorded[:-1]:
            call.log_spend(
                "sampling", earlier | {"cost_usd": self.pricing.cost(earlier.get("usage"))}
            )
        data |= {"model": self._spec.name, "usage": None} | recorded[-1]
        if data["sampled"] != completions:
            data["completions"] = completions
        data["cost_usd"] = self.pricing.cost(data["usage"])
        data["latency"] = round(time.monotonic() - started, 4)
        if call.run.budget and not (self.pricing.free or call.run.budget.can_count(data)):
            call.run.halt(
                f"{self._spec.name} records no token usage, so the budget cannot be kept."
            )
        return result, call.log("sampling", data)


def _attributes(result: CompletionResult, prompt: Any) -> dict[str, Any]:
    """What else an eval may read of a result, as far as a log can hold it."""
    own = {} if isinstance(result, Reply) else getattr(result, "__dict__", {})
    kept = {
        name: value
        for name, value in own.items()
        if not name.startswith("_") and value is not prompt and _can_be_logged({name: value})
    }
    return {"attributes": kept} if kept else {}


def _can_be_logged(attribute: dict[str, Any]) -> bool:
    try:
        json.dumps(attribute)
    except (TypeError, ValueError):
        return False
    return bool(redaction.conceal(attribute) == attribute)
