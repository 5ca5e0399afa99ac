"""The sentence that the page leads with."""

import html
import re

import pytest

from tests.support import pages
from tests.support.server import failure

pytestmark = pytest.mark.in_process


def wrong(*numbers):
    return dict.fromkeys(range(*numbers), "No")


def failing(*numbers):
    return dict.fromkeys(range(*numbers), failure(400))


def advice(evals, arguments):
    return html.unescape(re.search("<h1>(.*)</h1>", pages.Page(evals, arguments).source)[1])


ROWS = [{"input": f"Say w{n}.", "ideal": f"w{n}.", "half": n // 20} for n in range(40)]
TOLERANT = "tolerate_errors=0.5"
BY_HALF = "eval.args.group_by=half"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("old", "new", "overrides", "options", "expected"),
    [
        (wrong(6), {}, "", "", "Switch to B: it is better, and that is unlikely to be chance."),
        (
            wrong(9),
            {},
            "",
            "--metric accuracy",
            "Switch to B: it is better on accuracy, and that is very",
        ),
        ({}, wrong(12), "", "", "Keep A: B is worse, and that is almost certainly not chance."),
        (wrong(40), wrong(40), "", "--margin 0.1", "Check the test before you decide"),
        ({}, wrong(2), "", "", "Test more samples before you decide: so far, any difference"),
        (
            {},
            {},
            "",
            "--margin 0.1",
            "Use either: with 95% confidence, they differ by no more than 0.1.",
        ),
        (
            wrong(20),
            wrong(20, 27),
            BY_HALF,
            "",
            "Keep A: B is better overall but worse on half=1, and",
        ),
        (wrong(20), wrong(20, 28), "", "--by half", "Keep A: B is better overall but worse"),
        (wrong(9), failing(39, 40), "", "", "Do not decide yet: 1 run is incomplete"),
        (
            wrong(6),
            failing(38, 40),
            TOLERANT,
            "",
            "Do not decide yet: some samples of B have no score",
        ),
        (wrong(9) | failing(30, 40), {}, TOLERANT, "", "Do not decide yet: 25% of the samples"),
    ],
)
def test_what_to_do_and_how_sure(evals, old, new, overrides, options, expected):
    sweep = pages.scripted(evals, ROWS, overrides, old=old, new=new).sweep
    assert advice(evals, f"{sweep} {options}").startswith(expected)
    if expected.startswith(("Switch", "Use", "Keep")):
        evals(f"compare {sweep} {options} --gate", code=3 * expected.startswith("Keep"))


def test_a_better_score_does_not_excuse_a_row_that_must_pass(evals):
    rows = [*ROWS[:-1], ROWS[-1] | {"must_pass": True}]
    sweep = pages.scripted(evals, rows, old=wrong(20), new=wrong(39, 40)).sweep
    assert advice(evals, sweep) == "Keep A: B did not pass 1 row that must pass."


def test_unread_replies_are_not_taken_for_a_worse_model(evals, server):
    server.respond = lambda request: "7" if request.body["model"] == "m" else "No idea"
    line = evals.samples([{"input": f"Q{n}", "ideal": 7} for n in range(8)], "numeric")
    sweep = evals("-m " + line.replace("model=m", "model=m,n")).sweep
    assert advice(evals, sweep).startswith("Read the replies before you decide")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("b", "c", "expected"),
    [
        (wrong(40), {}, "Switch to c: it is better"),
        (wrong(40), wrong(40), "Keep a: the others are worse"),
        (wrong(40), wrong(19), "Keep a for now: none of the others is shown to be better."),
    ],
)
def test_of_several_it_names_the_one_to_take(evals, b, c, expected):
    sweep = pages.scripted(evals, ROWS, a=wrong(20), b=b, c=c).sweep
    assert advice(evals, sweep).startswith(expected)


def test_an_interval_that_looks_decided_is_explained(evals):
    sweep = pages.scripted(evals, 5, old=wrong(5), new={}).sweep
    assert "can exclude zero while its verdict is undecided" in evals(f"compare {sweep}").out


@pytest.mark.slow
def test_of_several_winners_it_names_the_best_and_of_equals_any(evals):
    sweep = pages.scripted(evals, ROWS, a=wrong(30), b=wrong(15), c={}).sweep
    assert advice(evals, sweep).startswith("Switch to c: it scores best of the 2 that are better")
    sweep = pages.scripted(evals, ROWS, a={}, b={}, c={}).sweep
    assert advice(evals, f"{sweep} --margin 0.1").startswith("Use any of them")


@pytest.mark.slow
def test_a_change_that_harms_one_model_is_not_advised_for_helping_another(evals):
    before = pages.scripted(evals, ROWS, small=wrong(20), large={}).sweep
    after = pages.scripted(evals, ROWS, small={}, large=wrong(20)).sweep
    assert re.match(r"Keep large \S+: large \S+ is worse", advice(evals, f"{before} {after}"))


@pytest.mark.slow
def test_a_lower_cost_does_not_vouch_for_the_scores(evals):
    def priced(price, mistakes):
        prices = f"model.prices.input={price} model.prices.output={price}"
        return pages.scripted(evals, ROWS, prices, m=mistakes).run

    dear, cheap, as_good = priced(10, {}), priced(1, wrong(4)), priced(1, {})
    both = "--metric primary --metric cost"
    assert advice(evals, f"{dear} {cheap} {both}") == (
        "Test more samples before you switch: B is better on cost, but its accuracy may be worse "
        "by up to 0.231."
    )
    assert advice(evals, f"{dear} {cheap} --metric cost").startswith("Compare the scores too")
    assert advice(evals, f"{dear} {as_good} {both} --margin 0.1").startswith("Switch to B")
    assert advice(evals, f"{dear} {dear}").startswith("There is nothing to decide")


def test_one_eval_that_nobody_passes_is_named(evals):
    evals.write("hard.jsonl", [{"input": "Say w0.", "ideal": "Impossible"}])
    both = "eval.args.samples_jsonl=samples.jsonl,hard.jsonl"
    sweep = pages.scripted(evals, 4, both, old={}, new={}).sweep
    assert advice(evals, sweep).startswith("Do not decide yet: match.dev.v1 hard.jsonl: every")
