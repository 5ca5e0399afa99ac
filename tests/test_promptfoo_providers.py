"""What each of a promptfoo config's providers is sent."""

import json
import os
import select
import signal
import sys

import pytest

from tests.support import messages
from tests.support.cases import passes, scores
from tests.support.promptfoo import asking, check, needs_node, replies, write_config
from tests.support.server import Response, calling, failure

pytestmark = pytest.mark.in_process

THINKS = {"type": "enabled", "budget_tokens": 2000}


def one_provider(evals, id, own=None, tests=None, **fields):
    provider = {"id": id, "config": own or {}, **fields}
    return write_config(evals, providers=[provider], tests=tests or [asking("Say a")])


@pytest.mark.parametrize(
    ("id", "own", "url", "params"),
    [
        (
            "openai:gpt-4.1",
            {"temperature": 0.5, "seed": 1},
            "api.openai.com/v1/chat/completions",
            {"temperature": 0.5, "seed": 1, "max_completion_tokens": 1024},
        ),
        ("openai:gpt-5", {"temperature": 1}, "api.openai.com/v1/chat/completions", {}),
        (
            "azure:chat:mine",
            {"apiHost": "ours.openai.azure.com", "apiKey": "azure-key-0123456789"},
            "ours.openai.azure.com/openai/v1/chat/completions",
            {"temperature": 0, "max_completion_tokens": 1024},
        ),
        (
            "anthropic:messages:claude-x",
            {},
            "api.anthropic.com/v1/messages",
            {"temperature": 0, "max_tokens": 1024},
        ),
        (
            "anthropic:claude-x",
            {"thinking": THINKS, "max_tokens": 4000, "temperature": 0},
            "api.anthropic.com/v1/messages",
            {"thinking": THINKS, "max_tokens": 4000},
        ),
        (
            "google:gemini-x",
            {"generationConfig": {"maxOutputTokens": 9}},
            "generativelanguage.googleapis.com/v1beta/openai/chat/completions",
            {"max_tokens": 9},
        ),
    ],
)
def test_a_language_model_gets_promptfoos_parameters(evals, hosts, id, own, url, params):
    evals.env |= dict.fromkeys(("ANTHROPIC_API_KEY", "GOOGLE_API_KEY"), "a-key-0123456789")
    hosts.answer(messages.message("a") if "messages" in url else "a")
    assert replies(evals(one_provider(evals, id, own)).run) == ["a"]
    (body,) = hosts.bodies
    assert (hosts.urls, body.pop("model")) == ([url], id.rpartition(":")[2])
    assert {name: value for name, value in body.items() if name != "messages"} == params


@pytest.mark.slow
def test_calls_of_tools_are_the_output(evals, server):
    schema = {"type": "object", "required": ["city"]}
    evals.write(
        "tools.yaml",
        json.dumps([{"type": "function", "function": {"name": "sky", "parameters": schema}}]),
    )
    server.respond = lambda request: calling(("sky", {request.text: "Oslo"}))
    named = check("python", "output[0]['function']['name'] == 'sky'")
    each = [named, check("tool-call-f1", ["sky"]), check("is-valid-openai-tools-call")]
    tests = [asking("city", *each), asking("town", *each)]
    run = evals(one_provider(evals, "openai:m", {"tools": "file://tools.yaml"}, tests)).run
    assert [each["score"] for each in scores(run)] == pytest.approx([1, 2 / 3])


def test_a_failed_request_is_an_error_and_no_failed_test(evals, server):
    server.answer(failure(500))
    tests = [asking("a", check("not-contains", "x"))]
    run = evals(one_provider(evals, "openai:m", {"maxRetries": 0}, tests), 1).run
    assert (run.report["samples"]["errors"], len(server.requests)) == (1, 1)


PROVIDER = """
def call_api(prompt, options, context):
    print("This is no answer.")
    if prompt == "fail":
        return {"error": "Out of stock."}
    if prompt == "raise":
        raise KeyError(prompt)
    output = {"said": prompt, "tone": options["config"]["tone"], "q": context["vars"]["q"]}
    return {"output": output, "cost": 0.5, "tokenUsage": {"prompt": 3, "completion": 4}}
"""


@pytest.mark.slow
def test_a_python_provider_gives_an_output_or_an_error(evals):
    evals.write("provider.py", PROVIDER)
    wanted = check("equals", {"said": "a", "tone": "kind", "q": "a"})
    tests = [asking(q, wanted, check("cost", threshold=0.5)) for q in ("a", "fail", "raise")]
    run = evals(one_provider(evals, "file://provider.py", {"tone": "kind"}, tests), 1).run
    first, *errors = scores(run)
    assert (first["passed"], errors) == (1, ["bad_reply", "exception"])


@needs_node
def test_a_javascript_provider_is_a_class(evals):
    source = """export default class {
      constructor(options) { this.end = options.config.end; }
      async callApi(prompt, context) { return {output: prompt + context.vars.q + this.end}; }
    }"""
    evals.write("provider.mjs", source)
    line = one_provider(evals, "file://provider.mjs", {"end": "!"}, [asking("a")])
    assert replies(evals(line).run) == ["aa!"]


def test_a_program_gets_the_prompt_as_one_argument(evals):
    evals.write("run.py", "import sys\nprint(sys.argv[1])\nsys.exit(sys.argv[1] == 'fail')\n")
    text = "$(touch made); `id` 'a' \"b\""
    tests = [asking(text, check("equals", text)), asking("fail", check("equals", "fail"))]
    first, second = scores(
        evals(one_provider(evals, f"exec:{sys.executable} run.py", {}, tests), 1).run
    )
    assert (first["passed"], second) == (1, "exit_code") and not (evals.path / "made").exists()


@pytest.mark.parametrize("body", [{"ask": "{{prompt}}"}, '{"ask": "{{prompt}}"}'])
def test_a_url_gets_each_var_as_text(evals, server, body):
    server.answer(Response({"answer": "yes"}))
    text = 'a "b" & c=\nd'
    own = {"url": f"{server.address}/bot", "method": "POST", "body": body}
    own |= {"queryParams": {"q": "{{q}}"}, "headers": {"Content-Type": "application/json"}}
    own |= {"auth": {"type": "bearer", "token": "service-token-0123456789"}}
    run = evals(
        one_provider(evals, "http", own, [asking(text, check("equals", {"answer": "yes"}))])
    ).run
    (request,) = server.requests
    assert (request.path, request.body) == ("/bot?q=a+%22b%22+%26+c%3D%0Ad", {"ask": text})
    assert request.headers["authorization"] == "Bearer service-token-0123456789"
    assert passes(run) == [1] and "service-token" not in str(run.config) + str(run.log)


def test_no_var_can_choose_the_host(evals):
    evals.refuses(one_provider(evals, "http://{{q}}/bot"), "must be the same for every test")


@needs_node
def test_a_response_and_then_the_output_are_transformed(evals, server):
    server.respond = lambda request: Response(
        {"a": {"b": " yes "}} if request.body["q"] == "ok" else {}
    )
    own = {"method": "POST", "body": {"q": "{{q}}"}, "transformResponse": "json.a.b"}
    tests = [
        asking(q, check("equals", "YES"), options={"transform": "output.toUpperCase()"})
        for q in ("ok", "no")
    ]
    line = one_provider(evals, server.address, own, tests, transform="output.trim()")
    first, second = scores(evals(line, 1).run)
    assert (first["passed"], second) == (1, "bad_reply")


STUCK = {
    "app.py": "def call_api(*_):\n    mine = open('alive', 'w')\n    while True: pass\n",
    "app.js": """module.exports = class {
      callApi() { require('fs').openSync('alive', 'w'); while (true); }
    }""",
}


@pytest.mark.parametrize("file", ["app.py", pytest.param("app.js", marks=needs_node)])
@pytest.mark.slow
def test_code_that_is_stuck_ends_with_a_killed_run(evals, file):
    evals.write(file, STUCK[file])
    os.mkfifo(pipe := evals.path / "alive")
    command = evals.start(one_provider(evals, f"file://{file}"))
    with pipe.open("rb") as alive:
        command.signal(signal.SIGKILL).wait(None)
        assert select.select([alive], [], [], 120)[0] and alive.read() == b""
