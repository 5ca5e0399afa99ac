"""One JSONL file, read a line at a time: memory holds where each one starts."""

import codecs
import io
import itertools
import json
import os
import re
import threading
import weakref
from array import array
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

from evals.core import InputError, excerpt
from evals.data.cells import Cell
from evals.data.files import Source
from evals.data.sizes import MAX_ROW_BYTES, row_too_large
from evals.data.text import wrong_encoding
from evals.util import jsonio

_BLANK = b" \t\r\n" + codecs.BOM_UTF8
_BLOCK_BYTES = 2**18
# A file up to this size is held in memory, so it may be edited while the run goes on.
_HELD_BYTES = 4 * 2**20


class Lines:
    """A JSONL file with an index of its lines, so that any row can be read alone."""

    def __init__(self, source: Source, path: Path, unit: str = "line") -> None:
        self.source, self._unit = source, unit
        self._starts, self._sizes, self.numbers = array("Q"), array("I"), array("I")
        #: By row and column, the cells that know more than the text that the file holds.
        self.cells: dict[int, dict[str, Cell]] = {}
        self._lock = threading.Lock()
        self._file: BinaryIO
        if path.stat().st_size <= _HELD_BYTES:
            self._file = io.BytesIO(path.read_bytes())
        else:
            self._file = path.open("rb")
            weakref.finalize(self, self._file.close)
        self._first_stamp = self._stamp()
        self._index()

    def __len__(self) -> int:
        return len(self._starts)

    def _stamp(self) -> tuple[int, int] | None:
        if isinstance(self._file, io.BytesIO):
            return None
        status = os.fstat(self._file.fileno())
        return status.st_size, status.st_mtime_ns

    def _index(self) -> None:
        """No Python code runs for each line: a file may have a million, and a run use twenty."""
        offset, number = 0, 1
        for lines in _in_blocks(self._file):
            sizes = list(map(len, lines))
            if (longest := max(sizes)) > MAX_ROW_BYTES:
                raise row_too_large(f"{self.source.location}, line {number + sizes.index(longest)}")
            filled = list(map(bytes.lstrip, lines, itertools.repeat(_BLANK)))
            starts = itertools.accumulate(sizes, initial=offset)
            self._starts.fromlist(list(itertools.compress(starts, filled)))
            self._sizes.fromlist(list(itertools.compress(sizes, filled)))
            self.numbers.fromlist(list(itertools.compress(itertools.count(number), filled)))
            offset, number = offset + sum(sizes), number + len(lines)

    def where(self, index: int) -> str:
        return f"{self.source.location}, {self._unit} {self.numbers[index]}"

    def mention(self, pattern: re.Pattern[bytes]) -> bool:
        """True if it matches somewhere in their text, in lower case. No row is parsed."""
        with self._lock:
            self._file.seek(0)
            return any(pattern.search(b"".join(lines).lower()) for lines in _in_blocks(self._file))

    def read(self, index: int, decoder: json.JSONDecoder) -> Any:
        with self._lock:
            self._file.seek(self._starts[index])
            line = self._file.read(self._sizes[index])
            if self._stamp() != self._first_stamp:
                raise InputError(
                    f"{self.source.location} changed during the run. Put the old data back."
                )
        try:
            return jsonio.loads(line.removeprefix(codecs.BOM_UTF8).decode().rstrip("\r\n"), decoder)
        except ValueError as error:
            problem = json_problem(error)
            if line.startswith((b"PK\3\4", b"PAR1", b"\x1f\x8b")):
                problem = f"not text. {_BY_ENDING}"
            elif isinstance(error, UnicodeError) or b"\0" in line:
                raise wrong_encoding(self.where(index), self.source.encoding) from error
            elif not self.source.suffix.endswith(("json", "jsonl")):
                problem += f" {_BY_ENDING}"
            raise InputError(f"{self.where(index)}: {problem}") from error


_BY_ENDING = (
    "A file is read as JSONL unless its name ends in .json, .yaml, .csv, .tsv, .xlsx or .parquet."
)


def _in_blocks(file: BinaryIO) -> Iterator[list[bytes]]:
    """Lines with their endings: LF, CRLF or CR. It stops inside one that is past the limit."""
    last = b""
    while len(last) <= MAX_ROW_BYTES and (more := file.read(max(_BLOCK_BYTES, len(last)))):
        block = last + more
        # readlines is three times as fast, but knows only LF.
        lines = block.splitlines(True) if b"\r" in block else io.BytesIO(block).readlines()
        last = lines.pop()
        if lines:
            yield lines
    if last:
        yield [last]


def json_problem(error: ValueError) -> str:
    if not isinstance(error, json.JSONDecodeError):
        return f"{error}."
    line = error.doc.strip()
    is_part = line in ("[", "{", "]", "}", "},") or (line[:1] == '"' and error.msg == "Extra data")
    hint = " JSONL has a whole row on each line; a .json file has one array." if is_part else ""
    near = excerpt(error.doc[error.pos : error.pos + 200].partition("\n")[0], 30)
    place = f"at column {error.colno} ({near or 'the end of the line'})"
    return f"not valid JSON: {error.msg.removesuffix(' at')} {place}.{hint}"
