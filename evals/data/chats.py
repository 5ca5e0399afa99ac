"""A conversation as fine-tuning files, logs and tables hold it, as a question and its answer."""

import ast
import re
from contextlib import suppress
from typing import Any

from evals.core import Chat, InputError, excerpt
from evals.prompt.base import content_text, is_chat_prompt, is_conversation
from evals.util import jsonio

#: Where a row with no `input` may have its conversation.
CHAT_COLUMNS = ("messages", "conversations", "conversation")

_STARTS_A_CHAT = re.compile(r"""\s*(\{\s*["']messages["']\s*:\s*)?\[\s*\{\s*["']""")
_ROLES = {
    "system": "system",
    **dict.fromkeys(("human", "user"), "user"),
    **dict.fromkeys(("gpt", "chatgpt", "bard", "bing", "model", "ai", "assistant"), "assistant"),
}


def chat_in(value: object, *, is_cell: bool) -> Chat | None:
    """None if it is no conversation. Only a table's cell holds one as text."""
    if is_cell and isinstance(value, str) and _STARTS_A_CHAT.match(value):
        keys = set(re.findall(r"""["'](\w+)["']\s*:""", value))
        if keys >= {"role", "content"} or keys >= {"from", "value"}:
            value = _parsed(value)
            value = value.get("messages") if isinstance(value, dict) else value
    if not isinstance(value, list) or not is_chat_prompt(value):
        return None
    chat = list(map(_message, value))
    return chat if is_conversation(chat) else None


def question_and_answer(chat: Chat) -> tuple[Chat, Any]:
    """The answer is the text or the tool calls that the assistant ends with, or else None."""
    end = len(chat)
    while end and chat[end - 1]["role"] == "assistant":
        end -= 1
    if not end:
        raise InputError("the conversation has only the assistant's messages, and no question.")
    if end == len(chat):
        return chat, None
    if isinstance(content := chat[-1].get("content"), list):
        content = [part for part in content if isinstance(part, dict) and "text" in part]
    return chat[:end], chat[-1].get("tool_calls") or content_text(content)


def _parsed(cell: str) -> object:
    with suppress(ValueError):
        return jsonio.loads(cell)
    # pandas writes a list to a cell as Python spells it.
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return jsonio.plain(ast.literal_eval(cell.strip()))
    raise InputError(
        f"the cell starts as a list of messages, but is not valid JSON: {excerpt(cell, 60)} "
        "Correct it or, to send it as text, add eval.args.verbatim=true."
    )


def _message(given: dict[str, Any]) -> dict[str, Any]:
    if "role" in given or not given.keys() >= {"from", "value"}:
        # A fine-tuning file's `weight` is no part of a request.
        message = {key: value for key, value in given.items() if key != "weight"}
        role = _ROLES.get(str(given.get("role")).lower())
        return message | {"role": role} if role else message
    if (role := _ROLES.get(str(given["from"]).lower())) is None:
        raise InputError(
            f"a message is from {excerpt(given['from'], 40)!r}, which is not one of "
            f"{', '.join(_ROLES)}. Rename it, or write it with a role and content."
        )
    return {"role": role, "content": given["value"]}
