"""Inspect's two kinds of file: one JSON object, or a zip with a member for each sample."""

import contextlib
import io
import json
import shutil
import sys
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path

from evals.core import InputError, JsonObject, excerpt

# Inspect used to deflate the members, and now uses Zstandard, which Python's zipfile reads
# from 3.14.
if sys.version_info >= (3, 14):
    import zipfile

    from compression.zstd import ZstdError
else:
    from backports.zstd import ZstdError, zipfile

#: Past this, Inspect splits a member into several frames, and zipfile reads only the first.
_MOST_MEBIBYTES = 200
_BAD_ZIP = (zipfile.BadZipFile, ZstdError, zlib.error, EOFError, OSError, RuntimeError)


@contextlib.contextmanager
def opened(path: Path) -> Iterator[tuple[JsonObject, Iterable[JsonObject]]]:
    """What the log says of the whole run, and its samples."""
    if path.suffix.lower() != ".eval":
        log = json.loads(path.read_bytes())
        yield log, log.get("samples") or ()
        return
    try:
        with zipfile.ZipFile(path) as archive:
            # A sample that was tried again is written again, and the last one counts.
            members = {member.filename: member for member in archive.infolist()}
            for name, member in members.items():
                if member.file_size > _MOST_MEBIBYTES * 2**20:
                    raise InputError(
                        f"{path}: {excerpt(name)} unpacks to more than the limit of "
                        f"{_MOST_MEBIBYTES} MiB."
                    )
            header = "header.json" if "header.json" in members else "_journal/start.json"
            samples = (n for n in members if n.startswith("samples/") and n.endswith(".json"))
            yield _read(archive, header), (_read(archive, name) for name in samples)
    except _BAD_ZIP as error:
        raise InputError(
            f"{path} is damaged, or Inspect is writing it just now: {excerpt(error)}."
        ) from error


def _read(archive: zipfile.ZipFile, name: str) -> JsonObject:
    content = io.BytesIO()
    with archive.open(name) as member:
        # Small steps stop early on a member that is far larger than it claims to be.
        shutil.copyfileobj(member, content, 4096)
    return dict(json.loads(content.getvalue()))
