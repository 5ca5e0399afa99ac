"""The one way to make a call that costs money or has effects."""

from collections.abc import Callable
from contextlib import nullcontext, suppress
from dataclasses import replace

from evals.core import (
    OVER_LIMIT,
    Backend,
    Deferred,
    Halt,
    JsonObject,
    Reply,
    Request,
    SampleError,
    Tariff,
    is_under_test,
    total,
)
from evals.engine.replay import SEEDS
from evals.engine.run_state import RunState
from evals.engine.scope import current_scope, entering
from evals.engine.trial import Call, Trial, Waiting
from evals.store.events import Line
from evals.store.masking import lost_secret
from evals.util import jsonio, redaction

#: The kinds of request that ask no model, and the type of the event that each is logged as.
_OWN_EVENTS = {"tool": "tool_call", "program": "program"}
_SEEDS_PER_VOTE = 10_000


def perform(
    request: Request,
    backend: Backend,
    tariff: Tariff | None,
    run: RunState,
    trial: Trial,
    outer: Call | None,
) -> Reply:
    """The reply from a log, from the cache or, within the budget, from the back end.

    It is in the log before it is returned. Without a `tariff`, the call is free. `outer` is the
    call of a user's code that makes this one.
    """
    if run.options.part.stage == "validate":
        raise Halt("validated")
    if run.guards.preview:
        return run.guards.preview(request, backend, tariff, trial)
    trial.log.start()
    call = Call(request, trial, outer)
    try:
        reply = _replayed(call, backend, run) or _fresh(call, backend, tariff, run)
    except (Exception, Halt) as error:
        if isinstance(error, Halt) and not isinstance(error, Deferred):
            run.halt(str(error))
        elif isinstance(error, SampleError):
            error.args = (redaction.scrub(str(error)),)
        trial.failures[call.id] = error
        for enclosing in call.outer:
            enclosing.failed.append(call.id)
        raise
    trial.failures.pop(call.id, None)
    trial.truncated |= reply.was_cut
    if reply.over_limit:
        trial.run_into(reply.over_limit, outer)
    for enclosing in call.outer:
        enclosing.inner.append(call.id)
        enclosing.truncated |= reply.was_cut
    if outer := call.outer[-1] if call.outer else None:
        outer.inner_costs.append(reply.cost_usd)
    elif trial.heard is not None and is_under_test(request.role):
        trial.heard.append(reply)
    return reply


def _replayed(call: Call, backend: Backend, run: RunState) -> Reply | None:
    saved, request = run.guards.saved_replies, call.request
    # Replay skips a solver's code, and so what it remembers; a sample that goes on needs that.
    # Between batches it must be skipped all the same, or each round would pay for it again.
    if backend.has_memory and not (call.trial.finished or saved or run.rounds.queues):
        return None
    if backend.is_application and call.trial.is_restarted:
        return None
    overlooked = saved.overlooked if saved else set()
    own = _usable(call, run, lambda: run.guards.replay.take(call, overlooked))
    other = _usable(call, run, lambda: saved.take(call)) if saved else None
    if not (line := own or other):
        if saved and is_under_test(request.role) and not saved.predates(request.kind):
            raise SampleError("no_saved_reply", "The saved run has no reply to this request.")
        return None
    if backend.has_memory and line["type"] == "completion" and line.get("inner"):
        return None  # It pays only through its models, which are replayed as it runs again.
    if backend.has_memory and not (call.trial.finished or saved):
        call.trial.unremembered.add((request.role, request.kind))
    if own:
        run.guards.replay.pass_over_inner(call.trial, own)
    else:
        _log(call, line["type"], line["data"] | {"source": "rescore"})
    return Reply.from_data(line["data"])


def _usable(call: Call, run: RunState, take: Callable[[], Line | None]) -> Line | None:
    """The next logged answer, with its secrets. If any is lost, it must be asked again."""
    is_final = call.trial.finished or (run.guards.saved_replies and is_under_test(call.id.role))
    while line := take():
        data, lost = call.trial.masker.restored(line, call.given)
        # A check refuses masked extra data only if it reads that.
        if not lost or (is_final and lost == {"extras"}):
            return line | {"data": data}
        if is_final:
            raise lost_secret()
    return None


def _fresh(call: Call, backend: Backend, tariff: Tariff | None, run: RunState) -> Reply:
    run.raise_if_halted()
    trial, cache = call.trial, run.guards.cache
    call.request = _with_its_own_seed(call)
    keys = _cache_keys(call) if cache and not trial.finished else []
    # A reply that a batch has been asked for is paid for, whatever the cache has got since.
    for key in () if _is_in_a_batch(call, backend) else keys:
        if cache and (data := cache.get(key, trial.masker, call.given)):
            trial.cache_keys.add((call.id.role, key))
            _log(call, "sampling", data | {"source": "cache"}, numbered=backend.has_memory)
            return Reply.from_data(data)
    if (call.request.role, call.request.kind) in trial.unremembered:
        raise SampleError(
            "lost_memory",
            f"The {call.request.role} remembers its earlier turns, which it cannot do while its "
            "sample waits for a batch. Run this eval without batches.",
        )
    reply, data = _from_batch(call, backend, tariff, run) or _live(call, backend, tariff, run)
    if cache and keys and OVER_LIMIT not in data:
        trial.cache_keys.add((call.id.role, keys[0]))
        cache.put(keys[0], data, trial.masker)
    return Reply.from_data(data, reply.original)


def _with_its_own_seed(call: Call) -> Request:
    """Under one seed, each repeat and each vote would be the same draw."""
    request, step = call.request, call.trial.key.repeat + _SEEDS_PER_VOTE * call.nth
    if not (step and is_under_test(request.role)):
        return request
    # To llama.cpp, a negative seed means a random one.
    own = {
        k: v + step for k, v in request.params.items() if k in SEEDS and type(v) is int and v >= 0
    }
    return replace(request, params={**request.params, **own}) if own else request


def _live(
    call: Call, backend: Backend, tariff: Tariff | None, run: RunState
) -> tuple[Reply, JsonObject]:
    if call.trial.waiting:  # The eval has gone on without a reply that it waits for.
        raise Deferred
    budget = None if call.trial.finished else run.guards.budget
    with budget.reserving(call, tariff) if budget and tariff else nullcontext():
        run.raise_if_halted()
        reply = _sent(call, backend, tariff, run)
        return reply, _settle(call, reply, backend, tariff, run)


def _is_in_a_batch(call: Call, backend: Backend) -> bool:
    batches = backend.batches
    return bool(batches and (batches.has_answer(call.ticket) or batches.is_waiting(call.ticket)))


def _from_batch(
    call: Call, backend: Backend, tariff: Tariff | None, run: RunState
) -> tuple[Reply, JsonObject] | None:
    """None if it is to be sent live. Raises Deferred if its reply is still to come."""
    if not (batches := backend.batches):
        return None
    ticket = call.ticket
    call.trial.masker.learn(call.given)  # The batch's results may repeat a secret of the prompt.
    while True:
        call.request = replace(call.request, ticket=ticket, charges=[])
        if batches.has_answer(ticket):
            try:
                with suppress(Deferred):  # Its line failed, and it gets another attempt.
                    reply = _sent(call, backend, tariff, run)
                    return reply, _settle(call, reply, backend, tariff, run)
                continue
            finally:
                if run.guards.budget:
                    run.guards.budget.release(ticket)
        if not (batches.takes_requests or batches.is_waiting(ticket)):
            return None
        waiting = Waiting(call.request, batches, tariff, backend)
        if call.trial.waiting is not None:
            call.trial.waiting.append(waiting)
            raise Deferred
        run.rounds.add(waiting)
        run.rounds.wait()


def _cache_keys(call: Call) -> list[str]:
    """The first is its own. Format 1 numbered a prompt's calls together, whatever the params."""
    request, trial = call.request, call.trial
    if request.cache_scope is None:
        return []
    asked = [*request.cache_scope, request.prompt, request.params]
    numbers = dict.fromkeys([call.nth, call.nth_of_prompt])
    keys = (jsonio.digest([asked, trial.key.repeat, nth], 64) for nth in numbers)
    return [key for key in keys if (request.role, key) not in trial.cache_keys]


def _sent(call: Call, backend: Backend, tariff: Tariff | None, run: RunState) -> Reply:
    try:
        with entering(current_scope()._replace(run=run, trial=call.trial, call=call)):
            return backend.send(call.request)
    finally:
        for event_type, data in call.request.charges:
            priced = _priced(data, tariff, run) if event_type != "abandoned_attempt" else data
            _log(call, event_type, priced, replayable=False)


def _settle(
    call: Call, reply: Reply, backend: Backend, tariff: Tariff | None, run: RunState
) -> JsonObject:
    """Price and log a live reply, and return the data that the log holds."""
    request, failures, budget = call.request, call.trial.failures, run.guards.budget
    # An answer that hides a failed request must not be replayed, or a resume would score it.
    failure = next((failures[inner] for inner in call.failed if inner in failures), None)
    data = {"prompt": request.prompt, "params": request.params, **reply.to_data()}
    data["params"] = redaction.conceal_params(data["params"])
    data |= {"finish_reason": "length"} if call.truncated else {}
    data |= {OVER_LIMIT: call.over_limit} if call.over_limit else {}
    data |= {"inner_cost_usd": total(call.inner_costs)} if call.inner_costs else {}
    if request.kind in _OWN_EVENTS:
        event_type, data = _OWN_EVENTS[request.kind], reply.details
    elif backend.is_application and "cost_usd" in data:
        event_type = "sampling"
    elif (call.inner or call.failed or backend.pays_through_models) and not reply.usage:
        event_type = "completion"  # Code that only asks models is paid for through them.
    else:
        event_type, data = "sampling", _priced(data, tariff, run)
    if backend.is_application:  # Unlike a model, it may know a secret that it was not told.
        call.trial.masker.learn([reply.texts, reply.tool_calls])
    is_numbered = backend.has_memory or backend.is_application  # A resume may restart it.
    if event_type != "completion" or not (failure or call.trial.finished):
        _log(call, event_type, data, numbered=is_numbered, replayable=not failure)
    if failure:
        raise failure
    is_metered = event_type == "sampling" and tariff and tariff.is_metered and not reply.over_limit
    if budget and tariff and is_metered and (lack := budget.lacks(data)):
        cure = " Have it return cost_usd, or usage with prices; prices of 0 say that it is free."
        cure *= backend.is_application
        run.halt(f"{tariff.label} {lack}, so the budget cannot be kept.{cure}")
    return data


def _priced(data: JsonObject, tariff: Tariff | None, run: RunState) -> JsonObject:
    """Nothing that goes wrong here may keep what was paid for out of the log."""
    try:
        return data | {"cost_usd": tariff.cost(data) if tariff else 0.0}
    except Exception as error:
        run.warn(f"A reply could not be priced: {type(error).__name__}: {error}", "pricing")
        return data | {"cost_usd": None}


def _log(
    call: Call, type: str, data: JsonObject, *, numbered: bool = False, replayable: bool = True
) -> None:
    # A resume asks a solver again, and by its number the later answer replaces the earlier.
    event: Line = {"type": type, "data": data | {"nth": call.nth} if numbered else data}
    names = {field: name for field, name in call.id._asdict().items() if name}
    event |= names if replayable else {"role": call.id.role, "call": ""}
    call.trial.offsets.append(
        call.trial.commit([event | {"inner": call.inner} if call.inner else event])
    )
