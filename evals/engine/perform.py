"""The one way to make a call that costs money or has effects."""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from evals.core import (
    OVER_LIMIT,
    Backend,
    BatchedBackend,
    Halt,
    JsonObject,
    Reply,
    Request,
    Restart,
    SampleError,
    Tariff,
    is_in_episode,
    is_under_test,
    total,
)
from evals.engine.replay import SEEDS
from evals.engine.rounds import Entry
from evals.engine.run_state import RunState
from evals.engine.scope import at_work, current_scope, reset_scope, set_scope
from evals.engine.trial import Call
from evals.store.events import Line
from evals.store.masking import lost_secret
from evals.store.prompts import CONTINUES
from evals.util import jsonio, redaction
from evals.util.event_loop import in_thread, in_thread_if_long

#: The types of the events that hold what was said to a model or to a user's code, and its answer.
_EXCHANGES = ("sampling", "completion")
#: How the kinds of request start that go to code, which may itself wait for a model.
_TO_CODE = ("function", "solver.")
_SEEDS_PER_VOTE, _SEEDS_PER_ROUND = 10_000, 1_000_000


async def perform(request: Request, backend: Backend, tariff: Tariff | None) -> Reply:
    """The reply from a log, from the cache or, within the budget, from the back end.

    It is in the log before it is returned. Without a `tariff`, the call is free.
    """
    (run, trial), outer = at_work(), current_scope().call
    if run.options.part.stage == "validate":
        raise Halt("validated")
    if run.guards.preview:
        return run.guards.preview(request, backend, tariff, trial)
    trial.log.start()
    call, started = Call(request, trial, outer), time.monotonic()
    try:
        reply = await _replayed(call, run) or await _fresh(call, backend, tariff, run)
    except (Exception, Halt) as error:
        if isinstance(error, Halt):
            run.halt(error)
        elif isinstance(error, SampleError):
            error.args = (redaction.scrub(str(error)),)
        trial.failures[call.id] = error
        for enclosing in call.outer:
            enclosing.failed.append(call.id)
        raise
    trial.failures.pop(call.id, None)
    trial.truncated |= reply.was_cut and request.role != "user"  # A user is asked again.
    if reply.over_limit:
        trial.run_into(reply.over_limit, outer)
    for enclosing in call.outer:
        enclosing.inner.append(call.id)
        enclosing.truncated |= reply.was_cut
    if call.outer:
        call.outer[-1].inner_costs.append(reply.cost_usd)
        call.outer[-1].inner_times.append((time.monotonic() - started, reply.seconds))
    elif trial.replies is not None and is_under_test(request.role):
        trial.replies.append(reply)
    return reply


async def _replayed(call: Call, run: RunState) -> Reply | None:
    """A replay skips its answerer, and so whatever state that would have kept.

    That is safe if the log has the whole episode. If it has not, `_fresh` starts the sample again,
    and such calls are then made anew.
    """
    saved, request, trial = run.guards.saved_replies, call.request, call.trial
    if not saved and trial.key not in run.guards.replay.offsets:
        return None
    overlooked = saved.overlooked if saved else set()
    own = _usable(call, run, lambda: run.guards.replay.take(call, overlooked))
    other = _usable(call, run, lambda: saved.take(call)) if saved else None
    if not (line := own or other):
        if saved and is_in_episode(request.role) and not saved.predates(request.kind):
            raise SampleError("no_saved_reply", "The saved run has no reply to this request.")
        return None
    inner, goes_on = line.get("inner", ()), not (trial.finished or saved)
    if request.kind.startswith("solver.") and line["type"] == "completion" and inner:
        call.logged = None if goes_on else line["data"]
        return None  # It pays only through its models, which are replayed as it runs again.
    if goes_on and (request.is_stateful or _kept_state(inner)):
        if not trial.can_restart:
            return None
        trial.behind |= {request.role}
    data = line["data"] | {"prompt": request.prompt} if CONTINUES in line else line["data"]
    if own:
        run.guards.replay.pass_over_inner(trial, own)
    else:
        await _log(call, line["type"], data | {"source": "rescore"})
    return Reply.from_data(data)


def _kept_state(inner: Iterable[Sequence[str | None]]) -> bool:
    """True if a tool or a solver is among the calls that an answer was made from."""
    return any(str(call).startswith(("tool:", "solver.")) for _, call, *_ in inner)


def _usable(call: Call, run: RunState, take: Callable[[], Line | None]) -> Line | None:
    """The next logged answer, with its secrets. If any is lost, it must be asked again."""
    is_final = call.trial.finished or (run.guards.saved_replies and is_in_episode(call.id.role))
    while line := take():
        data, lost = call.trial.masker.restored(line, call.given)
        # A check refuses masked extra data only if it reads that.
        if not lost or (is_final and lost == {"extras"}):
            return line | {"data": data}
        if is_final:
            raise lost_secret()
    return None


async def _fresh(call: Call, backend: Backend, tariff: Tariff | None, run: RunState) -> Reply:
    run.raise_if_halted()
    trial, cache = call.trial, run.guards.cache
    if call.request.role in trial.behind:
        raise Restart("resumed", "Its conversation was interrupted.", 2)
    if call.request.is_stateful:  # Its answerer is up to date, and a replay would leave it behind.
        trial.can_restart = False
    call.request = _with_its_own_seed(call, run)
    batched = backend if isinstance(backend, BatchedBackend) else None
    if batched:
        await batched.batches.load()
    keys = _cache_keys(call) if cache and not trial.finished else []
    # A reply that a batch has been asked for is paid for, whatever the cache has got since.
    for key in () if batched and batched.batches.holds(call.ticket) else keys:
        if cache and (data := await in_thread(cache.get, key, trial.masker, call.given)):
            trial.cache_keys.add((call.id.role, key))
            data = {"prompt": call.request.prompt} | data
            await _log(call, "sampling", data | {"source": "cache"})
            return Reply.from_data(data)
    answered = batched and await _from_batch(call, batched, tariff, run)
    if not answered:
        if (budget := run.guards.budget) and tariff and not trial.finished:
            async with budget.reserving(call, tariff):
                answered = await _live(call, backend, tariff, run)
        else:
            answered = await _live(call, backend, tariff, run)
    reply, data = answered
    if cache and keys and OVER_LIMIT not in data:
        trial.cache_keys.add((call.id.role, keys[0]))
        # The key stands for the prompt, which would grow with each turn.
        kept = {k: v for k, v in data.items() if k != "prompt" or v is not call.request.prompt}
        await in_thread(cache.put, keys[0], kept, trial.masker)
    return Reply.from_data(data, reply.original)


def _with_its_own_seed(call: Call, run: RunState) -> Request:
    """Under one seed, each repeat, each vote and each round of draws would be the same."""
    request, step = call.request, call.trial.key.repeat + _SEEDS_PER_VOTE * call.nth
    step += _SEEDS_PER_ROUND * draw.round if (draw := run.options.draw) else 0
    if not (step and is_in_episode(request.role)):
        return request
    # To llama.cpp, a negative seed means a random one.
    own = {
        k: v + step for k, v in request.params.items() if k in SEEDS and type(v) is int and v >= 0
    }
    return replace(request, params={**request.params, **own}) if own else request


def _cache_keys(call: Call) -> list[str]:
    """The first is its own. Format 1 numbered a prompt's calls together, whatever the params."""
    request, trial = call.request, call.trial
    if request.cache_scope is None:
        return []
    asked = [*request.cache_scope, request.prompt, request.params]
    numbers = dict.fromkeys([call.nth, call.nth_of_prompt])
    keys = (jsonio.digest([asked, trial.key.repeat, nth], 64) for nth in numbers)
    return [key for key in keys if (request.role, key) not in trial.cache_keys]


async def _live(
    call: Call, backend: Backend, tariff: Tariff | None, run: RunState
) -> tuple[Reply, JsonObject]:
    run.raise_if_halted()
    if not call.request.kind.startswith(_TO_CODE):
        run.rounds.in_flight.add(call)
    token = set_scope(current_scope()._replace(call=call))
    try:
        reply = await backend.send(call.request)
    finally:
        run.rounds.in_flight.discard(call)
        reset_scope(token)
        await _log_charges(call, tariff, run)
    return reply, await _settle(call, reply, tariff, run)


async def _from_batch(
    call: Call, backend: BatchedBackend, tariff: Tariff | None, run: RunState
) -> tuple[Reply, JsonObject] | None:
    """None if it is to be sent live."""
    batches, ticket, budget = backend.batches, call.ticket, run.guards.budget
    # The batch's results may repeat a secret of the prompt.
    await in_thread_if_long(jsonio.size(call.given), call.trial.masker.learn, call.given)
    try:
        while batches.takes_requests or batches.holds(ticket):
            if not batches.has_answer(ticket):
                await run.rounds.take_part(Entry(call, backend, tariff))
                continue
            try:
                reply = backend.collect(call.request, ticket)
            finally:
                await _log_charges(call, tariff, run)
            if reply:
                return reply, await _settle(call, reply, tariff, run)
        return None
    finally:
        if budget:
            budget.release(ticket)


async def _log_charges(call: Call, tariff: Tariff | None, run: RunState) -> None:
    while call.request.charges:
        event_type, data = call.request.charges.pop(0)
        priced = _priced(data, tariff, run) if event_type != "abandoned_attempt" else data
        await _log(call, event_type, priced, replayable=False)


async def _settle(call: Call, reply: Reply, tariff: Tariff | None, run: RunState) -> JsonObject:
    """Price and log a live reply, and return the data that the log holds."""
    request, failures, budget = call.request, call.trial.failures, run.guards.budget
    event_type, is_application = reply.event_type, request.kind == "application"
    data = _exchange(call, reply) if event_type in _EXCHANGES else reply.details
    if event_type == "sampling" and not (is_application and "cost_usd" in data):
        data = _priced(data, tariff, run)
    if is_application:  # Unlike a model, it may know a secret that it was not told.
        said = [reply.texts, reply.tool_calls]
        await in_thread_if_long(jsonio.size(said), call.trial.masker.learn, said)
    # An answer that hides a failed request must not be replayed, or a resume would score it.
    failure = next((failures[inner] for inner in call.failed if inner in failures), None)
    if event_type != "completion" or not (failure or call.trial.finished):
        await _log(call, event_type, data, replayable=not failure)
    if failure:
        raise failure
    is_metered = event_type == "sampling" and tariff and tariff.is_metered and not reply.over_limit
    if budget and tariff and is_metered and (lack := budget.lacks(data)):
        cure = " Have it return cost_usd, or usage with prices; prices of 0 say that it is free."
        problem = f"{tariff.label} {lack}, so the budget cannot be kept."
        run.halt(problem + cure if is_application else problem)
    return data


def _exchange(call: Call, reply: Reply) -> JsonObject:
    data = {"prompt": call.request.prompt, "params": call.request.params, **reply.to_data()}
    data["params"] = redaction.conceal_params(data["params"])
    if call.truncated:
        data["finish_reason"] = "length"
    if call.over_limit:
        data[OVER_LIMIT] = call.over_limit
    if call.inner_costs:
        data["inner_cost_usd"] = total(call.inner_costs)
    return data


def _priced(data: JsonObject, tariff: Tariff | None, run: RunState) -> JsonObject:
    """Nothing that goes wrong here may keep what was paid for out of the log."""
    try:
        return data | {"cost_usd": tariff.cost(data) if tariff else 0.0}
    except Exception as error:
        run.warn(f"A reply could not be priced: {type(error).__name__}: {error}", "pricing")
        return data | {"cost_usd": None}


async def _log(call: Call, type: str, data: JsonObject, *, replayable: bool = True) -> None:
    role, name, params_hash, variant = call.id
    event: Line = {"type": type, "data": data, "role": role, "call": ""}
    if replayable:
        event["call"], event["params_hash"] = name, params_hash
        if variant:
            event["variant"] = variant
        # It may be made again, and the later then stands.
        if call.request.is_stateful or (call.inner and _kept_state(call.inner)):
            event["data"] = data | {"nth": call.nth}
    if call.inner:
        event["inner"] = call.inner
    call.trial.offsets.append(await call.trial.commit([event]))
