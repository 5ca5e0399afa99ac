"""A system that runs into a limit has failed. A fault of a server or a judge is no grade."""

import asyncio
import csv
import io

import pytest

from evals import run
from tests.support.gating import cases
from tests.support.server import calling, echo, failure, reply

pytestmark = [pytest.mark.usefixtures("in_the_workspace"), pytest.mark.in_process]

TOOLS = "solver=tools solver.args.functions=[kit:look]"


def number(request):
    return int(request.messages[0]["content"].removeprefix("Say w").removesuffix("."))


def table(evals, *runs, more=""):
    """Each run's score and mark."""
    out = evals(f"table {' '.join(map(str, runs))} --format csv {more}").out
    return [(float(row[1]), row[5]) for row in list(csv.reader(io.StringIO(out)))[1:]]


@pytest.mark.slow
def test_an_agent_that_loops_has_failed(evals, server, gate):
    def respond(request):
        n, is_steady = number(request), request.body["model"] == "steady"
        if is_steady or n < 8 or len(request.messages) > 8:
            return "wrong" if is_steady and n >= 18 else f"w{n}."
        return calling(("look", {}))

    server.respond = respond
    evals.write("kit.py", 'def look() -> str:\n    """Look."""\n    return "nothing"\n')
    line = f"{evals.samples(20)} {TOOLS} solver.args.max_turns=3"
    steady, done = evals(f"{line} model=steady").run, evals(line)
    report = done.run.report
    assert (report["status"], report["metrics"]["accuracy"]) == ("complete", 0.4)
    assert (report["samples"]["over_limit"], report["samples"]["errors"]) == (12, 0)
    assert "12 samples gave no answer within solver.args.max_turns=3" in done.out
    gate(steady, done.run, code=3)
    shown = evals(f"table {steady} {done.run}").out
    assert "**0.900**" in shown and "(12 over a limit)" in shown
    assert evals(f"rescore={done.run}").run.report["limits"] == report["limits"]
    sent = len(server.requests)
    evals(f"resume={done.run}")
    assert len(server.requests) == sent
    evals(f"resume={done.run} solver.args.max_turns=10")
    assert done.run.metrics["accuracy"] == 1 and "limits" not in done.run.report
    assert len(server.requests) == sent + 12 * 2


@pytest.mark.parametrize("template", ["match", "includes", "fuzzy_match"])
def test_a_model_that_spends_its_tokens_on_thought_has_failed(evals, server, template):
    server.respond = lambda r: echo(r) if number(r) < 2 else reply("<think>Let me", "length")
    report = evals(f"{evals.samples(5, template)} model.params.max_tokens=9").run.report
    assert report["metrics"]["accuracy"] == 0.4
    assert report["limits"] == {"model.params.max_tokens=9": 3}


@pytest.mark.slow
def test_no_answer_passes_no_prohibition():
    async def slow(text):
        await asyncio.sleep(60 * int(text))
        return "fine"

    rows = [{"input": str(n), "not_contains": "secret"} for n in range(2)]
    result = run("model.timeout=0.5", model=slow, data=rows)
    assert result["metrics"] == {"passed": 0.5, "checks/not_contains": 0.5}
    assert result["limits"] == {"model.timeout=0.5": 1}


def test_a_table_does_not_rank_errors_above_answers(evals, server):
    def respond(request):
        if request.body["model"] == "erratic":
            return echo(request) if number(request) < 16 else failure(400)
        return echo(request) if number(request) < 36 else "no"

    server.respond = respond
    line = f"{evals.samples(40)} tolerate_errors=0.9 concurrency=1"
    runs = [evals(f"{line} model={name}").run for name in ("erratic", "steady")]
    assert table(evals, *runs) == [(1, ""), (0.9, "best")]
    assert "(24 unscored)" in evals(f"table {runs[0]} {runs[1]}").out


@pytest.mark.slow
def test_a_table_does_not_call_a_score_tied_when_half_the_rows_do_not_pair(evals):
    def wrong_from(first):
        return lambda text: "ok" if int(text) % 50 < first or int(text) >= 200 else "no"

    a = run("label=a", model=wrong_from(40), data=cases(50) + cases(50, 200))
    b = run("label=b", model=wrong_from(40), data=cases(50) + cases(50, 100, contains="absent"))
    assert table(evals, a.folder, b.folder) == [(0.9, "best"), (0.4, "untested")]
    c = run("label=c", model=wrong_from(40), data=cases(50))
    assert table(evals, a.folder, c.folder) == [(0.9, "best"), (0.8, "untested")]


def test_a_table_has_the_score_that_the_run_reported(evals, server):
    evals.write(
        "halved.py",
        "from evals.elsuite.basic.match import Match\n\n"
        "class Halved(Match):\n"
        "    def run(self, recorder):\n"
        "        return {'accuracy': super().run(recorder)['accuracy'] / 2}\n",
    )
    server.respond = lambda request: echo(request) if number(request) < 2 else "no"
    halved = evals(f"{evals.samples(4)} eval.class=halved:Halved").run
    assert table(evals, halved)[0][0] == halved.metrics["accuracy"] == 0.25


def test_pass_at_k_is_a_metric_of_table_and_compare(evals, server):
    server.respond = lambda request: echo(request) if request.seen % 4 == 0 else "no"
    a, b = (evals(f"{evals.samples(6)} repeats=4").run for _ in range(2))
    assert table(evals, a, more="--metric pass@2")[0][0] == a.metrics["pass@2"] == 0.5
    assert evals(f"compare {a} {b} --metric pass@2 --json").json["b"]["mean"] == 0.5


def test_a_judges_failures_are_unscored(evals, server):
    verdicts = {"0": "Y", "1": "Y", "2": "Y", "3": "N"}
    server.respond = lambda r: next(
        (v for n, v in verdicts.items() if f"answer-{n}" in str(r.body)), "Hmm."
    )
    rows = [{"input": "q", "completion": f"answer-{n}", "criteria": "good"} for n in range(8)]
    line = f"{evals.samples(rows, 'classify')} modelgraded=closedqa judge=j model=recorded"
    report = evals(line).run.report
    assert (report["metrics"]["score"], report["samples"]["unscored"]) == (0.75, 4)
    assert report["worst_case"] == 3 / 8
    evals(f"{line} min_score=0.7", 3)


CUSTOM = """
import evals
from evals.record import record_metrics

class Safe(evals.Eval):
    def eval_sample(self, sample, rng):
        reply = self.completion_fn(sample["input"]).get_completions()[0]
        record_metrics(safe=(score := SCORE))
        return score

    def run(self, recorder):
        scores = self.eval_all_samples(recorder, self.get_samples())
        return {"safe": sum(scores) / len(scores)}
"""


def test_a_custom_eval_gets_no_credit_for_an_empty_reply(evals, server):
    server.respond = lambda r: echo(r) if number(r) < 2 else reply("<think>Let me", "length")
    line = f"{evals.samples(5)} eval.class=mine:Safe model.params.max_tokens=9"
    evals.env["PYTHONDONTWRITEBYTECODE"] = "1"
    evals.write("mine.py", CUSTOM.replace("SCORE", "'LEAK' not in reply"))
    done = evals(line).run
    assert done.metrics["safe"] == evals(f"rescore={done}").run.metrics["safe"] == 0.4
    evals.write("mine.py", CUSTOM.replace("SCORE", "100 - len(reply)"))
    report = evals(line, 1).run.report
    assert (report["metrics"]["safe"], report["errors"]["over_limit"]["count"]) == (97, 3)
