"""Local, uncompressed copies of data that is at a URL or compressed."""

import atexit
import functools
import shutil
import tempfile
from pathlib import Path
from typing import Any

from evals.core import InputError, excerpt, extra_needed
from evals.data.hub import is_hub_name, load_hub_rows
from evals.util import jsonio, redaction

COMPRESSIONS = {".gz": "gzip", ".zst": "zstd", ".lz4": "lz4", ".bz2": "bz2", ".xz": "xz"}
JSONL_ENDINGS = tuple(f".jsonl{ending}" for ending in ("", *COMPRESSIONS))

_STORAGE_EXTRAS = {"s3": "s3", "gs": "gs", "gcs": "gs", "az": "az", "abfs": "az"}
_SECONDS_OF_SILENCE = 60


def is_url(name: str) -> bool:
    return "://" in name


def scratch_file() -> Path:
    """A new file that goes when the process ends."""
    with tempfile.NamedTemporaryFile(dir=_scratch_folder(), delete=False) as file:
        return Path(file.name)


@functools.cache
def _scratch_folder() -> str:
    folder = tempfile.mkdtemp(prefix="evals-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


def download(location: str) -> Path:
    """The file at a URL or, for a folder in a bucket, a folder with its JSONL files."""
    copy = scratch_file()
    if is_hub_name(location):
        with copy.open("w", encoding="utf-8", newline="") as file:
            file.writelines(jsonio.dumps(row) + "\n" for row in load_hub_rows(location))
        return copy
    url, scheme = redaction.reveal(location), location.partition("://")[0]
    try:
        if scheme in ("http", "https"):
            _web().get_file(url, str(copy))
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


def _web() -> Any:
    import aiohttp
    import fsspec

    # aiohttp's own limit is on the whole download, which a large file may pass.
    timeout = aiohttp.ClientTimeout(sock_connect=_SECONDS_OF_SILENCE, sock_read=_SECONDS_OF_SILENCE)
    return fsspec.filesystem("http", client_kwargs={"timeout": timeout, "trust_env": True})


def _copy_from_storage(url: str, copy: Path) -> None:
    import fsspec

    storage, path = fsspec.url_to_fs(url, skip_instance_cache=True)
    if storage.info(path)["type"] != "directory":
        storage.get_file(path, str(copy))
        return
    copy.unlink()
    copy.mkdir()
    for name in storage.find(path):
        target = copy / name.removeprefix(path).lstrip("/")
        # An object's name is any text, and may hold "..".
        if name.endswith(JSONL_ENDINGS) and ".." not in target.parts:
            target.parent.mkdir(parents=True, exist_ok=True)
            storage.get_file(name, str(target))


def unpack(path: Path, suffix: str, location: str) -> Path:
    from fsspec.compression import compr

    copy, compression = scratch_file(), COMPRESSIONS[suffix]
    try:
        with path.open("rb") as packed, copy.open("wb") as target:
            shutil.copyfileobj(compr[compression](packed, mode="rb"), target)
    except Exception as error:  # each codec has errors of its own
        raise InputError(f"Cannot unpack {location} as {compression}: {_cause(error)}") from error
    return copy


def _cause(error: Exception) -> str:
    cause = error.__cause__ or error
    return excerpt(redaction.scrub(f"{type(cause).__name__}: {cause}"), 200)
