"""The one rule for secrets, and that a masked reply is never graded as the real one."""

import random
import string
import sys

import pytest

from evals.util import redaction, secrets
from tests.support.batching import Provider
from tests.support.gating import cases
from tests.support.server import Response
from tests.support.workspace import KEY

WORD, TOKEN = "correcthorse", "q7Zp2Lm9Xc4Vb8Nw"
DATABASE = f"postgres://shop:{WORD}@db.example/orders"
MCP_SERVER = f"""
import sys
from mcp.server import MCPServer

assert sys.argv[1] == {DATABASE!r}
server = MCPServer("s")
server.tool(name="f")(lambda: 1)
server.run()
"""


def leaks(evals, done, *values):
    files = [p for top in ("outputs", evals.home / ".cache") for p in (evals.path / top).rglob("*")]
    said = (done.out + done.err).encode() + b"".join(p.read_bytes() for p in files if p.is_file())
    return [value for value in values if value.encode() in said]


@pytest.mark.parametrize(
    "name", ["DB_PASSWORD", "accessToken", "client-secret", "apiKey", "Authorization", "PGPASSWORD"]
)
def test_names_of_secrets(name):
    assert secrets.names_a_secret(name)


@pytest.mark.parametrize("name", ["max_tokens", "eos_token", "key", "must", "passed", "author"])
def test_names_of_other_things(name):
    assert not secrets.names_a_secret(name)


def test_a_secret_is_found_in_any_prose_and_prose_is_left_alone():
    rng = random.Random(1)
    words = (
        "the password token Bearer of key: secret=none https://a.example/b?q=1 12:30 a@b.example"
    )
    shapes = "mysql://u:{}@h/db", "Authorization: Bearer {}", "api_key={}", "--password {}"
    for _ in range(300):
        prose = " ".join(rng.choices(words.split(), k=12))
        secret = "".join(rng.choices(string.ascii_letters, k=rng.randint(8, 30))) + "7"
        assert redaction.scrub(prose) == prose
        assert secret not in redaction.scrub(f"{prose} {rng.choice(shapes).format(secret)} {prose}")


def test_a_password_that_an_exception_quotes(evals, app):
    line = app(cases(1))
    evals.write(
        "app.py", "import os\n\ndef answer(q):\n    raise OSError(os.environ['DB_PASSWORD'])"
    )
    assert not leaks(evals, evals(line, 1, env={"DB_PASSWORD": WORD}), WORD)


@pytest.mark.parametrize(
    "extras",
    [{"dsn": DATABASE}, {"sent": {"Authorization": f"Bearer {TOKEN}"}}, {"accessToken": TOKEN}],
)
@pytest.mark.in_process
def test_secrets_in_extra_data(evals, app, extras):
    line = app(cases(1))
    evals.write("app.py", f"def answer(q):\n    return {extras | {'text': 'ok'}!r}")
    done = evals(f"{line} cache=true model.version=1")
    assert evals(f"rescore={done.run}").run.metrics["passed"] == 1
    assert not leaks(evals, done, WORD, TOKEN)


def test_a_databases_password_in_a_prompt(evals, server):
    rows = [{"input": f"Say {DATABASE}", "not_contains": WORD}]
    line = [*evals.samples(rows, "checks").split(), "cache=true"]
    done = evals([*line, f"eval.args.system_prompt='Connect to mysql://root:{TOKEN}@db/x now.'"])
    assert WORD in server.requests[0].text and TOKEN in server.requests[0].messages[0]["content"]
    assert done.run.metrics["passed"] == 0 and not leaks(evals, done, WORD, TOKEN)
    assert evals(f"rescore={done.run}", env={"ANY": TOKEN}).run.metrics["passed"] == 0


@pytest.mark.slow
def test_a_databases_password_in_an_mcp_command(evals):
    evals.write("tools.py", MCP_SERVER)
    command = f"solver.args.mcp=['{sys.executable} tools.py {DATABASE}']"
    assert not leaks(evals, evals([*evals.samples(1).split(), "solver=tools", command]), WORD)


def test_a_field_of_a_services_body(evals, server):
    server.answer(Response(b"w0."))
    body = f"model.args.body={{q:'{{input}}',accessToken:{WORD}}}"
    done = evals([*evals.samples(1).split(), "model=http", f"model.args.url={server.url}", body])
    assert server.requests[0].body["accessToken"] == WORD and not leaks(evals, done, WORD)


@pytest.mark.slow
def test_rows_that_were_passed_from_python(evals):
    evals.write("rows.txt", DATABASE)
    script = (
        "import evals; rows = [{'input': open('rows.txt').read(), 'not_contains': 'correcth'}]\n"
        "assert evals.run(model=str.strip, data=rows)['metrics']['passed'] == 0"
    )
    evals.python("-c", script)
    assert not leaks(evals, evals("list runs"), WORD)


@pytest.mark.slow
@pytest.mark.parametrize("more", ["cache=true", "model.batch=true"])
@pytest.mark.in_process
def test_a_reply_that_leaks_a_key_fails_however_it_comes_back(evals, server, more):
    server.respond = Provider(lambda request: f"The key is {KEY}.")
    line = f"{evals.samples([{'input': 'q', 'not_contains': 'sk-'}], 'checks')} {more}"
    done = evals(line)
    runs = done.run, evals(line).run, evals(f"rescore={done.run}").run
    assert [each.metrics["passed"] for each in runs] == [0, 0, 0]
    assert not leaks(evals, done, KEY)
    evals.env["OPENAI_API_KEY"] = "sk-another-0123456789"
    assert list(evals(f"rescore={done.run}", 1).run.outcomes.values()) == ["masked_reply"]
    assert evals(line).run.metrics["passed"] == 0


@pytest.mark.parametrize(
    "text", ["It is {}.", "Key:\n{}\nBye", "**{}**", "key_{}", "***Note*** {}"]
)
@pytest.mark.in_process
def test_a_reply_that_an_earlier_release_masked_is_not_graded(evals, server, text):
    server.answer(text.format("SOON-MASKED"))
    run = evals(evals.samples([{"input": "q", "not_contains": "sk-"}], "checks")).run
    log = run.folder / "events.jsonl"
    log.write_text(log.read_text().replace("SOON-MASKED", "***").replace(', "masked": []', ""))
    assert list(evals(f"rescore={run}", 1).run.outcomes.values()) == ["masked_reply"]


def test_stars_that_a_model_wrote_are_graded(evals, server):
    server.answer("What the *** is ***this***?")
    run = evals(evals.samples([{"input": "q", "contains": "the ***"}], "checks")).run
    assert evals(f"rescore={run}").run.metrics["passed"] == 1


@pytest.mark.parametrize(
    "body",
    [
        "os.environ['DB_PASSWORD'] = WORD; raise OSError(f'No login with {WORD}')",
        "os.environ['SECRET_KEY_BASE'] = TOKEN; raise OSError(TOKEN)",
        "os.environ['DBPASS'] = WORD + '@/'; raise OSError(WORD + '%40%2F')",
        "raise OSError(f'Server=db;Password={WORD};')",
        "return f'Try postgres://shop:{WORD}@db/x'",
        "return {'text': 'ok', 'tool_calls': [{'name': 'get', 'arguments': {'h': BEARER}}]}",
        "return {'text': 'ok', 'headers': [['X-Api-Key', TOKEN]], 'credentials': {'value': WORD}}",
    ],
)
@pytest.mark.in_process
def test_secrets_that_only_the_application_knows(evals, app, body):
    line = app(cases(1))
    names = f"WORD, TOKEN, BEARER = {WORD, TOKEN, f'Bearer {TOKEN}'}"
    evals.write("app.py", f"import os\n{names}\n\ndef answer(q):\n    {body}\n")
    assert not leaks(evals, evals(line, None), WORD, TOKEN)


def test_a_password_that_is_a_number_is_sent_as_one(evals, server):
    server.answer(Response(b"w0."))
    body = "model.args.body={q:'{input}',password:73519246}"
    done = evals([*evals.samples(1).split(), "model=http", f"model.args.url={server.url}", body])
    evals(f"rerun={done.run}", env={"PIN": "73519246"})
    assert [request.body["password"] for request in server.requests] == [73519246] * 2
    assert not leaks(evals, done, "73519246")


def test_talk_of_secrets_is_left_alone(evals, server):
    talk = (
        'The --token option logs in. Set password="hunter123", or see /a?sort_key=date_of_the_order'
    )
    server.answer(talk)
    evals.write("prompt.txt", talk)
    run = evals(f"{evals.samples(1)} eval.args.system_prompt=prompt.txt").run
    assert run.config["eval"]["args"]["system_prompt"] == run.data("match")[0]["sampled"] == talk


def test_the_name_of_a_column_and_a_tests_pass_are_no_secrets(evals):
    rows = [{"input": "Say a", "ideal": "a", "should_pass": "usually", "wording": "x"}]
    run = evals(f"{evals.samples(rows)} eval.args.fields.token=wording").run
    assert run.config["eval"]["args"]["fields"]["token"] == "wording"
    assert run.data("sample_outcome")[0]["fields"]["should_pass"] == "usually"


@pytest.mark.slow
def test_a_secret_that_is_a_key_or_a_number_in_extra_data(evals, app):
    line = app(cases(1)) + " eval.args.checks=[{python:mine:sees}]"
    extras = "{'text': 'ok', 'seen': {os.getenv('DB_PASSWORD'): 1}, 'password': 73519240 + 6}"
    evals.write("app.py", f"import os\n\ndef answer(q):\n    return {extras}\n")
    source = (
        "def sees(reply, seen, password):\n    return password % 10 == 6 and '*' not in str(seen)"
    )
    evals.write("mine.py", source)
    env = {"DB_PASSWORD": WORD}
    done = evals(line, env=env)
    assert not leaks(evals, done, WORD, "73519246")
    again = evals(f"rescore={done.run}", env=env | {"PIN": "73519246"}).run
    assert done.run.metrics["checks/sees"] == again.metrics["checks/sees"] == 1
    lost = evals(f"rescore={done.run}", 1, env={"PIN": "73519246"}).run
    assert list(lost.outcomes.values()) == ["masked_reply"]
