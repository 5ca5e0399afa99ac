"""`evals report --history`."""

import random

import pytest

from evals.analysis.comparing.history import LeftOut
from evals.analysis.formats import history as words
from evals.analysis.page.history import render_history
from tests.support.past import Past

EVEN = range(0, 60, 2)


@pytest.fixture
def past(tmp_path):
    return Past(tmp_path / "runs")


def falls(history):
    return [(fall.since.commit, at.commit) for each in history.trends for at, fall in each.falls]


def commits(trend):
    return [point.commit for point in trend.points]


def rows(records):
    return [record.key.row for record in records]


def test_a_fall_is_marked_once_and_a_rise_never(past):
    for number, failed in enumerate([(), (), EVEN, EVEN, EVEN, (), (), EVEN]):
        past.run(failed, f"c{number}")
    (trend,) = (history := past.history()).trends
    assert falls(history) == [("c1", "c2"), ("c6", "c7")]
    said = words.on_fall(*trend.falls[0])
    assert said.startswith("passed got worse from c1 to c2: 1.000 -> 0.500, with 30 broken and 0")
    assert not trend.flaky


def test_an_old_commit_that_is_run_later_is_no_fall(past):
    past.run((), "new", origin={"committed_at": "2026-12-02"})
    past.run(EVEN, "old", origin={"committed_at": "2026-12-01"})
    (trend,) = past.history().trends
    assert (commits(trend), trend.falls) == (["old", "new"], [])


def test_a_slow_slide_is_marked(past):
    order = random.Random(0).sample(range(60), 60)
    for number in range(11):
        past.run(order[: 4 * number], f"c{number}")
    assert falls(history := past.history()) == [("c0", "c3"), ("c3", "c6"), ("c6", "c9")]
    assert not history.trends[0].flaky


def test_a_group_that_falls_is_marked_though_the_total_rises(past):
    past.run(range(12, 36), "c0")
    past.run(range(12), "c1")
    ((_, fall),) = past.history().trends[0].falls
    assert [(loss.group, loss.means) for loss in fall.losses] == [("topic=t0", (1, 0))]


def test_a_loss_that_one_comparison_would_show_is_chance_among_many(past):
    past.run((), "c0")
    past.run(range(0, 60, 9), "c1")
    assert falls(past.history()) == [("c0", "c1")]
    generator = random.Random(0)
    for number in range(2, 8):
        past.run(generator.sample(range(60), 7), f"c{number}")
    assert not falls(past.history())


def test_models_prompts_side_by_side_and_gradings_have_their_own_lines(past):
    for number in range(2):
        for file, failed in ("old", ()), ("new", EVEN):
            prompt = {"system_prompt": f"{file} {number}"}
            past.run(failed, f"c{number}", command=f"evals system_prompt={file}", args=prompt)
        past.run(EVEN, f"c{number}", model="small")
    past.run(range(60), "c2", model="small", command="evals unwrap=true", args={"unwrap": True})
    assert not falls(history := past.history())
    assert {trend.system: commits(trend) for trend in history.trends} == {
        "m system_prompt=old": ["c0", "c1"],
        "m system_prompt=new": ["c0", "c1"],
        "small": ["c0", "c1"],
        "small unwrap=true": ["c2"],
    }


@pytest.mark.parametrize(
    "first, second, command", [(None, None, "evals label=2"), ("c0", "c1", "evals prompt=B")]
)
def test_an_edited_prompt_carries_on_its_line(past, first, second, command):
    past.run((), first, args={"system_prompt": "A"})
    past.run(EVEN, second, args={"system_prompt": "B"}, command=command)
    (trend,) = past.history().trends
    assert words.on_fall(*trend.falls[0]).endswith("Changed: eval.args.system_prompt.")


def test_other_rows_under_one_name_are_another_eval(past):
    for commit in "c0", "c1":
        past.run((), commit)
        past.run(range(60, 120), commit, rows=range(60, 120))
    assert [commits(trend) for trend in past.history().trends] == [["c0", "c1"]] * 2


def test_what_is_left_out_is_counted_and_marks_nothing(past):
    past.run((), "c0")
    past.run(EVEN, "c1", is_complete=False)
    past.run(EVEN, "c1", origin={"draw": {"round": 1}})
    past.run(EVEN, "c0", origin={"rescore_of": "elsewhere"})
    past.run(EVEN, "c1", origin={"race": {"family": 1}}, spec={"batch_ends": [60], "planned": 99})
    past.run(range(20), "c2", wording=dict.fromkeys(range(20), ", reworded"))
    assert not falls(history := past.history())
    assert history.left_out.keys() == {
        LeftOut.INCOMPLETE,
        LeftOut.DRAW,
        LeftOut.RESCORE,
        LeftOut.EARLY_STOP,
    }
    assert words.coverage(history).startswith("From 2 runs. Left out: 1 incomplete, 1 asked")
    assert "not compared: 20 at c2." in next(words.on_gaps(history.trends[0]))


def gate(past, ref, of_ref, commit, failed):
    b = past.run(failed, commit)
    past.run(of_ref, ref, origin={"ref": {"name": "main", "for_run": b.name}})


@pytest.mark.parametrize("of_main, own, marks", [(EVEN, (), []), ((), EVEN, [("main", "w0")])])
def test_gates_make_no_zigzag(past, of_main, own, marks):
    for number in range(3):
        gate(past, "main", of_main, f"w{number}", own)
    gate(past, "older", of_main, "w2+", own)
    (trend,) = (history := past.history()).trends
    assert commits(trend) == ["main", "w0", "w1", "w2", "older", "w2+"]
    assert len(trend.points[0].runs) == 3
    assert (falls(history), trend.flaky) == (marks, [])


def test_a_fall_within_one_commit_is_marked(past):
    for failed in (), (), EVEN:
        past.run(failed, "c0")
    (trend,) = past.history().trends
    ((point, fall),) = trend.falls
    assert (point.commit, fall.at.runs[0].run_id, trend.flaky) == ("c0", past.made[-1].name, [])


def test_flaky_rows_and_those_that_never_pass(past):
    never, broke, fixed, wavers, differs, twice = range(6)
    past.run([never, fixed], "c0")
    past.run([never, broke, wavers], "c1")
    past.run([never, broke, (differs, 1)], "c2", repeats=2)
    past.run([never, broke, wavers], "c3")
    past.run([never, broke, wavers, twice], "c3")
    (trend,) = past.history().trends
    assert (rows(trend.flaky), rows(trend.never_pass)) == ([wavers, differs, twice], [never])
    assert (trend.flaky[0].total, trend.score(trend.points[-1]).n) == ((3, 6), 60)


def test_a_users_text_stays_text(past):
    text = "<script>alert(1)</script>\x1b"
    for commit in "c0", "c1":
        past.run([0], commit, rows=3, model=text, label=text, wording={0: text})
    page = render_history(past.history())
    assert "<script" not in page and "\x1b" not in page
    assert page.count("&lt;script&gt;") == 4


@pytest.mark.in_process
def test_the_command(evals, server):
    evals.refuses("report --history", "no runs in outputs")
    evals.refuses("report", "name a RUN")
    line = evals.samples(12)
    server.respond = lambda request: request.text.split()[-1]
    evals(f"{line} label=good")
    server.respond = lambda request: "No"
    evals(line)
    for names in "", "good latest latest":
        out = evals(f"report --history {names}").out
        assert out.startswith("1 fall. From 2 runs.")
        assert "1.000 -> 0.000, with 12 broken" in out
    assert "1.000 → 0.000" in (evals.path / "history.html").read_text("utf-8")
    evals.refuses("report --history --metric acuracy", "Closest: accuracy")
    evals.refuses("report --history --by topic", "takes no --by")
