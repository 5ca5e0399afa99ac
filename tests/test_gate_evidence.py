"""A gate passes only on what it saw."""

import csv
import json
import re
import shlex
import shutil
from pathlib import Path

import pytest

from evals import compare, run
from tests.support.gating import cases, failing
from tests.support.judging import liking
from tests.support.selection import quick_for

pytestmark = [pytest.mark.usefixtures("in_the_workspace"), pytest.mark.in_process]


def cure_in(said):
    return shlex.split(re.search(r"To pair every row.*?: evals (.*)", said)[1])


@pytest.mark.slow
def test_rows_whose_checks_were_edited_count_as_broken_if_b_fails_them(evals, gate):
    a = run(model=failing(), data=cases(100))
    edited = cases(3) + cases(97, 3, not_contains="secret")
    b = run(model=failing(range(3, 100)), data=edited)
    said = gate(a, b, code=3)
    assert "B's whole score is 0.030, over 100 samples." in said
    (mended,) = evals(cure_in(said)).runs
    found = compare(mended.folder, b)
    assert (found.verdict, found["paired"], found["worst_case"]) == ("worse", 100, None)
    gate(a, run(model=failing(), data=edited), code=0)


@pytest.mark.slow
def test_new_rows_fail_a_gate_only_if_b_fails_them(evals, gate, server):
    server.answer("ok")
    line = "model=m eval=checks eval.args.samples_jsonl="
    evals.write("a.jsonl", cases(60))
    evals.write("it's ${new}.jsonl", cases(100))
    a = evals(f"{line}a.jsonl").run
    server.respond = lambda request: failing(range(60, 100))(request.text)
    b = evals([*line.split()[:2], r'eval.args.samples_jsonl="it' + "'" + r's \${new}.jsonl"']).run
    said = gate(a, b, code=3)
    assert "B's whole score is 0.600" in said and "Do not decide yet" not in said
    assert compare(evals(cure_in(said)).run.folder, b.folder)["paired"] == 100
    gate(run(model=failing(), data=cases(60)), run(model=failing(), data=cases(100)), code=0)


@pytest.mark.parametrize("limited", [0, 1])
def test_a_smaller_max_samples_of_the_same_data_fails_nothing(gate, limited):
    limits = ["", ""]
    limits[limited] = "max_samples=20"
    gate(*(run(each, model=failing(range(50)), data=cases(100)) for each in limits), code=0)


def test_rows_that_an_unrelated_check_left_unscored_in_a(gate):
    rows = cases(3) + cases(97, 3, max_cost=1)
    a, b = (run(model=failing(wrong), data=rows) for wrong in ((), range(3, 100)))
    assert "B's whole score is 0.030" in gate(a, b, code=3)


def test_most_rows_deleted(gate):
    a, b = run(model=failing(), data=cases(100)), run(model=failing(), data=cases(10))
    assert "B has no passed for 90% of the samples" in gate(a, b, code=3)


def test_every_row_fails_in_both_runs(gate):
    a, b = (run(model=failing(range(30)), data=cases(30)) for _ in range(2))
    assert "no loss could show" in gate(a, b, code=3)


@pytest.mark.slow
def test_a_judge_with_four_verdicts_in_a_hundred(evals, server, gate, two_runs):
    a, b = two_runs(100)
    fair = liking("warm")
    server.respond = lambda r: fair(r) if re.search(r"poem [0-3]\b", str(r.body)) else "Hmm."
    few = evals(f"versus=[{a},{b}] judge=j", None).run
    gate(few, code=1 if few.report["status"] != "complete" else 3)
    server.respond = lambda r: fair(r) if re.search(r"poem \d*[0-2]\b", str(r.body)) else "Hmm."
    assert "too little evidence" in gate(evals(f"versus=[{a},{b}] judge=j").run, code=3)


@pytest.mark.slow
def test_one_label_does_not_overrule_a_hundred_losses(evals, server, gate, two_runs):
    a, b = two_runs(100)
    server.respond = liking("warm")
    lost = evals(f"versus=[{b},{a}] judge=j").run
    evals(f"label {lost} -n 40")
    with (evals.path / "labels.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))

    def for_b(count):
        labels = (f"{r['key']},{'second' if 'warm' in r['first'] else 'first'}\n" for r in rows)
        return evals.write("labels.csv", "key,better\n" + "".join(list(labels)[:count]))

    assert "takes 30 labels, and there are 1" in gate(lost, labels=for_b(1), code=3)
    gate(lost, labels=for_b(40), code=0)


def test_an_lm_eval_task_with_results_and_no_samples(evals, gate):
    logs = Path(__file__).parent / "fixtures/other-tools/lm-eval/large"
    a, b = (shutil.copytree(logs, evals.path / name) for name in "ab")
    for folder in a, b:
        next(folder.glob("samples_sums*")).unlink()
    assert "sums" in gate(a, b, code=1)


def test_a_named_check_that_falls_on_rows_that_failed_already(evals, gate):
    rows = cases(100, checks=[{"not_contains": "secret", "name": "no-leak"}])
    a = run(model=failing(range(30)), data=rows)
    b = run(model=lambda text: "secret" if int(text) < 30 else "ok", data=rows)
    said = gate(a, b, code=3)
    assert said.startswith("B is worse than A on 1 check.") and "checks/no-leak" in said
    found = compare(a, b)
    assert (found.verdict, found["difference"]) == ("worse", 0)
    assert found["checks"]["checks/no-leak"]["difference"] == pytest.approx(-0.3)


@pytest.mark.slow
@pytest.mark.parametrize("size", [5, 20])
def test_a_group_that_collapses_counts_without_by(gate, size):
    rows = [row | {"topic": f"t{n // size}"} for n, row in enumerate(cases(200))]
    a = run("eval.args.group_by=topic", model=failing(range(100, 160)), data=rows)
    b = run("eval.args.group_by=topic", model=failing(range(size)), data=rows)
    said = gate(a, b, code=3)
    assert said.startswith("B is worse than A on 1 group, though better overall.")
    assert "Gate failed: topic=t0" in said


@pytest.mark.slow
@pytest.mark.parametrize("count", quick_for([5, 100], [5]))
def test_five_rows_that_go_from_ten_of_ten_to_none(gate, count):
    a, b = (run("repeats=10", model=failing(wrong), data=cases(count)) for wrong in ((), range(5)))
    assert "B is worse on these rows" in gate(a, b, code=3)
    gate(b, a, code=0)


def test_five_clusters_that_collapse(gate):
    rows = [row | {"text": n // 4} for n, row in enumerate(cases(120))]
    a, b = (run("eval.args.cluster_by=text", model=failing(w), data=rows) for w in ((), range(20)))
    assert "B is worse on these rows" in gate(a, b, code=3)


def test_an_undecided_pass_says_what_it_could_have_missed(evals, gate):
    a, b = (run(model=failing(wrong), data=cases(40)) for wrong in ([0], [1, 2, 3]))
    found = compare(a, b, markdown="c.md", junit="c.xml")
    missed = f"could have missed a loss of up to {-found['interval'][0]:.3f} in passed"
    assert missed in gate(a, b, code=0) and missed in found["suite"]["gate"]["caveat"]
    assert all("could have missed" in (evals.path / f).read_text() for f in ("c.md", "c.xml"))
    with pytest.warns(UserWarning) as caught:
        found.check()
    assert any(missed in str(each.message) for each in caught)


@pytest.mark.slow
def test_a_race_goes_on_until_each_group_could_show_a_collapse(gate):
    rows = cases(20, topic="rare") + cases(980, 20, topic="common")
    a = run("eval.args.group_by=topic", model=failing(range(500, 1000)), data=rows)
    b = run(f"rerun={a.folder} until=settled", model=failing(range(20)))
    assert b["verdict"] != "better" and b["comparison"]["worse_on"] == ["topic=rare"]
    assert "Gate failed: topic=rare" in gate(a, b, code=3)
    with pytest.raises(AssertionError, match="topic=rare"):
        b.check()
    good = run(f"rerun={a.folder} until=settled", model=failing())
    assert good["verdict"] == "better" and 4 <= good["groups"]["rare"]["n"]["passed"] < 20
    gate(a, good, code=0)


@pytest.mark.parametrize("column", ["must_pass", "Must-Pass", "mustPass", "Must pass?"])
def test_a_row_that_must_pass_is_asked_whatever_max_samples_says(evals, gate, app, column):
    rows = [row | {"returns": "ok"} for row in cases(50)]
    line = f"{app(rows)} max_samples=3 min_score=0.5"
    asked = {json.dumps(each["id"]) for each in evals(line).run.data("sample_outcome")}
    spare = next(row for row in rows if json.dumps(row["id"]) not in asked)
    spare |= {column: "yes", "returns": "no"}
    app(rows)
    for more in "", "shards=2":
        report = evals(f"{line} {more}", 3).run.report
        assert (report["metrics"]["passed"], report["samples"]["scored"]) == (1, 3)
        assert [row["id"] for row in report["must_pass"]["failed"]] == [spare["id"]]
    with pytest.raises(AssertionError, match="must_pass row"):
        run("max_samples=3", model=lambda text, row: row["returns"], data=rows).check()


def test_a_row_that_must_pass_cannot_be_deleted_or_quietly_unmarked(gate):
    a = run(model=failing(), data=cases(1, must_pass=True) + cases(39, 1))
    assert "r0" in gate(a, run(model=failing(), data=cases(39, 1)), code=3)
    assert "r0" in gate(a, run(model=failing([0]), data=cases(40)), code=3)
    gate(a, run(model=failing(), data=cases(40)), code=0)


def test_without_min_score_every_row_must_pass():
    run(model=failing(), data=cases(5)).check()
    run("min_score=0.8", model=failing([0]), data=cases(5)).check()
    for wrong in [0], range(5):
        with pytest.raises(AssertionError, match="every row must pass"):
            run(model=failing(wrong), data=cases(5)).check()
    with pytest.raises(AssertionError, match="every row must pass"):
        run(model=failing(), data=cases(4) + cases(1, 4, max_cost=1)).check()
    with pytest.raises(AssertionError, match="every row must pass"):
        run("eval=match", model=failing(), data=[{"input": "1", "ideal": "yes"}]).check()


def test_a_check_that_only_b_could_fail(gate):
    rows = cases(30, tools_not_called="wipe") + cases(70, 30)

    def wiping(text):
        return {"text": failing(range(30))(text), "tool_calls": ["wipe"]}

    a, b = run(model=failing(range(30)), data=rows), run(model=wiping, data=rows)
    assert "Gate failed: checks/tools_not_called" in gate(a, b, code=3)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["strict", "no-worse"])
def test_new_rows_that_pass_and_a_limit_fail_no_stricter_gate(gate, kind):
    a = run(model=failing(), data=cases(200))
    more, fewer = run(model=failing(), data=cases(300)), "max_samples=100"
    for b in more, run(fewer, model=failing(), data=cases(200)):
        gate(a, b, gate=kind, margin="5%", code=0)


def test_rows_that_count_as_broken_are_failures_in_junit(evals):
    a, b = run(model=failing(), data=cases(60)), run(model=failing(range(60, 100)), data=cases(100))
    said = evals(["compare", a.folder, b.folder, "--gate", "--junit", "c.xml"], 3).out
    assert "with what is missing counted against B, B is worse" in said.splitlines()[0]
    assert (evals.path / "c.xml").read_text().count("It counts as broken") == 40


def test_a_long_question_that_was_edited_needs_a_rerun(evals):
    def rows(end):
        return cases(5) + cases(1, 5, input="5" + " " * 400 + end)

    a, b = (run(model=lambda text: "ok", data=rows(end)) for end in "xy")
    assert "evals rerun=" in compare(a, b)["how_to_pair"]


@pytest.mark.slow
def test_a_race_waits_for_rows_of_a_group_that_a_gets_right():
    rows = cases(20, topic="rare") + cases(980, 20, topic="common")
    a = run("eval.args.group_by=topic", model=failing(range(500, 1000)), data=rows)
    first = run(f"rerun={a.folder} until=settled", model=failing()).rows()
    early = {int(row["input"]) for row in first if row["group"] == "rare"}
    a = run("eval.args.group_by=topic", model=failing({*early, *range(500, 1000)}), data=rows)
    assert run(f"rerun={a.folder} until=settled", model=failing(range(20)))["verdict"] == "worse"
