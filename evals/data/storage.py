"""Local, uncompressed copies of data that is at a URL or compressed."""

import atexit
import contextlib
import functools
import hashlib
import re
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any

from evals.core import InputError, excerpt, extra_needed
from evals.data.hub import is_hub_name, load_hub_rows
from evals.data.listing import COMPRESSIONS, expanded, has_wildcards, in_folder, kind_of
from evals.data.sizes import MAX_ROW_BYTES, refuse_swelling, row_too_large
from evals.util import jsonio, redaction
from evals.util.paths import data_cache, replacing

#: The addresses at which GitHub and the Hugging Face Hub serve a file as it was at one commit.
_AT_A_COMMIT = re.compile(
    r"https?://(?:(?:[^/?#]+/){3}|[^?#]+/(?:raw|resolve)/)[0-9a-f]{40}/[^?#]+"
)
LFS_POINTER = b"version https://git-lfs"
_STORAGE_EXTRAS = {"s3": "s3", "gs": "gs", "gcs": "gs", "az": "az", "abfs": "az"}
_SECONDS_OF_SILENCE = 60


def is_url(name: str) -> bool:
    return "://" in name


def scratch_file() -> Path:
    """A new file that goes when the process ends."""
    with tempfile.NamedTemporaryFile(dir=_scratch_folder(), delete=False) as file:
        return Path(file.name)


@functools.cache
def _scratch_folder() -> Path:
    """A process that is killed cannot remove its own, so the next one does."""
    import filelock

    own = Path(tempfile.mkdtemp(prefix="evals-"))
    atexit.register(shutil.rmtree, own, ignore_errors=True)
    atexit.register(filelock.FileLock(own / "lock", thread_local=False).acquire().lock.release)
    for other in [mark.parent for mark in own.parent.glob("evals-*/was-locked")]:
        with contextlib.suppress(OSError):  # That includes the Timeout of a lock that is held.
            if other.lstat().st_uid == own.stat().st_uid:
                with filelock.FileLock(other / "lock", timeout=0):
                    shutil.rmtree(other)
    (own / "was-locked").touch()
    return own


def addresses_in(location: str) -> list[str]:
    """One for each name in the braces of its path."""
    path, mark, query = location.partition("?")
    return [each + mark + query for each in expanded(path)]


def cached_at(location: str) -> Path:
    """Where the download of a file that cannot change is kept."""
    digest = hashlib.sha256(location.encode(errors="replace")).hexdigest()[:16]
    return data_cache() / f"{digest}-{location.rpartition('/')[2][-80:]}"


def download(location: str) -> Path:
    """The file at a URL or, for a folder or a pattern in a bucket, a folder with its data files."""
    if not _AT_A_COMMIT.fullmatch(location):
        return _fetched(location)
    if (kept := cached_at(location)).is_file():
        return kept
    try:
        refuse_stand_in(copy := _fetched(location), location)
    except InputError as error:
        raise InputError(f"{error} To use a copy, add eval.args.samples_jsonl=FILE.") from error
    # Where the cache cannot be written, the next run fetches it again.
    with suppress(OSError), copy.open("rb") as file:
        kept.parent.mkdir(parents=True, exist_ok=True)
        if copy.stat().st_size:
            with replacing(kept) as target:
                shutil.copyfileobj(file, target)
    return copy


def refuse_stand_in(path: Path, location: str) -> None:
    """Raises InputError for what is often got in place of a data file."""
    with path.open("rb") as file:
        start = file.read(256)
    if start.startswith(LFS_POINTER):
        raise InputError(
            f"{location} is a Git LFS pointer, not the data. Run `git lfs pull` there, "
            "or `evals catalog install` for the public registry."
        )
    if re.match(rb"(?i)\s*<(!doctype html|html)", start):
        raise InputError(f"{location} is a web page, not the data. Use the raw file's address.")


def _fetched(location: str) -> Path:
    copy = scratch_file()
    if is_hub_name(location):
        with copy.open("w", encoding="utf-8", newline="") as file:
            file.writelines(jsonio.dumps(row) + "\n" for row in load_hub_rows(location))
        return copy
    url, scheme = redaction.reveal(location), location.partition("://")[0]
    try:
        if scheme in ("http", "https"):
            _from_web(url, copy)
        else:
            _copy_from_storage(url, copy)
    except ImportError as error:
        if scheme in _STORAGE_EXTRAS:
            raise extra_needed(f"Reading {location}", _STORAGE_EXTRAS[scheme]) from error
        raise InputError(f"Cannot read {location}: {error}") from error
    except FileNotFoundError as error:
        raise InputError(f"There is no data file at {location}.") from error
    except Exception as error:  # each storage has errors of its own
        raise InputError(f"Cannot read {location}: {_cause(error)}") from error
    return copy


def _from_web(url: str, copy: Path) -> None:
    import aiohttp
    import fsspec

    from evals.util.urls import as_typed

    # aiohttp's own limit is on the whole download, which a large file may pass.
    timeout = aiohttp.ClientTimeout(sock_connect=_SECONDS_OF_SILENCE, sock_read=_SECONDS_OF_SILENCE)
    client = {"timeout": timeout, "trust_env": True, "requote_redirect_url": False}
    web = fsspec.filesystem("http", encoded=True, client_kwargs=client)
    web.get_file(str(as_typed(url)), str(copy))


def _copy_from_storage(url: str, copy: Path) -> None:
    import fsspec

    storage, path = fsspec.url_to_fs(url, skip_instance_cache=True)
    if has_wildcards(path) and not storage.exists(path):
        root = re.split(r"[^/]*[*?[]", path)[0]
        found = [name for name, about in storage.glob(path, detail=True).items() if _is_file(about)]
    elif _is_file(storage.info(path)):
        storage.get_file(path, str(copy))
        return
    else:
        root, found = path, storage.find(path)
    names = {PurePosixPath(name.removeprefix(root).lstrip("/")): name for name in found}
    copy.unlink()
    copy.mkdir()
    # An object's name is any text, but one that holds ".." counts as hidden.
    for name in in_folder(names):
        (copy / name).parent.mkdir(parents=True, exist_ok=True)
        storage.get_file(names[name], str(copy / name))


def _is_file(about: dict[str, Any]) -> bool:
    return bool(about["type"] != "directory")


def unpack(path: Path, suffix: str, location: str) -> Path:
    """It stops as soon as a row, or the whole, is past its limit."""
    from fsspec.compression import compr

    copy, compression = scratch_file(), COMPRESSIONS[suffix]
    has_lines = kind_of(location.partition("?")[0]) not in (".json", ".xlsx", ".parquet")
    try:
        with path.open("rb") as packed, copy.open("wb") as target:
            unpacked, line = compr[compression](packed, mode="rb"), 0
            while block := unpacked.read(2**20):
                end = max(block.rfind(b"\n"), block.rfind(b"\r"))
                line = len(block) - end if end >= 0 else line + len(block)
                if line > MAX_ROW_BYTES and has_lines:
                    raise row_too_large(location)
                refuse_swelling(target.tell() + len(block), path, location)
                target.write(block)
    except InputError:
        copy.unlink()
        raise
    except Exception as error:  # each codec has errors of its own
        raise InputError(f"Cannot unpack {location} as {compression}: {_cause(error)}") from error
    return copy


def _cause(error: Exception) -> str:
    cause = error.__cause__ or error
    return excerpt(redaction.scrub(f"{type(cause).__name__}: {cause}"), 200)
