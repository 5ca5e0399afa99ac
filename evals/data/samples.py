"""Rows as samples: under the names that an eval expects, and knowing where they came from."""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from evals.core import InputError, PartPath, excerpt
from evals.core.spec import Fields
from evals.data.rows import WrittenNumber, open_rows
from evals.data.tables import column_key

#: A sample's fields by name.
Row = Mapping[str, Any]


class Sample(dict[str, Any]):
    """A row that knows where it came from."""

    #: The row as the file has it.
    raw: Row
    #: The file and line, for messages.
    where: str
    #: The file, which images are relative to.
    location: str


class Samples(Sequence[Any]):
    """The samples of a data file, each read when it is needed."""

    def __init__(
        self, name: str, fields: Fields, wanted: Sequence[str] = (), *, strict: bool = True
    ) -> None:
        """`wanted` are the fields that the eval reads; a header may spell them differently.

        Unless `strict`, a row may lack a column that `fields` names.
        """
        renamed = {field: column for field, column in fields if column != field}
        self._columns = {field: field for field in (*wanted, "id")} | renamed
        self._renamed = renamed if strict else {}
        header = [column for field, column in self._columns.items() if field != "id"]
        self._rows = open_rows(name, header, as_written=True)
        if not len(self._rows):
            raise InputError(f"{name} is empty: it has no samples.")

    def __len__(self) -> int:
        return len(self._rows)

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, index: int) -> Any:  # type: ignore[override]
        row = self._rows[index]
        if not isinstance(row, dict):
            return row
        sample = Sample(row)
        sample.raw, sample.where = row, self._rows.where(index)
        sample.location = self._rows.location(index)
        for field, column in self._columns.items():
            if (key := column if column in row else find_key(row, column)) is not None:
                sample[field] = row[key]
            elif field in self._renamed:
                raise InputError(f"{sample.where}: {missing_field(row, column)}")
        return sample

    def where(self, index: int, path: PartPath = ()) -> str:
        return self._rows.where(index, path)


def find_key(row: Row, name: str) -> str | None:
    wanted = column_key(name)
    return next((key for key in row if column_key(key) == wanted), None)


def missing_field(row: Row, name: str) -> str:
    hint = f" Name it with eval.args.fields.{name}=COLUMN." if name in Fields.model_fields else ""
    if name == "ideal" and row.keys() & {"checks", "contains", "not_contains", "rubric"}:
        hint = " For rows that have checks, use eval=checks."
    return f"no column or field '{name}'; it has: {excerpt(', '.join(row), 200) or 'none'}.{hint}"


def is_null(value: object) -> bool:
    """pandas writes a missing value as NaN."""
    return value is None or (isinstance(value, float) and math.isnan(value))


def is_blank(value: object) -> bool:
    """True for a cell that was left empty."""
    return is_null(value) or (isinstance(value, str) and not value.strip())


def required(sample: Row, name: str) -> Any:
    if is_null(sample.get(name)):
        raise InputError(f"'{name}' is null." if name in sample else missing_field(sample, name))
    return sample[name]


def written(value: object) -> str:
    """Text as it is, and any other value as JSON spells it."""
    if isinstance(value, str):
        return value
    return value.text if isinstance(value, WrittenNumber) else json.dumps(value, ensure_ascii=False)
