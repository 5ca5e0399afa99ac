"""`evals export`."""

import csv
import io
import json

import pytest

from evals import run as run_eval
from evals.analysis.export import inert
from tests.support import pages
from tests.support.server import failure
from tests.support.workspace import read_jsonl

pytestmark = pytest.mark.in_process


def table(text):
    return list(csv.DictReader(io.StringIO(text, newline="")))


def exported(evals, runs):
    return [json.loads(line) for line in evals(f"export {runs} --json").out.splitlines()]


def test_a_row_for_each_job_sample_and_repeat_in_order(evals):
    done = pages.scripted(evals, 11, "repeats=2", old={1: "No"}, new={})
    evals(f"export {done.sweep} -o tables/all.jsonl")
    rows = read_jsonl(evals.path / "tables/all.jsonl")
    assert [(row["job"], int(row["sample_id"].split(".")[-1]), row["repeat"]) for row in rows] == [
        (f"model={m}", n, repeat) for m in ("old", "new") for n in range(11) for repeat in (0, 1)
    ]
    for run in done.runs:
        scores = [row["accuracy"] for row in rows if row["run_id"] == run.report["run_id"]]
        assert sum(scores) / len(scores) == pytest.approx(run.metrics["accuracy"])
    (wrong, _) = [row for row in rows if row["reply"] == "No"]
    assert (wrong["input"], wrong["expected"], wrong["model"]) == (
        f"Say {wrong['expected']}",
        "w1.",
        "old",
    )


def test_an_error_has_no_score(evals):
    (run,) = pages.scripted(evals, 2, m={0: failure(400, message="Too long."), 1: "No"}).runs
    done = evals(f"export {run}")
    assert sorted((row["accuracy"], "Too long." in row["message"]) for row in table(done.out)) == [
        ("", True),
        ("0.0", False),
    ]
    assert "is incomplete" in done.err


def test_texts_are_whole(evals, server):
    text = 'A "quoted", long\nquestion, café 日本. ' * 30
    server.answer(text)
    line = evals.samples([{"input": text, "ideal": ["x", "y"]}])
    run = evals(line + " eval.args.system_prompt=Hush").run
    evals(f"export {run} -o rows.csv")
    content = (evals.path / "rows.csv").read_bytes()
    assert content.startswith(b"\xef\xbb\xbf")
    (row,) = table(content.decode("utf-8-sig"))
    assert (row["input"], row["reply"], row["expected"]) == (text, text, "x | y")
    assert row["prompt"].startswith("Hush\nUser: " + text)


def test_no_cell_is_a_formula_or_an_escape(evals, server):
    formulas = ["=1+1", "+A1", "-1+A1", "@SUM(A1)", "\t=A1", "  =A1", "\n=A1", "＝A1"]
    texts = [*formulas, "-1.5", "a=b", "\x1b[2J\x9b\r=A1"]
    server.respond = lambda request: texts[int(request.text)]
    rows = [{"input": str(n), "ideal": text, "id": text} for n, text in enumerate(texts)]
    run = evals(evals.samples(rows)).run
    cells = sorted(table(evals(f"export {run}").out), key=lambda row: int(row["input"]))
    safe = [*(f"'{text}" for text in formulas), "-1.5", "a=b", r"\x1b[2J\x9b\r=A1"]
    for column in "reply", "expected", "id":
        assert [row[column] for row in cells] == safe
    assert evals(f"export {run} --json").out.isascii()
    assert {row["reply"] for row in exported(evals, run)} == set(texts)


def test_no_formula_starts_where_a_spreadsheet_splits_at_semicolons():
    assert inert('a;=HYPERLINK("x")\n-cmd|x') == "a;'=HYPERLINK(\"x\")\n'-cmd|x"
    assert inert(prose := "Do this; -5 is low\n- one (or two)\n- three") == prose


def test_the_judge_has_a_column(evals):
    rows = {row["reply"]: row for row in exported(evals, pages.judged(evals))}
    columns = "judge_reply", "choice", "score", "score_of_valid"
    assert [rows["w1."][name] for name in columns] == ["Half of it.\nPartly", "Partly", 0.5, 0.5]
    twice = "Hard to say\n\nAsked again: Still hard"
    assert [rows["w2."][name] for name in columns] == [twice, "__invalid__", None, None]


def test_a_judged_log_of_openai_evals(evals):
    events = [
        (0, "sampling", {"prompt": [{"role": "user", "content": "Why?"}], "sampled": ["Because."]}),
        (0, "sampling", {"prompt": "Is it good?", "sampled": "It is.\nY"}),
        (0, "metrics", {"choice": "Y", "score": 1.0, "error": 0.25, "=name": 1}),
    ]
    log = pages.foreign_log(evals, "old", events, {"score": 1.0})
    (row,) = table(evals(f"export {log}").out)
    assert (row["input"], row["reply"], row["judge_reply"]) == ("Why?", "Because.", "It is.\nY")
    assert (row["error"], row["scores.error"], row["'=name"]) == ("", "0.25", "1.0")


def test_it_writes_over_nothing_that_a_run_needs(evals):
    run = evals(evals.samples(1)).run
    evals.refuses(f"export {run} -o {run}/events.jsonl", "own file")
    evals.refuses(f"export {run} -o {run}/report.json --json", "own file")
    evals.refuses(f"export {run} -o samples.jsonl", "is the data of")
    evals.refuses(f"export {run} -o rows.xlsx", ".csv or .jsonl")
    evals.refuses(f"export {run} -o outputs --json", "is a folder")
    evals(f"rerun={run}")


def test_a_rows_own_fields_follow_whole_and_without_secrets(evals):
    long = "A long\n note. " * 40
    own = {"note": long, "model": "=mine", "row.model": 1, "tags": [{"a": 1, "password": 1234}]}
    own |= {"meta": {"level": 2, "api_key": "k"}, "credentials": {"user": "root-user"}}
    own |= {"db_password": "hunter-two", "hint": "Use hunter-two."}
    many = {f"f{n}": n for n in range(40)}
    rows = [{"input": long, "ideal": "x", **own}, {"input": "b", "ideal": "y", **many}]
    run = evals(evals.samples(rows) + " 'eval.args.prompt_template=\"Q: {input}\"'").run
    first, second = exported(evals, run)
    names = list(first)
    assert dict(list(first.items())[names.index("reason") + 1 :]) == {
        "ideal": "x",
        "note": long,
        "row.row.model": "=mine",
        "row.model": 1,
        "tags": [{"a": 1}],
        "meta.level": 2,
        "hint": "Use ***.",
        **dict.fromkeys(many),
    }
    assert (first["input"], first["model"], second["f39"]) == (long, "m", 39)
    cells, _ = table((done := evals(f"export {run}")).out)
    assert (cells["row.row.model"], cells["tags"], done.err) == ("'=mine", '[{"a": 1}]', "")
    assert "root-user" not in str(run.log)


def test_a_row_is_found_in_edited_data_or_else_is_said_to_be_cut(evals):
    rows = [{"input": str(n), "ideal": "x", "note": str(n) * 100} for n in range(2)]
    run = evals(evals.samples(rows)).run
    evals.samples([rows[1], rows[0] | {"note": "edited"}])
    done = evals(f"export {run}")
    assert [row["note"] for row in table(done.out)] == ["0" * 77 + "...", "1" * 100]
    assert "1 of the rows" in done.err and "cut to 80 characters" in done.err


def test_rows_from_python_have_their_fields(in_the_workspace):
    data = [{"input": "a", "contains": "a", "note": "n" * 100}]
    (row,) = run_eval(model=lambda text: text, data=data).rows()
    assert (row["note"], row["contains"], row["passed"]) == ("n" * 100, "a", 1)
