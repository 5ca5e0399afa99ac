"""Fitting a request to what a model takes: its API, and its parameters.

The user's parameters are sent or the run stops; a template's defaults give way.
"""

import contextlib
import itertools
import math
import re
from collections.abc import Callable
from typing import NamedTuple

from evals.core import TOKEN_LIMITS, Halt, InputError, JsonObject, Params, Request
from evals.core.model_spec import ModelSpec
from evals.models.apis.apis import APIS
from evals.models.apis.base import Api, has_effect
from evals.models.faults import Fault
from evals.util.dotted import value_at

_FILLED_IN = ("stream", "background", "messages", "prompt", "input", "model")
#: Without these, the question itself would be another.
_ESSENTIAL = ("tools", "messages", "system", "prompt", "input", "model")
_STATED_MAXIMUM = re.compile(r"max_tokens: \d+ > (\d+)")


class Fitted(NamedTuple):
    """How a request goes out."""

    api: Api
    params: Params

    @property
    def limit_name(self) -> str | None:
        return next((name for name in TOKEN_LIMITS if name in self.params), None)

    @property
    def limit(self) -> float:
        given = self.params.get(self.limit_name or "")
        return given if type(given) is int else math.inf


class Fitter:
    """Remembers, for the rest of the run, what one model has shown that it does not take."""

    def __init__(self, spec: ModelSpec, section: str) -> None:
        self._spec, self._section = spec, section
        self.apis = {name: APIS[name](spec) for name in spec.apis}
        #: Those that the model may still take, the first choice first.
        self._open = list(self.apis.values())
        self._dropped = {"n"} & set(spec.unsupported_params if spec.api != "messages" else ())
        self._highest_limit = 10**9
        #: Tells whether the run left its first API before it was resumed.
        self.has_moved: Callable[[], bool] = lambda: False
        if (n := spec.params.get("n")) is not None and (type(n) is not int or n < 1):
            raise InputError(f"{section}.params.n must be a whole number from 1.")
        for name, value in spec.params.items():
            key = f"{section}.params.{name}"
            if value and name in _FILLED_IN:
                hint = f" Use {section}.stream=true." if name == "stream" else ""
                raise InputError(f"{key} cannot be set: evals fills it in itself.{hint}")
            reasons = [self._why_not(api, name, value) for api in self._open]
            if all(reasons):
                raise InputError(f"{key}: {reasons[0]}")

        self._refuse_two_names()

    def _refuse_two_names(self) -> None:
        """Only one of them would be sent."""
        given = {name: value for name, value in self._spec.params.items() if value is not None}
        pairs = [*itertools.combinations(TOKEN_LIMITS, 2), *self._open[0].renames.items()]
        for name, other in pairs:
            with contextlib.suppress(LookupError):
                if given[name] != value_at(given, other):
                    both = f"{name} and {other} are one setting"
                    raise InputError(f"In {self._section}.params, {both}. Remove one.")

    def _why_not(self, api: Api, name: str, value: object) -> str | None:
        """Why a parameter that the user chose cannot be sent. Any `n` can be, one at a time."""
        if name == "n" or value is None:
            return None
        if name in api.lacks and has_effect(name, value):
            return f"the {api.name} API has no such parameter."
        if name in self._spec.unsupported_params and api.name != "messages":
            return (
                f"{self._spec.label} ignores or refuses it. If you know that this model takes it, "
                f"add {self._section}.unsupported_params=[]."
            )
        return None

    def fitted(self, request: Request, room: float = math.inf) -> Fitted:
        """`room` is the most that a token limit of our own may be."""
        wanted = {
            name: value
            for name, value in request.params.items()
            if name not in self._dropped or (name in request.chosen and name != "n")
        }
        if len(self._open) > 1 and self.has_moved():
            del self._open[0]
        api = self._open[0]
        if len(self._open) > 1:
            api = next((each for each in self._open if each.carries(request.prompt, wanted)), api)
        params: JsonObject = {}
        for name, value in wanted.items():
            if name in request.chosen and (reason := self._why_not(api, name, value)):
                problem = f"{self._spec.label} cannot be sent {name}: {reason}"
                raise Halt(f"{problem} {self._cure(name)}", resume_with=None)
            if name not in api.lacks:
                params[api.limit_field if name in api.limit_names else name] = value
            elif name != "n" and has_effect(name, value):
                request.warn(f"The {api.name} API has no {name}; leaving out the eval's default.")
        if api.own_limits and params.keys().isdisjoint(TOKEN_LIMITS):
            own = api.own_limits["max_tokens" in self._dropped]
            params[api.limit_field] = min(own, self._highest_limit, room)
        return Fitted(api, params)

    def _cure(self, name: str) -> str:
        return f"Start a new run without it, or with {self._section}.params.{name}=null."

    def can_lift(self, sent: Fitted, request: Request) -> bool:
        """True if its token limit is a default, and there is a higher one to try."""
        if not sent.limit_name or _has_chosen_limit(request):
            return False
        if not (own := sent.api.own_limits):
            return True
        is_first = sent.limit in (Fitted(sent.api, request.params).limit, own[0])
        return is_first and sent.limit < min(own[-1], self._highest_limit)

    def learn(self, fault: Fault, sent: Fitted, request: Request) -> bool:
        """True if the request is worth sending again, changed."""
        if fault.kind == "wrong_api":
            return self._leave(fault, sent.api, request)
        if fault.kind == "truncated":
            return self._lift(fault, sent, request)
        param = sent.api.chat_name(fault.param or "")
        if "n" in sent.params and (fault.kind == "too_many_completions" or param == "n"):
            self._dropped.add("n")
            problem = f"{self._spec.label} does not give {sent.params['n']} replies at once"
            request.warn(f"{problem}; asking for each alone.", "n")
            return True
        if fault.kind != "unsupported_parameter":
            return False
        if param in TOKEN_LIMITS:
            return self._change_limit(fault, sent, request)
        if param not in sent.params or param in _ESSENTIAL:
            return False
        return self._drop(param, fault, request)

    def _leave(self, fault: Fault, api: Api, request: Request) -> bool:
        label, section = self._spec.label, self._section
        if self._open == [api]:
            other = "responses" if api.name == "chat" else "chat"
            may_move = api.name in ("chat", "responses") and other not in self.apis
            raise Halt(
                f"{label} does not take this request through the {api.name} API. ({fault.message})",
                resume_with=[f"{section}.fallback_api={other}"] if may_move else None,
            )
        if api in self._open:
            self._open.remove(api)
            request.warn(
                f"{label} does not take this request through the {api.name} API, so the run goes "
                f"on through the {self._open[0].name} API."
            )
        return True

    def _lift(self, fault: Fault, sent: Fitted, request: Request) -> bool:
        if fault.param == "stop" and sent.params.get("stop"):
            fault.message += (
                " The model reached a stop sequence during its reasoning. Set "
                f"{self._section}.params.stop=null."
            )
            return False
        if not is_about_the_limit(fault, sent):
            return False
        if not self.can_lift(sent, request):
            fault.message += f" Raise {self._section}.params.{chosen_limit(request)}."
            return False
        self._dropped.update(TOKEN_LIMITS)
        request.warn(f"{self._spec.label} used up the eval's default token limit; lifting it.")
        return True

    def _change_limit(self, fault: Fault, sent: Fitted, request: Request) -> bool:
        if not sent.limit_name:
            return False
        if _has_chosen_limit(request):
            return self._drop(chosen_limit(request), fault, request)
        if self.renames_limit(sent, request):
            return True
        if stated := _STATED_MAXIMUM.search(fault.message):
            self._highest_limit = min(self._highest_limit, int(stated[1]))
        self._dropped.update(TOKEN_LIMITS)
        if self.fitted(request).params == sent.params:
            return False
        return bool(stated) or self._drop_default(sent.limit_name, request)

    def renames_limit(self, sent: Fitted, request: Request) -> bool:
        """For a limit that was refused: True if it now goes under its newer name."""
        if (sent.api.name, sent.limit_name) != ("chat", "max_tokens"):
            return False
        sent.api.limit_field = "max_completion_tokens"
        request.warn(f"{self._spec.label} does not take max_tokens; sending max_completion_tokens.")
        return True

    def _drop(self, name: str, fault: Fault, request: Request) -> bool:
        label = self._spec.label
        if name in request.chosen:
            problem = f"{label} does not take {name} as you set it."
            raise Halt(f"{problem} {self._cure(name)} {fault.message}", resume_with=None)
        return self._drop_default(name, request)

    def _drop_default(self, name: str, request: Request) -> bool:
        self._dropped.add(name)
        request.warn(f"{self._spec.label} does not take the eval's default {name}; leaving it out.")
        return True


def _has_chosen_limit(request: Request) -> bool:
    return any(name in request.chosen and name in request.params for name in TOKEN_LIMITS)


def has_too_little_room(fault: Fault, sent: Fitted, request: Request) -> bool:
    """True if the prompt would fit in the context window, but not beside our own token limit."""
    is_ours = sent.limit_name and sent.limit != Fitted(sent.api, request.params).limit
    is_named = re.search("max_(completion_)?tokens|output tokens|in the completion", fault.message)
    return bool(fault.kind == "context_length" and is_ours and is_named and sent.limit > 3000)


def chosen_limit(request: Request) -> str:
    """The name under which the user set the token limit, or would."""
    return next((name for name in TOKEN_LIMITS if name in request.chosen), "max_tokens")


def is_about_the_limit(fault: Fault, sent: Fitted) -> bool:
    """True if it was the token limit that left no answer, and not `stop` or the server."""
    is_stopped = fault.param == "stop" and sent.params.get("stop")
    return (
        fault.kind == "truncated"
        and fault.param in (None, "stop", *TOKEN_LIMITS)
        and not is_stopped
    )
