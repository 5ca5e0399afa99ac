"""The id by which a service that keeps the history knows a sample's conversation."""

import uuid
from dataclasses import dataclass, field
from typing import cast

from evals.core import Reply
from evals.engine.scope import current_scope

PLACEHOLDER = "conversation_id"


def _new_id() -> str:
    return str(uuid.uuid4())


@dataclass
class Conversation:
    """One that a sample has with a service."""

    id: str = field(default_factory=_new_id)
    #: True once the service has answered under that id.
    has_begun: bool = False

    def begin_anew(self) -> None:
        self.id = _new_id()


@dataclass
class Conversations:
    """Those of one trial. Each vote on a question is a conversation of its own."""

    by_vote: dict[int, Conversation] = field(default_factory=dict)
    #: True if a turn came from a log. The service may have heard the next one already.
    is_resumed: bool = False

    @staticmethod
    def held_with(service: object) -> "Conversations":
        memory = trial.memory if (trial := current_scope().trial) else {}
        return cast(Conversations, memory.setdefault(id(service), Conversations()))

    def current(self) -> Conversation:
        call = current_scope().call
        return self.by_vote.setdefault(call.nth if call else 0, Conversation())

    def recall(self, reply: Reply) -> None:
        own = {conversation.id for conversation in self.by_vote.values()}
        if PLACEHOLDER in reply.details and reply.details[PLACEHOLDER] not in own:
            self.is_resumed = True
