"""Reasoning first and answering after: what a model is told, and how the two are told apart."""

from collections.abc import Mapping
from typing import Any

THINK = "Before you answer, work through this step by step. Only you will see your working."
ANSWER = "Now give your final answer alone, in the form that was asked for, with no explanation."


def for_reasoning(params: Mapping[str, Any]) -> dict[str, Any]:
    """A template's limits are meant for the answer, and would cut reasoning short."""
    return {name: value for name, value in params.items() if name == "temperature"}


def split_thought(text: str) -> tuple[str | None, str | None]:
    """A leading think block, if any, and the answer; that is None if the block never ends."""
    # Gemini and Gemma have a tag of their own.
    tag = "thought" if text.lstrip().startswith("<thought>") else "think"
    before, closed, after = text.partition(f"</{tag}>")
    opened = before.lstrip().startswith(f"<{tag}>")
    # Some chat templates put the opening tag into the prompt, so only the closing one comes back.
    if closed and (opened or "<think>" not in before):
        return before.lstrip().removeprefix(f"<{tag}>").strip(), after.lstrip()
    return None, None if opened else text
