"""What follows from a model's address: its API, and what the server is known to ignore."""

import os
import re

from evals.core import InputError, JsonObject
from evals.models.apis.responses import needs_chat
from evals.models.clouds import CLOUDS
from evals.models.keys import OPENAI_URL, host_of, preset_at

_OPENAI_OR_AZURE = re.compile(
    r"(\w+\.)?api\.openai\.com"
    r"|[\w.-]+\.(openai|cognitiveservices|services\.ai)\.azure\.(com|us|cn)"
    r"|[\w-]+\.api\.cognitive\.microsoft\.com"
)


def default_base_url() -> str:
    return os.environ.get("OPENAI_BASE_URL") or OPENAI_URL


def with_defaults(given: JsonObject, *, made_by_code: bool = False) -> JsonObject:
    """A language model's settings, with those that were left open. A saved run has left none."""
    settings = {name: value for name, value in given.items() if name != "api" or value}
    if cloud := CLOUDS.get(str(settings.get("cloud"))):
        settings = cloud.defaults(str(settings.get("name"))) | settings
        if not settings.get("base_url"):
            settings["base_url"] = cloud.address(str(settings["api"]))
    if not settings.get("base_url"):
        if settings.get("provider"):
            raise InputError(f"The provider {settings['provider']} needs model.base_url.")
        settings["base_url"] = default_base_url()
    if settings.get("provider") == "azure":  # Its portal gives the endpoint with a closing slash.
        settings["base_url"] = str(settings["base_url"]).replace("//openai/v1", "/openai/v1")
    host, params = host_of(str(settings["base_url"])), settings.get("params")
    if is_openai := _OPENAI_OR_AZURE.fullmatch(host):
        settings.setdefault("token_limit_field", "max_completion_tokens")
    if not made_by_code and (known := preset_at(host).get("unsupported_params")):
        settings.setdefault("unsupported_params", known)
    if "api" not in settings:
        # No config holds the API of a model that code makes, so that one stays as it always was.
        wants_chat = made_by_code or (isinstance(params, dict) and needs_chat(params))
        is_newer = is_openai and not wants_chat
        settings["api"], other = ("responses", "chat") if is_newer else ("chat", "responses")
        settings.setdefault("fallback_api", other)
    return settings
