"""A model behind an OpenAI-compatible address: the one retry loop."""

from __future__ import annotations

import asyncio
import os
import random
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from evals.core import Charge, Halt, InputError, JsonObject, Reply, excerpt
from evals.core.spec import ModelSpec
from evals.engine.run_state import RunOptions, logger
from evals.models.backends.answers import reply_of
from evals.models.backends.faults import Fault
from evals.models.backends.language import LanguageBackend
from evals.models.keys import keep_key_at_home
from evals.models.limits import AttemptResult, Throttle
from evals.util import redaction

if TYPE_CHECKING:
    from evals.models.backends.http.transport import Endpoint

OPENAI_URL = "https://api.openai.com/v1"

_LONGEST_BACKOFF = 30.0
_LONGEST_RETRY_AFTER = 900.0
_CONNECTION_ATTEMPTS = 3
_RESULTS: dict[str, AttemptResult] = {"rate_limit": "refused", "timeout": "timed_out"}


def default_base_url() -> str:
    return os.environ.get("OPENAI_BASE_URL") or OPENAI_URL


class HttpBackend(LanguageBackend):
    """Posts to a server, within its rate, and tries again where that can help."""

    address: str

    def __init__(self, spec: ModelSpec, section: str, options: RunOptions, key: str | None) -> None:
        super().__init__(spec, section)
        self.address = redaction.conceal(spec.base_url or default_base_url())
        if not key:  # A key that code passes was chosen for this address.
            keep_key_at_home(self.address, spec.api_key_env)
        self._key = key or os.environ.get(spec.api_key_env or "", "").strip() or None
        redaction.register_key(self._key or "")
        per_minute = spec.requests_per_minute and spec.requests_per_minute / options.part.peers
        self._throttle = Throttle(options.concurrency, per_minute)
        self._tasks: set[asyncio.Task[Reply]] = set()
        self._endpoint: Endpoint | None = None

    def validate(self) -> None:
        super().validate()
        spec, section = self._spec, self._section
        url = redaction.reveal({f"{section}.base_url": self.address}).popitem()[1]
        try:
            address = urlsplit(url)
            valid = address.scheme in ("http", "https") and address.hostname and address.port != 0
        except ValueError:
            valid = False
        if not valid:
            raise InputError(f"{section}.base_url={self.address} is not an http(s) address.")
        if spec.api_key_env and not self._key:
            raise InputError(
                f"{spec.label} needs a key in the variable {spec.api_key_env}, which is not set. "
                f"For a server that needs none, add {section}.api_key_env=null."
            )
        if self._key and not (self._key.isascii() and self._key.isprintable()):
            raise InputError(f"The key in {spec.api_key_env} has a character that no key has.")

    def connect(self) -> None:
        self._connected()

    def _connected(self) -> Endpoint:
        if self._endpoint is None:
            from evals.models.backends.http import transport

            is_openai = self._spec.api_key_env == "OPENAI_API_KEY"
            url = redaction.reveal(self.address)
            self._endpoint = transport.endpoint(url, self._key, is_openai=is_openai)
        return self._endpoint

    def width(self) -> int:
        # More samples than the limit, so that those that wait to retry leave no slot idle.
        return min(self._throttle.ceiling, 2 * self._throttle.limit)

    def stop(self, abandon: bool) -> None:
        if self._endpoint:
            self._endpoint.loop.call_soon(self._stop, abandon)

    def _stop(self, abandon: bool) -> None:
        self._throttle.close()
        for task in self._tasks if abandon else ():
            task.cancel()

    def _complete(self, body: JsonObject, charges: list[Charge]) -> Reply:
        try:
            return self._connected().loop.run(self._retrying(body, charges))
        except asyncio.CancelledError:
            raise Halt("Interrupted.") from None

    async def _retrying(self, body: JsonObject, charges: list[Charge]) -> Reply:
        if task := asyncio.current_task():
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
        attempt = unreached = 0
        while True:
            attempt += 1
            try:
                reply = await self._attempt(body)
                reply.details["attempts"] = attempt
                return reply
            except Fault as fault:
                charges += fault.charges()
                logger.debug(f"Attempt {attempt} failed: {fault.kind}: {fault.message}")
                unreached = unreached + 1 if fault.kind == "unreachable" else 0
                self._give_up_if_due(fault, attempt, unreached)
                backoff = min(_LONGEST_BACKOFF, 2.0 ** min(attempt - 2, 10))
                asked = fault.retry_after and fault.retry_after * random.uniform(1, 1.1)
                await self._throttle.sleep(max(asked or 0, backoff * random.uniform(0.5, 1)))

    def _give_up_if_due(self, fault: Fault, attempt: int, unreached: int) -> None:
        spec = self._spec
        if unreached >= _CONNECTION_ATTEMPTS or (unreached and attempt >= spec.max_attempts):
            fault.action = "halt"
        if fault.action == "halt":
            raise Halt(redaction.scrub(f"{self._explanation(fault.kind)} ({fault.message})"))
        if fault.action == "fail":
            raise fault
        if (fault.retry_after or 0) > _LONGEST_RETRY_AFTER:
            raise Halt(f"{self.address} asks for a pause of {fault.retry_after:.0f} s.")
        if attempt >= spec.max_attempts:
            fault.message += f" (after {attempt} attempt{'s' * (attempt > 1)})"
            raise fault

    def _explanation(self, kind: str) -> str:
        spec, address, section = self._spec, self.address, self._section
        key = f"the key in {spec.api_key_env}" if spec.api_key_env else "a request with no key"
        return {
            "quota": f"The quota or credit at {address} is spent.",
            "key": f"{address} refused {key}.",
            "access": f"{address} does not allow {spec.name} for {key}.",
            "not_found": f"{address} has no model {spec.name}, or {section}.base_url is wrong.",
            "unreachable": f"Cannot connect to {address}. Is the server running?",
            "untrusted": f"The certificate of {address} is not trusted. "
            "If its signer is your own, name that one's file in SSL_CERT_FILE.",
        }[kind]

    async def _attempt(self, body: JsonObject) -> Reply:
        started = await self._throttle.enter()
        result: AttemptResult = "failed"
        try:
            if self._throttle.closed:
                raise Halt("Stopped.")
            reply = await self._connected().post(self._api.path, body, self._spec.timeout)
            result = "answered"
        except Fault as fault:
            result = "refused" if fault.retry_after else _RESULTS.get(fault.kind, "failed")
            raise
        finally:
            self._throttle.leave(started, result)
        try:
            choices = self._api.choices(reply)
        except (LookupError, TypeError, AttributeError, ValueError):
            choices = []
        if not choices:
            raise Fault("bad_reply", f"No answer in: {excerpt(reply)}", usage=reply.get("usage"))
        made = reply_of(choices, reply.get("usage"), reply.get("model") or self._spec.name, started)
        if fingerprint := reply.get("system_fingerprint"):
            made.details["system_fingerprint"] = fingerprint
        return made
