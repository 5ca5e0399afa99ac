"""What an API of language models has to say about its requests and replies."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

from evals.core import TOKEN_LIMITS, JsonObject, Params
from evals.core.model_spec import ModelSpec
from evals.models.answers import Choice
from evals.models.apis.streams import Stream

#: A provider wants its reasoning back with the calls that it led to. Each API keeps that on the
#: calls, under a key of its own, so that it goes wherever they do.
KEPT_BY = {"chat": "beside", "responses": "preceded_by", "messages": "blocks_before"}


class Api(ABC):
    """Translates to and from the chat API's shapes, which all the rest of the program uses."""

    name: ClassVar[str]
    path: ClassVar[str]
    headers: ClassVar[dict[str, str]] = {}
    stream: ClassVar[type[Stream]]
    #: What a body gets to ask for a stream.
    streaming: ClassVar[JsonObject] = {"stream": True}
    #: The chat API's parameters that it has no counterpart of.
    lacks: ClassVar[frozenset[str]] = frozenset()
    #: Those that it has under another name, with a dot for a field of an object.
    renames: ClassVar[dict[str, str]] = {}
    #: If it needs a token limit: ours for a request that has none, and for a model that reasons.
    own_limits: tuple[int, int] | None = None
    #: The name of the token limit, and the names that are turned into it.
    limit_field = "max_tokens"
    limit_names: tuple[str, ...] = TOKEN_LIMITS

    def __init__(self, spec: ModelSpec) -> None:
        self._spec = spec

    def carries(self, prompt: Any, params: Params) -> bool:
        """False if something of the request would be lost or refused."""
        return True

    @abstractmethod
    def request(self, prompt: Any, params: JsonObject) -> JsonObject:
        """The body, without the model."""

    @abstractmethod
    def choices(self, reply: JsonObject) -> list[Choice]:
        """May raise any lookup or type error on a reply of the wrong shape."""

    def chat_name(self, param: str) -> str:
        """The parameter that a server's error is about, as the user knows it."""
        names = (ours for ours, own in self.renames.items() if f"{param}.".startswith(f"{own}."))
        return next(names, param.partition(".")[0])

    def _renamed(self, body: JsonObject) -> JsonObject:
        for name, own in self.renames.items():
            if name in body:
                outer, _, inner = own.partition(".")
                value = body.pop(name)
                # One that is there under this API's own name is the user's, and beats a default.
                body[outer] = (
                    {inner: value, **body.get(outer, {})} if inner else body.get(own, value)
                )
        return body


def has_effect(name: str, value: object) -> bool:
    """False for a value such as `n=1` or `presence_penalty=0`, which is every API's default."""
    return value != 1 if name == "n" else bool(value) or (name == "seed" and value is not None)
