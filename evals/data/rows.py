import bisect
import json
import shutil
from array import array
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Self

from evals.core import InputError, PartPath
from evals.core.spec import PASSED_ROWS
from evals.data import tables
from evals.data.files import Source, active_files
from evals.data.lines import Lines, json_problem
from evals.data.storage import scratch_file
from evals.data.text import MAX_ROW_BYTES, is_utf8, open_text, row_too_large
from evals.data.yaml_rows import line_of_part, read_yaml_rows
from evals.util import jsonio

_YAML = (".yaml", ".yml")


class WrittenNumber(float):
    """A number that remembers its spelling, so that an ideal of 1.50 is not read as 1.5."""

    text: str

    def __new__(cls, text: str) -> Self:
        number = super().__new__(cls, text)
        number.text = str(text)
        return number


_PLAIN = json.JSONDecoder()
_AS_WRITTEN = json.JSONDecoder(parse_float=WrittenNumber)
_as_json = json.JSONEncoder(ensure_ascii=False).encode


def parse_as_written(text: str) -> Any:
    return jsonio.loads(text, _AS_WRITTEN)


class Rows:
    """The rows of a data file, in any format, read on demand."""

    def __init__(self, parts: list[Lines], decoder: json.JSONDecoder) -> None:
        self._parts, self._decoder = parts, decoder
        self._firsts = [0]
        for part in parts:
            self._firsts.append(self._firsts[-1] + len(part))

    def __len__(self) -> int:
        return self._firsts[-1]

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, index: int) -> Any:
        part, index = self._find(index)
        return part.read(index, self._decoder)

    def where(self, index: int, path: PartPath = ()) -> str:
        part, index = self._find(index)
        if path and part.source.suffix in _YAML:
            line, first = line_of_part(part.source, index, path), part.numbers[index]
            row = f" (in the row that starts at line {first})" * (line != first)
            return f"{part.source.location}, line {line}{row}"
        return part.where(index)

    def location(self, index: int) -> str:
        return self._find(index)[0].source.location

    def _find(self, index: int) -> tuple[Lines, int]:
        number = bisect.bisect_right(self._firsts, index) - 1
        return self._parts[number], index - self._firsts[number]


def open_rows(name: str, wanted: Sequence[str] = (), *, as_written: bool = False) -> Rows:
    """`wanted` names the columns that mark a table's header."""
    parts = [_open(source, wanted) for source in active_files().fetch_all(name)]
    return Rows(parts, _AS_WRITTEN if as_written else _PLAIN)


def _open(source: Source, wanted: Sequence[str]) -> Lines:
    if reader := tables.READERS.get(source.suffix):
        rows = ((number, _as_json(row)) for number, row in reader(source, wanted))
        return _spool(source, rows, "row" if reader is not tables.read_delimited else "line")
    if source.suffix in _YAML:
        return _spool(source, read_yaml_rows(source), "line")
    if source.suffix in (".xls", ".ods", ".numbers"):
        raise InputError(f"{source.location}: save it as .xlsx or .csv first.")
    if source.suffix == ".json":
        with open_text(source) as file:
            text = file.read()
        if text.lstrip().startswith("["):
            return _spool(source, _array_items(source, text), "item")
    if is_utf8(source.encoding):
        return Lines(source, source.path, "row" if source.location == PASSED_ROWS else "line")
    copy = scratch_file()
    with open_text(source) as file, copy.open("w", encoding="utf-8", errors="replace") as target:
        shutil.copyfileobj(file, target)
    return Lines(source, copy)


def _spool(source: Source, rows: Iterable[tuple[int, str]], unit: str) -> Lines:
    """Any other format is copied to JSONL, and keeps its own numbering for messages."""
    path, numbers = scratch_file(), array("I")
    with path.open("wb") as file:
        for number, row in rows:
            line = f"{row}\n".encode(errors="backslashreplace")
            if len(line) > MAX_ROW_BYTES:
                raise row_too_large(f"{source.location}, {unit} {number}")
            numbers.append(number)
            file.write(line)
    lines = Lines(source, path, unit)
    lines.numbers = numbers
    return lines


def _array_items(source: Source, text: str) -> Iterator[tuple[int, str]]:
    try:
        items = parse_as_written(text)
    except ValueError as error:
        line = f", line {error.lineno}" if isinstance(error, json.JSONDecodeError) else ""
        raise InputError(f"{source.location}{line}: {json_problem(error)}") from error
    return enumerate(map(spelled, items), 1)


def spelled(value: Any) -> str:
    """As JSON, with each number as the file had it."""
    if isinstance(value, dict):
        return "{" + ",".join(f"{_as_json(str(k))}:{spelled(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(spelled, value)) + "]"
    return value.text if isinstance(value, WrittenNumber) else _as_json(value)
