"""`evals plot`."""

import sys

import pytest

from evals.analysis.comparing.criteria import Choices
from evals.analysis.comparing.shown_metrics import shown_metrics
from evals.analysis.figure.axis import axis_of, suits_log
from evals.analysis.figure.panels import panels
from evals.analysis.lookup import open_runs
from tests.support.answers import rows
from tests.support.server import failure

pytestmark = pytest.mark.in_process


def found(folders, x, over=(), percent=False):
    """The panels, and matplotlib's figure of them."""
    from evals.analysis.figure.drawing import figure_of

    runs = open_runs([str(each.folder) for each in folders], "outputs", None).runs
    made = panels(runs, shown_metrics(Choices(), runs), print, x, over)
    return made, figure_of(made, percent=percent)


def points(panel):
    return {name: [(p.x, p.cell.score) for p in own] for name, own in panel.series.items()}


@pytest.mark.parametrize(
    ("values", "places", "is_numeric"),
    [
        ("10 -1 0.5 1e-3", [10, -1, 0.5, 0.001], True),
        ("step-1000 step-500", [1000, 500], True),
        ("llama-3-70b llama-3-8b", [70e9, 8e9], True),
        ("pythia-1.4b-v0 pythia-70m-v0", [1.4e9, 70e6], True),
        ("sft-20 sft-3 rl-20 rl-3", [20, 3, 20, 3], True),
        ("gpt-4o llama-3 qwen-7b", [0, 1, 2], False),
        ("low medium high", [0, 1, 2], False),
        ("step-1000 step-500 final", [1, 0, 2], False),
        ("10 2 nan", [1, 0, 2], False),
    ],
)
def test_where_values_go(values, places, is_numeric):
    axis = axis_of("key", values.split())
    assert [axis.places[name] for name in values.split()] == pytest.approx(places)
    assert axis.is_numeric == is_numeric


def test_a_log_scale_is_for_values_that_multiply():
    assert suits_log([1, 2, 4, 8]) and suits_log([0, 10, 100, 1000])
    assert not any(map(suits_log, [range(0, 9000, 500), [1, 100], [-1, 1, 10, 100], [1, 2, 4]]))


@pytest.mark.slow
def test_checkpoints_make_a_line_for_each_family(evals, server):
    def respond(request):
        right = len(request.body["model"]) + request.body["seed"]
        return "yes" if int(request.text[1:]) < right else "no"

    server.respond = respond
    line = evals.samples(rows(10)).replace("model=m", "model=a-100,a-5,rl-5,rl-100")
    sweep = evals(f"-m {line} model.params.seed=0,2").sweep
    made, figure = found([sweep], "model", ["seed"], percent=True)
    assert points(made.panels[0]) == {"a-N": [(5, 0.4), (100, 0.6)], "rl-N": [(5, 0.5), (100, 0.7)]}
    drawn = [(list(each.get_xdata()), list(each.get_ydata())) for each in figure.axes[0].lines]
    interval = made.panels[0].series["a-N"][0].cell.interval
    assert ([5, 100], [40, 60]) in drawn and ([5, 5], [100 * end for end in interval]) in drawn
    assert figure.axes[0].get_ylabel() == "accuracy (%)"
    assert points(found([sweep], "seed")[0].panels[0])["a-5"] == [(0, 0.3), (2, 0.5)]
    assert len(found([sweep], "model")[0].panels[0].series) == 4
    evals.refuses(f"plot {sweep} --x step", "No run has the setting step")
    evals.refuses(f"plot {sweep} --x seed --over seed", "both")
    evals.refuses(f"plot {sweep} --x cost", "No run has a known cost")


def test_runs_of_no_sweep_and_a_point_that_lacks_samples(evals, server):
    server.respond = lambda r: failure(400) if (r.text, r.body["top_p"]) == ("q0", 1) else "yes"
    line = f"{evals.samples(rows(4))} tolerate_errors=0.5"
    runs = [evals(f"{line} model.params.top_p={value}").run for value in (1, 0.5)]
    made, figure = found(runs, "top_p")
    assert [(p.x, p.is_partial) for p in made.panels[0].series["m"]] == [(0.5, False), (1, True)]
    hollow = [each for each in figure.axes[0].lines if each.get_markerfacecolor() == "white"]
    assert [list(each.get_xdata()) for each in hollow] == [[1]]
    assert "hollow" in figure.texts[0].get_text()


def test_a_sweep_over_data_is_one_panel(evals):
    for size in 2, 8:
        data = [{"input": f"Say {size}{n}", "ideal": f"{size}{n}"} for n in range(3)]
        line = evals.samples(data, name=f"{size}k.jsonl")
    (panel,) = found([evals(f"-m {line},2k.jsonl").sweep], "samples_jsonl")[0].panels
    assert points(panel) == {"m": [(2000, 1), (8000, 1)]}


def test_an_unknown_cost_is_named_and_not_drawn_as_free(evals):
    line = evals.samples(3)
    priced = evals(f"{line} model.prices.input=100 model.prices.output=500").run
    made, figure = found([priced, unpriced := evals(f"{line} model=own").run], "cost")
    assert points(made.panels[0]) == {"m": [(pytest.approx(2), 1)]}
    assert figure.texts[0].get_text().endswith("own.")
    assert "The cost of own" in evals(f"plot {priced} {unpriced} --x cost -o cost.png").err
    assert (evals.path / "cost.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.slow
def test_names_stay_text_and_fonts_are_embedded(evals, monkeypatch):
    import matplotlib

    # As a user's matplotlibrc may have it.
    monkeypatch.setitem(matplotlib.rcParams, "text.usetex", True)
    run = evals([*evals.samples(3).split(), r"label='_a $\nonsense{$ <b>'"]).run
    for name in "a.pdf", "b.pdf", "a.svg":
        evals(f"plot {run} --x seed --x-label Draw -o figures/{name}")
    pdf, again, svg = (evals.path / "figures" / name for name in ("a.pdf", "b.pdf", "a.svg"))
    assert b"/FontFile2" in pdf.read_bytes() and b"/Type3" not in pdf.read_bytes()
    assert pdf.read_bytes() == again.read_bytes()
    assert r"_a $\nonsense{$ &lt;b&gt;" in svg.read_text("utf-8")
    assert "<!-- Draw -->" in svg.read_text("utf-8")


def test_it_writes_only_figures_and_names_its_extra(evals, monkeypatch):
    run, paper = evals(evals.samples(3)).run, evals.write("paper.tex", "Mine.")
    evals.refuses(f"plot {run} --x seed -o paper.tex", ".pdf, .svg or .png")
    assert paper.read_text("utf-8") == "Mine."
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    evals.refuses(f"plot {run} --x seed", "'plot' extra", "pip install")
