"""One verdict over groups, metrics and evals, and the gates that go by it."""

import csv
import io
import subprocess
from xml.etree import ElementTree

import pytest

from evals import compare
from tests.support.answers import rows
from tests.support.server import failure, reply

pytestmark = pytest.mark.in_process

TEAMS = ("billing", "login", "orders", "returns")
TICKETS = [row | {"id": f"T-{n}", "team": TEAMS[n // 50]} for n, row in enumerate(rows(200))]
RISEN = [n for start in (50, 100, 150) for n in range(start, start + 5)]


@pytest.mark.slow
def test_a_group_that_fell_is_named_and_counts(evals, run):
    grouped = "eval.args.group_by=team"
    a, b = run(TICKETS, wrong=RISEN), run(TICKETS, wrong=range(15), more=grouped)
    lines = evals(f"compare {a} {b} --gate", 3).out.splitlines()
    assert lines[0] == "B is worse than A on 1 group."
    assert lines[1].startswith("Worse: team=billing, accuracy: 1.000 -> 0.700")
    done = evals(f"compare {a} {b} --gate --by team --json", 3)
    assert (done.json["verdict"], done.json["difference"]) == ("worse", 0)
    assert [group["verdict"] for group in done.json["groups"]] == ["worse", *["undecided"] * 3]
    assert "team=billing" in done.err
    with pytest.raises(AssertionError, match="team=billing"):
        compare(a.folder, b.folder, by="team").check()
    evals(f"report {a} {b} --by team")
    assert "Worse: team=billing" in (evals.path / "report.html").read_text()


def test_any_short_field_can_be_asked_for_afterwards(evals, run):
    data = [r | {"meta": {"Tier": n % 2}, "api_key": "hunter2"} for n, r in enumerate(rows(20))]
    a, b = run([*data, *rows(21)[20:]]), run([*data, *rows(21)[20:]], wrong=range(0, 20, 2))
    groups = evals(f"compare {a} {b} --by meta.tier --json").json["groups"]
    assert [(g["group"], g["difference"]) for g in groups] == [("(none)", 0), ("0", -1), ("1", 0)]
    evals.refuses(f"compare {a} {b} --by meta.teir", "meta.Tier")
    assert "hunter2" not in (a.folder / "events.jsonl").read_text()


@pytest.mark.slow
def test_no_worse_asks_for_proof_and_says_how_much(evals, run):
    gate = "--gate no-worse --margin 0.03"
    five, none = run(5), run(5, wrong=range(5))
    assert "B loses 1.000" in evals(f"compare {five} {none} {gate}", 3).err
    done = evals(f"compare {five} {five} {gate} --json", 3)
    assert "too few samples" in done.err
    enough = run(done.json["suite"]["gate"]["samples_needed"])
    evals(f"compare {enough} {enough} {gate}")
    most, every = run(200, wrong=range(4)), run(200)
    evals(f"compare {most} {every} {gate}")
    compare(most.folder, every.folder, gate="no-worse", margin=0.03).check()
    with pytest.raises(AssertionError, match="B loses"):
        compare(five.folder, none.folder, gate="no-worse", margin=0.03).check()
    small_loss = run(200, wrong=range(8))
    evals(f"compare {every} {small_loss} --gate", 3)
    evals(f"compare {every} {small_loss} --gate no-worse --margin 0.1")


def using(evals, server, factor, more=""):
    def respond(request):
        count = factor * (10 + int(request.text[1:]))
        return reply("yes", usage={"prompt_tokens": count, "completion_tokens": 0})

    server.respond = respond
    prices = "model.prices.input=1 model.prices.output=1"
    return evals(f"{evals.samples(rows(12))} {prices} {more}").run


def test_usage_is_a_metric_and_always_a_ratio(evals, server):
    a, b = using(evals, server, 1), using(evals, server, 2, "cache=true")
    assert "cost 2.00x [2.00, 2.00], latency " in evals(f"compare {a} {b}").out
    line = f"compare {a} {b} --metric primary --metric tokens --metric cost"
    found = evals(f"{line} --gate --json", 3).json
    assert (found["verdict"], found["metric"]) == ("worse", "accuracy")
    assert found["metrics"]["tokens"]["difference"] == 15.5
    assert found["metrics"]["cost"]["difference"] == pytest.approx(15.5e-6)
    assert found["metrics"]["tokens"]["margin"] == pytest.approx(0.02 * 15.5)
    wide = f"{line} --gate no-worse --margin 0.5 --margin cost=150%"
    assert "tokens: B loses" in evals(wide, 3).err
    evals(f"{wide} --margin tokens=25")
    evals.refuses(f"{line} --margin latency=1", "--metric latency")
    cached = using(evals, server, 2, "cache=true")
    assert "cost unknown, latency unknown" in evals(f"compare {a} {cached}").out
    evals.refuses(f"compare {a} {cached} --metric latency", "12 cached")


def test_a_check_is_compared_on_the_rows_that_have_it(evals, server):
    data = [{"input": f"q{n}", "contains" if n < 8 else "equals": "yes"} for n in range(16)]
    runs = [server.answer(text) or evals(evals.samples(data, "checks")).run for text in ("yes", "")]
    found = evals(["compare", *map(str, runs), "--metric", "checks/contains", "--json"]).json
    assert (found["verdict"], found["paired"], sum(found["left_out"].values())) == ("worse", 8, 0)


@pytest.mark.slow
def test_a_row_that_must_pass_fails_any_gate(evals, run):
    data = [row | {"must_pass": "TRUE" if n == 3 else ""} for n, row in enumerate(TICKETS[:20])]
    a, b = run(data, wrong=range(3, 20)), run(data, wrong=[3])
    assert b.report["must_pass"]["failed"][0]["id"] == "T-3"
    lines = evals(f"compare {a} {b}").out.splitlines()
    assert lines[0] == "B is better than A. But 1 must_pass row did not pass."
    for gate in "worse", "strict", "no-worse":
        assert "T-3 (q3) failed" in evals(f"compare {a} {b} --gate {gate}", 3).err
    run(data, wrong=[3], more="min_score=0.1", code=3)
    errored = run(data, failing=[3], more="tolerate_errors=0.5")
    assert "T-3 (q3) ended in an error" in evals(f"compare {a} {errored} --gate", 3).err
    few = run(data, wrong=[3], more="max_samples=2")
    assert "T-3 (q3) failed" in evals(f"compare {a} {few} --gate", 3).err
    evals(f"compare {b} {run(data, more='min_score=0.1')} --gate")


def test_the_worst_case_averages_within_a_sample_first(evals, server):
    def respond(request):
        lost = request.text == "q0" and request.seen
        return (
            failure(400, "context_length_exceeded")
            if lost
            else "no"
            if request.text == "q2"
            else "yes"
        )

    server.respond = respond
    made = evals(f"{evals.samples(rows(3))} repeats=3 tolerate_errors=0.5").run
    assert made.report["worst_case"] == pytest.approx((1 / 3 + 1 + 0) / 3)


@pytest.fixture
def sweep(evals, server):
    """Two evals. `bad` gets all of the second wrong, and `fair` one of its samples."""

    def respond(request):
        wrong = {"bad": "b", "fair": "b0"}.get(request.body["model"], "-")
        return "no" if request.text.startswith(wrong) else "yes"

    server.respond = respond
    for name, count in ("a", 30), ("b", 10):
        evals.write(
            f"{name}.jsonl", [{"input": f"{name}{n}", "ideal": "yes"} for n in range(count)]
        )
    return lambda more: evals(f"-m eval=match eval.args.samples_jsonl=a.jsonl,b.jsonl {more}").sweep


@pytest.mark.slow
def test_a_sweep_is_rerun_and_compared_as_one(evals, server, sweep):
    before = sweep("model=good label=main")
    after = evals(f"rerun={before} model=bad").sweep
    lines = evals(f"compare {before} {after} --gate", 3).out.splitlines()
    assert lines[0] == "B is worse than A in 2 of 3 comparisons."
    assert lines[2].startswith("Worse: match.dev.v1 b.jsonl, accuracy: 1.000 -> 0.000")
    assert "A is main, and B is bad." in lines
    found = compare(before.folder, after.folder)
    overall = found["systems"][0]["overall"]
    assert (found.verdict, len(found["comparisons"])) == ("worse", 2)
    assert (overall["difference"], overall["by_samples"]["difference"]) == (-0.5, -0.25)
    assert overall["interval"][0] < -0.5 < overall["interval"][1] < 0
    sent = len(server.requests)
    rescored = evals(f"rescore={after} eval.args.strict=true label=1.10")
    assert [each.metrics["accuracy"] for each in rescored.runs] == [1, 0]
    assert len(server.requests) == sent
    assert [row["sweep"] for row in evals("list runs 1.10 --json").json] == [
        rescored.sweep.folder.name
    ] * 2


@pytest.mark.slow
def test_two_sweeps_pair_job_with_job_and_a_rerun_pays_once(evals, sweep):
    before = sweep("model=good,bad")
    found = evals(f"compare {before} {evals(f'rerun={before}').sweep} --json").json
    assert [each["difference"] for each in found] == [0] * 4
    assert len(evals(f"rerun={before} model=fair").runs) == 2
    assert len(evals(f"validate rerun={before} max_samples=2 --json").json) == 4


def test_the_table_marks_the_best_and_those_near_it(evals, sweep):
    made = sweep("model=bad,fair,good")
    header, _, bad, fair, good = evals(f"table {made}").out.splitlines()[:5]
    assert header.endswith("b.jsonl` | overall | overall by samples |")
    assert "| 0.000 [0.000, 0.278] | 0.500 [" in bad
    assert "| 0.900† [0.596, 0.982] | 0.950† [" in fair
    assert good.count("**1.000**") == 3
    table = list(csv.DictReader(io.StringIO(evals(f"table {made} --format csv").out)))
    assert [(row["overall by samples"], row["overall mark"]) for row in table] == [
        ("0.75", ""),
        ("0.975", "tied"),
        ("1.0", "best"),
    ]


def test_names_stay_text_in_a_table(evals, run):
    named = run(3, more="""'label="=a_b|c & [x] \\\\input{y} 5%"'""")
    line = f"table {named} {run(3, failing=[0], code=1)} --format"
    done = evals(f"{line} md")
    assert "| `=a_b\\|c & " in done.out and "incomplete" in done.err
    assert "\n'=a_b" in evals(f"{line} csv").out
    tex = evals(f"{line} latex").out
    assert r"=a\_b\textbar{}c \& {[}x{]} \textbackslash{}" in tex and r"input\{y\} 5\% &" in tex


def test_list_runs_shows_the_commit(evals):
    who = ["-c", "user.name=t", "-c", "user.email=t@example.invalid"]
    for words in ["init", "-q"], [*who, "commit", "-q", "--allow-empty", "-m", "One"]:
        subprocess.run(["git", *words], cwd=evals.path, check=True)
    commit = subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=evals.path, text=True)
    made = evals("label=first").run
    shown = evals("list runs").out
    assert "first" in shown and commit[:7] in shown
    assert made.config["provenance"]["created_at"][:16] in shown


def test_junit_has_a_case_for_each_row(evals, run):
    def cases(line, code=0):
        root = ElementTree.fromstring(evals(f"compare {line} --junit", code).out.encode())
        return {c.get("name"): [e.tag for e in c][:1] for c in root.iter("testcase")}

    a = run(TICKETS[:12], wrong=[11])
    found = cases(f"{a} {run(TICKETS[:12], wrong=[*range(8), 11])}")
    assert [found[f"T-{n}"] for n in (0, 8, 11)] == [["failure"], [], ["skipped"]]
    found = cases(f"{a} {run(TICKETS[:12], wrong=[0], failing=[1], code=1)}")
    assert (found["m against m"], found["T-1"]) == (["error"], ["error"])
    nothing = run(TICKETS[:2], failing=[0, 1], code=1)
    assert ["error"] in cases(f"{a} {nothing} --gate", 1).values()


@pytest.mark.slow
def test_markdown_starts_with_the_verdict_and_fits_github(evals):
    def recorded(reply):
        data = [
            {"input": f"{n} {'語' * 200}", "ideal": "yes", "completion": reply} for n in range(900)
        ]
        return evals(f"{evals.samples(data)} model=recorded").run

    evals(f"compare {recorded('yes')} {recorded('語' * 200)} --limit 900 --markdown a.md")
    text = (evals.path / "a.md").read_bytes()
    assert text.startswith(b"### B is worse than A.") and 900_000 < len(text) < 2**20
    assert text.count(b"<details>") == text.count(b"</details>") == 1


@pytest.mark.slow
def test_githubs_summary_is_added_to_within_its_limit_and_any_other_file_is_replaced(evals, run):
    a, b = run(TICKETS), run(TICKETS, wrong=range(100))
    summary = evals.write("summary.md", "Built.")
    evals.env["GITHUB_STEP_SUMMARY"] = str(summary)
    for name in "summary.md", "other.md":
        for pair in f"{a} {b}", f"{b} {a}":
            evals(f"compare {pair} --markdown {name}")
    text = summary.read_text("utf-8")
    assert text.startswith("Built.\n\n### B is worse") and "\n\n### B is better" in text
    assert "B is worse" not in (evals.path / "other.md").read_text("utf-8")

    evals.write("summary.md", "x" * 998_000)
    evals(f"compare {a} {b} --limit 100 --markdown summary.md")
    text = summary.read_text("utf-8")
    assert len(text) <= 10**6 and "B is worse" in text and "The rest is left out" in text
