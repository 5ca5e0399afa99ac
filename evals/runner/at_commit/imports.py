"""Where Python finds a repository's own modules, however they were installed."""

import importlib.metadata
import json
import site
import sys
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote, urlsplit

from evals.util.git import git
from evals.util.paths import PACKAGE


def import_path(root: Path, tree: Path) -> list[str]:
    """This process's, such that the code of the repository at `root` comes from `tree`."""
    installations = [
        Path(each).resolve() for each in (sys.prefix, sys.base_prefix, site.getuserbase())
    ]

    def moved(entry: str) -> str:
        path = Path(entry).resolve()
        apart = (each for each in installations if not root.is_relative_to(each))
        is_own = path.is_relative_to(root) and not any(map(path.is_relative_to, apart))
        return str(tree / path.relative_to(root) if is_own else path)

    first = [str(tree / folder) for folder in _installed_from(root)]
    return list(dict.fromkeys([*first, *map(moved, sys.path)]))


def _installed_from(root: Path) -> Iterator[Path]:
    """The folders with the source of what `pip install` has copied or linked from there."""
    names: set[str] = set()
    for package in importlib.metadata.distributions():
        url = urlsplit(json.loads(package.read_text("direct_url.json") or "{}").get("url", ""))
        if url.scheme == "file" and Path(unquote(url.path)).resolve().is_relative_to(root):
            names.update((package.read_text("top_level.txt") or "").split())
            names.update(file.parts[0].removesuffix(".py") for file in package.files or ())
    if not (names := names - {PACKAGE.name}):
        return
    listed = git(root, "ls-files", "-z", "--cached", "--others", "--exclude-standard").decode()
    sources = [
        Path(name.removesuffix(".py")) for name in listed.split("\0") if name.endswith(".py")
    ]
    for name in sorted(names):
        homes = (Path(*s.parts[: s.parts.index(name)]) for s in sources if name in s.parts)
        yield from sorted(homes, key=lambda home: len(home.parts))[:1]
