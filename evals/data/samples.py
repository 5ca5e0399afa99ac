"""Rows as samples: under the names that an eval expects, and knowing where they came from."""

import contextlib
import difflib
import functools
import json
import math
import re
from collections.abc import Iterator, Sequence
from typing import Any

from evals.core import InputError, PartPath, SampleError, excerpt_of_end
from evals.core.spec import CommonArgs, Fields
from evals.data.chats import CHAT_COLUMNS, chat_in, question_and_answer
from evals.data.fields import Row as Row
from evals.data.fields import fields_at, find_key, missing_field
from evals.data.rows import Layout, WrittenNumber, open_rows
from evals.data.tables import marks_must_pass
from evals.util import jsonio
from evals.util.pattern import extract

_MUST_PASS_KEY = re.compile(rb'must[^"]{0,12}pass[^"]{0,12}"\s*:')
_TABLES = (".csv", ".tsv", ".xlsx")


class Sample(dict[str, Any]):
    """A row that knows where it came from."""

    #: The row as the file has it.
    raw: Row
    #: The file and line, for messages.
    where: str
    #: The file, which images are relative to.
    location: str
    #: True if that is a table, whose cells are all text.
    is_from_a_table = False
    #: True if its ideal is the answer that its conversation ended with.
    has_logged_ideal = False


class Samples(Sequence[Any]):
    """The samples of a data file, each read when it is needed."""

    #: If set, a conversation in any usual form is the input, and its closing answer the ideal.
    reads_chats = False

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
        _refuse_mistyped(args.fields, wanted)
        self._args, self._paths = args, {field: [field] for field in (*wanted, "id")} | renamed
        self._renamed = renamed if strict else {}
        header = [paths[0] for field, paths in self._paths.items() if field != "id"]
        layout = Layout(header, args.columns, args.records, bool(args.verbatim))
        self._rows = open_rows(name, layout, as_written=True)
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
        if source.sheet and find_key(row, "sheet") is None:
            sample["sheet"] = source.sheet
        for field, paths in self._paths.items():
            if paths[0] in row and not paths[1:]:  # Nearly all are, and each row is read often.
                sample[field] = row[paths[0]]
            elif found := list(fields_at(row, paths).values()):
                sample[field] = _choices(sample, paths) if field == "choices" else found[0]
            elif field in self._renamed:
                raise InputError(f"{sample.where}: {missing_field(row, paths[0], field)}")
        sample.is_from_a_table = is_cell = source.suffix in _TABLES
        if self.reads_chats and (is_cell or type(sample.get("input")) is not str):
            try:
                self._read_chat(sample, is_cell=is_cell)
            except InputError as error:
                raise InputError(f"{sample.where}: {error}") from None
        if self._args.ideal_extract or self._args.ideal_separator:
            self._cut_ideals(sample)
        return sample

    def where(self, index: int, path: PartPath = ()) -> str:
        return self._rows.where(index, path)

    @functools.cached_property
    def may_have_must_pass(self) -> bool:
        """If not, a run of twenty rows need not read a million."""
        return any(map(marks_must_pass, self._paths)) or self._rows.mention(_MUST_PASS_KEY)

    def _read_chat(self, sample: Sample, *, is_cell: bool) -> None:
        found = fields_at(sample.raw, self._paths.get("input", ["input"]))
        # Beside another question, a conversation is only something to ask about.
        if not found and "input" in self._paths and not fields_at(sample, ["turns", "question"]):
            found = fields_at(sample.raw, CHAT_COLUMNS)
        column = next(iter(found), "")
        if not (chat := chat_in(found.get(column), is_cell=is_cell)):
            return
        chat, answer = question_and_answer(chat)
        # Anthropic's logs and some ShareGPT files keep the system prompt beside the messages.
        system = sample.get("system")
        if column in CHAT_COLUMNS and chat[0]["role"] != "system" and not is_blank(system):
            chat = [{"role": "system", "content": system}, *chat]
        # A placeholder that names the column must not give the answer away either.
        sample["input"] = sample[find_key(sample, column) or "input"] = chat
        if is_blank(answer):
            return
        if is_blank(sample.get("ideal")):
            sample["ideal"], sample.has_logged_ideal = answer, True
        elif column == "input" and written(sample["ideal"]) != written(answer):
            raise InputError(
                "the input ends with an assistant's message that is not the ideal. If the model "
                "should continue it, add eval.args.verbatim=true. If it is an old answer, rename "
                "input to messages, and it is left out."
            )

    def _cut_ideals(self, sample: Sample) -> None:
        if is_blank(given := sample.get("ideal")):
            return
        ideals = list(map(written, given if isinstance(given, list) else [given]))
        if pattern := self._args.ideal_extract:
            ideals = [_extracted(ideal, pattern, sample.where) for ideal in ideals]
        if separator := self._args.ideal_separator:
            parts = (part.strip() for ideal in ideals for part in ideal.split(separator))
            ideals = list(filter(None, parts))
        if ideals != [given]:  # A cell that is not cut still knows its number.
            sample["ideal"] = ideals[0] if len(ideals) == 1 else ideals


def _refuse_mistyped(fields: Fields, wanted: Sequence[str]) -> None:
    """Any name may be a field, since rubrics and users' code read their own. A near miss is not."""
    known = [*Fields.model_fields, *wanted]
    for name in fields.paths().keys() - known:
        for meant in difflib.get_close_matches(name, known, n=1, cutoff=0.8):
            raise InputError(f"Unknown key eval.args.fields.{name}. Did you mean {meant}?")


def _choices(sample: Sample, paths: list[str]) -> object:
    """Of several paths, the first that holds a list, or else one option from each."""
    found = fields_at(sample.raw, paths)
    values = list(found.values())
    is_listed = len(values) == 1 and str(values[0]).lstrip().startswith(("[", "{"))
    if not paths[1:] or is_listed or isinstance(values[0], list | dict):
        return values[0]
    # A misspelt column would silently take an option away. Only JSON may leave the last ones out.
    for path in (path for path in paths if path not in found):
        if list(found) != paths[: len(found)] or sample.location.lower().endswith(_TABLES):
            raise InputError(f"{sample.where}: {missing_field(sample.raw, path, 'choices')}")
    return values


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


def with_json_cells(sample: object) -> object:
    """A table can hold a list or a mapping only as JSON in a cell."""
    if not (isinstance(sample, Sample) and sample.is_from_a_table):
        return sample
    row = dict(sample)
    for name, cell in sample.items():
        if isinstance(cell, str) and cell.lstrip().startswith(("[", "{")):
            with contextlib.suppress(ValueError):
                row[name] = jsonio.loads(cell)
    return row
