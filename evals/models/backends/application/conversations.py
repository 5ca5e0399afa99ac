"""The id by which a service that keeps the history knows a sample's conversation."""

import uuid
from typing import NamedTuple, cast

from evals.core import Reply
from evals.engine.scope import current_scope

PLACEHOLDER = "conversation_id"


class Conversation(NamedTuple):
    """One that a sample has with a service."""

    id: str
    #: True if its earlier turns came from a log.
    is_resumed: bool = False


class Conversations:
    """A first turn gets a new id, since the service may have heard it under the one before.

    Each reply is logged with its id, so a resume goes on under that.
    """

    def current(self) -> Conversation:
        _, trial, call, *_ = current_scope()
        memory = trial.memory if trial else {}
        own = cast(Conversation, memory.setdefault(id(self), Conversation(str(uuid.uuid4()))))
        # A vote asks one question several times, and each is a conversation of its own.
        if call and call.nth:
            return own._replace(id=str(uuid.uuid5(uuid.UUID(own.id), str(call.nth))))
        return own

    def recall(self, reply: Reply) -> None:
        if (trial := current_scope().trial) and PLACEHOLDER in reply.details:
            trial.memory.setdefault(id(self), Conversation(reply.details[PLACEHOLDER], True))
