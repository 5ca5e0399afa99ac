"""Which cases of a large table the quick run takes."""

import pytest


def case(*values, is_quick, id=None):
    return pytest.param(*values, id=id, marks=() if is_quick else pytest.mark.slow)


def quick_for(names, quick):
    """All the names as cases. Those that are not among `quick` are slow."""
    assert set(quick) <= set(names)
    return [case(name, is_quick=name in quick) for name in names]


def one_in(count, cases):
    """For a table whose cases each take long. The quick ones are evenly spread."""
    rows = (each if isinstance(each, tuple) else (each,) for each in cases)
    return [case(*row, is_quick=place % count == 0) for place, row in enumerate(rows)]
