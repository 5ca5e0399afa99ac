"""Posting to one address within its rate: the one retry loop."""

from __future__ import annotations

import asyncio
import os
import random
import re
from collections.abc import Awaitable, Callable, Mapping
from typing import TYPE_CHECKING, TypeVar
from urllib.parse import urlsplit

from evals.core import Backend, Charge, Halt, InputError, Reply, closest
from evals.core.model_spec import ModelSpec
from evals.engine.run_state import RunOptions, logger
from evals.engine.scope import current_scope
from evals.models.apis.apis import APIS
from evals.models.clouds import CLOUDS
from evals.models.faults import Fault
from evals.models.keys import keep_key_at_home
from evals.models.limits import AttemptResult, Throttle
from evals.util import redaction
from evals.util.event_loop import on_loop

if TYPE_CHECKING:
    from evals.models.apis.transport import Endpoint

T = TypeVar("T")
R = TypeVar("R")
#: One attempt, and what makes a reply of its response and starting time. Either may raise a Fault.
Post = Callable[["Endpoint"], Awaitable[T]]
Read = Callable[[T, float], Reply]

_LONGEST_BACKOFF = 30.0
_LONGEST_RETRY_AFTER = 900.0
_CONNECTION_ATTEMPTS = 3
_TIMEOUTS = 2
_SECONDS_FOR_A_LIST = 5
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_RESULTS: dict[str, AttemptResult] = {"rate_limit": "refused", "timeout": "timed_out"}


class Sender:
    """Holds a server's address and key, and tries again where that can help."""

    def __init__(
        self, spec: ModelSpec, url: str, url_key: str, options: RunOptions, key: str | None = None
    ) -> None:
        """`url_key` is the config key that holds `url`."""
        self._spec, self._url_key = spec, url_key
        self.address: str = redaction.conceal(url)
        if not key:  # A key that code passes was chosen for this address.
            keep_key_at_home(self.address, spec.api_key_env, spec.cloud)
        self._key = key or os.environ.get(spec.api_key_env or "", "").strip() or None
        redaction.register_key(self._key or "")
        per_minute = spec.requests_per_minute and spec.requests_per_minute / options.part.peers
        self._limits = options.concurrency, per_minute, options.most_at_once
        self._throttle = Throttle(*self._limits)
        self._withheld, self._has_budget = options.withheld.get(self.address), options.has_budget
        self.cloud = CLOUDS[spec.cloud]() if spec.cloud else None
        self._endpoint: Endpoint | None = None
        self._listing: asyncio.Future[list[str]] | None = None

    def validate(self) -> None:
        spec, section = self._spec, self._url_key.partition(".")[0]
        url = redaction.reveal({self._url_key: self.address}).popitem()[1]
        try:
            address = urlsplit(url)
            valid = address.scheme in ("http", "https") and address.hostname and address.port != 0
        except ValueError:
            valid = False
        if not valid:
            raise InputError(f"{self._url_key}={self.address} is not an http(s) address.")
        if spec.api_key_env and not self._key:
            raise InputError(
                f"{spec.label} needs a key in the variable {spec.api_key_env}, which is not set. "
                f"For a server that needs none, add {section}.api_key_env=null."
            )
        if self._key and not (self._key.isascii() and self._key.isprintable()):
            raise InputError(
                f"The API key in {spec.api_key_env} contains a character that is not valid in a "
                "key. Check that it was copied correctly."
            )
        validate_headers(self._own_headers(), f"{section}.headers")
        if self.cloud:
            self.cloud.validate()

    def _own_headers(self) -> dict[str, str]:
        given = {name: text for name, text in self._spec.headers.items() if text is not None}
        return {name: str(text).strip() for name, text in redaction.reveal(given).items()}

    def connect(self) -> Endpoint:
        if self._endpoint is None:
            from evals.models.apis import transport

            spec, headers = self._spec, dict[str, str]()
            if not spec.is_application:
                headers |= APIS[spec.api].headers
                if spec.api_key_env == "OPENAI_API_KEY":
                    headers |= transport.for_openai_alone()
            url, headers = redaction.reveal(self.address), headers | self._own_headers()
            self._endpoint = transport.Endpoint(url, self._key, headers, self.cloud)
        return self._endpoint

    def width(self) -> int:
        # More samples than the limit, so that those that wait to retry leave no slot idle.
        return min(self._throttle.ceiling, 2 * self._throttle.limit)

    def stop(self) -> None:
        on_loop(self._throttle.close)

    async def exchange(self, post: Post[T], read: Read[T], charges: list[Charge]) -> Reply:
        """The reply, or the last Fault. `charges` gets the failed attempts that had usage."""
        reply, attempts = await self._retrying(post, read, charges)
        reply.details["attempts"] = attempts
        return reply

    async def call(self, post: Post[T]) -> T:
        """The same for what is no model's reply, such as the state of a batch."""
        return (await self._retrying(post, lambda response, started: response, []))[0]

    async def _retrying(
        self, post: Post[T], read: Callable[[T, float], R], charges: list[Charge]
    ) -> tuple[R, int]:
        # A model that a module holds outlives the run that stopped it.
        if self._throttle.closed and (run := current_scope().run) and not run.halted:
            self._throttle = Throttle(*self._limits)
        attempt = unreached = timeouts = 0
        while True:
            attempt += 1
            try:
                return await self._attempt(post, read), attempt
            except Fault as fault:
                charges += fault.charges()
                logger.debug(f"Attempt {attempt} failed: {fault.kind}: {fault.message}")
                unreached = unreached + 1 if fault.kind == "unreachable" else 0
                timeouts += fault.kind == "timeout"
                # A budget hears of these only afterwards, and has kept room for one.
                if self._has_budget and sum("usage" in each.data for each in charges) > 1:
                    fault.overruled = "halt" if fault.action == "halt" else "fail"
                if (fault.kind, fault.action) == ("not_found", "halt"):
                    await self._list_models()
                self.give_up_if_due(fault, attempt, unreached, timeouts)
                backoff = min(_LONGEST_BACKOFF, 2.0 ** min(attempt - 2, 10))
                asked = fault.retry_after and fault.retry_after * random.uniform(1, 1.1)
                await self._throttle.sleep(max(asked or 0, backoff * random.uniform(0.5, 1)))

    async def _list_models(self) -> None:
        """Asks once, however many requests have failed."""

        async def names() -> list[str]:
            query = {"limit": "1000"} if self._spec.api == "messages" else {}
            try:
                page = await self.connect().call(
                    "GET", "/models", _SECONDS_FOR_A_LIST, None, **query
                )
                return [str(m["id"]) for m in page["data"] if m.get("lifecycle") != "retired"]
            except (Fault, LookupError, TypeError, AttributeError):
                return []

        if not self._spec.is_application:
            self._listing = self._listing or asyncio.ensure_future(names())
            await asyncio.shield(self._listing)

    def _not_found(self) -> str:
        spec, listing = self._spec, self._listing
        names = listing.result() if listing and listing.done() else []
        if spec.provider == "azure":  # It lists the models that can be deployed.
            return f"{self.address} has no deployment {spec.name}, or its model is retired."
        if spec.name in names:
            return (
                f"{self.address} lists {spec.name}, but did not take the request. The model may "
                "be retired, or the server may lack this API."
            )
        doubt = "" if names else f", or {self._url_key} may be wrong"
        near = closest(spec.name, (name.removeprefix("models/") for name in names))
        return f"{self.address} has no model {spec.name}. It may be retired{doubt}.{near}"

    def give_up_if_due(
        self, fault: Fault, attempt: int, unreached: int = 0, timeouts: int = 0
    ) -> None:
        """Raises the Fault, or Halt, unless another attempt is called for."""
        is_last = attempt >= self._spec.most_attempts or timeouts >= self._most_timeouts
        if fault.action == "halt" or unreached >= _CONNECTION_ATTEMPTS or (unreached and is_last):
            said = f"{self.explanation(fault.kind)} ({fault.message})"
            if "anthropic-workspace-id" in fault.message:
                section = self._url_key.partition(".")[0]
                said += f" Add {section}.headers.anthropic-workspace-id=ID."
            raise Halt(redaction.scrub(said))
        if fault.action == "fail":
            raise fault
        if (fault.retry_after or 0) > _LONGEST_RETRY_AFTER:
            raise Halt(f"{self.address} asks for a pause of {fault.retry_after:.0f} s.")
        if is_last:
            fault.message += f" (after {attempt} attempt{'s' if attempt > 1 else ''})"
            raise fault

    @property
    def _most_timeouts(self) -> int:
        """An attempt that timed out may be billed in full, and the next is likely to end alike."""
        return self._spec.max_attempts or _TIMEOUTS

    def attempts_after(self, fault: Fault) -> int:
        """How many attempts may end in such a fault."""
        return self._most_timeouts if fault.kind == "timeout" else self._spec.most_attempts

    def explanation(self, kind: str) -> str:
        """Why a fault of this kind stops the run."""
        spec, address = self._spec, self.address
        key = f"the key in {spec.api_key_env}" if spec.api_key_env else "a request with no key"
        key = f"your {self.cloud.label} credentials" if self.cloud else key
        if spec.is_application and kind in ("key", "not_found"):
            to_check = self._url_key if kind == "not_found" else "its headers and api_key_env"
            return f"{address} refused the request. Check {to_check}."
        return {
            "quota": f"The quota or credit at {address} is spent.",
            "key": f"{address} refused {key}.",
            "access": f"{address} does not allow {spec.name} for {key}.",
            "not_found": self._not_found(),
            "proxy": f"The proxy on the way to {address} wants a login. Give it in HTTPS_PROXY or "
            "HTTP_PROXY, as http://USER:PASSWORD@HOST:PORT.",
            "no_echo": f"{address} does not give a prompt's log-probabilities, which "
            "loglikelihood needs. vLLM does, and so does model=hf/NAME.",
            "unreachable": f"Cannot connect to {address}. Is the server running?",
            "untrusted": f"The certificate of {address} is not trusted. If you use your own "
            "certificate authority, set SSL_CERT_FILE to the path of its certificate.",
        }[kind]

    async def _attempt(self, post: Post[T], read: Callable[[T, float], R]) -> R:
        if self._withheld:
            raise Halt(self._withheld)
        started = await (throttle := self._throttle).enter()
        result: AttemptResult = "failed"
        try:
            if throttle.closed:
                raise Halt("Stopped.")
            response = await post(self.connect())
            result = "answered"
        except Fault as fault:
            is_pause = fault.by_rules(self._spec.faults).retry_after and fault.action == "retry"
            result = "refused" if is_pause else _RESULTS.get(fault.kind, "failed")
            raise
        finally:
            throttle.leave(started, result)
        return read(response, started)


def validate_headers(headers: Mapping[str, str], key: str) -> None:
    for name, text in headers.items():
        if not (_HEADER_NAME.fullmatch(name) and text.isascii() and text.strip().isprintable()):
            raise InputError(
                f"{key}: {name!r} contains a character that is not allowed in an HTTP header."
            )


class RemoteBackend(Backend):
    """A back end that reaches its server through a `Sender`."""

    address: str

    def _reach(self, sender: Sender) -> None:
        self._sender, self.address = sender, sender.address

    def validate(self) -> None:
        super().validate()
        self._sender.validate()

    def connect(self) -> None:
        self._sender.connect()

    def width(self) -> int:
        return self._sender.width()

    def stop(self, abandon: bool) -> None:
        self._sender.stop()
