"""What a model is told in order to reason first and answer after."""

from typing import Any

THINK = "Before you answer, work through this step by step. Only you will see your working."
ANSWER = "Now give your final answer alone, in the form that was asked for, with no explanation."


def for_reasoning(params: dict[str, Any]) -> dict[str, Any]:
    """A template's limits are meant for the answer, and would cut reasoning short."""
    return {name: value for name, value in params.items() if name == "temperature"}
