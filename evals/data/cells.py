"""An xlsx cell as the text that the spreadsheet shows."""

import datetime
import decimal
import re
from typing import Any

_NUMBER = re.compile(r"(#,##)?(0+)(?:\.(0+))?(%?)")
# Excel may put a locale before the format, and a format for text after it.
_TIME = re.compile(r"(?:\[\$-\w+\])?(hh?):mm(:ss)?(\\? AM/PM)?(?:;@)?", re.IGNORECASE)
_ISO_DATE = re.compile(r"yyyy\\?-mm\\?-dd(;@)?", re.IGNORECASE)
_NO_FORMAT = ("general", "@")


class Unformatted(str):
    """The bare value of a cell that the spreadsheet may show otherwise, such as a price."""


def as_shown(cell: Any) -> str:
    """For times of day, and for the formats of numbers that only add zeros, commas or %."""
    value = cell.value
    if isinstance(value, str):
        # The file spells a carriage return so, and openpyxl leaves it.
        return re.sub(r"(_x000[dD]_|\r)\n?", "\n", value)
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, datetime.datetime):
        text = str(value).removesuffix(" 00:00:00")
        return text if _ISO_DATE.fullmatch(cell.number_format) else Unformatted(text)
    if isinstance(value, datetime.time):
        return _time(value, cell.number_format)
    if isinstance(value, int | float):
        return _number(value, cell.number_format)
    return "" if value is None else Unformatted(value)


def _time(value: datetime.time, number_format: str) -> str:
    if not (form := _TIME.fullmatch(number_format)):
        return Unformatted(value)
    hours, seconds, halves = form.groups()
    hour = (value.hour % 12 or 12) if halves else value.hour
    shown = f"{hour:0{len(hours)}}:{value.minute:02}" + f":{value.second:02}" * bool(seconds)
    return shown + (" AM" if value.hour < 12 else " PM") * bool(halves)


def _number(value: float, number_format: str) -> str:
    # A spreadsheet keeps 15 digits, and rounds a half away from zero.
    number = decimal.Decimal(f"{value:.15g}" if isinstance(value, float) else value)
    if not (form := _NUMBER.fullmatch(number_format)):
        text = f"{number:f}"
        return text if number_format.lower() in _NO_FORMAT else Unformatted(text)
    decimals = len(form[3] or "")
    width = len(form[2]) + decimals + bool(decimals) + (number < 0)
    with decimal.localcontext(rounding=decimal.ROUND_HALF_UP):
        number *= 100 if form[4] else 1
        return f"{number:0{width}{',' if form[1] else ''}.{decimals}f}{form[4]}"
