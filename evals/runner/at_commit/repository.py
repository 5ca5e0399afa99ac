"""The user's git repository: which commit a name stands for, and that commit's files."""

import os
import subprocess
from pathlib import Path

from evals.core import InputError, excerpt_of_end
from evals.util import redaction
from evals.util.git import git

_LONG_TIMEOUT = 600
_SUBMODULE = "160000"


class Repository:
    """The one that the current folder is in. Its files, index and refs are never changed."""

    def __init__(self) -> None:
        if not (root := _answer(Path(), "rev-parse", "--show-toplevel")):
            raise InputError(f"{Path.cwd()} is in no git repository, or git is not installed.")
        self.root = Path(root).resolve()
        #: The current folder's path within it.
        self.folder = Path.cwd().relative_to(self.root)

    def commit_named(self, ref: str) -> str | None:
        """Of those that it has."""
        peeled = f"{ref}^{{commit}}"
        return _answer(self.root, "rev-parse", "--verify", "--quiet", "--end-of-options", peeled)

    def fetch(self, ref: str) -> str | None:
        """A clone that CI makes has one commit, and none of the branch that it is to join."""
        remotes = (_answer(self.root, "remote") or "").split()
        remote, _, name = ref.partition("/")
        if remote not in remotes:
            remote, name = "origin", ref
        if remote not in remotes or name.startswith("-"):
            return None
        wanted = [f"refs/heads/{name}", f"refs/tags/{name}", name]
        lines = _asked(self.root, "ls-remote", remote, *wanted).splitlines()
        listed = {line.split()[1]: line.split()[0] for line in lines}
        is_a_hash = len(name) in (40, 64) and not name.strip("0123456789abcdef")
        if not (found := next(filter(None, map(listed.get, wanted)), is_a_hash and name)):
            return None
        if not self.commit_named(found):
            # A depth would cut off the history of a whole clone.
            is_shallow = _answer(self.root, "rev-parse", "--is-shallow-repository") == "true"
            quiet = "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules", "--no-auto-gc"
            _asked(
                self.root, "fetch", *quiet, *(["--depth=1"] if is_shallow else []), remote, found
            )
        return self.commit_named(found)

    @property
    def working_trees(self) -> list[Path]:
        """Its own and those of `git worktree`, an inner one before any that holds it."""
        lines = _asked(self.root, "worktree", "list", "--porcelain").splitlines()
        listed = (line.removeprefix("worktree ") for line in lines if line.startswith("worktree "))
        return sorted({self.root, *(Path(each).resolve() for each in listed)}, reverse=True)

    def ignored(self) -> list[Path]:
        """The files and the whole folders that git ignores, by their paths within it."""
        which = "--others", "--ignored", "--exclude-standard", "--directory"
        names = filter(None, _asked(self.root, "ls-files", "-z", *which).split("\0"))
        return [path for path in map(Path, names) if "__pycache__" not in path.parts]

    def changed_since(self, commit: str) -> set[str]:
        """The absolute paths of the files that git tracks, and that differ in the working tree."""
        which = "--name-only", "-z", "--no-renames", "--no-relative", commit, "--"
        names = filter(None, _asked(self.root, "diff", *which).split("\0"))
        return {str(self.root / name) for name in names}

    def export(self, commit: str, tree: Path) -> None:
        """Write the commit's files there, with those of its submodules."""
        _export(self.root, commit, tree, tree.with_name(f"{tree.name}.index"))


def _export(root: Path, commit: str, tree: Path, index: Path) -> None:
    tree.mkdir(parents=True, exist_ok=True)
    settings = "core.sparseCheckout", "core.fsmonitor", "core.splitIndex", "submodule.recurse"
    off = [word for name in settings for word in ("-c", f"{name}=false")]
    own = {"GIT_INDEX_FILE": str(index), "GIT_WORK_TREE": str(tree)}
    _asked(root, *off, "read-tree", "--reset", "-u", commit, **own)
    index.unlink()
    for entry in _asked(root, "ls-tree", "-rz", commit).split("\0"):
        about, _, name = entry.partition("\t")
        if about.startswith(_SUBMODULE) and (root / name / ".git").exists():
            _export(root / name, about.split()[2], tree / name, index)


def _asked(folder: Path, *arguments: str, **variables: str) -> str:
    try:
        return os.fsdecode(git(folder, *arguments, timeout=_LONG_TIMEOUT, **variables)).strip("\n")
    except (OSError, subprocess.SubprocessError) as error:
        said = os.fsdecode(getattr(error, "stderr", None) or str(error))
        raise InputError(f"git failed: {excerpt_of_end(redaction.scrub(said), 400)}") from None


def _answer(folder: Path, *arguments: str) -> str | None:
    try:
        return _asked(folder, *arguments)
    except InputError:
        return None
