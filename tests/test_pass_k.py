"""pass@k and pass^k, from the formula to the gate."""

import csv
import io
import itertools
import json
import random
import statistics
from xml.etree import ElementTree

import pytest

from evals.analysis.stats.pass_k import PassK
from tests.support.gating import cases
from tests.support.pages import RUBRIC, Page
from tests.support.server import failure

pytestmark = [pytest.mark.usefixtures("in_the_workspace"), pytest.mark.in_process]

NAMES = [f"pass{sign}{k}" for sign in "@^" for k in (1, 2, 3, 4)]


def tried(evals, rows, more="", **fields):
    """A run in which each row's repeats pass (1), fail (0) or end in an error (x)."""
    replies = {"1": "ok", "0": "no", "x": failure(400)}
    evals.server.respond = lambda r: replies[rows[int(r.text)][r.body["seed"]]]
    data = [
        row | {name: of(n) for name, of in fields.items()} for n, row in enumerate(cases(len(rows)))
    ]
    line = f"{evals.samples(data, 'checks')} repeats={len(rows[0])} model.params.seed=0"
    return evals(f"{line} tolerate_errors=1 {more}").run


def by_enumeration(name, rows):
    rule = all if "^" in name else any
    draws = ([*itertools.combinations(row.replace("x", ""), int(name[5:]))] for row in rows)
    return statistics.fmean(
        statistics.fmean(rule(each == "1" for each in draw) for draw in of_row)
        for of_row in filter(None, draws)
    )


def cell(evals, run, metric):
    out = evals(["table", run.folder, "--format", "csv", "--metric", metric]).out
    return [float(each) for each in list(csv.reader(io.StringIO(out)))[1][1:4]]


@pytest.mark.parametrize("seed", range(5))
def test_the_formulas_count_every_draw_of_k_tries(seed):
    draw = random.Random(seed)
    for _ in range(50):
        row = "".join(draw.choices("01", [draw.random(), draw.random()], k=draw.randint(1, 8)))
        for sign, k in itertools.product("@^", range(1, len(row) + 1)):
            found = PassK(sign, k).chance([*map(int, row)])
            assert found == pytest.approx(by_enumeration(f"pass{sign}{k}", [row]))


def test_a_run_reports_both_with_intervals(evals):
    rows = ["1111", "1111", "1101", "0110", "0001", "0000"]
    run = tried(evals, rows)
    for name in NAMES:
        low, high = run.report["intervals"][name]
        assert low < run.metrics[name] == pytest.approx(by_enumeration(name, rows))
        assert run.metrics[name] < high and run.report["n"][name] == 6
    assert "pass^4 0.333 [0.097, 0.700] 6" in " ".join(evals(f"show {run}").out.split())
    assert "k pass^k pass@k 1 0.583" in (text := Page(evals, run).text)
    assert "4 0.333 [0.097, 0.700] 0.833" in text


@pytest.mark.parametrize("seed", range(3))
def test_a_lost_repeat_is_no_failure_in_the_report_and_the_table(evals, seed):
    draw = random.Random(seed)
    rows = ["xxxx", "111x", *("".join(draw.choices("01x", [1, 4, 1], k=4)) for _ in range(10))]
    run = tried(evals, rows, "eval.args.cluster_by=story", story=lambda n: n // 2)
    for name in NAMES:
        assert run.metrics[name] == pytest.approx(by_enumeration(name, rows))
    for name in "pass^3", "pass@2":
        reported = [run.metrics[name], *run.report["intervals"][name]]
        assert cell(evals, run, name) == pytest.approx(reported)


def test_a_repeat_without_a_verdict_is_no_failure(evals, server):
    def respond(request):
        if request.body["model"] == "m":
            return f"try {request.body['seed']}"
        return "Hard to say" if "try 0" in request.messages[0]["content"] else "Yes"

    server.respond = respond
    evals.write("conf/modelgraded/mine.yaml", RUBRIC)
    line = f"{evals.samples(3, 'classify')} judge=j modelgraded=mine --config-dir conf"
    metrics = evals(f"{line} repeats=3 model.params.seed=0", code=None).run.metrics
    assert (metrics["pass^2"], "pass^3" in metrics) == (1, False)


@pytest.mark.slow
def test_clusters_widen_the_interval_and_weaken_the_test(evals):
    def compared(more):
        a, b = (
            tried(evals, rows, more, story=lambda n: n // 10)
            for rows in (["11"] * 40, ["10"] * 20 + ["11"] * 20)
        )
        low, high = b.report["intervals"]["pass^2"]
        return high - low, evals(f"compare {a} {b} --metric pass^2 --json").json["verdict"]

    (narrow, alone), (wide, clustered) = compared(""), compared("eval.args.cluster_by=story")
    assert wide > 2 * narrow and (alone, clustered) == ("worse", "undecided")


@pytest.mark.slow
def test_a_gate_on_all_of_k_finds_what_the_mean_and_any_of_k_hide(evals, gate):
    a, b = tried(evals, ["1111"] * 15 + ["0000"] * 5), tried(evals, ["1101"] * 20)
    assert a.metrics["passed"] == b.metrics["passed"]
    gate(a, b, metric="pass@4", code=0)
    assert "pass^4: 0.750 -> 0.000" in gate(a, b, metric="pass^4", code=3)
    line = f"compare {a} {b} --metric pass^4 --metric pass@4 --margin pass^4=0.1"
    assert "`pass^4`" in evals(f"{line} --markdown").out
    document = ElementTree.fromstring(evals(f"{line} --gate --junit", code=3).out)
    assert "pass^4" in document.find(".//failure").get("message")
    assert "pass^4: 0.750 → 0.000" in Page(evals, f"{a} {b} --metric pass^4").text
    latex = evals(f"table {a} {b} --metric pass^4 --format latex").out
    assert r"pass\textasciicircum{}4" in latex


@pytest.mark.slow
@pytest.mark.parametrize(
    ("metric", "before", "after"),
    [
        ("pass^4", "1111", "111x"),
        ("pass^2", "1111", "11xx"),
        ("pass@4", "1000", "000x"),
        ("pass^4", "111x", "1110"),
        ("pass@4", "000x", "0000"),
    ],
)
def test_errors_hide_no_loss_from_a_gate(evals, gate, metric, before, after):
    a, b = (tried(evals, [row] * 12 + ["1111"] * 30) for row in (before, after))
    said = gate(a, b, metric=metric, code=3)
    assert "with what is missing counted against B" in said


def test_the_errors_of_the_baseline_are_no_gain(evals):
    a, b = (tried(evals, [row] * 12 + ["1111"] * 8) for row in ("111x", "1111"))
    found = evals(f"compare {a} {b} --metric pass^4 --json").json
    assert (found["verdict"], found["difference"]) == ("undecided", 0)


def test_a_baseline_need_not_have_reported_the_metric(evals):
    a, b = tried(evals, ["11", "10"]), tried(evals, ["111", "111"])
    report = a.report
    for part in "metrics", "intervals", "n", "standard_errors":
        del report[part]["pass^1"], report[part]["pass^2"]
    (a.folder / "report.json").write_text(json.dumps(report))
    assert evals(f"compare {a} {b} --metric pass^2 --json").json["difference"] == 0.5
    assert cell(evals, a, "pass^2")[0] == 0.5
    assert "pass^2: 0.500 → 1.000" in Page(evals, f"{a} {b} --metric pass^2").text
    evals.refuses(f"compare {a} {b} --metric pass^3", "pass^3 needs repeats=3 or more", "has 2")


def test_a_score_that_is_better_when_lower_has_neither(evals):
    run = tried(evals, ["11", "10"], "eval.higher_is_better=false")
    assert not run.metrics.keys() & set(NAMES)
    evals.refuses(f"compare {run} {run} --metric pass^2", "needs a score of 1 for a pass")
