"""model.stream=true gives what a whole reply gives, or a failed attempt."""

import json
import random
import time

import pytest

from evals.models.apis.streams import ChunkStream
from evals.models.faults import Fault
from tests.support.server import USAGE, Response, calling, echo, failure, reply
from tests.support.streaming import chunk, event, in_pieces, streamed

pytestmark = pytest.mark.in_process

STREAM = "model.stream=true"
END = chunk("stop"), {"choices": [], "usage": USAGE}, "[DONE]"
TEXT = chunk(role="assistant", content="w"), chunk(content="0.")


def call(index, id=None, name=None, arguments=""):
    piece = {"index": index, "id": id, "function": {"name": name, "arguments": arguments}}
    return chunk(tool_calls=[piece | {"type": "function"}])


def thinking(text):
    return [{"type": "thinking", "thinking": [{"type": "text", "text": text}]}]


TWO_CALLS = calling(("f", {"a": 1}), ("g", {}))
#: A stream, and the same reply whole.
ALIKE = {
    "OpenAI": ([*TEXT, *END], reply("w0.")),
    "comments and CRLF": (
        [b": wait\r\n\r\n", *(event(e).replace(b"\n", b"\r\n") for e in (*TEXT, *END))],
        reply("w0."),
    ),
    "Azure": (
        [{"choices": [], "model": ""}, *TEXT, chunk("stop"), {"choices": [{"index": 0}]}, *END[1:]],
        reply("w0."),
    ),
    "Groq": ([*TEXT, chunk("stop") | {"x_groq": {"usage": USAGE}}, "[DONE]"], reply("w0.")),
    "llama.cpp": ([chunk(role="assistant", content=None), *TEXT, *END], reply("w0.")),
    "no [DONE]": ([*TEXT, *END[:2]], reply("w0.")),
    "dropped after its usage": ([*TEXT, *END[:2], lambda: None], reply("w0.")),
    "halves of a character": (
        [chunk(content="\ud83d"), chunk(content="\ude00"), *END],
        reply("😀"),
    ),
    "nothing": ([chunk(content=None), *END], reply(None)),
    "cut by the limit": ([*TEXT, chunk("length"), *END[1:]], reply("w0.", "length")),
    "reasoning": (
        [chunk(reasoning_content="H"), chunk(reasoning_content="m"), *TEXT, *END],
        reply("w0.", reasoning_content="Hm"),
    ),
    "a tag in pieces": (
        [chunk(content="<thi"), chunk(content="nk>Hm</think>"), *TEXT, *END],
        reply("<think>Hm</think>w0."),
    ),
    "Mistral": (
        [
            chunk(content=""),
            chunk(content=thinking("H")),
            chunk(content=thinking("m")),
            *TEXT,
            *END,
        ],
        reply([*thinking("Hm"), {"type": "text", "text": "w0."}]),
    ),
    "tool calls": (
        [
            call(0, "call0", "f", '{"a"'),
            call(1, "call1", "g"),
            call(0, arguments=": 1}"),
            call(1, arguments="{}"),
            chunk("tool_calls"),
            *END[1:],
        ],
        TWO_CALLS,
    ),
    "Gemini's tool calls": (
        [call(None, "call0", "f", '{"a": 1}'), call(None, "call1", "g", "{}"), *END],
        reply(None, tool_calls=TWO_CALLS.body["choices"][0]["message"]["tool_calls"]),
    ),
}


def test_a_stream_gives_the_same_log_as_a_whole_reply(evals, server):
    def respond(request):
        pieces, whole = ALIKE[request.text]
        return streamed(*pieces) if request.body.get("stream") else whole

    server.respond = respond
    line = evals.samples([{"input": name, "ideal": "w0."} for name in ALIKE])
    whole, done = evals(line).run, evals(f"{line} {STREAM} model.max_attempts=1")
    assert server.requests[-1].body["stream_options"] == {"include_usage": True}
    for a, b in zip(whole.data("sampling"), done.run.data("sampling"), strict=True):
        assert b.pop("first_token", 0) <= b.pop("latency")
        assert b == {name: value for name, value in a.items() if name != "latency"}
    assert (done.run.outcomes, done.run.report["usage"]) == (whole.outcomes, whole.report["usage"])
    assert done.run.report["roles"]["model"]["first_token_seconds"]["median"] > 0
    assert "to the first token" in done.out
    again = evals(f"rerun={done.run}").run
    assert (
        evals(f"compare {done.run} {again} --metric first_token --json").json["paired"]
        == len(ALIKE) - 1
    )


@pytest.mark.slow
def test_a_stream_that_does_not_finish_is_never_an_answer(evals, server):
    broken = {
        "closed": [*TEXT],
        "done without a finish": [*TEXT, "[DONE]"],
        "cut in a line": [*TEXT, b'data: {"choi'],
        "dropped": [*TEXT, lambda: None],
        "error": [*TEXT, {"error": {"message": "Overloaded."}}, *END],
        "finish_reason error": [*TEXT, chunk("error"), "[DONE]"],
        "one of two": [*TEXT, chunk(index=1, content="x"), *END],
        "silent": [*TEXT, lambda: server.hang() and None],
        "empty": [],
    }
    server.respond = lambda r: streamed(*TEXT, *END) if r.seen else streamed(*broken[r.text])
    line = evals.samples([{"input": name, "ideal": "w0."} for name in broken])
    run = evals(f"{line} {STREAM} model.timeout=1").run
    assert [data["attempts"] for data in run.data("sampling")] == [2] * len(broken)
    assert run.report["roles"]["model"]["attempts_of_unknown_cost"] == len(broken) - 1


@pytest.mark.slow
def test_the_timeout_is_for_a_silence_and_not_for_the_whole(evals, server):
    def slowly(piece):
        return lambda: time.sleep(0.05) or piece

    server.answer(streamed(*map(slowly, [b": wait\n\n"] * 24 + list(map(event, TEXT))), *END))
    run = evals(f"{evals.samples(1)} {STREAM} model.timeout=1 model.max_attempts=1").run
    assert run.data("sampling")[0]["first_token"] > 1


@pytest.mark.slow
def test_a_stream_of_empty_pieces_times_out_in_the_end(evals, server):
    idle = [lambda: time.sleep(0.02) or event(chunk())] * 1000
    server.respond = lambda request: streamed(*idle)
    run = evals(f"{evals.samples(1)} {STREAM} model.timeout=0.1 model.max_attempts=1", 1).run
    assert list(run.outcomes.values()) == ["timeout"]


def test_a_filters_verdict_after_the_text_stands(evals, server):
    server.answer(streamed(*TEXT, chunk("content_filter"), *END))
    run = evals(f"{evals.samples(1)} {STREAM}", code=1).run
    assert list(run.outcomes.values()) == ["content_filter"]


def test_a_server_may_refuse_the_option_for_usage_or_not_stream_at_all(evals, server):
    def respond(request):
        if "stream_options" in request.body:
            return failure(422, message="Extra inputs are not permitted: stream_options")
        whole = reply(echo(request))
        return in_pieces(whole) if "w0" in request.text else Response(whole.body)

    server.respond = respond
    assert evals(f"{evals.samples(3)} {STREAM} concurrency=1").run.metrics["accuracy"] == 1
    assert (len(server.requests), server.connections) == (4, 1)


@pytest.mark.slow
def test_the_responses_api_ends_in_its_whole_reply(evals, server):
    text = {"type": "message", "content": [{"type": "output_text", "text": "w0."}]}
    whole = {
        "status": "completed",
        "output": [text],
        "usage": {"input_tokens": 3, "output_tokens": 1},
    }
    delta = b"event: response.output_text.delta\n" + event({"type": "response.output_text.delta"})
    failed = {"type": "response.failed", "response": {"error": {"code": "server_error"}}}
    endings = [[], [failed], [{"type": "response.completed", "response": whole}]]
    server.respond = lambda request: streamed(delta, *endings[request.seen])
    run = evals(f"{evals.samples(1)} {STREAM} model.api=responses").run
    (data,) = run.data("sampling")
    assert (data["sampled"], data["usage"], data["attempts"]) == (["w0."], whole["usage"], 3)
    assert "stream_options" not in server.requests[0].body


def test_bytes_may_be_split_anywhere_and_a_stream_that_is_cut_never_passes():
    rng, text = random.Random(0), "Grüße,\r\n 雪 \u2028 data: [DONE]"
    pieces = [*(chunk(content=letter) for letter in text), chunk("stop")]
    for _ in range(200):
        end = rng.choice(["\n", "\r\n", "\r"])
        sent = "".join(
            f"data:{json.dumps(p, ensure_ascii=False)}{end}{end}" for p in pieces
        ).encode()
        kept = rng.choice([len(sent), rng.randrange(len(sent) - 2 * len(end))])
        stream, cuts = ChunkStream(), sorted(rng.choices(range(kept + 1), k=rng.randrange(400)))
        for start, stop in zip([0, *cuts], [*cuts, kept], strict=True):
            stream.take(sent[start:stop])
        if kept == len(sent):
            assert stream.whole()["choices"][0]["message"] == {"role": "assistant", "content": text}
        else:
            with pytest.raises(Fault):
                stream.whole()
