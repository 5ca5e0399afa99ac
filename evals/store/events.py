"""The lines of a log, and reading them back. docs/runs.md describes the format."""

from __future__ import annotations

import base64
import dataclasses
import json
import os
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from evals.core.errors import InputError

LOG_FORMAT = 1
OUTCOME = "sample_outcome"

Line = dict[str, Any]

_KINDS: dict[str, Any] = {
    **dict.fromkeys(("type", "role", "call"), str),
    **dict.fromkeys(("event_id", "repeat", "loop"), int),
    **dict.fromkeys(("sample_id", "row_hash"), str | None),
}


@dataclasses.dataclass
class Event:
    run_id: str
    event_id: int
    sample_id: str | None
    type: str
    data: Any
    created_by: str
    created_at: str
    repeat: int = 0

    @classmethod
    def from_line(cls, line: Line) -> Event:
        return cls(**{f.name: line[f.name] for f in dataclasses.fields(cls) if f.name in line})


def now() -> str:
    return str(datetime.now(UTC))


def new_run_id() -> str:
    return f"{datetime.now(UTC):%y%m%d%H%M%S}{base64.b32encode(os.urandom(5)).decode()}"


def trial_key(sample_id: str | None, repeat: int = 0, loop: int = 0) -> str:
    return f"{sample_id}#{repeat}#{loop}"


def key_of(line: Line) -> str:
    return trial_key(line.get("sample_id"), line.get("repeat", 0), line.get("loop", 0))


def is_paid(line: Line) -> bool:
    """A paid event holds what a model or a tool did. Any other can be derived again."""
    return "call" in line


def is_outcome(line: Line) -> bool:
    return line.get("type") == OUTCOME


def sample_index(sample_id: str | None) -> int:
    index = (sample_id or "").rpartition(".")[2]
    return int(index) if index.isdecimal() else -1


def check_format(found: Any, known: int, path: Path) -> None:
    if not isinstance(found, int) or found > known:
        raise InputError(
            f"{path} has format {found}; this version of evals reads up to {known}. Upgrade it."
        )


def read_log(path: Path) -> Iterator[tuple[int, bytes, Line]]:
    """Each line's offset, bytes and value. A last line that was cut short is passed over."""
    offset = 0
    with path.open("rb") as file:
        for number, raw in enumerate(file, 1):
            start, offset = offset, offset + len(raw)
            if raw.isspace():
                continue
            try:
                line = json.loads(raw)
            except (ValueError, RecursionError):
                line = None
            if _is_well_formed(line):
                if "spec" in line:
                    check_format(line["spec"].get("format", 0), LOG_FORMAT, path)
                yield start, raw, line
            elif file.read(2**20).strip():
                raise InputError(f"{path}, line {number}: not an event of an eval log.")


def _is_well_formed(line: Any) -> bool:
    if not isinstance(line, dict):
        return False
    if "type" not in line:
        return isinstance(line.get("spec", line.get("final_report")), dict)
    if not all(isinstance(line[key], kind) for key, kind in _KINDS.items() if key in line):
        return False
    if is_paid(line):
        return isinstance(line.get("data"), dict) and line.keys() >= {"role", "sample_id"}
    if is_outcome(line):
        return isinstance(line.get("data"), dict) and isinstance(line.get("sample_id"), str)
    return "data" in line
