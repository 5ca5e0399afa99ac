"""`compare --confirm`: the rows that flipped are asked again."""

import itertools
import math
import random
import shutil
import signal
from collections import Counter
from pathlib import Path

import pytest

import evals as package
from benchmarks import confirming
from evals.analysis.stats.confirming import Pool, evidence_of_change, evidence_of_loss
from tests.support.gating import cases, failing
from tests.support.repositories import commit
from tests.support.server import failure, reply
from tests.support.workspace import Run

pytestmark = pytest.mark.in_process


class Models:
    """`old` passes every row but 5, and `new` breaks rows 0 and 1, and fails 2 and 3 once."""

    def __init__(self, broken=(0, 1), fixed=()):
        self.wrong = {"old": set(fixed) | {5}, "new": set(broken) | {5}}
        self.asked = Counter()

    def __call__(self, request):
        model, row = request.body["model"], int(request.text)
        self.asked[model, row] += 1
        slips = model == "new" and row in (2, 3) and self.asked[model, row] == 1
        return "no" if slips or row in self.wrong[model] else "ok"


def both(evals, server, models=None, settings=""):
    server.respond = models or Models()
    evals.write("cases.jsonl", cases(20))
    line = f"eval=checks eval.args.samples_jsonl=cases.jsonl {settings}"
    a, b = (evals(f"model={name} {line}").run for name in ("old", "new"))
    server.forget()
    return f"compare {a} {b}", a, b


def ids(rows):
    return sorted(row["id"] for row in rows)


def draws_of(run):
    return [Run(folder) for folder in sorted(run.folder.glob("draws/*"))]


def test_fresh_draws_tell_broken_rows_from_flaky_ones(evals, server):
    compare, a, b = both(evals, server, settings="cache=true model.params.seed=7")
    assert "Gate passed" in evals(f"{compare} --gate").err
    found = evals(f"{compare} --confirm --gate --json", 3).json
    assert (ids(found["broken"]), ids(found["flaky"])) == (["r0", "r1"], ["r2", "r3"])
    assert (found["verdict"], found["worse_on_these_rows"]) == ("undecided", True)
    assert found["confirmation"]["draws"] == len(server.requests) <= 2 * 5 * 4
    assert {request.text for request in server.requests} == {"0", "1", "2", "3"}
    asked = [(r.body["model"], r.text, r.body["seed"]) for r in server.requests]
    assert len(set(asked)) == len(asked) and 7 not in {seed for *_, seed in asked}

    server.forget()
    later = evals(f"{compare} --gate --markdown summary.md --junit junit.xml", 3).out
    assert "B is worse than A on these rows." in later and "0 fixed, 2 broken, 2 flaky" in later
    assert "On other questions like them, the verdict is undecided" in later
    assert "Flaky: 2 of 2" in (evals.path / "summary.md").read_text()
    assert (evals.path / "junit.xml").read_text().count("It is flaky.") == 2
    evals(f"report {a} {b}")
    assert "Keep A: B is worse on these rows" in (evals.path / "report.html").read_text("utf-8")
    evals(f"{compare} --confirm")
    assert not server.requests


def test_flaky_rows_alone_pass_even_where_they_fill_a_group(evals, server):
    server.respond = lambda r: "no" if r.seen == 1 and int(r.text) < 4 else "ok"
    evals.write("cases.jsonl", cases(4, topic="x") + cases(16, 4, topic="y"))
    sweep = evals("-m model=old,new eval=checks eval.args.samples_jsonl=cases.jsonl").sweep
    evals(f"compare {sweep} --by topic --gate", 3)
    done = evals(f"compare {sweep} --by topic --confirm --max-broken 0")
    assert done.out.startswith("No loss shows on these rows.") and "4 flaky" in done.out


def test_max_broken_counts_breaks_whatever_was_fixed(evals, server):
    compare, *_ = both(evals, server, Models(broken=[0, 1], fixed=[6, 7, 8]))
    evals.refuses(f"{compare} --max-broken 1", "Add --confirm")
    evals(f"{compare} --confirm --max-broken 2")
    assert "2 rows are broken" in evals(f"{compare} --max-broken 1", 3).err


@pytest.mark.slow
def test_a_check_that_breaks_is_confirmed_where_its_row_fails_anyway(in_the_workspace):
    rows = cases(6, not_contains="rude")
    a = package.run(model=failing([0]), data=rows)
    b = package.run(model=lambda text: "rude" if text == "0" else "ok", data=rows)
    found = package.compare(a, b, confirm=True)
    assert found["checks"]["checks/not_contains"]["worse_on_these_rows"]
    with pytest.raises(AssertionError, match=r"(?s)Broken: 1 of 1.*B passed 0 of"):
        found.check()


@pytest.mark.slow
def test_a_budget_covers_b_and_the_draws_and_a_higher_one_goes_on(evals, server):
    compare, _, b = both(evals, server, settings=f"budget.tokens={12 * 26} concurrency=1")
    done = evals(f"{compare} --confirm --gate", 1)
    assert len(server.requests) == 6 and "yet to be asked again" in done.err
    evals(f"{compare} --gate", 1)
    found = evals(f"{compare} --confirm --gate --json --budget tokens=9000", 3).json
    assert found["confirmation"]["draws"] == len(server.requests)
    assert sum(len(draw.outcomes) for draw in draws_of(b)) == len(server.requests)


@pytest.mark.slow
def test_a_kill_loses_only_the_request_in_flight(evals, server):
    compare, *_ = both(evals, server, models := Models(), "concurrency=1")
    server.respond = lambda r: server.hang() if len(server.requests) == 11 else models(r)
    running = evals.start(f"{compare} --confirm")
    server.wait_for(11)
    running.signal(signal.SIGKILL).wait(None)
    found = evals(f"{compare} --confirm --json").json
    assert (found["confirmation"]["draws"] + 1, len(found["broken"])) == (len(server.requests), 2)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("of_old", "why"),
    [
        (failure(404, "model_not_found"), "old"),
        (reply("ok", model="successor"), "Another model answers in its place: successor"),
    ],
)
def test_only_b_is_asked_if_the_model_of_a_has_gone(evals, server, of_old, why):
    compare, *_ = both(evals, server, models := Models(broken=[0, 1, 6, 7]))
    server.respond = lambda request: of_old if request.body["model"] == "old" else models(request)
    found = evals(f"{compare} --confirm --gate --json", 3).json
    assert why in found["confirmation"]["why_only_b"]
    assert (ids(found["broken"]), ids(found["flaky"])) == (["r0", "r1", "r6", "r7"], ["r2", "r3"])
    assert found["broken"][0]["draws"]["a"]["asked"] == 0


def test_one_address_and_the_same_settings_are_never_asked_as_a(evals, server):
    server.answer("ok")
    evals.write("cases.jsonl", cases(20))
    a = evals(line := "model=m eval=checks eval.args.samples_jsonl=cases.jsonl").run
    server.respond = lambda request: "no" if int(request.text) < 4 else "ok"
    b = evals(line).run
    assert "B would answer in its place" in evals(f"compare {a} {b} --confirm --gate", 3).out
    assert {draw.config["provenance"]["draw"]["of"] for draw in draws_of(b)} == {b.folder.name}


APP = "import facts\n\ndef answer(text):\n    return 'no' if int(text) < facts.BROKEN else 'ok'\n"
ON_APP = "model=python/app:answer eval=checks eval.args.samples_jsonl=cases.jsonl"


@pytest.mark.slow
@pytest.mark.parametrize("has_git", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_edited_code_is_never_asked_as_a(evals, has_git):
    evals.write("cases.jsonl", cases(20))
    evals.write("app.py", APP)
    evals.write("facts.py", "BROKEN = 0")
    if has_git:
        commit(evals.path)
    a = evals(f"{ON_APP} seed=1").run
    evals.write("facts.py", "BROKEN = 4  # now")
    b = evals(ON_APP).run
    evals.write("facts.py", "BROKEN = 5")
    evals.refuses(f"compare {a} {b} --confirm", "cannot be asked again", "has changed")
    evals.write("facts.py", "BROKEN = 4  # now")
    found = evals(f"compare {a} {b} --confirm --gate --json", 3).json
    of_a = found["broken"][0]["draws"]["a"]
    assert of_a["passed"] == of_a["asked"] and bool(of_a["asked"]) == has_git


@pytest.mark.slow
def test_draws_are_not_graded_by_other_checks_than_the_runs(evals, server):
    evals.write("own.py", "def fine(reply):\n    return True")
    compare, *_ = both(evals, server, settings="eval.args.checks=[{python:own:fine}]")
    evals.write("own.py", "def fine(reply):\n    return False")
    assert "have been edited" in evals(f"{compare} --confirm", 2).err
    evals.write("own.py", "def fine(reply):\n    return True")
    found = evals(f"{compare} --confirm --json").json
    assert (len(found["broken"]), found["confirmation"]["draws"]) == (2, len(server.requests))


def test_an_error_in_a_draw_is_no_pass(evals, server):
    compare, *_ = both(evals, server, models := Models(), "model.max_attempts=1")
    server.respond = lambda r: failure(500) if r.text == "0" and r.seen == 1 else models(r)
    evals(f"{compare} --confirm", 1)
    assert len(evals(f"{compare} --confirm --gate --json", 3).json["broken"]) == 2


@pytest.mark.slow
def test_a_graded_score_is_asked_again_only_where_it_moved_far(in_the_workspace):
    rows, checks = (
        [{"id": f"r{n}", "input": str(n)} for n in range(6)],
        [{"python": float, "scale": [0, 1]}],
    )
    a = package.run(model=lambda text: "0.9", data=rows, checks=checks)
    b = package.run(
        model=lambda text: {"0": "0.6", "1": "0.8"}.get(text, "0.9"), data=rows, checks=checks
    )
    found = package.compare(a, b, confirm=True, metric="scores/float")
    assert found["worse_on_these_rows"]
    assert {row["id"]: "draws" in row for row in found["broken"]} == {"r0": True, "r1": False}


def test_recorded_replies_cannot_be_asked_again(evals):
    runs = []
    for name, said in ("a", "ok"), ("b", "no"):
        evals.write(f"{name}.jsonl", cases(2, completion="ok") + cases(1, 2, completion=said))
        runs.append(evals(f"model=recorded eval=checks eval.args.samples_jsonl={name}.jsonl").run)
    evals.refuses(f"compare {runs[0]} {runs[1]} --confirm", "recorded in its data")


def test_stored_draws_are_found(evals):
    shutil.copytree(Path(__file__).parent / "fixtures/confirmed", evals.path, dirs_exist_ok=True)
    found = evals("compare a b --gate --json", 3).json
    assert (ids(found["broken"]), found["confirmation"]["finished"]) == (["r0"], True)


@pytest.mark.parametrize("pairs", [1, 2, 5, 9])
def test_equal_chances_give_a_row_evidence_of_one_at_most_on_average(pairs):
    def chance(passed, p):
        return math.comb(pairs, passed) * p**passed * (1 - p) ** (pairs - passed)

    results = list(itertools.product(range(pairs + 1), repeat=2))
    for p in (n / 20 for n in range(21)):
        mean = sum(
            chance(a, p) * chance(b, p) * evidence_of_change(a, b, pairs) for a, b in results
        )
        assert mean <= 1 + 1e-9
    spread = sum(chance(n, 0.5) * evidence_of_loss(n, pairs - n) for n in range(pairs + 1))
    assert spread == pytest.approx(1)


def test_a_pool_is_linear_in_each_row_and_holds_any_number():
    rng = random.Random(0)
    for _ in range(50):
        others, (x, y) = (
            [rng.expovariate(1) for _ in range(rng.randrange(9))],
            rng.sample(range(9), 2),
        )
        first, second, middle = (Pool([*others, e]).evidence for e in (x, y, (x + y) / 2))
        assert middle == pytest.approx((first + second) / 2)
    assert Pool([1, 1, 1]).evidence == pytest.approx(1)
    plenty = evidence_of_change(5000, 0, 5000)
    assert Pool([plenty] * 5000).chance(plenty) == pytest.approx(1)


def test_forty_plain_breaks_take_little_more_than_one_round():
    *failures, share = confirming.rates(confirming.SMALL.changed(40), 5)
    assert failures == [1, 1, 1] and share < 1.3


@pytest.mark.slow
@pytest.mark.parametrize("parts", [{}, {"groups": 10, "checks": 4}])
def test_the_error_rates_hold_in_simulation(parts):
    design = confirming.SMALL._replace(**parts)
    assert confirming.rates(design, 100)[2] <= 0.05
    _, caught, _, share = confirming.rates(design.changed(4), 60)
    assert caught >= 0.95 and share <= 0.6


@pytest.mark.slow
def test_a_row_on_which_b_always_fails_with_an_error_is_broken(in_the_workspace):
    a = package.run(model=failing(), data=cases(12))
    b = package.run(
        "tolerate_errors=0.4", model=lambda text: "ok" * (1 // bool(int(text))), data=cases(12)
    )
    found = package.compare(a, b, confirm=True)
    assert [row["reason_b"][:28] for row in found["broken"]] == ["exception: ZeroDivisionError"]
    with pytest.raises(AssertionError, match="worse on these rows"):
        found.check()


def test_max_broken_counts_a_new_row_that_b_fails(in_the_workspace):
    a, b = (package.run(model=failing([9]), data=cases(count)) for count in (9, 11))
    assert not package.compare(a, b, confirm=True, max_broken=0)["suite"]["gate"]["passed"]
    assert package.compare(a, b, confirm=True, max_broken=1)["suite"]["gate"]["passed"]


def test_an_error_of_a_hides_no_row_that_b_fails(in_the_workspace):
    erring = lambda text: "ok" * (1 // bool(int(text)))  # noqa: E731
    a = package.run("tolerate_errors=0.4", model=erring, data=cases(12))
    b, mended = (package.run(model=failing(rows), data=cases(12)) for rows in ([0], []))
    with pytest.raises(AssertionError, match="B fails 1 row for which A has no reply"):
        package.compare(a, b, confirm=True).check()
    assert package.compare(a, mended, confirm=True)["suite"]["gate"]["passed"]
