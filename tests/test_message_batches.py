"""Anthropic's Message Batches, which have no metadata to find one by."""

import email
import json
import random
import signal
import threading

import anthropic
import openai
import pytest

from evals.models.batches import service
from tests.support.batching import Provider
from tests.support.message_batches import ROUTE, MessageBatches, is_creation
from tests.support.messages import error
from tests.support.server import DROP, Response, echo
from tests.support.workspace import KEY
from tests.test_resume import essence, half_right

#: A live reply costs two cents.
LIVE = "model.api=messages model.prices.input=1000 model.prices.output=5000"
BATCH = f"{LIVE} model.batch=true"
# Naming its receiver imports this, which shortens the pauses that a fault causes.
HASTY = """
from evals.models.apis import sender
from evals.models.batches import service

sender._LONGEST_BACKOFF, service._SECONDS_TO_SHOW = 0.01, 0.1

class Receiver:
    batch_size = 1000

    def send(self, spec, events):
        pass
"""


@pytest.fixture
def provider(server):
    server.respond = made = MessageBatches()
    return made


def aged(run):
    """A resume then need not wait for a batch to show in the list."""
    for path in run.folder.glob("batches/*.json"):
        record = json.loads(path.read_text())
        path.write_text(json.dumps(record | {"written_at": record["written_at"] - 900}))
    return run


def twin_of(requests):
    """What another run with the same tickets sends. Every reply to it is wrong for this one."""
    wrong = {"messages": [{"role": "user", "content": "Say foreign"}]}
    return [
        {"custom_id": "f" * 24 + each["custom_id"][24:], "params": each["params"] | wrong}
        for each in requests
    ]


def killed_while_creating(evals, server, provider, is_served):
    """Other runs make batches of the same size just before and just after."""
    reached = threading.Event()

    def respond(request):
        if not is_creation(request):
            return provider(request)
        provider.create(twin_of(request.body["requests"]))
        if is_served:
            provider(request)
        provider.create(twin_of(request.body["requests"]))
        reached.set()
        return server.hang()

    server.respond = respond
    command = evals.start(f"{evals.samples(5)} {BATCH}")
    assert reached.wait(60)
    server.respond = provider
    return aged(command.signal(signal.SIGKILL).wait(-9).run)


def test_a_batch_gives_a_live_runs_results_at_half_its_price(evals, other_server, provider):
    provider.results_host = other_server.address
    live, run = (evals(f"{evals.samples(6)} {way}").run for way in (LIVE, BATCH))
    assert (run.outcomes, run.report["cost_usd"]) == (live.outcomes, live.report["cost_usd"] / 2)
    (sent,) = provider.sent.values()
    assert sorted((each["params"] for each in sent), key=json.dumps) == sorted(
        (request.body for request in provider.live), key=json.dumps
    )
    assert not other_server.requests and not (run.folder / "batches").exists()


def test_requests_that_errored_or_expired_are_handled_like_live_failures(evals, provider):
    def respond(request):
        if "w0" in request.text:
            return error(400, words="prompt is too long: 9 tokens > 8 maximum")
        return error(529, "overloaded_error") if not request.seen else echo(request)

    provider.respond, provider.expires_after = respond, [0]
    run = evals(f"{evals.samples(3)} {BATCH}", code=1).run
    assert list(run.outcomes.values()) == ["context_length", {"accuracy": 1}, {"accuracy": 1}]
    assert (provider.sizes, run.report["cost_usd"]) == ([3, 3, 2], 0.02)


def test_spent_credit_in_the_results_stops_the_run(evals, provider):
    provider.respond = lambda request: error(402, "billing_error")
    assert "quota or credit" in evals(f"{evals.samples(3)} {BATCH}", code=1).err
    assert provider.sizes == [3]


@pytest.mark.in_process
def test_a_batch_keeps_to_the_limits_on_requests_and_size(evals, provider, monkeypatch):
    for name, most in ("_MOST_LINES", 2), ("_MOST_BYTES", 300):
        monkeypatch.setattr(f"evals.models.batches.queue.{name}", most)
        assert evals(f"{evals.samples(3)} {BATCH}").run.metrics["accuracy"] == 1
    assert provider.sizes == [2, 1, 1, 1, 1]


@pytest.mark.slow
def test_a_batch_is_cancelled_with_the_models_headers(evals, server, provider):
    provider.holds = True
    command = evals.start(f"{evals.samples(5)} {BATCH} +model.headers.anthropic-workspace-id=w")
    command.wait_until_it_says("is in_progress, at 0 of 5")
    assert "being cancelled" in evals(["cancel", *evals.outputs()]).out
    done = command.wait(1)
    assert "was cancelled" in done.err and len(done.run.outcomes) == 2
    evals(f"resume={done.run} model.batch=false")
    assert done.run.report["cost_usd"] == pytest.approx(2 * 0.01 + 3 * 0.02)
    assert {request.headers["anthropic-workspace-id"] for request in server.requests} == {"w"}


@pytest.mark.slow
@pytest.mark.parametrize("is_served", [True, False], ids=["created", "never created"])
def test_a_lost_batch_is_told_from_others_by_its_results(evals, server, provider, is_served):
    provider.holds = True
    run = killed_while_creating(evals, server, provider, is_served)
    assert "is not cancelled" in evals(f"cancel {run}").out
    command = evals.start(f"resume={run}")
    command.wait_until_it_says("may be this run's")
    assert len(provider.sizes) == 2 + is_served
    provider.holds = False
    command.wait()
    assert run.metrics["accuracy"] == 1 and provider.counts.pop("Say foreign")
    assert list(provider.counts.values()) == [1] * 5
    assert not any(request.path.endswith("cancel") for request in server.requests)


@pytest.mark.in_process
@pytest.mark.parametrize("is_served", [True, False], ids=["lost", "failed"])
def test_an_earlier_batch_is_not_waited_for(evals, server, provider, monkeypatch, is_served):
    def respond(request):
        if not is_creation(request) or sum(map(is_creation, server.requests)) > 1:
            return provider(request)
        return provider(request) and DROP if is_served else error(500, "api_error")

    monkeypatch.setattr(service, "_SECONDS_TO_SHOW", 0)
    earlier = provider.create([{"custom_id": name, "params": {}} for name in "abc"])
    provider._end = lambda name, *how, end=provider._end: name == earlier["id"] or end(name, *how)
    server.respond = respond
    assert evals(f"{evals.samples(3)} {BATCH}").run.metrics["accuracy"] == 1
    assert provider.sizes == [3, 3]


@pytest.mark.slow
@pytest.mark.in_process
def test_faults_do_not_prolong_the_search_for_a_batch(evals, server, provider, monkeypatch):
    """Every other call fails, so no search could go on for a second without a fault."""
    monkeypatch.setattr(service, "_SECONDS_TO_SHOW", 0.5)

    def respond(request):
        is_retry = is_creation(request) and len(server.requests) > 2
        return provider(request) if len(server.requests) % 2 or is_retry or provider.sent else DROP

    server.respond = respond
    assert evals(f"{evals.samples(3)} {BATCH}").run.metrics["accuracy"] == 1
    assert provider.sizes == [3]


def test_the_results_of_another_batch_are_never_scored(evals, server, provider):
    def respond(request):
        if request.path.endswith("results"):
            (own,) = provider.results.values()
            foreign = (line | {"custom_id": "f" + line["custom_id"]} for line in own)
            return Response("\n".join(map(json.dumps, foreign)).encode())
        return provider(request)

    server.respond = respond
    done = evals(f"{evals.samples(2)} {BATCH} model.max_attempts=1", code=1)
    assert "another batch" in done.err and not done.run.outcomes


@pytest.mark.slow
def test_kills_and_faults_at_random_change_no_result_and_pay_for_nothing_twice(evals, server):
    """Of the requests in batches and of the calls about batches, 30% fail."""
    rng, answered, reached, target = random.Random(1), [], threading.Event(), 0

    def answer(request):
        if request.seen < 8 and random.Random(f"{request.text} {request.seen}").random() < 0.3:
            return error(*rng.choice([(500, "api_error"), (529, "overloaded_error")]))
        answered.append(request.text)
        return half_right(request)

    def respond(request):
        if is_creation(request):
            provider.create(twin_of(request.body["requests"]))
        is_killed = len(server.requests) == target
        if not is_killed and rng.random() >= 0.3:
            return provider(request)
        if rng.random() < 0.5:  # It takes effect, and only its reply is lost.
            provider(request)
        if is_killed:
            reached.set()
            return server.hang()
        return rng.choice([error(500, "api_error"), DROP, Response(b"<html>")])

    server.respond = MessageBatches(half_right)
    evals.write("hasty.py", HASTY)
    line = f"{evals.samples(300)} {BATCH} model.max_attempts=30 recorder.class=hasty:Receiver"
    clean, run = evals(line).run, None
    provider, server.respond = MessageBatches(answer), respond
    for _ in range(20):
        target = len(server.requests) + rng.randint(1, 5)
        command = evals.start(f"resume={run}" if run else line)
        assert reached.wait(60)
        reached.clear()
        done = command.signal(signal.SIGKILL).wait(-9)
        run = run or done.run
    evals(f"resume={run}")
    assert essence(run) == essence(clean)
    assert len([text for text in answered if text != "Say foreign"]) == 300


def on_the_wire(request):
    """Without what names the client, and with a form's fields in place of its bytes."""
    own = "x-stainless", "user-agent", "accept", "connection", "content-length"
    headers = {k: v for k, v in request.headers.items() if not k.startswith(own)}
    body, kind = request.body, headers.pop("content-type", "")
    if isinstance(body, bytes):
        parts = email.message_from_bytes(f"content-type: {kind}\n\n".encode() + body).get_payload()
        body = {part["content-disposition"]: part.get_payload(decode=True) for part in parts}
    return request.path, headers, body and (kind.partition(";")[0], body)


def ours_after_a_lost_id_and_a_cancel(evals, server, provider, more):
    """Each route that we use, as it was first asked."""
    provider.holds, lost = True, [DROP] if isinstance(provider, Provider) else []
    server.respond = lambda r: (
        provider(r) and lost.pop() if lost and "endpoint" in str(r.body) else provider(r)
    )
    command = evals.start(f"{evals.samples([{'input': 'Grüße', 'ideal': 'x'}] * 2)} {more}")
    command.wait_until_it_says("is in_progress")
    evals(["cancel", *evals.outputs()])
    command.wait(None)
    ours = {request.path: request for request in reversed(server.requests)}
    server.forget()
    return ours


@pytest.mark.slow
def test_our_requests_are_what_anthropics_package_sends(evals, server, provider, monkeypatch):
    ours = ours_after_a_lost_id_and_a_cancel(evals, server, provider, BATCH)
    (name,) = provider.batches
    provider.batches[name]["results_url"] = f"{server.address}{ROUTE}/{name}/results"
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.delenv("ANTHROPIC_API_KEY", raising=False)
    version = {"anthropic-version": "2023-06-01"}
    with anthropic.Anthropic(
        base_url=server.address, auth_token=KEY, default_headers=version
    ) as sdk:
        batches = sdk.messages.batches
        batches.list(limit=1)
        batches.create(**ours[ROUTE].body)
        assert len(list(batches.results(name))) == 2
        batches.cancel(name)
    assert {r.path: on_the_wire(r) for r in server.requests} == {
        path: on_the_wire(request) for path, request in ours.items()
    }


@pytest.mark.slow
def test_our_requests_are_what_openais_package_sends(evals, server, monkeypatch):
    provider = Provider()
    ours = ours_after_a_lost_id_and_a_cancel(evals, server, provider, "model.batch=true")
    asked, batch = ours["/v1/batches"].body, provider.batches["batch_1"]
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    with openai.OpenAI(base_url=server.url, api_key=KEY) as sdk:
        file = f"{asked['metadata']['evals_tag']}.jsonl", provider.files[asked["input_file_id"]]
        expiry = {"anchor": "created_at", "seconds": 14 * 86_400}
        sdk.files.create(file=file, purpose="batch", expires_after=expiry)
        sdk.files.content(batch["output_file_id"])
        sdk.batches.create(**asked)
        sdk.batches.list(limit=100)
        sdk.batches.retrieve("batch_1")
        sdk.batches.cancel("batch_1")
    assert {r.path: on_the_wire(r) for r in server.requests} == {
        path: on_the_wire(request) for path, request in ours.items()
    }


@pytest.mark.slow
@pytest.mark.parametrize("api", ["chat", "messages"])
def test_batches_load_neither_package(evals, server, api):
    server.respond = MessageBatches() if api == "messages" else Provider()
    script = "import sys, evals\nevals.run(sys.argv[1]).check()\n"
    script += "print({'openai', 'anthropic'} & sys.modules.keys())"
    line = f"{evals.samples(1)} model.api={api} model.batch=true"
    assert evals.python("-c", script, line).stdout == "set()\n"
