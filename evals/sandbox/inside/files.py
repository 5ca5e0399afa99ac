"""Reading, writing and comparing a folder that an agent controls, without following any link.

A folder travels as entries. Each has a `path` and a `kind`, and may have `data`, `mode` and `time`.
"""

from __future__ import annotations

import base64
import contextlib
import hashlib
import os
import stat
from collections.abc import Iterator
from typing import Any

_CACHES = ("__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache")
#: A state has one digest for each of these, in place of their many files.
_FOLDED = (".git", ".venv", "node_modules")
_PIECE_BYTES = 2**20
_MOST_TEXT, _MOST_TEXTS = 100_000, 2_000_000
_LONG_AGO = 1_700_000_000


@contextlib.contextmanager
def _unlocked(path: str, mode: int) -> Iterator[None]:
    """The agent may have taken its own permissions away."""
    needed = os.R_OK | os.X_OK if stat.S_ISDIR(mode) else os.R_OK
    if is_locked := not (stat.S_ISLNK(mode) or os.access(path, needed)):
        os.chmod(path, 0o700)
    try:
        yield
    finally:
        if is_locked:
            os.chmod(path, stat.S_IMODE(mode))


def walk(
    top: str, name: str = "", *, unlocks: bool = True
) -> Iterator[tuple[str, str, os.stat_result]]:
    """The name, path and status of all but caches. A folder comes after what it holds."""
    status = os.lstat(path := os.path.join(top, name) if name else top)
    with _unlocked(path, status.st_mode) if unlocks else contextlib.nullcontext():
        for child in sorted(os.listdir(path)) if stat.S_ISDIR(status.st_mode) else ():
            if child not in _CACHES:
                yield from walk(top, f"{name}/{child}".lstrip("/"), unlocks=unlocks)
        if name:
            yield name, path, status


def _pieces(path: str) -> Iterator[bytes]:
    with open(path, "rb") as file:
        yield file.read(_PIECE_BYTES)
        yield from iter(lambda: file.read(_PIECE_BYTES), b"")


def file_entry(name: str, content: bytes, mode: int) -> dict[str, Any]:
    return {"path": name, "kind": "file", "data": base64.b64encode(content).decode(), "mode": mode}


def entries(top: str, *, unlocks: bool = True) -> Iterator[dict[str, Any]]:
    for name, path, status in walk(top, unlocks=unlocks):
        mode = stat.S_IMODE(status.st_mode)
        entry = {"path": name, "mode": mode, "time": status.st_mtime_ns}
        if stat.S_ISREG(status.st_mode):
            for number, piece in enumerate(_pieces(path)):
                yield {**file_entry(name, piece, mode), **entry, "goes_on": number > 0}
        elif stat.S_ISLNK(status.st_mode):
            yield {"path": name, "kind": "link", "data": os.readlink(path)}
        elif stat.S_ISDIR(status.st_mode):
            yield {**entry, "kind": "folder"}
        elif stat.S_ISFIFO(status.st_mode):
            yield {**entry, "kind": "pipe"}


def batch_of(source: Iterator[dict[str, Any]]) -> list[dict[str, Any]]:
    """The next few, so that no folder is ever held in memory."""
    batch, size = [], 0
    for entry in source:
        batch.append(entry)
        if (size := size + len(entry.get("data", "")) + 200) > _PIECE_BYTES:
            break
    return batch


def _is_folder(path: str) -> bool:
    return os.path.isdir(path) and not os.path.islink(path)


def remove(path: str) -> None:
    if _is_folder(path):
        os.chmod(path, 0o700)
        for child in os.listdir(path):
            remove(os.path.join(path, child))
        os.rmdir(path)
    elif os.path.lexists(path):
        os.unlink(path)


def make_folder(path: str) -> None:
    """One that can be written to, whatever was there."""
    if not _is_folder(path):
        remove(path)
        os.mkdir(path)
    elif not os.access(path, os.R_OK | os.W_OK | os.X_OK):
        os.chmod(path, os.stat(path).st_mode | 0o700)


def _way_to(top: str, name: str) -> str:
    path = top
    for step in name.rstrip("/").split("/"):
        make_folder(path)
        path = os.path.join(path, step)
    return path


def put(top: str, entry: dict[str, Any]) -> None:
    """It replaces whatever has its name. A folder keeps what it holds."""
    path, kind = _way_to(top, entry["path"]), entry["kind"]
    if kind == "folder":
        make_folder(path)
    elif entry.get("goes_on"):
        os.chmod(path, 0o600)
    else:
        remove(path)
    if kind == "link":
        return os.symlink(entry["data"], path)
    if kind == "pipe":
        os.mkfifo(path)
    elif kind == "file":
        with open(path, "ab") as file:
            file.write(base64.b64decode(entry["data"]))
    os.chmod(path, entry["mode"])
    if entry.get("time"):
        os.utime(path, ns=(entry["time"],) * 2)


def backdate(top: str) -> None:
    """So that `ls -l` says the same each time."""
    for path in (*(path for _, path, _ in walk(top)), top, os.path.dirname(top)):
        os.utime(path, (_LONG_AGO,) * 2, follow_symlinks=False)


def listing(top: str) -> dict[str, list[Any]]:
    """By name, what tells its content, and its mode. A folder's name ends with a slash."""
    found: dict[str, list[Any]] = {}
    for name, path, status in walk(top):
        steps, mode, digest = name.split("/"), stat.S_IMODE(status.st_mode), hashlib.sha256()
        content: dict[str, str] | None = {"kind": "special"}
        if stat.S_ISREG(status.st_mode):
            for piece in _pieces(path):
                digest.update(piece)
            content = {"sha256": digest.hexdigest()}
        elif stat.S_ISLNK(status.st_mode):
            content, mode = {"link": _readable(os.readlink(path))}, 0o644
        elif stat.S_ISDIR(status.st_mode):
            name, content = name + "/", None
        fold = next((n for n, step in enumerate(steps, 1) if step in _FOLDED), None)
        if fold is None:
            found[name] = [content, mode]
        elif steps[-2:] != [".git", "index"]:  # It changes whenever git looks at the files.
            whole = "/".join(steps[:fold])
            digest.update(ascii([found.get(whole), name, content, mode]).encode())
            found[whole] = [{"sha256": digest.hexdigest()}, 0o644]
    return found


def _readable(name: str) -> str:
    return os.fsencode(name).decode(errors="backslashreplace")


def changes(top: str, before: dict[str, list[Any]]) -> dict[str, Any]:
    """`files` has the contents that differ from a listing, and `modes` all else that does."""
    now, room = listing(top), _MOST_TEXTS
    files: dict[str, object] = {}
    modes: dict[str, str | None] = {}
    parents = {os.path.dirname(name.rstrip("/")) + "/" for name in now}
    for name in sorted({*before, *now}):
        is_folder = name.endswith("/")
        usual = 0o644 if not is_folder else 0o755 if name in parents else None
        old, old_mode = before.get(name, (None, usual))
        new, mode = now.get(name, (None, None))
        if new != old:
            files[name] = new
        if mode != old_mode and (is_folder or new):
            modes[_readable(name)] = None if mode is None else f"{mode:o}"
    for name, path, status in walk(top):
        if name in files and stat.S_ISREG(status.st_mode):
            content = next(_pieces(path)) if status.st_size <= min(_MOST_TEXT, room) else b"\0"
            with contextlib.suppress(UnicodeError):
                if b"\0" not in content:
                    files[name], room = content.decode(), room - len(content)
    state = {"files": {_readable(name): content for name, content in files.items()}}
    return {**state, "modes": modes} if modes else state


def restore(top: str, state: dict[str, Any]) -> None:
    """Make those of the changes that are told in full."""
    files, modes = state["files"], state.get("modes", {})
    for name in sorted((n for n, x in {**modes, **files}.items() if x is None), reverse=True):
        remove(_way_to(top, name))
    for name, content in files.items():
        if isinstance(content, str):
            path = _way_to(top, name)
            is_file = os.path.isfile(path) and not os.path.islink(path)
            mode = stat.S_IMODE(os.stat(path).st_mode) if is_file else 0o644
            put(top, file_entry(name, content.encode(), mode))
        elif content and "link" in content:
            put(top, {"path": name, "kind": "link", "data": content["link"]})
    for name, mode in sorted(((n, x) for n, x in modes.items() if x), reverse=True):
        if name.endswith("/"):
            make_folder(_way_to(top, name))
        if os.path.exists(path := _way_to(top, name)):
            os.chmod(path, int(mode, 8))
