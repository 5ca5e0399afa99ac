"""What pip recorded when it installed this package. A bare checkout has no such record."""

import json
from importlib import metadata

DISTRIBUTION = "hydra-evals"


def _installed() -> metadata.Distribution | None:
    return next(iter(metadata.distributions(name=DISTRIBUTION)), None)


def packages_of(extra: str) -> list[str]:
    """The requirements that an extra adds."""
    installed = _installed()
    lines = (line.partition(";") for line in (installed and installed.requires) or ())
    return [name.strip() for name, _, marker in lines if marker.strip() == f"extra == '{extra}'"]


def git_source() -> str | None:
    """The repository and commit that it came from, as PEP 610 has them recorded."""
    installed = _installed()
    origin = json.loads((installed and installed.read_text("direct_url.json")) or "{}")
    if not (checkout := origin.get("vcs_info")):
        return None
    return f"{checkout['vcs']}+{origin['url']}@{checkout['commit_id']}"
