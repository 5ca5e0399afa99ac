"""What a back end answers, and how a log or the cache holds it."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Self

from evals.core.request import JsonObject

_NAMED = ("finish_reason", "usage", "model", "latency", "tool_calls", "reasoning", "logprobs")
#: In `details`: the setting and the value of the limit that kept the system from answering.
OVER_LIMIT = "over_limit"
#: In `details`: true if the token limit that was sent is ours, and not the request's.
OWN_LIMIT = "own_limit"
#: In `details`: an application's steps and, if only some tools' calls can be among them, which.
STEPS, WATCHED_TOOLS = "steps", "watched_tools"
#: In `details`: true if its messages could not be read, or its trace has gaps.
UNSEEN_STEPS = "unseen_steps"
#: In `details`: for each tool that ran, what it takes for an argument that is left out.
DEFAULTS = "defaults"
#: In `details`: the ids of the calls among its steps that never reached the environment.
ATTEMPTS = "attempts_to_call"


@dataclass(slots=True)
class Reply:
    """The answer to a `Request`: the same whether it is live, cached or replayed from a log."""

    #: One text for each completion that was asked for.
    texts: list[str]
    finish_reason: str | None = None
    #: The token counts, as the server gave them. None means unknown, and never 0.
    usage: JsonObject | None = None
    #: The model that the server says it used.
    model: str | None = None
    latency: float | None = None
    #: The first completion's, as the chat API gives them. An application's empty list says none.
    tool_calls: list[JsonObject] | None = None
    #: These two have an item for each text.
    reasoning: list[str | None] | None = None
    logprobs: list[object] | None = None
    #: Whatever else the log holds of it, such as `params`, `cost_usd` and `attributes`.
    details: JsonObject = field(default_factory=dict)
    #: The object that a user's code returned. Only a live reply has it.
    original: object = None
    #: The type of the event that it is logged as.
    event_type: str = "sampling"

    @property
    def text(self) -> str:
        return self.texts[0]

    @property
    def was_cut(self) -> bool:
        """True if the token limit ended it."""
        return self.finish_reason == "length"

    @property
    def seconds(self) -> float | None:
        """How long a model or a tool took."""
        return self.details.get("seconds", self.latency)

    @property
    def over_limit(self) -> str | None:
        """Such as `model.timeout=60`. The reply is then empty, and its sample is wrong."""
        return self.details.get(OVER_LIMIT)

    @property
    def cost_usd(self) -> float | None:
        """With that of the calls that it was made from. None if any is not known."""
        return total(self.details.get(name, 0.0) for name in ("cost_usd", "inner_cost_usd"))

    @property
    def extras(self) -> JsonObject:
        """What an application returned besides its answer."""
        return dict(self.details.get("extras", {}))

    @property
    def steps(self) -> list[JsonObject]:
        """What an application did on the way to its answer, as the chat API's messages."""
        return list(self.details.get(STEPS, ()))

    def joined(self, more: "Reply") -> "Reply":
        """This reply, followed by the completions of another to the same prompt."""

        def both(name: str) -> list[Any] | None:
            if not (getattr(self, name) or getattr(more, name)):
                return None
            return [x for r in (self, more) for x in getattr(r, name) or [None] * len(r.texts)]

        texts = self.texts + more.texts
        return replace(self, texts=texts, reasoning=both("reasoning"), logprobs=both("logprobs"))

    def to_data(self) -> JsonObject:
        """The data of a `sampling` event."""
        named = {name: value for name in _NAMED if (value := getattr(self, name)) is not None}
        return {"sampled": self.texts, "usage": None, **named, **self.details}

    @classmethod
    def from_data(cls, data: JsonObject, original: object = None) -> Self:
        details = dict(data)
        named = {name: details.pop(name) for name in _NAMED if name in details}
        # Where a user's code recorded its own `sampled`, `completions` is what it returned.
        texts = details["completions"] if "completions" in details else details.pop("sampled", [])
        return cls(texts, **named, details=details, original=original)


def total(amounts: Iterable[float | None]) -> float | None:
    """None if any is not known."""
    given = list(amounts)
    return None if None in given else sum(filter(None, given), 0.0)
