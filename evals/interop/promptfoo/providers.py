"""A config's providers, as our settings of a model."""

import base64
import contextlib
import os
import re
import shlex
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from evals.core import InputError, JsonObject
from evals.interop.promptfoo import applications
from evals.interop.promptfoo.config import Config, flat
from evals.interop.promptfoo.language_models import language_model
from evals.interop.promptfoo.references import names_code
from evals.interop.promptfoo.scripts import Workers, in_file
from evals.prompt.references import FILE_URL
from evals.util.jsonio import listed
from evals.util.redaction import map_text, scrub

_KEYS = {"id", "label", "config", "prompts", "transform", "delay", "env"}
_OF_A_URL = {"url", "method", "headers", "queryParams", "body", "auth", "maxRetries"}
_RESPONSE = "transformResponse", "responseParser"
_NOT_OF_A_URL = {
    *("request", "transformRequest", "multipart", "session", "sessionParser", "signatureAuth"),
    *("tls", "tools", "validateStatus"),
}


class Provider(NamedTuple):
    """One as the config has it."""

    id: str
    options: JsonObject

    @property
    def labels(self) -> tuple[str, ...]:
        """What a test may call it."""
        return tuple(str(each) for each in (self.options.get("label"), self.id) if each)

    @property
    def name(self) -> str:
        """For a job and a report. A program's flags and a URL's query may hold a secret."""
        id = re.sub(r"(?s)^file://|(?<=://)[^/]*@|(\s-|\?).*", "", self.id)
        return scrub(str(self.options.get("label") or id))

    @property
    def config(self) -> JsonObject:
        return self.options.get("config") or {}


def providers_in(given: Any, config: Config) -> Iterator[Provider]:
    for entry in listed(given):
        if isinstance(entry, str):
            id, options = entry, {}
        elif "id" in entry:
            id, options = entry["id"], entry
        elif len(entry) == 1:
            ((id, options),) = entry.items()
        else:
            raise InputError("a provider is an id, or has an `id`.")
        if id.startswith(FILE_URL) and re.search(r"\.(ya?ml|json)$", id):
            entries = flat(map(config.parsed, config.paths(id)))
            yield from providers_in(config.with_env(entries), config)
        else:
            yield Provider(id, options or {})


def model_settings(provider: Provider, config: Config, where: str) -> JsonObject:
    """Raises InputError if we have no such model."""
    id, options = provider
    config.ignore(where, options.keys() - _KEYS)
    for name, value in (options.get("env") or {}).items():
        config.set_variable(name, str(value))
    settings = _application(provider, config, where) or language_model(
        id, provider.config, config, where
    )
    if delay := options.get("delay"):
        settings["requests_per_minute"] = 60_000 / delay
    if (retries := provider.config.get("maxRetries")) is not None:
        settings["max_attempts"] = retries + 1
    return settings


def _application(provider: Provider, config: Config, where: str) -> JsonObject | None:
    id, own = provider.id, provider.config
    local = {"id": id, "folder": Path(os.path.relpath(config.folder)).as_posix()}
    file = re.sub(r"^(python:|file://)", "", id)
    kind: type[object]
    if id == "echo":
        kind, args = applications.Echo, {}
    elif re.match(r"https?(:|$)", id):
        kind, args = applications.Url, _url_args(id, own, config, where)
    elif id.startswith("exec:"):
        command = shlex.split(id.removeprefix("exec:"), posix=os.name != "nt")
        if not (shutil.which(command[0]) or (config.folder / command[0]).is_file()):
            raise InputError(f"there is no program {command[0]}.")
        # The command goes first, since its flags tell which words of the id are secrets.
        kind, args = applications.Program, {"command": command, "config": own} | local
    elif names_code(FILE_URL + file):
        script = in_file(file, "call_api", config.folder)
        with contextlib.closing(Workers(python=own.get("pythonExecutable"))) as workers:
            workers.load(script)
        own = map_text(own, lambda _, text: from_file(text, "get_config", config))
        kind, args = applications.Function, local | {"file": file, "config": own}
    else:
        return None
    path = f"{kind.__module__}:{kind.__name__}"
    return {"name": provider.name, "class": path, "api_key_env": None, "args": args}


def from_file(text: str, in_python: str, config: Config) -> Any:
    """What a setting stands for, which may name a file or a function."""
    if names_code(text):
        return config.workers.result(in_file(text, in_python, config.folder))
    return config.with_files(text)


def _url_args(id: str, own: JsonObject, config: Config, where: str) -> JsonObject:
    for key in sorted(own.keys() & _NOT_OF_A_URL):
        config.refusals.add(where, f"{key} is not carried over. Call the service from a script.")
    config.ignore(where, own.keys() - _OF_A_URL - _NOT_OF_A_URL - {*_RESPONSE})
    args: JsonObject = {"url": own.get("url") or id, "method": own.get("method") or "GET"}
    args |= {"headers": dict(own.get("headers") or {}), "query": dict(own.get("queryParams") or {})}
    match own.get("auth"):
        case None:
            pass
        case {"type": "bearer", "token": token}:
            args["headers"]["Authorization"] = f"Bearer {token}"
        case {"type": "basic", "username": user, "password": password}:
            pair = base64.b64encode(f"{user}:{password}".encode()).decode()
            args["headers"]["Authorization"] = f"Basic {pair}"
        case {"type": "api_key", "placement": place, "keyName": name, "value": value}:
            args["query" if place == "query" else "headers"][name] = value
        case _:
            raise InputError("of `auth`, only bearer, basic and api_key are carried over.")
    if response := next(filter(None, map(own.get, _RESPONSE)), None):
        args["response"] = config.source(response)
        config.workers.load(applications.response_script(args["response"]))
    return args | {"body": config.with_files(own.get("body"))}
