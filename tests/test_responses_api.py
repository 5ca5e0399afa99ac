"""model.api=responses. Requests and replies are both held to the openai package's own types."""

import functools
import json
from collections.abc import Iterator

import pytest
from openai.types import responses as sdk
from openai.types.responses.response_create_params import ResponseCreateParamsNonStreaming
from pydantic import TypeAdapter

from tests.support.server import Response, failure

pytestmark = pytest.mark.in_process

RIGHT = {"accuracy": 1.0}
USAGE = {
    "input_tokens": 10,
    "input_tokens_details": {"cached_tokens": 4, "cache_write_tokens": 0},
    "output_tokens": 7,
    "output_tokens_details": {"reasoning_tokens": 5},
    "total_tokens": 17,
}
THOUGHT = {
    "type": "reasoning",
    "id": "rs_1",
    "summary": [{"type": "summary_text", "text": "Hmm."}],
    "encrypted_content": "sealed",
}
CALL = {"type": "function_call", "call_id": "c1", "name": "add", "arguments": '{"a": 2, "b": 3}'}


def said(text, **fields):
    content = [{"type": "output_text", "text": text, "annotations": []}]
    item = {"type": "message", "id": "m", "role": "assistant", "status": "completed"}
    return item | {"content": content} | fields


def response(*output, cut=None, error=None):
    body = {
        "id": "resp_1",
        "object": "response",
        "created_at": 0,
        "model": "served",
        "status": "incomplete" if cut else "failed" if error else "completed",
        "incomplete_details": cut and {"reason": cut},
        "error": error and {"code": error, "message": "No."},
        "output": list(output),
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": USAGE,
    }
    sdk.Response.model_validate(body)
    return Response(body)


@functools.cache
def request_type():
    return TypeAdapter(ResponseCreateParamsNonStreaming)


def unrolled(value):
    """pydantic checks an Iterable only as it is read."""
    if isinstance(value, dict):
        return {key: unrolled(item) for key, item in value.items()}
    return list(map(unrolled, value)) if isinstance(value, list | Iterator) else value


@pytest.fixture(autouse=True)
def requests_fit_the_sdk(server):
    server.answer(response(said("w0.")))
    yield
    for request in server.requests:
        assert request.path == "/v1/responses"
        # A key that the types lack is dropped, and so shows as a difference.
        assert unrolled(request_type().validate_python(request.body)) == request.body


def line(evals, rows=1, template="match"):
    return f"{evals.samples(rows, template)} model.api=responses"


def test_a_request_is_not_stored_and_its_reply_is_scored_and_priced(evals, server):
    server.answer(response(THOUGHT, said("Let me see.", phase="commentary"), said("w0.")))
    prices = "model.prices.input=1e6 model.prices.cached_input=0 model.prices.output=2e6"
    effort = "model.params.reasoning_effort=low model.params.reasoning.summary=auto"
    run = evals(f"{line(evals, 1, 'fuzzy_match')} {effort} {prices}").run
    assert server.bodies == [
        {
            "model": "m",
            "input": [{"role": "user", "content": "Say w0."}],
            "store": False,
            "temperature": 0,
            "max_output_tokens": 100,
            "reasoning": {"effort": "low", "summary": "auto"},
        }
    ]
    (data,) = run.data("sampling")
    assert (data["sampled"], data["reasoning"]) == (["w0."], ["Hmm.\nLet me see."])
    assert (run.report["usage"]["reasoning_tokens"], run.report["cost_usd"]) == (5, 6 + 14)


def test_examples_keep_their_speakers_and_images_are_translated(evals, server):
    evals.write("dot.png", b"\x89PNG\r\n\x1a\n")
    parts = [
        {"type": "text", "text": "And this?"},
        {"type": "image_url", "image_url": {"url": "dot.png", "detail": "low"}},
    ]
    chat = [
        {"role": "system", "name": "example_user", "content": "Q"},
        {"role": "system", "name": "example_assistant", "content": [{"type": "text", "text": "A"}]},
        {"role": "user", "content": parts},
    ]
    evals(line(evals, [{"input": chat, "ideal": "w0."}]))
    image = {"type": "input_image", "image_url": "data:image/png;base64,iVBORw0KGgo="}
    assert server.bodies[0]["input"] == [
        {"role": "user", "content": "Q"},
        {"role": "assistant", "content": "A"},
        {
            "role": "user",
            "content": [{"type": "input_text", "text": "And this?"}, image | {"detail": "low"}],
        },
    ]


def test_parameters_under_their_chat_names_are_translated(evals, server):
    schema = {"name": "answer", "schema": {"type": "object"}}
    params = {
        "max_completion_tokens": 50,
        "verbosity": "low",
        "response_format": {"type": "json_schema", "json_schema": schema},
        "tools": [{"type": "function", "function": {"name": "now"}}, {"type": "web_search"}],
        "tool_choice": {"type": "function", "function": {"name": "now"}},
    }
    evals.write("conf/model/m.yaml", {"name": "m", "params": params})
    evals(f"--config-dir conf {line(evals)}")
    (body,) = server.bodies
    assert body["max_output_tokens"] == 50
    assert body["text"] == {"verbosity": "low", "format": {"type": "json_schema", **schema}}
    assert body["tool_choice"] == {"type": "function", "name": "now"}


def test_the_tool_loop_hands_reasoning_back_and_replays(evals, server):
    evals.write("kit.py", "def add(a: int, b: int):\n    return a + b\n")
    first = response(THOUGHT, said("Adding.", phase="commentary"), CALL)
    server.respond = lambda r: first if len(r.body["input"]) == 1 else response(said("w0."))
    run = evals(f"{line(evals)} solver=tools solver.args.functions=[kit:add]").run
    assert server.requests[0].body["tools"][0]["strict"] is False
    assert server.requests[1].body["input"][1:] == [
        THOUGHT,
        {"role": "assistant", "content": "Adding.", "phase": "commentary"},
        CALL,
        {"type": "function_call_output", "call_id": "c1", "output": "5"},
    ]
    assert list(evals(f"rescore={run}").run.outcomes.values()) == [RIGHT]
    assert len(server.requests) == 2


def test_the_tool_call_template_grades_a_function_call(evals, server):
    server.answer(response(THOUGHT, CALL))
    ideal = {"name": "add", "arguments": json.loads(CALL["arguments"])}
    rows = [{"input": "2+3", "tools": [{"name": "add"}], "ideal": ideal}]
    assert evals(line(evals, rows, "tool_call")).run.metrics["accuracy"] == 1


def test_a_default_limit_that_reasoning_uses_up_is_lifted_and_a_users_is_not(evals, server):
    cut, whole = response(THOUGHT, cut="max_output_tokens"), response(said("w0."))
    server.respond = lambda request: cut if "max_output_tokens" in request.body else whole
    run = evals(line(evals, 1, "fuzzy_match")).run
    assert (run.metrics["accuracy"], run.report["usage"]["total_tokens"]) == (1, 34)
    done = evals(f"{line(evals)} model.params.max_output_tokens=20")
    assert done.run.metrics["accuracy"] == 0
    assert "no answer within model.params.max_output_tokens=20" in done.out


def test_each_way_in_which_a_reply_can_end(evals, server):
    refusal = said("", content=[{"type": "refusal", "refusal": "I will not."}])
    endings = [
        (response(said("w0. And"), cut="max_output_tokens"), RIGHT, 1),
        (response(refusal), {"accuracy": 0.0}, 1),
        (response(said("w2."), cut="content_filter"), "content_filter", 1),
        (response(said("w3."), cut="reasoning_deadline_exceeded"), "truncated", 1),
        (response(), "bad_reply", 2),
        (response(error="server_error"), "bad_reply", 2),
        (response(error="rate_limit_exceeded"), "rate_limit", 2),
        (response(error="invalid_image"), "bad_request", 1),
        (response(error="bio_policy"), "content_filter", 1),
    ]
    server.respond = lambda request: endings[int(request.text[5])][0]
    run = evals(f"{line(evals, len(endings))} model.max_attempts=2", code=1).run
    attempts = [count for _, count in sorted(server.counts.items())]
    assert list(zip(run.outcomes.values(), attempts, strict=True)) == [e[1:] for e in endings]
    assert run.report["samples"]["truncated"] == 1


def test_an_effort_that_the_model_lacks_stops_the_run(evals, server):
    server.answer(failure(400, "unsupported_parameter", param="reasoning.effort"))
    done = evals(f"{line(evals)} model.params.reasoning_effort=low", code=1)
    assert "model.params.reasoning_effort=null" in done.err
    assert done.run.outcomes == {}


@pytest.mark.parametrize("name", ["stop", "seed", "background"])
def test_a_parameter_that_cannot_work_is_refused(evals, name):
    evals.refuses(f"{line(evals)} model.params.{name}=2", f"model.params.{name}")
