"""CSV, TSV and Parquet files as numbered rows, and finding the header of any table."""

import csv
import functools
import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from evals.core import InputError, excerpt, import_extra
from evals.data.cells import NumberedRows, decimal_marks, with_decimal_mark, without_totals
from evals.data.files import Source
from evals.data.hub import without_nested_nulls
from evals.data.sizes import MAX_ROW_BYTES, refuse_swelling, row_too_large
from evals.data.text import open_text, wrong_encoding
from evals.util import jsonio

Cells = tuple[int, list[str]]

#: What a spreadsheet saves in place of a formula's result.
SHEET_ERRORS = frozenset(
    {"#DIV/0!", "#N/A", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!", "#SPILL!", "#CALC!"}
    | {"#ERROR!"}
)

_HEADER_WITHIN = 50
NO_HEADER = "If the file has no header, name its columns: eval.args.columns=[input,ideal]."
#: A row of nothing but these and the columns' own names is a header.
_HEADER_WORDS = {"id", "input", "question", "prompt", "problem", "subject", "choices"} | {
    *("ideal", "answer", "target", "label", "expected", "output")
}


@functools.lru_cache(maxsize=1024)
def column_key(name: str) -> str:
    """Column names that differ only in case or spacing are the same name."""
    return "_".join(name.lstrip("\ufeff").casefold().split())


@functools.lru_cache(maxsize=1024)
def marks_must_pass(column: object) -> bool:
    """People also write `Must-Pass`, `mustPass` and `Must pass?`."""
    return "".join(filter(str.isalnum, str(column).casefold())) == "mustpass"


class Layout(NamedTuple):
    """What it takes to find the rows in a file."""

    #: The columns that mark a table's header.
    wanted: Sequence[str] = ()
    #: Their names, if a table has no header.
    columns: Sequence[str] | None = None
    #: The path of the rows in a JSON or YAML object, or the title of their sheet.
    records: str | None = None
    #: One sheet and all its rows, as a run from 1.1 numbered them.
    verbatim: bool = False


def read_delimited(source: Source, layout: Layout) -> NumberedRows:
    delimiter = _delimiter(source, layout)

    def rows() -> NumberedRows:
        return records(source, _split(source, delimiter, strict=True), layout)

    if delimiter != ";":
        return rows()
    marks = decimal_marks(rows())
    return (
        (number, {name: with_decimal_mark(text, marks.get(name, ())) for name, text in row.items()})
        for number, row in rows()
    )


def read_with_header(source: Source, header: list[str] | None) -> NumberedRows:
    """As `csv.DictReader` does, it takes a row that has too few cells."""
    rows = _split(source, _delimiter(source, Layout()), strict=True)
    return records(source, itertools.chain([(0, header)], rows) if header else rows, Layout())


def _delimiter(source: Source, layout: Layout) -> str:
    csv.field_size_limit(MAX_ROW_BYTES)

    @functools.cache
    def fit(delimiter: str) -> tuple[int, ...]:
        return fit_of(top_of(_split(source, delimiter, strict=False)), layout)

    delimiter, *others = sorted(
        "\t,;|" if source.suffix == ".tsv" else ",;\t|", key=fit, reverse=True
    )
    if layout.columns and delimiter != "\t" and (0, 0) < fit(delimiter) == fit(others[0]):
        raise InputError(
            f"{source.location} has no header, and its delimiter could be either {delimiter!r} or "
            f"{others[0]!r}. Add a header, or save it as .tsv or .xlsx."
        )
    return delimiter


def fit_of(top: list[Cells], layout: Layout) -> tuple[int, ...]:
    """How much these rows look like the table that is wanted."""
    if not layout.columns:
        return _header(top, layout.wanted)[0]
    widths = [len(cells) for _, cells in top]
    return widths.count(len(layout.columns)), sum(width > 1 for width in widths)


def _split(source: Source, delimiter: str, strict: bool) -> Iterator[Cells]:
    with open_text(source) as file:
        # Where each bare cell was typed with a space before it, the space is the delimiter's.
        top = file.read(4096)
        if "\0" in top and source.is_lenient:
            raise InputError(f"{source.location} is not UTF-8 text. Save it as CSV UTF-8.")
        if "\0" in top:
            raise wrong_encoding(source.location, source.encoding)
        unquoted = re.sub(r'"[^"]*"?', '""', top)
        tight = re.search(rf'[{delimiter}][^ \n"{delimiter}]', unquoted)
        spaced = f"{delimiter} " in unquoted and not tight
        file.seek(0)
        lines = _without_padding(file, delimiter, spaced)
        reader = csv.reader(lines, delimiter=delimiter, strict=strict, skipinitialspace=spaced)
        line = 1
        try:
            for cells in reader:
                yield line, cells
                line = reader.line_num + 1
        except csv.Error as error:
            if "field limit" in str(error):
                raise row_too_large(f"{source.location}, line {line}") from error
            raise InputError(
                f"{source.location}, line {line}: a quote is not closed, or not at the cell's "
                'end. Put the whole cell in quotes and double those inside: "say ""hi""".'
            ) from error


def _without_padding(lines: Iterable[str], delimiter: str, spaced: bool) -> Iterator[str]:
    """Drops the spaces after a closing quote, which the csv module refuses or keeps as text."""
    opening = rf'(?:^|(?<=[{delimiter}])){" *" if spaced else ""}"'
    quoted = re.compile(rf'({opening}(?:[^"]++|"")*+("?))(?: +(?=[{delimiter}]|$))?')
    is_open = False
    for line in lines:
        # A line that continues a cell is read as if it opened one.
        start = '"' if is_open else ""
        if '"' in line:
            is_open = not all(closing for _, closing in quoted.findall(start + line))
        if '" ' in line:
            line = quoted.sub(r"\1", start + line).removeprefix(start)
        yield line


def _filled(rows: Iterable[Cells]) -> Iterator[Cells]:
    return (row for row in rows if any(map(str.strip, row[1])))


def top_of(rows: Iterable[Cells]) -> list[Cells]:
    return list(itertools.islice(_filled(rows), _HEADER_WITHIN))


def _header(top: list[Cells], wanted: Sequence[str]) -> tuple[tuple[int, ...], int]:
    """How much the likeliest of these rows looks like the header, and its position."""
    lengths = Counter(len(cells) for _, cells in top)
    fits: list[tuple[tuple[int, ...], int]] = []
    widest = 0
    for position, (_, cells) in enumerate(top if wanted else top[:1]):
        keys = [key for key in map(column_key, cells) if key]
        named = sum(column_key(name) in keys for name in wanted)
        # A title is narrower than the header. A sample is not, whatever words it holds.
        if len(keys) > widest or named == len(wanted):
            fit = named, min(len(keys), 2), lengths[len(cells)]
            fits.append((fit, position))
        widest = max(widest, len(keys))
        if wanted and named == len(wanted) and fits[-1][0][1] > 1:
            break
    return max(fits, key=lambda each: each[0], default=((), 0))


def header_in(top: list[Cells], wanted: Sequence[str]) -> set[str]:
    return set(map(column_key, top[_header(top, wanted)[1]][1])) - {""} if top else set()


def records(
    source: Source, rows: Iterable[Cells], layout: Layout, *, ragged: bool = False
) -> NumberedRows:
    """In a `ragged` table a row ends at its last filled cell, and may have a note beside it."""
    named = _named(source, rows, layout, ragged)
    # A user's own code, which wants no column in particular, gets each row.
    return (
        without_totals(named, source.totals.add) if layout.wanted and not layout.verbatim else named
    )


def _named(source: Source, rows: Iterable[Cells], layout: Layout, ragged: bool) -> NumberedRows:
    filled = _filled(rows)
    if not (top := top_of(filled)):
        return
    if layout.columns:
        yield from _without_header(source, itertools.chain(top, filled), layout.columns, ragged)
        return
    at = _header(top, layout.wanted)[1]
    header = [cell.strip().lstrip("\ufeff") for cell in top[at][1]]
    keys = [column_key(name) for name in header if name]
    if twice := _repeated(keys):
        raise InputError(
            f"{source.location}: two columns are named {twice}. Rename one. {NO_HEADER}"
        )
    named = max(place for place, name in enumerate(header, 1) if name) if keys else 0
    for number, cells in itertools.chain(top[at + 1 :], filled):
        if ragged:
            cells += [""] * (len(header) - len(cells))
        elif len(cells) > len(header) and any(cell.strip() for cell in cells[named:]):
            raise InputError(
                f"{source.location}, line {number}: {len(cells)} cells under a header of "
                f"{len(header)}. A cell that holds the delimiter needs quotes round it."
            )
        row = {name: cell for name, cell in zip(header, cells, strict=False) if name}
        # Files that were joined repeat their header.
        repeats_header = all(cell.strip().lstrip("\ufeff") == name for name, cell in row.items())
        if any(map(str.strip, row.values())) and not repeats_header:
            yield number, row


def _repeated(keys: list[str]) -> str | None:
    return next((key for key in keys if keys.count(key) > 1), None)


def _without_header(
    source: Source, rows: Iterable[Cells], columns: Sequence[str], ragged: bool
) -> NumberedRows:
    """No header would show a cell that has slipped, so each row must have just these columns."""
    keys, unit = list(map(column_key, columns)), "row" if ragged else "line"
    if twice := _repeated(keys):
        raise InputError(f"eval.args.columns has {twice} twice.")
    for number, cells in rows:
        where = f"{source.location}, {unit} {number}"
        if cells[0].startswith("\ufeff"):
            cells[0] = cells[0].lstrip("\ufeff")
        words = [key for key in map(column_key, cells) if key]
        if words == keys:
            continue
        if words[1:] and _HEADER_WORDS.union(keys).issuperset(words) and _HEADER_WORDS & {*words}:
            raise InputError(
                f"{where} looks like a header: {excerpt(', '.join(cells))}. "
                "For a file that has one, add eval.args.columns=null."
            )
        cells += [""] * (len(keys) - len(cells)) if ragged else []
        if len(cells) < len(keys) or any(map(str.strip, cells[len(keys) :])):
            raise InputError(
                f"{where} has {len(cells)} cell{'s' if len(cells) > 1 else ''}, but "
                f"eval.args.columns names {len(keys)}: {excerpt(', '.join(cells), 80)}"
            )
        yield number, dict(zip(columns, cells, strict=False))


def read_parquet(source: Source, layout: Layout) -> NumberedRows:
    parquet = import_extra("pyarrow.parquet", "parquet", f"Reading {source.location}")
    with reading(source, "a Parquet"), source.path.open("rb") as file:
        about = (opened := parquet.ParquetFile(file)).metadata
        size = sum(about.row_group(n).total_byte_size for n in range(about.num_row_groups))
        refuse_swelling(size, source.path, source.location)
        batches = opened.iter_batches(1024, use_threads=False)
        rows = (row for batch in batches for row in _rows_of(batch))
        for number, row in enumerate(rows, 1):
            if any(value is not None for value in row.values()):
                yield number, without_nested_nulls(row)


def _rows_of(batch: Any) -> Iterator[dict[str, Any]]:
    # By way of text, a 32-bit 0.1 stays 0.1 and does not become 0.10000000149011612.
    columns = [
        (column.cast("string").cast("float64") if column.type == "float32" else column).to_pylist()
        for column in batch.columns
    ]
    for values in zip(*columns, strict=True):
        texts = (v.decode(errors="replace") if isinstance(v, bytes) else v for v in values)
        yield jsonio.plain(dict(zip(batch.schema.names, texts, strict=True)))


@contextmanager
def reading(source: Source, kind: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # a damaged file fails in many ways, at any row
        raise InputError(
            f"{source.location} is damaged, or is not {kind} file: {excerpt(error)}"
        ) from error


READERS: dict[str, Callable[[Source, Layout], NumberedRows]] = {
    ".csv": read_delimited,
    ".tsv": read_delimited,
    ".parquet": read_parquet,
}
