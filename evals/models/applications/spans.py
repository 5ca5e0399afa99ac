"""A call's spans as its steps, tokens and cost, by OpenTelemetry's GenAI conventions."""

import contextlib
import functools
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from evals.core import JsonObject, Warn, total
from evals.core.model_spec import ModelSpec
from evals.models.applications.merging import merged
from evals.models.applications.messages import Step, ToolCall, read_call, read_messages
from evals.models.applications.steps import Traced
from evals.models.applications.tracing import Recording
from evals.models.prices import Pricing
from evals.util import jsonio

_OF_A_MODEL = "chat", "text_completion", "generate_content", "embeddings"
#: Our name for each count, and its names after `gen_ai.usage.`, the current one first.
_TOKENS = {
    "prompt_tokens": ("input_tokens", "prompt_tokens"),
    "completion_tokens": ("output_tokens", "completion_tokens"),
    "cached_tokens": (
        *("cache_read.input_tokens", "cache_read_input_tokens", "details.cache_read_tokens"),
    ),
    "cache_write_tokens": (
        *("cache_write.input_tokens", "cache_creation.input_tokens"),
        *("cache_creation_input_tokens", "details.cache_write_tokens"),
    ),
}
_OLD_CALL = re.compile(r"gen_ai\.completion\.0\.tool_calls\.(\d+)\.(id|name|arguments)")

_SILENT = "No GenAI span came from a call of the function. Turn on its framework's instrumentation."
_STRAY = (
    "A GenAI span began in a thread or a task that works for no sample, or for several. Submit "
    "its work as pool.submit(contextvars.copy_context().run, function, ...)."
)
_NO_CONTENT = (
    "With trace=otel, the spans do not show which tools were called. Have the instrumentation "
    "record the messages on its spans, or return `messages`."
)
_SAMPLED = "The tracer provider keeps only a share of the traces. Give it the sampler ALWAYS_ON."


@dataclass(eq=False)
class _Span:
    """One that has GenAI attributes, with those that began within it."""

    attributes: JsonObject
    #: True if its work was done in this process.
    is_internal: bool
    has_failed: bool
    children: list["_Span"] = field(default_factory=list)

    def get(self, *names: str) -> Any:
        return next((self.attributes[name] for name in names if name in self.attributes), None)

    @property
    def operation(self) -> str | None:
        """Older spans do not name it."""
        if "gen_ai.tool.name" in self.attributes:
            usual = "execute_tool"
        else:
            usual = "chat" if "gen_ai.request.model" in self.attributes else ""
        return self.get("gen_ai.operation.name") or usual

    @property
    def tokens(self) -> dict[str, int] | None:
        counts = {"completion_tokens": 0} if self.operation == "embeddings" else {}
        for ours, names in _TOKENS.items():
            if type(count := self.get(*(f"gen_ai.usage.{name}" for name in names))) is int:
                counts[ours] = count
        return counts if counts.keys() >= {"prompt_tokens", "completion_tokens"} else None


def read_trace(recording: Recording, warn: Warn) -> tuple[Traced, JsonObject | None]:
    """The steps, and the usage with its cost. What may have a part missing is not known."""
    root = _tree(recording)
    spans = list(_within(root))
    steps, shows_calls = _steps(spans)
    gaps = {
        _STRAY: any(map(_is_genai, recording.strays)),
        _SAMPLED: recording.is_sampled,
        _SILENT: not spans,
    }
    if gap := next((problem for problem, is_there in gaps.items() if is_there), None):
        warn(f"With trace=otel, some steps and tokens are not known. {gap}")
        return Traced(steps, False), None
    return Traced(steps, shows_calls, None if shows_calls else _NO_CONTENT), _usage(_billed(root))


def _is_genai(span: Any) -> bool:
    return any(name.startswith("gen_ai.") for name in list(span.attributes))


def _tree(recording: Recording) -> _Span:
    root, nearest = _Span({}, True, False), dict[int | None, _Span]()
    for key, span in list(recording.spans.items()):
        nearest[key] = parent = nearest.get(span.parent and span.parent.span_id, root)
        if _is_genai(span):
            attributes, is_internal = jsonio.plain(span.attributes), span.kind.name == "INTERNAL"
            nearest[key] = _Span(attributes, is_internal, not span.status.is_ok)
            parent.children.append(nearest[key])
    return root


def _within(outer: _Span) -> Iterator[_Span]:
    """A framework and its client library may each make a span of the same call."""
    for span in outer.children:
        names = [each.get("gen_ai.tool.name") for each in (span, outer)]
        is_same = span.operation == outer.operation and names[0] == names[1]
        if is_same and span.operation in (*_OF_A_MODEL, "execute_tool") and not outer.children[1:]:
            outer.attributes |= span.attributes | outer.attributes
        else:
            yield span
        yield from _within(span)


def _steps(spans: list[_Span]) -> tuple[list[Step], bool]:
    """And whether every call would be among them.

    Only what a model wrote along with a call is a step, since other texts may be for no user.
    """
    steps, waiting, is_read = list[Step](), dict[str | None, ToolCall](), list[bool]()
    for span in (each for each in spans if each.operation in _OF_A_MODEL[:3]):
        # Where tools have no spans, their results are in what the model is sent next.
        with contextlib.suppress(ValueError):
            sent = (
                read_messages(jsonio.if_text(span.get("gen_ai.input.messages"))) if waiting else []
            )
            for call in (call for step in sent[::-1] for call in step.calls):
                if call.id and (made := waiting.pop(call.id, None)):
                    made.result = call.result
        try:
            wrote = [step for step in read_messages(_output(span)) if step.calls]
        except ValueError:
            is_read += [] if span.has_failed else [False]
            continue
        is_read.append(True)
        steps += wrote
        waiting |= {call.id: call for step in wrote for call in step.calls}
    ran = [_call(span) for span in spans if span.operation == "execute_tool"]
    # A framework that tells of its agent tells of its tools too.
    has_agent = any(span.operation == "invoke_agent" and span.is_internal for span in spans)
    shows_calls = all(ran) and bool(ran or has_agent or (is_read and all(is_read)))
    return merged(steps, [call for call in ran if call]), shows_calls


def _output(span: _Span) -> object:
    if not span.get("gen_ai.completion.0.role"):
        return jsonio.if_text(span.get("gen_ai.output.messages"))
    calls: dict[str, JsonObject] = {}
    for name, value in span.attributes.items():
        if found := _OLD_CALL.fullmatch(name):
            calls.setdefault(found[1], {})[found[2]] = value
    text = span.get("gen_ai.completion.0.content")
    return [{"role": "assistant", "content": text, "tool_calls": list(calls.values())}]


def _call(span: _Span) -> ToolCall | None:
    call = {
        "name": span.get("gen_ai.tool.name"),
        "id": span.get("gen_ai.tool.call.id"),
        "arguments": span.get("gen_ai.tool.call.arguments", "tool_arguments"),
        "output": span.get("gen_ai.tool.call.result", "tool_response"),
    }
    return read_call(call) if call["name"] and isinstance(call["name"], str) else None


def _billed(span: _Span) -> list[_Span] | None:
    """The innermost spans that count tokens, since an outer one sums them up. None if some lack."""
    inner = [_billed(child) for child in span.children]
    if any(inner) and None not in inner:
        return [each for spans in inner for each in spans or ()]
    if span.tokens:
        return [span]
    is_owed = span.operation in _OF_A_MODEL and not span.has_failed
    return None if is_owed or None in inner else []


def _usage(billed: list[_Span] | None) -> JsonObject | None:
    if not billed:
        return None
    usage: Counter[str] = Counter()
    for span in billed:
        usage.update(span.tokens)
    cost = total(map(_cost, billed))
    # A cost that is stated in the usage gives way to `model.prices`.
    return dict(usage) | ({} if cost is None else {"cost": cost})


def _cost(span: _Span) -> float | None:
    names = filter(None, map(span.get, ("gen_ai.response.model", "gen_ai.request.model")))
    host = str(span.get("server.address") or "")
    costs = (_pricing(str(name), host).cost({"usage": span.tokens}) for name in names)
    return next((cost for cost in costs if cost is not None), None)


@functools.lru_cache(maxsize=64)
def _pricing(model: str, host: str) -> Pricing:
    return Pricing(ModelSpec.model_construct(name=model, base_url=f"https://{host}"))
