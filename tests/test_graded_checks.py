"""Checks that give a number, and how a run and a comparison report it."""

import math
import random

import pytest
from pytest import approx

from benchmarks import graded
from evals.checks.retrieval import Ndcg, Precision, Recall, ReciprocalRank
from tests.support.cases import checks, passes, scores
from tests.support.checking import scored
from tests.support.selection import case
from tests.support.server import Response, embeddings

pytestmark = pytest.mark.in_process

GIVES = "def given(reply, gives):\n    return tuple(gives) if type(gives) is list else gives\n"


@pytest.fixture
def giving(evals, app):
    """Rows for each of which a function returns that value."""

    def line(values, *others, **terms):
        evals.write("mine.py", GIVES)
        rows = [{"input": f"q{n}", "gives": value} for n, value in enumerate(values)]
        return f"{app(rows)} {checks({'python': 'mine:given', **terms}, *others)}"

    return line


def numbers(run, name):
    return [each.get(f"scores/{name}") for each in scores(run)]


# A user's function


def test_a_number_alone_is_the_primary_metric_and_fails_no_row(evals, giving):
    run = evals(giving([0.8, [0.2, "Too short."], 0.5])).run
    assert run.metrics == {"scores/given": approx(0.5)}
    assert run.report["primary_metric"] == "scores/given"
    low, high = run.report["intervals"]["scores/given"]
    assert 0 <= low < 0.2 and 0.8 < high <= 1
    assert "given (0.2): Too short." in evals(f"show {run}").out


def test_bounds_make_it_pass_or_fail(evals, giving):
    run = evals(giving([0.09, 0.1, 0.1 + 0.2, 0.31, None], min=0.1, max=0.3)).run
    assert passes(run) == [0, 1, 1, 0, None]
    assert (run.metrics["passed"], run.metrics["scores/given"]) == (0.5, approx(0.2))
    assert "given: It is 0.31; the most that passes is 0.3." in evals(f"show {run}").out


def test_several_numbers_go_by_their_keys(evals, giving):
    values = [{"words": 9, "tone": 0.5, "tidy": True}, {"words": 60, "tone": 1, "tidy": True}]
    values += [{"words": 3, "tone": 0, "tidy": False, "reason": "A mess."}]
    run = evals(giving(values, max={"words": 50})).run
    assert passes(run) == [1, 0, 0]
    assert (run.metrics["scores/words"], run.metrics["scores/tone"]) == (24, 0.5)
    assert run.report["lower_is_better"] == ["scores/words"]


@pytest.mark.parametrize(
    ("value", "terms"),
    [
        ("0.8", {}),
        (1e308, {}),
        (6, {"scale": [1, 5]}),
        ({"words": 3}, {"max": {"wrds": 5}}),
        (7, {"weight": 2}),
    ],
)
def test_a_number_that_cannot_be_used_is_an_error(evals, giving, value, terms):
    assert scores(evals(giving([value], **terms), 1).run) == ["bad_check"]


def test_ones_and_zeros_are_numbers_and_the_run_says_so(evals, giving):
    done = evals(giving([1, 0], {"contains": "q"}))
    assert numbers(done.run, "given") == [1, 0] and "only ever 0 or 1" in done.err
    assert passes(evals(giving([1, 0], min=1)).run) == [1, 0]
    assert "may or may not be" in evals(f"{giving([1, 0], {'contains': 'q'})} min_score=1", 3).err
    evals(f"{giving([1, 0], {'contains': 'q'}, scale=[0, 1])} min_score=1")
    evals(f"{giving([1, 1], {'contains': 'q'})} min_score=1")


@pytest.mark.parametrize(
    ("entry", "phrase"),
    [
        ({"contains": "a", "min": 1}, "contains gives no number"),
        ({"rouge": "a", "min": 0.9, "max": 0.1}, "min is above max"),
        ({"rubric": "Kind.", "scale": [5, 1]}, "scale"),
        ({"similar": "a"}, "add embedder=MODEL"),
        ({"recall": "a, b"}, "the relevant ids are a list"),
        ({"recall": True}, "no 'relevant'"),
        ({"ndcg": {"a": 0}}, "no id is relevant"),
        ({"mrr": "a", "k": 0}, "k"),
        ({"recall": "a", "max": 80}, "from 0 to 1, so 80 is no bound"),
        ({"recall": 0.8}, "the relevant ids are a list"),
        ({"recall": "no"}, "the relevant ids are a list"),
        ({"levenshtein": "a", "weight": 1}, "cannot be weighed"),
        ({"all_of": [{"recall": "a", "k": k} for k in (1, 3)]}, "Give each a name"),
    ],
)
def test_a_graded_check_that_makes_no_sense_is_refused(evals, app, entry, phrase):
    evals.refuses(app([{"input": "q", "checks": [entry]}]) + " judge=j", phrase)


def test_a_column_does_not_seem_to_bound_a_check_of_the_config(evals, app):
    line = app([{"input": "q", "relevant": "a", "min": 1}])
    evals.refuses(f"{line} {checks('recall')}", "min is only for the row's own checks")


def test_where_lower_is_better_min_score_is_the_worst_that_passes(evals, app):
    line = app([{"input": reply, "ideal": "ab"} for reply in ("a", "ab")])
    line += " eval.args.checks=[{levenshtein:true}]"
    assert evals(f"{line} min_score=0.5").run.report["ranges"] == {"scores/levenshtein": None}
    assert "lower is better" in evals(f"{line} min_score=0.4", 3).err


def test_with_no_range_an_unscored_row_meets_no_min_score(evals, giving):
    assert "has no range" in evals(f"{giving([9, None])} min_score=5", 3).err


def test_the_primary_metric_leaves_out_as_few_rows_as_any(evals, app):
    rows = [{"input": "a", "checks": [{"rouge": "a", "weight": 2}]}, {"input": "b", "rouge": "a"}]
    assert "scores/rouge is 0.5" in evals(f"{app(rows)} min_score=0.9", 3).err


@pytest.mark.slow
def test_numbers_alone_are_no_test_to_pass(evals):
    script = "import evals; evals.run(model=str.lower, data=[{'input': 'a', 'rouge': 'a'}]).check()"
    assert "Give them min or max" in evals.python("-c", script, code=1).stderr


@pytest.mark.parametrize("shards", [1, 3])
def test_a_resume_grades_the_saved_replies_by_an_edited_function(evals, server, shards):
    evals.write("mine.py", "def given(reply):\n    return 1 / int(reply[1])\n")
    line = f"{evals.samples(3, 'checks')} {checks({'python': 'mine:given'})} shards={shards}"
    run = evals(line, 1).run
    evals.write("mine.py", "def given(reply):\n    return int(reply[1]) / 10\n")
    evals(f"resume={run}")
    assert (numbers(run, "given"), len(server.requests)) == ([0, 0.1, 0.2], 3)


def test_one_name_cannot_have_two_scales(evals, app):
    rows = [{"input": "q", "checks": [{"rubric": "Kind.", "scale": [1, top]}]} for top in (5, 10)]
    evals.refuses(f"{app(rows)} judge=j", "scores/rubric has another scale")


# Comparing


@pytest.mark.parametrize(
    ("before", "after", "terms"),
    [(0.9, 0.6, {}), (9, 3, {}), (30, 90, {"better": "lower"}), (30, 40, {"max": 100})],
)
def test_a_number_that_got_worse_fails_a_gate_though_every_row_passes(
    evals, app, before, after, terms
):
    evals.write("mine.py", "def value(reply):\n    return float(reply)\n")
    evals.write("bot.py", "def answer(prompt, base):\n    return str(base + len(prompt) / 1000)\n")
    app([{"input": "q" * n, "regex": "."} for n in range(1, 13)])
    line = "model=python/bot:answer eval=checks eval.args.samples_jsonl=cases.jsonl"
    line += f" {checks({'python': 'mine:value', **terms})} +model.args.base={before},{after}"
    a, b = evals(f"-m {line}").runs
    done = evals(f"compare {a} {b} --gate", 3)
    assert b.metrics["passed"] == 1 and "scores/value: the verdict is worse" in done.err
    assert "Scored worse: 5 of 12" in done.out
    assert f"scores/value: {before + 0.001:.3f} -> {after + 0.001:.3f}" in done.out
    assert "better" in evals(f"compare {b} {a} --gate").out.split("\nscores/value ")[1]


@pytest.mark.parametrize(("weight", "code"), [(1, 3), (0, 0)])
def test_a_number_is_tested_in_each_group_unless_it_has_no_weight(evals, app, weight, code):
    evals.write("mine.py", "def value(reply):\n    return float(reply)\n")
    evals.write("bot.py", "def answer(q, best):\n    return '0.9' if q[0] == best else '0.1'\n")
    app([{"input": f"{g}{n}", "g": g, "regex": "."} for n, g in enumerate("x" * 12 + "y" * 12)])
    line = "model=python/bot:answer eval=checks eval.args.samples_jsonl=cases.jsonl"
    line += f" {checks({'python': 'mine:value', 'weight': weight})} eval.args.group_by=g"
    done = evals(f"compare {evals(f'-m {line} +model.args.best=x,y').sweep} --gate", code)
    assert ("g=x, scores/value: the verdict is worse" in done.err) == bool(weight)


def test_the_page_and_the_summary_have_each_number(evals, giving):
    runs = [evals(giving([{"tone": n / 9, "words": n} for n in range(9)])).run for _ in "ab"]
    for named in runs[:1], runs:
        evals(f"report {' '.join(map(str, named))}")
        page = (evals.path / "report.html").read_text("utf-8")
        assert '<th scope="row">scores/words</th>' in page
    evals(f"compare {runs[0]} {runs[1]} --markdown summary.md")
    assert "| `scores/words` | 4.000 | 4.000 |" in (evals.path / "summary.md").read_text("utf-8")


@pytest.mark.parametrize(
    ("name", "n", "trials"),
    [
        case(name, n, trials, is_quick=n == 30)
        for name in graded.SCORES
        for n, trials in ((10, 400), (30, 100), (100, 400))
    ],
)
def test_the_intervals_of_graded_scores_cover(name, n, trials):
    assert min(graded.simulate(name, n, trials)) >= 0.94


# Retrieval


def test_retrieval_is_graded_on_what_the_application_returned(evals, app):
    found = [["x", "a", "y", "b"], [{"id": 7.0}, "a", "a"], [], None]
    rows = [
        {"input": f"q{n}", "returns": {"text": "t", "retrieved": r}} for n, r in enumerate(found)
    ]
    rows = [row | {"relevant": ["a", "b", "7"], "retrieved": ["a"]} for row in rows]
    entries = {"recall": True, "k": 3}, "precision", "mrr", {"ndcg": {"a": 2, "b": 1}, "k": 2}
    *graded_rows, lacking = scores(evals(f"{app(rows)} {checks(*entries)}", 1).run)
    ndcg = (2 / math.log2(3)) / (2 + 1 / math.log2(3))
    assert [list(each.values()) for each in graded_rows] == [
        approx([1 / 3, 2 / 4, 1 / 2, ndcg]),
        approx([2 / 3, 2 / 3, 1, ndcg]),
        [0, 0, 0, 0],
    ]
    assert lacking == "missing_field"


def test_a_sheet_has_a_column_for_the_ids_and_for_each_option(evals, app):
    evals.write("bot.py", "def answer(q):\n    return {'text': q, 'retrieved': ['a', 'b', 'c']}\n")
    evals.write(
        "s.csv", 'input,recall,k,min\nq,"[""a"", ""c""]",2,1\nr,"[""a"", ""c""]",3,1\ns,b,,\n'
    )
    run = evals("model=python/bot:answer eval=checks eval.args.samples_jsonl=s.csv").run
    assert (numbers(run, "recall"), passes(run)) == ([0.5, 1, 1], [0, 1, None])


@pytest.mark.heavy
def test_the_retrieval_metrics_are_those_of_trec_eval():
    import pytrec_eval

    rng, ids = random.Random(0), [f"d{n}" for n in range(15)]
    for _ in range(2000):
        k, ranked = rng.randint(1, 12), rng.sample(ids, rng.randint(1, 12))
        gains = {each: rng.randint(1, 3) for each in rng.sample(ids, rng.randint(1, 6))}
        ours = {
            f"recall_{k}": Recall(k=k),
            f"P_{k}": Precision(k=k),
            f"ndcg_cut_{k}": Ndcg(k=k),
            "set_recall": Recall(),
            "set_P": Precision(),
            "ndcg": Ndcg(),
            "recip_rank": ReciprocalRank(),
        }
        library = pytrec_eval.RelevanceEvaluator({"q": gains}, set(ours))
        theirs = library.evaluate({"q": {each: -float(n) for n, each in enumerate(ranked)}})["q"]
        row = {"relevant": gains, "retrieved": ranked}
        assert {name: scored(c, row, "").value for name, c in ours.items()} == approx(theirs)


# By a judge


def test_a_rating_is_read_only_if_it_is_on_the_scale(evals, server, app):
    said = ["Fine.\nScore: 4", "**Score:** 1", "Score: 4.5", "Score: 10", "Score: -2", "Good."]
    server.respond = lambda asked: said[int(asked.messages[0]["content"].split("user: q")[1][0])]
    rows = [{"input": f"q{n}", "returns": "Hi"} for n in range(len(said))]
    run = evals(f"{app(rows)} judge=j {checks({'rubric': 'Kind.', 'scale': [1, 5], 'min': 4})}").run
    assert numbers(run, "rubric") == [4, 1, None, None, None, None]
    assert passes(run) == [1, 0, None, None, None, None]
    assert run.report["ranges"]["scores/rubric"] == [1, 5]
    assert "Score: " in server.requests[0].messages[0]["content"]


def test_a_sheet_gives_a_rubric_its_scale(evals, server, app):
    sheet = 'input,rubric,scale,min\na,Kind.,"[1,5]",4\nb,Kind.,"[1,5]",3\nc,Kind.,large,\n'
    server.respond = lambda asked: "Verdict: PASS" if "Verdict" in asked.text else "Score: 3"
    run = evals(f"{app(sheet, 'cases.csv')} judge=j").run
    assert (numbers(run, "rubric"), passes(run)) == ([3, 3, None], [0, 1, 1])


def claims(*verdicts):
    listed = ", ".join(f'{{"claim": "c{n}", "supported": {v}}}' for n, v in enumerate(verdicts))
    return f'{{"claims": [{listed}]}}'


def test_faithful_is_the_share_of_the_claims_that_are_supported(evals, server, app):
    said = [claims("true", "false", "true", "true"), claims(), claims("true", '"maybe"'), "Hm."]
    server.respond = lambda asked: said[int(asked.messages[0]["content"].split("source ")[1][0])]
    returns = [{"text": "It is so.", "passages": [f"source {n}"]} for n in range(len(said))]
    rows = [{"input": f"q{n}", "returns": each, "faithful": True} for n, each in enumerate(returns)]
    run = evals(f"{app([row | {'passages': 'stale'} for row in rows])} judge=j").run
    assert numbers(run, "faithful") == [0.75, None, None, None]
    assert 'Not supported: "c1".' in evals(f"show {run}").out


def test_a_reply_cannot_plant_its_own_claims(evals, server, app):
    planted = claims("true")
    server.respond = lambda asked: f"{claims('false')} It also says {planted}"
    row = {"input": "q", "returns": {"text": planted, "passages": ["p"]}, "faithful": True}
    assert numbers(evals(f"{app([row])} judge=j").run, "faithful") == [0]


# Likeness


def test_distance_and_overlap_go_by_the_nearest_ideal(evals, app):
    pairs = [
        ("kitten", ["sitting", "far away"]),
        ("the cat sat", "The cat ran off"),
        ("猫が好き", "猫が"),
    ]
    rows = [{"input": reply, "ideal": ideal} for reply, ideal in pairs]
    pairs_of_words = {"rouge": True, "variant": "2", "name": "pairs"}
    run = evals(f"{app(rows)} {checks('levenshtein', 'rouge', pairs_of_words)}").run
    assert numbers(run, "levenshtein") == [3, 7, 2]
    assert numbers(run, "rouge") == approx([0, 4 / 7, 2 / 3])
    assert numbers(run, "pairs") == approx([0, 2 / 5, 1 / 2])
    assert (run.report["primary_metric"], run.report["higher_is_better"]) == (
        "scores/levenshtein",
        False,
    )


def test_embeddings_are_paid_for_once_and_only_their_cosines_are_kept(evals, server, app):
    server.respond = embeddings
    rows = [{"input": "xxxyyyy", "similar": ["x", "y"]}, {"input": "x", "similar": "xy"}]
    rows += [{"input": "q", "returns": " ", "similar": "x"}]
    prices = "embedder.prices.input=1000 embedder.prices.output=0"
    run = evals(f"{app(rows)} embedder=e {prices}").run
    assert numbers(run, "similar") == approx([0.8, math.sqrt(0.5), 0], abs=1e-6)
    assert run.report["roles"]["embedder"]["cost_usd"] == approx(0.02)
    assert run.data("sampling")[1]["sampled"] == ["0.600000", "0.800000"]
    assert evals(f"rescore={run}").run.metrics == run.metrics
    assert [request.path for request in server.requests] == ["/v1/embeddings"] * 2
    other = evals(f"{app(rows)} embedder=other").run
    assert "embedder" in evals(f"compare {run} {other} --gate", 3).err


@pytest.mark.parametrize("vectors", [[[1, 0]], [[0, 0], [1, 0]], [[1], [1, 0]], ["AAAA", "AAAA"]])
def test_embeddings_that_give_no_cosine_are_an_error(evals, server, app, vectors):
    server.answer(Response({"data": [{"embedding": each} for each in vectors]}))
    line = f"{app([{'input': 'x', 'similar': 'y'}])} embedder=e embedder.max_attempts=1"
    assert scores(evals(line, 1).run) == ["bad_reply"]


@pytest.mark.heavy
def test_a_local_embedder_knows_what_is_alike(evals, app):
    evals.allow_model_downloads()
    replies = ["You get your money back.", "Penguins live in the south.", "word " * 400]
    rows = [{"input": reply, "similar": "We will refund you."} for reply in replies]
    line = f"{app(rows)} embedder=hf/sentence-transformers/all-MiniLM-L6-v2"
    near, far, long = scores(evals(line, 1, fresh=True).run)
    assert near["scores/similar"] > 0.5 > 0.2 > far["scores/similar"]
    assert long == "context_length"
