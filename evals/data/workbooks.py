"""The sheets of an xlsx file as numbered rows."""

import re
import warnings
import zipfile
from collections.abc import Iterator
from typing import Any

import openpyxl
from openpyxl.utils import get_column_letter, range_boundaries

from evals.core import InputError
from evals.data.cell_formats import as_shown
from evals.data.cells import Cell, NumberedRows
from evals.data.files import Source
from evals.data.listing import SPLITS
from evals.data.sizes import refuse_swelling
from evals.data.tables import Cells, Layout, column_key, fit_of, header_in, reading, records, top_of

_MERGED = re.compile(rb"""<(?:\w+:)?mergeCell\s+ref=["']([A-Z]+\d+:[A-Z]+\d+)""")
_RECALCULATES = re.compile(rb"""fullCalcOnLoad=["'](1|true)""")


def read_sheets(source: Source, layout: Layout) -> dict[str, NumberedRows]:
    """By title, the sheets that hold the wanted table."""
    with reading(source, "an xlsx"), source.path.open("rb") as file, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about styles and other things that would not be saved
        archive = zipfile.ZipFile(file)
        refuse_swelling(sum(m.file_size for m in archive.infolist()), source.path, source.location)
        # openpyxl gives either the results or the formulas.
        book, formulas = (
            openpyxl.load_workbook(file, read_only=True, data_only=data_only)
            for data_only in (True, False)
        )
        # A program that calculates nothing may save 0 for each result, and ask for a recalculation.
        is_stale = any(
            _RECALCULATES.search(archive.read(name))
            for name in archive.namelist()
            if name.endswith("workbook.xml")
        )

        def cells(sheet: Any) -> Iterator[Cells]:
            return _with_merged(_cells(sheet, formulas[sheet.title], is_stale), sheet)

        tops = {sheet.title: top_of(cells(sheet)) for sheet in _candidates(book, source, layout)}
        sheets = {title: list(cells(book[title])) for title in _chosen(tops, source, layout)}
    return {title: _rows(source, title, rows, layout) for title, rows in sheets.items()}


def _candidates(book: Any, source: Source, layout: Layout) -> list[Any]:
    sheets: list[Any] = book.worksheets
    if not layout.records:
        return [sheet for sheet in sheets if sheet.sheet_state == "visible"] or sheets
    if named := [s for s in sheets if column_key(s.title) == column_key(layout.records)]:
        return named
    raise InputError(
        f"{source.location} has no sheet {layout.records}, which eval.args.records names. "
        f"It has: {', '.join(book.sheetnames)}."
    )


def _chosen(tops: dict[str, list[Cells]], source: Source, layout: Layout) -> list[str]:
    """The sheet that fits best, and any with the same wanted columns or with two of them."""
    fits = {title: fit_of(top, layout)[:2] for title, top in tops.items()}
    best = max(fits, key=fits.__getitem__)
    if layout.columns:
        chosen = [title for title in tops if title == best or fits[title][0]]
    else:
        headers = {title: header_in(top, layout.wanted) for title, top in tops.items()}
        needed = headers[best] & set(map(column_key, layout.wanted)) or headers[best]
        chosen = [
            t for t in tops if t == best or (needed and needed <= headers[t]) or fits[t] >= (2,)
        ]
    if layout.verbatim:
        source.unread_sheets.extend(title for title in chosen if title != best)
        return [best]
    splits = set(map(column_key, chosen)).intersection(SPLITS)
    if len(splits) > 1 or (layout.columns and chosen[1:]):
        raise InputError(
            f"{source.location} has the sheets {', '.join(chosen)}, which may not belong together. "
            f"Name one, as \"eval.args.records='{chosen[0]}'\"."
        )
    return chosen


def _cells(sheet: Any, formulas: Any, is_stale: bool) -> Iterator[Cells]:
    for each in sheet, formulas:
        each.reset_dimensions()  # Some writers state a wrong size.
    for number, (row, typed) in enumerate(zip(sheet.rows, formulas.rows, strict=True), 1):
        pairs = zip(row, typed, strict=True)
        yield (
            number,
            [_result(c, f, is_stale) if f.data_type == "f" else as_shown(c) for c, f in pairs],
        )


def _result(cell: Any, typed: Any, is_stale: bool) -> str:
    formula = str(getattr(typed.value, "text", typed.value))
    # A result that is an empty text has no value either, but it has a type.
    is_unsaved = cell.data_type == "n" and (cell.value is None or (is_stale and cell.value == 0))
    shown = formula if is_unsaved else as_shown(cell)
    result = shown if isinstance(shown, Cell) else Cell(shown)
    result.is_unsaved = is_unsaved
    own = rf"\$?{get_column_letter(typed.column)}\$?"
    result.is_total = bool(
        re.match(rf"(?i)=(SUBTOTAL\(\d+,|(SUM|AVERAGE|COUNT)\w*\(){own}\d+:{own}\d+", formula)
    )
    return result


def _with_merged(rows: Iterator[Cells], sheet: Any) -> Iterator[Cells]:
    """A cell that is merged downwards belongs to each row that it spans."""
    # A sheet that openpyxl streams does not tell which of its cells are merged.
    with sheet._get_source() as xml:
        ranges = [range_boundaries(found.decode()) for found in _MERGED.findall(xml.read())]
    starting: dict[int, list[tuple[int, int]]] = {}
    for column, first, _, last in ranges:
        starting.setdefault(first, []).append((column - 1, last))
    spanning: dict[int, tuple[str, int]] = {}
    for number, cells in rows:
        spanning = {place: span for place, span in spanning.items() if number <= span[1]}
        # With no cell of its own, a row only makes the one above it taller.
        for place, (text, _) in spanning.items() if any(cells) else ():
            cells += [""] * (place + 1 - len(cells))
            cells[place] = text
        for place, last in starting.get(number, ()):
            if place < len(cells):
                spanning[place] = cells[place], last
        yield number, cells


def _rows(source: Source, title: str, cells: list[Cells], layout: Layout) -> NumberedRows:
    wanted = set(map(column_key, layout.wanted))
    for number, row in records(source, cells, layout, ragged=True):
        # A header that is merged over two rows is in both.
        if {cell.strip() == name for name, cell in row.items() if column_key(name) in wanted} == {
            True
        }:
            continue
        for name, cell in row.items():
            if isinstance(cell, Cell) and cell.is_unsaved:
                raise InputError(
                    f"{source.location}, sheet {title}, row {number}: '{name}' is a formula whose "
                    "result was never saved. Open the file in a spreadsheet program and save it, "
                    "or write the value in place of the formula."
                )
        yield number, row
