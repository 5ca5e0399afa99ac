"""A model behind an address."""

import functools
from typing import TYPE_CHECKING

from evals.core import Backend, Charge, InputError, JsonObject, Reply, Request, excerpt
from evals.core.model_spec import ModelSpec
from evals.engine.run_state import RunOptions
from evals.models.answers import reply_of
from evals.models.apis.base import Api
from evals.models.apis.echo import EchoBackend
from evals.models.apis.sender import RemoteBackend, Sender
from evals.models.faults import Fault
from evals.models.fitting import Fitted
from evals.models.language import LanguageBackend

if TYPE_CHECKING:
    from evals.models.apis.transport import Endpoint


class HttpBackend(RemoteBackend, LanguageBackend):
    """Speaks any of the APIs, with or without a stream."""

    def __init__(self, spec: ModelSpec, section: str, options: RunOptions, key: str | None) -> None:
        super().__init__(spec, section)
        self._reach(Sender(spec, str(spec.base_url), f"{section}.base_url", options, key))
        self._asks_for_usage = True

    def for_scoring(self) -> Backend:
        if self._spec.api == "messages":
            raise InputError(
                "The Messages API gives no log-probabilities, so it has no likelihood."
            )
        return EchoBackend(self._spec, self._sender)

    def _body(self, request: Request, sent: Fitted) -> JsonObject:
        streaming = sent.api.streaming if self._asks_for_usage else {"stream": True}
        return (streaming if self._spec.stream else {}) | super()._body(request, sent)

    async def _complete(self, api: Api, body: JsonObject, charges: list[Charge]) -> Reply:
        cloud, timeout = self._sender.cloud, self._spec.timeout
        path, sent = cloud.route(api.path, body) if cloud else (api.path, body)
        if not self._spec.stream:
            return await self._sender.exchange(
                lambda to: to.post(path, sent, timeout), functools.partial(self._read, api), charges
            )

        async def post(to: "Endpoint") -> tuple[JsonObject, float | None]:
            stream = api.stream()
            return await to.stream(path, sent, timeout, stream), stream.first_token

        def read(response: tuple[JsonObject, float | None], started: float) -> Reply:
            reply, first_token = self._read(api, response[0], started), response[1]
            if first_token:
                reply.details["first_token"] = round(first_token - started, 4)
            return reply

        try:
            return await self._sender.exchange(post, read, charges)
        except Fault as fault:
            # Some servers refuse to be asked for the usage, and send it anyway.
            if "stream_options" not in fault.message or "stream_options" not in body:
                raise
        self._asks_for_usage = False
        body = {name: value for name, value in body.items() if name != "stream_options"}
        return await self._complete(api, body, charges)

    def _read(self, api: Api, reply: JsonObject, started: float | None) -> Reply:
        try:
            choices = api.choices(reply)
        except (LookupError, TypeError, AttributeError, ValueError):
            choices = []
        if not choices:
            raise Fault("bad_reply", f"No answer in: {excerpt(reply)}", usage=reply.get("usage"))
        made = reply_of(choices, reply.get("usage"), reply.get("model") or self._spec.name, started)
        for name in "system_fingerprint", "service_tier":
            if reply.get(name):
                made.details[name] = reply[name]
        return made
