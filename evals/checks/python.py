import ast
import copy
import functools
import inspect
import math
import textwrap
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from evals.checks.base import NUMBER, Check, pass_or_fail, unscored
from evals.checks.values import Ends, offered
from evals.core import (
    InputError,
    JsonObject,
    SampleError,
    Scale,
    Score,
    Trajectory,
    closest,
    excerpt,
)
from evals.data.samples import Row
from evals.store.masking import refuse_if_masked
from evals.util.fingerprint import fingerprint
from evals.util.user_code import Overdue, call_within

_MOST_SECONDS = 600
#: The sums of their squares must not overflow.
_LARGEST = 1e100
_NAMED = inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY


class Traits(NamedTuple):
    """What a check must know of its function, besides how to call it."""

    first_parameter: str | None
    #: Those that a check may fill in by name, and whether each must be.
    named: dict[str, bool]
    #: True if it is written as a test is, and so passes by coming to its end.
    only_asserts: bool
    fingerprint: str


@dataclass
class RemoteFunction:
    """Stands for a function that another process calls."""

    traits: Traits
    call: Callable[..., object]

    def __call__(self, *args: object, **kwargs: object) -> object:
        return self.call(*args, **kwargs)


def traits_of(function: Callable[..., object]) -> Traits:
    if isinstance(function, RemoteFunction):
        return function.traits
    try:
        every = list(inspect.signature(function).parameters.values())
    except ValueError:  # Some built-in functions have no signature.
        every = [inspect.Parameter("reply", inspect.Parameter.POSITIONAL_ONLY)]
    # What the user has bound is theirs, whatever the application returns under that name.
    bound = getattr(function, "keywords", {})
    named = {
        p.name: p.default is p.empty for p in every if p.kind in _NAMED and p.name not in bound
    }
    first = every[0].name if every else None
    return Traits(first, named, _only_asserts(function), fingerprint(function))


def _only_asserts(function: Callable[..., object]) -> bool:
    try:
        source = inspect.getsource(getattr(function, "func", function))
        nodes = list(ast.walk(ast.parse(textwrap.dedent(source))))
    except (OSError, TypeError, SyntaxError):
        return False
    returns = any(isinstance(node, ast.Return) and node.value for node in nodes)
    return not returns and any(isinstance(node, ast.Assert) for node in nodes)


class OwnFunction(Check):
    """A user's function takes the reply's text, and whatever else its parameters name."""

    needs = ()
    may_give_any_number = True

    function: Callable[..., object]
    label: str
    scale: Ends[float] | None = None

    def model_post_init(self, context: object) -> None:
        if not self._traits.first_parameter:
            raise InputError(f"{self.label} must take the reply's text as its first parameter.")

    @property
    def scales(self) -> dict[str, Scale]:
        return {NUMBER: Scale(*self.scale)} if self.scale else {}

    @property
    def fingerprint(self) -> str:
        return self._traits.fingerprint

    @functools.cached_property
    def _traits(self) -> Traits:
        return traits_of(self.function)

    async def run(self, sample: Row, trajectory: Trajectory) -> Score:
        known, arguments = offered(sample, trajectory) | {"row": dict(sample)}, {}
        by_name = ("row", "state", "messages") if trajectory.is_an_agents else ("row",)
        first, named, only_asserts, _ = self._traits
        takes_text = first not in by_name
        for name, is_required in named.items():
            if takes_text and name == first:
                continue
            if name in known:
                arguments[name] = copy.deepcopy(known[name])
            elif is_required:
                raise SampleError(
                    "missing_field",
                    f"{self.label} takes {name}, which neither the row nor the application gave."
                    f"{closest(name, known)} Give it a default, and use rescore=.",
                )
        refuse_if_masked(arguments)
        call = functools.partial(
            self.function, *([trajectory.text] if takes_text else []), **arguments
        )
        try:
            result, _ = await call_within(_MOST_SECONDS, call)
        except AssertionError as failure:
            return pass_or_fail(False, excerpt(failure, 300) or "An assertion failed.")
        except Overdue:
            raise SampleError("timeout", f"{self.label} took over {_MOST_SECONDS} s.") from None
        return self._score(True if result is None and only_asserts else result)

    def _score(self, result: object) -> Score:
        has_reason = isinstance(result, tuple) and len(result) == 2
        given, reason = result if isinstance(result, tuple) and has_reason else (result, None)
        named = dict(given) if isinstance(given, Mapping) else {NUMBER: given}
        reason = named.pop("reason", reason)
        # NumPy has a bool and numbers of its own.
        values: JsonObject = {
            k: v.item() if getattr(v, "shape", None) == () else v for k, v in named.items()
        }
        if not values or not all(isinstance(v, int | float | None) for v in values.values()):
            raise self._refusal(result, "Return True, False, a number, or a dict of them by name")
        why = excerpt(reason, 300) if reason else None
        if failures := [name for name, value in values.items() if value is False]:
            which = "" if failures == [NUMBER] else f" for {', '.join(map(str, failures))}"
            why = why or f"It returned False{which}."
        elif any(value is None or not math.isfinite(value) for value in values.values()):
            return unscored(why or f"It returned {given}; True passes and False fails.")
        numbers = {
            str(name): float(value)
            for name, value in values.items()
            if not isinstance(value, bool | None) and math.isfinite(value)
        }
        if any(abs(number) > _LARGEST for number in numbers.values()):
            raise self._refusal(result, f"Keep its numbers under {_LARGEST:g}")
        low, high = self.scale or (-math.inf, math.inf)
        if not low <= numbers.get(NUMBER, low) <= high:
            raise self._refusal(result, f"Keep to the scale from {low:g} to {high:g}")
        if any(isinstance(value, bool) for value in values.values()):
            return replace(pass_or_fail(not failures, why), metrics=numbers)
        return Score(NUMBER, numbers.pop(NUMBER, None), reason=why, metrics=numbers)

    def _refusal(self, result: object, cure: str) -> SampleError:
        problem = f"{self.label} returned {excerpt(repr(result), 80)}."
        return SampleError("bad_check", f"{problem} {cure}, and use rescore=.")
