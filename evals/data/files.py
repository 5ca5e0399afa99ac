"""Finding data files, and keeping the list of those that a run has read, with their hashes."""

import hashlib
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from evals.core import InputError, closest
from evals.core.spec import PASSED_ROWS, DataFile
from evals.data.hub import is_hub_name
from evals.data.storage import COMPRESSIONS, JSONL_ENDINGS, download, is_url, scratch_file, unpack
from evals.util import jsonio, redaction

LFS_POINTER = b"version https://git-lfs"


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
            if saved is None or sha256 == saved.sha256:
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
        if (path := self._local(location)).is_dir():
            raise InputError(f"{location} is a folder; a file is needed here.")
        return self._source(location, path)

    def fetch_all(self, name: str) -> list[Source]:
        """The file, or each JSONL file under the folder."""
        location = self.locate(name)
        if not (path := self._local(location)).is_dir():
            is_passed = name == PASSED_ROWS
            return [Source(name, path, "", "utf-8") if is_passed else self._source(location, path)]
        if not (files := _jsonl_under(path)):
            raise InputError(f"The folder {location} holds no .jsonl file.")
        return [
            self._source(f"{location.rstrip('/')}/{file.relative_to(path).as_posix()}", file)
            for file in files
        ]

    def _places(self, name: str, saved: DataFile | None) -> Iterator[str]:
        given = Path(name).expanduser()
        candidates = [given, *(folder / given for folder in self.folders)]
        if saved:
            parts = Path(saved.path).parts
            tails = [Path(*parts[start:]) for start in range(1, len(parts))]
            roots = [Path(), *self.folders, *self.elsewhere]
            moved = [root / tail for root in roots for tail in tails]
            candidates = [Path(saved.path), *candidates, *moved]
        # A folder that happens to share the name must not hide a registry's file.
        found = sorted(filter(Path.exists, candidates), key=Path.is_dir)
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

    def _hash(self, location: str) -> str:
        path = self._local(location)
        if path.is_file():
            return hash_file(path)
        if not path.is_dir():
            raise InputError(f"{location} is a pipe or a device. Save the data to a file first.")
        listing = (f"{p.relative_to(path).as_posix()} {hash_file(p)}\n" for p in _jsonl_under(path))
        return hashlib.sha256("".join(listing).encode(errors="replace")).hexdigest()

    def _source(self, location: str, path: Path) -> Source:
        if is_hub_name(location):
            return Source(location, path, ".jsonl", "utf-8")
        address = re.split("[?#]", location)[0] if is_url(location) else location
        name = PurePosixPath(address.lower())
        with path.open("rb") as file:
            start = file.read(256)
        if start.startswith(LFS_POINTER):
            raise InputError(
                f"{location} is a Git LFS pointer, not the data. Run `git lfs pull` there, "
                "or `evals catalog install` for the public registry."
            )
        if re.match(rb"(?i)\s*<(!doctype html|html)", start):
            raise InputError(f"{location} is a web page, not the data. Use the raw file's address.")
        if not start:
            return Source(location, path, ".jsonl", "utf-8")
        if name.suffix in COMPRESSIONS:
            path, name = unpack(path, name.suffix, location), name.with_suffix("")
        return Source(location, path, name.suffix, self.encoding, self.is_lenient)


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
    path = scratch_file()
    with path.open("w", encoding="utf-8", newline="") as file:
        file.writelines(jsonio.dumps(row) + "\n" for row in rows)
    return DataFile(name=PASSED_ROWS, path=str(path), sha256=hash_file(path))


def hash_file(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error


def _jsonl_under(folder: Path) -> list[Path]:
    # Not hidden ones: .ipynb_checkpoints holds a second copy of each file.
    return sorted(
        path
        for path in folder.rglob("*.jsonl*")
        if path.name.endswith(JSONL_ENDINGS)
        and path.is_file()
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
    )
