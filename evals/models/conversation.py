"""Reshaping a conversation for a provider that needs it. A plain model id needs none of this."""

from typing import Any

from evals.core.model_spec import Conversation
from evals.prompt.base import content_text

Messages = list[dict[str, Any]]

_EXAMPLE_ROLES = {"example_user": "user", "example_assistant": "assistant"}


def adapted(messages: Messages, needs: Conversation) -> Messages:
    if needs.example_roles:
        messages = [with_real_role(message) for message in messages]
    if needs.needs_user_message and all(message["role"] != "user" for message in messages):
        systems = [index for index, message in enumerate(messages) if message["role"] == "system"]
        messages = [
            {**message, "role": "user"} if [index] == systems[-1:] else message
            for index, message in enumerate(messages)
        ]
    return _with_one_system_message(messages) if needs.one_system_message else messages


def with_real_role(message: dict[str, Any]) -> dict[str, Any]:
    if role := _EXAMPLE_ROLES.get(message.get("name", "")):
        return {key: value for key, value in message.items() if key != "name"} | {"role": role}
    return message


def without_name(message: dict[str, Any]) -> dict[str, Any]:
    """For an API whose messages have none. The speaker must not be lost."""
    message = with_real_role(message)
    if not (name := message.get("name")) or message["role"] == "tool":
        return message
    if isinstance(content := message.get("content"), list):
        content = [{"type": "text", "text": f"{name}:"}, *content]
    elif content:
        content = f"{name}: {content}"
    return {key: value for key, value in message.items() if key != "name"} | {"content": content}


def _with_one_system_message(messages: Messages) -> Messages:
    count = next((i for i, m in enumerate(messages) if m["role"] != "system"), len(messages))
    leading = messages[:count]
    if count > 1:
        joined = "\n\n".join(content_text(message["content"]) for message in leading)
        leading = [{"role": "system", "content": joined}]
    # A later one stays where it is, since it often is the question.
    rest = [{**m, "role": "user"} if m["role"] == "system" else m for m in messages[count:]]
    return leading + rest
