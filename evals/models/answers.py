"""What a model said, apart from what it thought."""

import re
import time
from dataclasses import dataclass, field

from evals.core import JsonObject, Reply
from evals.models.faults import Fault
from evals.prompt.reasoning import split_thought
from evals.util import jsonio

# Beside OpenAI's own names: vLLM's and DeepSeek's for a broken reply, and Gemini's for its filters.
_BROKEN = ("error", "abort", "aborted", "insufficient_system_resource")
# Mistral's and Anthropic's for "length", which some proxies pass on.
_CUT = ("model_length", "max_tokens", "model_context_window_exceeded")
_FINISHED = re.compile(r"(?i)stop|stop_sequence|eos|eos_token|end_turn|completed?")
_FILTERED = re.compile(r"(?i)content_filter|safety|recitation|blocklist|prohibited_content|spii")


@dataclass
class Choice:
    """One of the completions in a response."""

    text: str
    finish_reason: str | None
    reasoning: str | None = None
    tool_calls: list[JsonObject] = field(default_factory=list)
    logprobs: object = None
    #: True if the API itself says that the text is a refusal.
    is_refusal: bool = False


def is_filtered(finish_reason: str | None) -> bool:
    return bool(_FILTERED.match(str(finish_reason)))


def ended_early(reason: str, usage: object) -> Fault:
    """For a reply that the server cut, by no limit that the request had."""
    problem = f'The server ended the reply early, for the reason "{reason}".'
    return Fault("truncated", problem, param=reason, usage=usage)


def reply_of(choices: list[Choice], usage: object, model: str, started: float | None) -> Reply:
    """Raises a Fault if there is no answer to score. A batch's replies have no `started`."""
    for choice in choices:
        thought_through = _split_reasoning(choice)
        if str(choice.finish_reason).lower() in _CUT:
            choice.finish_reason = "length"
        if fault := _fault_in(choice, thought_through):
            fault.usage = usage
            raise fault
    was_cut = any(choice.finish_reason == "length" for choice in choices)
    reasoning, logprobs = [c.reasoning for c in choices], [c.logprobs for c in choices]
    return Reply(
        # As the log will hold it, so that a replayed reply scores the same.
        [jsonio.whole_characters(choice.text) for choice in choices],
        "length" if was_cut else choices[0].finish_reason,
        usage if isinstance(usage, dict) else None,
        model,
        None if started is None else round(time.monotonic() - started, 4),
        choices[0].tool_calls or None,
        reasoning if any(reasoning) else None,
        logprobs if any(logprobs) else None,
        {"refused": True} if choices[0].is_refusal else {},
    )


def _fault_in(choice: Choice, thought_through: bool) -> Fault | None:
    reason, silent = choice.finish_reason, not choice.text.strip() and not choice.tool_calls
    if is_filtered(reason):
        return Fault("content_filter", "The provider's filter cut the reply.")
    # Silence is an answer only if the model chose to stop.
    is_understood = not reason or reason == "length" or _FINISHED.fullmatch(str(reason))
    if reason in _BROKEN or (silent and not is_understood):
        return Fault("bad_reply", f'The reply ended with finish_reason "{reason}".')
    if not thought_through or (silent and reason == "length"):
        param = None if reason == "length" else "stop"
        return Fault("truncated", "The reply was cut off before any answer.", param=param)
    return None


def _split_reasoning(choice: Choice) -> bool:
    """Move a leading think block out of the text. False if the block never ends."""
    thought, answer = split_thought(choice.text)
    choice.reasoning = thought or choice.reasoning
    if answer is not None:
        choice.text = answer.lstrip() if choice.reasoning else answer
    return answer is not None
