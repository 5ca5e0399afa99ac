"""What a solver is shown."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

__all__ = ["Message", "TaskState"]


@dataclass
class Message:
    """One turn of a conversation."""

    role: str
    content: Any
    #: The message's other keys, such as `name`, which go out with it.
    extra: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def from_dict(cls, message: dict[str, Any]) -> Message:
        extra = {key: value for key, value in message.items() if key not in ("role", "content")}
        return cls(message["role"], message.get("content"), extra)

    def to_dict(self) -> dict[str, Any]:
        return {"role": self.role, "content": self.content, **self.extra}


@dataclass
class TaskState:
    """A task as a solver sees it: its description and the conversation so far."""

    task_description: str
    messages: list[Message] = field(default_factory=list)
    current_state: Any = None

    @classmethod
    def from_chat(cls, chat: list[dict[str, Any]]) -> TaskState:
        """The inverse of `to_chat`. A lone system message is the question, not a description."""
        messages = [Message.from_dict(message) for message in chat]
        first = messages[0]
        describes = first.role == "system" and isinstance(first.content, str) and not first.extra
        if describes and first.content and len(messages) > 1:
            return cls(first.content, messages[1:])
        return cls("", messages)

    def to_chat(self) -> list[dict[str, Any]]:
        description = [Message("system", self.task_description)] if self.task_description else []
        return [message.to_dict() for message in description + self.messages]
