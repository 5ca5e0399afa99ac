"""Finding data files, and keeping the list of those that a run has read, with their hashes."""

import hashlib
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from evals.core import InputError, closest
from evals.core.provenance import DataFile
from evals.core.spec import PASSED_ROWS
from evals.data.hub import is_hub_name
from evals.data.listing import (
    COMPRESSIONS,
    SPLITS,
    expanded,
    has_wildcards,
    kind_of,
    local_files,
    unpacked_name,
)
from evals.data.storage import addresses_in, download, is_url, refuse_stand_in, scratch_file, unpack
from evals.store import masking
from evals.store.folder import ROWS_FILE
from evals.util import redaction

#: What a run noted for a folder with no JSONL file, when no other kind was read from a folder.
_NO_FILES = hashlib.sha256().hexdigest()


@dataclass(frozen=True)
class Source:
    """A data file, ready to read."""

    #: Where it is, for messages.
    location: str
    #: A local, uncompressed copy, or the file itself.
    path: Path
    suffix: str
    encoding: str
    #: True where only ASCII matters, so that other bytes may be anything.
    is_lenient: bool = False
    #: Its path within its folder or pattern, or else its own name, without the endings.
    name: str = ""
    #: The title of a sheet, where several of a workbook are read.
    sheet: str | None = None
    #: The numbers of the rows that were left out as totals.
    totals: set[int] = field(default_factory=set, compare=False)
    unread_sheets: list[str] = field(default_factory=list, compare=False)


class _Member(NamedTuple):
    """One of the files that a name stands for."""

    name: str
    location: str
    path: Path


@dataclass
class DataFiles:
    """Where a run's data is looked for, and the files that it has read."""

    #: Where a relative name is looked for after the current folder.
    folders: Sequence[Path] = ()
    encoding: str = "utf-8"
    is_lenient: bool = False
    #: What an earlier run read, which this run must read too.
    expected: dict[str, DataFile] = field(default_factory=dict)
    #: Where else those files may have moved.
    elsewhere: Sequence[Path] = ()
    #: What to tell the user if one has changed; None lets changes through.
    remedy: str | None = None
    #: A resume takes the old data from wherever it is. A new run reads this folder's.
    is_resumed: bool = False
    read: dict[str, DataFile] = field(default_factory=dict)
    _downloads: dict[str, Path] = field(default_factory=dict)

    def locate(self, name: str) -> str:
        """The URL or absolute path that `name` stands for, checked and noted."""
        name = str(redaction.conceal(name))
        if name in self.read:
            return self.read[name].path
        if any(file.path == name for file in self.read.values()):
            return name
        saved = self.expected.get(name)
        places = [name] if is_url(name) else list(self._places(name, saved))
        if not places:
            raise InputError(self._not_found(name, saved))
        for place in places:
            sha256 = self._hash(place)
            if saved is None or sha256 == saved.sha256 or _is_unhashed(saved):
                break
        else:
            place = places[0]
            if self.remedy:
                raise InputError(f"{place} has changed since the saved run. {self.remedy}")
            sha256 = self._hash(place)
        self.read[name] = DataFile(name=name, path=place, sha256=sha256)
        return place

    def exists(self, name: str) -> bool:
        return is_url(name) or any(self._places(name, self.expected.get(name)))

    def note(self, name: str, location: str, sha256: str) -> None:
        """Check and note data that was found some other way."""
        saved = self.expected.get(name)
        if saved and saved.sha256 != sha256 and self.remedy:
            raise InputError(f"{location} has changed since the saved run. {self.remedy}")
        self.read[name] = DataFile(name=name, path=location, sha256=sha256)

    def name_of(self, path: Path) -> str:
        """A file's name by way of the data that it came with, which stays when both move."""
        for file in list(self.read.values()):
            if path.is_relative_to(file.path):
                return (file.name / PurePosixPath(*path.relative_to(file.path).parts)).as_posix()
        return path.name

    def fetch(self, name: str) -> Source:
        location = self.locate(name)
        if self._members(location) is not None:
            raise InputError(f"{location} is a folder or a pattern; a file is needed here.")
        return self._source(_Member("", location, self._local(location)))

    def fetch_all(self, name: str) -> list[Source]:
        """The file, or each file of the folder or the pattern."""
        location = self.locate(name)
        if name == PASSED_ROWS:
            return [Source(name, _with_secrets(Path(location)), "", "utf-8")]
        if (members := self._members(location)) is None:
            return [self.fetch(name)]
        kinds = sorted({kind_of(member.name) for member in members})
        if not members:
            raise InputError(f"{location} holds no data file, such as a .jsonl or a .csv.")
        if kinds[1:] and os.path.isdir(location):
            raise InputError(
                f"The folder {location} holds {' and '.join(kinds)} files. Choose with a pattern, "
                f"such as '{name.rstrip('/')}/**/*{kinds[0]}'."
            )
        splits = sorted({member.name.partition("/")[0] for member in members} & set(SPLITS))
        if splits[1:] and kinds != [".jsonl"] and os.path.isdir(location):
            raise InputError(
                f"The folder {location} holds the splits {' and '.join(splits)}. Name one, as "
                f"{name.rstrip('/')}/{splits[0]}, or take them all with a pattern."
            )
        return list(map(self._source, members))

    def _places(self, name: str, saved: DataFile | None) -> Iterator[str]:
        given = Path(name).expanduser()
        candidates = [given, *(folder / given for folder in self.folders)]
        if saved:
            parts = Path(saved.path).parts
            tails = [Path(*parts[start:]) for start in range(1, len(parts))]
            roots = [Path(), *self.folders, *self.elsewhere]
            moved = [root / tail for root in roots for tail in tails]
            candidates = [Path(saved.path), *candidates, *moved]
            if not self.is_resumed and name != PASSED_ROWS:
                own = [given, Path(saved.path)][given.is_absolute() :]
                candidates = [path for path in own if _holds_data(path, saved)][:1] or candidates
        # A folder that happens to share the name must not hide a registry's file.
        found = sorted(filter(os.path.exists, candidates), key=Path.is_dir)
        if not found and (has_wildcards(name) or expanded(name)[1:]):
            found = [place for place in candidates if local_files(place.absolute())]
        return (str(path.absolute()) for path in found)

    def _not_found(self, name: str, saved: DataFile | None) -> str:
        if saved:
            return (
                f"The saved run read {saved.path}, which is gone. "
                "Put a copy in the current folder, or name its registry with registry=[DIR]."
            )
        places = [Path(name).parent, *(folder / Path(name).parent for folder in self.folders)]
        nearby = [path.name for place in places if place.is_dir() for path in place.iterdir()]
        looked = " or ".join(["the current folder", *map(str, self.folders)])
        where = "" if Path(name).is_absolute() else f" in {looked}"
        return f"No data file {name}{where}.{closest(Path(name).name, nearby)}"

    def _local(self, location: str) -> Path:
        if not is_url(location):
            return Path(location)
        if location not in self._downloads:
            self._downloads[location] = download(location)
        return self._downloads[location]

    def _members(self, location: str) -> list[_Member] | None:
        """None if it is one file."""
        if is_url(location) and (addresses := addresses_in(location))[1:]:
            shared = location.partition("{")[0].rfind("/") + 1
            return [_Member(_bare(each)[shared:], each, self._local(each)) for each in addresses]
        if os.path.exists(path := self._local(location)) and not path.is_dir():
            return None
        folder = location.rstrip("/")
        return [
            _Member(name, f"{folder}/{name}" if is_url(location) else str(file), file)
            for name, file in local_files(path).items()
        ]

    def _hash(self, location: str) -> str:
        if (members := self._members(location)) is not None:
            listing = (f"{member.name} {hash_file(member.path)}\n" for member in members)
            return hashlib.sha256("".join(listing).encode(errors="replace")).hexdigest()
        if not (path := self._local(location)).is_file():
            raise InputError(f"{location} is a pipe or a device. Save the data to a file first.")
        return hash_file(path)

    def _source(self, member: _Member) -> Source:
        name, location, path = member
        name = name or PurePosixPath(_bare(location)).name
        stem = str(unpacked_name(name)).removesuffix(unpacked_name(name).suffix)
        if is_hub_name(location) or not path.stat().st_size:
            return Source(location, path, ".jsonl", "utf-8", name=stem)
        refuse_stand_in(path, location)
        if name == ROWS_FILE:
            path = _with_secrets(path)
        if (ending := PurePosixPath(name).suffix.lower()) in COMPRESSIONS:
            path = unpack(path, ending, location)
        return Source(location, path, kind_of(name), self.encoding, self.is_lenient, stem)


def _bare(location: str) -> str:
    return re.split("[?#]", location)[0] if is_url(location) else location


def _holds_data(path: Path, saved: DataFile) -> bool:
    """A folder that happens to share a file's name does not."""
    if has_wildcards(str(path)) and not os.path.exists(path):
        return bool(local_files(path.absolute()))
    return os.path.exists(path) and not (path.is_dir() and Path(saved.path).is_file())


def _is_unhashed(saved: DataFile) -> bool:
    return saved.sha256 == _NO_FILES and Path(saved.path).is_dir()


_ACTIVE: ContextVar[DataFiles | None] = ContextVar("data_files", default=None)


def active_files() -> DataFiles:
    return _ACTIVE.get() or DataFiles()


@contextmanager
def reading(files: DataFiles) -> Iterator[None]:
    """`get_jsonl` and its like are global, so this is how they find the run's files."""
    token = _ACTIVE.set(files)
    try:
        yield
    finally:
        _ACTIVE.reset(token)


def passed_rows(rows: Iterable[object]) -> DataFile:
    """Rows that have no file, in a scratch file until their run has a folder."""
    redaction.register_environment()
    path = scratch_file()
    with path.open("w", encoding="utf-8", newline="") as file:
        file.writelines(masking.saved_row(row) + "\n" for row in rows)
    return DataFile(name=PASSED_ROWS, path=str(path), sha256=hash_file(path))


def _with_secrets(rows: Path) -> Path:
    """A run's own rows, or a scratch copy of them if any is masked."""
    with rows.open(encoding="utf-8", errors="replace") as file:
        if not any(map(masking.is_masked_row, file)):
            return rows
        file.seek(0)
        with (path := scratch_file()).open("w", encoding="utf-8", newline="") as copy:
            copy.writelines(
                masking.restored_row(x) if masking.is_masked_row(x) else x for x in file
            )
    return path


def hash_file(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
