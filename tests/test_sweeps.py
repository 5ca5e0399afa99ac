"""Sweeps and eval sets."""

import pytest

from tests.support.server import echo, failure
from tests.test_registries import entry, registry

pytestmark = pytest.mark.in_process


def test_a_sweep_gives_a_run_for_each_and_one_table_with_verdicts(evals, server):
    server.respond = lambda r: "no" if r.body["model"] == "bad" else echo(r)
    done = evals(f"{evals.samples(10)} -m model=a,bad,c concurrency=1")
    assert [run.report["model"] for run in done.runs] == ["a", "bad", "c"]
    rows = done.out.splitlines()[1:4]
    assert [row.split()[:2] for row in rows] == [
        ["model=a", "1.000"],
        ["model=bad", "0.000"],
        ["model=c", "1.000"],
    ]
    for row, verdict in zip(rows, ["baseline", "worse (-1.000)", "undecided"], strict=True):
        assert verdict in row
    assert server.connections == 1


def test_a_failed_job_is_shown_at_once_and_stops_no_other(evals, server):
    server.respond = lambda r: failure(404) if r.body["model"] == "gone" else echo(r)
    done = evals(f"-m {evals.samples(2)} model=a,gone,anthropic/x,c", code=1)
    statuses = {run.report["model"]: run.report["status"] for run in done.runs}
    assert statuses == {"a": "complete", "gone": "incomplete", "c": "complete"}
    for problem in "has no model gone", "ANTHROPIC_API_KEY":
        assert done.err.index(problem) < done.err.index("on c in")
    assert "incomplete" in done.out
    assert "failed" in done.out


def test_fail_fast_starts_no_job_after_a_failed_one(evals, server):
    server.answer(failure(404))
    assert len(evals(f"-m {evals.samples(1)} model=a,b fail_fast=true", code=1).runs) == 1


def test_a_typo_in_a_sweep_is_refused_before_any_job_runs(evals):
    evals.refuses("-m model=a eval=test-match,test-mtach", "Unknown eval 'test-mtach'")
    evals.refuses("-m model=a,b eval.args.typo=1", "eval.args.typo")
    evals.refuses("-m model=a 'eval=glob(nothing*)'", "matches")


def test_a_glob_runs_an_alias_and_its_target_once(evals):
    done = evals("-m 'eval=glob(test-includes*)'")
    names = sorted(run.report["eval"] for run in done.runs)
    assert names == ["test-includes-ignore-case.dev.v1", "test-includes.dev.v1"]


def test_prompts_can_be_swept_as_text_or_files(evals, server):
    evals.write("terse.txt", "Be terse.")
    evals(["-m", *evals.samples(1).split(), "eval.args.system_prompt='Hi, you',terse.txt"])
    assert [r.messages[0]["content"] for r in server.requests] == ["Hi, you", "Be terse."]


@pytest.mark.slow
def test_an_eval_set_combines_with_a_sweep_over_models(evals):
    done = evals("-m model=a,b eval_set=test-basic max_samples=1")
    assert len({(run.report["eval"], run.report["model"]) for run in done.runs}) == 8
    assert done.out.count("baseline") == 4


@pytest.mark.slow
def test_test_all_holds_every_bundled_eval(evals):
    bundled = {item["name"] for item in evals("list 'test-*.v*' --json").json}
    assert {run.report["eval"] for run in evals("eval_set=test-all").runs} == bundled


def test_a_sets_patterns_run_each_eval_once_and_a_stray_one_is_reported(evals):
    entries = {"a": "a.dev.v1", "a.dev.v1": entry(), "ab.dev.v1": entry(), "b.dev.v1": entry()}
    registry(evals, "reg", entries)
    evals.write("reg/eval_sets/sets.yaml", {"mine": {"evals": ["a*", "a", "b.de?.v1"]}})
    done = evals("eval_set=mine registry=[reg]", code=1)
    assert [run.report["eval"] for run in done.runs] == ["a.dev.v1", "ab.dev.v1"]
    assert "no eval matches 'b.de?.v1'" in done.err


def test_a_sets_member_goes_by_its_own_name_where_another_registry_hides_it(evals):
    registry(evals, "one", {"a.dev.v1": entry()})
    registry(evals, "two", {"a.dev.v1": {"class": "absent:Eval"}, "b.dev.v1": entry()})
    evals.write("two/eval_sets/sets.yaml", {"mine": {"evals": ["a.dev.v1", "b.dev.v1"]}})
    for order in "one,two", "two,one":
        assert "eval=a.dev.v1: " in evals(f"eval_set=mine registry=[{order}]", code=1).err
        (listed,) = evals(f"list mine registry=[{order}] --json").json
        assert listed["needs"] == "a.dev.v1: Needs the module absent."


def test_a_space_after_a_comma_is_named(evals):
    evals.refuses("-m eval=test-match model=a, b", "no space after its commas")


def test_a_mistyped_file_is_not_left_to_a_resume(evals):
    evals.write("a.txt", "Be brief.")
    done = evals(f"-m {evals.samples(2)} eval.args.system_prompt=a.txt,b.txt", code=None)
    assert "correct it and start a new sweep" in done.err
    (sweep,) = (evals.path / "outputs/sweeps").iterdir()
    evals.refuses("compare outputs/sweeps/ID", f"The latest is outputs/sweeps/{sweep.name}.")


def test_a_colon_in_a_swept_value_is_shown_as_typed(evals):
    done = evals(f"-m {evals.samples(1)} model=m:1b,m:8b")
    assert "model=m:8b" in done.out and "\\" not in evals(f"compare {done.sweep}").out
