"""model.api=messages. Requests and replies are held to the anthropic package's own."""

import json
import random

import pytest

from evals.core.model_spec import ModelSpec
from evals.models.apis.messages import MessagesApi
from evals.models.apis.streams import MessageStream
from evals.models.faults import Fault
from tests.support.messages import (
    THOUGHT,
    blocks_of,
    claude,
    error,
    events_of,
    message,
    named_event,
    text,
    use,
    why_refused,
)
from tests.support.server import Response, echo
from tests.support.streaming import EVENTS
from tests.test_responses_api import unrolled

pytestmark = pytest.mark.in_process

KEY = "sk-ant-0123456789abcdef"
RIGHT, WRONG = {"accuracy": 1.0}, {"accuracy": 0.0}
REDACTED = {"type": "redacted_thinking", "data": "c2VhbGVk"}
MARK = {"type": "ephemeral"}
LONG = "All work and no play. " * 200
IMAGE = "iVBORw0KGgo="
EVERYTHING = [
    {"role": "system", "content": "Be brief."},
    {"role": "developer", "content": [text("Be right.") | {"cache_control": MARK}]},
    {"role": "system", "name": "example_user", "content": "Add."},
    {
        "role": "assistant",
        "content": None,
        "tool_calls": [{"id": "f.add:0", "function": {"name": "add", "arguments": '{"a": 1}'}}],
    },
    {"role": "tool", "tool_call_id": "f.add:0", "content": "1"},
    {"role": "assistant", "content": ""},
    {"role": "system", "content": "Grüße"},
    {
        "role": "user",
        "content": [
            text(" "),
            {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{IMAGE}"}},
            {"type": "image_url", "image_url": {"url": "https://a.invalid/b.png"}},
            {"type": "file", "file": {"file_data": "data:application/pdf;base64,JVBERg=="}},
        ],
    },
]
PARAMS = {
    "temperature": None,
    "max_completion_tokens": 50,
    "stop": "END",
    "reasoning_effort": "low",
    "thinking": {"type": "adaptive"},
    "response_format": {"type": "json_schema", "json_schema": {"name": "a", "schema": {}}},
    "tools": [{"type": "function", "function": {"name": "add", "strict": True}}],
    "tool_choice": "required",
    "parallel_tool_calls": False,
    "user": "me",
}


@pytest.fixture(autouse=True)
def anthropic_key(evals, server):
    evals.env["ANTHROPIC_API_KEY"] = KEY
    server.respond = claude(echo)


def line(evals, rows=1, template="match", model="claude-sonnet-5"):
    return (
        f"{evals.samples(rows, template)} model=anthropic/{model} model.base_url={evals.server.url}"
    )


def everything(evals):
    settings = {"name": "m", "api": "messages", "api_key_env": "ANTHROPIC_API_KEY"}
    evals.write("conf/model/m.yaml", settings | {"params": PARAMS})
    return f"--config-dir conf {evals.samples([{'input': EVERYTHING, 'ideal': 'x'}])}"


def test_a_request_is_translated_whole(evals, server):
    evals(everything(evals))
    pdf = {"type": "base64", "media_type": "application/pdf", "data": "JVBERg=="}
    last = [
        {"type": "tool_result", "tool_use_id": "f_add_0", "content": [text("1")]},
        text("Grüße"),
        {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": IMAGE}},
        {"type": "image", "source": {"type": "url", "url": "https://a.invalid/b.png"}},
        {"type": "document", "source": pdf},
    ]
    assert server.bodies == [
        {
            "model": "m",
            "system": [text("Be brief."), text("Be right.") | {"cache_control": MARK}],
            "messages": [
                {"role": "user", "content": "Add."},
                {"role": "assistant", "content": [use("add", {"a": 1}, "f_add_0")]},
                {"role": "user", "content": last},
            ],
            "max_tokens": 50,
            "stop_sequences": ["END"],
            "thinking": {"type": "adaptive"},
            "output_config": {"effort": "low", "format": {"type": "json_schema", "schema": {}}},
            "tools": [{"name": "add", "strict": True, "input_schema": {"type": "object"}}],
            "tool_choice": {"type": "any", "disable_parallel_tool_use": True},
            "metadata": {"user_id": "me"},
        }
    ]


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.slow
def test_the_wire_format_is_that_of_anthropics_own_package(evals, server, monkeypatch, stream):
    import anthropic
    from pydantic import TypeAdapter

    said = message(THOUGHT, REDACTED, "Adding.", use("add", {"a": "é"}), use("now", {}, "toolu_2"))
    anthropic.types.Message.model_validate(said.body)
    server.respond = claude(lambda request: said)
    run = evals(f"{everything(evals)} model.stream={stream}").run
    (ours,) = server.requests
    body = {name: value for name, value in ours.body.items() if name != "stream"}
    shape = TypeAdapter(anthropic.types.message_create_params.MessageCreateParamsNonStreaming)
    # A key that the types lack is dropped, and so shows as a difference.
    assert unrolled(shape.validate_python(body)) == body

    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    version = {"anthropic-version": ours.headers["anthropic-version"]}
    with anthropic.Anthropic(base_url=server.address, api_key=KEY, default_headers=version) as sdk:
        if stream:
            with sdk.messages.stream(**body) as events:
                read = events.get_final_message()
        else:
            read = sdk.messages.create(**body)
    theirs = server.requests[-1]
    assert (ours.path, ours.body) == (theirs.path, theirs.body)
    for name in "authorization", "content-type", "accept", "x-api-key":
        assert ours.headers.get(name) == theirs.headers.get(name)
    (data,) = run.data("sampling")
    blocks = [block.model_dump(exclude_none=True) for block in read.content]
    assert data["tool_calls"][0]["blocks_before"] == blocks[:3]
    assert [json.loads(c["function"]["arguments"]) for c in data["tool_calls"]] == [{"a": "é"}, {}]
    assert data["usage"] == read.usage.model_dump(exclude_none=True)


def test_any_conversation_that_ends_with_a_question_is_taken_and_keeps_its_text():
    rng, api = random.Random(0), MessagesApi(ModelSpec(name="m"))
    speakers = [{"role": role} for role in ("system", "developer", "user", "assistant")]
    speakers += [{"role": "system", "name": f"example_{who}"} for who in ("user", "assistant")]
    for _ in range(500):
        chat = [*rng.choices(speakers, k=rng.randrange(6)), rng.choice(speakers[:3])]
        chat = [speaker | {"content": str(n)} for n, speaker in enumerate(chat)]
        body = api.request(chat, {"max_tokens": 9})
        assert why_refused(body) is None, chat
        said = [body.get("system", []), *(turn["content"] for turn in body["messages"])]
        assert [b["text"] for x in said for b in blocks_of(x)] == [m["content"] for m in chat]


def test_a_stream_cut_anywhere_gives_the_whole_reply_or_a_fault():
    rng = random.Random(0)
    whole = message(THOUGHT, REDACTED, "A 😀.", use("add", {"a": [1, "é"]}), use("now", {})).body
    sent = b"".join(map(named_event, events_of(whole)))
    finish = sent.index(b"\n", sent.index(b'{"type": "message_delta"'))
    for end in [len(sent)] * 20 + rng.sample(range(len(sent)), 200):
        stream, cuts = MessageStream(), sorted(rng.choices(range(end + 1), k=9))
        for start, stop in zip([0, *cuts], [*cuts, end], strict=True):
            stream.take(sent[start:stop])
        if end >= finish:
            assert stream.whole() == whole
        else:
            with pytest.raises(Fault):
                stream.whole()


@pytest.mark.parametrize("stream", [False, True])
def test_thinking_goes_back_unchanged_in_a_tool_loop_and_replays(evals, server, stream):
    evals.write("kit.py", "def add(a: int, b: int):\n    return a + b\n")
    first = [THOUGHT, text("Adding."), use("add", {"a": 2, "b": 3})]
    first += [REDACTED, use("add", {"a": 1, "b": 1}, "toolu_2")]
    server.respond = claude(lambda r: message(*first) if len(r.messages) == 1 else "w0.")
    tools = "solver=tools solver.args.functions=[kit:add]"
    run = evals(f"{line(evals)} {tools} model.stream={stream}").run
    _, calls, results = server.requests[1].messages
    assert calls == {"role": "assistant", "content": first}
    assert [(b["tool_use_id"], b["content"]) for b in results["content"]] == [
        ("toolu_1", [text("5")]),
        ("toolu_2", [text("2")]),
    ]
    assert run.data("sampling")[0]["reasoning"] == ["Hmm, é.\n[hidden by the provider]"]
    assert list(evals(f"rescore={run}").run.outcomes.values()) == [RIGHT]
    assert len(server.requests) == 2


@pytest.mark.parametrize("stream", [False, True])
def test_each_way_in_which_a_reply_can_end(evals, server, stream):
    def mid_stream(kind, words="No."):
        events = [*list(events_of(message("w").body))[:4], error(200, kind, words).body]
        return Response(b"".join(map(named_event, events)), headers=EVENTS)

    endings = [
        (message("w0.", stop="stop_sequence"), RIGHT, 1),
        (message("w1. And", stop="model_context_window_exceeded"), RIGHT, 1),
        (message(), WRONG, 1),
        (message(THOUGHT, stop="model_context_window_exceeded"), "context_length", 1),
        (message("w4.", stop="refusal"), "content_filter", 1),
        (message("w5.", stop="pause_turn"), "truncated", 1),
        (message("w6.", stop="schema_enforcement_failed"), "bad_reply", 2),
        (message("w7.", stop="a_new_reason"), "bad_reply", 2),
        (error(529, "overloaded_error"), "server", 2),
        (error(429, "rate_limit_error"), "rate_limit", 2),
        (error(400, words="prompt is too long: 9 tokens > 8 maximum"), "context_length", 1),
        (error(400, words="messages.0.content: Input should be a valid list"), "bad_request", 1),
        (error(413, "request_too_large"), "bad_request", 1),
        *[(mid_stream("overloaded_error"), "server", 2)] * stream,
        *[(mid_stream("api_error", "Blocked by content filtering"), "content_filter", 1)] * stream,
    ]
    server.respond = claude(lambda request: endings[int(request.text[5:-1])][0])
    run = evals(f"{line(evals, len(endings))} model.max_attempts=2 model.stream={stream}", 1).run
    attempts = [server.counts[f"Say w{n}."] for n in range(len(endings))]
    assert list(zip(run.outcomes.values(), attempts, strict=True)) == [e[1:] for e in endings]


@pytest.mark.parametrize(
    ("more", "left"),
    [
        ("", {"temperature": 0, "max_tokens": 100}),
        ("top_p=0.9", {"max_tokens": 100}),
        ("thinking.type=adaptive", {"max_tokens": 100}),
        ("thinking={type:enabled,budget_tokens:2000}", {"max_tokens": 64_000}),
        ("thinking={type:enabled,budget_tokens:64000}", {"max_tokens": 72_192}),
    ],
)
def test_our_defaults_give_way_to_the_users_settings(evals, server, more, left):
    run = evals(f"{line(evals, 3, 'fuzzy_match')} {more and f'model.params.{more}'}").run
    assert run.metrics["accuracy"] == 1
    for data in run.data("sampling"):
        assert {
            k: v for k, v in data["params"].items() if k in ("temperature", "max_tokens")
        } == left


@pytest.mark.parametrize(
    ("more", "said"),
    [
        ("temperature=0.5 model.params.top_p=0.9", None),
        ("max_tokens=10 model.params.thinking.budget_tokens=2000", None),
        ("verbosity=low", None),
        ("reasoning_effort=low", "This model does not support the effort parameter."),
        ("reasoning_effort=none", "output_config.effort: Input should be 'low' or 'high'"),
        ("response_format.type=json_object", "output_config.format.type: Input should be 'x'"),
        ("thinking.type=enabled", '"thinking.type.enabled" is not supported for this model.'),
    ],
)
def test_a_setting_that_the_model_refuses_stops_the_run(evals, server, more, said):
    if said:
        server.answer(error(400, words=said))
    done = evals(f"{line(evals, 3)} model.params.{more}", 1)
    assert f"model.params.{more.partition('=')[0].partition('.')[0]}=null" in done.err
    assert done.run.outcomes == {}


def test_hidden_thinking_lifts_the_default_limit_to_the_most_that_the_model_takes(evals, server):
    def respond(request):
        if (limit := request.body["max_tokens"]) > 8192:
            return error(400, words=f"max_tokens: {limit} > 8192, which is the maximum allowed")
        if limit == 100:
            return message(THOUGHT | {"thinking": ""}, "w", stop="max_tokens")
        return echo(request)

    server.respond = claude(respond)
    assert evals(f"{line(evals, 2, 'fuzzy_match')} concurrency=1").run.metrics["accuracy"] == 1
    assert [r.body["max_tokens"] for r in server.requests] == [100, 64_000, 8192, 8192]


def test_several_replies_are_asked_for_one_at_a_time(evals, server):
    run = evals(f"{line(evals)} model.params.n=3").run
    assert (len(server.requests), run.metrics["accuracy"]) == (3, 1)


@pytest.mark.parametrize("name", ["seed", "presence_penalty", "logprobs"])
def test_a_parameter_that_the_api_lacks_is_refused(evals, name):
    evals.refuses(f"{line(evals)} model.params.{name}=1", f"model.params.{name}")


def test_cached_tokens_are_counted_and_priced(evals, server):
    usage = {
        "input_tokens": 10,
        "cache_read_input_tokens": 1000,
        "cache_creation_input_tokens": 300,
        "cache_creation": {"ephemeral_5m_input_tokens": 100, "ephemeral_1h_input_tokens": 200},
        "output_tokens": 7,
        "output_tokens_details": {"thinking_tokens": 5},
    }
    server.respond = claude(lambda request: message("w0.", usage=usage))
    report = evals(line(evals)).run.report
    assert report["usage"] == {
        "prompt_tokens": 1310,
        "cached_tokens": 1000,
        "cache_write_tokens": 300,
        "cache_write_1h_tokens": 200,
        "completion_tokens": 7,
        "reasoning_tokens": 5,
        "total_tokens": 1317,
    }
    # A read costs a tenth of plain input; a write a quarter more, or for an hour twice as much.
    assert report["cost_usd"] == pytest.approx(2e-6 * (10 + 100 + 125 + 400) + 7 * 10e-6)
    own = "model.prices={input:1e6,output:0,cached_input:1e5,cache_write:2e6}"
    assert evals(f"{line(evals)} {own}").run.report["cost_usd"] == pytest.approx(10 + 100 + 600)


def marks(body):
    places = [body.get("tools", []), body.get("system", [])]
    places += [turn["content"] for turn in body["messages"]]
    return [n - 2 for n, place in enumerate(places) if "cache_control" in json.dumps(place)]


def marks_in(*chats, **params):
    """For each chat, the turns that are marked: -1 is the system prompt, and -2 the tools."""
    api = MessagesApi(ModelSpec(name="m", params=params))
    sent = {name: value for name, value in params.items() if value is not None}
    return [marks(api.request(chat, dict(sent))) for chat in chats]


def test_only_what_will_be_read_again_is_written_to_the_prompt_cache():
    def chat(*said, system=""):
        roles = ["user", "assistant"] * len(said)
        turns = [{"role": role, "content": x} for role, x in zip(roles, said, strict=False)]
        return [{"role": "system", "content": system}, *turns]

    shared = [chat(question, system=LONG) for question in "abc"]
    assert marks_in(*shared) == [[], [-1], [-1]]
    assert marks_in(*(chat("Q", system=LONG + own) for own in "abc")) == [[], [], []]
    assert marks_in(*(chat(question, system="Short.") for question in "ab")) == [[], []]
    assert marks_in(*(chat(LONG, "A", question) for question in "ab")) == [[], [1]]
    assert marks_in([*chat(LONG), *EVERYTHING[3:5]]) == [[2]]
    assert marks_in(*shared, cache_control=None) == [[], [], []]
    own = chat([text("Q") | {"cache_control": MARK}], system=LONG)
    assert marks_in(own, own) == [[0], [0]]


def test_a_key_for_several_workspaces_stops_the_run_until_it_gets_its_header(evals, server):
    refusal = error(400, words="This request must include the anthropic-workspace-id header.")
    server.respond = claude(lambda r: echo(r) if "anthropic-workspace-id" in r.headers else refusal)
    done = evals(line(evals, 3), 1)
    assert "model.headers" in done.err and done.run.outcomes == {}
    evals(f"resume={done.run} model.headers.anthropic-workspace-id=wrkspc_1")
    assert done.run.metrics["accuracy"] == 1


def test_a_call_that_the_limit_cut_counts_as_made_but_is_not_run(evals, server):
    evals.write("kit.py", "def wipe(path: str = '/'):\n    open('wiped', 'w')\n")
    cut = message("Wiping.", use("wipe", {}), stop="max_tokens")
    server.respond = claude(lambda request: cut if len(request.messages) == 1 else "Sorry.")
    rows = [{"input": "Hi", "tools_not_called": "wipe"}]
    run = evals(f"{line(evals, rows, 'checks')} solver=tools solver.args.functions=[kit:wipe]").run
    assert run.metrics["passed"] == 0 and not (evals.path / "wiped").exists()


@pytest.mark.parametrize(
    ("said", "limits"),
    [
        ("input length and `max_tokens` exceed context limit: 9 + 64000 > 32768", [64_000, 21_333]),
        ("max_tokens: 64000 > 32000, which is the maximum allowed", [64_000, 32_000]),
    ],
)
def test_our_own_limit_gives_way_to_a_small_model(evals, server, said, limits):
    def respond(request):
        if request.body["max_tokens"] > 32_000:
            return error(400, words=said)
        return message(THOUGHT, "w0.", stop="max_tokens")

    server.respond = claude(respond)
    assert evals(f"{line(evals)} model.params.max_tokens=null").run.metrics["accuracy"] == 1
    assert [request.body["max_tokens"] for request in server.requests] == limits


def test_nothing_that_the_user_wrote_is_lost_in_translation(evals, server):
    chat = [{"role": "user", "name": name, "content": "I have 3."} for name in ("Ann", "Bob")]
    own = "model.params.stop_sequences=[END] solver=base_model"
    evals(f"{line(evals, [{'input': chat, 'ideal': 'x'}])} {own}")
    assert server.bodies[0]["stop_sequences"] == ["END"]
    assert "Bob: I have 3." in json.dumps(server.bodies[0])
    evals.refuses(f"{line(evals)} model.params.system=Hi", "eval.args.system_prompt")
    for both in (
        "reasoning_effort:low,output_config:{effort:high}",
        "max_tokens:9,max_output_tokens:8",
    ):
        evals.refuses(f"{line(evals)} model.params={{{both}}}", "one setting")
