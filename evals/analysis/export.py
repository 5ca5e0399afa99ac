"""A row for each sample and repeat, as CSV or JSONL."""

import csv
import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TextIO

import jsonlines

from evals.analysis.results import Results
from evals.analysis.transcripts import Transcript, transcripts
from evals.core import JsonObject, SampleKey, excerpt
from evals.prompt.base import as_text
from evals.store.tally import is_of_a_check
from evals.util import jsonio
from evals.util.quoting import printable

_RUN = ("run_id", "job", "eval", "model")
_SAMPLE = ("sample_id", "repeat", "input", "prompt", "expected", "reply", "judge_reply")
_FACTS = ("id", "group", "cluster", "choice", "truncated", "error", "message")
_COLUMNS = _RUN + _SAMPLE + _FACTS
# These follow the scores, since programs may count on the places of the others.
_READING = ("answer_read", "unread", "failed_checks", "reason")
_HAVE_COLUMNS = ("id", "input")

#: Excel reads a CSV file as UTF-8 only if it starts with this.
EXCEL_MARK = "\ufeff"

_FORMULA = re.compile(r"[\t\r\n]|\s*[-=+@＝＋－＠]")
#: A spreadsheet that splits at semicolons heeds none of the quotes, so a cell may start anywhere.
#: To do harm, a formula must call a function or a program.
_INNER_FORMULA = re.compile(
    r"""(?<=[;\t\n])(?=[ "]{0,9}[-=+@＝＋－＠][^;\t\n]{0,300}?(?:\w\(|\w\|))"""
)
_NEGATIVE_NUMBER = re.compile(r"-[0-9]+(\.[0-9]+)?")


#: Gives the fields of each of a run's rows, by the `sample` of its key.
FieldsOf = Callable[[Results], Mapping[SampleKey, JsonObject]]


def _table(
    runs: Sequence[Results], fields_of: FieldsOf
) -> tuple[list[str], Iterator[list[object]]]:
    scores = list(dict.fromkeys(name for run in runs for name in run.tally.score_counts))
    # Rows have different checks, and their order must not depend on which finished first.
    scores.sort(key=lambda name: name if is_of_a_check(name) else "")
    names = [f"scores.{name}" if name in _COLUMNS + _READING else name for name in scores]
    header = [*_COLUMNS, *names, *_READING]
    if any(run.is_versus for run in runs):
        header.append("reply_a")
    width, fields = len(header), {run: fields_of(run) for run in runs}
    found = (name for rows in fields.values() for row in rows.values() for name in row)
    own = [name for name in dict.fromkeys(found) if name not in _HAVE_COLUMNS]
    for name in own:
        title = name
        while title in header or (title != name and title in own):
            title = f"row.{title}"
        header.append(title)
    return header, (
        [*cells[:width], *map(row.get, own)]
        for run in runs
        for cells, row in _rows(run, scores, fields[run])
    )


def _rows(
    run: Results, scores: Sequence[str], fields: Mapping[SampleKey, JsonObject]
) -> Iterator[tuple[list[object], JsonObject]]:
    about = run.run_id, run.job or None, run.report["eval"], run.report["model"]
    placed = [
        (sample.key.place, _cells(sample, scores, row), row)
        for sample in transcripts(run)
        for row in [fields.get(sample.key.sample, {})]
    ]
    placed.sort(key=lambda each: each[0])
    return (([*about, *cells], row) for _, cells, row in placed)


def _question(sample: Transcript, row: JsonObject) -> str:
    """The log has only the start of an input that a template put into a longer prompt."""
    logged, given = sample.question, row.get("input")
    return given if isinstance(given, str) and excerpt(given, 300) == logged else logged


def _cells(sample: Transcript, scores: Sequence[str], row: JsonObject) -> list[object]:
    asked, scored = sample.calls(by_judge=False), sample.scores
    facts = {"truncated": False} | sample.outcome
    failed = (check["name"] for check in sample.unmet_checks if check["passed"] is False)
    return [
        sample.key.sample_id,
        sample.key.repeat,
        _question(sample, row),
        as_text(asked[0].get("prompt", "")) if asked else None,
        sample.expected,
        sample.reply,
        sample.judge_reply,
        *map(facts.get, _FACTS),
        *map(scored.get, scores),
        sample.answer_read,
        "unread" in facts,
        ", ".join(dict.fromkeys(failed)) or None,
        sample.reason,
        sample.rival_reply,
    ]


def records(runs: Sequence[Results], fields_of: FieldsOf) -> Iterator[JsonObject]:
    header, rows = _table(runs, fields_of)
    return (dict(zip(header, row, strict=True)) for row in rows)


def write_jsonl(
    runs: Sequence[Results], fields_of: FieldsOf, file: TextIO, *, as_ascii: bool = False
) -> None:
    writer = jsonlines.Writer(file, dumps=json.dumps if as_ascii else jsonio.dumps)
    writer.write_all(records(runs, fields_of))


def write_csv(runs: Sequence[Results], fields_of: FieldsOf, file: TextIO) -> None:
    header, rows = _table(runs, fields_of)
    writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(map(inert, header))
    writer.writerows(map(inert, row) for row in rows)


def inert(cell: object) -> object:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe goes first."""
    if isinstance(cell, list | dict):
        cell = jsonio.dumps(cell)
    if not isinstance(cell, str):
        return cell
    risky = bool(_FORMULA.match(cell)) and not _NEGATIVE_NUMBER.fullmatch(cell)
    text = _INNER_FORMULA.sub("'", printable(cell.replace("\r\n", "\n")))
    return f"'{text}" if risky else text
