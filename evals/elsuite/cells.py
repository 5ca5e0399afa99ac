"""What a check gets of a table's cell: its text as shown, or the number behind it."""

from evals.checks.base import Check
from evals.checks.near_number import NearNumber
from evals.checks.same_math import SameMath
from evals.checks.within_limit import MaxCost, MaxSeconds
from evals.core import InputError
from evals.data.cells import Cell, as_number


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
