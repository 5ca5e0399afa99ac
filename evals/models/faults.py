"""What a failed attempt means: try again, fail the sample, or stop the run."""

import contextlib
import email.utils
import re
import time
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from evals.core import Charge, JsonObject, excerpt
from evals.core.model_spec import FaultRule
from evals.models.fault_table import Refusal, looked_up
from evals.util import jsonio, redaction

MAX_REPLY_BYTES = 32 * 2**20

Action = Literal["retry", "fail", "halt"]

#: Any other kind is an error on its sample.
_ACTIONS: dict[str, Action] = {
    **dict.fromkeys(("rate_limit", "server", "bad_reply"), "retry"),
    **dict.fromkeys(("timeout", "connection", "unreachable"), "retry"),
    **dict.fromkeys(("quota", "key", "access", "not_found"), "halt"),
    **dict.fromkeys(("proxy", "untrusted", "no_echo"), "halt"),
}
_CODES = ("code", "type", "status", "error_code", "error_type", "limit_source", "quotaId")


@dataclass
class Fault(Exception):
    """An attempt that gave no answer."""

    kind: str
    message: str
    retry_after: float | None = None
    #: The request parameter that it is about.
    param: str | None = None
    #: What the attempt was billed for, if the server said.
    usage: object = None
    #: True if the server may have worked on it, and so may bill it without saying.
    may_be_billed: bool = False
    refusal: Refusal | None = None
    #: Set where its kind alone would say otherwise.
    overruled: Action | None = None

    @property
    def action(self) -> Action:
        return self.overruled or _ACTIONS.get(self.kind, "fail")

    def by_rules(self, own: Iterable[FaultRule]) -> "Fault":
        """With the kind that a model's own rules, or else the table, give what the server said."""
        if self.refusal:
            self.kind, named = looked_up(self.refusal, own)
            self.param = self.param or named
        return self

    def charges(self) -> list[Charge]:
        if self.usage:
            return [Charge("failed_attempt", {"kind": self.kind, "usage": self.usage})]
        return [Charge("abandoned_attempt", {"kind": self.kind})] if self.may_be_billed else []


def too_large() -> Fault:
    problem = f"The reply is past the limit of {MAX_REPLY_BYTES >> 20} MB."
    return Fault("reply_too_large", problem, may_be_billed=True)


def json_in(text: str) -> Any:
    try:
        return jsonio.loads(text)
    except ValueError as error:
        raise Fault("bad_reply", f"Not JSON ({error}): {shown(text)!r}") from None


def object_in(text: str) -> JsonObject:
    return without_error(json_in(text))


def without_error(reply: object) -> JsonObject:
    """Raises a Fault unless it is a JSON object that reports no error."""
    if not isinstance(reply, dict):
        raise Fault("bad_reply", f"Not a JSON object: {shown(reply)}")
    if reply.get("error"):
        raise from_error(200, reply)
    return reply


def shown(body: object, limit: int = 120) -> str:
    """Masked before it is cut, since a part of a key would not be known for one."""
    return excerpt(redaction.scrub(str(body)), limit)


def from_status(status: int, text: str, headers: Mapping[str, str]) -> Fault:
    fault = from_error(status, _parsed(text))
    fault.retry_after = _retry_after(headers) or fault.retry_after
    return fault


def from_error(status: int, body: Any) -> Fault:
    fields = _error_in(body)
    said = str(fields.get("message") or fields or "no explanation")
    # OpenRouter passes on its provider's error, which says more than its own.
    if isinstance(about := fields.get("metadata"), dict) and about.get("raw"):
        cause = _error_in(_parsed(about["raw"]))
        fields, said = (
            {**cause, **fields, "cause": cause},
            f"{said}: {cause.get('message') or cause}",
        )
    said, inner = shown(said, 500), str(fields.get("code"))
    if status == 200 and re.fullmatch("[45][0-9][0-9]", inner):
        status = int(inner)
    delays = (re.fullmatch(r"(\d+(?:\.\d+)?)s", x) for x in _values(fields, ["retryDelay"]))
    return Fault(
        "",
        f"HTTP {status}: {said}",
        retry_after=next((float(delay[1]) for delay in delays if delay), None),
        param=fields["param"] if isinstance(fields.get("param"), str) else None,
        usage=body.get("usage") if isinstance(body, dict) else None,
        refusal=Refusal(status, " ".join(_values(fields, _CODES)), said),
    ).by_rules(())


def _parsed(text: object) -> object:
    with contextlib.suppress(ValueError):
        return jsonio.if_text(text)
    return text


def _error_in(body: Any) -> JsonObject:
    body = body[0] if isinstance(body, list) and body else body
    error = body.get("error", body) if isinstance(body, dict) else body
    return error if isinstance(error, dict) else {"message": error} if error else {}


def _values(value: object, names: Iterable[str]) -> Iterator[str]:
    """The texts under any of these names, at any depth."""
    for name, item in value.items() if isinstance(value, dict) else ():
        if isinstance(item, str) and name in names:
            yield item
        for part in item if isinstance(item, list) else [item]:
            yield from _values(part, names)


def _retry_after(headers: Mapping[str, str]) -> float | None:
    for name, unit in ("retry-after-ms", 0.001), ("retry-after", 1.0):
        value = headers.get(name, "").strip()
        if re.fullmatch(r"\d+(\.\d*)?", value):
            return float(value) * unit
        if date := email.utils.parsedate_tz(value):
            return max(0.0, email.utils.mktime_tz(date) - time.time())
    return None
