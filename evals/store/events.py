"""The lines of a log, and reading them back. docs/formats.md describes the format."""

import base64
import functools
import json
import os
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from types import UnionType
from typing import Any

from evals.core import InputError, SampleKey

LOG_FORMAT = 2
OUTCOME = "sample_outcome"

#: One line of a log: its header, an event or its final report.
Line = dict[str, Any]

_KINDS: dict[str, type | UnionType] = {
    **dict.fromkeys(("type", "role", "call", "params_hash", "variant"), str),
    **dict.fromkeys(("event_id", "repeat", "loop"), int),
    **dict.fromkeys(("sample_id", "row_hash"), str | None),
}


def now() -> str:
    """As `str` gives a datetime in UTC, in a third of the time."""
    seconds, microseconds = divmod(time.time_ns() // 1000, 10**6)
    return f"{_to_the_second(seconds)}.{microseconds:06}+00:00"


@functools.lru_cache(maxsize=1)
def _to_the_second(seconds: int) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M:%S}"


def new_run_id() -> str:
    return f"{datetime.now(UTC):%y%m%d%H%M%S}{base64.b32encode(os.urandom(5)).decode()}"


def key_of(line: Line) -> SampleKey:
    return SampleKey(line.get("sample_id"), line.get("repeat", 0), line.get("loop", 0))


def is_paid(line: Line) -> bool:
    """A paid event holds what a model or a tool did. Any other can be derived again."""
    return "call" in line


def is_outcome(line: Line) -> bool:
    return line.get("type") == OUTCOME


def check_format(found: object, known: int, path: Path) -> None:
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


def _is_well_formed(line: object) -> bool:
    if not isinstance(line, dict):
        return False
    if "type" not in line:
        return isinstance(line.get("spec", line.get("final_report")), dict)
    for key, kind in _KINDS.items():
        if key in line and not isinstance(line[key], kind):
            return False
    if is_paid(line):
        return isinstance(line.get("data"), dict) and line.keys() >= {"role", "sample_id"}
    if is_outcome(line):
        return isinstance(line.get("data"), dict) and isinstance(line.get("sample_id"), str)
    return "data" in line
