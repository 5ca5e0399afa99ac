"""Where Python finds a repository's own modules, however they were installed."""

import filecmp
import importlib.metadata
import json
import site
import sys
from collections.abc import Iterator, Sequence
from importlib.machinery import PathFinder
from pathlib import Path
from urllib.parse import unquote, urlsplit

from evals.core import InputError
from evals.runner.at_commit.repository import Repository
from evals.util.git import git
from evals.util.paths import PACKAGE


def import_path(repository: Repository, tree: Path) -> list[str]:
    """This process's, such that the repository's code comes from `tree`."""
    roots = repository.working_trees

    def moved(entry: str) -> Path:
        path = Path(entry).resolve()
        return tree / within if (within := _within(path, roots)) else path

    first = [tree / home for home in _homes(repository, _installed_from(roots))]
    return list(dict.fromkeys(map(str, [*first, *map(moved, sys.path)])))


def use_the_working_tree(repository: Repository) -> None:
    """In this process, which may have imported an installed copy of it already."""
    sys.path[:] = import_path(repository, root := repository.root)
    roots = repository.working_trees
    installed = _installed_from(roots)
    own = [entry for entry in sys.path if _within(Path(entry), [root])]
    for name, module in list(sys.modules.items()):
        if "." in name or name == PACKAGE.name or not (file := vars(module).get("__file__")):
            continue
        is_a_copy = name in installed or _within(Path(file).resolve(), roots)
        source = is_a_copy and (found := PathFinder.find_spec(name, own)) and found.origin
        if source and _differs(Path(file).resolve(), Path(source).resolve()):
            raise InputError(
                f"{name} has been imported from {file}, which is not as it is in the working "
                "tree. Install it from here, with `pip install -e`."
            )


def _differs(copy: Path, source: Path) -> bool:
    if copy == source:
        return False
    files = copy.parent.rglob("*") if copy.stem == "__init__" else [copy]
    pairs = (
        (file, source.parent / file.relative_to(copy.parent))
        for file in files
        if file.suffix != ".pyc"
    )
    return any(own.is_file() and not filecmp.cmp(file, own, shallow=False) for file, own in pairs)


def _within(path: Path, roots: Sequence[Path]) -> Path | None:
    """Its path within one of the working trees, unless it is of a Python that is kept there."""
    if not (root := next(filter(path.is_relative_to, roots), None)):
        return None
    pythons = (Path(each).resolve() for each in (sys.prefix, sys.base_prefix, site.getuserbase()))
    is_of_python = any(path.is_relative_to(p) and not root.is_relative_to(p) for p in pythons)
    return None if is_of_python else path.relative_to(root)


def _installed_from(roots: Sequence[Path]) -> set[str]:
    """The modules that `pip install` has copied or linked from there."""
    names: set[str] = set()
    for package in importlib.metadata.distributions():
        url = urlsplit(json.loads(package.read_text("direct_url.json") or "{}").get("url", ""))
        if url.scheme == "file" and _within(Path(unquote(url.path)).resolve(), roots):
            names.update((package.read_text("top_level.txt") or "").split())
            names.update(file.parts[0].removesuffix(".py") for file in package.files or ())
    return names - {PACKAGE.name}


def _homes(repository: Repository, modules: set[str]) -> Iterator[Path]:
    """The folders of the repository that hold their source."""
    if not modules:
        return
    listed = git(repository.root, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
    names = listed.decode(errors="replace").split("\0")
    sources = [Path(name.removesuffix(".py")) for name in names if name.endswith(".py")]
    for name in sorted(modules):
        homes = (Path(*s.parts[: s.parts.index(name)]) for s in sources if name in s.parts)
        yield from sorted(homes, key=lambda home: len(home.parts))[:1]
