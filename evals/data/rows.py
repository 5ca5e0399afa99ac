import bisect
import json
import re
import shutil
from array import array
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, Self

from evals.core import InputError, PartPath, excerpt
from evals.core.spec import PASSED_ROWS
from evals.data import tables
from evals.data.cells import Cell, NumberedRows
from evals.data.fields import field_at, key_of_rows, missing_field
from evals.data.files import Source, active_files
from evals.data.lines import Lines, json_problem
from evals.data.sizes import MAX_ROW_BYTES, row_too_large
from evals.data.storage import scratch_file
from evals.data.tables import Layout as Layout
from evals.data.text import is_utf8, open_text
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

    def __init__(self, parts: list[Lines], decoder: json.JSONDecoder, records: str | None) -> None:
        self._parts, self._decoder, self._records = parts, decoder, records
        self.files, self._firsts = len({part.source.location for part in parts}), [0]
        for part in parts:
            self._firsts.append(self._firsts[-1] + len(part))

    def __len__(self) -> int:
        return self._firsts[-1]

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, index: int) -> Any:
        part, index = self._find(index)
        row = part.read(index, self._decoder)
        return row | part.cells[index] if index in part.cells else row

    def where(self, index: int, path: PartPath = ()) -> str:
        part, index = self._find(index)
        if path and part.source.suffix in _YAML:
            line, first = line_of_part(part.source, self._records, index, path), part.numbers[index]
            row = f" (in the row that starts at line {first})" if line != first else ""
            return f"{part.source.location}, line {line}{row}"
        return part.where(index)

    @property
    def warnings(self) -> list[str]:
        sources = [part.source for part in self._parts]
        sheets = [
            f"{source.location}: under eval.args.verbatim, the sheet {title} is not read."
            for source in sources
            for title in source.unread_sheets
        ]
        return sheets + [
            f"{source.location}: a row of totals is no sample, so it is left out "
            f"(row {excerpt(', '.join(map(str, sorted(source.totals))))})."
            for source in sources
            if source.totals
        ]

    def mention(self, pattern: re.Pattern[bytes]) -> bool:
        return any(part.mention(pattern) for part in self._parts)

    def source(self, index: int) -> Source:
        return self._find(index)[0].source

    def _find(self, index: int) -> tuple[Lines, int]:
        number = bisect.bisect_right(self._firsts, index) - 1
        return self._parts[number], index - self._firsts[number]


def open_rows(name: str, layout: Layout = Layout(), *, as_written: bool = False) -> Rows:  # noqa: B008
    parts: list[Lines] = []
    for source in active_files().fetch_all(name):
        parts += _sheets(source, layout) if source.suffix == ".xlsx" else [_open(source, layout)]
    return Rows(parts, _AS_WRITTEN if as_written else _PLAIN, layout.records)


def _sheets(source: Source, layout: Layout) -> list[Lines]:
    from evals.data.workbooks import read_sheets  # It is slow to import.

    if len(sheets := read_sheets(source, layout)) == 1:
        return [_table(source, rows, "row") for rows in sheets.values()]
    return [
        _table(replace(source, sheet=title), rows, f"sheet {title}, row")
        for title, rows in sheets.items()
    ]


def _table(source: Source, rows: NumberedRows, unit: str) -> Lines:
    cells: dict[int, dict[str, Cell]] = {}

    def as_json() -> Iterator[tuple[int, str]]:
        for index, (number, row) in enumerate(rows):
            if own := {name: cell for name, cell in row.items() if isinstance(cell, Cell)}:
                cells[index] = own
            yield number, _as_json(row)

    lines = _spool(source, as_json(), unit)
    lines.cells = cells
    return lines


def _open(source: Source, layout: Layout) -> Lines:
    if reader := tables.READERS.get(source.suffix):
        unit = "line" if reader is tables.read_delimited else "row"
        return _table(source, reader(source, layout), unit)
    if source.suffix in _YAML:
        return _spool(source, read_yaml_rows(source, layout.records), "line")
    if source.suffix in (".xls", ".ods", ".numbers"):
        raise InputError(f"{source.location}: save it as .xlsx or .csv first.")
    if source.suffix == ".json" and (items := _items(source, layout.records)) is not None:
        return _spool(source, enumerate(map(spelled, items), 1), "item")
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


def _items(source: Source, records: str | None) -> list[Any] | None:
    """The rows of a .json file, or None if it has one on each line."""
    with open_text(source) as file:
        text = file.read()
    try:
        whole = parse_as_written(text)
    except ValueError as error:
        has_more = getattr(error, "msg", None) == "Extra data"
        if not text.lstrip().startswith("[") and (has_more or not records):
            return None
        line = f", line {error.lineno}" if isinstance(error, json.JSONDecodeError) else ""
        raise InputError(f"{source.location}{line}: {json_problem(error)}") from error
    if not isinstance(whole, dict):
        return whole if isinstance(whole, list) else None
    key = key_of_rows(whole)
    hint = f" If the rows are under {key}, add eval.args.records={key}." if key else ""
    if not records:
        if hint and "\n" in text.strip():
            raise InputError(f"{source.location} is one object, and not a list of rows.{hint}")
        return None
    try:
        items = field_at(whole, records)
    except LookupError:
        raise InputError(f"{source.location}: {missing_field(whole, records)}{hint}") from None
    if not isinstance(items, list):
        raise InputError(f"{source.location}: {records} is not a list of rows.{hint}")
    return items


def spelled(value: Any) -> str:
    """As JSON, with each number as the file had it."""
    if isinstance(value, dict):
        return "{" + ",".join(f"{_as_json(str(k))}:{spelled(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(spelled, value)) + "]"
    return value.text if isinstance(value, WrittenNumber) else _as_json(value)
