"""One client for each endpoint, and one attempt at a request."""

from __future__ import annotations

import asyncio
import atexit
import base64
import contextlib
import functools
import json
import threading
from collections.abc import Mapping
from typing import Any, Literal
from urllib.parse import unquote_to_bytes, urlsplit

import aiohttp
import httpx2
import openai

from evals.core import excerpt
from evals.models.backends import faults
from evals.models.backends.faults import Fault
from evals.models.backends.http.request_loop import RequestLoop
from evals.util import jsonio

MAX_REPLY_BYTES = 32 * 2**20
_JSON_HEADERS = {
    "Accept": "application/json",
    "Accept-Encoding": "identity",
    "Content-Type": "application/json",
}

Peer = Literal["openai", "model", "application"]

_lock = threading.Lock()
_endpoints: dict[tuple[str, str | None, Peer], Endpoint] = {}
_shared_loop = functools.cache(RequestLoop)


def endpoint(base_url: str, key: str | None, peer: Peer) -> Endpoint:
    """Endpoints outlive a run, so that the jobs of a sweep reuse their connections."""
    with _lock:
        if (identity := (base_url, key, peer)) not in _endpoints:
            _endpoints[identity] = Endpoint(*identity)
        return _endpoints[identity]


@atexit.register
def _close_endpoints() -> None:
    for each in _endpoints.values():
        with contextlib.suppress(Exception):
            each.loop.run(each.client.aclose(), timeout=0.3)


class Endpoint:
    """The SDK gives the connections and OpenAI's headers. Its client's `post` is passed over:
    it works the same headers and address out again for each request, at a third of a run's CPU."""

    def __init__(self, base_url: str, key: str | None, peer: Peer) -> None:
        self.loop = _shared_loop()
        address = urlsplit(base_url)
        login, _, host = address.netloc.rpartition("@")
        self._address = address._replace(netloc=host, path=address.path.rstrip("/"))
        self._urls: dict[str, httpx2.URL] = {}
        self.client = openai.DefaultAioHttpClient(
            # Each model's throttle limits the connections; a limit here would be a hidden queue.
            limits=httpx2.Limits(max_connections=0, keepalive_expiry=30),
            timeout=None,
            follow_redirects=False,
            # Loading the system's certificates is slow, and plain HTTP has no use for them.
            verify=address.scheme == "https",
        )
        if peer == "application":
            _keep_no_cookies(self.client)
        sdk = openai.AsyncOpenAI(base_url=base_url, api_key="none", http_client=self.client)
        self._headers = httpx2.Headers({"User-Agent": sdk.user_agent})
        if peer == "openai":  # the SDK takes some from the environment, which are for OpenAI alone
            for name, value in sdk.default_headers.items():
                if isinstance(value, str) and not name.startswith("X-Stainless-"):
                    self._headers[name] = value
        self._headers.update(_JSON_HEADERS)
        if login:
            pair = unquote_to_bytes(f"{address.username}:{address.password or ''}")
            self._headers["Authorization"] = f"Basic {base64.b64encode(pair).decode()}"
        elif key:
            self._headers["Authorization"] = f"Bearer {key}"

    def _url(self, path: str) -> httpx2.URL:
        if path not in self._urls:
            address = self._address._replace(path=self._address.path + path)
            self._urls[path] = httpx2.URL(address.geturl())
        return self._urls[path]

    async def post(self, path: str, body: dict[str, Any], timeout: float) -> dict[str, Any]:
        """One attempt at a model's API. Returns a JSON object with no error, or raises a Fault."""
        reply = faults.json_in((await self._sent(self._url(path), self._headers, body, timeout))[1])
        if not isinstance(reply, dict):
            raise Fault("bad_reply", f"Not a JSON object: {excerpt(reply)}")
        if reply.get("error"):
            raise faults.from_error(200, reply)
        return reply

    async def post_to(
        self, target: str, headers: Mapping[str, str], body: object, timeout: float
    ) -> tuple[str, str]:
        """One attempt at any path and query of this host. Returns the content type and the text."""
        origin = self._address._replace(path="", query="", fragment="").geturl()
        merged = self._headers.copy()
        merged.update(headers)
        return await self._sent(httpx2.URL(origin + target), merged, body, timeout)

    async def _sent(
        self, url: httpx2.URL, headers: httpx2.Headers, body: object, timeout: float
    ) -> tuple[str, str]:
        # Given a stream, httpx leaves Host and Content-Length to aiohttp, which is quicker at it.
        content = httpx2.ByteStream(json.dumps(body, default=jsonio.plain).encode())
        request = httpx2.Request("POST", url, headers=headers, stream=content)
        request.read()  # Unread, it would be sent in chunks, which some servers refuse.
        try:
            async with asyncio.timeout(timeout):
                response = await self.client.send(request, stream=True)
                text = await _limited_text(response)
        except TimeoutError:
            raise Fault("timeout", f"No reply within the timeout of {timeout:g} s.") from None
        except (aiohttp.ClientError, httpx2.HTTPError, OSError) as error:
            raise _connection_fault(error) from None
        if not response.is_success:
            raise faults.from_status(response.status_code, text, response.headers)
        return response.headers.get("content-type", ""), text


def _keep_no_cookies(client: Any) -> None:
    """All samples share the client, so a session's cookie would make one conversation of them."""

    def session(transport: Any) -> aiohttp.ClientSession:
        connector = aiohttp.TCPConnector(ssl=transport.ssl_context, limit=0, keepalive_timeout=30)
        return aiohttp.ClientSession(connector=connector, cookie_jar=aiohttp.DummyCookieJar())

    for transport in filter(None, [client._transport, *client._mounts.values()]):
        transport.client = functools.partial(session, transport)


def _connection_fault(error: BaseException) -> Fault:
    """The transport reports most kinds as a timeout; the cause tells which it was."""
    causes = [error]
    while causes[-1].__cause__:
        causes.append(causes[-1].__cause__)
    for cause in causes:
        if isinstance(cause, aiohttp.ClientConnectorCertificateError):
            return Fault("untrusted", excerpt(cause.certificate_error), "halt")
        if isinstance(cause, aiohttp.ClientConnectorError):
            return Fault("unreachable", excerpt(cause.os_error.strerror or cause.os_error))
    return Fault("connection", f"Connection lost: {excerpt(repr(causes[-1]))}")


async def _limited_text(response: httpx2.Response) -> str:
    """A response's body. Reading stops once it is, unpacked, past the limit on size."""
    length = response.headers.get("content-length", "")
    announced, body = int(length) if length.isdecimal() else 0, bytearray()
    async with contextlib.aclosing(response), contextlib.aclosing(response.aiter_bytes()) as chunks:
        async for chunk in chunks:
            body += chunk
            if max(len(body), announced) > MAX_REPLY_BYTES:
                limit = f"The reply is past the limit of {MAX_REPLY_BYTES >> 20} MB."
                raise Fault("reply_too_large", limit, "fail")
    return body.decode(response.encoding or "utf-8", "replace")
