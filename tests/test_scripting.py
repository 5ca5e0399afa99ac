"""`evals.run` and `evals.compare`, in this process."""

import asyncio
import copy
import functools
import json
import pickle
import re
import shutil

import pytest
import yaml

from evals import InputError, compare, run

ROWS = [{"id": f"T-{n}", "input": f"q{n}", "contains": f"Q{n}"} for n in range(8)]


pytestmark = pytest.mark.usefixtures("in_the_workspace")


def shouts(text):
    return text.upper()


def shouts_twice(text):
    return text.upper() if text < "q2" else "<b>$no$</b>\x1b[2J"


def test_the_result_is_still_the_report():
    rows = [{"input": "a", "ideal": "A"}, {"input": "b", "ideal": "c"}]
    result = run("eval=match min_score=0.5", model=shouts, data=rows)
    report = json.loads((result.folder / "report.json").read_bytes())
    assert isinstance(result, dict) and result == report and result.check() is None
    assert json.loads(json.dumps(result)) == yaml.safe_load(yaml.safe_dump(result)) == report
    assert pickle.loads(pickle.dumps(result)).rows() == copy.deepcopy(result).rows()
    assert [(row["reply"], row["accuracy"]) for row in result.rows()] == [("A", 1), ("B", 0)]
    assert report["model"] == "python/tests.test_scripting:shouts"


def test_check_lists_the_failed_rows():
    with pytest.raises(AssertionError) as failure:
        run("min_score=0.5", model=shouts_twice, data=ROWS).check()
    message = str(failure.value)
    assert message.startswith("passed is 0.25, below min_score=0.5.")
    assert re.findall(r"(?m)^T-(\d)", message) == list("234567")
    assert 'contains: The reply lacks "Q7".' in message and "\x1b" not in message
    with pytest.raises(AssertionError, match=r"(?s)incomplete.*T-0.*ZeroDivisionError"):
        run(model=lambda text: shouts(text) if text != "q0" else 1 / 0, data=ROWS).check()


def test_compare_gives_a_verdict_and_fails_a_test(evals):
    before, after = run(model=shouts, data=ROWS), run(model=shouts_twice, data=ROWS)
    worse = compare(before, after.folder, markdown="c.md")
    assert worse == evals(["compare", before.folder, after.folder, "--json"]).json
    assert worse.verdict == "worse" and "T-7" in (evals.path / "c.md").read_text()
    with pytest.raises(AssertionError, match=r'(?s)B is worse.*T-7.*lacks "Q7"'):
        worse.check()
    assert compare(before["run_id"], after, better="lower").verdict == "better"
    assert compare(before, before, margin="50%", metric="checks/contains").verdict == "equivalent"
    compare(before, before).check()
    with pytest.raises(AssertionError, match="undecided"):
        compare(before, before, gate="strict").check()
    with pytest.raises(InputError, match="margin"):
        compare(before, after, margin=-1)
    for result in after, worse:
        assert "T-2" in repr(result) and "{" not in str(result)
        assert "<table" in result._repr_html_() and "&lt;b&gt;$no$" in result._repr_html_()


def test_it_works_inside_an_event_loop():
    async def answer(text):
        await asyncio.sleep(0)
        return text.upper()

    async def cell():
        return run(model=answer, data=ROWS)

    assert asyncio.run(cell())["metrics"]["passed"] == 1


@pytest.mark.slow
def test_the_rows_are_saved_with_the_run(evals):
    result = run(model=lambda text: text.upper(), data=iter(ROWS))
    shutil.move(result.folder, "baseline")
    again = evals("rescore=baseline 'eval.args.checks=[{not_contains:Q1}]'").run
    shutil.rmtree("baseline")
    assert evals(f"rescore={again}").run.metrics["passed"] == 7 / 8
    evals.refuses(f"rerun={again}", "<lambda> was passed from Python")
    with pytest.raises(InputError, match="<lambda> was passed from Python"):
        run(f"rerun={again.folder}", checks=[lambda reply: True])
    assert run(f"rerun={again.folder}", model=shouts)["metrics"]["passed"] == 7 / 8


@pytest.mark.slow
def test_a_closure_is_resumed_sharded_and_swept():
    asked = []

    def flaky(text):
        asked.append(text)
        return text.upper() if asked.count("q3") != 1 or text != "q3" else None

    first = run("model.timeout=50 shards=2", model=flaky, data=ROWS)
    with pytest.raises(InputError, match="not the run's rows"):
        run(f"resume={first.folder}", model=flaky, data=ROWS[1:])
    with pytest.raises(InputError, match=r"cannot change model\.name"):
        run(f"resume={first.folder}", model=shouts)
    second = run(f"resume={first.folder}", model=flaky, data=ROWS)
    assert (first["status"], second["metrics"]["passed"], len(asked)) == ("incomplete", 1, 9)
    jobs = run("-m model.args.by=1,2", model=lambda text, by: (text.upper(), "")[by - 1], data=ROWS)
    assert [job["metrics"]["passed"] for job in jobs] == [1, 0]
    with pytest.raises(InputError, match="cannot import <flaky>"):
        run("shards=2 hydra/launcher=joblib", model=flaky, data=ROWS)


def test_two_lambdas_share_no_cached_reply():
    line = "cache=true model.version=1 cache_path=cache.sqlite"
    results = [run(line, model=model, data=ROWS) for model in (lambda q: q.upper(), lambda q: q)]
    assert [result["metrics"]["passed"] for result in results] == [1, 0]


def test_checks_may_be_functions_and_hold_any_text():
    text = 'it\'s \\${oc.env:HOME} ${x} \\\\ "a", [b]: 3.10 é\n\\'

    def is_long(reply, least):
        return len(reply) > least

    checks = [
        {"equals": text},
        {"regex": re.compile("IT'S", re.IGNORECASE)},
        functools.partial(is_long, least=3),
        {"python": lambda reply: False, "name": "never"},
        lambda reply: True,
    ]
    result = run(
        model=lambda asked: {"text": text, "least": 999}, data=[{"input": "q"}], checks=checks
    )
    passed = {name for name, value in result["metrics"].items() if value}
    assert passed == {f"checks/{name}" for name in ("equals", "regex", "is_long", "lambda_2")}
    assert result["metrics"]["checks/never"] == 0


@pytest.mark.parametrize(
    ("overrides", "data", "message"),
    [
        ("", [{"input": "a", "checks": [len]}], r"<data>, row 1: .*evals\.run\(checks="),
        ("", [ROWS[0], {"input": "a", "checks": [{"has": "a"}]}], "<data>, row 2: unknown check"),
        ("", [{"input": "a", "not_contains": re.compile("a")}], "takes no pattern"),
        ("", ["a"], "a row is a dict"),
        ("", {"input": ["a"]}, "a list of dicts"),
        ("", [], "it has no samples"),
        ("model=dummy", ROWS, "model is given twice"),
    ],
)
def test_bad_input_is_refused(evals, overrides, data, message):
    with pytest.raises(InputError, match=message):
        run(overrides, model=shouts, data=data)
    assert not evals.outputs()


def test_a_dataframe_is_a_sheet():
    import pandas

    columns = {"input": ["5", "b", "c"], "equals": [5, None, None], "contains": [None, "B", "x"]}
    frame = pandas.DataFrame(columns, index=pandas.Index(["a", "b", "c"], name="id"))
    rows = run(model=shouts, data=frame).rows()
    assert run(model=shouts, data=frame.to_dict("records"))["metrics"]["checks/equals"] == 1
    assert [(row["id"], row["passed"], row["checks/equals"]) for row in rows] == [
        ("a", 1, 1),
        ("b", 1, None),
        ("c", 0, None),
    ]


def gate_warning(rows, old, new):
    results = (run("eval.args.group_by=topic", model=model, data=rows) for model in (old, new))
    with pytest.warns(UserWarning, match="The gate passes, but") as caught:
        compare(*results, by="topic").check()
    return str(caught[-1].message)


def test_a_gate_that_passes_names_the_group_that_fell():
    rows = [row | {"topic": "ab"[n < 5]} for n, row in enumerate(ROWS)]
    said = gate_warning(rows, shouts, lambda text: shouts(text) * (text > "q1") + ".")
    assert "2 rows broke and 0 were fixed" in said and "--confirm" in said
    assert "topic=b may be worse: passed went from 1.000 to 0.600 on its 5 samples" in said


def test_a_gate_that_passes_says_what_the_runs_warned_of():
    said = gate_warning([row | {"topic": "a", "expected": "x"} for row in ROWS], shouts, shouts)
    assert said.count("no check reads 'expected'") == 1


def test_bad_input_shows_pytest_only_the_callers_line():
    with pytest.raises(InputError, match="the row has no check") as caught:
        run(model=shouts, data=[{"input": "a"}])
    assert [entry.name for entry in caught.traceback.filter(caught)] == [caught.traceback[0].name]
