"""Where the package's own files and the user's stores are, and how a file is replaced."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

PACKAGE = Path(__file__).resolve().parents[1]
# A checkout keeps these beside the package; a wheel carries them inside it.
_ROOT = PACKAGE / "bundled" if (PACKAGE / "bundled").is_dir() else PACKAGE.parent
BUNDLED_CONF = _ROOT / "conf"
BUNDLED_REGISTRY = _ROOT / "registry"


def default_catalog() -> Path:
    return Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share") / "evals/catalog"


def installed_programs() -> Path:
    """The one place that their code is loaded from, whatever `catalog=` names."""
    return default_catalog() / "programs"


def default_cache() -> Path:
    return _caches() / "replies.sqlite"


def data_cache() -> Path:
    """The number is the version of its layout."""
    return _caches() / "data-1"


def checkouts() -> Path:
    return _caches() / "checkouts"


def _caches() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "evals"


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Write a file that takes the place of `path` whole, or not at all."""
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}")
    try:
        with draft.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as file:
        file.write(text.encode(errors="backslashreplace"))
