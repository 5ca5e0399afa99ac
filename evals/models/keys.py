"""One provider's key must not reach another provider."""

import functools
import hashlib
import os
from urllib.parse import urlsplit

from evals.core import InputError, JsonObject
from evals.core.provenance import KeyHome, Provenance
from evals.util import redaction
from evals.util.paths import BUNDLED_CONF
from evals.util.yamlio import read_yaml

OPENAI_URL = "https://api.openai.com/v1"
#: For a key's variable, the one that says where that key belongs.
_ADDRESS_OF = {"OPENAI_API_KEY": "OPENAI_BASE_URL", "AZURE_OPENAI_API_KEY": "AZURE_OPENAI_ENDPOINT"}


def key_homes() -> dict[str, KeyHome]:
    """For each such key that is set, enough to tell later that it and its address have changed."""
    return {
        variable: KeyHome(
            address=redaction.scrub(os.environ.get(address, "")),
            mark=hashlib.sha256(os.fsencode(key)).hexdigest()[:6],
        )
        for variable, address in _ADDRESS_OF.items()
        if (key := os.environ.get(variable, "").strip())
    }


def has_moved(saved: Provenance, base_url: str, variable: str | None) -> str | None:
    """If the key in `variable` is now that of another server than a saved run's, what to say."""
    if not (variable and (now := key_homes().get(variable))):
        return None
    if saved.keys is None:  # Such a run shows only whether its address was typed.
        is_other = bool(now.address) and "base_url" not in saved.command
    else:
        then = saved.keys.get(variable)
        is_other = bool(then and then.address != now.address and then.mark != now.mark)
    home = now.address or OPENAI_URL
    if not is_other or urlsplit(home).netloc == urlsplit(base_url).netloc:
        return None
    return (
        f"The saved run used {base_url}, but {_ADDRESS_OF[variable]} and {variable} now appear to "
        f"be set for {home}, and that key must not be sent to the saved address."
    )


def keep_key_at_home(base_url: str, variable: str | None, cloud: str | None = None) -> None:
    """An address that no preset has may be the user's own proxy, and is theirs to choose."""
    if not cloud and variable not in {preset["api_key_env"] for preset in _hosted().values()}:
        return
    preset = preset_at(host := host_of(base_url))
    if preset and (cloud or preset["api_key_env"] != variable):
        secret = f"your {cloud} credentials" if cloud else f"the key in {variable}"
        raise InputError(
            f"{host} belongs to {preset['provider']}, and must not get {secret}. "
            f"Use model={preset['provider']}/ID, which reads {preset['api_key_env']}."
        )


def host_of(url: str) -> str:
    """Empty if the address is not valid."""
    try:
        return (urlsplit(url).hostname or "").removesuffix(".")
    except ValueError:
        return ""


def preset_at(host: str) -> JsonObject:
    """The bundled preset of the hosted provider whose host this is, or nothing."""
    return _hosted().get(host, {})


@functools.cache
def _hosted() -> dict[str, JsonObject]:
    presets = {path.stem: read_yaml(path) for path in (BUNDLED_CONF / "provider").glob("*.yaml")}
    return {
        host_of(preset["base_url"]) or name: preset | {"provider": name}
        for name, preset in presets.items()
        if preset.get("api_key_env")
    }
