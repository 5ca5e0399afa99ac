import copy
import functools
import inspect
from collections.abc import Callable

from evals.checks.base import Check, pass_or_fail, unscored
from evals.checks.offered import offered
from evals.core import InputError, Reply, SampleError, Score, closest, excerpt
from evals.data.samples import Row
from evals.util.user_code import call_within

_NAMED = inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY


class OwnFunction(Check):
    """A user's function takes the reply's text, and whatever else its parameters name."""

    needs = ()

    function: Callable[..., object]
    label: str

    def model_post_init(self, context: object) -> None:
        if not self._parameters:
            raise InputError(f"{self.label} must take the reply's text as its first parameter.")

    @functools.cached_property
    def _parameters(self) -> list[inspect.Parameter]:
        try:
            return list(inspect.signature(self.function).parameters.values())
        except ValueError:  # Some built-in functions have no signature.
            return [inspect.Parameter("reply", inspect.Parameter.POSITIONAL_ONLY)]

    def __call__(self, sample: Row, reply: Reply) -> Score:
        known, arguments = offered(sample, reply) | {"row": dict(sample)}, {}
        for parameter in (each for each in self._parameters[1:] if each.kind in _NAMED):
            if (name := parameter.name) in known:
                arguments[name] = copy.deepcopy(known[name])
            elif parameter.default is parameter.empty:
                raise SampleError(
                    "missing_field",
                    f"{self.label} takes {name}, which neither the row nor the application gave."
                    f"{closest(name, known)} Give it a default, and use rescore=.",
                )
        try:
            result, _ = call_within(None, lambda: self.function(reply.text, **arguments))
        except AssertionError as failure:
            return pass_or_fail(False, excerpt(failure, 300) or "An assertion failed.")
        return self._score(result)

    def _score(self, result: object) -> Score:
        has_reason = isinstance(result, tuple) and len(result) == 2
        passed, reason = result if isinstance(result, tuple) and has_reason else (result, None)
        passed = passed.item() if getattr(passed, "shape", None) == () else passed  # NumPy's bool.
        if passed is None:
            return unscored(
                excerpt(reason or "It returned None; True passes and False fails.", 300)
            )
        if not isinstance(passed, int | float) or passed not in (0, 1):
            raise SampleError(
                "bad_check",
                f"{self.label} returned {excerpt(repr(result), 80)}. Return True or False, alone "
                "or with a reason, and use rescore=.",
            )
        return pass_or_fail(bool(passed), excerpt(reason or "It returned False.", 300))
