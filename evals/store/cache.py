"""Replies by request, in SQLite, shared between processes."""

import json
import sqlite3
import threading
from pathlib import Path

from pydantic import BaseModel, Field

from evals.core import InputError, JsonObject, Reply, Warn
from evals.store.events import check_format
from evals.store.masking import MASKED, Masker
from evals.util import jsonio
from evals.util.secrets import MASK

CACHE_FORMAT = 1


class _Row(BaseModel, defer_build=True):
    """What a run relies on in a cached reply."""

    texts: list[str] = Field(min_length=1)
    latency: float | None = None
    tool_calls: list[dict[str, object]] | None = None
    metadata: dict[str, object] | None = None


class Cache:
    """Replies by the digest of their request. If it fails, the run goes on without it."""

    def __init__(self, path: Path, warn: Warn) -> None:
        import filelock

        self._warn, self._lock = warn, threading.Lock()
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

    def get(self, key: str, masker: Masker, given: object) -> JsonObject | None:
        """A row that is damaged, or has lost a secret, is a miss. The next reply replaces it."""
        rows = self._execute("SELECT CAST(reply AS BLOB) FROM replies WHERE key = ?", key)
        try:
            data: JsonObject = json.loads(rows[0][0])
            _Row.model_validate({**data, "texts": Reply.from_data(data).texts}, strict=True)
        except (LookupError, TypeError, ValueError, RecursionError):
            return None
        marks = {MASKED: data.pop(MASKED)} if MASKED in data else {}
        if not marks and MASK in jsonio.dumps([data.get("sampled"), data.get("tool_calls")]):
            return None  # An earlier release may have put these stars in a key's place.
        data, lost = masker.restored({"data": data, **marks}, given)
        return None if lost else data

    def put(self, key: str, data: JsonObject, masker: Masker) -> None:
        line, _ = masker.saved({"call": "", "data": data})
        marks = {MASKED: line[MASKED]} if MASKED in line else {}
        self._execute("REPLACE INTO replies VALUES (?, ?)", key, jsonio.dumps(line["data"] | marks))

    def _execute(self, statement: str, *values: str) -> list[tuple[bytes]]:
        try:
            with self._lock:
                return self._db.execute(statement, values).fetchall()
        except sqlite3.Error as error:
            self._warn(f"The cache failed, and the run goes on without it: {error}.", "cache")
            return []

    def close(self) -> None:
        with self._lock:
            self._db.close()
