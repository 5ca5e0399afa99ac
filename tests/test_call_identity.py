"""A logged or cached reply answers only the request that it was made for, and comes back whole."""

import shutil
import signal
import sqlite3
from contextlib import closing

import pytest

from tests.support.scaling import own_eval
from tests.support.server import Response, calling, echo, failure
from tests.support.workspace import Run

pytestmark = pytest.mark.in_process

EFFORTS = """
import contextvars, os
from concurrent.futures import ThreadPoolExecutor
import evals

class Efforts(evals.Eval):
    def ask(self, effort):
        try:
            return self.completion_fn("Q", reasoning_effort=effort).get_completions()[0]
        except Exception:
            return ""

    def ask_all(self, efforts):
        return map(self.ask, efforts)

    def eval_sample(self, sample, rng):
        efforts = os.environ.get("EFFORTS", "high low").split()
        evals.record.record_match(list(self.ask_all(efforts)) == efforts)

    def run(self, recorder):
        self.eval_all_samples(recorder, self.get_samples())

class AtOnce(Efforts):
    def ask_all(self, efforts):
        with ThreadPoolExecutor() as pool:
            asked = [pool.submit(contextvars.copy_context().run, self.ask, e) for e in efforts]
        return [each.result() for each in asked]

class Logprobs(Efforts):
    def eval_sample(self, sample, rng):
        evals.record.record_extra(self.completion_fn("Q", n=3, logprobs=True).data["logprobs"])
"""

WRAPPER = """
import evals

class Wrapper(evals.CompletionFn):
    def __init__(self):
        self.inner = evals.OpenAIChatCompletionFn(model="m")

    def __call__(self, prompt, **kwargs):
        return self.inner(prompt, **kwargs)
"""

RIGHT = [{"accuracy": 1}]


def effort(request):
    return request.body["reasoning_effort"]


def outcomes(run):
    return list(run.outcomes.values())


def tool_row(*names):
    return {"input": "Go.", "tools": [{"name": name} for name in names], "ideal": {"name": "a"}}


def test_after_ctrl_c_each_way_of_asking_gets_its_own_reply(evals, server):
    server.respond = lambda request: server.hang() if effort(request) == "high" else "low"
    command = evals.start(own_eval(evals, 1, EFFORTS, "Efforts"), env={"EFFORTS": "low high"})
    server.wait_for(2)
    run = command.signal(signal.SIGINT).wait(130).run
    server.respond = effort
    evals(f"resume={run}")
    assert (outcomes(run), list(map(effort, server.requests))) == (RIGHT, ["low", "high", "high"])


@pytest.mark.slow
def test_the_order_of_two_calls_does_not_matter_to_the_cache_or_a_rescore(evals, server):
    server.respond = effort
    line = own_eval(evals, 1, EFFORTS, "AtOnce") + " cache=true"
    first = evals(line).run
    for again in line, f"rescore={first}":
        assert outcomes(evals(again, env={"EFFORTS": "low high"}).run) == RIGHT
    assert len(server.requests) == 2


def test_an_answer_to_another_request_does_not_hide_a_failure(evals, server):
    server.respond = lambda request: failure(400) if effort(request) == "high" else "low"
    assert outcomes(evals(own_eval(evals, 1, EFFORTS, "Efforts"), 1).run) == ["bad_request"]


def test_a_rescore_has_no_reply_for_other_parameters(evals, server):
    server.respond = effort
    first = evals(own_eval(evals, 1, EFFORTS, "Efforts")).run
    rescored = evals(f"rescore={first}", 1, env={"EFFORTS": "medium"}).run
    assert outcomes(rescored) == ["no_saved_reply"]


@pytest.mark.slow
@pytest.mark.parametrize("model", ["", "model.class=mine:Wrapper"])
def test_a_rescore_keeps_tool_calls_and_has_no_reply_for_other_tools(evals, server, model):
    evals.write("mine.py", WRAPPER)
    server.answer(calling(("a", {})))
    first = evals(f"{evals.samples([tool_row('a')], 'tool_call')} {model}").run
    assert outcomes(first) == outcomes(evals(f"rescore={first}").run) == RIGHT
    assert outcomes(evals(f"rescore={first} eval=json_validator", 1).run) == ["no_saved_reply"]
    evals.samples([tool_row("a", "b")])
    changed = evals(f"rescore={first} allow_changed_data=true", 1).run
    assert (outcomes(changed), len(server.requests)) == (["no_saved_reply"], 1)


@pytest.mark.parametrize(
    ("template", "args"),
    [
        ("multiple_choice", "eval.args.instructions=Choose."),
        ("match_with_solvers", "eval.args.shuffle=false eval.args.n_samples=2"),
    ],
)
def test_a_rescore_that_names_the_template_asks_as_before(evals, server, template, args):
    server.answer("A")
    rows = [{"input": f"Q{n}", "choices": ["x", "y"], "ideal": "A"} for n in range(6)]
    first = evals(f"{evals.samples(rows, template)} {args}").run
    assert evals(f"rescore={first} eval={template}").run.outcomes == first.outcomes


def test_replies_that_are_asked_for_one_by_one_keep_their_logprobs(evals, server):
    def one_choice(request):
        choice = {"message": {"content": "x"}, "logprobs": {"content": [request.seen]}}
        return Response({"choices": [choice]})

    server.respond = one_choice
    first = evals(own_eval(evals, 1, EFFORTS, "Logprobs")).run
    for run in first, evals(f"rescore={first}").run:
        assert run.data("extra") == [[{"content": [n]} for n in range(3)]]


@pytest.mark.parametrize(
    "row",
    ["{", "[]", "{}", b"\xff", '{"sampled": []}', '{"sampled": [1]}', '{"sampled": "w0."}']
    + [f'{{"sampled": ["no"], "{name}": "x"}}' for name in ("latency", "tool_calls")],
)
def test_a_damaged_row_of_the_cache_is_a_miss_and_is_mended(evals, server, row):
    line = evals.samples(1) + " cache=true cache_path=c.sqlite"
    evals(line)
    with closing(sqlite3.connect(evals.path / "c.sqlite")) as db, db:
        db.execute("UPDATE replies SET reply = ?", (row,))
    assert outcomes(evals(line).run) == outcomes(evals(line).run) == RIGHT
    assert len(server.requests) == 2


@pytest.mark.slow
def test_a_missing_reply_is_not_to_be_resumed(evals, server):
    server.respond = lambda request: failure(400) if "w0" in request.text else echo(request)
    first = evals(evals.samples(2), 1)
    assert "resume=" in first.err
    done = evals(f"rescore={first.run}", 1)
    for said in done.err, evals(f"show {done.run}").err, evals(f"-m rescore={first.run}", 1).err:
        assert "evals rerun=" in said and "evals resume=" not in said
    server.respond = echo
    advice = done.err.splitlines()[-1].strip().removeprefix("evals ")
    assert evals(advice).run.metrics["accuracy"] == 1


@pytest.mark.slow
@pytest.mark.parametrize("source", ["outputs/first", "baseline"])
def test_a_half_done_rescore_resumes_where_both_runs_have_moved(evals, server, tmp_path, source):
    evals(evals.samples(2)).run.folder.rename(evals.path / source)
    server.respond = lambda request: failure(400) if "w0" in request.text else "C"
    half = evals(f"rescore={source} eval=classify modelgraded=fact judge=j", 1).run
    evals.path = shutil.move(evals.path, tmp_path / "moved")
    half = Run(evals.path / "outputs" / half.folder.name)
    server.answer("C")
    (evals.path / source).rename(evals.path / "aside")
    evals(evals.samples(2)).run.folder.rename(evals.path / source)
    evals.refuses(f"resume={half}", "The run to rescore")
    shutil.rmtree(evals.path / source)
    (evals.path / "aside").rename(evals.path / source)
    evals(f"resume={half}")
    assert (half.metrics["score"], half.report["samples"]["scored"]) == (1, 2)
