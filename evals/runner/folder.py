"""Holding a run's folder, so that one process at a time writes it."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from pathlib import Path

import filelock

from evals.core.errors import InputError
from evals.core.spec import RunSpec


def folder_of(spec: RunSpec) -> Path:
    return Path(spec.output_dir).expanduser() / spec.run_id


def shard_folder(folder: Path, number: int) -> Path:
    return folder / "shards" / str(number)


@contextlib.contextmanager
def holding(folder: Path, *, wait: bool = False) -> Iterator[None]:
    """The operating system frees the lock when its process dies, so none is ever stale."""
    lock = filelock.FileLock(folder / ".lock", timeout=-1 if wait else 0, thread_local=False)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except filelock.Timeout:
        raise InputError(f"Another process is writing {folder}. Let it end, or stop it.") from None
    except OSError as error:
        raise InputError(f"Cannot write in {folder}: {error.strerror}.") from error
    try:
        yield
    finally:
        lock.release()
