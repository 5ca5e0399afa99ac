"""A model behind an OpenAI-compatible address."""

import os
from typing import TYPE_CHECKING

from evals.core import Backend, Charge, JsonObject, Params, Reply, Request, excerpt
from evals.core.model_spec import ModelSpec
from evals.engine.run_state import RunOptions
from evals.models.answers import reply_of
from evals.models.apis.echo import EchoBackend
from evals.models.apis.sender import RemoteBackend, Sender
from evals.models.faults import Fault
from evals.models.keys import OPENAI_URL
from evals.models.language import LanguageBackend

if TYPE_CHECKING:
    from evals.models.apis.transport import Endpoint


def default_base_url() -> str:
    return os.environ.get("OPENAI_BASE_URL") or OPENAI_URL


class HttpBackend(RemoteBackend, LanguageBackend):
    """Speaks the chat, completions or Responses API."""

    def __init__(self, spec: ModelSpec, section: str, options: RunOptions, key: str | None) -> None:
        super().__init__(spec, section)
        url = spec.base_url or default_base_url()
        self._reach(Sender(spec, url, f"{section}.base_url", options, key))
        self._streaming = dict(self._api.streaming) if spec.stream else {}

    def for_scoring(self) -> Backend:
        return EchoBackend(self._spec, self._sender)

    def _body(self, request: Request, params: Params) -> JsonObject:
        return self._streaming | super()._body(request, params)

    async def _complete(self, body: JsonObject, charges: list[Charge]) -> Reply:
        path, timeout = self._api.path, self._spec.timeout
        if not self._streaming:
            return await self._sender.exchange(
                lambda to: to.post(path, body, timeout), self._read, charges
            )

        async def post(to: "Endpoint") -> tuple[JsonObject, float | None]:
            stream = self._api.stream()
            return await to.stream(path, body, timeout, stream), stream.first_token

        try:
            return await self._sender.exchange(post, self._read_stream, charges)
        except Fault as fault:
            # Some servers refuse to be asked for the usage, and send it anyway.
            if "stream_options" not in fault.message or "stream_options" not in body:
                raise
        self._streaming = {"stream": True}
        return await self._complete(
            {k: v for k, v in body.items() if k != "stream_options"}, charges
        )

    def _read_stream(self, response: tuple[JsonObject, float | None], started: float) -> Reply:
        reply, first_token = self._read(response[0], started), response[1]
        if first_token:
            reply.details["first_token"] = round(first_token - started, 4)
        return reply

    def _read(self, reply: JsonObject, started: float | None) -> Reply:
        try:
            choices = self._api.choices(reply)
        except (LookupError, TypeError, AttributeError, ValueError):
            choices = []
        if not choices:
            raise Fault("bad_reply", f"No answer in: {excerpt(reply)}", usage=reply.get("usage"))
        made = reply_of(choices, reply.get("usage"), reply.get("model") or self._spec.name, started)
        for name in "system_fingerprint", "service_tier":
            if reply.get(name):
                made.details[name] = reply[name]
        return made
