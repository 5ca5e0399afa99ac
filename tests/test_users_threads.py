"""A user's plain code beside the event loop: where it runs, and that it never waits for ever."""

import pytest

from tests.support.scaling import own_eval
from tests.support.server import calling, echo, failure

CODE = """
import sqlite3, threading
import evals
from evals.elsuite.basic.match import Match
from evals.record import record_match
from evals.solvers.solver import Solver, SolverResult

LOCAL, LOCK = threading.local(), threading.RLock()

class Notes(Solver):
    def _solve(self, task_state, **kwargs):
        if not hasattr(self, "db"):
            self.db = sqlite3.connect(":memory:")
        return SolverResult(str(self.db.execute("SELECT 7").fetchone()[0]))

class Awaits(Solver):
    async def _solve(self, task_state, **kwargs):
        return SolverResult("7")

class Reads:
    def __call__(self, prompt, **kwargs):
        with LOCK:
            return SolverResult(LOCAL.answer)

class Async:
    async def __call__(self, prompt, **kwargs):
        return SolverResult("")

class Sets(evals.Eval):
    def eval_sample(self, sample, rng):
        LOCAL.answer = sample["ideal"]
        with LOCK:
            record_match(self.completion_fn(sample["input"]).get_completions() == [sample["ideal"]])

    def run(self, recorder):
        self.recorder = recorder
        self.eval_all_samples(recorder, self.get_samples())

class Nests(Sets):
    def eval_sample(self, sample, rng):
        if "inner" not in sample:
            self.eval_all_samples(self.recorder, [{"inner": True}])
        record_match(True)

class Blocks(Sets):
    async def eval_sample(self, sample, rng):
        self.completion_fn("?")

class HasTask(Match):
    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        self.task = "Say it."

class Held:
    model = evals.OpenAIChatCompletionFn(model="m")

    def __call__(self, prompt, **kwargs):
        return self.model(prompt, **kwargs)
"""


@pytest.mark.parametrize("solver", ["Notes", "Awaits"])
def test_a_solver_answers_every_turn_of_a_sample(evals, solver):
    evals.write("mine.py", CODE)
    line = evals.samples([{"turns": ["a", "b", "c"], "equals": "7"}] * 12, "checks")
    assert evals(line.replace("model=m", f"model.class=mine:{solver}")).run.metrics["passed"] == 1


def own(evals, name, model=None):
    evals.write("models.py", CODE)
    line = own_eval(evals, 4, CODE, name)
    return line.replace("model=m", f"model.class=models:{model}") if model else line


def test_a_completion_function_runs_on_the_thread_of_the_eval_that_calls_it(evals):
    evals.write("mine.py", CODE)
    line = evals.samples(6).replace("model=m", "model.class=mine:Reads eval.class=mine:Sets")
    assert evals(line).run.metrics["accuracy"] == 1


def test_a_sample_may_run_a_loop_of_its_own(evals):
    assert len(evals(own(evals, "Nests") + " concurrency=1").run.events("sample_outcome")) == 8


def test_async_code_that_would_wait_for_itself_is_told_so(evals):
    errors = evals(own(evals, "Blocks", "Async"), 1).run.report["errors"]
    assert "asyncio.to_thread" in errors["exception"]["example"]


def test_a_subclass_may_have_a_task_of_its_own(evals):
    assert evals(own(evals, "HasTask")).run.metrics["accuracy"] == 1


def test_a_model_that_a_module_holds_serves_the_run_after_one_that_was_stopped(evals, server):
    evals.write("mine.py", CODE)
    line = evals.samples(2).replace("model=m", "model.class=mine:Held")
    server.respond = lambda r: (
        echo(r) if server.requests[1:] else failure(429, "insufficient_quota")
    )
    done = evals(f"-m {line} concurrency=1 seed=1,2", 1)
    assert [run.report["status"] for run in done.runs] == ["incomplete", "complete"]


@pytest.mark.slow
def test_a_retry_inside_a_users_model_is_no_part_of_its_time(evals, server):
    evals.write("mine.py", CODE)
    evals.write("kit.py", "def one() -> int:\n    return 1\n")
    busy = failure(429)
    busy.headers = {"retry-after": "3"}
    script = iter([busy, calling(("one", {})), "w0."])
    server.respond = lambda request: next(script)
    line = evals.samples(1).replace("model=m", "model.class=mine:Held")
    tools = "solver=tools solver.args.functions=[kit:one] solver.args.max_seconds=2.5"
    assert evals(f"{line} {tools}").run.metrics["accuracy"] == 1
