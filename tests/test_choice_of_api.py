"""Which of OpenAI's two APIs a request goes through, and what is said of a model that is gone."""

import json

import pytest
import yaml

from tests.support.batching import Provider
from tests.support.messages import THOUGHT, claude, error, message, use
from tests.support.responses import NO_TOOLS, openai
from tests.support.server import Response, calling, echo, failure, reply

pytestmark = pytest.mark.in_process

CHAT, RESPONSES = "api.openai.com/v1/chat/completions", "api.openai.com/v1/responses"
TOOLS = "solver=tools solver.args.functions=[kit:add]"


@pytest.fixture(autouse=True)
def kit(evals):
    evals.write("kit.py", "def add(a: int, b: int):\n    return a + b\n")


def adds(request):
    """Calls the tool once if it has one, and then repeats the first message."""
    said = request.body.get("input") or request.body["messages"]
    if "tools" in request.body and len(said) == 1:
        return calling(("add", {"a": 2, "b": 3}))
    return said[0]["content"].removeprefix("Say ")


def paths(server):
    return [request.path.removeprefix("/v1/") for request in server.requests]


@pytest.mark.parametrize(
    ("address", "api"),
    [
        ("https://api.openai.com/v1", "responses"),
        ("https://eu.api.openai.com/v1", "responses"),
        ("https://mine.openai.azure.com/openai/v1", "responses"),
        ("https://mine.cognitiveservices.azure.com/openai/v1", "responses"),
        ("https://mine.services.ai.azure.com/openai/v1", "responses"),
        ("https://api.openai.com.example/v1", "chat"),
        ("https://gateway.azure-api.net/openai/v1", "chat"),
        ("http://localhost:4000", "chat"),
    ],
)
def test_the_address_decides_the_default(evals, address, api):
    shown = evals(f"validate {evals.samples(1)} model.base_url={address}").out
    assert ('"input"' in shown, '"messages"' in shown) == (api == "responses", api == "chat")


@pytest.mark.parametrize(
    ("more", "url"),
    [
        ("", RESPONSES),
        ("model.params.n=1 model.params.presence_penalty=0", RESPONSES),
        ("model.params.seed=0", CHAT),
        ("model.params.stop=[x]", CHAT),
        ("model.params.logprobs=true", CHAT),
        ("eval.args.max_tokens=5", CHAT),
        ("eval.args.num_few_shot=1 eval.args.few_shot_jsonl=shots.jsonl", CHAT),
        ("model.api=chat", CHAT),
    ],
)
def test_only_what_needs_chat_goes_there(evals, hosts, more, url):
    shot = [{"role": "system", "name": "example_user", "content": "Say a."}]
    evals.write("shots.jsonl", [{"sample": shot}])
    hosts.respond = openai(echo, reasons=False)
    assert evals(f"{evals.samples(2)} {more}").run.metrics["accuracy"] == 1
    assert hosts.urls == [url] * 2


def test_a_saved_run_keeps_its_api_at_any_address(evals, hosts, server):
    hosts.respond = server.respond = openai(echo, reasons=False)
    there = evals(evals.samples(1)).run
    here = evals(f"{evals.samples(1)} model.base_url={server.url}").run
    assert [run.config["model"]["api"] for run in (there, here)] == ["responses", "chat"]
    evals(f"rerun={there} model.base_url={server.url}")
    evals(f"rerun={here} model.base_url=https://api.openai.com/v1")
    assert (paths(server), hosts.urls) == (["chat/completions", "responses"], [RESPONSES, CHAT])


def test_a_refusal_of_tools_moves_the_run_once_and_for_good(evals, server):
    respond = openai(adds)
    server.respond = lambda r: failure(402) if len(server.requests) > 6 else respond(r)
    done = evals(f"{evals.samples(4)} {TOOLS} model.params.reasoning_effort=low concurrency=1", 1)
    assert done.err.count("goes on through the responses API") == 1
    server.respond = respond
    evals(f"resume={done.run}")
    assert done.run.metrics["accuracy"] == 1
    assert paths(server).count("chat/completions") == 1
    assert all(r.body["reasoning"] == {"effort": "low"} for r in server.requests[1:])
    assert all(data["fallback_api"] == {"m": "responses"} for data in done.run.data("sampling"))


def test_requests_in_flight_move_together_and_compare_shows_it(evals, server):
    server.respond = openai(adds, reasons=False)
    a = evals(f"{evals.samples(20)} {TOOLS}").run
    server.respond = openai(adds)
    b = evals(f"rerun={a}").run
    assert b.metrics["accuracy"] == 1
    assert "fallback API of model" in evals(f"compare {a} {b}").out


def test_batches_move_too(evals, server):
    server.respond = provider = Provider(openai(adds))
    run = evals(f"{evals.samples(3)} {TOOLS} model.batch=true model.params.temperature=null").run
    assert run.metrics["accuracy"] == 1
    urls = [lines[0]["url"] for lines in provider.sent]
    assert urls == ["/v1/chat/completions", "/v1/responses", "/v1/responses"]


def test_an_api_that_was_chosen_is_not_left_and_the_advice_works(evals, server):
    server.respond = openai(adds)
    done = evals(f"{evals.samples(2)} {TOOLS} model.api=chat", 1)
    assert NO_TOOLS in done.err and set(paths(server)) == {"chat/completions"}
    evals(done.err.splitlines()[-1].strip().removeprefix("evals "))
    assert done.run.metrics["accuracy"] == 1


def test_a_users_parameter_is_not_lost_in_the_move(evals, server):
    server.respond = openai(adds)
    done = evals(f"{evals.samples(2)} {TOOLS} model.params.seed=1", 1)
    assert "model.params.seed=null" in done.err and "resume=" not in done.err
    assert "responses" not in paths(server)


@pytest.mark.parametrize(
    "refusal",
    [
        failure(400, "model_not_found", "The model 'm' is not supported with the Responses API."),
        failure(400, message="This model is not supported by Responses API."),
        failure(404, message="Azure OpenAI Responses API is not enabled in this region."),
    ],
)
def test_a_model_that_responses_does_not_serve_goes_through_chat(evals, hosts, refusal):
    hosts.respond = lambda request: refusal if "input" in request.body else echo(request)
    assert evals(f"{evals.samples(2)} concurrency=1").run.metrics["accuracy"] == 1
    assert hosts.urls == [RESPONSES, CHAT, CHAT]


def test_a_model_that_neither_serves_stops_the_run(evals, hosts):
    hosts.answer(failure(404, message="This is not a chat model."))
    assert evals(f"{evals.samples(2)} concurrency=1", 1).run.outcomes == {}
    assert hosts.urls == [RESPONSES, CHAT]


def test_an_azure_deployment_is_priced_by_the_model_in_the_header(evals, hosts):
    served = reply("w0.")
    served.headers["x-ms-served-model"] = "gpt-6-luna"
    hosts.respond = openai(lambda request: served)
    evals.env |= {
        "AZURE_OPENAI_ENDPOINT": "https://a.openai.azure.com",
        "AZURE_OPENAI_API_KEY": "k",
    }
    run = evals(f"{evals.samples(1)} model=azure/prod").run
    assert hosts.urls[-1] == "a.openai.azure.com/openai/v1/responses"
    assert run.report["cost_usd"] == pytest.approx(10 * 0.1e-6 + 2 * 0.5e-6)


@pytest.mark.parametrize(
    "gone",
    [
        failure(404, "model_not_found"),
        failure(400, "model_not_found"),
        failure(410, "ModelDeprecated"),
        failure(400, "model_decommissioned"),
        failure(400, message="The supported API model names are a, b, but you passed c."),
        Response({"message": "Invalid model: x", "type": "invalid_model", "code": "1500"}, 400),
        Response({"code": "invalid-argument", "error": "Model not found: x"}, 400),
        error(404, "not_found_error", "model: x"),
    ],
)
def test_a_model_that_is_gone_is_said_to_be_and_close_ones_are_named(evals, server, gone):
    listed = [{"id": "gpt-6-luna"}, {"id": "whisper"}, {"id": "gpt-4x", "lifecycle": "retired"}]
    server.respond = lambda r: Response({"data": listed}) if r.path == "/v1/models" else gone
    done = evals(f"{evals.samples(9)} model=gpt-4", 1)
    assert "has no model gpt-4. It may be retired. Closest: gpt-6-luna." in done.err
    assert (paths(server).count("models"), done.run.outcomes) == (1, {})


@pytest.mark.parametrize("listing", [failure(404), Response([]), Response({"data": [1]})])
def test_a_server_without_a_list_still_says_so(evals, server, listing):
    server.respond = lambda request: listing if request.path == "/v1/models" else failure(404)
    assert "It may be retired, or model.base_url may be wrong." in evals(evals.samples(1), 1).err


@pytest.mark.slow
def test_a_sweep_over_openai_and_claude_needs_only_two_names_and_two_keys(evals, hosts):
    def answer(request):
        return "Verdict: PASS" if "Verdict" in json.dumps(request.body) else adds(request)

    def as_claude(request):
        if "temperature" in request.body:
            return error(400, words="`temperature` is deprecated for this model.")
        if "tools" in request.body and len(request.messages) == 1:
            return message(THOUGHT, use("add", {"a": 2, "b": 3}))
        return answer(request)

    by_host = {"api.openai.com": openai(answer), "api.anthropic.com": claude(as_claude)}
    hosts.respond = lambda request: by_host[request.headers["host"]](request)
    evals.env |= {"OPENAI_API_KEY": "key-of-openai", "ANTHROPIC_API_KEY": "key-of-anthropic"}
    checks = [{"tools_called": "add"}, {"rubric": "It is right."}]
    evals.write(
        "cases.yaml", yaml.safe_dump([{"input": f"Q{n}", "checks": checks} for n in range(3)])
    )
    names = "gpt-6-luna,anthropic/claude-haiku-5-5"
    runs = evals(
        f"-m model={names} judge={names} eval=checks eval.args.samples_jsonl=cases.yaml {TOOLS}"
    ).runs
    assert [(run.metrics["passed"], run.report["cost_usd"] > 0) for run in runs] == [(1, True)] * 4
    assert {
        (url, r.headers["authorization"]) for url, r in zip(hosts.urls, hosts.requests, strict=True)
    } == {
        (RESPONSES, "Bearer key-of-openai"),
        ("api.anthropic.com/v1/messages", "Bearer key-of-anthropic"),
    }


@pytest.mark.parametrize(
    ("more", "url"), [("max_tokens=200", CHAT), ("reasoning.effort=low", RESPONSES)]
)
def test_a_users_setting_goes_where_it_works_when_a_row_needs_chat(evals, hosts, more, url):
    hosts.respond = openai(lambda request: "a")
    rows = [{"input": [{"role": "user", "name": "Ann", "content": "Hi"}], "ideal": "a"}]
    assert evals(f"{evals.samples(rows)} model.params.{more}").run.metrics["accuracy"] == 1
    assert set(hosts.urls) == {url}
