"""A temporary copy of a commit's files, as `git checkout` would leave the working tree."""

import contextlib
import itertools
import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from evals.core import InputError
from evals.runner.at_commit.repository import Repository
from evals.store.folder import LOG_FILE
from evals.util import jsonio
from evals.util.paths import checkouts

#: An ignored file or folder that is past either is linked, and not copied.
_MOST_BYTES, _MOST_FILES = 256 * 2**20, 10_000
#: As in `/app/tasks.py@name`, `file:///app/own.py:name` and `python /app/agent.py --quiet`.
_NAMES_A_FILE = re.compile(r"(file://|\S+ )?(/.+?)([@:][^/]*| -.*)?")


class Checkout:
    """It has the working tree's ignored files too, such as keys and indexes."""

    def __init__(self, repository: Repository, commit: str, tree: Path) -> None:
        self.repository, self.tree, self.folder = repository, tree, tree / repository.folder
        self.commit = commit
        repository.export(commit, tree)
        if not self.folder.is_dir():
            raise InputError(f"The commit {commit[:10]} has no folder {repository.folder}.")
        #: These are today's, whatever the commit.
        self.ignored = [
            path
            for path in repository.ignored()
            if (tree / path).parent.is_dir() and not os.path.lexists(tree / path)
        ]
        self._linked: dict[Path, float] = {}
        for path in self.ignored:
            self._bring(repository.root / path, tree / path)

    def _bring(self, own: Path, place: Path) -> None:
        """A copy, since the commit's code may rebuild an index that today's code then reads."""
        if (own / "pyvenv.cfg").is_file() or own.name == "node_modules" or own.is_symlink():
            place.symlink_to(own)
        elif any(own.glob(f"*/{LOG_FILE}")) or self.tree.is_relative_to(own):
            return
        elif _is_large(own):
            place.symlink_to(own)
            self._linked[own] = _last_change(own)
        else:
            with contextlib.suppress(shutil.Error):  # A socket or a pipe is left out.
                if own.is_dir():
                    shutil.copytree(own, place, symlinks=True)
                else:
                    shutil.copy2(own, place)

    def refuse_changes_through_links(self) -> None:
        for own, before in self._linked.items():
            if _last_change(own) != before:
                raise InputError(
                    f"{own} is too large to copy, and has changed while the commit's code ran. "
                    "Build it again, and compare with a saved run instead."
                )

    def counterpart(self, path: Path) -> Path:
        """For an absolute path into the working tree, by whatever links, the commit's own."""
        real, root = Path(os.path.realpath(path)), self.repository.root
        if not (path.is_absolute() and real.is_relative_to(root)) or real.is_relative_to(self.tree):
            return path
        is_ignored = any(real.is_relative_to(root / each) for each in self.ignored)
        return path if is_ignored else self.tree / real.relative_to(root)

    def committed(self, path: Path) -> Path:
        """The same for a prompt's file, which must not be today's."""
        found = self.counterpart(path)
        real, homes = Path(os.path.realpath(found)), (self.tree, self.repository.root)
        if real.is_file() and any(real.is_relative_to(h / x) for h in homes for x in self.ignored):
            raise InputError(f"git ignores {path}, so both sides would get today's. Commit it.")
        return found

    def moved(self, text: str) -> str:
        """The same for a setting or a variable that names one of the commit's files."""
        parts = _NAMES_A_FILE.fullmatch(text)
        for before, path, after in ("", text, ""), *([parts.groups("")] if parts else []):
            found = self.counterpart(Path(path)) if os.path.lexists(path) else None
            if found and found != Path(path) and found.exists():
                return f"{before}{found}{after}"
        return text


def _files_in(path: Path) -> Iterator[os.stat_result]:
    within = (Path(folder, name) for folder, _, names in os.walk(path) for name in names)
    return (file.lstat() for file in (within if path.is_dir() else [path]))


def _is_large(path: Path) -> bool:
    sizes = [file.st_size for file in itertools.islice(_files_in(path), _MOST_FILES + 1)]
    return len(sizes) > _MOST_FILES or sum(sizes) > _MOST_BYTES


def _last_change(path: Path) -> float:
    return max((file.st_mtime for file in _files_in(path)), default=0)


#: Those that this process is using, by their places.
_held: dict[Path, Checkout] = {}


@contextlib.contextmanager
def checked_out(repository: Repository, commit: str) -> Iterator[Checkout]:
    """It is always in the same place, since a run's config may hold paths into it."""
    import filelock

    home = checkouts().resolve() / jsonio.digest([str(repository.root), commit])
    if home in _held:
        yield _held[home]
        return
    home.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    for left in filter(Path.is_dir, home.parent.iterdir()):  # A kill leaves one behind.
        with contextlib.suppress(filelock.Timeout), filelock.FileLock(f"{left}.lock", timeout=0):
            shutil.rmtree(left, ignore_errors=True)
    with filelock.FileLock(f"{home}.lock"):
        try:
            _held[home] = Checkout(repository, commit, home / repository.root.name)
            yield _held[home]
        finally:
            _held.pop(home, None)
            shutil.rmtree(home, ignore_errors=True)
