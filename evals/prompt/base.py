"""Turning text into chat messages and back."""

from dataclasses import dataclass
from typing import Any

__all__ = [
    "ChatCompletionPrompt",
    "CompletionPrompt",
    "OpenAICreateChatPrompt",
    "OpenAICreatePrompt",
    "chat_prompt_to_text_prompt",
    "is_chat_prompt",
]

OpenAICreatePrompt = str | list[str] | list[int] | list[list[int]]
OpenAICreateChatPrompt = list[dict[str, Any]]

_PREFIXES = {"system": "", "example_user": "User: ", "example_assistant": "Assistant: "}


def is_chat_prompt(prompt: object) -> bool:
    return isinstance(prompt, list) and all(isinstance(message, dict) for message in prompt)


def is_conversation(value: Any) -> bool:
    """True for messages, and not for any other list of objects."""
    return bool(value) and is_chat_prompt(value) and all("role" in message for message in value)


def content_text(content: Any) -> str:
    """A message's content as text, with a marker where a part is not text."""
    if not isinstance(content, list):
        return "" if content is None else str(content)
    return "\n".join(
        str(part.get("text", "[image]")) if isinstance(part, dict) else str(part)
        for part in content
    )


def chat_prompt_to_text_prompt(
    prompt: OpenAICreateChatPrompt,
    for_completion: bool = True,
    chat_to_prefixes: dict[str, str] | None = None,
) -> str:
    if len(prompt) == 1:
        return content_text(prompt[0].get("content"))
    prefixes = _PREFIXES if chat_to_prefixes is None else chat_to_prefixes
    text = ""
    for message in prompt:
        speaker = str(message.get("name") or message["role"])
        prefix = prefixes.get(speaker, f"{speaker.capitalize()}: ")
        text += f"{prefix}{content_text(message.get('content'))}\n"
    return (text + ("Assistant:" if for_completion else "")).lstrip()


def as_chat(prompt: Any, text_role: str) -> OpenAICreateChatPrompt:
    if isinstance(prompt, CompletionPrompt | ChatCompletionPrompt):
        prompt = prompt.raw_prompt
    return [{"role": text_role, "content": prompt}] if isinstance(prompt, str) else list(prompt)


def as_text(value: Any) -> str:
    """Any value as it is put into a rubric or shown to a person."""
    if is_conversation(value):
        return chat_prompt_to_text_prompt(value, for_completion=False)
    return str(value)


@dataclass
class CompletionPrompt:
    """Text or chat, to be sent as text."""

    raw_prompt: Any

    def to_formatted_prompt(self) -> Any:
        if is_chat_prompt(self.raw_prompt):
            return chat_prompt_to_text_prompt(self.raw_prompt)
        return self.raw_prompt


@dataclass
class ChatCompletionPrompt:
    """Text or chat, to be sent as chat."""

    raw_prompt: Any

    def to_formatted_prompt(self) -> OpenAICreateChatPrompt:
        return as_chat(self.raw_prompt, "system")
