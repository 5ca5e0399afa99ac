"""What a model said, apart from what it thought."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Any

from evals.models.backends.faults import Fault
from evals.util import jsonio

# Beside OpenAI's own names: vLLM's and DeepSeek's for a broken reply, and Gemini's for its filters.
_BROKEN = ("error", "abort", "aborted", "insufficient_system_resource")
# Mistral's and Anthropic's for "length", which some proxies pass on.
_CUT = ("model_length", "max_tokens", "model_context_window_exceeded")
_FINISHED = re.compile(r"(?i)stop|stop_sequence|eos|eos_token|end_turn|completed?")
_FILTERED = re.compile(r"(?i)content_filter|safety|recitation|blocklist|prohibited_content|spii")


@dataclass
class Choice:
    text: str
    finish_reason: str | None
    reasoning: str | None = None
    tool_calls: list[dict[str, Any]] = field(default_factory=list)
    logprobs: Any = None


def is_filtered(finish_reason: str | None) -> bool:
    return bool(_FILTERED.match(str(finish_reason)))


def sampling_data(choices: list[Choice], usage: Any) -> dict[str, Any]:
    """The reply's part of a `sampling` event. Raises a Fault if there is no answer to score."""
    for choice in choices:
        thought_through = _split_reasoning(choice)
        if str(choice.finish_reason).lower() in _CUT:
            choice.finish_reason = "length"
        if fault := _fault_in(choice, thought_through):
            fault.usage = usage
            raise fault
    was_cut = any(choice.finish_reason == "length" for choice in choices)
    data: dict[str, Any] = {
        # As the log will hold it, so that a replayed reply scores the same.
        "sampled": [jsonio.whole_characters(choice.text) for choice in choices],
        "finish_reason": "length" if was_cut else choices[0].finish_reason,
        "usage": usage if isinstance(usage, dict) else None,
    }
    for name in "reasoning", "logprobs":
        if any(getattr(choice, name) for choice in choices):
            data[name] = [getattr(choice, name) for choice in choices]
    if choices[0].tool_calls:
        data["tool_calls"] = choices[0].tool_calls
    return data


def _fault_in(choice: Choice, thought_through: bool) -> Fault | None:
    reason, silent = choice.finish_reason, not choice.text.strip() and not choice.tool_calls
    if is_filtered(reason):
        return Fault("content_filter", "The provider's filter cut the reply.", "fail")
    # Silence is an answer only if the model chose to stop.
    is_understood = not reason or reason == "length" or _FINISHED.fullmatch(str(reason))
    if reason in _BROKEN or (silent and not is_understood):
        return Fault("bad_reply", f'The reply ended with finish_reason "{reason}".')
    if not thought_through or (silent and reason == "length"):
        return Fault("truncated", "The reply was cut off before any answer.", "fail")
    return None


def _split_reasoning(choice: Choice) -> bool:
    """Move a leading think block out of the text. False if the block never ends."""
    before, closed, after = choice.text.partition("</think>")
    opened = before.lstrip().startswith("<think>")
    # Some chat templates put the opening tag into the prompt, so only the closing one comes back.
    if closed and (opened or "<think>" not in before):
        choice.reasoning = before.lstrip().removeprefix("<think>").strip() or choice.reasoning
        choice.text = after.lstrip()
    elif choice.reasoning:
        choice.text = choice.text.lstrip()
    return bool(closed) or not opened
