import json
import shutil
from xml.etree import ElementTree

import pytest

from tests.support.answers import rows

pytestmark = pytest.mark.in_process


def test_better_and_worse_with_the_samples_behind_it(evals, run):
    a, b = run(wrong=range(15)), run(wrong=range(15, 20), more="model=n", served="other")
    found = evals(f"compare {a} {b} --json").json
    assert (found["verdict"], found["metric"], found["paired"]) == ("better", "accuracy", 40)
    assert (found["difference"], found["p_value"]) == pytest.approx((0.25, 0.041389), abs=1e-6)
    assert 0 < found["interval"][0] < 0.25 < found["interval"][1]
    assert [row["input"] for row in found["broken"]] == [f"q{n}" for n in range(15, 20)]
    assert {(row["reply_a"], row["reply_b"]) for row in found["fixed"]} == {("no", "yes")}
    assert found["changes"] == {"model.name": ["m", "n"], "served model": ["served", "other"]}
    text = evals(f"compare {b} {a}").out
    assert text.startswith("B is worse than A.")
    assert "5 fixed, 15 broken" in text
    assert max(map(len, text.splitlines())) <= 80


@pytest.mark.slow
def test_identical_answers_prove_little_until_there_are_many(evals, run):
    few = run(20)
    found = evals(f"compare {few} {few} --json").json
    assert found["verdict"] == "undecided"
    assert found["interval"] == pytest.approx([-0.161125, 0.161125], abs=1e-6)
    assert evals(f"compare {few} {few} --margin 0.2 --json").json["verdict"] == "equivalent"
    enough = run(found["samples_needed"])
    assert evals(f"compare {enough} {enough} --json").json["verdict"] == "equivalent"


def test_lower_can_be_better(evals, run):
    more = "eval.metrics=[accuracy] eval.higher_is_better=false"
    found = evals(f"compare {run(more=more)} {run(wrong=range(9), more=more)} --json").json
    assert (found["verdict"], len(found["fixed"])) == ("better", 9)


def test_reordered_rows_and_an_edited_system_message_still_pair(evals, run):
    def with_system(text):
        chats = [
            [{"role": "system", "content": text}, {"role": "user", "content": f"q{n}"}]
            for n in range(10)
        ]
        return [{"input": chat, "ideal": "yes"} for chat in chats]

    a, b = run(with_system("Old."), wrong=[2]), run(with_system("New.")[::-1], wrong=[3])
    found = evals(f"compare {a} {b} --json").json
    assert found["paired"] == 10
    assert [row["input"] for row in found["fixed"] + found["broken"]] == ["q2", "q3"]
    assert "data" in found["changes"]


def test_what_cannot_be_paired_is_counted_and_left_out(evals, run):
    before = [row | {"id": row["input"]} for row in rows(10)]
    after = [*before[2:9], before[9] | {"ideal": "y"}, {"id": "new", "input": "q99", "ideal": "y"}]
    a, b = run(before), run(after, failing=[5], code=1)
    found = evals(f"compare {a} {b} --json").json
    left_out = {why: count for why, count in found["left_out"].items() if count}
    assert left_out == {"added": 1, "removed": 2, "edited": 1, "errored": 1}
    assert (found["paired"], found["broken"]) == (6, [])


def test_identical_rows_pair_by_occurrence(evals, run):
    found = evals(f"compare {run(rows(1) * 3)} {run(rows(1) * 5)} --json").json
    assert (found["paired"], found["left_out"]["added"]) == (3, 2)


def test_runs_with_nothing_in_common_are_refused(evals, run):
    a, b = run(rows(9)[:3]), run(rows(9)[5:])
    evals.refuses(f"compare {a} {b}", "no scored sample in common")
    evals.refuses(f"compare {a} {a} --metric acuracy", "accuracy")
    evals.refuses(f"compare {a}", "two runs")
    evals.refuses(f"compare {a} nothing", "evals list runs")
    evals.refuses(f"compare {a} 2", "Type more of the id")


@pytest.mark.slow
def test_clusters_count_as_one_each(evals, run):
    data = [row | {"story": n // 10} for n, row in enumerate(rows(40))]
    for more, verdict in ("", "worse"), ("eval.args.cluster_by=story", "undecided"):
        a, b = run(data, more=more), run(data, wrong=range(10), more=more)
        assert evals(f"compare {a} {b} --json").json["verdict"] == verdict


@pytest.mark.slow
def test_several_comparisons_are_corrected(evals, run):
    ids = [made.folder.name[:-2] for made in (run(), run(wrong=range(6)), run())]
    assert evals(["compare", *ids[:2], "--json"]).json["verdict"] == "worse"
    first, _ = evals(["compare", *ids, "--json"]).json
    assert (first["verdict"], first["p_value"]) == ("undecided", pytest.approx(0.0625))


def test_a_sweep_compares_each_job_with_the_first_of_its_eval(evals, server):
    server.respond = lambda request: "yes" if request.body["model"] == "good" else "no"
    done = evals(f"-m {evals.samples(rows(8)).replace('model=m', 'model=bad,good')}")
    assert "better" in done.out
    assert evals(f"compare {done.sweep} --json").json["verdict"] == "better"


@pytest.mark.parametrize(
    ("wrong", "plain", "strict"), [(range(9), 3, 3), (range(2), 0, 3), ((), 0, 0)]
)
def test_the_gate(evals, run, wrong, plain, strict):
    runs = f"{run()} {run(wrong=wrong)} --margin 0.1"
    evals(f"compare {runs}", 0)
    evals(f"compare --gate {runs}", plain)
    evals(f"compare {runs} --gate strict", strict)


def test_a_strict_gate_fails_on_many_unpaired_samples(evals, run):
    runs = f"{run(40)} {run(30)} --margin 0.2 --gate strict"
    assert "25% of the samples could not be paired" in evals(f"compare {runs}", 3).err
    evals(f"compare {runs} --max-unpaired 0.3")


def test_failing_on_the_hard_questions_passes_no_gate(evals, run):
    a = run()
    assert "incomplete" in evals(f"compare --gate {a} {run(failing=range(8), code=1)}", 1).err
    tolerated = run(failing=range(8), more="tolerate_errors=0.5")
    assert "Worst case" in evals(f"compare --gate {a} {tolerated}", 3).out


def test_min_score(run):
    run(10, wrong=[0], more="min_score=0.9")
    assert run(10, wrong=[0, 1], more="min_score=0.9", code=3).report["status"] == "complete"
    run(10, failing=[0, 1], more="min_score=0.9 tolerate_errors=0.5", code=3)


HOSTILE = "<img src=x> @team | `a` \x1b[31m\x00 ]]>\n# title"


def test_replies_stay_text_in_every_format(evals, server, run):
    a = run(8)
    server.answer(HOSTILE)
    b = evals(evals.samples(rows(8))).run
    done = evals(f"compare {a} {b} --gate --markdown pr/a.md --junit a.xml", 3)
    markdown = (evals.path / "pr/a.md").read_text("utf-8")
    assert "`` <img src=x> @team \\| `a` " in markdown
    assert "Gate failed" in markdown and "\n# title" not in markdown
    suite = ElementTree.parse(evals.path / "a.xml").find("testsuite")
    assert (suite.get("tests"), suite.get("failures")) == ("1", "1")
    assert "<img src=x>" in suite.find("testcase/failure").text
    for text in done.out, markdown, evals(f"show {b}").out:
        assert "\x1b" not in text and "\x00" not in text


def old_log(evals, name, rights, *, reported=True):
    """As openai/evals writes one: its report line can come before the last events."""
    spec = {"completion_fns": [name], "eval_name": "old.dev.v0", "run_id": name, "run_config": {}}
    events = [
        {"run_id": name, "event_id": 0, "sample_id": f"old.dev.{n}", "type": type, "data": data}
        for n, right in enumerate(rights)
        for type, data in (
            ("sampling", {"prompt": f"q{n}", "sampled": [str(right)]}),
            ("match", {"correct": bool(right), "expected": "1", "sampled": str(right)}),
        )
    ]
    report = {"final_report": {"accuracy": sum(rights) / len(rights), "boostrap_std": 0.1}}
    evals.write(f"{name}.jsonl", [{"spec": spec}, *events[:2], *[report] * reported, *events[2:]])
    return f"{name}.jsonl"


def test_logs_of_openai_evals_open(evals, run):
    a, b = old_log(evals, "a", [0] * 7 + [1]), old_log(evals, "b", [1] * 8, reported=False)
    shown = evals(f"show {a} --json").json
    assert shown["metrics"] == {"accuracy": 0.125, "bootstrap_std": 0.1}
    assert (len(shown["wrong"]), shown["wrong"][0]["input"]) == (7, "q0")
    found = evals(f"compare {a} {b} --json").json
    assert (found["verdict"], found["b"]["status"]) == ("better", "incomplete")
    ours = run(8, more="eval.name=old.dev.v1")
    assert evals(f"compare {a} {ours} --json").json["paired"] == 8


def test_show_lists_errors_then_wrong_answers(evals, run):
    made = run(6, wrong=[1], failing=[4], code=1)
    done = evals(f"show {made}")
    assert done.out.index("match.dev.4") < done.out.index("match.dev.1")
    assert "match.dev.0" not in done.out and "resume=" in done.err


def test_the_report_can_be_rebuilt_from_the_log(evals, run):
    made = run(6, wrong=[1], failing=[4], more="repeats=2 tolerate_errors=0.5")
    saved = made.report
    (made.folder / "report.json").unlink()
    rebuilt = evals(f"show {made} --json").json
    assert {key: rebuilt[key] for key in saved} == saved


def test_list_runs_survives_a_damaged_one(evals, run):
    a, b = run(2), run(2, wrong=[0], more="model=other")
    shutil.copytree(a.folder, a.folder.with_name("broken")).joinpath("events.jsonl").write_text("x")
    done = evals("list runs --json")
    assert [(row["model"], row["score"]) for row in done.json] == [("m", 1), ("other", 0.5)]
    assert "broken" in done.err
    assert b.folder.name in evals("list runs other").out


def test_a_later_format_is_refused_rather_than_misread(evals, run):
    made = run(2)
    (made.folder / "report.json").write_text(json.dumps(made.report | {"format": 2}))
    evals.refuses(f"show {made}", "format 2", "Upgrade")
