"""The `files` of a row or of a check: texts by name, or a folder beside the data."""

import functools
import hashlib
from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from evals.core import InputError, JsonObject, excerpt
from evals.data.files import active_files
from evals.data.samples import Row, is_blank, written
from evals.data.storage import is_url
from evals.sandbox.inside import files
from evals.util import jsonio


class GivenFiles(NamedTuple):
    """What is to be put in a sample's folder."""

    entries: Callable[[], Iterator[JsonObject]]
    digest: str
    names: frozenset[str]
    #: Where they are on this machine, unless they are texts.
    folder: Path | None = None


class FileReader:
    """It notes each folder as data of the run, so that a change to it is noticed."""

    def __init__(self) -> None:
        self._data, self._read = active_files(), functools.cache(_read)

    def __call__(self, given: object, sample: Row) -> GivenFiles:
        """Raises InputError if they cannot be put in a folder."""
        if isinstance(given, str) and given.lstrip().startswith("{"):
            try:
                given = jsonio.loads(given)
            except ValueError as error:
                raise InputError(f"files is not JSON: {error}.") from None
        if is_blank(given) or isinstance(given, dict):
            entries = _texts(given if isinstance(given, dict) else {})
            names = frozenset(entry["path"] for entry in entries)
            return GivenFiles(lambda: iter(entries), jsonio.digest(entries), names)
        if not isinstance(given, str):
            shown = excerpt(written(given), 60)
            raise InputError(f"files takes texts by name, or the name of a folder, not {shown}.")
        location = getattr(sample, "location", "")
        found = self._read(folder := _folder(given, location))
        name = f"files:{self._data.name_of(Path(location))}:{given}"
        self._data.note(name, str(folder), found.digest)
        return found


def _texts(given: JsonObject) -> list[JsonObject]:
    entries, paths = [], {PurePosixPath(str(name)) for name in given}
    for name, text in given.items():
        path = PurePosixPath(str(name))
        if path.is_absolute() or ".." in path.parts or not path.parts or "\0" in str(name):
            raise InputError(f"in files, {excerpt(name, 60)!r} is no name inside the folder.")
        if clash := paths.intersection(path.parents):
            raise InputError(f"in files, {min(clash)} is both a file and a folder.")
        if not isinstance(text, str | int | float) or isinstance(text, bool):
            raise InputError(f"in files, {name} needs a text, not {excerpt(written(text), 60)}.")
        content = written(text).encode(errors="replace")
        entries.append(files.file_entry(str(path), content, _mode(content.startswith(b"#!"))))
    return entries


def _folder(name: str, location: str) -> Path:
    if is_url(location):
        raise InputError(f"the folder {name} needs a local data file beside it.")
    beside = Path(location).parent.resolve()
    try:
        folder = (beside / name).resolve()
        is_folder = folder.is_dir()
    except (OSError, ValueError, RuntimeError) as error:
        raise InputError(f"cannot read the folder {excerpt(name)}: {excerpt(error)}") from None
    # Data from elsewhere must not send the user's other files to a model, nor show its own checks.
    if beside not in folder.parents:
        raise InputError(f"files: {name} must be a folder inside that of the data file.")
    if not is_folder:
        raise InputError(f"files: there is no folder {folder}.")
    return folder


def _mode(is_executable: object) -> int:
    return 0o755 if is_executable else 0o644


def _entries_in(folder: Path) -> Iterator[JsonObject]:
    """Without what differs from one checkout to another."""
    for entry in files.entries(str(folder), unlocks=False):
        yield entry | {"time": None, "mode": _mode(entry.get("mode", 0) & 0o100)}


def _read(folder: Path) -> GivenFiles:
    digest, names = hashlib.sha256(), set[str]()
    try:
        for entry in _entries_in(folder):
            digest.update(ascii(sorted(entry.items())).encode())
            names.add(entry["path"])
    except OSError as error:
        raise InputError(f"cannot read {error.filename}: {error.strerror}.") from None
    return GivenFiles(lambda: _entries_in(folder), digest.hexdigest(), frozenset(names), folder)
