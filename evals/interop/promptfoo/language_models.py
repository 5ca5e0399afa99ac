"""A provider that is a language model: its preset, its address, its key and its parameters."""

import os
import re
from typing import Any, NamedTuple

from evals.core import TOKEN_LIMITS, InputError, JsonObject
from evals.interop.promptfoo.config import Config
from evals.interop.promptfoo.references import names_code
from evals.interop.promptfoo.scripts import in_file
from evals.util import jsonio
from evals.util.jsonio import listed
from evals.util.paths import BUNDLED_CONF
from evals.util.redaction import map_text
from evals.util.yamlio import read_yaml


class _Vendor(NamedTuple):
    """How promptfoo reaches one."""

    #: Our preset. None is any server that speaks as OpenAI's does.
    preset: str | None
    #: The variables that may hold its address, and what our APIs have after that.
    addresses: tuple[str, ...] = ()
    path: str = ""
    #: Those that may hold its key, besides the preset's.
    keys: tuple[str, ...] = ()
    #: False if promptfoo sends it no temperature and no token limit of its own.
    has_defaults: bool = True


_AZURE = _Vendor(
    "azure",
    ("AZURE_API_BASE_URL", "AZURE_OPENAI_API_BASE_URL", "AZURE_OPENAI_BASE_URL"),
    "/openai/v1",
    ("AZURE_API_KEY",),
)
_VENDORS = {
    "openai": _Vendor(None, ("OPENAI_API_BASE_URL", "OPENAI_BASE_URL")),
    "azure": _AZURE,
    "azureopenai": _AZURE,
    "anthropic": _Vendor("anthropic", ("ANTHROPIC_BASE_URL",), "/v1"),
    "ollama": _Vendor("ollama", ("OLLAMA_BASE_URL",), "/v1", ("OLLAMA_API_KEY",), False),
    "google": _Vendor(
        "gemini", ("GOOGLE_API_BASE_URL",), "/v1beta/openai", ("GOOGLE_API_KEY",), False
    ),
    "mistral": _Vendor("mistral", ("MISTRAL_API_BASE_URL",)),
    "togetherai": _Vendor("together"),
    "vertex": _Vendor("vertex", has_defaults=False),
    **{name: _Vendor(name) for name in ("openrouter", "groq", "deepseek", "xai", "bedrock")},
}
_HOSTS = {None: ("OPENAI_API_HOST",), "azure": ("AZURE_API_HOST", "AZURE_OPENAI_API_HOST")}
_APIS = {"chat": "chat", "responses": "responses", "completion": "completions"}
_EMBEDDING = re.compile(r"\w+:embeddings?(:|$)")
_NO_MODEL = re.compile(
    r"(assistant|agents?|realtime|image|video|moderation|transcription|tts|speech|chatkit|live|kb"
    r"|codex|codex-\w+|codex-app-server|claude-agent-sdk|claude-code|foundry-agent)(:|$)"
)
_REASONS = re.compile(r"(^|/|ft:)(gpt-5|o[134])")

#: What promptfoo sends where a config is silent.
DEFAULTS = {"temperature": 0, "max_tokens": 1024}
#: These are sent as they are named, and the next under our names.
PARAMS = {
    *("temperature", "top_p", "top_k", "seed", "stop", "presence_penalty", "frequency_penalty"),
    *(*TOKEN_LIMITS, "reasoning_effort", "reasoning", "thinking", "verbosity", "instructions"),
    *("tools", "tool_choice", "parallel_tool_calls", "response_format", "service_tier", "user"),
    *("metadata", "store", "prompt_cache_key", "prompt_cache_retention", "cache_control"),
    *("truncation", "include", "random_seed", "safe_prompt"),
}
_RENAMED = {
    **dict.fromkeys(("num_predict", "maxOutputTokens", "maxTokens"), "max_tokens"),
    **dict.fromkeys(("stop_sequences", "stopSequences"), "stop"),
    "topP": "top_p",
    "effort": "reasoning_effort",
    "output_format": "response_format",
}
_SENT_WHOLE = "generationConfig", "passthrough", "extra_body"
_OF_THE_CONNECTION = {
    *("apiKey", "apiKeyEnvar", "apiKeyRequired", "apiHost", "apiBaseUrl", "headers", "maxRetries"),
    *("organization", "beta", "cost", "inputCost", "outputCost", "omitDefaults", "model"),
    *("region", "projectId"),
}
#: These change neither what is asked nor what is graded.
_WITHOUT_EFFECT = {"apiVersion", "stream", "showThinking", "isReasoningModel", "maxConcurrency"}
#: Of all else that OpenAI's and Anthropic's providers are given, promptfoo heeds these.
_HEEDED = {
    *("functions", "function_call", "functionToolCallbacks", "mcp", "modalities", "audio"),
    *("dataSources", "data_sources", "azureClientId", "previous_response_id", "background"),
    *("provider", "models", "route", "transforms", "search_parameters", "reasoning_format"),
}
_CLOUD_SETTINGS = {
    "bedrock": {"region": "AWS_REGION"},
    "vertex": {"region": "GOOGLE_CLOUD_LOCATION", "projectId": "GOOGLE_CLOUD_PROJECT"},
}


def is_embedder(id: str) -> bool:
    return bool(_EMBEDDING.match(id))


def language_model(id: str, own: JsonObject, config: Config, where: str) -> JsonObject:
    """`own` is the provider's `config`."""
    family, _, rest = id.partition(":")
    if not (vendor := _VENDORS.get(family)) or _NO_MODEL.match(rest):
        raise InputError(
            f"the provider {id} is not carried over. If it has OpenAI's API, write openai:chat:ID "
            "with config.apiBaseUrl; otherwise call it from a script."
        )
    kind, _, name = rest.partition(":")
    if not (kind in (*_APIS, "messages", "converse") or is_embedder(id)):
        kind, name = "", rest
    if not (name := name or own.get("model", "")):
        raise InputError(f"{id} names no model.")
    preset = read_yaml(BUNDLED_CONF / f"provider/{vendor.preset}.yaml") if vendor.preset else {}
    settings = {"name": name, "provider": vendor.preset, **preset}
    if "api" not in preset and "cloud" not in preset:
        is_instruct = kind == "" and name.endswith(("turbo-instruct", "-002")) and not vendor.preset
        api = _APIS.get("" if vendor.preset == "ollama" else kind, "chat")
        settings |= {"api": "completions" if is_instruct else api, "fallback_api": "responses"}
    if vendor.has_defaults and "api" not in preset:  # promptfoo sends the messages as they are.
        settings.pop("conversation", None)
    settings |= _connection(vendor, own, config, where)
    params = {} if is_embedder(id) else _params(vendor, name, own, config, where)
    if unsupported := settings.get("unsupported_params"):
        settings["unsupported_params"] = [each for each in unsupported if each not in params]
    return settings | {"params": params}


def _connection(vendor: _Vendor, own: JsonObject, config: Config, where: str) -> JsonObject:
    settings: JsonObject = {"headers": dict(own.get("headers") or {})}
    host = own.get("apiHost") or config.variable(*_HOSTS.get(vendor.preset, ()))
    address = own.get("apiBaseUrl") or config.variable(*vendor.addresses)
    if host and (own.get("apiHost") or not own.get("apiBaseUrl")):
        address = f"https://{host.removeprefix('https://').rstrip('/')}" + (
            "" if vendor.path else "/v1"
        )
    if vendor.preset == "azure" and not (
        address := address or config.variable("AZURE_OPENAI_ENDPOINT")
    ):
        raise InputError("Azure needs config.apiHost, or the variable AZURE_API_HOST.")
    if address:
        settings["base_url"] = address.rstrip("/").removesuffix(vendor.path) + vendor.path
    if organization := own.get("organization"):
        settings["headers"]["OpenAI-Organization"] = organization
    if beta := own.get("beta"):
        settings["headers"]["anthropic-beta"] = ",".join(listed(beta))
    prices: list[Any] = [own.get(name, own.get("cost")) for name in ("inputCost", "outputCost")]
    if None not in prices:
        settings["prices"] = {"input": prices[0] * 1e6, "output": prices[1] * 1e6}
    for key, variable in _CLOUD_SETTINGS.get(vendor.preset or "", {}).items():
        if own.get(key):
            config.set_variable(variable, own[key])
    if holder := _key_variable(vendor, own, config, where):
        settings["api_key_env"] = holder
    elif own.get("apiKeyRequired") is False:
        settings["api_key_env"] = None
    return settings


def _key_variable(vendor: _Vendor, own: JsonObject, config: Config, where: str) -> str | None:
    """None for the preset's own. A key that the config spells out gets a variable."""
    if not (key := own.get("apiKey")):
        return own.get("apiKeyEnvar") or next(filter(os.environ.get, vendor.keys), None)
    if unset := re.fullmatch(r"\{\{\s*env\.(\w+)\s*\}\}|\$\{?(\w+)\}?", str(key)):
        return unset[1] or unset[2]
    if holder := next((n for n in sorted(config.variables_read) if os.environ[n] == key), None):
        return holder
    name = re.sub(r"\W+", "_", f"PROMPTFOO_{where}_KEY", flags=re.ASCII).upper()
    config.set_variable(name, str(key))
    return name


def _params(vendor: _Vendor, name: str, own: JsonObject, config: Config, where: str) -> JsonObject:
    def loaded(_: str, text: str) -> Any:
        if names_code(text):
            return config.workers.result(in_file(text, "", config.folder))
        return config.with_files(config.with_files(text))

    own = own | (own.get("generationConfig") or {})
    params: JsonObject = {
        _RENAMED.get(k, k): v for k, v in own.items() if k in PARAMS or k in _RENAMED
    }
    rest = own.keys() - PARAMS - _RENAMED.keys() - _OF_THE_CONNECTION - {*_SENT_WHOLE}
    # For the other vendors, promptfoo has many more settings, and any may change the replies.
    is_known = vendor.has_defaults and vendor.preset != "bedrock"
    for key in sorted(rest):
        if key in _WITHOUT_EFFECT:
            config.notes.add(where, f"{key} is not needed here, and is left out.")
        elif is_known and key not in _HEEDED:
            config.ignore(where, [key])
        else:
            config.refusals.add(where, f"config.{key} is not carried over.")
    unsent = _unsent(vendor, name, params)
    for key in sorted(params.keys() & unsent):
        config.notes.add(where, f"{key} is not sent to {name} here, as in promptfoo.")
        del params[key]
    if not vendor.has_defaults or own.get("omitDefaults"):
        unsent = set(DEFAULTS)
    if params.keys() & TOKEN_LIMITS:
        unsent.discard("max_tokens")
    params |= (own.get("passthrough") or {}) | (own.get("extra_body") or {})
    params = {**dict.fromkeys(sorted(unsent)), **map_text(params, loaded)}
    if re.search(r"\{\{\s*\w+\s*(\||\}\})", jsonio.dumps(params)):
        raise InputError("a parameter that uses a test's vars is not carried over.")
    if (shape := params.get("response_format")) and "schema" in shape:  # As Responses has it.
        named = {"name": shape.get("name", "response"), "schema": shape["schema"], "strict": True}
        params["response_format"] = {"type": "json_schema", "json_schema": named}
    return params


def _unsent(vendor: _Vendor, name: str, params: JsonObject) -> set[str]:
    """The parameters that promptfoo leaves out, since the model would refuse them."""
    if vendor.preset in (None, "azure", "openrouter") and _REASONS.search(name):
        return set(DEFAULTS)
    thinks = (params.get("thinking") or {}).get("type", "disabled") != "disabled"
    return (
        {"temperature"} if vendor.preset == "anthropic" and (thinks or "top_p" in params) else set()
    )
