"""What answers a request, and what prices the answer."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Protocol

from evals.core.reply import Reply
from evals.core.request import JsonObject, Params, Request, Warn

if TYPE_CHECKING:
    from evals.core.spec import CodeVersion


class Backend(ABC):
    """Turns a `Request` into a `Reply`. It knows nothing of logs, the cache or budgets.

    Only `send` is needed, and many threads call it at once. The rest have defaults.
    """

    #: Where requests go, for a run to print.
    address: str | None = None
    #: True if it costs nothing and uses no tokens, so that no budget needs its usage.
    is_free = False
    #: True if a reply without usage cost nothing beyond the requests that it made on the way.
    pays_through_models = False
    #: False if one request may have several right replies, as when they come from the rows.
    cacheable = True
    #: True if a reply may depend on the sample's earlier requests.
    has_memory = False
    #: The column that holds its replies, if they are in the data.
    reply_field: str | None = None
    #: True if it takes no request parameters, and may return its own cost and further fields.
    is_application = False
    #: The fields of a row that it sends.
    row_fields: Sequence[str] = ()
    #: Set if its requests wait for a batch. `send` then takes a reply that has come.
    batches: Batches | None = None

    @abstractmethod
    def send(self, request: Request) -> Reply:
        """An exception fails the sample, under its kind if a SampleError; Halt stops the run."""

    def body(self, request: Request) -> JsonObject:
        """What `evals validate` shows in place of sending."""
        return {"prompt": request.prompt, **request.params}

    def for_batch(self, request: Request) -> tuple[JsonObject, Params]:
        """With `batches`: the request's body, and the parameters in that."""
        raise NotImplementedError

    def params(self, sample: object) -> Params:
        """For an application: what it is given of the row, and so what tells two requests apart."""
        return {}

    def cache_scope(self, sample: object) -> list[object] | None:
        """What else of a sample decides its replies, or None if they must not be cached."""
        return []

    def recall(self, reply: Reply) -> None:
        """For an application: each of a sample's replies, be it live or from a log."""

    def code_version(self) -> CodeVersion | None:
        """That of the user's code that answers, if git knows it."""

    def describe(self) -> dict[str, str] | None:
        """What else tells that code from other code of its name."""

    def validate_setting(self, name: str) -> None:
        """Raise InputError if this setting of the prompt would have no effect on what is sent."""

    def validate(self) -> None:
        """Raise InputError for what can be known to be wrong without sending anything."""

    def validate_sample(self, sample: Mapping[str, object], warn: Warn) -> None:
        """The same for a sample. A template calls it for each before the run starts."""

    def connect(self) -> None:
        """Do the slow imports and loading now, rather than in the first sample's thread."""

    def width(self) -> int | None:
        """How many samples it could serve at once right now, if it can tell."""

    def stop(self, abandon: bool) -> None:
        """Send nothing more; with `abandon`, give up what is in flight too."""


class Batches(Protocol):
    """Requests that go out together and are answered much later. Each goes by its `ticket`."""

    #: False if it only collects the batches that an earlier process sent.
    takes_requests: bool

    def has_answer(self, ticket: str) -> bool:
        """True if its batch has ended. If it failed there, `send` may raise Deferred."""

    def is_waiting(self, ticket: str) -> bool:
        """True if it is in a batch that is still to be sent, or to end."""

    def has_room(self) -> bool:
        """False if further requests must wait for a later batch."""

    def add(self, request: Request, body: JsonObject, params: Params) -> None:
        """Put it in the next batch."""

    def submit(self) -> None:
        """Send what has been added."""

    def poll(self) -> list[str]:
        """Collect the batches that have ended, and say how far each of the others is."""


class Tariff(Protocol):
    """A model's prices, as `perform` needs them."""

    label: str
    #: False for a user's code that is free, and so need not report its usage to a budget.
    is_metered: bool

    @property
    def context_window(self) -> int | None: ...

    def cost(self, data: JsonObject) -> float | None:
        """Of an event with a `usage`, in dollars; None if that or the price is not known."""
