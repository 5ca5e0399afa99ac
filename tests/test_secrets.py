"""A secret reaches its server, and no file, message or other server."""

import base64

import pytest

from tests.support.server import Response, echo
from tests.support.workspace import KEY

SECRET = "hunter2hunter2hunter2"


def everything(evals, done):
    files = (path for path in evals.path.glob("outputs/**/*") if path.is_file())
    return done.out + done.err + "".join(path.read_text("utf-8") for path in files)


def test_a_key_inside_any_setting_is_sent_whole_and_saved_nowhere(evals, server):
    server.answer(Response({"output": f"You sent {KEY}."}))
    line = [
        *evals.samples(1).split(),
        "-m",
        "model=http",
        f"model.args.url={server.url}",
        "model.args.reply=output",
        "model.args.body={all:'{messages}'}",
    ]
    line += ["model.args.headers.X-Trace='id ${oc.env:OPENAI_API_KEY} ${oc.env:OTHER_TOKEN}'"]
    line += ["eval.args.system_prompt='Use ${oc.env:OPENAI_API_KEY}.'"]
    done = evals(line, env={"OTHER_TOKEN": SECRET})
    assert KEY not in everything(evals, done) and SECRET not in everything(evals, done)
    evals.refuses(f"rerun={done.run}", "without its secret")
    evals(f"rerun={done.run}", env={"OTHER_TOKEN": SECRET})
    assert [r.headers["x-trace"] for r in server.requests] == [f"id {KEY} {SECRET}"] * 2


def test_other_places_for_a_secret(evals, server):
    url = server.url.replace("//", "//me@corp.example:pass word9@")
    line = [*evals.samples(1).split(), f"model.base_url='{url}'"]
    line += ["model.params.user='of ${oc.env:DB_PASSWORD}'"]
    line += ["model.params.extra_headers.X-Gate-Key='${oc.env:GATE}'"]
    said = everything(evals, evals(line, env={"DB_PASSWORD": "hunter222", "GATE": "sesame"}))
    assert not any(secret in said for secret in ("word9", "hunter222", "sesame"))
    body = server.requests[0].body
    assert (body["user"], body["extra_headers"]) == ("of hunter222", {"X-Gate-Key": "sesame"})


@pytest.mark.parametrize("login", [SECRET, f"{SECRET}:", f"{SECRET}:x-oauth-basic"])
def test_a_token_as_an_addresss_user(evals, server, login):
    url = server.url.replace("//", f"//{login}@")
    done = evals([*evals.samples(1).split(), f"model.base_url='{url}'"])
    assert SECRET not in everything(evals, done)
    evals(f"rerun={done.run}", env={"MY_SERVER": url})
    sent = {base64.b64decode(r.headers["authorization"].split()[1]) for r in server.requests}
    assert [pair.decode().partition(":")[0] for pair in sent] == [SECRET]


@pytest.mark.parametrize(
    "key", ["model.base_url", "eval.args.samples_jsonl", "recorder=http recorder.url"]
)
def test_a_password_with_a_slash(evals, server, key):
    url = server.url.replace("//", f"//me:a/{SECRET}@")
    done = evals(f"{evals.samples(1)} {key}='{url}'".split(), None)
    assert SECRET not in everything(evals, done)


def test_a_code_on_a_recorders_address(evals, other_server):
    other_server.answer(Response({}))
    url = f"recorder.url='{other_server.address}/in?code={SECRET}'"
    done = evals([*evals.samples(1).split(), "recorder=http", url])
    assert SECRET not in everything(evals, done)
    assert other_server.requests[0].path == f"/in?code={SECRET}"


@pytest.mark.slow
def test_a_signed_address_is_fetched_as_it_is_and_a_rerun_says_what_it_lacks(evals, other_server):
    other_server.answer(Response({"input": "Say a", "ideal": "a"}))
    path = f"/a@b/q%2B.jsonl?X-Amz-Credential=ID%2F2026%2Fs3&X-Amz-Signature={SECRET}%3D"
    line = ["model=m", "eval=match", f"eval.args.samples_jsonl='{other_server.address}{path}'"]
    done = evals(line)
    assert SECRET not in everything(evals, done)
    evals.refuses(f"rerun={done.run}", "without its secret", "as an override")
    evals([f"rerun={done.run}", line[-1]])
    assert [request.path for request in other_server.requests] == [path] * 2


@pytest.mark.parametrize("mode", ["rerun", "resume"])
def test_a_new_servers_key_does_not_go_to_the_saved_address(evals, server, other_server, mode):
    run = evals(evals.samples(1)).run
    moved = {"OPENAI_BASE_URL": other_server.url, "OPENAI_API_KEY": "sk-other-0123456789"}
    evals.refuses(f"{mode}={run}", server.url, other_server.url, "model.base_url=", env=moved)
    evals(f"{mode}={run} model.base_url={other_server.url}", env=moved)
    assert len(server.requests) == 1


@pytest.mark.slow
def test_a_key_or_an_address_that_changes_alone_stops_nothing(evals, server, other_server):
    run = evals(evals.samples(1)).run
    evals(f"rerun={run}", env={"OPENAI_API_KEY": "sk-other-0123456789"})
    evals(f"rerun={run}", env={"OPENAI_BASE_URL": other_server.url})
    evals(f"rescore={run}", env={"OPENAI_BASE_URL": other_server.url, "OPENAI_API_KEY": "sk-other"})
    assert list(map(echo, server.requests)) == ["w0."] * 3


@pytest.mark.slow
def test_a_run_that_has_no_record_of_its_key_stops_at_its_first_request(
    evals, server, other_server
):
    run = evals(evals.samples(1)).run
    config = run.config
    del config["provenance"]["keys"]
    evals.write(run.folder / "config.yaml", config)
    moved = {"OPENAI_BASE_URL": other_server.url}
    evals(f"resume={run}", env=moved)
    done = evals(f"rerun={run}", 1, env=moved)
    assert "model.base_url=" in done.err
    evals(f"resume={done.run}", 1, env=moved)
    assert len(server.requests) == 1
    evals(f"resume={done.run} model.base_url={server.url}", env=moved)
    assert (len(server.requests), other_server.requests) == (2, [])
