"""What a run says of replies that it could not read, or read with doubt."""

import csv
import io
import json

import pytest

from tests.support.server import reply
from tests.test_templates import check, graded

pytestmark = pytest.mark.in_process

EXTRACT = r"""eval.args.extract="'Answer: (\w+)'" """


def test_unread_replies_are_wrong_counted_and_shown(evals):
    cases = [("7", "So it is 7."), ("7", "It is 8, I think."), ("7", "It is 7 or 8.")]
    rows = [{"input": "?", "ideal": ideal, "completion": said} for ideal, said in cases]
    done = evals(f"{evals.samples(rows, 'numeric')} model=recorded")
    assert (done.run.report["samples"]["unread"], done.run.metrics["accuracy"]) == (1, 1 / 3)
    assert "1 unread" in done.out
    for phrase in "1 of 3 replies", '"It is 7 or 8."', '"Answer: 42"':
        assert phrase in done.run.report["warnings"][0]
    assert [row["read"] for row in evals(f"show {done.run} --json").json["wrong"]] == ["8", None]
    assert "read     (unread)" in evals(f"show {done.run}").out
    table = csv.DictReader(io.StringIO(evals(f"export {done.run}").out))
    assert [(row["answer_read"], row["unread"]) for row in table] == [
        ("7", "False"),
        ("8", "False"),
        ("", "True"),
    ]


def test_a_few_unread_replies_get_no_warning(evals):
    report = graded(evals, "numeric", [("7", "7")] * 49 + [("7", "?")]).report
    assert (report["samples"]["unread"], report["warnings"]) == (1, [])


def test_the_cure_fits_the_cause(evals, server):
    server.respond = lambda request: reply("There are 7 rows of", "length")
    rows = [{"input": "?", "ideal": "7"}]
    assert "Most of them reached the token limit" in evals(evals.samples(rows, "numeric")).err
    (warning,) = graded(evals, "exact", [("B", "**Answer:** B")], EXTRACT).report["warnings"]
    assert "eval.args.unwrap=true" in warning
    check(evals, "exact", [("B", "**Answer:** B", 1)], f"{EXTRACT} eval.args.unwrap=true")


def test_compare_says_when_unread_replies_could_explain_the_difference(evals):
    def run(*replies):
        rows = [{"input": n, "ideal": "7", "completion": said} for n, said in enumerate(replies)]
        return evals(f"{evals.samples(rows, 'numeric')} model=recorded").run

    good = run("?", *["7"] * 39)
    reworded, worse = run(*["VII"] * 20, *["7"] * 20), run("?", "?", *["8"] * 18, *["7"] * 20)
    out = " ".join(evals(f"compare {good} {reworded}").out.split())
    assert "B is worse than A. But unread replies could explain that: 1 in A, and 20 in B." in out
    found = evals(f"compare {good} {worse} --json").json
    assert (found["verdict"], found["unread"]) == (
        "worse",
        {"a": 1, "b": 2, "could_explain": False},
    )
    evals(f"report {good} {reworded} -o page.html")
    assert "unread replies could explain" in (evals.path / "page.html").read_text("utf-8")


def test_near_misses_stay_wrong_and_name_the_settings_that_take_them(evals):
    replies = " Quito", "quito", "**Quito**", "```\nQuito\n```", "`QUITO`", " Quitos", "Lima"
    cases = [*(("Quito", said, 0) for said in replies), ("It is.", "It is", 0)]
    run = check(evals, "match", cases, "eval.args.strict=false")
    assert run.report["near_misses"] == {
        "eval.args.unwrap=true": 2,
        "eval.args.strict=true": 1,
        "eval.args.ignore_case=true": 1,
        "eval.args.ignore_final_stop=true": 1,
        "eval.args.ignore_case=true eval.args.unwrap=true": 1,
    }
    assert "Near misses: 2 would pass with eval.args.unwrap=true." in evals(f"show {run}").out
    taken = evals(f"rescore={run} {' '.join(run.report['near_misses'])}").run
    assert (taken.metrics["accuracy"], "near_misses" in taken.report) == (6 / 8, False)


def test_unwrap_leaves_the_marks_that_belong_to_an_answer(evals):
    cases = [("__init__", "__init__", 1), ("2*3*4", "`2*3*4`", 1), ("a_b_c", "_a_b_c_", 1)]
    check(evals, "exact", cases, "eval.args.unwrap=true")
    value = json.dumps({"text": "a **b** `c`"})
    cases = [(value, f"Here:\n```json\n{value}\n```\nDone.", 0, 1), (value, f"`{value}`", 0, 1)]
    for template in "json_match", "json_validator":
        assert check(evals, template, cases).report["near_misses"] == {"eval.args.unwrap=true": 2}
        check(evals, template, cases, "eval.args.unwrap=true", column=3)


def test_matches_that_disagree_are_counted_and_either_can_be_graded(evals):
    cases = [
        ("B", "Answer: B\n\nQ: And next?\nAnswer: C", 0, 1),
        ("B", "Answer: B Answer: B", 1, 1),
    ]
    report = check(evals, "match", cases, EXTRACT).report
    assert report["samples"]["matches_disagree"] == 1
    assert "eval.args.extract_match=first" in report["warnings"][0]
    check(evals, "match", cases, f"{EXTRACT} eval.args.extract_match=first", column=3)


@pytest.mark.slow
def test_a_slow_pattern_is_an_error_on_its_sample(evals):
    replies = "B</answer>", "a" * 300_000 + "\nB</answer>"
    rows = [{"input": "?", "ideal": "B", "completion": said} for said in replies]
    line = f"""{evals.samples(rows)} model=recorded "eval.args.extract='(.*)</answer>'" """
    done = evals(line, 1)
    assert list(done.run.outcomes.values()) == [{"accuracy": 1}, "slow_pattern"]
    assert "resume=" not in done.err
    mended = evals(f"""rescore={done.run} "eval.args.extract='(?m)^(.*)</answer>'" """).run
    assert mended.metrics["accuracy"] == 1
