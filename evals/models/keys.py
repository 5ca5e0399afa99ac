"""One provider's key must not reach another provider."""

import contextlib
import functools
import hashlib
import os
from urllib.parse import urlsplit

from evals.core import InputError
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


def keep_key_at_home(base_url: str, variable: str | None) -> None:
    """An address that no preset has may be the user's own proxy, and is theirs to choose."""
    if variable not in {theirs for _, theirs in _key_owners().values()}:
        return
    with contextlib.suppress(ValueError):
        host = (urlsplit(base_url).hostname or "").removesuffix(".")
        provider, theirs = _key_owners().get(host, (None, variable))
        if theirs != variable:
            raise InputError(
                f"{host} belongs to {provider}, and must not get the key in {variable}. "
                f"Use model={provider}/ID, which reads {theirs}."
            )


@functools.cache
def _key_owners() -> dict[str, tuple[str, str]]:
    """For each hosted provider's host, its name and its key's variable."""
    presets = {path.stem: read_yaml(path) for path in (BUNDLED_CONF / "provider").glob("*.yaml")}
    return {
        urlsplit(preset["base_url"]).hostname or name: (name, preset["api_key_env"])
        for name, preset in presets.items()
        if preset.get("api_key_env")
    }
