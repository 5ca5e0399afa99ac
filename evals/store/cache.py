"""Replies by request, in SQLite, shared between processes."""

from __future__ import annotations

import json
import sqlite3
import threading
from pathlib import Path
from typing import Any

from evals.core.errors import InputError
from evals.store.events import check_format
from evals.util import jsonio

CACHE_FORMAT = 1


class Cache:
    def __init__(self, path: Path) -> None:
        import filelock

        self.path, self._lock = path, threading.Lock()
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            # Switching to WAL does not wait for other processes as other statements do.
            with filelock.FileLock(f"{path}.lock"):
                self._db = db = sqlite3.connect(
                    path, timeout=60, isolation_level=None, check_same_thread=False
                )
                check_format(db.execute("PRAGMA user_version").fetchone()[0], CACHE_FORMAT, path)
                db.executescript(f"""
                    PRAGMA journal_mode = WAL;
                    PRAGMA synchronous = NORMAL;
                    CREATE TABLE IF NOT EXISTS replies (key TEXT PRIMARY KEY, reply TEXT NOT NULL);
                    PRAGMA user_version = {CACHE_FORMAT};
                """)
        except (OSError, sqlite3.Error) as error:
            raise InputError(
                f"Cannot open the cache {path}: {error}. Move it away, or set cache_path."
            ) from error

    def get(self, key: str) -> dict[str, Any] | None:
        with self._lock:
            row = self._db.execute("SELECT reply FROM replies WHERE key = ?", (key,)).fetchone()
        return json.loads(row[0]) if row else None

    def put(self, key: str, reply: dict[str, Any]) -> None:
        with self._lock:
            self._db.execute("REPLACE INTO replies VALUES (?, ?)", (key, jsonio.dumps(reply)))

    def close(self) -> None:
        with self._lock:
            self._db.close()
