"""A failure is never scored as a wrong answer, and nothing that was paid for is lost."""

import gzip
import socket
import time

import pytest

from tests.support.server import DROP, USAGE, Response, echo, failure, reply
from tests.support.workspace import counted

pytestmark = pytest.mark.in_process

RIGHT = {"accuracy": 1.0}
PASSING_FAULTS = {
    "429": failure(429, "rate_limit_exceeded"),
    "408": failure(408),
    "409": failure(409),
    "500": failure(500),
    "502 as HTML": Response(b"<html>Bad gateway</html>", 502),
    "dropped": DROP,
    "half a body": Response(b'{"choi', headers={"content-length": 90, "connection": "close"}),
    "200 with an error": failure(200, message="Upstream failed."),
    "no choices": Response({"usage": None}),
    "empty choices": Response({"choices": []}),
    "null choices": Response({"choices": None}),
    "no message": Response({"choices": [{}]}),
    "a list": Response([1]),
    "HTML": Response(b"<html>Sign in</html>"),
    "blank": Response(b""),
    "not UTF-8": Response(b"\xff\xfe"),
    "too deep": Response(b"[" * 100_000),
    "finish_reason error": reply("w0.", "error"),
    "silence for an unknown reason": reply("", "network_error"),
    "an error in a choice": Response({"choices": [{"message": {"content": "w"}, "error": "Oh"}]}),
}


@pytest.mark.parametrize("fault", PASSING_FAULTS)
def test_a_passing_fault_is_tried_again(evals, server, fault):
    server.respond = lambda request: echo(request) if request.seen else PASSING_FAULTS[fault]
    run = evals(evals.samples(1)).run
    assert list(run.outcomes.values()) == [RIGHT]
    assert len(server.requests) == 2
    assert run.report["roles"]["model"]["retries"] == 1


@pytest.mark.parametrize(
    ("fault", "kind"),
    [("500", "server"), ("429", "rate_limit"), ("dropped", "connection"), ("HTML", "bad_reply")],
)
def test_a_lasting_fault_is_an_error_outside_the_metrics(evals, server, fault, kind):
    server.respond = lambda r: PASSING_FAULTS[fault] if "w0" in r.text else echo(r)
    done = evals(evals.samples(3) + " model.max_attempts=2 cache=true", code=1)
    report = done.run.report
    assert server.counts["Say w0."] == 2
    assert list(done.run.outcomes.values()) == [kind, RIGHT, RIGHT]
    assert (report["status"], report["metrics"]["accuracy"]) == ("incomplete", 1)
    assert report["samples"] == counted(planned=3, scored=2, errors=1)
    assert len(done.run.events("match")) == 2
    assert f"1 {kind}" in done.out
    assert f"resume=outputs/{done.run.folder.name}" in done.err
    server.respond = echo
    assert evals(evals.samples(3) + " cache=true").run.report["cache_hits"] == 2


def test_tolerated_errors_leave_a_run_complete_and_show_the_worst_case(evals, server):
    server.respond = lambda r: failure(400) if "w0" in r.text else echo(r)
    line = evals.samples(4)
    evals(f"{line} tolerate_errors=0.2", code=1)
    report = evals(f"{line} tolerate_errors=0.25").run.report
    assert (report["status"], report["worst_case"]) == ("complete", 0.75)
    assert "worst score" in evals(f"{line} tolerate_errors=0.25 min_score=0.9", code=3).err


@pytest.mark.parametrize("headers", [{"retry-after": "1.2"}, {"retry-after-ms": "1200"}])
@pytest.mark.slow
def test_retry_after_is_waited_for(evals, server, headers):
    times = []

    def respond(request):
        times.append(time.monotonic())
        return echo(request) if request.seen else failure(429, headers=headers)

    server.respond = respond
    evals(evals.samples(1))
    assert times[1] - times[0] >= 1.2


@pytest.mark.parametrize(
    ("response", "phrase"),
    [
        (failure(429, "insufficient_quota"), "quota or credit"),
        (failure(429, "billing_hard_limit_reached"), "quota or credit"),
        (failure(402), "quota or credit"),
        (failure(401), "refused the key in OPENAI_API_KEY"),
        (failure(403), "does not allow m"),
        (failure(404, "model_not_found"), "has no model m"),
        (failure(429, headers={"retry-after": "86400"}), "asks for a pause"),
    ],
)
def test_a_fault_of_the_whole_run_stops_it_resumably(evals, server, response, phrase):
    server.respond = lambda r: echo(r) if len(server.requests) <= 3 else response
    done = evals(evals.samples(50) + " concurrency=1", code=1)
    assert phrase in done.err
    server.requests[:] = [request for request in server.requests if request.body]
    assert len(server.requests) == 4
    assert done.run.report["samples"] == counted(planned=50, scored=3)
    server.respond = echo
    evals(f"resume={done.run}")
    assert (len(server.requests), done.run.report["samples"]["scored"]) == (51, 50)


@pytest.mark.slow
def test_a_closed_port_stops_the_run_and_the_server_may_move(evals, server):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"http://127.0.0.1:{unused.getsockname()[1]}/v1"
        done = evals(f"{evals.samples(50)} model.base_url={address}", code=1)
    assert f"Cannot connect to {address}" in done.err
    assert done.run.outcomes == {}
    evals(f"resume={done.run} model.base_url={server.url}")
    assert done.run.metrics["accuracy"] == 1


def test_a_redirect_is_not_followed_with_the_key(evals, server, other_server):
    server.answer(Response(b"", 307, {"location": f"{other_server.url}/chat/completions"}))
    evals(evals.samples(1), code=1)
    assert not other_server.requests


@pytest.mark.slow
def test_a_server_that_never_answers_is_asked_again(evals, server):
    server.respond = lambda request: echo(request) if request.seen else server.hang()
    run = evals(evals.samples(2) + " model.timeout=1").run
    assert list(run.outcomes.values()) == [RIGHT, RIGHT]
    server.respond = lambda request: server.hang()
    run = evals(evals.samples(1) + " model.timeout=0.2 model.max_attempts=1", code=1).run
    assert list(run.outcomes.values()) == ["timeout"]


@pytest.mark.parametrize(
    ("response", "kind"),
    [
        (failure(400, "context_length_exceeded"), "context_length"),
        (failure(400, 400, "the request exceeds the available context size"), "context_length"),
        (failure(400, "content_filter"), "content_filter"),
        (reply("w0. And", "content_filter"), "content_filter"),
        (failure(422), "bad_request"),
        (reply("x" * 33 * 2**20), "reply_too_large"),
        (
            Response(gzip.compress(b" " * 33 * 2**20, 1), headers={"Content-Encoding": "gzip"}),
            "reply_too_large",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_fault_of_one_sample_is_not_retried_and_stops_no_other(evals, server, response, kind):
    server.respond = lambda request: response if "w0" in request.text else echo(request)
    run = evals(evals.samples(3), code=1).run
    assert list(run.outcomes.values()) == [kind, RIGHT, RIGHT]
    assert len(server.requests) == 3


def test_a_run_whose_first_samples_all_fail_alike_stops_early(evals, server):
    server.answer(failure(400, message="Unknown field."))
    done = evals(evals.samples(300) + " concurrency=1", code=1)
    assert "The first 10 samples all failed in the same way" in done.err
    assert len(server.requests) == 10
    assert "accuracy" not in done.run.metrics


def test_one_bad_sample_and_its_repeats_stop_nothing(evals, server):
    server.respond = lambda r: failure(400) if r.text == server.requests[0].text else echo(r)
    run = evals(evals.samples(3) + " repeats=10 concurrency=1", code=1).run
    assert run.report["samples"]["scored"] == 20


def test_a_login_in_the_address_is_sent_in_place_of_the_key(evals, server):
    address = server.url.replace("//", "//me:a%40b@")
    evals([*evals.samples(1).split(), f"model.base_url='{address}'"])
    assert server.requests[0].headers["authorization"] == "Basic bWU6YUBi"


@pytest.mark.parametrize("reason", ["model_length", "MAX_TOKENS"])
def test_other_names_for_the_token_limit(evals, server, reason):
    server.answer(reply("", reason))
    assert evals(evals.samples(1)).run.report["samples"]["over_limit"] == 1


def like_a_reasoning_model(request):
    for name, code in ("max_tokens", "unsupported_parameter"), ("temperature", "unsupported_value"):
        if name in request.body:
            return failure(400, code, param=name)
    return echo(request)


def test_a_default_that_the_server_refuses_is_dropped_for_the_run(evals, server):
    server.respond = like_a_reasoning_model
    done = evals(evals.samples(5, "fuzzy_match") + " concurrency=1")
    assert len(server.requests) == 5 + 2
    assert [data["params"] for data in done.run.data("sampling")] == [
        {"max_completion_tokens": 100}
    ] * 5
    assert done.err.count("warning:") == 2


def test_requests_in_flight_together_all_recover_from_a_refused_default(evals, server):
    server.respond = like_a_reasoning_model
    assert evals(evals.samples(30, "fuzzy_match")).run.report["samples"]["scored"] == 30


@pytest.mark.parametrize("setting", ["model.params.temperature=0.5", "eval.args.max_tokens=9"])
def test_a_users_parameter_that_the_server_refuses_stops_the_run(evals, server, setting):
    server.respond = like_a_reasoning_model
    done = evals(f"{evals.samples(20)} {setting}", code=1)
    assert "as you set it" in done.err
    assert done.run.outcomes == {}


def thinks_until_the_limit(request):
    return reply(None, "length") if "max_tokens" in request.body else echo(request)


def test_a_default_token_limit_that_reasoning_uses_up_is_lifted(evals, server):
    server.respond = thinks_until_the_limit
    done = evals(evals.samples(3, "fuzzy_match") + " concurrency=1")
    assert (done.run.metrics["accuracy"], len(server.requests)) == (1, 4)
    assert done.err.count("warning:") == 1
    assert done.run.report["usage"]["total_tokens"] == 4 * USAGE["total_tokens"]


def test_a_users_token_limit_that_reasoning_uses_up_is_kept(evals, server):
    server.respond = thinks_until_the_limit
    done = evals(evals.samples(1) + " model.params.max_tokens=5")
    assert done.run.report["limits"] == {"model.params.max_tokens=5": 1}
    done = evals(evals.samples(100) + " model.params.max_tokens=5 concurrency=1", code=1)
    assert "Raise model.params.max_tokens" in done.run.report["stopped"]
    assert len(done.run.outcomes) == 10


@pytest.mark.parametrize(
    ("response", "sampled", "reasoning"),
    [
        (reply(""), "", None),
        (reply(None), "", None),
        (reply(None, refusal="I will not."), "I will not.", None),
        (reply("<think>w9.</think>\n\nw0."), "w0.", "w9."),
        (reply("Hmm, w9.\n</think> w0."), "w0.", "Hmm, w9."),
        (reply("\nw0.", reasoning="w9."), "w0.", "w9."),
        (reply("w0.", reasoning_content="w9."), "w0.", "w9."),
        (reply([{"type": "text", "text": "w0."}]), "w0.", None),
    ],
)
def test_the_answer_is_scored_and_the_reasoning_logged(evals, server, response, sampled, reasoning):
    server.answer(response)
    run = evals(evals.samples(1)).run
    (data,) = run.data("sampling")
    assert (data["sampled"], data.get("reasoning", [None])) == ([sampled], [reasoning])
    assert run.metrics["accuracy"] == (sampled == "w0.")


def test_a_cut_answer_is_scored_and_counted_but_cut_reasoning_is_wrong(evals, server):
    server.respond = lambda r: reply("w0. And" if "w0" in r.text else "<think>w1.", "length")
    run = evals(evals.samples(2)).run
    assert list(run.outcomes.values()) == [RIGHT, {"accuracy": 0}]
    assert run.report["samples"]["truncated"] == run.report["samples"]["over_limit"] == 1


def test_unknown_usage_is_null_and_nested_usage_is_summed(evals, server):
    line = evals.samples(2).replace("model=m", "model=gpt-4")
    server.respond = lambda request: reply(echo(request), usage=None)
    report = evals(line).run.report
    assert (set(report["usage"].values()), report["cost_usd"]) == ({None}, None)
    details = {"completion_tokens_details": {"reasoning_tokens": 1, "audio_tokens": None}}
    usage = USAGE | details | {"prompt_tokens_details": None}
    server.respond = lambda request: reply(echo(request), usage=usage)
    totals = {"prompt_tokens": 20, "completion_tokens": 4, "total_tokens": 24}
    assert evals(line).run.report["usage"] == totals | {"reasoning_tokens": 2}


def test_odd_characters_leave_the_log_valid_and_the_terminal_alone(evals, server):
    server.answer("\ud83d \0 \x1b[2J \u2028 [bold]x")
    run = evals(evals.samples(1)).run
    assert len((run.folder / "events.jsonl").read_text("utf-8").splitlines()) == len(run.log)
    assert run.data("sampling")[0]["sampled"] == ["\ufffd \0 \x1b[2J \u2028 [bold]x"]
    shown = evals(f"show {run}").out
    assert r"\x00 \x1b[2J" in shown
    assert "[bold]x" in shown
    assert "\x1b" not in shown


def test_the_model_that_the_server_reports_is_recorded_and_compared(evals, server):
    line = evals.samples(2)
    first = evals(line).run
    server.respond = lambda r: reply(echo(r), model=r.text[4:6], top={"system_fingerprint": "fp"})
    done = evals(line)
    assert "changed during the run: w0, w1" in done.err
    changes = evals(f"compare {first} {done.run} --json").json["changes"]
    assert changes == {"served model": ["served", "w0 (fp), w1 (fp)"]}
