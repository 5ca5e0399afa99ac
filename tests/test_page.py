"""`evals report`: what the file holds. test_page_in_browser.py has what it does."""

import base64
import random
import re
from collections import Counter

import pytest

import evals as package
from evals.analysis.page.plots import Axis
from evals.analysis.page.samples import Images
from evals.analysis.page.settings import marked
from tests.support import pages
from tests.support.gating import cases, failing
from tests.support.judging import liking
from tests.support.pages import Page
from tests.support.server import echo, failure
from tests.support.workspace import Run

pytestmark = pytest.mark.in_process


def said(*numbers):
    return [f"Say w{number}." for number in numbers]


def test_a_run_starts_with_its_score(evals):
    (run,) = pages.scripted(evals, 10, m=dict.fromkeys([1, 4, 7], "No")).runs
    page = Page(evals, run)
    assert "Skip to the samples accuracy 0.700 95% interval [0.397, 0.892], n = 10" in page.text
    assert page.texts("input", "wrong") == said(1, 4, 7)
    assert page.texts("input") == said(1, 4, 7, 0, 2, 3, 5, 6, 8, 9)
    (whisker,) = [found for _, found in page.tags if found.get("class") == "whisker"]
    assert (whisker["x1"], whisker["x2"]) == ("39.68%", "89.22%")


def test_a_comparison_says_what_the_terminal_says(evals):
    done = pages.flipped(evals)
    page = Page(evals, done.sweep)
    verdict = evals(f"compare {done.sweep}").out.split("\n\n")[0].replace("->", "→")
    assert "Skip to the samples Do not decide yet: 1 run is incomplete" in page.text
    assert " ".join(verdict.split()) in page.text
    assert "B is better than A" in verdict
    assert "model.name A old B new" in page.text
    assert "B has errors, which are left out of its scores: 1 " in page.text
    assert page.texts("input", "fixed") == said(*range(8))
    assert page.texts("input", "broken") == said(8)
    assert page.texts("input", "errors") == said(10)
    assert page.texts("input", "wrong") == said(8, 9)
    assert str(evals.path) not in page.source


def test_cost_and_latency_are_the_reports(evals):
    run = evals(evals.samples(3).replace("model=m", "model=gpt-4")).run
    median, p95 = run.report["roles"]["model"]["latency_seconds"].values()
    assert f"model $0.0013 {median:.2f} s {p95:.2f} s 3 30 6" in Page(evals, run).text


def test_a_sweep_corrects_for_its_comparisons(evals):
    models = {"a": dict.fromkeys(range(9), "No"), "b": {}, "c": dict.fromkeys(range(8), "No")}
    sweep = pages.scripted(evals, **models).sweep
    page = Page(evals, sweep)
    assert "Against the baseline: 1 better, 1 undecided." in page.text
    assert "p = 0.008 (exact McNemar, Holm-corrected for 2 tests)" in page.text
    assert [len(page.samples("fixed", view)) for view in (0, 1)] == [9, 1]
    assert len(page.data["samples"]) == 3 * 12
    assert "1 better, 1 equivalent." in Page(evals, f"{sweep} --margin 50%").text


@pytest.mark.slow
def test_the_evals_of_a_set_are_not_compared_with_each_other(evals):
    done = evals("model=dummy eval_set=test-all")
    page = Page(evals, done.sweep)
    assert f"{len(done.runs)} runs, each of its own eval." in page.text
    assert "eval=test-classify: dummy is judging its own answers." in page.text
    sizes = [run.report["samples"]["planned"] for run in done.runs]
    assert [len(view["rows"]) for view in page.data["views"]] == sizes


def test_a_job_that_never_ran_is_named(evals):
    sweep = evals(f"-m {evals.samples(2)},missing.jsonl", code=None).sweep
    assert "samples_jsonl=missing.jsonl was not run." in Page(evals, sweep).text


def test_runs_that_cannot_be_compared_are_shown_apart(evals):
    first = evals(evals.samples(2)).run
    second = evals(evals.samples([{"input": "Say x", "ideal": "x"}])).run
    page = Page(evals, f"{first} {second}")
    assert "These runs cannot be compared." in page.text
    assert "no scored sample in common" in page.text
    assert [page.texts("input", view=view) for view in (0, 1)] == [said(0, 1), ["Say x"]]


def test_reordered_rows_line_up_and_the_rest_stand_alone(evals):
    def run(*numbers):
        return evals(
            evals.samples([{"id": n, "input": f"Say w{n}.", "ideal": f"w{n}"} for n in numbers])
        )

    page = Page(evals, f"{run(0, 1, 2).run} {run(2, 3, 0).run}")
    assert page.texts("input", side=0) == [None, *said(1, 2, 0)]
    assert page.texts("input", side=1) == [*said(3), None, *said(2, 0)]
    assert len(page.samples("unpaired")) == 2


def test_a_killed_run_shows_what_it_finished(evals):
    run = evals(evals.samples(4) + " concurrency=1").run
    log = run.folder / "events.jsonl"
    log.write_bytes(b"".join(log.read_bytes().splitlines(keepends=True)[:8]) + b'{"run_id": "2')
    (run.folder / "report.json").unlink()
    page = Page(evals, run)
    assert "accuracy 1.000, incomplete" in page.text
    assert "The run is incomplete: 2 of 4 scored." in page.text
    assert len(page.samples()) == 2


def test_a_run_of_nothing_but_errors_has_no_score_and_nothing_wrong(evals, server):
    server.answer(failure(400, message="Too long."))
    page = Page(evals, evals(evals.samples(2), code=1).run)
    assert "No score, incomplete" in page.text
    assert (len(page.samples("errors")), page.samples("wrong")) == (2, [])
    question, (kind, _, text) = page.conversation(page.samples()[0])
    assert question == ("message", "question", "Say w0.")
    assert kind == "failure" and "Too long." in text


def test_repeats_are_one_row_that_opens_on_one_that_failed(evals, server):
    server.respond = lambda request: "No" if request.seen == 1 else echo(request)
    page = Page(evals, evals(evals.samples(1) + " repeats=3 concurrency=1").run)
    (sample,) = page.samples("wrong")
    assert page.texts("grade") == ["2 of 3"]
    assert [repeat["state"] for repeat in sample["repeats"]] == ["right", "wrong", "right"]
    assert page.conversation(sample)[-1] == ("reply", "assistant", "No")


def test_the_judges_reasoning_is_shown_and_an_invalid_verdict_is_not_wrong(evals):
    run = pages.judged(evals)
    assert "samples score_of_valid 0.500" in Page(evals, f"{run} --metric score_of_valid").text
    page = Page(evals, run)
    assert "samples score 0.500" in page.text
    assert page.texts("input", "invalid") == said(2)
    assert page.texts("grade", "wrong") == ["0.500", "0.000"]
    assert page.conversation(page.samples("wrong")[1]) == [
        ("message", "user", "Say w3."),
        ("reply", "assistant", "w3."),
        ("aside", "judge's prompt", "Q: Say w3. A: w3."),
        ("aside", "judge's hidden reasoning", "Hm"),
        ("judge", "judge", "No"),
    ]


def test_a_judge_under_test_has_its_confusion_table(evals, server):
    server.answer("Yes")
    evals.write("conf/modelgraded/mine.yaml", pages.RUBRIC)
    rows = [{"input": "Q", "completion": "A", "choice": label} for label in ("No", "No", "Yes")]
    line = evals.samples(rows, "classify") + " modelgraded=mine eval.args.metaeval=true"
    page = Page(evals, evals(f"{line} --config-dir conf").run)
    assert "Label \\ judge No Yes No 0 2 Yes 0 1" in page.text
    assert len(page.samples("wrong")) == 2


def test_a_low_score_is_right_where_lower_is_better(evals, server):
    server.respond = lambda request: "w0."
    evals.samples(2)
    entry = {
        "class": "evals.elsuite.basic.match:Match",
        "metrics": ["accuracy"],
        "name": "low.a.v1",
    }
    entry |= {"higher_is_better": False, "args": {"samples_jsonl": "samples.jsonl"}}
    evals.write("conf/eval/low.yaml", entry)
    page = Page(evals, evals("model=m eval=low --config-dir conf").run)
    assert page.texts("input", "wrong") == said(0)


def test_a_tool_loop_is_one_conversation_with_its_images(evals):
    run = pages.with_tools_and_images(evals, "https://images.invalid/cat.png")
    page = Page(evals, run)
    turns = page.conversation(page.samples()[0])
    kinds = "message image note call failure call result aside reply"
    assert " ".join(kind for kind, _, _ in turns) == kinds
    assert turns[1][2] == "data:image/png;base64," + base64.b64encode(pages.png(120, 60)).decode()
    assert turns[2][2] == "Image not loaded: https://images.invalid/cat.png"
    assert (turns[5][2], turns[6][2]) == ('add({"a": 2, "b": 3})', "5")

    (stored,) = run.folder.glob("images/*")
    stored.unlink()
    stored.symlink_to(evals.write("private.txt", "Not for the page."))
    page = Page(evals, run)
    assert page.data["images"] == []
    assert "missing from the run's folder" in page.conversation(page.samples()[0])[1][2]


def test_an_image_is_held_once_and_only_while_there_is_room(tmp_path):
    first, second = ("data:image/png;base64," + letter * 30 * 2**20 for letter in "AB")
    images = Images()
    assert [images.add(first, tmp_path) for _ in range(2)] == [0, 0]
    assert "past 50 MB" in images.add(second, tmp_path)
    assert "not loaded" in images.add("images/../config.yaml", tmp_path)


def test_a_reply_from_the_data_is_shown(evals):
    line = evals.samples([{"input": "Q", "ideal": "A", "completion": "A!"}])
    page = Page(evals, evals(line.replace("model=m", "model=recorded")).run)
    assert [text for _, _, text in page.conversation(page.samples()[0])] == ["Q", "A!"]


def test_separate_requests_are_set_apart(evals, server):
    server.answer("1")
    page = Page(
        evals,
        evals(evals.samples(1, "classify") + " modelgraded=best eval.args.multicomp_n=2").run,
    )
    kinds = [kind for kind, _, _ in page.conversation(page.samples()[0])]
    assert kinds == ["message", "reply", "break", "message", "reply", "reply", "aside", "judge"]


def test_markup_stays_text(evals):
    page = Page(evals, " ".join(map(str, pages.with_markup(evals))))
    assert [tag for tag, _ in page.tags if tag in ("script", "img")] == ["script", "script"]
    assert not {"\x1b", "\x07", "\x9b", "\u202e"} & set(page.source)
    shown = [*pages.MARKUP[:4], r"\x1b[31mred\x1b]0;title\x07 \x9b2J \u202egnorw"]
    assert page.texts("expected") == shown
    assert " ".join(shown) in page.text


def test_logs_of_openai_evals(evals):
    def log(name, correct, report):
        asked = {"prompt": "Say w0.", "sampled": name}
        events = [(0, "sampling", asked), (0, "match", {"correct": correct, "expected": "w0."})]
        return pages.foreign_log(
            evals, name, [*events, (1, "sampling", asked), (1, "extra", 7)], report
        )

    page = Page(evals, f"{log('was', False, {'accuracy': 0.0})} {log('now', True, None)}")
    assert "accuracy: 0.000 → 1.000" in page.text and "B is incomplete" in page.text
    (fixed,) = page.samples("fixed")
    assert page.conversation(fixed) == [
        ("message", "prompt", "Say w0."),
        ("reply", "assistant", "now"),
    ]
    assert page.texts("grade", "unpaired") == ["no score", None]


@pytest.mark.parametrize(
    ("options", "phrase"),
    [
        ("--metric acuracy", "Closest: accuracy"),
        ("--margin 1%", "two runs of one eval"),
        ("-o samples.jsonl", "should end in .html"),
        ("-o folder.html", "is a folder"),
    ],
)
def test_bad_options_write_nothing(evals, options, phrase):
    run = evals(evals.samples(1)).run
    (evals.path / "folder.html").mkdir()
    evals.refuses(f"report {run} {options}", phrase)
    assert not (evals.path / "report.html").exists()


def test_an_axis_holds_any_values():
    rng = random.Random(0)
    for _ in range(2000):
        scale, start = 10 ** rng.uniform(-6, 9), rng.choice([0, 0, -3, 50])
        values = [scale * (start + rng.choice([0, rng.uniform(-1, 1)])) for _ in range(3)]
        ticks, slack = Axis(values).ticks, scale * 1e-6
        assert 2 <= len(ticks) <= 6
        assert ticks[0] - slack <= min(values) and max(values) <= ticks[-1] + slack


def test_only_the_words_that_differ_are_marked():
    def changed(a, b):
        return [[piece.text for piece in side if piece.is_changed] for side in marked(a, b)]

    assert changed("Be very brief.", "Be brief.") == [[" very"], []]
    middle = " of the rules.\n" + "".join(f"Keep rule {n}.\n" for n in range(3000))
    assert changed(f"One{middle}Say no more.", f"Two{middle}Say yes please.") == [
        ["One", "no more"],
        ["Two", "yes please"],
    ]
    rng = random.Random(0)
    for _ in range(500):
        texts = ["".join(rng.choices("ab \n\r.", k=rng.randrange(12))) for _ in "ab"]
        sides = marked(*texts)
        assert ["".join(piece.text for piece in side) for side in sides] == texts
        ours, theirs = ("".join(p.text for p in side if not p.is_changed) for side in sides)
        assert ours == theirs


def test_a_level_total_does_not_hide_a_group_that_fell(evals):
    text = Page(evals, pages.level_total(evals)).text
    assert (
        "any difference could be chance. topic=refunds may be worse: accuracy went from 1.000 to "
        "0.700 on its 10 samples, which could still be chance."
    ) in text
    assert re.search(r"refunds 1.000 0.700 -0.300 .* accounts 1.000 1.000 .* shipping 0.700", text)


def test_a_runs_own_groups_come_worst_first(evals):
    pages.level_total(evals)
    page = Page(evals, next(run for run in evals.outputs() if "old" in Run(run).report["model"]))
    assert "Scored shipping 0.700 [0.397, 0.892] 10 accounts 1.000" in page.text
    groups = [page.data["texts"][row["group"]] for row in page.data["views"][0]["rows"]]
    assert groups[:4] == ["shipping"] * 3 + ["accounts"]


def test_the_answer_that_was_read_is_shown(evals):
    page = Page(evals, pages.troubled(evals))
    wrong, unread, _ = (page.conversation(each, "grading")[:2] for each in page.samples("wrong"))
    assert wrong == [("note", "expected", "1"), ("note", "answer read", "7")]
    assert unread[1][2] == "No answer was found in the reply."


def test_an_applications_conversation_has_its_calls_and_passages_once(evals):
    page = Page(evals, pages.of_an_application(evals))
    turns = page.conversation(page.samples()[0])
    assert " ".join(t[0] for t in turns) == " ".join(
        ["message reply call passage passage aside"] * 2
    )
    assert [text for _, _, text in turns[3:7]] == [
        "Refunds take 5 days.",
        "text: Ask by mail.\nscore: 0.5",
        "route: faq",
        "When do I get paid?",
    ]
    assert "contains 0.500 n = 2 tools_called 1.000 n = 1" in page.text


@pytest.mark.slow
def test_a_suite_has_its_table_and_its_scores_against_cost(evals):
    page = Page(evals, pages.priced_suite(evals))
    assert "Switch to gpt-4: it scores best of the 2 that are better than gpt-4o-mini" in page.text
    assert "match.dev.v1 0.500 [0.352, 0.648] 0.900† [0.769, 0.960] 0.950 " in page.text
    assert "1 gpt-4o-mini 0.500 $0.0027 2 gpt-4o 0.900 $0.0450 3 gpt-4 0.950 $0.4200" in page.text
    marks = [(found["cx"], found["cy"]) for _, found in page.tags if found.get("r") == "10"]
    assert marks == [("14.38%", "62.50%"), ("55.11%", "12.50%"), ("87.44%", "6.25%")]


def test_replies_from_the_cache_do_not_make_a_model_look_cheap(evals):
    line = evals.samples(4).replace("model=m", "cache=true model=gpt-4")
    evals(f"{line} max_samples=2")
    sweep = evals("-m " + line.replace("gpt-4", "gpt-4,gpt-4o")).sweep
    assert "gpt-4 1.000 $0.4200" in Page(evals, sweep).text


def test_versus_has_the_judges_consistency(evals):
    text = Page(evals, pages.of_versus(evals)).text
    assert "Switch to B: it is better in the judge's view" in text
    assert "Ties: 2 B wins: 12 It gave the same verdict in both orders for 93% of the 15" in text


def test_versus_counts_only_the_pairs_that_its_judge_saw(evals, server):
    pairs = [("odd", "even"), ("cold", "warm"), ("", "warm"), ("same", "same"), ("so", "so")]
    rows = [{"input": f"Poem {n}", "reply_a": a, "reply_b": b} for n, (a, b) in enumerate(pairs)]
    fair = liking("warm")

    def judge(request):
        if "Poem 0" in request.messages[0]["content"]:
            return "Verdict: FIRST"
        return fair(request) if request.messages[1:] or "Verdict: SECOND" in fair(request) else "Hm"

    server.respond = judge
    done = evals(evals.samples(rows, "versus").replace("model=m", "judge=j"))
    page = Page(evals, done.run)
    for text in done.out, evals(f"compare {done.run}").out, page.text:
        assert "The judge saw 2 of these 5 pairs. In the other 3, the replies were" in text
        assert "50% of the 2 pairs that it saw" in text
    assert "In 2 of the ties the replies are identical" in page.text
    assert page.texts("input", "identical") == ["Poem 3", "Poem 4"]
    wavering, won = (page.conversation(page.samples(tag)[0]) for tag in ("contradicted", "fixed"))
    titles = [title for kind, title, _ in wavering if kind == "judge"]
    assert titles == ["judge preferred A", "judge preferred B"]
    assert [title for kind, title, _ in won if kind in ("judge", "break")] == [
        "With A's reply first",
        "judge preferred B",
        "With B's reply first",
        "judge",
        "The judge gave no verdict, so it was asked again",
        "judge preferred B",
    ]
    assert "the judge preferred A; with B first, it preferred B." in evals(f"show {done.run}").out


def links(page):
    return [found["href"] for tag, found in page.tags if tag == "a"]


@pytest.mark.slow
def test_a_sweep_opens_on_what_it_advises_and_says_each_caution_once(evals):
    page = Page(evals, sweep := pages.judged_sweep(evals, **pages.CLOSE_RACE))
    assert "Switch to gpt-4:" in page.text and "Score against cost" in page.text
    names = page.data["views"][page.data["firstView"]]["names"]
    assert [page.data["texts"][name] for name in names] == ["model=gpt-3.5-turbo", "model=gpt-4"]
    assert "gpt-4o-mini may be as good as gpt-4: any difference" in page.text
    assert "gpt-4 costs 156 times as much" in page.text
    assert "Each run has unscored samples: 1 of 30, on which the judge gave no" in page.text
    assert "#view=1&filter=invalid" in links(page)
    assert "Each run: samples.jsonl, line 30: must_pass is" in page.text
    assert page.text.count("must_pass is") == page.text.count("gave no verdict") == 1
    assert str(evals.path) not in page.source
    assert page.texts("grade", "invalid") == ["unscored"]
    assert "Left out: 1 unscored." in evals(f"compare {sweep}").out


@pytest.mark.slow
@pytest.mark.parametrize(
    "wrong",
    [
        {"gpt-3.5-turbo": 19, "gpt-4o-mini": 9, "gpt-4": 0},
        {"gpt-3.5-turbo": 15, "gpt-4": 2, "gpt-4o-mini": 0},
    ],
    ids=["a lead that is real", "a leader that is the cheapest"],
)
def test_a_cheaper_model_is_named_only_if_it_may_be_as_good(evals, wrong):
    assert "may be as good" not in Page(evals, pages.judged_sweep(evals, **wrong)).text


@pytest.mark.slow
def test_a_row_that_changed_only_on_a_check_can_be_found(in_the_workspace, evals):
    """Row 0 breaks. Rows 1 and 2 fail in both runs, and B is rude: on 1 always, and on 2 once."""
    rows, asked = cases(6, not_contains="rude"), Counter()

    def new(text):
        asked[text] += 1
        is_rude = text == "1" or (text, asked[text]) == ("2", 1)
        return "rude" if is_rude else "no" if int(text) < 3 else "ok"

    a, b = (package.run(model=model, data=rows) for model in (failing([1, 2]), new))
    page = Page(evals, runs := f"{a.folder} {b.folder}")
    assert page.rows("broken") == {"r0": None}
    assert page.rows("slipped") == dict.fromkeys(["r1", "r2"], "Broken on checks/not_contains.")
    package.compare(a, b, confirm=True)
    page = Page(evals, runs)
    assert [list(page.rows(tag)) for tag in ("broken", "flaky")] == [["r0", "r1"], ["r2"]]
    assert page.rows("flaky")["r2"].startswith("Flaky on checks/not_contains. Asked again: A")
    assert "2 rows broke, and B failed them in fresh draws too. That includes 1" in page.text
    assert "#view=0&filter=broken" in links(page)


def test_a_rescore_that_lacks_replies_is_not_told_to_resume(evals):
    line = evals.samples(2)
    old = evals(line).run
    b = evals(evals.samples(3)).run
    a = evals(f"rescore={old} allow_changed_data=true", code=1).run
    (command,) = re.findall(r"evals (re\w+=.*)", evals(f"compare {a} {b}").out)
    assert command.startswith("rerun=")
    assert "3 paired samples" in evals(f"compare {evals(command).run} {b}").out


@pytest.mark.slow
def test_an_early_stop_says_what_it_saved(evals):
    text = Page(evals, pages.stopped_early(evals)).text
    asked, saved = map(int, re.search(r"Asked: (\d+) Not needed: (\d+)", text).groups())
    assert asked + saved == 80 and saved > 50
    assert "tends to overstate a difference" in text


@pytest.mark.slow
def test_whatever_a_custom_eval_logged_makes_a_page_and_a_table(evals):
    rng = random.Random(0)
    types = "sampling", "completion", "match", "metrics", "error", "tool_call", "judged", "extra"
    names = "prompt sampled role content name text image_url url tool_calls function arguments"
    names += " reasoning result seconds message traceback expected extracted correct choice score"

    def anything(depth):
        leaves = [None, "", "text", "\ud800", -2.5, 7, True, float("nan")]
        if depth == 0 or rng.random() < 0.3:
            return rng.choice(leaves)
        return (
            [fields(depth - 1) for _ in range(rng.randrange(3))]
            if rng.random() < 0.6
            else (rng.choice([fields(depth - 1), rng.sample(leaves, 2)]))
        )

    def fields(depth):
        return {name: anything(depth) for name in rng.sample(names.split(), 6)}

    events = [(n // 3, rng.choice(types), fields(3)) for n in range(900)]
    log = pages.foreign_log(evals, "odd", events, {"score": float("nan"), "notes": [1]})
    assert len(Page(evals, f"{log} {log}").samples(side=0)) >= 300
    assert len(evals(f"export {log} --json").out.splitlines()) == 300


def test_a_solvers_steps_are_all_there(evals, server):
    server.respond = lambda request: "Thinking." if len(server.requests) == 1 else "w0."
    page = Page(evals, evals(evals.samples(1) + " solver=cot").run)
    turns = page.conversation(page.samples()[0])
    assert [text for kind, _, text in turns if kind == "reply"] == ["Thinking.", "w0."]
    assert [text for _, _, text in turns].count("Say w0.") == 1
    assert page.texts("input") == said(0)


@pytest.mark.slow
def test_of_too_many_groups_those_that_fell_are_kept(evals):
    rows = [{"input": f"Say w{n}.", "ideal": f"w{n}.", "g": f"g{n:03}"} for n in range(210)]
    sweep = pages.scripted(evals, rows, "eval.args.group_by=g", old={}, new={209: "No"}).sweep
    source = Page(evals, sweep).source
    assert "200 of 210" in source and "group=g209" in source


def test_a_long_unchanged_stretch_is_folded_and_nothing_is_lost(evals):
    for name in "first", "last":
        evals.write(f"{name}.txt", "Be kind. " * 400 + f"The {name} rule.")
    sweep = evals(f"-m {evals.samples(1)} eval.args.system_prompt=first.txt,last.txt").sweep
    shown = re.search('<div class="text long">(.*?)</div>', Page(evals, sweep).source)[1]
    assert "<details>" in shown and "<mark>first</mark>" in shown
    assert (
        re.sub("<summary>.*?</summary>|<.*?>", "", shown) == "Be kind. " * 400 + "The first rule."
    )


def test_a_sample_that_is_broken_by_a_given_direction_is_not_called_right(evals):
    sweep = pages.scripted(evals, 2, old={0: "No"}, new={}).sweep
    data = Page(evals, f"{sweep} --better lower").data
    row = data["views"][0]["rows"][0]
    assert "broken" in row["tags"]
    assert [data["samples"][side]["state"] for side in row["sides"]] == ["right", "wrong"]


def test_the_page_says_why_a_run_is_in_no_comparison(evals):
    old, new = pages.scripted(evals, 2, old={}, new=dict.fromkeys([0, 1], failure(400))).runs
    assert f"{new.report['run_id']} was scored. HTTP 400" in Page(evals, f"{old} {new}").source
    sweep, other = pages.scripted(evals, 2, a={}, b={}).sweep, evals("eval=test-match").run
    assert "No other run of test-match" in Page(evals, f"{sweep} {other}").source
