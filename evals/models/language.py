"""What the back ends of language models share: fitting the parameters to what a model takes.

The user's parameters are sent or the run stops; a template's defaults give way.
"""

from abc import abstractmethod

from evals.core import (
    OVER_LIMIT,
    TOKEN_LIMITS,
    Backend,
    Charge,
    Halt,
    InputError,
    JsonObject,
    Params,
    Prompt,
    Reply,
    Request,
    SampleError,
    is_under_test,
)
from evals.core.model_spec import ModelSpec
from evals.models.apis.apis import APIS
from evals.models.apis.responses import NESTED
from evals.models.faults import Fault
from evals.prompt.base import content_text
from evals.store.usage import token_counts
from evals.util import redaction

# Without these, the question itself would be another.
_ESSENTIAL = ("tools", "messages", "prompt", "input", "model")
#: /completions stops after 16 tokens unless it is given a limit. The second is for reasoning.
_TEXT_LIMITS = 1024, 8192
#: A server may count the token that ends a reply, and a few that frame it.
_SPARE_TOKENS = 8
_CHAT_NAMES = {".".join(path): name for name, path in NESTED.items()}


class LanguageBackend(Backend):
    """Sends a request again, changed, when the model shows that it does not take a default."""

    def __init__(self, spec: ModelSpec, section: str) -> None:
        self._spec, self._section, self._api = spec, section, APIS[spec.api]
        self._dropped = set(self._api.lacks)
        fields = {"chat": spec.token_limit_field, "responses": "max_output_tokens"}
        self._limit_field = fields.get(spec.api, "max_tokens")
        if (n := spec.params.get("n")) is not None and (type(n) is not int or n < 1):
            raise InputError(f"{section}.params.n must be a whole number from 1.")
        for name, value in spec.params.items():
            key = f"{section}.params.{name}"
            if value and name in ("stream", "background", "messages", "prompt", "input", "model"):
                hint = f" Use {section}.stream=true." if name == "stream" else ""
                raise InputError(f"{key} cannot be set: evals fills it in itself.{hint}")
            if value is not None and name in self._dropped:
                raise InputError(f"{key}: the {spec.api} API has no such parameter.")

    @abstractmethod
    async def _complete(self, body: JsonObject, charges: list[Charge]) -> Reply:
        """The reply, or the last Fault. `charges` gets the failed attempts that had usage."""

    @abstractmethod
    def for_scoring(self) -> Backend:
        """The same model, to tell how likely it finds given texts."""

    def validate(self) -> None:
        redaction.secrets_in(self._spec.params)

    def body(self, request: Request) -> JsonObject:
        return self._body(request, redaction.conceal_params(self._to_send(request)))

    def _body(self, request: Request, params: Params) -> JsonObject:
        return {"model": self._spec.name, **self._api.request(request.prompt, dict(params))}

    async def send(self, request: Request) -> Reply:
        while True:
            params = self._to_send(request)
            try:
                reply = await self._complete(self._whole_body(request, params), request.charges)
                return self._reviewed(reply, params, request)
            except Fault as fault:
                if not self._adapt(fault, params, request):
                    return self._given_up(fault, params, request)

    def _given_up(self, fault: Fault, sent: Params, request: Request) -> Reply:
        """A model that spends its tokens and gives no answer has failed. The rest are errors."""
        is_stopped = fault.param == "stop" and sent.get("stop")
        if fault.kind != "truncated" or is_stopped or not is_under_test(request.role):
            raise SampleError(fault.kind, fault.message) from None
        name = next((name for name in TOKEN_LIMITS if name in request.chosen), "max_tokens")
        allowed = next((f"={sent[each]}" for each in TOKEN_LIMITS if each in sent), "")
        details = {"params": sent, OVER_LIMIT: f"{self._section}.params.{name}{allowed}"}
        if fault.usage:  # The attempt becomes the reply, and is paid for as that.
            details |= {k: v for k, v in request.charges.pop().data.items() if k == "batch"}
        usage = fault.usage if isinstance(fault.usage, dict) else None
        return Reply([""] * request.params.get("n", 1), "length", usage, details=details)

    def _whole_body(self, request: Request, params: Params) -> JsonObject:
        """With the secrets that the config has stand-ins for."""
        return self._body(request, {**params, **redaction.secrets_in(self._spec.params)})

    def _to_send(self, request: Request) -> Params:
        """The request's parameters, without those that the model has shown it does not take."""
        renamed = TOKEN_LIMITS if self._spec.api == "responses" else ("max_tokens",)
        params = {
            self._limit_field if name in renamed else name: value
            for name, value in request.params.items()
            if name not in self._dropped or (name in request.chosen and name != "n")
        }
        if self._spec.api == "completions" and params.keys().isdisjoint(TOKEN_LIMITS):
            params[self._limit_field] = _TEXT_LIMITS["max_tokens" in self._dropped]
        return params

    def _reviewed(self, reply: Reply, sent: Params, request: Request) -> Reply:
        """Raises a Fault if `stop` ended its reasoning, and warns if a limit was not kept."""
        counts, label = token_counts(reply.usage), self._spec.label
        has_thought = reply.reasoning or counts.get("reasoning_tokens")
        if sent.get("stop") and has_thought and not (reply.text.strip() or reply.tool_calls):
            fault = Fault("truncated", "The reply has no answer.", param="stop", usage=reply.usage)
            request.charges.extend(fault.charges())
            raise fault
        is_default = request.chosen.isdisjoint(TOKEN_LIMITS) and self._can_lift(sent)
        if reply.was_cut and has_thought and is_default:
            fault = Fault("truncated", "Reasoning used up part of the limit.", usage=reply.usage)
            request.charges.extend(fault.charges())
            raise fault
        if (read := counts.get("prompt_tokens")) and _looks_cut(request.prompt, read):
            request.warn(
                f"{label} counted {read:,} tokens in a prompt that looks far longer, so it may "
                "have truncated the prompt to fit its context window. For Ollama, raise "
                "OLLAMA_CONTEXT_LENGTH.",
                f"{label} cuts prompts",
            )
        wrote = counts.get("completion_tokens", 0) - counts.get("reasoning_tokens", 0)
        for limit in sent.keys() & TOKEN_LIMITS:
            if type(sent[limit]) is not int or wrote <= (sent[limit] + _SPARE_TOKENS) * len(
                reply.texts
            ):
                continue
            request.warn(
                f"{label} wrote {wrote:,} tokens, though {limit} was {sent[limit]:,}. It may know "
                f"the limit by another name: see {self._section}.token_limit_field.",
                f"{label} ignores the limit",
            )
        reply.details["params"] = sent
        return reply

    def _can_lift(self, sent: Params) -> bool:
        limit = next((sent[name] for name in TOKEN_LIMITS if name in sent), None)
        return limit is not None and (self._spec.api, limit) != ("completions", _TEXT_LIMITS[-1])

    def _adapt(self, fault: Fault, sent: Params, request: Request) -> bool:
        """Learn from a fault. True if the request is worth sending again, changed."""
        label, chosen, warn = self._spec.label, request.chosen, request.warn
        limit = next((name for name in TOKEN_LIMITS if name in sent), None)
        chosen_limit = next((name for name in TOKEN_LIMITS if name in chosen), None)
        if fault.kind == "too_many_completions" and "n" in sent:
            self._dropped.add("n")
            warn(f"{label} does not give {sent['n']} replies at once; asking for each alone.", "n")
            return True
        if fault.kind == "truncated" and fault.param == "stop" and sent.get("stop"):
            fault.message += (
                " The model reached a stop sequence during its reasoning. Set "
                f"{self._section}.params.stop=null."
            )
            return False
        if fault.kind == "truncated":
            if chosen_limit or not self._can_lift(sent):
                fault.message += f" Raise {self._section}.params.{chosen_limit or 'max_tokens'}."
                return False
            self._dropped.update(TOKEN_LIMITS)
            warn(f"{label} used up the eval's default token limit; lifting it.")
            return True
        param = _CHAT_NAMES.get(fault.param or "", fault.param)
        if fault.kind != "unsupported_parameter":
            return False
        is_needed = param in _ESSENTIAL or (self._spec.api == "completions" and param == limit)
        if param is None or param not in sent or is_needed:
            return False
        if name := param if param in chosen else param == limit and chosen_limit:
            raise Halt(
                f"{label} does not take {name} as you set it. Start a new run without it, "
                f"or with {self._section}.params.{name}=null. {fault.message}"
            )
        if param == "max_tokens":
            self._limit_field = "max_completion_tokens"
            warn(f"{label} does not take max_tokens; sending max_completion_tokens.")
        else:
            self._dropped.update(TOKEN_LIMITS if param == limit else [param])
            warn(f"{label} does not take the eval's default {param}; leaving it out.")
        return True


def _looks_cut(prompt: Prompt, tokens: int) -> bool:
    """A window is a power of two, so a count that is just that needs less to be doubted."""
    if not isinstance(prompt, str):
        prompt = "".join([content_text(message.get("content")) for message in prompt])
    if len(prompt) < 4000:
        return False
    is_a_window = tokens >= 2047 and min(tokens.bit_count(), (tokens + 1).bit_count()) == 1
    return len("".join(prompt.split())) > (4 if is_a_window else 8) * tokens
