"""The way to a server: TLS, proxies, and the parts of its address."""

import json
import ssl

import pytest
import trustme

from tests.support.server import Server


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
