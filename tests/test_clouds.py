"""Bedrock and Vertex, with botocore and google-auth as they are and issuers on loopback."""

import json
import sys
from datetime import UTC, datetime, timedelta

import pytest
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.support.messages import claude
from tests.support.server import Response, echo, failure

pytestmark = pytest.mark.in_process

CLAUDE = "global.anthropic.claude-haiku-5-5"
SECRET = "wJalr0123456789secret"
RUNTIME = "bedrock-runtime.eu-west-1.amazonaws.com"


def line(evals, model, rows=1):
    return f"{evals.samples(rows)} model={model} concurrency=1"


def any_api(request):
    if "messages" not in request.path and "Predict" not in request.path:
        return echo(request)
    request.version = request.body.pop("anthropic_version", None)
    return claude(echo)(request)


def is_signed(request, secret, service, region):
    """As the server checks it: from the bytes and the headers that arrived."""
    fields = dict(
        each.split("=") for each in request.headers["authorization"].split(" ", 1)[1].split(", ")
    )
    signed = {name: request.headers[name] for name in fields["SignedHeaders"].split(";")}
    url = f"https://{request.headers['host']}{request.path}"
    signed.pop("x-amz-content-sha256", None)
    again = AWSRequest("POST", url, signed, json.dumps(request.body).encode())
    again.context["timestamp"] = request.headers["x-amz-date"]
    auth = SigV4Auth(Credentials("any", secret), service, region)
    again.headers["x-amz-content-sha256"] = auth.payload(again)
    text = auth.string_to_sign(again, auth.canonical_request(again))
    return auth.signature(text, again) == fields["Signature"]


def leaks(run, secret):
    return any(secret in path.read_text("utf-8") for path in run.folder.glob("*.*"))


@pytest.fixture
def aws(evals, hosts):
    hosts.respond = any_api
    evals.env["AWS_REGION"] = "eu-west-1"
    evals.env["AWS_SHARED_CREDENTIALS_FILE"] = str(path := evals.home / "credentials")

    def save(key):
        path.write_text(f"[default]\naws_access_key_id={key}\naws_secret_access_key={SECRET}\n")

    save("FIRST")
    return save


@pytest.mark.parametrize(
    ("model", "more", "url", "service", "region"),
    [
        (CLAUDE, "", f"{RUNTIME}/anthropic/v1/messages", "bedrock", "eu-west-1"),
        (CLAUDE, "model.stream=true", f"{RUNTIME}/anthropic/v1/messages", "bedrock", "eu-west-1"),
        (
            "openai.gpt-oss-120b-1:0",
            "",
            f"{RUNTIME}/openai/v1/chat/completions",
            "bedrock",
            "eu-west-1",
        ),
        (
            "anthropic.claude-haiku-5-5",
            "model.base_url=https://bedrock-mantle.us-east-2.api.aws/anthropic/v1",
            "bedrock-mantle.us-east-2.api.aws/anthropic/v1/messages",
            "bedrock-mantle",
            "us-east-2",
        ),
    ],
)
def test_bedrock_gets_a_signed_request(evals, hosts, aws, model, more, url, service, region):
    run = evals(f"{line(evals, f'bedrock/{model}')} {more}").run
    assert (hosts.urls, hosts.bodies[0]["model"]) == ([url], model)
    assert is_signed(hosts.requests[0], SECRET, service, region)
    assert not is_signed(hosts.requests[0], "another", service, region)
    assert run.metrics["accuracy"] == 1 and run.report["cost_usd"] > 0


def test_a_bedrock_api_key_goes_before_a_signature(evals, hosts, aws):
    evals.env["AWS_BEARER_TOKEN_BEDROCK"] = "ABSK0123456789"
    evals(line(evals, f"bedrock/{CLAUDE}"))
    assert hosts.requests[0].headers["authorization"] == "Bearer ABSK0123456789"


def keys_of(hosts):
    return [r.headers["authorization"].partition("=")[2].partition("/")[0] for r in hosts.requests]


def test_aws_credentials_that_are_about_to_expire_are_renewed(evals, hosts, aws):
    soon = (datetime.now(UTC) + timedelta(minutes=5)).isoformat()
    issued = {"Version": 1, "SecretAccessKey": SECRET, "SessionToken": "IQo0123456789"}
    script = f"import json, os\nprint(json.dumps({issued | {'Expiration': soon}} | "
    script = evals.write("issue.py", script + "{'AccessKeyId': os.urandom(8).hex()}))")
    (evals.home / "credentials").write_text(
        f"[default]\ncredential_process={sys.executable} {script}"
    )
    hosts.respond = lambda request: claude(lambda r: r.headers["x-amz-security-token"])(request)
    run = evals(line(evals, f"bedrock/{CLAUDE}", 3)).run
    assert len(set(keys_of(hosts))) == 3
    assert not leaks(run, "IQo0123456789")


def test_aws_credentials_that_are_refused_are_read_again_once(evals, hosts, aws):
    expired = Response({"message": "The security token included in the request is expired"}, 403)

    def respond(request):
        aws("SECOND")
        is_valid = keys_of(hosts)[-1] == "SECOND" and len(hosts.requests) < 4
        return any_api(request) if is_valid else expired

    hosts.respond = respond
    done = evals(line(evals, f"bedrock/{CLAUDE}", 5), 1)
    assert keys_of(hosts) == ["FIRST", *["SECOND"] * 4]
    assert "refused your AWS credentials" in done.err and len(done.run.outcomes) == 2


@pytest.fixture
def google(evals, hosts, other_server):
    """Its `lifetime` is that of the next tokens."""
    key = rsa.generate_private_key(65537, 2048).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    account = {"type": "service_account", "project_id": "mine", "client_email": "a@mine.invalid"}
    account |= {"private_key": key.decode(), "token_uri": f"{other_server.address}/token"}
    evals.env["GOOGLE_APPLICATION_CREDENTIALS"] = str(evals.write("key.json", json.dumps(account)))

    def issue(request):
        token = f"ya29.token-{len(other_server.requests)}"
        return Response({"access_token": token, "expires_in": other_server.lifetime})

    hosts.respond, other_server.respond, other_server.lifetime = any_api, issue, 3600
    return other_server


def tokens_of(hosts):
    return [int(request.headers["authorization"].rpartition("-")[2]) for request in hosts.requests]


@pytest.mark.parametrize(
    ("location", "stream", "host", "verb"),
    [
        (None, False, "aiplatform", "rawPredict"),
        ("us-east5", True, "us-east5-aiplatform", "streamRawPredict"),
        ("eu", False, "aiplatform.eu.rep", "rawPredict"),
    ],
)
def test_claude_on_vertex(evals, hosts, google, location, stream, host, verb):
    evals.env["GOOGLE_CLOUD_LOCATION"] = location
    run = evals(f"{line(evals, 'vertex/claude-haiku-4-5@20251001', 2)} model.stream={stream}").run
    place = f"{host}.googleapis.com/v1/projects/mine/locations/{location or 'global'}"
    url = f"{place}/publishers/anthropic/models/claude-haiku-4-5@20251001:{verb}"
    assert (hosts.urls, tokens_of(hosts)) == ([url] * 2, [1, 1])
    assert hosts.requests[0].version == "vertex-2023-10-16" and "model" not in hosts.bodies[0]
    assert run.metrics["accuracy"] == 1
    assert run.report["cost_usd"] == pytest.approx(40e-6 * (1.1 if location else 1))


@pytest.mark.parametrize("model", ["gemini-3.8-flash", "google/gemini-3.8-flash"])
def test_gemini_on_vertex_with_tokens_that_expire(evals, hosts, google, model):
    evals.env["GOOGLE_CLOUD_PROJECT"], google.lifetime = "other", 1
    run = evals(line(evals, f"vertex/{model}", 3)).run
    path = "/v1/projects/other/locations/global/endpoints/openapi/chat/completions"
    assert (hosts.requests[0].path, hosts.bodies[0]["model"]) == (path, "google/gemini-3.8-flash")
    assert tokens_of(hosts) == [1, 2, 3] and run.report["cost_usd"] > 0


def test_a_token_that_is_refused_is_replaced_and_is_never_shown(evals, hosts, google):
    hosts.respond = lambda r: (
        failure(401) if tokens_of(hosts) == [1] else r.headers["authorization"]
    )
    run = evals(line(evals, "vertex/gemini-3.8-flash", 2)).run
    assert tokens_of(hosts) == [1, 2, 2] and not leaks(run, "ya29.token")


def test_a_sign_in_that_has_lapsed_stops_the_run(evals, hosts, google):
    google.answer(Response({"error": "invalid_grant"}, 400))
    done = evals(line(evals, "vertex/gemini-3.8-flash", 3), 1)
    assert "Google Cloud credentials" in done.err and "invalid_grant" in done.err
    assert (done.run.outcomes, hosts.requests) == ({}, [])


@pytest.mark.parametrize(
    ("more", "env", "phrase"),
    [
        (f"bedrock/{CLAUDE}", {}, "Set AWS_REGION"),
        (f"bedrock/{CLAUDE}", {"AWS_REGION": "us-east-1"}, "needs AWS credentials"),
        (f"bedrock/{CLAUDE}", {"AWS_PROFILE": "absent"}, "absent"),
        (f"bedrock/{CLAUDE}", {"AWS_PROFILE": "absent", "AWS_REGION": "us-east-1"}, "absent"),
        (f"bedrock/{CLAUDE} model.batch=true", {"AWS_REGION": "us-east-1"}, "Drop model.batch"),
        ("vertex/x", {}, "gcloud auth application-default login"),
        ("vertex/x", {"GOOGLE_CLOUD_PROJECT": "p"}, "gcloud auth application-default login"),
        ("vertex/x", {"GOOGLE_CLOUD_LOCATION": "a.invalid/"}, "GOOGLE_CLOUD_LOCATION"),
        ("vertex/x model.base_url=https://api.x.ai/v1", {}, "must not get your google credentials"),
    ],
)
def test_what_is_missing_is_named_before_anything_is_sent(evals, more, env, phrase):
    evals.env |= env
    evals.refuses(f"model={more}", phrase)
