"""What answers a request, and what prices the answer."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Protocol

from evals.core.reply import Reply
from evals.core.request import JsonObject, Request, Warn


class Backend(ABC):
    """Turns a `Request` into a `Reply`. It knows nothing of logs, the cache or budgets.

    Only `send` is needed. In a class that `model.class` names, it may also be a plain method.
    """

    #: Where requests go, for a run to print.
    address: str | None = None
    #: True if it costs nothing and uses no tokens, so that no budget needs its usage.
    is_free = False

    @abstractmethod
    async def send(self, request: Request) -> Reply:
        """An exception fails the sample, under its kind if a SampleError; Halt stops the run."""

    def body(self, request: Request) -> JsonObject:
        """What `evals validate` shows in place of sending."""
        return {"prompt": request.prompt, **request.params}

    def validate(self) -> None:
        """Raise InputError for what can be known to be wrong without sending anything."""

    def connect(self) -> None:
        """Do the slow imports and loading now, since they would hold up the event loop."""

    def width(self) -> int | None:
        """How many samples it could serve at once right now, if it can tell."""

    def stop(self, abandon: bool) -> None:
        """Send nothing more; with `abandon`, give up what is in flight too."""


class RowBackend(Backend):
    """One that reads the sample's row besides its prompt: an application, or recorded replies."""

    #: The fields of a row that it sends.
    row_fields: Sequence[str] = ()
    #: The column that holds its replies, if they are in the data.
    reply_field: str | None = None

    def validate_setting(self, name: str) -> None:
        """Raise InputError if this setting of the prompt would have no effect on what is sent."""

    def validate_sample(self, sample: Mapping[str, object], warn: Warn) -> None:
        """Raise InputError if it could not answer this sample."""


class BatchedBackend(Backend):
    """One whose requests go out together, and are answered much later."""

    batches: "Batches"

    @abstractmethod
    def enqueue(self, request: Request, ticket: str, cap: int | None) -> None:
        """Put the request in the next batch. A reply that `cap` tokens cut short is not taken."""

    @abstractmethod
    def collect(self, request: Request, ticket: str) -> Reply | None:
        """The reply that a batch has brought. None if the request is to go in another."""


class Batches(Protocol):
    """One model's batches. Each request in them goes by its ticket."""

    #: False if it only collects the batches that an earlier process sent.
    takes_requests: bool

    async def load(self) -> None:
        """Take up the batches of an earlier process, unless that has been done."""

    def has_answer(self, ticket: str) -> bool:
        """True if its batch has ended."""

    def holds(self, ticket: str) -> bool:
        """True if it has been sent in a batch, and its answer has not been taken."""

    def tokens_needed(self, ticket: str) -> float:
        """How many the next try must be allowed, if a cap has spoilt one."""

    def room(self) -> float:
        """How many requests the next round may have. Raises Halt if there is to be none."""

    async def submit(self) -> None:
        """Send what has been added."""

    async def poll(self) -> list[str]:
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
