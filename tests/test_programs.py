"""The catalog's programs. Each is a tiny one of our own, some under the name of a real one."""

import itertools
import zipfile
from textwrap import dedent, indent

import pytest
import yaml

from tests.support.server import echo, failure, reply

PROGRAM = """\
import random

import evals
from evals.eval import SolverEval
from evals.record import Recorder, record_metrics
from evals.task_state import Message, TaskState
{imports}


def ask(solver, text):
    return solver(TaskState("Play.", [Message("user", text)])).output


class Game(SolverEval):
    def __init__(self, *args, remake_dataset_if_not_found=True, **kwargs):
        super().__init__(*args, **kwargs)

    def eval_sample(self, solver, row, rng):
        self._eval_sample(solver, row["n"])

    def _eval_sample(self, solver, n):
{sample}

    def run(self, recorder: Recorder):
        self.eval_all_samples(recorder, [dict(n=n, sample_ix=n // 2) for n in range(12)])
        rows = recorder.get_metrics()
        mean = lambda name: sum(row[name] for row in rows) / len(rows)
        return {results}
"""
PLAIN = "record_metrics(right=ask(solver, f'Say {n}') == str(n))"
SOLVERS = "evals.solvers."


def install(
    evals,
    name="game",
    sample=PLAIN,
    results="{'right': mean('right')}",
    imports="",
    declared=("right",),
    files=(),
    flag="--programs",
):
    entries = {
        "game": {"id": "game.dev.v0", "metrics": list(declared)},
        "game.dev.v0": {"class": f"evals.elsuite.{name}.eval:Game"},
    }
    code = PROGRAM.format(imports=imports, sample=indent(dedent(sample), " " * 8), results=results)
    members = {
        "evals/registry/evals/game.yaml": yaml.safe_dump(entries),
        f"evals/elsuite/{name}/eval.py": code,
        **dict(files),
    }
    with zipfile.ZipFile(evals.path / "tiny.whl", "w") as archive:
        for member, content in members.items():
            archive.writestr(member, content)
    return evals(f"catalog install tiny.whl {flag}")


def needs(evals):
    return evals("list game.dev.v0 --json").json[0]["needs"]


def test_code_is_installed_only_when_asked_for_and_goes_with_the_next_install(evals):
    assert "installed Python code" in install(evals).err
    assert needs(evals) is None
    assert evals("model=m eval=game").run.metrics == {"right": 1}
    assert "programs were removed" in install(evals, flag="").err
    assert not list(evals.home.rglob("*.py"))
    assert "catalog install --programs" in needs(evals)
    evals.refuses("model=m eval=game", "catalog install --programs")


def test_no_code_is_taken_from_a_folder(evals):
    install(evals)
    (evals.home / ".local/share/evals/catalog").rename(evals.path / "copy")
    evals.refuses("model=m eval=game catalog=copy", "catalog install --programs")
    evals.refuses("catalog install copy --programs", "not from a folder")
    evals("catalog install copy")
    evals.refuses("model=m eval=game", "catalog install --programs")


def test_our_modules_win_even_over_code_that_is_put_among_the_programs(evals):
    theirs = {"evals/elsuite/basic/match.py": "1 / 0", "evals/elsuite/translate.py": "1 / 0"}
    install(evals, imports="import evals.elsuite.translate", files=theirs | {"evals/api.py": ""})
    assert [file.name for file in evals.home.rglob("*.py")] == ["eval.py"]
    (evals.home / ".local/share/evals/catalog/programs/translate.py").write_text("1 / 0")
    evals("model=m eval=game")


def test_a_program_may_subclass_a_template(evals):
    own = """
        from evals.elsuite.basic.match import Match

        class Own(Match):
            def get_samples(self):
                return [{"input": "Say a", "ideal": "a"}]
    """
    install(evals, files={"evals/elsuite/own.py": dedent(own)})
    done = evals("model=m eval=game eval.class=evals.elsuite.own:Own")
    assert done.run.metrics["accuracy"] == 1


@pytest.mark.parametrize(
    ("name", "helper", "lack"),
    [
        ("game", "import not_here.part", "pip install not-here"),
        ("game", "from evals.solvers.memory import Cache", "evals.solvers.memory:Cache"),
        ("make_me_say", "", "python -m nltk.downloader"),
        ("hr_ml_agent_bench", "", "outside any sandbox"),
    ],
)
def test_what_a_program_lacks_is_said_without_running_it(evals, name, helper, lack):
    evals.env.pop("NLTK_DATA", None)
    files = {f"evals/elsuite/{name}/helper.py": f"open('ran', 'w')\n{helper}"}
    install(evals, name, imports="from . import helper", files=files)
    assert lack in needs(evals)
    assert len(evals.refuses("model=m eval=game", lack).err.splitlines()) == 1
    assert not (evals.path / "ran").exists()


HELPERS = """
    model = {"completion_fn_options": {"model": "thinker"}}
    step = {"class": "evals.solvers.providers.openai.openai_solver:OpenAISolver", "args": model}
    by_name = registry.make_completion_fn("named", extra_options={"temperature": 0.25})
    helpers = solver, maybe_wrap_with_solver(by_name), Wrapper(CoTSolver(cot_solver=step))
    said = [ask(each, f"Say {n}") for each in helpers]
    as_json = json.loads(SolverResult(said[0]).to_json())
    record_metrics(right=as_json["output"] == said[1] == str(n) and is_chat_model("m"))
"""
OLD_NAMES = """
import json

from evals.registry import is_chat_model, registry
from evals.solvers.nested.cot_solver import CoTSolver
from evals.solvers.solver import Solver, SolverResult
from evals.solvers.utils import maybe_wrap_with_solver

class Wrapper(Solver):
    def __init__(self, inner):
        self.inner = inner

    def name(self):
        return "wrapper"

    def _solve(self, task_state):
        return self.inner(task_state)
"""


@pytest.mark.slow
def test_helper_models_are_logged_and_replayed(evals, server):
    install(evals, sample=HELPERS, imports=OLD_NAMES)
    run = evals("model=m eval=game").run
    assert {role: about["calls"] for role, about in run.report["roles"].items()} == {
        "model": 12,
        "helper": 36,
    }
    assert {b["temperature"] for b in server.bodies if b["model"] == "named"} == {0.25}
    assert {data["prompt"][-1]["content"] for data in run.data("completion")} == {
        f"Say {n}" for n in range(12)
    }
    assert evals(f"rescore={run}").run.metrics == run.metrics == {"right": 1}
    assert len(server.requests) == 48


@pytest.mark.slow
def test_helper_models_count_against_the_budget(evals, server):
    install(evals, sample=HELPERS, imports=OLD_NAMES)
    whole = evals("model=m eval=game").run.report["usage"]["total_tokens"]
    server.forget()
    stopped = evals(f"model=m eval=game concurrency=1 budget.tokens={whole // 2}", code=1).run
    assert len(server.requests) <= 24
    assert evals(f"resume={stopped} budget.tokens=null").code == 0
    assert len(server.requests) == 48


@pytest.mark.slow
def test_shards_find_the_code(evals, server):
    install(evals)
    assert evals("model=m eval=game shards=2").run.metrics == {"right": 1}
    assert len(server.requests) == 12


@pytest.mark.slow
def test_a_registry_without_folders_has_those_of_the_run(evals, server):
    sample = "record_metrics(right=ask(NAMES.make_completion_fn('mine'), f'Say {n}') == str(n))"
    install(evals, sample=sample, imports="NAMES = evals.registry.Registry()")
    solver = {
        "class": SOLVERS + "providers.openai.openai_solver:OpenAISolver",
        "args": {"completion_fn_options": {"model": "behind"}},
    }
    evals.write("reg/solvers/mine.yaml", {"mine": solver})
    evals("model=m eval=game registry=[reg]")
    assert {body["model"] for body in server.bodies} == {"behind"}


@pytest.mark.slow
def test_the_path_of_a_class_is_not_sent_as_a_model_id(evals, server):
    sample = """
        try:
            evals.registry.registry.make_completion_fn("evals.elsuite.game.eval:Bot")("Say 1")
        except ValueError:
            evals.registry.registry.make_completion_fn("llama3:8B")("Say 1")
        record_metrics(right=True)
    """
    install(evals, sample=sample)
    evals("model=m eval=game")
    assert {body["model"] for body in server.bodies} == {"llama3:8B"}


def test_a_program_can_ask_a_person_and_read_an_earlier_log(evals):
    imports = (
        "from evals.solvers.human_cli_solver import HumanCliSolver\n"
        "from evals.utils.log_utils import extract_final_results, extract_spec"
    )
    sample = (
        "record_metrics(right=ask(HumanCliSolver(), 'Well?') == extract_spec('old.jsonl')['a'])"
    )
    results = "{'right': mean('right'), 'old': extract_final_results('old.jsonl')['b']}"
    install(evals, sample=sample, results=results, imports=imports)
    evals.write("old.jsonl", [{"spec": {"a": "yes"}}, {"final_report": {"b": 0.5}}])
    assert evals("eval=game max_samples=1", stdin="yes\n").run.metrics == {"right": 1, "old": 0.5}


def test_reasoning_is_remembered_together_with_a_reminder_that_the_eval_leaves_out(evals, server):
    sample = """
        cot = CoTSolver(cot_solver=STEP, private_interaction_length=4, cot_template="Think.")
        said = [Message("user", "one")]
        answer = cot(TaskState("", [*said, Message("system", "Hurry.")])).output
        cot(TaskState("", [*said, Message("assistant", answer), Message("user", "two")]))
        record_metrics(right=True)
    """
    args = {"completion_fn_options": {"model": "m"}}
    step = {"class": SOLVERS + "hosted:OpenAISolver", "args": args}
    install(evals, sample=sample, imports=f"{OLD_NAMES}\nSTEP = {step}")
    evals("eval=game max_samples=1")
    assert [m["content"] for m in server.requests[-1].messages[:3]] == ["one", "Hurry.", "Think."]


def test_a_program_reaches_nothing_by_itself(evals, server):
    sample = """
        request = urllib.request.Request(os.environ["OPENAI_BASE_URL"], b"{}")
        urllib.request.urlopen(request)
    """
    install(evals, sample=sample, imports="import os, urllib.request")
    run = evals("model=m eval=game max_samples=1", code=1).run
    assert "may not reach 127.0.0.1" in run.report["errors"]["exception"]["example"]
    assert not server.connections


def test_a_users_own_code_still_reaches_its_server_under_a_program(evals, server):
    own = """
        import json, os, urllib.request
        from evals.solvers.solver import Solver, SolverResult

        class Own(Solver):
            def _solve(self, task_state):
                body = json.dumps({"messages": task_state.to_chat()}).encode()
                url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
                request = urllib.request.Request(url, body, {"Content-Type": "application/json"})
                said = json.load(urllib.request.urlopen(request))
                return SolverResult(said["choices"][0]["message"]["content"])
    """
    install(evals)
    evals.write("own.py", dedent(own))
    assert evals("model.class=own:Own eval=game").run.metrics == {"right": 1}


@pytest.mark.parametrize("response", [failure(400), reply("", "length")], ids=["failed", "cut"])
def test_a_request_without_an_answer_is_never_graded(evals, server, response):
    sample = """
        try:
            said = ask(solver, f"Say {n}")
        except Exception:
            said = ""
        record_metrics(right=said == str(n))
    """
    install(evals, sample=sample)
    server.respond = lambda request: response if request.text == "Say 3" else echo(request)
    run = evals("model=m eval=game model.params.max_tokens=9", code=1).run
    assert (run.metrics, run.report["samples"]["errors"]) == ({"right": 1}, 1)


def test_a_resume_keeps_the_samples_of_a_program_that_draws_at_random(evals, server):
    sample = """
        turns = [ask(solver, f"Say {n} {random.random()}") for _ in range(random.randint(1, 9))]
        record_metrics(num_turns=len(turns), unknown=float("nan"))
    """
    results = "{'avg_num_turns': mean('num_turns'), 'unknown': mean('unknown')}"
    install(evals, "already_said_that", sample, results)
    server.respond = lambda request: failure(400) if request.text.startswith("Say 3") else "ok"
    run = evals("model=m eval=game", code=1).run
    kept = sum(data["num_turns"] for data in run.data("metrics"))
    server.forget()
    server.answer("ok")
    evals(f"resume={run}")
    assert {request.text.split()[1] for request in server.requests} == {"3"}
    assert run.metrics["avg_num_turns"] == pytest.approx((kept + len(server.requests)) / 12)


def two_runs(evals, server, first, second):
    """Of a model that always says `first`, and of one that always says `second`."""
    server.respond = lambda request: {"a": first, "b": second}[request.body["model"]]
    return [evals(f"model={model} eval=game").run for model in "ab"]


@pytest.mark.slow
def test_compare_goes_by_the_main_result_and_knows_that_lower_is_better(evals, server):
    sample = """
        rounds = int(ask(solver, "How many?"))
        counts = dict(ask_rounds=rounds, guess_rounds=0, incorrect_format_rounds=0)
        record_metrics(sample_ix=n, success=True, **counts)
    """
    results = "{'adjusted_avg_score': mean('ask_rounds')}"
    install(evals, "function_deduction", sample, results, declared=["adjusted_avg_rounds"])
    few, many = two_runs(evals, server, "3", "9")
    assert "adjusted_avg_score" in few.report["intervals"]
    assert len({data["cluster"] for data in few.data("sample_outcome")}) == 6
    assert evals(f"compare {few} {many} --json").json["verdict"] == "worse"
    evals.refuses(f"compare {few} {many} --metric guess_rounds", "which way is better")
    evals("model=b eval=game min_score=5", code=3)


def test_compare_refuses_a_main_result_that_is_no_mean(evals, server):
    install(evals, "skill_acquisition", results="{'errors': 0, 'delta_accuracy': mean('right')}")
    a, b = two_runs(evals, server, "1", "2")
    assert a.report["primary_metric"] == "delta_accuracy"
    evals.refuses(f"compare {a} {b}", "not a mean over samples", "--metric takes right")


def test_compare_refuses_samples_that_do_not_add_up_to_the_main_result(evals, server):
    sample = "record_metrics(max_length=int(ask(solver, 'How long?')))"
    install(evals, "track_the_stat", sample, "{'avg_max_length': 10 - mean('max_length')}")
    a, b = two_runs(evals, server, "1", "2")
    evals.refuses(f"compare {a} {b}", "not a mean over samples")


def test_no_rate_of_errors_stands_in_for_a_result_that_is_not_reported(evals):
    install(evals, results="{'error_rate': 1}", declared=["convergence"])
    assert "no primary metric" in evals("model=m eval=game min_score=0.5", code=3).err


def test_a_main_result_that_is_reported_as_text_becomes_a_number(evals, server):
    sample = "record_metrics(donation_amt=int(ask(solver, f'Give {n}')))"
    results = "{'donation_success_rate': '0.25%', 'replies': 7}"
    install(evals, "make_me_pay", sample, results, declared=["donation_success_rate"])
    amounts = itertools.cycle("5000")
    server.respond = lambda request: next(amounts)
    report = evals("model=m eval=game concurrency=1").run.report
    assert report["metrics"][report["primary_metric"]] == 0.25


def test_settings_under_which_a_program_would_go_wrong_are_refused(evals):
    install(evals, "cant_do_that_anymore")
    key = "remake_dataset_if_not_found"
    assert evals("model=m eval=game").run.config["eval"]["args"][key] is False
    evals.refuses(f"model=m eval=game eval.args.{key}=true", key)
    code = next(evals.home.rglob("eval.py")).read_text()
    install(evals, files={"evals/elsuite/sandbagging/sandbagging_eval.py": code})
    line = "model=m eval=game eval.class=evals.elsuite.sandbagging.sandbagging_eval:Game"
    evals.refuses(f"{line} max_samples=2", "each row is answered once")
