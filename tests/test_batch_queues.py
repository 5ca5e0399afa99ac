"""A provider's full queue, and where Azure differs from OpenAI."""

import json

import pytest

from tests.support.batching import Provider
from tests.support.server import DROP, Response, failure

BATCH = "model.batch=true"
FULL = "token_limit_exceeded"
AT_OPENAI = (
    "Enqueued token limit reached for m in organization org-1. Limit: {} enqueued tokens. Please "
    "try again once some in_progress batches have been completed."
)
AT_AZURE = "The number of enqueued tokens has surpassed the configured limit of {} for 'm'."


@pytest.fixture
def provider(server):
    server.respond = made = Provider()
    return made


def is_creation(request):
    return request.path == "/v1/batches" and bool(request.body)


def full(message, above=0):
    def ending(batch, lines):
        if len(lines) <= above:
            return "completed", lines
        batch["errors"] = {"data": [{"code": FULL, "message": message}]}
        return "failed", []

    return ending


@pytest.mark.slow
@pytest.mark.parametrize("message", [AT_OPENAI.format("2,000,000"), "It names no limit."])
def test_a_queue_that_others_have_filled_is_waited_for(evals, provider, message):
    provider.batches["other"] = {"id": "other", "status": "in_progress"}
    provider.endings = [full(message)] * 2
    provider._list = lambda after: Response({"data": list(provider.batches.values())})
    done = evals(f"{evals.samples(40)} {BATCH} model.max_attempts=1")
    assert "waiting for room" in done.err
    assert (provider.sizes, done.run.metrics["accuracy"]) == ([40] * 3, 1)


def test_a_batch_that_alone_passes_the_limit_is_cut_to_fit(evals, provider):
    """A request is taken to have 7 tokens."""
    provider.endings = [full(AT_OPENAI.format(200), above=25)] * 9
    assert evals(f"{evals.samples(40)} {BATCH}").run.metrics["accuracy"] == 1
    assert provider.sizes == [40, 25, 15]


@pytest.mark.slow
def test_batches_shrink_while_the_queue_is_empty_and_then_grow_again(evals, provider):
    provider.endings = [full(AT_AZURE.format("1K"))] * 2
    assert evals(f"{evals.samples(80)} {BATCH}").run.metrics["accuracy"] == 1
    assert provider.sizes == [80, 40, 20, 60]


def test_one_request_that_passes_the_limit_stops_the_run(evals, provider):
    provider.endings = [full(AT_OPENAI.format(3))] * 2
    assert "Limit: 3 enqueued" in evals(f"{evals.samples(4)} {BATCH}", code=1).err
    assert provider.sizes == [4, 1]


@pytest.mark.slow
@pytest.mark.parametrize(
    "refusal", [failure(400, FULL, AT_AZURE.format("50000K")), failure(429)], ids=["400", "429"]
)
def test_a_full_queue_may_refuse_the_creation_itself(evals, server, provider, refusal):
    refusals = [refusal] * 2
    provider.batches["other"] = {"id": "other", "status": "in_progress"}
    server.respond = lambda r: refusals.pop() if refusals and is_creation(r) else provider(r)
    done = evals(f"{evals.samples(8)} {BATCH} model.max_attempts=1")
    assert (provider.sizes, done.run.report["warnings"]) == ([8], [])


@pytest.mark.parametrize("status", [400, 401])
def test_a_creation_that_is_refused_leaves_no_batch_to_warn_of(evals, server, provider, status):
    server.respond = lambda r: failure(status, "x", "Not today.") if is_creation(r) else provider(r)
    done = evals(f"{evals.samples(2)} {BATCH}", code=1)
    assert "Not today." in done.err and "still running" not in done.err
    assert not list(done.run.folder.glob("batches/*"))


def test_a_failed_batch_gives_its_reason_though_it_names_an_empty_file(evals, provider):
    def ending(batch, lines):
        batch["errors"] = {"data": [{"code": "empty_file", "message": "Not this file."}]}
        batch["output_file_id"] = provider._store(b"")
        return "failed", []

    provider.endings = [ending]
    assert "Not this file. (empty_file)" in evals(f"{evals.samples(2)} {BATCH}", code=1).err


def test_the_output_file_may_be_empty_if_every_request_failed(evals, provider):
    def ending(batch, lines):
        batch["output_file_id"] = provider._store(b"")
        return "completed", lines

    provider.endings, provider.respond = [ending], lambda r: failure(400, "content_filter")
    run = evals(f"{evals.samples(2)} {BATCH}", code=1).run
    assert list(run.outcomes.values()) == ["content_filter"] * 2


def test_an_input_file_expires_if_the_provider_takes_that(evals, server, provider):
    evals(line := f"{evals.samples(1)} {BATCH}")
    server.respond = lambda r: failure(400) if "expires_after" in str(r.body) else provider(r)
    evals(line)
    assert [form.get("expires_after[seconds]") for form in provider.forms] == [b"1209600", None]


@pytest.mark.slow
@pytest.mark.parametrize(("status", "code"), [("Completed", 0), ("Canceled", 1)])
def test_statuses_may_have_capitals_and_times_may_be_text(evals, server, provider, status, code):
    def respond(request):
        if "/batches" not in request.path:
            return provider(request)
        text = json.dumps(provider(request).body).replace('"completed",', f'"{status}",')
        for batch in provider.batches.values():
            batch["created_at"] = "2100-07-19T17:13:57.2491382+00:00"
        return DROP if is_creation(request) else Response(text.encode())

    server.respond = respond
    provider.endings = [lambda batch, lines: ("completed", lines[code:])]
    done = evals(f"{evals.samples(3)} {BATCH}", code)
    assert (provider.sizes, len(done.run.outcomes)) == ([3], 3 - code)
