"""The way to a server: TLS, proxies, and the parts of its address."""

import json
import socket
import ssl

import openai
import pytest
import trustme

from evals.models.apis.transport import _lasting_socket
from tests.support.server import Server, failure
from tests.support.workspace import KEY


@pytest.fixture
def secure_server(tmp_path):
    authority = trustme.CA()
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    with Server(tls=tls) as started:
        started.authority = str(tmp_path / "authority.pem")
        authority.cert_pem.write_to_path(started.authority)
        yield started


def test_a_server_is_sent_nothing_until_its_certificate_is_trusted(evals, secure_server):
    line = f"{evals.samples(2)} model.base_url={secure_server.url} model.max_attempts=1"
    done = evals(line, 1)
    assert "is not trusted" in done.err + done.out
    assert "SSL_CERT_FILE" in done.err + done.out
    assert not secure_server.requests
    trusted = evals(line, env={"SSL_CERT_FILE": secure_server.authority})
    assert trusted.run.metrics["accuracy"] == 1


@pytest.mark.parametrize("exempt", ["", "127.0.0.1"])
def test_requests_go_through_the_environments_proxy(evals, server, other_server, exempt):
    evals(evals.samples(1), env={"HTTP_PROXY": other_server.address, "NO_PROXY": exempt})
    assert [request.path for request in server.requests + other_server.requests] == [
        "/v1/chat/completions" if exempt else f"{server.url}/chat/completions"
    ]
    assert bool(server.requests) == bool(exempt)


@pytest.mark.parametrize(("end", "query"), [("/", ""), ("?a=1&a=b%20c", "?a=1&a=b%20c")])
def test_the_path_goes_between_an_address_and_its_query(evals, server, end, query):
    evals([*evals.samples(1).split(), f"model.base_url='{server.url}{end}'"])
    assert server.requests[0].path == f"/v1/chat/completions{query}"


def test_a_request_names_its_host_and_its_length(evals, server):
    evals(evals.samples(1))
    headers = {name.lower(): value for name, value in server.requests[0].headers.items()}
    assert f"http://{headers['host']}" == server.address
    assert int(headers["content-length"]) == len(json.dumps(server.requests[0].body))
    assert "transfer-encoding" not in headers


@pytest.mark.filterwarnings("ignore:deprecated")
@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.slow
def test_a_request_is_what_openais_own_package_sends(evals, server, monkeypatch, stream):
    env = {
        "OPENAI_ORG_ID": "org",
        "OPENAI_PROJECT_ID": "p",
        "OPENAI_CUSTOM_HEADERS": "X-A: 1\nX-B: b:c",
    }
    server.answer(failure(400))
    line = evals.samples([{"input": "Grüße", "ideal": "x"}])
    evals(f"-m {line} model.api=chat,completions,responses model.stream={stream}", 1, env=env)
    for name, value in (env | {"NO_PROXY": "127.0.0.1"}).items():
        monkeypatch.setenv(name, value)
    with openai.OpenAI(base_url=server.url, api_key=KEY) as sdk:
        ways = sdk.chat.completions, sdk.completions, sdk.responses
        for ours, way in zip(list(server.requests), ways, strict=True):
            with pytest.raises(openai.BadRequestError):
                way.create(**ours.body)  # It takes no parameter that it does not know.
            theirs = server.requests[-1]
            assert (ours.path, ours.body) == (theirs.path, theirs.body)
            own = ("x-stainless", "user-agent", "accept-encoding", "connection", "content-length")
            needed = {k: v for k, v in theirs.headers.items() if not k.startswith(own)}
            assert ours.headers.items() >= needed.items()


@pytest.mark.slow
def test_a_run_does_not_load_openais_package(evals):
    script = "import sys, evals\nevals.run(sys.argv[1])\nassert 'openai' not in sys.modules"
    assert not evals.python("-c", script, evals.samples(1)).stdout


def test_a_connection_is_kept_alive_through_a_long_silence():
    with _lasting_socket((socket.AF_INET, socket.SOCK_STREAM, 0)) as made:
        assert made.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)


def test_a_proxy_that_wants_a_login_for_a_tunnel_stops_the_run(evals, secure_server, other_server):
    other_server.answer(failure(407))
    env = {"HTTPS_PROXY": other_server.address, "NO_PROXY": ""}
    done = evals(f"{evals.samples(1)} model.base_url={secure_server.url}", 1, env=env)
    assert "wants a login" in done.err and not secure_server.requests
    assert "authorization" not in other_server.requests[0].headers
