"""A request's parameters: the user's are sent or the run stops; a template's defaults give way."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from evals.core.errors import Halt, InputError
from evals.core.spec import ModelSpec
from evals.engine.context import RunContext
from evals.models.backends.faults import Fault
from evals.models.backends.http.apis import APIS
from evals.models.backends.http.responses import NESTED

TOKEN_LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
# Without these, the question itself would be another.
_ESSENTIAL = ("tools", "messages", "prompt", "input", "model")
_CHAT_NAMES = {".".join(path): name for name, path in NESTED.items()}


class Params:
    def __init__(self, spec: ModelSpec, role: str) -> None:
        self._spec, self._role = spec, role
        self._key = f"{role if role == 'judge' else 'model'}.params"
        self._dropped = set(APIS[spec.api].lacks)
        self._limit_field: str = {
            "chat": spec.token_limit_field,
            "responses": "max_output_tokens",
        }.get(spec.api, "max_tokens")
        if (n := spec.params.get("n")) is not None and (type(n) is not int or n < 1):
            raise InputError(f"{self._key}.n must be a whole number from 1.")
        for name, value in spec.params.items():
            if value and name in ("stream", "background", "messages", "prompt", "input", "model"):
                raise InputError(f"{self._key}.{name} cannot be set: evals fills it in itself.")
            if value is not None and name in self._dropped:
                raise InputError(f"{self._key}.{name}: the {spec.api} API has no such parameter.")

    def requested(self, defaults: dict[str, Any]) -> dict[str, Any]:
        own = self._spec.params
        if any(name in own for name in TOKEN_LIMITS):
            defaults = {k: v for k, v in defaults.items() if k not in TOKEN_LIMITS}
        return {name: value for name, value in (defaults | own).items() if value is not None}

    def to_send(self, requested: dict[str, Any], run: RunContext) -> dict[str, Any]:
        """`requested`, less what the server has shown that it does not take."""
        chosen = self._chosen(run)
        renamed = TOKEN_LIMITS if self._spec.api == "responses" else ("max_tokens",)
        return {
            self._limit_field if name in renamed else name: value
            for name, value in requested.items()
            if name not in self._dropped or name in chosen
        }

    def adapt(self, fault: Fault, sent: Collection[str], run: RunContext) -> bool:
        """Learn from a fault. True if the request is worth sending again, changed."""
        label, chosen = self._spec.label, self._chosen(run)
        limit = next((name for name in TOKEN_LIMITS if name in sent), None)
        limit_is_chosen = bool(chosen & set(TOKEN_LIMITS))
        if fault.kind == "truncated":
            if limit is None or limit_is_chosen:
                name = next((name for name in TOKEN_LIMITS if name in chosen), "max_tokens")
                fault.message += f" Raise {self._key}.{name}."
                return False
            self._dropped.update(TOKEN_LIMITS)
            run.warn(f"{label} used up the eval's default token limit; asking without one.")
            return True
        fault.param = _CHAT_NAMES.get(fault.param or "", fault.param)
        if fault.param is None or fault.param not in sent or fault.param in _ESSENTIAL:
            return False
        if fault.param in chosen or (fault.param == limit and limit_is_chosen):
            name = fault.param if fault.param in chosen else min(chosen & set(TOKEN_LIMITS))
            raise Halt(
                f"{label} does not take {name} as you set it. Start a new run without it, "
                f"or with {self._key}.{name}=null. {fault.message}"
            )
        if fault.param == "max_tokens":
            self._limit_field = "max_completion_tokens"
            run.warn(f"{label} does not take max_tokens; sending max_completion_tokens.")
        else:
            self._dropped.update(TOKEN_LIMITS if fault.param == limit else [fault.param])
            run.warn(f"{label} does not take the eval's default {fault.param}; leaving it out.")
        return True

    def _chosen(self, run: RunContext) -> set[str]:
        role = "model" if self._role.startswith("rival") else self._role
        return self._spec.params.keys() | run.chosen_params.get(role, set())
