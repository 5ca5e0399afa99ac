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


def _row(
    kind: FaultKind, *status: int, code: str = "", message: str = "", param: str | None = None
) -> FaultRule:
    return FaultRule.model_construct(
        kind=kind, status=list(status), code=code, message=message, param=param
    )


def _refused(message: str, param: str | None = None) -> FaultRule:
    return _row("unsupported_parameter", message=message, param=param)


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
    # Groq and xAI.
    _row("quota", code="blocked_api_access"),
    _row("quota", message="used all available credits"),
    # Gemini, xAI, Anthropic and Bedrock.
    _row("key", 400, message="pass a valid API key|Incorrect API key|anthropic-workspace-id"),
    _row(
        "key", 400, 403, message="token (included in the request is (expired|invalid)|has expired)"
    ),
    # OpenAI and Azure serve some models, and some models' tools, through only one of their APIs.
    _row("wrong_api", 400, 404, message="use /v1/responses|only supported in v1/responses"),
    _row("wrong_api", 400, 404, message="not supported (with the|by) Responses API"),
    _row("wrong_api", 400, 404, message="Responses API is not enabled|not a chat model"),
    _row("wrong_api", 400, message="chatCompletion operation does not work"),
    # Most providers give 404 for a model that is gone, but not all.
    _row("not_found", 400, code="model_not_found|model_decommissioned|invalid_model"),
    _row("not_found", 400, message="^Model not (found|exist)|supported API model names are"),
    _row("not_found", 400, message="model identifier is invalid|end of its life|inference profile"),
    # OpenRouter and Together give 403 for what is wrong with one prompt.
    _row("content_filter", 403, message="input was flagged"),
    _row("content_filter", 200, 400, 403, code=r"_policy|invalid_prompt"),
    _row("context_length", 400, 403, 422, message=r"tokens \+ `?max_new_tokens`? must be"),
    _row("key", 401),
    _row("access", 403),
    _row("not_found", 404, 410, *range(300, 400)),
    _row("proxy", 407),
    # OpenAI: the request is larger than all that a minute allows, so no wait would help.
    _row("bad_request", 429, message="Request too large for"),
    _row("rate_limit", 429),
    _row("rate_limit", 200, code="rate_limit_(exceeded|error)"),
    _row("server", 408, 409, 424, *range(500, 600)),
    _row("server", 200, code="overloaded_error"),
    # The Responses API and streams report failures under status 200.
    _row("bad_request", 200, code="image"),
    _row("truncated", message="Could not finish the message because max_tokens"),
    _row("unsupported_parameter", code="unsupported_(parameter|value)|unknown_parameter"),
    _row("unsupported_parameter", code="integer_below_min_value"),
    _row("context_length", code="context_(length|window|size)"),
    _row("context_length", message="context[_ ](length|window|size)|prompt is too long"),
    _row("context_length", message="too many tokens|input token count .{0,30}exceeds"),
    _row("context_length", message="exceed context limit|maximum prompt length|Input is too long"),
    _row("content_filter", code="content_filter"),
    _row("content_filter", message="content[_ ](filter|policy)|content management policy"),
    _row("bad_reply", 200),
    # llama.cpp gives no more completions at once than it has slots.
    _row("too_many_completions", message="n_cmpl|greater than the number of slots"),
    # Groq, DeepSeek and Gemini give one.
    _row(
        "too_many_completions", message="'n' ?: number must be|Invalid n value|Multiple candidates"
    ),
    # Anthropic, and then xAI and Mistral, name the parameter in the message alone.
    _refused("`temperature` (and `top_p` cannot both|may only be set to 1)", "temperature"),
    _refused("`max_tokens` must be greater than|^max_tokens: \\d+ > ", "max_tokens"),
    _refused("does not support (the )?effort|^output_config.effort", "reasoning_effort"),
    _refused("adaptive thinking is not supported|To turn thinking off", "thinking"),
    _refused(f"^(?!messages|tools|system){_PARAM}: (Extra inputs|Input should|each stop sequence)"),
    _refused(f"{_PARAM} (is (deprecated|not supported|unsupported)|must be unset)"),
    _refused(f"(unsupported|deprecated|does not support) parameter:? {_PARAM}"),
    _refused(r"extra_forbidden.{0,20}\['body', '(?P<param>\w+)'\]"),
    _refused("top_p must be 1 when using greedy sampling", "temperature"),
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
            # xAI writes a name as presencePenalty.
            named = regex.sub("(?<=[a-z])(?=[A-Z])", "_", found.groupdict().get("param") or "")
            return rule.kind, rule.param or named.lower().rstrip(".") or None
    raise AssertionError("The last row fits anything.")
