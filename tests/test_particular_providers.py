"""What particular providers are reported to send."""

import json
import time

import pytest

from tests.support.server import USAGE, Response, calling, echo, failure, reply
from tests.support.streaming import chunk, streamed

pytestmark = pytest.mark.in_process

TOO_LONG = "The input token count (9) exceeds the maximum number of tokens allowed (8)."
TOGETHER = "Input validation error: `inputs` tokens + `max_new_tokens` must be <= 8193."
RAW = json.dumps({"error": {"message": "prompt is too long: 9 tokens > 8 maximum"}})


def gemini(status, message="No.", *details):
    return Response([{"error": {"code": status, "message": message, "details": details}}], status)


def each_of(evals, server, responses, more="", code=0):
    """Run a sample for each, which gets that response first and then a right reply."""
    right = reply("ok")
    right.headers["content-type"] = "application/json"
    server.respond = lambda request: right if request.seen else responses[request.text]
    line = evals.samples([{"input": name, "ideal": "ok"} for name in responses])
    done = evals(f"{line} {more}", code)
    return done, dict(zip(responses, done.run.outcomes.values(), strict=True))


def test_what_is_wrong_with_one_sample_is_its_error_and_is_not_retried(evals, server):
    cases = {
        "Gemini": (gemini(400, TOO_LONG), "context_length"),
        "Together 400": (failure(400, message=TOGETHER), "context_length"),
        "Together 403": (failure(403, message=TOGETHER), "context_length"),
        "OpenRouter 403": (
            failure(403, 403, metadata={"error_type": "content_policy_violation"}),
            "content_filter",
        ),
        "OpenRouter raw": (
            failure(400, 400, "Provider returned error", metadata={"raw": RAW}),
            "context_length",
        ),
        "OpenRouter 200": (failure(200, 400), "bad_request"),
        "OpenAI tokens": (
            failure(429, "rate_limit_exceeded", "Request too large for m on tokens per min"),
            "bad_request",
        ),
        "OpenAI prompt": (failure(400, "invalid_prompt"), "content_filter"),
        "OpenAI cyber": (failure(400, "cyber_policy"), "content_filter"),
        "a prompt that is quoted": (failure(400, input="What is billing?"), "bad_request"),
    }
    done, found = each_of(evals, server, {name: case[0] for name, case in cases.items()}, code=1)
    assert found == {name: case[1] for name, case in cases.items()}
    assert len(server.requests) == len(cases)
    assert any("returned error: prompt is too long" in e["message"] for e in done.run.data("error"))


@pytest.mark.parametrize(
    ("response", "phrase"),
    [
        (failure(400, message="You have reached your specified API usage limits."), "quota"),
        (failure(429, details={"error_code": "enforced_spend_limit_reached"}), "quota"),
        (
            gemini(429, "No.", {"violations": [{"quotaId": "GenerateRequestsPerDayPerModel"}]}),
            "quota",
        ),
        (Response(b"", 407), "wants a login"),
        (failure(400, "blocked_api_access"), "quota"),
        (Response({"error": "Your team has either used all available credits or"}, 403), "quota"),
        (Response({"error": "Incorrect API key provided."}, 400), "refused the key"),
    ],
    ids=["Anthropic 400", "Anthropic 429", "Gemini", "proxy", "Groq", "xAI 403", "xAI 400"],
)
def test_what_no_wait_would_mend_stops_the_run(evals, server, response, phrase):
    server.answer(response)
    assert phrase in evals(f"{evals.samples(3)} concurrency=1", code=1).err
    assert len(server.requests) == 1


@pytest.mark.slow
def test_a_pause_that_is_asked_for_in_other_ways_is_kept(evals, server):
    in_flight = {"limit_source": "openrouter_in_flight_budget"}
    responses = {
        "Gemini": gemini(
            429, "No.", {"violations": [{"quotaId": "PerMinute"}]}, {"retryDelay": "1s"}
        ),
        "OpenRouter": failure(402, 402, headers={"retry-after": 1}, metadata=in_flight),
    }
    times = {name: [] for name in responses}

    def respond(request):
        times[request.text].append(time.monotonic())
        return "ok" if request.seen else responses[request.text]

    server.respond = respond
    evals(evals.samples([{"input": name, "ideal": "ok"} for name in responses]))
    assert all(second - first >= 1 for first, second in times.values())


@pytest.mark.parametrize(
    ("param", "message"),
    [
        ("temperature", "`temperature` is deprecated for this model."),
        ("temperature", "temperature: Extra inputs are not permitted"),
        ("temperature", "`temperature` and `top_p` cannot both be specified for this model."),
        ("temperature", "`temperature` may only be set to 1 when thinking is enabled."),
        ("temperature", "top_p must be 1 when using greedy sampling."),
        ("temperature", "Model grok does not support parameter temperature."),
        ("temperature", {"detail": [{"type": "extra_forbidden", "loc": ["body", "temperature"]}]}),
        (
            "max_tokens",
            "Could not finish the message because max_tokens or model output limit was reached.",
        ),
    ],
)
def test_a_default_that_a_message_names_gives_way_and_the_users_own_does_not(
    evals, server, param, message
):
    refusal = failure(400, "invalid_request_error", message)
    server.respond = lambda request: refusal if param in request.body else echo(request)
    line = evals.samples(2, "fuzzy_match")
    assert evals(line).run.metrics["accuracy"] == 1
    done = evals(f"{line} model.params.{param}=1", code=int(param == "temperature"))
    assert f"model.params.{param}" in done.out + done.err


def test_a_preset_adds_to_the_table(evals, server):
    rule = {"status": [403], "message": "too wordy", "kind": "context_length"}
    evals.write("conf/provider/acme.yaml", {"base_url": server.url, "faults": [rule]})
    responses = {"a": failure(403, message="Too wordy!"), "b": "ok"}
    _, found = each_of(evals, server, responses, "--config-dir conf model=acme/m", code=1)
    assert found == {"a": "context_length", "b": {"accuracy": 1}}


def test_other_forms_of_reasoning_are_logged_and_not_scored(evals, server):
    parts = [{"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]}]
    responses = {
        "Gemma": "<thought>Hm.</thought>ok",
        "Mistral": reply([*parts, {"type": "text", "text": "ok"}]),
    }
    run = each_of(evals, server, responses)[0].run
    assert [(d["sampled"], d["reasoning"]) for d in run.data("sampling")] == [(["ok"], ["Hm."])] * 2


def test_reasoning_beside_a_tool_call_goes_back_as_it_came(evals, server):
    beside = {
        "reasoning_content": "Hm.",
        "reasoning_details": [{"type": "reasoning.encrypted", "data": "x"}],
    }
    calls = calling(("getcwd", {})).body["choices"][0]["message"]["tool_calls"]
    thought = {
        "type": "reasoning",
        "id": "r",
        "summary": [],
        "content": [{"type": "reasoning_text", "text": "Hm."}],
    }
    item = {"type": "function_call", "call_id": "c", "name": "getcwd", "arguments": "{}"}
    text = {"type": "message", "content": [{"text": "w0."}]}
    replies = [
        reply(None, tool_calls=calls, **beside),
        "w0.",
        *(Response({"output": o}) for o in ([thought, item], [text])),
    ]
    server.respond = lambda request: replies[len(server.requests) - 1]
    evals.write("kit.py", "def getcwd():\n    '''Where.'''\n    return 'here'")
    line = f"{evals.samples(1)} solver=tools solver.args.functions=[kit:getcwd]"
    evals(f"-m {line} model.api=chat,responses")
    said = {"role": "assistant", "content": None, "tool_calls": calls, **beside}
    assert server.requests[1].messages[-2] == said
    assert server.requests[3].body["input"][-3] == thought


def test_completions_always_get_a_limit(evals, server):
    server.answer(Response({"choices": [{"text": "", "finish_reason": "length"}]}))
    run = evals(f"{evals.samples(1)} model.api=completions").run
    assert [request.body["max_tokens"] for request in server.requests] == [1024, 8192]
    assert run.report["limits"] == {"model.params.max_tokens=8192": 1}


def test_a_prompt_that_was_cut_is_not_scored_and_a_limit_that_was_ignored_is_warned_of(
    evals, server
):
    line = evals.samples([{"input": "wordy " * 5000, "ideal": "x"}]) + " model.params.max_tokens=50"
    server.answer(reply("x", usage={"prompt_tokens": 4096, "completion_tokens": 900}))
    cut = evals(line, 1).run
    assert ([*cut.outcomes.values()], cut.report["usage"]["prompt_tokens"]) == (
        ["context_length"],
        4096,
    )
    server.answer(reply("x", usage={"prompt_tokens": 900, "completion_tokens": 900}))
    said = evals(line).err
    assert "OLLAMA_CONTEXT_LENGTH" in said and "wrote 900 tokens" in said
    server.answer(reply("x", usage={"prompt_tokens": 5007, "completion_tokens": 50}))
    assert "warning" not in evals(line).err


def test_more_completions_than_a_server_has_slots_are_asked_one_at_a_time(evals, server):
    refusal = failure(
        400, 400, "n_cmpl cannot be greater than the number of slots, please increase -np"
    )
    server.respond = lambda request: refusal if "n" in request.body else echo(request)
    assert evals(f"{evals.samples(1)} model.params.n=3").run.metrics["accuracy"] == 1
    assert [request.body.get("n") for request in server.requests] == [3, None, None, None]


def test_a_stop_that_ends_the_reasoning_is_an_error_that_names_it(evals, server):
    responses = {"field": reply("", reasoning_content="Hm"), "tag": reply("<think>Hm")}
    run = each_of(evals, server, responses, "model.params.stop=[x]", code=1)[0].run
    assert ["model.params.stop" in data["message"] for data in run.data("error")] == [True, True]
    assert run.report["usage"]["total_tokens"] == 2 * USAGE["total_tokens"]


@pytest.mark.parametrize(("more", "attempts"), [("", 2), ("model.max_attempts=3", 3)])
@pytest.mark.slow
def test_a_timeout_is_retried_once_and_its_cost_is_said_to_be_unknown(
    evals, server, more, attempts
):
    server.respond = lambda request: server.hang()
    done = evals(f"{evals.samples(1)} model.timeout=0.3 {more}", code=1)
    assert done.run.report["roles"]["model"]["attempts_of_unknown_cost"] == attempts
    assert f"{attempts} attempts of unknown cost" in done.out


@pytest.mark.slow
def test_prices_follow_what_the_reply_says(evals, server):
    def cost(model, response):
        server.answer(response)
        keys = {
            "AZURE_OPENAI_ENDPOINT": server.address,
            "AZURE_OPENAI_API_KEY": "k",
            "OPENROUTER_API_KEY": "k",
        }
        line = f"{evals.samples(1)} model={model} model.base_url={server.url} budget.usd=9"
        return evals(line, env=keys).run.report["cost_usd"]

    usual = cost("gpt-5", reply("x"))
    assert cost("gpt-5", reply("x", top={"service_tier": "flex"})) == pytest.approx(usual / 2)
    assert cost("azure/my-deployment", reply("x", model="gpt-4")) == pytest.approx(420e-6)
    assert cost("openrouter/a/b", reply("x", usage=USAGE | {"cost": 0.25})) == 0.25
    written = USAGE | {"prompt_tokens_details": {"cache_write_tokens": 10}}
    assert cost("claude-sonnet-4-5", reply("x", usage=written)) == pytest.approx((37.5 + 30) / 1e6)


def test_reasoning_that_shows_only_in_the_count_lifts_a_default_limit(evals, server):
    def cut(words):
        return reply(words, "length", {"prompt_tokens": 10, "completion_tokens": 100})

    server.respond = lambda request: cut("It is") if "max_tokens" in request.body else "w0."
    assert evals(evals.samples(1, "fuzzy_match")).run.metrics["accuracy"] == 1
    server.answer(cut("It is a long story. " * 20))
    assert evals(evals.samples(1, "fuzzy_match")).run.report["samples"]["truncated"] == 1
    assert len(server.requests) == 3


def test_ollamas_reasoning_goes_back_in_a_tool_loop(evals, server):
    evals.write("kit.py", "def now():\n    return 1\n")
    first = calling(("now", {}))
    first.body["choices"][0]["message"]["reasoning"] = "Hm."
    server.respond = lambda request: first if len(request.messages) == 1 else "w0."
    evals(f"{evals.samples(1)} solver=tools solver.args.functions=[kit:now]")
    assert server.requests[1].messages[1]["reasoning"] == "Hm."


def test_a_stream_that_groq_says_it_stopped_early_is_not_scored(evals, server):
    early = chunk("stop", content="o") | {"x_groq": {"error": "over_capacity"}}
    _, found = each_of(evals, server, {"a": streamed(early, "[DONE]")}, "model.stream=true")
    assert (found, len(server.requests)) == ({"a": {"accuracy": 1}}, 2)
