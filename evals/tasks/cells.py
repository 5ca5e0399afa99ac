"""What a check gets of a table's cell: its text as shown, or the number behind it."""

from evals.checks.base import Check
from evals.checks.limits import MaxCost, MaxSeconds
from evals.checks.math import SameMath
from evals.checks.numeric import NearNumber
from evals.core import InputError, Warn
from evals.data.cells import Cell, as_number
from evals.data.samples import Row
from evals.data.tables import SHEET_ERRORS


def as_graded(value: object, check: type[Check]) -> object:
    """A reply may give a number exactly, or as the cell's format rounds it."""
    if not isinstance(value, Cell):
        return value
    if issubclass(check, MaxCost | MaxSeconds):
        return as_number(value)
    is_number = issubclass(check, NearNumber | SameMath)
    if problem := value.unclear_text or (value.unclear_number if is_number else None):
        raise InputError(problem)
    return list(value.numbers) if is_number and value.numbers else value


def warn_of_sheet_error(sample: Row, warn: Warn) -> None:
    for ideal in given if isinstance(given := sample.get("ideal"), list) else [given]:
        if isinstance(ideal, str) and ideal.strip() in SHEET_ERRORS:
            warn(
                f"{getattr(sample, 'where', 'A sample')} has {ideal.strip()} as its ideal "
                "answer, and other rows may too. A spreadsheet saves that value when a "
                "formula fails.",
                f"ideal {ideal.strip()}",
            )
