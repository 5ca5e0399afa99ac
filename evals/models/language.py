"""What the back ends of language models share: asking until the request fits the model."""

import math
from abc import abstractmethod

from evals.core import (
    OVER_LIMIT,
    Backend,
    Charge,
    JsonObject,
    Prompt,
    Reply,
    Request,
    SampleError,
    is_under_test,
)
from evals.core.model_spec import ModelSpec
from evals.core.reply import OWN_LIMIT
from evals.models.apis.base import Api
from evals.models.faults import Fault
from evals.models.fitting import (
    Fitted,
    Fitter,
    chosen_limit,
    has_too_little_room,
    is_about_the_limit,
)
from evals.prompt.base import content_text
from evals.store.usage import token_counts
from evals.util import redaction

#: A server may count the token that ends a reply, and a few that frame it.
_SPARE_TOKENS = 8


class LanguageBackend(Backend):
    """Sends a request again, changed, when the model shows that it does not take a default."""

    def __init__(self, spec: ModelSpec, section: str) -> None:
        self._spec, self._section = spec, section
        self.fitter = Fitter(spec, section)

    @abstractmethod
    async def _complete(self, api: Api, body: JsonObject, charges: list[Charge]) -> Reply:
        """The reply, or the last Fault. `charges` gets the failed attempts that had usage."""

    @abstractmethod
    def for_scoring(self) -> Backend:
        """The same model, to tell how likely it finds given texts."""

    def validate(self) -> None:
        redaction.secrets_in(self._spec.params)

    def body(self, request: Request) -> JsonObject:
        api, params = self.fitter.fitted(request)
        return self._body(request, Fitted(api, redaction.conceal_params(params)))

    def _body(self, request: Request, sent: Fitted) -> JsonObject:
        return {"model": self._spec.name, **sent.api.request(request.prompt, dict(sent.params))}

    def _whole_body(self, request: Request, sent: Fitted) -> JsonObject:
        """With the secrets that the config has stand-ins for."""
        secrets = redaction.secrets_in(self._spec.params)
        return self._body(request, Fitted(sent.api, {**sent.params, **secrets}))

    async def send(self, request: Request) -> Reply:
        room = math.inf
        while True:
            sent = self.fitter.fitted(request, room)
            try:
                body = self._whole_body(request, sent)
                reply = await self._complete(sent.api, body, request.charges)
                return self._reviewed(reply, sent, request)
            except Fault as fault:
                if has_too_little_room(fault, sent, request):
                    room = sent.limit // 3
                elif not self.fitter.learn(fault, sent, request):
                    return self._given_up(fault, sent, request)

    def _given_up(self, fault: Fault, sent: Fitted, request: Request) -> Reply:
        """A model that spends its tokens and gives no answer has failed. The rest are errors."""
        if not (is_about_the_limit(fault, sent) and is_under_test(request.role)):
            raise SampleError(fault.kind, fault.message) from None
        allowed = f"={sent.params[sent.limit_name]}" if sent.limit_name else ""
        setting = f"{self._section}.params.{chosen_limit(request)}{allowed}"
        details = self._how_it_went(sent, request) | {OVER_LIMIT: setting}
        if fault.usage:  # The attempt becomes the reply, and is paid for as that.
            details |= {k: v for k, v in request.charges.pop().data.items() if k == "batch"}
        usage = fault.usage if isinstance(fault.usage, dict) else None
        return Reply([""] * request.params.get("n", 1), "length", usage, details=details)

    def _how_it_went(self, sent: Fitted, request: Request) -> JsonObject:
        details: JsonObject = {"params": sent.params}
        if sent.api is not self.fitter.apis[self._spec.api]:
            details["fallback_api"] = {self._spec.name: sent.api.name}
        if sent.limit_name and sent.limit != Fitted(sent.api, request.params).limit:
            details[OWN_LIMIT] = True
        return details

    def _reviewed(self, reply: Reply, sent: Fitted, request: Request) -> Reply:
        """Raises a Fault if it is no answer to the whole prompt, and warns of a limit not kept."""
        counts, label = token_counts(reply.usage), self._spec.label
        is_silent = not (reply.text.strip() or reply.tool_calls)
        fault = None
        if sent.params.get("stop") and is_silent and _has_thought(reply, counts):
            fault = Fault("truncated", "The reply has no answer.", param="stop")
        elif reply.was_cut and _has_thought(reply, counts) and self.fitter.can_lift(sent, request):
            fault = Fault("truncated", "Reasoning used up part of the limit.")
        if (read := counts.get("prompt_tokens")) and _looks_cut(request.prompt, read):
            doubt = (
                f"{label} counted {read:,} tokens in a prompt that looks far longer, so it may "
                "have truncated the prompt to fit its context window. For Ollama, raise "
                "OLLAMA_CONTEXT_LENGTH."
            )
            request.warn(doubt, f"{label} cuts prompts")
            # Any other low count is as likely to be a proxy's, or to leave out cached tokens.
            fault = Fault("context_length", doubt) if _is_a_window(read) else fault
        if fault:
            fault.usage = reply.usage
            request.charges.extend(fault.charges())
            raise fault
        wrote = counts.get("completion_tokens", 0) - counts.get("reasoning_tokens", 0)
        limit = sent.params.get(name := sent.limit_name or "")
        if type(limit) is int and wrote > (limit + _SPARE_TOKENS) * len(reply.texts):
            request.warn(
                f"{label} wrote {wrote:,} tokens, though {name} was {limit:,}. It may know "
                f"the limit by another name: see {self._section}.token_limit_field.",
                f"{label} ignores the limit",
            )
        reply.details |= self._how_it_went(sent, request)
        return reply


def _has_thought(reply: Reply, counts: dict[str, int]) -> bool:
    """A server may show no sign of it but the count, since a token has at least one byte."""
    if reply.reasoning or counts.get("reasoning_tokens"):
        return True
    wrote = counts.get("total_tokens", 0) - counts.get("prompt_tokens", 0)
    shown = sum(len(text.encode()) + _SPARE_TOKENS for text in reply.texts)
    return not reply.tool_calls and "prompt_tokens" in counts and wrote > shown


def _looks_cut(prompt: Prompt, tokens: int) -> bool:
    """A window is a power of two, so a count that is just that needs less to be doubted."""
    if not isinstance(prompt, str):
        prompt = "".join([content_text(message.get("content")) for message in prompt])
    if len(prompt) < 4000:
        return False
    return len("".join(prompt.split())) > (4 if _is_a_window(tokens) else 8) * tokens


def _is_a_window(tokens: int) -> bool:
    return tokens >= 2047 and min(tokens.bit_count(), (tokens + 1).bit_count()) == 1
