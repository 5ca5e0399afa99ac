"""A table's cell whose text does not say all that a check must know of it."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from evals.core import InputError

NumberedRows = Iterator[tuple[int, dict[str, Any]]]

_AMOUNT = re.compile(r"([^\d.,(\[{]*)(\d+(?:[., \xa0\u202f']\d+)*)(\D*)")
#: For each decimal mark, the numbers that are written with it.
_WRITTEN_WITH = {
    mark: re.compile(rf"(?:\d+|[1-9]\d{{0,2}}(?:[{other} \xa0\u202f']\d{{3}})+)(?:[{mark}]\d+)?")
    for mark, other in (".,", ",.")
}
_TOTAL = re.compile(
    r"(?i)(grand |(?P<part>sub-?))?(total[es]?|totaa?lt?|sum(me|a)?|gesamt\w*|average"
    r"|итого|[合总總][计計])( (g[eé]n?[eé]?ral|amount|\d{4}|\(.*\)))?:?"
)
_FIGURE = re.compile(r"\W*(\w{0,3}\W*\d[\d\W]*\w{0,3}\W*)?")
#: A word or two, which are no question.
_LABEL = re.compile(r"(?=.{,20}$)[^\W\d]+( [^\W\d]+)?:?")


class Cell(str):
    """The text as the table shows it."""

    #: What it is as a number: the exact value, and then the one that its format rounds it to.
    numbers: tuple[str, ...] = ()
    #: Why it cannot be graded at all, and why not as a number, with the cure.
    unclear_text: str | None = None
    unclear_number: str | None = None
    #: True for a formula that has no saved result. The text is then the formula.
    is_unsaved: bool = False
    #: True for a formula that adds up its own column.
    is_total: bool = False


def as_number(value: object) -> object:
    """For a limit or a tolerance, which takes no unit."""
    if isinstance(value, Cell) and value.unclear_number:
        raise InputError(value.unclear_number)
    if not (isinstance(value, Cell) and value.numbers):
        return value
    exact = value.numbers[0]
    return f"{exact[:-1].strip()}e-2" if exact.endswith("%") else exact


def decimal_marks(rows: NumberedRows) -> dict[str, set[str]]:
    """By column, the decimal marks of those numbers that read in only one way."""
    marks: dict[str, set[str]] = {}
    for _, row in rows:
        for name, text in row.items():
            if len(readings := _readings(text)) == 1:
                marks.setdefault(name, set()).update(readings)
    return marks


def with_decimal_mark(text: str, of_column: Iterable[str]) -> str:
    """Semicolons are how a spreadsheet saves CSV where 1,250 is a little over one."""
    readings = _readings(text)
    readings = {mark: readings[mark] for mark in of_column if mark in readings} or readings
    if not (meanings := sorted(set(readings.values()))) or meanings == [text]:
        return text
    cell = Cell(text)
    if meanings[1:]:
        cell.unclear_number = (
            f"in a file with semicolons, {text.strip()} may have a decimal mark or a thousands "
            "separator, and no other row shows which. Write thousands without a separator, as "
            "1250, and decimals with another number of digits, as 1.2500. Or save it as .xlsx."
        )
    else:
        cell.numbers = (meanings[0],)
    return cell


def _readings(text: str) -> dict[str, str]:
    """By decimal mark, the amount as it would be written with a point and no separators."""
    if not (found := _AMOUNT.fullmatch(text)):
        return {}
    before, digits, after = found.groups()
    return {
        mark: before + re.sub(rf"[^\d{mark}]", "", digits).replace(mark, ".") + after
        for mark, pattern in _WRITTEN_WITH.items()
        if pattern.fullmatch(digits)
    }


def without_totals(rows: NumberedRows, skip: Callable[[int], None]) -> NumberedRows:
    """A row of totals has a label and then only figures. `skip` gets the number of each.

    A subtotal shows itself, and so does "Total" beside a formula. Any other must end the table.
    """
    held: list[tuple[int, dict[str, Any]]] = []
    labels, was_summed = set[str](), False
    for number, row in rows:
        first, *others = [cell for cell in row.values() if cell.strip()] or [""]
        has_sum = any(getattr(cell, "is_total", False) for cell in row.values())
        # A column of running totals has such a formula in every row.
        is_summed, was_summed = has_sum and not was_summed, has_sum
        is_bare, label = all(map(_is_figure, others)), first.strip()
        named = _TOTAL.fullmatch(label) if is_bare else None
        is_labelled = getattr(first, "is_total", False) or _LABEL.fullmatch(label)
        if named and (has_sum or named["part"]):
            skip(number)
        elif (named and label not in labels) or (is_bare and is_summed and is_labelled):
            labels.add(label)
            held.append((number, row))
        else:
            yield from [*held, (number, row)]
            held = []
    for number, _ in held:
        skip(number)


def _is_figure(cell: str) -> bool:
    if isinstance(cell, Cell) and (cell.numbers or cell.is_unsaved):
        return True
    return bool(_FIGURE.fullmatch(cell))
