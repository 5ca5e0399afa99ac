"""A user's class as the model: its name, cost, budget, cache, secrets and threads."""

import pytest

from tests.support.scaling import own_eval
from tests.support.server import echo

pytestmark = pytest.mark.in_process

CODE = """
import evals
from evals.record import record_sampling
from evals.solvers.solver import Solver, SolverResult

class Result:
    def __init__(self, completions):
        self.completions = completions

    def get_completions(self):
        return self.completions

def answer(prompt):
    with open("calls.txt", "a") as calls:
        calls.write("x")
    return "{said}"

class Function(evals.CompletionFn):
    def __call__(self, prompt, **kwargs):
        return Result([answer(prompt)])

class Own(Solver):
    def _solve(self, task_state, **kwargs):
        return SolverResult(answer(task_state))

class Counts(Solver):
    def _solve(self, task_state, **kwargs):
        record_sampling("Q", "A", usage=dict(prompt_tokens=10, completion_tokens=2))
        return SolverResult(answer(task_state))

class Remembers(Solver):
    turns = 0

    def _solve(self, task_state, **kwargs):
        self.turns += 1
        return SolverResult(answer(task_state) + str(self.turns))

class Wrapper:
    def __init__(self):
        self.inner = evals.OpenAIChatCompletionFn(model="gpt-4")

    def __call__(self, prompt, **kwargs):
        return Result([self.inner(prompt).get_completions()[0] + answer(prompt)])

class BareText(evals.CompletionFn):
    def __call__(self, prompt, **kwargs):
        return Result(prompt.removeprefix("Say "))

class Generator(evals.CompletionFn):
    def __call__(self, prompt, **kwargs):
        return Result(iter([prompt.removeprefix("Say ")]))

class Token(evals.CompletionFn):
    def __call__(self, prompt, session_token, **kwargs):
        return Result([session_token[::-1]])
"""

TURNS = """
import os
from evals.eval import SolverEval
from evals.task_state import Message, TaskState

class Turns(SolverEval):
    def eval_sample(self, solver, sample, rng):
        turns = os.environ["TURNS"]
        return [solver(TaskState("", [Message("user", turn)])).output for turn in turns]

    def run(self, recorder):
        return {"said": self.eval_all_samples(recorder, self.get_samples())[0]}
"""

OWN_POOL = """
from concurrent.futures import ThreadPoolExecutor
import evals

class Pooled(evals.Eval):
    def ask(self, prompt):
        try:
            return self.completion_fn(prompt).get_completions()[0]
        except Exception:
            return ""

    def eval_sample(self, sample, rng):
        with ThreadPoolExecutor() as pool:
            said = pool.submit(self.ask, sample["input"]).result()
        evals.record.record_match(said == sample["ideal"])

    def run(self, recorder):
        with ThreadPoolExecutor() as pool:
            assert pool.submit(self.ask, "Say hello").result() == "hello"
        self.eval_all_samples(recorder, self.get_samples())
"""

SECRET = "abcdef123456"


def line_for(evals, name, rows=2, said="old"):
    evals.write("mine.py", CODE.format(said=said))
    return evals.samples(rows).replace("model=m", f"model.class=mine:{name}")


def calls(evals):
    return len((evals.path / "calls.txt").read_text())


def said(run):
    return {data["sampled"] for data in run.data("match")}


@pytest.mark.parametrize("name", ["Function", "Own"])
def test_code_is_cached_only_under_a_version(evals, name):
    def run(text, more=""):
        return evals(f"{line_for(evals, name, said=text)} cache=true {more}").run

    assert [said(run(text)) for text in ("old", "edited")] == [{"old"}, {"edited"}]
    assert said(run("first", "model.version=1.1")) == {"first"}
    cached = run("not asked", "model.version=1.1")
    assert (said(cached), cached.report["cache_hits"], calls(evals)) == ({"first"}, 2, 6)
    assert said(run("tenth", "model.version=1.10")) == {"tenth"}


def test_the_models_that_code_calls_are_cached_whatever_its_version(evals, server):
    for text, more in ("a", ""), ("bb", ""), ("ccc", "model.version=1"), ("d", "model.version=2"):
        run = evals(f"{line_for(evals, 'Wrapper', 1, text)} cache=true {more}").run
        assert (said(run), len(server.requests)) == ({f"w0.{text}"}, 1)


def test_a_version_tells_a_models_weights_apart(evals, server):
    for version in 1, 1, 2:
        evals(f"{evals.samples(1)} cache=true model.version={version}")
    assert len(server.requests) == 2


@pytest.mark.slow
def test_a_cached_solver_remembers_the_turns_that_the_cache_answered(evals):
    line_for(evals, "Remembers", said="")
    line = own_eval(evals, 1, TURNS, "Turns") + " model.class=mine:Remembers model.version=1"
    for turns, wanted in ("a", "1"), ("ab", "12"), ("b", "1"), ("abb", "123"):
        run = evals(f"{line} cache=true", env={"TURNS": turns}).run
        assert run.report["other_results"]["said"] == list(wanted)


@pytest.mark.slow
@pytest.mark.parametrize("way", ["model.class=mine:{}", "--config-dir conf solver={}"])
def test_a_solver_obeys_a_budget_or_says_that_it_cannot(evals, way):
    def line(name):
        evals.write(f"conf/solver/{name}.yaml", {"class": f"mine:{name}"})
        return line_for(evals, name, 40).replace(f"model.class=mine:{name}", way.format(name))

    assert "cannot be kept" in evals(f"{line('Own')} budget.tokens=120", 1).err
    assert calls(evals) == 1
    done = evals(f"{line('Counts')} budget.tokens=120", 1)
    assert "budget.tokens=120 is spent" in done.err
    assert done.run.report["usage"]["total_tokens"] == 12 * (calls(evals) - 1) in (120, 132)
    prices = "model.prices.input=1000 model.prices.output=5000"
    assert evals(f"{line('Counts')} {prices} budget.usd=0.09", 1).run.report["cost_usd"] == 0.1


@pytest.mark.slow
def test_a_class_has_its_own_name_and_no_price_but_that_of_its_models(evals):
    for name, cost in ("Function", None), ("Own", None), ("Wrapper", pytest.approx(840e-6)):
        run = evals(line_for(evals, name)).run
        assert (run.report["model"], run.report["cost_usd"]) == (f"mine:{name}", cost)
    assert evals(f"rerun={run} model.class=mine:Own").run.report["model"] == "mine:Own"
    evals.refuses(f"{line_for(evals, 'Function')} budget.usd=1", "price of mine:Function")
    assert evals(f"{line_for(evals, 'Own')} model.name=app").run.report["model"] == "app"
    dummy = evals("budget.usd=1").run.report
    assert (dummy["model"], dummy["cost_usd"]) == ("dummy", 0)


@pytest.mark.parametrize("name", ["BareText", "Generator"])
def test_completions_that_are_no_list_are_graded_whole(evals, name):
    first = evals(line_for(evals, name)).run
    assert said(first) == said(evals(f"rescore={first}").run) == {"w0.", "w1."}


@pytest.mark.slow
@pytest.mark.parametrize(
    "setting",
    [
        "model.params.session_token",
        "model.class=mine:Wrapper model.params.session_token",
        "eval=classify modelgraded=fact eval.args.sample_kwargs.session_token",
    ],
)
def test_a_secret_parameter_is_sent_whole_and_stored_masked(evals, server, setting):
    line_for(evals, "Wrapper")
    line = f"{evals.samples(1)} cache=true cache_path=outputs/c.sqlite {setting}={SECRET}"
    assert SECRET not in evals(f"validate {line}").out
    done = evals(line)
    evals(f"rerun={done.run} cache=false", env={"ANY_NAME": SECRET})
    assert [r.body["session_token"] for r in server.requests if r.text == "Say w0."] == [SECRET] * 2
    for path in filter(lambda path: path.is_file(), evals.path.glob("outputs/**/*")):
        assert SECRET.encode() not in path.read_bytes(), path
    evals.refuses(f"rerun={done.run}", "session_token was saved without its secret")


def test_a_function_gets_a_secret_whole_and_its_rescore_needs_none(evals):
    first = evals(f"{line_for(evals, 'Token')} model.params.session_token={SECRET}").run
    assert said(first) == said(evals(f"rescore={first}").run) == {SECRET[::-1]}


def test_a_call_from_a_thread_of_no_sample_is_refused_with_the_remedy(evals, server):
    done = evals(own_eval(evals, 3, OWN_POOL, "Pooled"), 1)
    assert "contextvars.copy_context().run" in done.err and "concurrency=1" in done.err
    assert (done.run.report["samples"]["scored"], len(server.requests)) == (0, 1)
    server.respond = echo
    evals(f"resume={done.run} concurrency=1")
    asked = {event["sample_id"]: event["data"]["sampled"] for event in done.run.events("sampling")}
    assert asked == {None: ["hello"], **{f"own.dev.{n}": [f"w{n}."] for n in range(3)}}
    assert done.run.metrics["accuracy"] == 1
