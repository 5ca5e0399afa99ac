"""Resume, rescore and the cache give each call of a user's code the reply that was its own."""

import itertools

import pytest

from tests.support.scaling import TWO_LOOPS, own_eval
from tests.support.server import echo, failure

ASKS_TWICE = """
import evals

class Twice(evals.Eval):
    def eval_sample(self, sample, rng):
        first = self.completion_fn("same")
        self.completion_fns[-1]("between")
        second = self.completion_fn("same")
        return [first.get_completions()[0], second.get_completions()[0], first.length]

    def run(self, recorder):
        return {"said": self.eval_all_samples(recorder, self.get_samples())[0]}

class Result:
    def __init__(self, text):
        self.text, self.length, self.api_key = text, len(text), "hunter2hunter2"

    def get_completions(self):
        return [self.text]

class Wrapper:
    def __init__(self, **kwargs):
        self.inner = evals.OpenAIChatCompletionFn(model="m")

    def __call__(self, prompt, **kwargs):
        return Result(self.inner(prompt).get_completions()[0])
"""

IN_THREADS = """
import contextvars
from concurrent.futures import ThreadPoolExecutor
import evals

class Votes(evals.Eval):
    def eval_sample(self, sample, rng):
        with ThreadPoolExecutor(4) as pool:
            asked = [
                pool.submit(contextvars.copy_context().run, self.completion_fn, "same")
                for _ in range(4)
            ]
        return sorted(each.result().get_completions()[0] for each in asked)

    def run(self, recorder):
        return {"said": self.eval_all_samples(recorder, self.get_samples())[0]}
"""

UNSEEDED_SOLVER = """
import os
from evals.solvers.solver import Solver, SolverResult

class Mine(Solver):
    def _solve(self, task_state, **kwargs):
        return SolverResult(os.environ["SAID"])
"""


def said(run):
    return run.log[-1]["final_report"]["said"]


def numbering(server, fails=lambda request: False):
    numbers = itertools.count()
    server.respond = lambda request: failure(400) if fails(request) else f"r{next(numbers)}"


def test_a_wrapper_asked_twice_gets_two_replies_and_its_attributes(evals, server):
    line = own_eval(evals, 1, ASKS_TWICE, "Twice")
    evals.write("reg/completion_fns/w.yaml", {"wrapper": {"class": "own_eval:Wrapper"}})
    numbering(server, lambda request: request.text == "between" and not request.seen)
    run = evals(f"{line} model=wrapper", 1).run
    evals(f"resume={run}")
    assert said(run) == said(evals(f"rescore={run}").run) == ["r0", "r2", 2]
    assert "hunter2" not in (run.folder / "events.jsonl").read_text()


@pytest.mark.slow
def test_identical_calls_from_several_threads_stay_apart(evals, server):
    numbers = itertools.count()
    server.respond = lambda request: server.wait_for(4) or f"r{next(numbers)}"
    line = own_eval(evals, 1, IN_THREADS, "Votes") + " cache=true"
    first = evals(line).run
    for run in first, evals(line).run, evals(f"rescore={first}").run:
        assert said(run) == ["r0", "r1", "r2", "r3"]
    assert len(server.requests) == 4


@pytest.mark.parametrize("shards", [1, 2])
@pytest.mark.in_process
def test_a_later_loop_is_done_again_when_an_earlier_error_is_mended(evals, server, shards):
    line = own_eval(evals, 3, TWO_LOOPS, "TwoLoops") + f" shards={shards} tolerate_errors=0.5"
    server.respond = lambda request: failure(400) if request.text == "Say w0." else echo(request)
    run = evals(line).run
    server.respond = echo
    evals(f"resume={run}")
    assert said(run) == ["then w0.", "then w1.", "then w2."]


@pytest.mark.slow
def test_a_solver_whose_episode_had_ended_is_not_paid_again(evals, server):
    evals.write("mine.py", UNSEEDED_SOLVER)
    evals.write("conf/solver/mine.yaml", {"name": "mine", "class": "mine:Mine"})
    line = f"--config-dir conf {evals.samples(1, 'classify')} modelgraded=fact judge=j solver=mine"
    server.answer(failure(400))
    run = evals(line.replace("model=m ", ""), 1, env={"SAID": "first"}).run
    server.answer("C")
    evals(f"resume={run}", env={"SAID": "second"})
    for each in run, evals(f"rescore={run}").run:
        assert each.data("judged")[0]["sampled"] == "first"


COUNTING_SOLVER = """
import os
from evals.solvers.solver import Solver, SolverResult

class Mine(Solver):
    turns = 0

    def _solve(self, task_state, **kwargs):
        self.turns += 1
        assert self.turns < int(os.environ["FAILS_AT"])
        return SolverResult(f"{os.environ['SAID']} {self.turns}")
"""


def test_a_solver_that_was_stopped_half_way_is_asked_every_turn_again(evals):
    evals.write("mine.py", COUNTING_SOLVER)
    turns = [{"input": "a", "checks": [{"equals": "new 1"}]}, "b"]
    line = evals.samples([{"turns": turns, "equals": "new 2"}], "checks")
    line = line.replace("model=m", "model.class=mine:Mine")
    run = evals(line, 1, env={"SAID": "old", "FAILS_AT": "2"}).run
    evals(f"resume={run}", env={"SAID": "new", "FAILS_AT": "9"})
    assert run.metrics["passed"] == evals(f"rescore={run}").run.metrics["passed"] == 1


@pytest.mark.in_process
def test_rows_with_one_prompt_keep_their_own_replies(evals, server):
    rows = [{"input": "same", "ideal": "x", "id": name} for name in "abc"]
    numbering(server, lambda request: request.seen == 1)
    first = evals(f"{evals.samples(rows)} concurrency=1", 1).run

    def replies(run):
        ids = {e["sample_id"]: e["data"]["id"] for e in run.events("sample_outcome")}
        return {ids[e["sample_id"]]: e["data"]["sampled"] for e in run.events("match")}

    assert replies(evals(f"rescore={first}", 1).run) == replies(first)
    evals.samples(rows[1:] + rows[:1])
    moved = evals(f"rescore={first} allow_changed_data=true", None).run
    assert replies(moved).items() >= replies(first).items()


@pytest.mark.in_process
def test_a_judge_asked_in_another_way_is_asked_again(evals, server):
    server.answer("C")
    first = evals(f"{evals.samples(1, 'classify')} modelgraded=fact judge=j").run
    evals(f"rescore={first} eval.args.eval_kwargs.temperature=1")
    assert [request.body["temperature"] for request in server.requests] == [0, 0, 1]


@pytest.mark.in_process
def test_replayed_calls_do_not_hide_what_a_new_judge_costs(evals, server):
    first = evals(evals.samples(60)).run
    server.forget()
    server.answer("C")
    evals(f"rescore={first} eval=classify modelgraded=fact judge=j budget.tokens=36", 1)
    assert len(server.requests) == 3
