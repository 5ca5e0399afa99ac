"""What the system under test took for each sample: seconds, dollars and tokens."""

import math
import struct
from typing import NamedTuple, Self

from evals.core import JsonObject, SampleKey, is_under_test
from evals.store.events import Line, key_of

_PACKED = struct.Struct("ddd?f")
_SYNONYMS = {"input_tokens": "prompt_tokens", "output_tokens": "completion_tokens"}
#: For what Anthropic counts beside `input_tokens`.
_ANTHROPICS = {
    "cache_read_input_tokens": "cached_tokens",
    "cache_creation_input_tokens": "cache_write_tokens",
    "ephemeral_1h_input_tokens": "cache_write_1h_tokens",
    "thinking_tokens": "reasoning_tokens",
}


class Usage(NamedTuple):
    """Of one call, or of all the calls of a sample. What is not known is NaN."""

    latency: float = math.nan
    cost: float = math.nan
    tokens: float = math.nan
    cached: bool = False
    #: The seconds until a streamed reply began; of a sample, its first call's.
    first_token: float = math.nan

    def packed(self) -> bytes:
        """A third of the memory, which counts in a large run."""
        return _PACKED.pack(*self)

    @classmethod
    def unpacked(cls, packed: bytes | None) -> Self:
        return cls(*_PACKED.unpack(packed)) if packed else cls()


class Meter:
    """Adds up each sample's calls, until its outcome comes."""

    def __init__(self) -> None:
        self._calls: dict[SampleKey, list[tuple[object, object, Usage]]] = {}

    def add(self, line: Line) -> None:
        is_reply = line["type"] in ("sampling", "completion", "tool_call")
        if not (is_reply and is_under_test(line["role"])):
            return
        data, calls = line["data"], self._calls.setdefault(key_of(line), [])
        name = [line.get(part) for part in ("role", "call", "params_hash", "variant")]
        inner = line.get("inner") or []
        usage = _of_call(line["type"], data, [used for each, _, used in calls if each in inner])
        # A call that a resume asked again has the number of the one that it replaces.
        nth = data.get("nth", object())
        calls[:] = [call for call in calls if call[0] not in inner and call[:2] != (name, nth)]
        calls.append((name, nth, usage))

    def close(self, key: SampleKey) -> bytes | None:
        calls = self._calls.pop(key, None)
        return _sum([usage for _, _, usage in calls]).packed() if calls else None


def _of_call(kind: str, data: JsonObject, inner: list[Usage]) -> Usage:
    """With the calls that it was made from. Its own time includes theirs."""
    within = _sum(inner)
    cached = within.cached or data.get("source") == "cache"
    seconds = _number(data.get("seconds" if kind == "tool_call" else "latency"))
    seconds = math.nan if cached else within.latency if inner and math.isnan(seconds) else seconds
    if kind == "sampling":
        tokens = _number(token_counts(data.get("usage")).get("total_tokens"))
        cost = _number(data.get("cost_usd"))
        first_token = _number(data.get("first_token"))
        return Usage(seconds, cost + within.cost, tokens + within.tokens, cached, first_token)
    if inner or kind == "tool_call":
        return Usage(seconds, within.cost, within.tokens, cached, within.first_token)
    # A rescore keeps a solver's reply without the calls behind it.
    return Usage(seconds, _number(data.get("inner_cost_usd")), math.nan, cached)


def _sum(parts: list[Usage]) -> Usage:
    latency, cost, tokens = (sum((part[place] for part in parts), 0.0) for place in range(3))
    first_token = parts[0].first_token if parts else math.nan
    return Usage(latency, cost, tokens, any(part.cached for part in parts), first_token)


def _number(value: object) -> float:
    return float(value) if isinstance(value, int | float) else math.nan


def token_counts(usage: object) -> dict[str, int]:
    """The whole numbers in a `usage` object, under one set of flat names."""
    counts: dict[str, int] = {}
    for name, value in usage.items() if isinstance(usage, dict) else ():
        if type(value) is int and value >= 0 and name.endswith("tokens"):
            counts[_SYNONYMS.get(name) or name] = value
        elif isinstance(value, dict):
            for detail, count in token_counts(value).items():
                counts[detail] = counts.get(detail, 0) + count
    if isinstance(usage, dict) and "input_tokens" in usage and "prompt_tokens" in counts:
        _add_cached_input(counts)
    if "total_tokens" not in counts and counts.keys() & {"prompt_tokens", "completion_tokens"}:
        counts["total_tokens"] = counts.get("prompt_tokens", 0) + counts.get("completion_tokens", 0)
    return counts


def _add_cached_input(counts: dict[str, int]) -> None:
    """Anthropic's `input_tokens` leaves out what was read from the cache or written to it."""
    counts.pop("ephemeral_5m_input_tokens", None)
    for name in counts.keys() & _ANTHROPICS.keys():
        if name.startswith("cache_"):
            counts["prompt_tokens"] += counts[name]
        counts[_ANTHROPICS[name]] = counts.pop(name)
