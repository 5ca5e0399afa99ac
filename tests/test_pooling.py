"""`evals table --over`, and the table's other choices."""

import csv
import io
import json
import re
import shutil
from pathlib import Path
from statistics import fmean

import numpy as np
import pytest

from benchmarks import pooling
from benchmarks.simulated_runs import SimulatedRun
from evals.analysis.comparing.criteria import Criteria
from evals.analysis.comparing.shown_metrics import ShownMetrics
from evals.analysis.comparing.standings import standings
from evals.analysis.formats.table import Style, as_latex, as_markdown
from tests.support.answers import rows
from tests.support.server import failure

pytestmark = pytest.mark.in_process

LM_EVAL = Path(__file__).parent / "fixtures/other-tools/lm-eval/small"
SEEDS = "model.params.seed=1,2"
#: How many of twenty questions each model gets right under each seed.
RIGHT = {"a": {1: 20, 2: 8}, "b": {1: 16, 2: 16}, "c": {1: 4, 2: 6}}


def respond(request):
    right = RIGHT[request.body["model"]].get(request.body.get("seed"), 10)
    return "yes" if int(request.text.lstrip("q")) < right else "no"


@pytest.fixture
def study(evals, server):
    server.respond = respond
    line = evals.samples(rows(20)).removeprefix("model=m ")
    return lambda more, code=0: evals(f"{line} {more}", code)


def cells(evals, line):
    """By row, the fields of the first column, with its score as `score`."""
    header, *lines = csv.reader(io.StringIO(evals(f"table {line} --format csv").out))
    own = [name for name in header if name.startswith(header[1])]
    names = [name.removeprefix(header[1]).strip() or "score" for name in own]
    return {row[0]: dict(zip(names, row[1:], strict=False)) for row in lines}


def simulated(model, scores, seed=0, name="passed"):
    run = SimulatedRun(model, "e", {name: np.array(scores, float).reshape(len(scores), -1)})
    run.run_id, run.config["seed"] = f"{model}{seed}", seed
    return run


def table_of(runs, over=(), warn=print):
    return standings(runs, ShownMetrics(Criteria(), {}), warn, over)


@pytest.mark.slow
def test_the_luckier_seed_is_not_bold_and_pooling_finds_the_better_model(evals, study):
    sweep = study(f"-m model=a,b,c {SEEDS}").sweep
    apart = evals(f"table {sweep}")
    assert "**" not in apart.out and "†" not in apart.out
    assert "--over seed" in apart.out and "--over seed" in apart.err
    found = cells(evals, f"{sweep} --over seed")
    assert [(name, float(c["score"]), c["n"], c["mark"]) for name, c in found.items()] == [
        ("a", 0.7, "20", "tied"),
        ("b", 0.8, "20", "best"),
        ("c", 0.25, "20", ""),
    ]
    assert cells(evals, f"{sweep} --over model.params.seed") == found
    assert re.findall(
        r"\((\w) on .* more than chance", evals(f"table {sweep} --over seed").err
    ) == ["a"]
    # A repeat adds its number to the seed, so this run has the very same replies.
    repeated = study("model=a model.params.seed=1 repeats=2").run.report["intervals"]["accuracy"]
    assert [float(found["a"]["low"]), float(found["a"]["high"])] == pytest.approx(repeated)
    assert list(cells(evals, f"{sweep} --over seed --over model")) == ["pooled"]
    evals.refuses(f"table {sweep} --over sede", "No run has the setting sede")
    evals.refuses(f"table {sweep} --over eval", "its own column")


@pytest.mark.parametrize("seed", range(5))
def test_pooled_runs_are_one_run_with_repeats(seed):
    generator = np.random.default_rng(seed)
    scores = {m: generator.random((30, 3)) < generator.uniform(0.4, 0.9) for m in "abc"}
    if seed % 2:
        scores = {m: each * generator.integers(1, 5, (30, 3)) / 4 for m, each in scores.items()}
    runs = [simulated(m, each[:, n], n) for m, each in scores.items() for n in range(3)]
    pooled = table_of(runs, ["seed"]).columns[0].cells
    for name, cell in (
        table_of([simulated(*each) for each in scores.items()]).columns[0].cells.items()
    ):
        own = pooled[name]
        assert (own.n, own.mark) == (cell.n, cell.mark)
        assert (own.score, *own.interval) == pytest.approx((cell.score, *cell.interval))


@pytest.mark.slow
@pytest.mark.parametrize(
    "changes", ["all", *(pytest.param(c, marks=pytest.mark.slow) for c in ("draws", "questions"))]
)
def test_pooled_intervals_cover_and_equal_models_are_seldom_told_apart(changes):
    design = pooling.Design(30, 2, changes, 0.5 if changes == "all" else 0)
    covered, _, told_apart, _ = pooling.rates(design, 100)
    assert covered > 0.91 and told_apart < 0.08


@pytest.mark.slow
def test_a_setting_may_follow_the_seed_and_runs_need_no_sweep(evals, study):
    sweep = study("-m model=a,b seed=1,2 'model.params.seed=${seed}' 'label=${model.name}${seed}'")
    found = cells(evals, f"{sweep.sweep} --over seed")
    assert {name: cell["score"] for name, cell in found.items()} == {"a": "0.7", "b": "0.8"}
    runs = " ".join(map(str, sweep.runs))
    assert "table --over seed --over label" in evals(f"table {runs} --over seed").out
    assert cells(evals, f"{runs} {sweep.runs[0]} --over seed --over label") == found


def test_other_settings_keep_their_rows(evals, study):
    sweep = study(f"-m model=a {SEEDS} eval.args.system_prompt=Hi,Ho").sweep
    assert list(cells(evals, f"{sweep} --over seed")) == [
        "a system_prompt=Hi",
        "a system_prompt=Ho",
    ]
    by_seed = cells(evals, f"{sweep} --over eval.args.system_prompt").values()
    assert [(cell["score"], cell["mark"]) for cell in by_seed] == [("1.0", ""), ("0.4", "")]
    both = cells(evals, f"{sweep} --over seed --over system_prompt")
    assert (both["a"]["n"], both["a"]["runs"]) == ("20", "4 of 4 runs")


def test_a_cell_that_lacks_its_bad_seed_is_not_bold(evals, server, study):
    def failing(request):
        is_lost = (request.body["model"], request.body["seed"], request.text) == ("a", 2, "q3")
        return failure(400) if is_lost else respond(request)

    server.respond = failing
    sweep = study(f"-m model=a,b {SEEDS}", code=1).sweep
    done = evals(f"table {sweep} --over seed")
    assert "| 1.000? [0.839, 1.000] (1 of 2 runs, 1 incomplete) |" in done.out
    assert "**" not in done.out and "resume=" in done.err
    server.respond = respond
    again, lone = study("model=a model.params.seed=2").run, study("model=c model.params.seed=1").run
    found = cells(evals, f"{sweep} {again} {lone} --over seed").values()
    assert [(cell["runs"], cell["mark"]) for cell in found] == [
        ("2 of 2 runs", "tied"),
        ("2 of 2 runs", "best"),
        ("1 of 2 runs", "untested"),
    ]
    without = cells(evals, f"{sweep} {again} {study('model=c').run} --over seed")["c"]
    assert (without["runs"], without["mark"]) == ("1 run", "tied")


@pytest.mark.slow
def test_a_run_that_stopped_early_is_not_pooled(evals, server):
    server.respond = lambda request: "yes" if request.body["seed"] == 2 else "no"
    first = evals(f"{evals.samples(rows(200))} model.params.seed=1").run
    stopped = evals(f"rerun={first} model.params.seed=2 until=settled").run
    cell = cells(evals, f"{first} {stopped} --over seed")["m"]
    assert (cell["score"], cell["runs"]) == ("0.0", "1 of 2 runs, 1 stopped early")


def test_runs_with_the_same_seed_are_pooled_only_on_request(evals, study):
    runs = " ".join(str(study("model=b model.params.seed=1").run) for _ in range(2))
    evals.refuses(f"table {runs} --over seed", "--over run_id")
    assert cells(evals, f"{runs} --over run_id")["b"]["runs"] == "2 of 2 runs"


def test_a_seed_that_draws_other_rows_counts_each_question_once(evals, server):
    server.respond = lambda request: "yes" if int(request.text[1:]) % 3 else "no"
    line = evals.samples(rows(30), "match_with_solvers")
    sweep = evals(f"-m {line} eval.args.n_samples=15 seed=1,2").sweep
    asked = {int(request.text[1:]) for request in server.requests}
    cell = cells(evals, f"{sweep} --over seed")["m"]
    assert 15 < int(cell["n"]) == len(asked) < 30
    assert float(cell["score"]) == pytest.approx(fmean(bool(n % 3) for n in asked))
    assert "did not ask the same questions" in evals(f"table {sweep} --over seed").err


def test_a_seed_that_shuffles_the_options_asks_the_same_questions(evals, server):
    server.answer("Answer: A")
    data = [{"input": f"q{n}", "choices": ["x", "y"], "ideal": "x"} for n in range(20)]
    done = evals(f"-m {evals.samples(data, 'multiple_choice')} seed=1,3")
    scores = [run.metrics["accuracy"] for run in done.runs]
    cell = cells(evals, f"{done.sweep} --over seed")["m"]
    assert len(set(scores)) == 2
    assert (cell["n"], float(cell["score"])) == ("20", pytest.approx(fmean(scores)))


def test_two_wordings_of_a_question_are_not_independent(evals, server):
    server.respond = lambda request: "yes" if int(request.text[1:]) % 2 else "no"
    for letter in "pq":
        data = [{"id": f"T{n}", "input": f"{letter}{n}", "ideal": "yes"} for n in range(40)]
        line = evals.samples(data, name=f"{letter}.jsonl")
    done = evals(f"-m {line},p.jsonl")
    cell = cells(evals, f"{done.sweep} --over samples_jsonl")["m"]
    low, high = done.runs[0].report["intervals"]["accuracy"]
    assert cell["n"] == "80" and float(cell["high"]) - float(cell["low"]) >= high - low


def test_a_metric_that_is_no_mean_is_averaged_with_its_interval():
    runs = [simulated("a", [0, 1, 1, seed], seed) for seed in (0, 1)]
    for run, (score, ends) in zip(runs, [(0.2, (0.1, 0.4)), (0.4, (0.3, 0.5))], strict=True):
        run.report |= {"metrics": {"passed": score}, "intervals": {"passed": ends}}
    cell = table_of(runs, ["seed"]).columns[0].cells["a"]
    assert (cell.score, *cell.interval) == pytest.approx((0.3, 0.2, 0.45))
    runs[0].report["intervals"] = {}
    assert table_of(runs, ["seed"]).columns[0].cells["a"].interval is None


def test_plus_minus_gives_both_sides_of_a_lopsided_interval(evals, study):
    line = f"{study('model=a model.params.seed=1').run} {study('model=b').run} --plus-minus"
    shown = evals(f"table {line} --percent").out
    assert "**100.0** +0.0/-16.1 |" in shown and "50.0 ± 20.1 |" in shown
    assert "(%) |" in shown and "ends of its 95% interval" in shown
    tex = evals(f"table {line} --percent --format latex").out
    assert r"\textbf{100.0} $^{+0.0}_{-16.1}$" in tex and r"50.0 $\pm$ 20.1" in tex
    assert not re.search(r"(?<!\\)%", tex.partition("\n")[2])
    cell = cells(evals, f"{line} --percent")["a"]
    assert [float(cell[key]) for key in ("score", "minus", "plus")] == pytest.approx(
        [100, 16.11, 0], abs=0.01
    )


def test_only_a_share_becomes_a_percentage():
    run = simulated("a", [0.2, 0.4, 0.3], name="distance")
    assert "| 0.300 [" in as_markdown(table_of([run]), Style(percent=True))
    run.spec["ranges"] = {"distance": (0, 1)}
    assert "| 30.0 [" in as_markdown(table_of([run]), Style(percent=True))


def test_latex_needs_no_package_for_a_quotation_mark():
    tex = as_latex(table_of([simulated('"a"', [0, 1])]), Style())
    assert r"\texttt{\char34}a\texttt{\char34} &" in tex


def test_lm_evals_seeds_are_pooled(evals):
    for seed in 1, 2:
        folder = shutil.copytree(LM_EVAL, evals.path / f"seed{seed}")
        (path,) = folder.glob("results_*.json")
        results = json.loads(path.read_bytes())
        results["config"]["fewshot_seed"] = seed
        path.write_text(json.dumps(results), "utf-8")
    assert "**" not in evals("table seed1 seed2").out
    (alone,), (both,) = (
        cells(evals, each).values() for each in ("seed1", "seed1 seed2 --over seed")
    )
    assert both == alone | {"runs": "2 of 2 runs"}


@pytest.mark.slow
def test_each_eval_shows_its_own_metric(evals):
    sweep = evals("-m model=a,b eval=test-match,test-fuzzy-match,test-includes").sweep
    line = f"table {sweep} --percent --metric test-match=tokens"
    header, _, first, *_, caption = evals(
        f"{line} --metric test-fuzzy-match.dev.v1=f1_score"
    ).out.splitlines()
    assert re.findall(r"v1` \((.*?)\)", header) == [
        "`tokens`, lower is better",
        "`f1_score`, %",
        "`accuracy`, %",
    ]
    assert first.startswith("| `a` | **12.00** |")
    assert caption.endswith("The overall score leaves out `test-match.dev.v1`.")
    evals.refuses(f"{line} --metric test-macth=cost", "No run is of the eval", "test-match")
    evals.refuses(f"{line} --metric test-includes=acuracy", "accuracy")
    evals.refuses(f"{line} --metric test-match=cost", "one metric")
