"""What an application did on the way to its answer, as the chat API's messages."""

from collections.abc import Sequence
from dataclasses import replace

from evals.core import Message, Reply
from evals.core.reply import STEPS, WATCHED_TOOLS


def with_environments_calls(reply: Reply, seen: Sequence[Message], tools: list[str]) -> Reply:
    """`seen` has each call that reached the environment, followed by its result."""
    return replace(
        reply, tool_calls=[], details=reply.details | {STEPS: list(seen), WATCHED_TOOLS: tools}
    )
