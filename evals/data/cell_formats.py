"""An xlsx cell as the text that the spreadsheet shows."""

import datetime
import decimal
import re
from typing import Any

from openpyxl.styles.numbers import BUILTIN_FORMATS
from xlfmt import format_value

from evals.data.cells import Cell

_LITERAL = r'"[^"]*"|\\.'
#: The viewer's region decides how these are shown, or they name months and days in a language
#: other than English, whose locale ids end in 09.
_REGIONAL = re.compile(r"(?i)\[\$-(F[48]00|x-sys)|\[\$-(?!\w*09]|en\b)[^]]*].*(mmm|ddd)")
_SHORT_DATES = BUILTIN_FORMATS[14], BUILTIN_FORMATS[22]
#: openpyxl's copy of the accounting format has lost the semicolons between its sections.
_MENDED = {BUILTIN_FORMATS[44]: BUILTIN_FORMATS[44].replace(")_(", ");_(")}


def as_shown(cell: Any) -> str:
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, str):
        # The file spells a carriage return so, and openpyxl leaves it.
        return re.sub(r"(_x000[dD]_|\r)\n?", "\n", value)
    form = _MENDED.get(cell.number_format, cell.number_format)
    if type(value) in (int, float):
        return _number(value, form)
    if isinstance(value, datetime.date | datetime.time) and (
        form in _SHORT_DATES or _REGIONAL.search(form)
    ):
        date = Cell(str(value).removesuffix(" 00:00:00"))
        date.unclear_text = (
            f"the sheet shows {date} in a way that depends on the computer's region or language. "
            "Give the cell a format such as yyyy-mm-dd, or type it as text."
        )
        return date
    if isinstance(value, datetime.timedelta):
        value /= datetime.timedelta(days=1)
    # The library takes the dots of dd.mm.yyyy for decimal points.
    return _formatted(value, re.sub(rf"({_LITERAL})|\.(?!0)", lambda m: m[1] or "\\.", form))


def _formatted(value: object, form: str) -> str:
    # `_x` and `*x` only pad a cell, so that its column lines up.
    unpadded = re.sub(rf"({_LITERAL})|[_*].", lambda found: found[1] or "", form)
    return str(format_value(value, unpadded)).strip()


def _number(value: float, form: str) -> str:
    # A spreadsheet keeps 15 digits. With no format, the column's width decides how many it shows.
    exact = decimal.Decimal(f"{value:.15g}" if isinstance(value, float) else value)
    if form.lower() in ("general", "@"):
        return f"{exact:f}"
    cell, unit = Cell(_formatted(exact, form)), ""
    if "%" in re.sub(_LITERAL, "", form):
        exact, unit = exact.scaleb(2), "%"
    numbers = [exact]
    shown = re.findall(r"\d*\.?\d+(?:E[-+]\d+)?", cell.replace(",", ""))
    if len(shown) == 1:
        rounded = decimal.Decimal(shown[0]).copy_sign(exact)
        last_place = decimal.Decimal(1).scaleb(int(rounded.as_tuple().exponent))
        # The digits shown may also be thousands, or part of the format's own text.
        if 0 < abs(rounded - exact) <= last_place / 2:
            numbers.append(rounded)
    cell.numbers = tuple(f"{number:f}{unit}" for number in numbers)
    return cell
