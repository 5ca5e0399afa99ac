"""Classes as people wrote them for openai/evals, and the Python API."""

import importlib
import random
import subprocess
import sys
import textwrap

import pytest

from tests.support.server import failure

PUBLIC = {
    "evals": "CompletionFn CompletionResult DummyCompletionFn Eval InputError "
    "OpenAIChatCompletionFn OpenAICompletionFn compare gate get_csv get_json get_jsonl get_lines "
    "record_and_check_match run",
    "evals.api": "CompletionFn CompletionResult DummyCompletionFn record_and_check_match",
    "evals.completion_fns.openai": "OpenAIChatCompletionFn OpenAICompletionFn",
    "evals.data": "get_csv get_json get_jsonl get_lines",
    "evals.eval": "Eval SolverEval",
    "evals.formatting": "make_abc",
    "evals.metrics": "compute_averaged_f_score compute_f_score compute_matthew_corr "
    "compute_precision compute_recall get_accuracy get_bootstrap_accuracy_std "
    "get_confusion_matrix",
    "evals.prompt.base": "ChatCompletionPrompt CompletionPrompt OpenAICreateChatPrompt "
    "OpenAICreatePrompt chat_prompt_to_text_prompt is_chat_prompt",
    "evals.record": "DummyRecorder Event HttpRecorder LocalRecorder Recorder RecorderBase "
    "current_sample_id default_recorder pause record_cond_logp record_embedding record_error "
    "record_event record_extra record_function_call record_match record_metrics "
    "record_pick_option record_raw record_sampling unpause",
    "evals.registry": "Registry is_chat_model logger registry",
    "evals.solvers.postprocessors.base": "PostProcessor",
    "evals.solvers.solver": "DummySolver NestedSolver Solver SolverResult SolverSpec",
    "evals.task_state": "Message TaskState",
}

OLD_EVAL = """
import evals
import evals.metrics
import evals.record


class Echoes(evals.Eval):
    def __init__(self, completion_fns, extra_jsonl, *args, shout=False, **kwargs):
        super().__init__(completion_fns, *args, **kwargs)
        self.extra = evals.get_jsonl(self._prefix_registry_path(extra_jsonl).as_posix())
        self.shout = shout

    def eval_sample(self, sample, rng):
        if sample["ideal"] == "boom":
            raise KeyError("no such thing")
        prompt = sample["input"].upper() if self.shout else sample["input"]
        sampled = self.completion_fn(prompt=prompt, max_tokens=4).get_completions()[0]
        evals.record_and_check_match(prompt, sampled, expected=sample["ideal"])
        evals.record.record_metrics(draw=rng.random())
        evals.record.pause()
        evals.record.record_metrics(draw=100)
        evals.record.unpause()
        return sampled

    def run(self, recorder):
        results = self.eval_all_samples(recorder, self.get_samples())
        return {
            "accuracy": evals.metrics.get_accuracy(recorder.get_events("match")),
            "first_draw": recorder.get_scores("draw")[0],
            "results": " ".join(results),
            "extra": len(self.extra),
        }
"""

OLD_FUNCTION = """
from evals.api import CompletionFn, CompletionResult
from evals.prompt.base import CompletionPrompt
from evals.record import record_sampling


class Result(CompletionResult):
    def __init__(self, text):
        self.text = text

    def get_completions(self):
        return [self.text]


class LastWord(CompletionFn):
    def __init__(self, records=False, registry=None, **kwargs):
        self.records = records

    def __call__(self, prompt, **kwargs):
        word = CompletionPrompt(prompt).to_formatted_prompt().split()[-1]
        if self.records:
            record_sampling(prompt=prompt, sampled=word, usage={"total_tokens": 7})
        return Result(word)
"""


def script(evals, text):
    done = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(text)],
        cwd=evals.path,
        env=evals.env,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


@pytest.fixture
def old_eval(evals):
    evals.write("lab/echoes.py", OLD_EVAL)
    evals.samples(3, name="lab/registry/data/d.jsonl")
    args = {"samples_jsonl": "d.jsonl", "extra_jsonl": "d.jsonl"}
    entries = {"echo": {"id": "echo.dev.v0"}, "echo.dev.v0": {"class": "echoes:Echoes"}}
    entries["echo.dev.v0"]["args"] = args
    evals.write("lab/registry/evals/echo.yaml", entries)
    return "model=m eval=echo registry=[lab/registry]"


@pytest.mark.parametrize("module", PUBLIC)
def test_the_public_names(module):
    found = importlib.import_module(module)
    assert sorted(found.__all__) == PUBLIC[module].split()
    assert all(hasattr(found, name) for name in found.__all__)


def test_an_old_eval_runs_unchanged(evals, server, old_eval):
    report = evals(old_eval).run.report
    first_draw = random.Random(b"echo.dev.0:20220722").random()
    assert report["metrics"] == {"accuracy": 1, "first_draw": first_draw, "extra": 3}
    assert report["other_results"] == {"results": "w0. w1. w2."}
    assert report["intervals"]["accuracy"][0] < 1
    assert server.bodies[0]["max_tokens"] == 4
    assert evals(f"{old_eval} eval.args.shout=true").run.metrics["accuracy"] == 0
    evals.refuses(f"{old_eval} eval.args.shuot=true", "shout")


def test_an_exception_is_an_error_on_that_sample(evals, old_eval):
    rows = [{"input": "Say a", "ideal": "a"}, {"input": "Say b", "ideal": "boom"}]
    evals.write("lab/registry/data/d.jsonl", rows)
    run = evals(old_eval, 1).run
    assert (run.metrics["accuracy"], run.report["other_results"]["results"]) == (1, "a")
    assert 'raise KeyError("no such thing")' in run.data("error")[0]["traceback"]


def test_a_failed_request_that_the_eval_swallows_is_still_no_wrong_answer(evals, server, old_eval):
    asking = next(line for line in OLD_EVAL.splitlines(True) if "self.completion_fn(" in line)
    careless = f"        try:\n    {asking}        except Exception:\n            sampled = ''\n"
    evals.write("lab/echoes.py", OLD_EVAL.replace(asking, careless))
    echo = server.respond
    server.respond = lambda r: failure(400, "content_filter") if "w1" in r.text else echo(r)
    report = evals(old_eval, 1).run.report
    assert (report["metrics"]["accuracy"], report["samples"]["errors"]) == (1, 1)


def test_an_eval_in_a_config_dir(evals):
    evals.write("conf/echoes.py", OLD_EVAL)
    evals.samples(2)
    args = {"samples_jsonl": "samples.jsonl", "extra_jsonl": "samples.jsonl"}
    evals.write("conf/eval/mine.yaml", {"class": "echoes:Echoes", "args": args})
    run = evals("--config-dir conf model=m eval=mine").run
    assert (run.report["eval"], run.metrics["accuracy"]) == ("mine.dev.v1", 1)
    assert evals(f"rerun={run}").run.metrics == run.metrics


@pytest.mark.parametrize(("records", "tokens"), [(False, None), (True, 21)])
def test_an_old_completion_function_gets_one_sampling_event(evals, records, tokens):
    evals.write("reg/words.py", OLD_FUNCTION)
    entry = {"class": "words:LastWord", "args": {"records": records}}
    evals.write("reg/completion_fns/mine.yaml", {"mine/last": entry})
    run = evals(f"{evals.samples(3)} model=mine/last registry=[reg]").run
    assert (run.metrics["accuracy"], len(run.events("sampling"))) == (1, 3)
    assert run.report["usage"]["total_tokens"] == tokens


def test_a_template_can_be_subclassed(evals):
    evals.write(
        "mine.py",
        "from evals.elsuite.basic.match import Match\n"
        "class Counted(Match):\n"
        "    def run(self, recorder):\n"
        "        return super().run(recorder) | {'seen': len(recorder.get_events('match'))}\n",
    )
    metrics = evals(f"{evals.samples(3)} eval.class=mine:Counted").run.metrics
    assert (metrics["accuracy"], metrics["seen"]) == (1, 3)


@pytest.mark.parametrize(
    ("source", "phrase"),
    [("def (", "mine"), ("import absent_package", "absent_package"), ("class Othr: ...", "Other")],
)
def test_a_class_that_does_not_load_gets_a_short_message(evals, source, phrase):
    evals.write("mine.py", source)
    evals.refuses(f"{evals.samples()} eval.class=mine:Other", phrase)


@pytest.mark.slow
def test_run_returns_the_report_also_inside_an_event_loop(evals):
    printed = script(
        evals,
        f"""
        import asyncio, evals
        line = {evals.samples(3)!r}
        async def cell():
            return evals.run(line)
        print(asyncio.run(cell())["metrics"]["accuracy"])
        print([r["model"] for r in evals.run([*line.split()[1:], "model=a,b"], multirun=True)])
        try:
            evals.run("eval=test-mach")
        except evals.InputError as error:
            print("test-match" in str(error))
        """,
    )
    assert printed == ["1.0", "['a', 'b']", "True"]


@pytest.mark.slow
def test_the_pieces_work_with_no_runner(evals, old_eval):
    printed = script(
        evals,
        """
        import json, evals
        from evals.elsuite.basic.match import Match
        from evals.record import LocalRecorder
        from evals.registry import Registry
        registry = Registry()
        registry.add_registry_paths(["lab/registry"])
        spec = registry.get_eval("echo")
        print(spec.key, spec.cls, [e.key for e in registry.get_evals(["ech*"])])
        print(registry.get_modelgraded_spec("fact").name, registry.get_eval("absent"))
        for fn in registry.make_completion_fn("m"), evals.OpenAIChatCompletionFn(model="m"):
            match = Match([fn], "d.jsonl", eval_registry_path=spec.registry_path)
            recorder = LocalRecorder("log.jsonl", run_spec=None)
            print(match.run(recorder)["accuracy"], len(recorder.get_events("match")))
        """,
    )
    assert printed == ["echo.dev.v0 echoes:Echoes ['echo.dev.v0']", "fact None", "1.0 3", "1.0 3"]


def test_the_metrics_of_a_confusion_matrix():
    from evals import metrics
    from evals.record import Event

    pairs = [("a", "a")] * 4 + [("a", "b"), ("a", None), ("b", "a")] + [("b", "b")] * 3
    events = [Event("", 0, "", "match", {"expected": e, "picked": p}, "", "") for e, p in pairs]
    matrix = metrics.get_confusion_matrix(events)
    assert matrix.tolist() == [[4, 1, 1], [1, 3, 0]]
    assert metrics.compute_precision(matrix) == pytest.approx(4 / 5)
    assert metrics.compute_recall(matrix) == pytest.approx(4 / 6)
    assert metrics.compute_averaged_f_score(matrix) == pytest.approx((8 / 11 + 3 / 4) / 2)
    assert metrics.compute_matthew_corr(matrix) == pytest.approx(10 / 600**0.5)
