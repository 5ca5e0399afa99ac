"""What a failed attempt means: try again, fail the sample, or stop the run."""

import email.utils
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from evals.core import Charge, excerpt
from evals.util import jsonio, redaction

_BILLING_CODES = re.compile(
    r"insufficient_(quota|funds|credit|balance)|billing|credit_|spend_limit"
)
_BILLING_TEXT = re.compile(r"(?i)credit balance is too low")
_CONTEXT = re.compile(r"(?i)context[_ ](length|window|size)|prompt is too long|too many tokens")
_FILTER = re.compile(r"(?i)content[_ ](filter|policy)|content management policy")
# Gemini answers a wrong key with 400, and OpenRouter one flagged prompt with 403.
_WRONG_KEY = re.compile(r"pass a valid API key")
_FLAGGED = re.compile(r"input was flagged")
# The Responses API reports these with status 200; asking again would change nothing.
_BAD_INPUT = re.compile(r"invalid_prompt|\w*image\w*|\w+_policy\w*")
_UNSUPPORTED = ("unsupported_parameter", "unsupported_value")


@dataclass
class Fault(Exception):
    """An attempt that gave no answer, and what to do about it."""

    kind: str
    message: str
    action: Literal["retry", "fail", "halt"] = "retry"
    retry_after: float | None = None
    #: The request parameter that the server does not take.
    param: str | None = None
    #: What the attempt was billed for, if the server said.
    usage: object = None
    status: int | None = None

    def charges(self) -> list[Charge]:
        return [Charge("failed_attempt", {"kind": self.kind, "usage": self.usage})] * bool(
            self.usage
        )


def json_in(text: str) -> Any:
    try:
        return jsonio.loads(text)
    except ValueError as error:
        raise Fault("bad_reply", f"Not JSON ({error}): {shown(text)!r}") from None


def shown(body: object, limit: int = 120) -> str:
    """Masked before it is cut, since a part of a key would not be known for one."""
    return excerpt(redaction.scrub(str(body)), limit)


def from_status(status: int, text: str, headers: Mapping[str, str]) -> Fault:
    try:
        body = jsonio.loads(text)
    except ValueError:
        body = text
    fault = from_error(status, body[0] if isinstance(body, list) and body else body)
    fault.retry_after, fault.status = _retry_after(headers), status
    return fault


def from_error(status: int, body: Any) -> Fault:
    error = body.get("error", body) if isinstance(body, dict) else body
    fields = error if isinstance(error, dict) else {"message": error}
    said = shown(fields.get("message") or error or "no explanation", 300)
    codes = f"{fields.get('code')} {fields.get('type')}"
    message = f"HTTP {status}: {said}"
    if status == 402 or _BILLING_CODES.search(codes) or _BILLING_TEXT.search(said):
        return Fault("quota", message, "halt")
    if status == 400 and _WRONG_KEY.search(said):
        return Fault("key", message, "halt")
    if status == 403 and _FLAGGED.search(said):
        return Fault("content_filter", message, "fail")
    if status in (401, 403, 404) or 300 <= status < 400:
        return Fault({401: "key", 403: "access"}.get(status, "not_found"), message, "halt")
    if status == 429 or (status == 200 and fields.get("code") in (429, "rate_limit_exceeded")):
        return Fault("rate_limit", message)
    if status in (408, 409) or status >= 500:
        return Fault("server", message)
    if status == 200 and _BAD_INPUT.fullmatch(code := str(fields.get("code"))):
        kind = "content_filter" if "policy" in code else "bad_request"
        return Fault(kind, message, "fail", usage=body.get("usage"))
    if status == 200:
        return Fault("bad_reply", message, usage=body.get("usage"))
    if fields.get("code") in _UNSUPPORTED and isinstance(fields.get("param"), str):
        return Fault("unsupported_parameter", message, "fail", param=fields["param"])
    for kind, pattern in ("context_length", _CONTEXT), ("content_filter", _FILTER):
        if pattern.search(f"{codes} {said}"):
            return Fault(kind, message, "fail")
    return Fault("bad_request", message, "fail")


def _retry_after(headers: Mapping[str, str]) -> float | None:
    for name, unit in ("retry-after-ms", 0.001), ("retry-after", 1.0):
        value = headers.get(name, "").strip()
        if re.fullmatch(r"\d+(\.\d*)?", value):
            return float(value) * unit
        if date := email.utils.parsedate_tz(value):
            return max(0.0, email.utils.mktime_tz(date) - time.time())
    return None
