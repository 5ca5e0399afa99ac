"""How providers word their failures. The first row that fits decides, after a preset's own."""

from collections.abc import Iterable
from typing import NamedTuple

from evals.core.model_spec import FaultKind, FaultRule


class Refusal(NamedTuple):
    """What a server said in place of a reply."""

    status: int
    #: Its codes and types, wherever in the body they were.
    codes: str
    message: str


def _row(kind: FaultKind, *status: int, code: str = "", message: str = "") -> FaultRule:
    return FaultRule.model_construct(kind=kind, status=list(status), code=code, message=message)


_PARAM = r"[`'\"]?(?P<param>[a-z_.]+)[`'\"]?"

TABLE = (
    # OpenRouter holds back credit for the requests in flight, which comes free again.
    _row("rate_limit", 402, code="openrouter_in_flight_budget"),
    _row("quota", 402),
    _row("quota", code="insufficient_(quota|funds|credit|balance)|billing|credit_|spend_limit"),
    # Anthropic.
    _row("quota", message="credit balance is too low|reached your specified .{0,20}usage limits"),
    # Gemini.
    _row("quota", 429, code="PerDay"),
    _row("key", 400, message="pass a valid API key"),
    # OpenRouter and Together give 403 for what is wrong with one prompt.
    _row("content_filter", 403, message="input was flagged"),
    _row("content_filter", 200, 400, 403, code=r"_policy|invalid_prompt"),
    _row("context_length", 400, 403, 422, message=r"tokens \+ `?max_new_tokens`? must be"),
    _row("key", 401),
    _row("access", 403),
    _row("not_found", 404, *range(300, 400)),
    _row("proxy", 407),
    # OpenAI: the request is larger than all that a minute allows, so no wait would help.
    _row("bad_request", 429, message="Request too large for"),
    _row("rate_limit", 429),
    _row("rate_limit", 200, code="rate_limit_exceeded"),
    _row("server", 408, 409, *range(500, 600)),
    # The Responses API and streams report failures under status 200.
    _row("bad_request", 200, code="image"),
    _row("truncated", message="Could not finish the message because max_tokens"),
    _row("unsupported_parameter", code="unsupported_(parameter|value)"),
    _row("context_length", code="context_(length|window|size)"),
    _row("context_length", message="context[_ ](length|window|size)|prompt is too long"),
    _row("context_length", message="too many tokens|input token count .{0,30}exceeds"),
    _row("bad_reply", 200),
    _row("content_filter", code="content_filter"),
    _row("content_filter", message="content[_ ](filter|policy)|content management policy"),
    # llama.cpp gives no more completions at once than it has slots.
    _row("too_many_completions", message="n_cmpl|greater than the number of slots"),
    # Anthropic names the parameter in the message alone.
    _row("unsupported_parameter", message=f"{_PARAM} is (deprecated|not supported|unsupported)"),
    _row("unsupported_parameter", message=f"(unsupported|deprecated) parameter:? {_PARAM}"),
    _row("bad_request"),
)


def looked_up(refusal: Refusal, own: Iterable[FaultRule]) -> tuple[FaultKind, str | None]:
    """Its kind, and any parameter that its message names."""
    import regex

    for rule in (*own, *TABLE):
        if (
            (not rule.status or refusal.status in rule.status)
            and regex.search(rule.code, refusal.codes, regex.IGNORECASE)
            and (found := regex.search(rule.message, refusal.message, regex.IGNORECASE))
        ):
            return rule.kind, found.groupdict().get("param")
    raise AssertionError("The last row fits anything.")
