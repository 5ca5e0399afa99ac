"""Users' functions and solvers that hold, wrap or stand beside others."""

import pytest

from tests.support.scaling import own_eval
from tests.support.server import Server, echo, failure

pytestmark = pytest.mark.in_process

CODE = """
import dataclasses, os
from concurrent.futures import ThreadPoolExecutor
import evals
from evals.record import record_match, record_sampling
from evals.solvers.solver import Solver, SolverResult
from evals.task_state import Message, TaskState

def text(result):
    return result.get_completions()[0]

def turn(content, state=None):
    return TaskState("", [Message("user", content)], state)

def unless_down(answer):
    if os.environ.get("DOWN"):
        raise ConnectionError("down")
    return SolverResult(answer)

class Inner:
    def __call__(self, prompt, **kwargs):
        return unless_down(prompt)

class Weak:
    def __call__(self, prompt, **kwargs):
        return SolverResult("weak")

class Outer:
    def __init__(self, registry):
        self.inner = registry.make_completion_fn("inner")

    def __call__(self, prompt, **kwargs):
        return SolverResult(text(self.inner(prompt, **kwargs)).removeprefix("Say "))

class Pooled:
    def __init__(self):
        self.model = evals.OpenAIChatCompletionFn("m")

    def __call__(self, prompt, **kwargs):
        with ThreadPoolExecutor() as pool:
            return pool.submit(self.model, prompt).result()

class PaysToo(Pooled):
    def __call__(self, prompt, **kwargs):
        result = self.model(prompt)
        record_sampling(prompt, "x", usage={"prompt_tokens": 900, "completion_tokens": 88})
        return result

class Records:
    def __call__(self, prompt, **kwargs):
        record_sampling(prompt, "x", params=kwargs)
        record_sampling(prompt, "x", params={"top_k": 5}, **kwargs)
        return SolverResult(prompt.removeprefix("Say "))

class Asks(Solver):
    def __init__(self, model):
        self.model = model

    def _solve(self, task_state, **kwargs):
        if task_state.messages[-1].content == "Say w0.":
            return SolverResult("w0.")
        return SolverResult(text(self.model(task_state.to_chat())))

class Notes(Solver):
    def _solve(self, task_state, **kwargs):
        if (said := task_state.messages[-1].content) != "go":
            self.note = said.removeprefix("Say ")
        return SolverResult(self.note)

@dataclasses.dataclass(frozen=True)
class Rule(Solver):
    def _solve(self, task_state, **kwargs):
        return unless_down("C") if task_state.current_state == "hard" else SolverResult("C")

class Plain(evals.Eval):
    def eval_sample(self, sample, rng):
        record_match(text(self.completion_fn(sample["input"])) == sample["ideal"])

    def run(self, recorder):
        self.eval_all_samples(recorder, self.get_samples())

class WarmsUp(Plain):
    def run(self, recorder):
        self.completion_fn("Say hello")
        super().run(recorder)

class Game(Plain):
    def eval_sample(self, sample, rng):
        board = []
        board.append(board)
        Rule()(turn("Your move.", board))
        super().eval_sample(sample, rng)

class AsksAll(Plain):
    def eval_sample(self, sample, rng):
        record_match(len({text(fn(sample["input"])) for fn in self.completion_fns}) == 1)

class Branches(evals.eval.SolverEval):
    run = Plain.run

    def eval_sample(self, solver, sample, rng):
        solver(turn(sample["input"]))
        for _ in range(int(os.environ["BRANCHES"])):
            record_match(solver.copy()(turn("go")).output == sample["ideal"])

class Functions(Plain):
    def pair(self):
        return map(self.registry.make_completion_fn, ["inner", "weak"])

    def eval_sample(self, sample, rng):
        first, second = self.pair()
        try:
            said = text(first("C"))
        except Exception:
            said = ""
        second("C")
        record_match(said == "C")

class Addresses(Functions):
    def pair(self):
        urls = os.environ["URLS"].split()
        return [evals.OpenAIChatCompletionFn("m", url, "none") for url in urls]

class States(Functions):
    def pair(self):
        return [lambda said, s=state: Rule()(turn(said, s)) for state in ("hard", "easy")]
"""


@pytest.fixture
def line(evals):
    for name in "Inner", "Weak":
        evals.write(f"conf/model/{name.lower()}.yaml", {"class": f"mine:{name}"})
    evals.write("conf/solver/asks.yaml", {"class": "mine:Asks"})
    evals.write("mine.py", CODE)
    return lambda name, rows=2: f"--config-dir conf {own_eval(evals, rows, CODE, name)}"


def accuracy(done):
    return done.run.metrics["accuracy"]


@pytest.mark.slow
def test_a_function_is_not_given_the_reply_of_one_that_it_wraps(evals, line):
    first = evals(f"{line('Plain')} model.class=mine:Outer").run
    assert accuracy(evals(f"rescore={first}", env={"DOWN": "1"})) == 1
    evals(f"resume={first}", env={"DOWN": "1"})
    assert first.metrics["accuracy"] == 1


@pytest.mark.slow
@pytest.mark.parametrize("name", ["Functions", "Addresses", "States"])
def test_anothers_answer_neither_hides_a_failure_nor_replaces_it(evals, server, line, name):
    with Server(lambda request: "weak") as other:
        server.answer(failure(400))
        env = {"URLS": f"{server.url} {other.url}"}
        run = evals(line(name), 1, env=env | {"DOWN": "1"}).run
        assert run.report["samples"]["scored"] == 0
        server.answer("C")
        evals(f"resume={run}", env=env)
    assert run.metrics["accuracy"] == 1


def test_a_cached_solver_is_asked_again_for_another_model(evals, server, line):
    server.respond = lambda request: echo(request) if request.body["model"] == "m" else "no"
    asked = f"{line('Plain')} solver=asks model.version=1 cache=true"
    assert [accuracy(evals(f"{asked} model.name={name}")) for name in "mn"] == [1, 0.5]


@pytest.mark.slow
def test_a_copy_of_a_cached_solver_has_the_turns_before_it(evals, line):
    asked = f"{line('Branches', 3)} model.class=mine:Notes model.version=1 cache=true concurrency=1"
    evals(asked, env={"BRANCHES": "0"})
    for branches, hits in ("1", 3), ("2", 6), ("2", 9):
        done = evals(asked, env={"BRANCHES": branches})
        assert (accuracy(done), done.run.report["cache_hits"]) == (1, hits)


def test_two_roles_that_ask_alike_are_both_cached(evals, server, line):
    for _ in range(2):
        evals(f"{line('AsksAll')} judge=m cache=true")
    assert len(server.requests) == 2


def test_a_model_does_not_wait_for_the_budget_behind_the_code_that_asks_it(evals, line):
    done = evals(f"{line('WarmsUp')} model.class=mine:Pooled concurrency=1 budget.tokens=999")
    assert (accuracy(done), done.run.report["usage"]["total_tokens"]) == (1, 36)


def test_code_that_asks_a_model_and_pays_too_keeps_to_a_budget(evals, line):
    asked = f"{line('Plain', 60)} model.class=mine:PaysToo concurrency=50 budget.tokens=3000"
    assert evals(asked, 1).run.report["usage"]["total_tokens"] <= 4000


@pytest.mark.parametrize(("name", "more", "paid"), [("Game", "", 2), ("Plain", "solver=asks", 1)])
def test_a_solvers_turn_by_rule_costs_nothing(evals, line, name, more, paid):
    report = evals(f"{line(name)} {more} model.name=gpt-4 budget.usd=1").run.report
    assert (report["cost_usd"], report["warnings"]) == (pytest.approx(paid * 420e-6), [])


def test_a_judge_that_skips_its_bases_init_is_still_the_judge(evals, line):
    evals.write("conf/model/rule.yaml", {"class": "mine:Rule"})
    first = evals(evals.samples(2)).run
    judged = evals(f"--config-dir conf rescore={first} eval=classify modelgraded=fact judge=rule")
    assert judged.run.metrics["score"] == 1


def test_what_code_records_is_neither_its_identity_nor_a_leak(evals, line):
    secret = "abcdef123456"
    first = evals(f"{evals.samples(2)} model.class=mine:Records model.params.api_key={secret}").run
    assert secret not in (first.folder / "events.jsonl").read_text()
    assert accuracy(evals(f"rescore={first} eval=includes")) == 1
