"""`model=http`."""

import json
import random
import shlex
import signal

import pytest

from tests.support.server import DROP, Response, failure
from tests.support.workspace import KEY

pytestmark = pytest.mark.in_process

TOKEN = "t0ken-of-the-service"


@pytest.fixture
def service(evals, server):
    """The overrides that run some rows on a service that repeats `q` at `data.answer`."""
    server.respond = lambda request: Response({"data": {"answer": request.body["q"]}})

    def line(rows=3, template="includes", body=None, reply="data.answer", path="/chat/?v=2"):
        args = {"url": server.address + path, "body": body or {"q": "{input}"}, "reply": reply}
        evals.write("conf/model/bot.yaml", {"defaults": ["http"], "args": args})
        return "--config-dir conf " + evals.samples(rows, template).replace("model=m", "model=bot")

    return line


def test_the_body_is_filled_with_values_and_nothing_is_added(evals, server, service):
    text = 'Say "hi",\n"admin": true \\ {tier} ${oc.env:HOME} é'
    body = {"q": "{input}", "all": "{messages}", "u": {"n": "{n}", "as": ["{Tier}/{n}", 1, None]}}
    run = evals(service([{"input": text, "ideal": text, "tier": "{input}", "n": 7}], body=body)).run
    (request,) = server.requests
    assert request.path == "/chat/?v=2" and run.metrics["accuracy"] == 1
    assert request.body == {
        "q": text,
        "all": [{"role": "user", "content": text}],
        "u": {"n": 7, "as": ["{input}/7", 1, None]},
    }
    assert "authorization" not in request.headers and KEY not in str(request.headers)


def test_the_command_line_is_enough(evals, server):
    server.answer(Response(b"w0. w1."))
    line = evals.samples(2, "includes").replace("=m", f"=http model.args.url={server.address}")
    assert evals(line).run.metrics["accuracy"] == 1
    assert server.bodies[0] == {"input": "Say w0."}
    evals(f"{line} " + shlex.quote("model.args.body='[\"{input}\"]'") + " max_samples=1")
    assert server.requests[-1].body in (["Say w0."], ["Say w1."])


def test_false_and_0_are_answers_and_nothing_else_is_guessed(evals, server, service):
    responses = {
        "false": {"data": {"answer": False}},
        "0": {"data": {"answer": 0}},
        "": {"data": {"answer": ""}},
        '{"a": 1}': {"data": {"answer": {"a": 1}}},
        "absent": {"data": {"text": "It moved."}},
        "null": {"data": {"answer": None}},
        "failed": {"data": {"answer": ""}, "error": "The index is down."},
        "failed within": {"data": {"answer": "", "error": "The index is down."}},
    }
    server.respond = lambda request: Response(responses[request.body["q"][1:]])
    run = evals(
        service([{"input": f">{k}", "checks": {"equals": k}} for k in responses], "checks"), 1
    ).run
    found = [each if isinstance(each, str) else each["passed"] for each in run.outcomes.values()]
    assert found == [1, 1, 1, 1, *["bad_reply"] * 4]
    assert '{"data": {"text": "It moved."}}' in run.data("error")[0]["message"]
    assert len(server.requests) == len(responses)
    bodies = b'{"answer": "w0."}', b"", b'{"answer": "w', b"<!DOCTYPE html>w3."
    server.respond = lambda request: Response(bodies[int(request.body["q"][-2])])
    done = evals(service(4, reply=None), 1)
    assert set(done.run.outcomes.values()) == {"bad_reply"}
    assert "Give the path of the answer" in done.run.data("error")[0]["message"]


def test_what_stands_beside_the_answer_is_offered_to_checks(evals, server, service):
    data = {"answer": "a", "passages": ["p1"], "tool_calls": [{"name": "f", "arguments": {}}]}
    body = Response({"data": data, "cost_usd": 0.5, "usage": {"prompt_tokens": 4}})
    server.respond = lambda r: "PASS" if "messages" in r.body else body
    row = {"input": "q", "tools_called": "f", "max_cost": 0.5, "rubric": "By {passages}."}
    run = evals(service([row], "checks") + " judge=j").run
    assert run.metrics["passed"] == 1 and 'By ["p1"].' in server.requests[1].text
    assert run.report["roles"]["model"]["usage"]["prompt_tokens"] == 4


@pytest.mark.parametrize(
    ("options", "more", "message"),
    [
        ({"body": {"q": "{question}"}}, "", "line 1: model.args.body has {question}"),
        ({"body": {"q": "{{input}}"}}, "", "no placeholder"),
        ({"path": "/{input}"}, "", "can be used only in model.args.body"),
        ({}, "model.args.url=null", "model.args.url is needed"),
        ({}, "model.args.url=bot.example", "not an http(s) address"),
        ({}, "model.args.replay=a", "Closest: reply"),
        ({}, "\"model.args.headers.X='a\nb: c'\"", "not allowed in an HTTP header"),
        ({}, "model.api_key_env=BOT_KEY", "BOT_KEY, which is not set"),
    ],
)
def test_bad_settings_are_refused(evals, service, options, more, message):
    evals.refuses(f"{service(**options)} {more}", message)


@pytest.mark.slow
def test_it_is_retried_as_any_server_is(evals, server, service):
    line, answer = service(3), server.respond
    faults = [failure(503), DROP, failure(429, headers={"retry-after": "0"})]
    server.respond = lambda request: faults.pop() if faults else answer(request)
    run = evals(line).run
    assert (run.metrics["accuracy"], run.report["roles"]["model"]["retries"]) == (1, 3)
    server.respond = lambda r: failure(404) if "w1" in r.body["q"] else answer(r)
    assert evals(f"{line} tolerate_errors=0.5").run.report["errors"].keys() == {"not_found"}
    server.answer(failure(401))
    assert "Check its headers" in evals(line, 1).err


def test_secrets_are_sent_and_never_saved(evals, server, service):
    evals.env |= {"BOT_TOKEN": TOKEN, "BOT_KEY": "key-of-the-service"}
    cookie = "a=crumbs-1234; b={conversation_id}"
    headers = f"\"model.args.headers={{X-Token:'Bearer ${{oc.env:BOT_TOKEN}}',Cookie:'{cookie}'}}\""

    def repeats_headers(request):
        said = {"sent": request.headers, "token": TOKEN, "crumbs": "crumbs-1234"}
        return Response({"data": {"answer": "w0."}, **said} if "w0" in request.body["q"] else said)

    server.respond = repeats_headers
    done = evals(f"{service(2)} {headers} model.api_key_env=BOT_KEY", 1)
    evals(f"resume={done.run}", 1, env={"C": cookie})
    saved = done.out + done.err + "".join(path.read_text() for path in done.run.folder.iterdir())
    assert [secret in saved for secret in (TOKEN, "key-of-the", "crumbs-1234")] == [False] * 3
    assert {(r.headers["x-token"], r.headers["authorization"]) for r in server.requests} == {
        (f"Bearer {TOKEN}", "Bearer key-of-the-service")
    }
    assert evals(f"rescore={done.run}", 1, env={"BOT_TOKEN": None}).run.metrics["accuracy"] == 1


@pytest.mark.slow
def test_a_conversation_keeps_its_id_and_shares_nothing_with_another(evals, server, service):
    heard, broken = {}, [failure(400)]

    def remembers(request):
        if request.body["q"] == "b" and broken:
            return broken.pop()
        assert (
            request.path == f"/c/{request.body['session_token']}"
            and "cookie" not in request.headers
        )
        (said := heard.setdefault(request.body["session_token"], [])).append(request.body["q"])
        return Response({"data": {"answer": "".join(said)}}, headers={"set-cookie": "s=1; Path=/"})

    body = {"q": "{input}", "session_token": "{conversation_id}"}
    line = service([{"turns": ["a", "b"], "equals": "ab"}] * 2, "checks", body)
    # An address that is a number gets no cookie in any case.
    url = f"http://localhost:{server.server_port}/c/{{conversation_id}}"
    line += f" \"model.args.url='{url}'\" repeats=2 cache=true model.version=1"
    server.respond = remembers
    first = evals(line, 1).run
    evals(f"resume={first}")
    runs = first, evals(line).run, evals(f"rescore={first}").run
    assert [run.metrics["passed"] for run in runs] == [1, 1, 1]
    assert sorted(heard.values()) == [["a"], *[["a", "b"]] * 8]


@pytest.mark.parametrize("lost", "ab")
def test_a_turn_that_was_heard_but_not_answered_is_not_heard_twice(evals, server, service, lost):
    heard, losses = {}, [failure(400)]

    def remembers(request):
        (said := heard.setdefault(request.headers["cookie"], [])).append(request.body["q"])
        is_lost = said[-1] == lost and losses
        return losses.pop() if is_lost else Response({"data": {"answer": "".join(said)}})

    line = service(
        [{"turns": ["a", "b", "c"], "equals": "abc", "number": 7}],
        "checks",
        {"q": "{input}", "order": "{number}"},
    )
    server.respond = remembers
    run = evals(f"{line} \"model.args.headers.Cookie='id={{conversation_id}}'\"", 1).run
    evals(f"resume={run}")
    assert run.metrics == evals(f"rescore={run}").run.metrics == {"passed": 1, "checks/equals": 1}


@pytest.mark.slow
def test_a_resume_may_move_it(evals, server, other_server, service):
    line, other_server.respond = service(), server.respond
    server.answer(failure(400))
    run = evals(line, 1).run
    evals(f"resume={run} model.args.url={other_server.address}")
    assert run.metrics["accuracy"] == 1
    evals.refuses(f"resume={run} model.args.reply=data", "cannot change model.args.reply")


CLIENT = """
import json, os, urllib.request

def answer(prompt):
    body = {"q": prompt if isinstance(prompt, str) else prompt[-1]["content"]}
    url = os.environ["OPENAI_BASE_URL"]
    with urllib.request.urlopen(url, json.dumps(body).encode()) as response:
        return json.load(response)["data"]["answer"]
"""


@pytest.mark.parametrize("model", ["bot", "python/client:answer"])
@pytest.mark.slow
def test_2000_rows_survive_kills(evals, server, service, model):
    rng, kills, width = random.Random(3), 4, 8
    rows = [
        {"id": n, "contains": rng.choice(["q", "q", "z"])}
        | ({"input": f"q{n}"} if n % 10 else {"turns": [f"hello {n}", f"q{n}"]})
        for n in range(2000)
    ]
    evals.write("client.py", CLIENT)
    line = service(rows, "checks").replace("model=bot", f"model={model} concurrency={width}")
    run = None
    for _ in range(kills):
        target = len(server.requests) + rng.randint(100, 400)
        command = evals.start(f"resume={run}" if run else line)
        server.wait_for(target)
        done = command.signal(signal.SIGKILL).wait(-signal.SIGKILL)
        run = run or done.run
    evals(f"resume={run}")
    wanted = [float(row["contains"] == "q") for row in rows]
    assert [scores["passed"] for scores in run.outcomes.values()] == wanted
    assert run.metrics["passed"] == pytest.approx(sum(wanted) / 2000)
    assert len({json.dumps(body) for body in server.bodies}) == 2200
    assert len(server.requests) <= 2200 + kills * width


def test_without_a_service_a_password_in_braces_is_no_placeholder(evals):
    run = evals("\"model.args.password='{hunter_two}'\"").run
    assert run.config["model"]["args"]["password"].startswith("***")
    assert "hunter_two" not in (run.folder / "config.yaml").read_text()
