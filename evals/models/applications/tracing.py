"""`trace=otel`: collecting the spans that are made during each call of a function."""

import contextlib
import functools
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

from evals.core import InputError
from evals.core.errors import import_extra
from evals.engine.scope import current_scope
from evals.engine.trial import Call


@dataclass(eq=False)
class Recording:
    """The spans of one call, by their ids and in the order in which they began."""

    spans: dict[int, Any] = field(default_factory=dict)
    #: Those that began meanwhile and belong to no one call, so that they may be this one's.
    strays: list[Any] = field(default_factory=list)
    #: True if the provider records only a share of the traces.
    is_sampled: bool = False
    #: True if its code ran out of time or failed, and may still be running.
    is_abandoned: bool = True


_open: set[Recording] = set()
_by_call: WeakKeyDictionary[Call, Recording] = WeakKeyDictionary()


def listen() -> None:
    """Call it after the application is imported, so that a provider which that sets up stands."""
    sdk = import_extra("opentelemetry.sdk.trace", "otel", "trace=otel")
    from opentelemetry import trace

    if isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider):
        trace.set_tracer_provider(sdk.TracerProvider())
    if not hasattr(provider := trace.get_tracer_provider(), "add_span_processor"):
        raise InputError(f"trace=otel cannot read the spans of a {type(provider).__name__}.")
    _listen_to(provider)


@functools.cache
def _listen_to(provider: Any) -> None:
    from opentelemetry.sdk.trace import SpanProcessor

    class Collector(SpanProcessor):
        def on_start(self, span: Any, parent_context: object = None) -> None:
            _collect(span)

        def force_flush(self, timeout_millis: int = 0) -> bool:
            """The provider flushes no later processor after one that does not say True."""
            return True

    provider.add_span_processor(Collector())


def _collect(span: Any) -> None:
    scope, recordings = current_scope(), list(_open)
    own = _by_call.get(scope.call) if scope.call else None
    if scope.run and own is None:
        return  # It is a judge's, a check's or a tool's.
    # A worker that samples share has no scope, or the first one's, but may be handed the parent.
    parent = span.parent and span.parent.span_id
    owners = [each for each in recordings if each is own or parent in each.spans]
    if len(owners) == 1:
        owners[0].spans[span.context.span_id] = span
    elif owners or not (own and own.is_abandoned):
        for each in owners or recordings:
            each.strays.append(span)


@contextlib.contextmanager
def recording(into: Recording) -> Iterator[None]:
    """For the call that is at work."""
    from opentelemetry import trace

    call, sampler = current_scope().call, getattr(trace.get_tracer_provider(), "sampler", None)
    assert call
    into.is_sampled = bool(sampler and "RatioBased{0" in sampler.get_description())
    _by_call[call] = into
    _open.add(into)
    try:
        yield
    finally:
        _open.remove(into)
