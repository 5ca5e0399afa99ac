"""Rows as samples: under the names that an eval expects, and knowing where they came from."""

import functools
import json
import math
import re
from collections.abc import Iterator, Sequence
from typing import Any

from evals.core import InputError, PartPath, SampleError, excerpt_of_end
from evals.core.spec import CommonArgs
from evals.data.fields import Row as Row
from evals.data.fields import field_at, find_key, missing_field
from evals.data.rows import Layout, WrittenNumber, open_rows
from evals.data.tables import marks_must_pass
from evals.util.pattern import extract

_MUST_PASS_KEY = re.compile(rb'must[^"]{0,12}pass[^"]{0,12}"\s*:')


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
        self,
        name: str,
        args: CommonArgs,
        wanted: Sequence[str] = (),
        *,
        strict: bool = True,
        name_files: bool = False,
    ) -> None:
        """`wanted` are the fields that the eval reads; a header may spell them differently.

        Unless `strict`, a row may lack a column that `args.fields` names. A file's name is a field
        where the args ask for it and, with `name_files`, wherever there are several files.
        """
        renamed = {field: paths for field, paths in args.fields.paths().items() if paths != [field]}
        self._args, self._paths = args, {field: [field] for field in (*wanted, "id")} | renamed
        self._renamed = renamed if strict else {}
        header = [paths[0] for field, paths in self._paths.items() if field != "id"]
        self._rows = open_rows(name, Layout(header, args.columns, args.records), as_written=True)
        if not len(self._rows):
            raise InputError(f"{name} is empty: it has no samples.")
        self.warnings = self._rows.warnings
        field = args.file_field or "file"
        is_asked_for = field in (args.file_field, args.group_by, args.cluster_by, *wanted)
        self._file_field = field if is_asked_for or (name_files and self._rows.files > 1) else None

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
        source = self._rows.source(index)
        sample.location = source.location
        if self._file_field and find_key(row, self._file_field) is None:
            sample[self._file_field] = source.name
        for field, paths in self._paths.items():
            for path in paths:
                try:
                    sample[field] = row[path] if path in row else field_at(row, path)
                    break
                except LookupError:
                    pass
            else:
                if field in self._renamed:
                    raise InputError(f"{sample.where}: {missing_field(row, paths[0], field)}")
        if self._args.ideal_extract or self._args.ideal_separator:
            self._cut_ideals(sample)
        return sample

    def where(self, index: int, path: PartPath = ()) -> str:
        return self._rows.where(index, path)

    @functools.cached_property
    def may_have_must_pass(self) -> bool:
        """If not, a run of twenty rows need not read a million."""
        return any(map(marks_must_pass, self._paths)) or self._rows.mention(_MUST_PASS_KEY)

    def _cut_ideals(self, sample: Sample) -> None:
        if is_blank(given := sample.get("ideal")):
            return
        ideals = list(map(written, given if isinstance(given, list) else [given]))
        if pattern := self._args.ideal_extract:
            ideals = [_extracted(ideal, pattern, sample.where) for ideal in ideals]
        if separator := self._args.ideal_separator:
            parts = (part.strip() for ideal in ideals for part in ideal.split(separator))
            ideals = list(filter(None, parts))
        sample["ideal"] = ideals[0] if len(ideals) == 1 else ideals


def examples_in(name: str, args: CommonArgs, wanted: Sequence[str] = ()) -> Samples:
    """A pool of few-shot examples. Each keeps its worked solution, which is what it shows."""
    uncut = args.model_copy(update={"ideal_extract": None})
    return Samples(name, uncut, ("input", "ideal", *wanted), strict=False)


def _extracted(ideal: str, pattern: str, where: str) -> str:
    try:
        found = extract(ideal, pattern, "last", "eval.args.ideal_extract").text
    except SampleError as error:
        raise InputError(f"{where}: {error}") from None
    if not (found := (found or "").strip()):
        raise InputError(
            f"{where}: eval.args.ideal_extract matches nothing in the ideal: "
            f"{excerpt_of_end(ideal, 80)}"
        )
    return found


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
