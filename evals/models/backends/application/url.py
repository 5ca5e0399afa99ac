"""`model=http`: any service that takes JSON."""

import functools
import re
import time
import uuid
from dataclasses import replace
from typing import Any, cast
from urllib.parse import urlsplit

from pydantic import Field

from evals.core import Chat, InputError, JsonObject, Params, Reply, Request, SampleError, Warn
from evals.core.spec import ModelSpec, Settings, setting, validated
from evals.data.samples import Row, find_key, missing_field
from evals.engine.run_state import RunOptions
from evals.engine.scope import current_scope
from evals.models.backends import faults
from evals.models.backends.application.body import filled, placeholders_in
from evals.models.backends.application.replies import reply_from
from evals.models.backends.faults import Fault
from evals.models.backends.http.sender import RemoteBackend, Sender
from evals.prompt.base import content_text
from evals.prompt.placeholders import placeholders
from evals.util import jsonio, redaction
from evals.util.dotted import steps_to, value_at

_CONVERSATION = "conversation_id"
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)


class UrlArgs(Settings):
    """The arguments of `model=http`."""

    url: str = setting(..., "Where each request is posted.")
    body: JsonObject | list[Any] = setting(
        {"input": "{input}"}, "The JSON that is sent, with placeholders in its texts."
    )
    headers: dict[str, str] = Field(default_factory=dict)
    reply: str | None = setting(None, "The dotted path of the answer in the response.")


class UrlApplication(RemoteBackend):
    """Posts the user's own JSON, and finds the answer in what comes back."""

    is_application = True

    def __init__(self, spec: ModelSpec, section: str, options: RunOptions) -> None:
        self._spec, self._where = spec, f"{section}.args"
        given = {name: value for name, value in spec.args.items() if value is not None}
        self._args = args = validated(UrlArgs, given, self._where)
        self._reach(Sender(spec, args.url, f"{self._where}.url", options))
        named = placeholders_in(args.body)
        self._fields = sorted(named - {"input", "messages", _CONVERSATION})
        self._sends_history = "messages" in named
        outside = {
            name for text in (args.url, *args.headers.values()) for name in placeholders(text)
        }
        self._has_memory_there = _CONVERSATION in named | outside
        for name in outside - {_CONVERSATION}:
            raise InputError(
                f"{{{name}}} can stand only in {self._where}.body. The URL and the headers take "
                f"{{{_CONVERSATION}}} alone."
            )
        if not named - {_CONVERSATION}:
            raise InputError(
                f"{self._where}.body has no placeholder such as {{input}}, in single braces, so "
                "every sample would be asked the same."
            )

    @functools.cached_property
    def _whole(self) -> UrlArgs:
        """With the secrets, which a rescore does not need."""
        return UrlArgs(**redaction.reveal(self._args.model_dump()))

    def validate(self) -> None:
        super().validate()
        for name, value in self._whole.headers.items():
            if not (
                _HEADER_NAME.fullmatch(name) and value.isascii() and value.strip().isprintable()
            ):
                raise InputError(
                    f"{self._where}.headers: {name!r} has a character that no header has."
                )

    def validate_sample(self, sample: Row, warn: Warn) -> None:
        self.params(sample)

    def params(self, sample: object) -> Params:
        row, fields = sample if isinstance(sample, dict) else {}, {}
        for name in self._fields:
            if (key := name if name in row else find_key(row, name)) is None:
                raise InputError(f"{self._where}.body has {{{name}}}: {missing_field(row, name)}")
            fields[name] = row[key]
        return {"fields": fields} if fields else {}

    def cache_scope(self, sample: object) -> list[object] | None:
        """A service that keeps the history itself would never hear of a turn from the cache."""
        has_turns = isinstance(sample, dict) and sample.get("turns")
        return None if self._has_memory_there and has_turns else []

    def body(self, request: Request) -> JsonObject:
        shown = self._body(self._args, request)
        return shown if isinstance(shown, dict) else {"body": shown}

    def _body(self, args: UrlArgs, request: Request) -> object:
        chat = cast(Chat, request.prompt)
        if len(chat) > 1 and not (self._sends_history or self._has_memory_there):
            request.warn(
                f"{self._where}.body has neither {{messages}} nor {{{_CONVERSATION}}}, so the "
                "service sees only the last message of a conversation."
            )
        own = {"input": content_text(chat[-1].get("content")), "messages": chat}
        values = request.params.get("fields", {}) | own | {_CONVERSATION: _conversation_id()}
        return filled(args.body, values)

    def send(self, request: Request) -> Reply:
        args, mark, identifier = self._whole, f"{{{_CONVERSATION}}}", _conversation_id()
        url = urlsplit(args.url.replace(mark, identifier))
        target = (url.path or "/") + f"?{url.query}" * bool(url.query)
        headers = {
            name: text.strip().replace(mark, identifier) for name, text in args.headers.items()
        }
        body, timeout = self._body(args, request), self._spec.timeout
        try:
            return self._sender.exchange(
                lambda to: to.post_to(target, headers, body, timeout), self._read, request.charges
            )
        except Fault as fault:
            raise SampleError(fault.kind, fault.message) from None

    def _read(self, response: tuple[str, str], started: float) -> Reply:
        latency, (content_type, text) = round(time.monotonic() - started, 4), response
        if content_type.startswith("text/event-stream"):
            raise Fault("bad_reply", "The response is a stream. Ask for it in one piece.", "fail")
        if self._args.reply is None:
            return replace(reply_from(self._whole_answer(text), {}), latency=latency)
        body, path = faults.json_in(text), self._args.reply
        if isinstance(body, dict) and body.get("error") and path.split(".")[0] not in ("error", ""):
            raise _unanswered("The response reports an error", text)
        try:
            answer, beside = value_at(body, path), _beside(body, path)
        except LookupError:
            answer, beside = None, {}
        if answer is None and not beside.get("tool_calls"):
            raise _unanswered(f"The response has nothing at {self._where}.reply={path}", text)
        return replace(reply_from("" if answer is None else answer, beside), latency=latency)

    def _whole_answer(self, text: str) -> object:
        """An object needs a path, since a check would also find words in its other parts."""
        try:
            value = jsonio.loads(text)
        except ValueError:
            return text
        if value is None or isinstance(value, dict | list):
            raise _unanswered(f"Give the path of the answer as {self._where}.reply", text)
        return value if isinstance(value, str) else text.strip()


def _unanswered(problem: str, body: str) -> Fault:
    return Fault("bad_reply", f"{problem}: {faults.shown(body, 380)}", "fail")


def _beside(body: object, path: str) -> JsonObject:
    """The other fields of each object on the way to the answer. The nearer beat the further."""
    fields: JsonObject = {}
    for holder, step in steps_to(body, path):
        if isinstance(holder, dict):
            fields |= {name: value for name, value in holder.items() if name != step}
    # A service may repeat its request, headers and all.
    return cast(JsonObject, redaction.without_keys(fields))


def _conversation_id() -> str:
    """The same for each turn of a sample, also after a resume, and another in any other run."""
    trial, call = current_scope().trial, current_scope().call
    whose = [trial.log.spec["run_id"], *trial.key] if trial else []
    # A vote asks one question several times, and each is a conversation of its own.
    again = [call.id.role, call.nth] if call else []
    return str(uuid.UUID(jsonio.digest([whose, again], 32), version=4))
