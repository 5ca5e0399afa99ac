"""One provider's key must not reach another provider."""

import contextlib
import functools
from urllib.parse import urlsplit

from evals.core import InputError
from evals.util.paths import BUNDLED_CONF
from evals.util.yamlio import read_yaml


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
