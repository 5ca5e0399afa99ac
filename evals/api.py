"""What stands between an eval and a model."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, Protocol, runtime_checkable

from evals.core import JsonObject, Reply
from evals.record import record_match

__all__ = ["CompletionFn", "CompletionResult", "DummyCompletionFn", "record_and_check_match"]


class CompletionResult(ABC):
    """What a completion function returns."""

    @abstractmethod
    def get_completions(self) -> list[str]: ...


@runtime_checkable
class CompletionFn(Protocol):
    """Anything that answers a prompt."""

    def __call__(self, prompt: Any, **kwargs: Any) -> CompletionResult:
        """`prompt` is text or chat messages; `kwargs` are request parameters."""


class ModelSource(Protocol):
    """The `registry` that a completion function or a solver is built with."""

    def make_completion_fn(self, name: str) -> CompletionFn: ...


class Completion(CompletionResult):
    """A `Reply` as a result. Its other attributes are those of the result that was logged."""

    def __init__(self, reply: Reply) -> None:
        self._reply = reply

    def get_completions(self) -> list[str]:
        return list(self._reply.texts)

    @property
    def data(self) -> JsonObject:
        return self._reply.to_data()

    @property
    def prompt(self) -> object:
        return self._reply.details.get("prompt")

    def __getattr__(self, name: str) -> Any:
        try:
            return vars(self)["_reply"].details["attributes"][name]
        except KeyError:
            raise AttributeError(f"The logged reply has no attribute '{name}'.") from None


class DummyCompletionFn(CompletionFn):
    """Gives one reply to everything, with no key and no network."""

    reply = "This reply comes from the dummy model."
    is_free = True

    def __init__(self, reply: object = None, **kwargs: object) -> None:
        if reply is not None:
            self.reply = str(reply)

    def __call__(self, prompt: object, n: int = 1, **kwargs: object) -> CompletionResult:
        return Completion(Reply([self.reply] * n))


def record_and_check_match(
    prompt: object,
    sampled: str,
    expected: str | Sequence[str],
    separator: Callable[[str], bool] | None = None,
    options: Sequence[str] | None = None,
) -> str | None:
    """Pick the first option that the reply starts with, and record whether it is expected."""
    wanted = list(expected) if isinstance(expected, list | tuple) else [expected]
    offered: list[Any] = wanted if options is None else list(options)

    def opens_reply(option: str) -> bool:
        if not sampled.startswith(option):
            return False
        return separator is None or len(sampled) == len(option) or separator(sampled[len(option)])

    picked: str | None = next(filter(opens_reply, offered), None)
    record_match(picked in wanted, expected=wanted, picked=picked, sampled=sampled, options=offered)
    return picked
