"""Format 1 as it stored users' classes, solvers, shards, a delivery and a rescore.

The specimens in fixtures/format1-classes are never edited. Their logs name a call without its
parameters, and they were made in a folder that is gone.
"""

import json
import shutil
from pathlib import Path

import pytest

from evals.util.classes import load_class
from tests.support.workspace import Run

pytestmark = pytest.mark.in_process

SPECIMENS = Path(__file__).parent / "fixtures/format1-classes"
COMPLETE = ["direct", "efforts", "own-solver", "posted", "recorded-a", "tools", "wrapper"]
COMPLETE += ["own-pool", "own-params", "nested"]
NO_SERVER = {"OPENAI_BASE_URL": "http://127.0.0.1:9/v1"}

SAVED_CLASS_PATHS = """
    api:DummyCompletionFn completion_fns.cot:ChainOfThoughtCompletionFn
    completion_fns.openai:OpenAIChatCompletionFn completion_fns.openai:OpenAICompletionFn
    completion_fns.recorded:RecordedCompletionFn record.http:HttpReceiver record.sql:SqlReceiver
    solvers.adapters:DirectSolver solvers.cot:CoTSolver solvers.few_shot:FewShotSolver
    solvers.hosted:AnthropicSolver solvers.hosted:GeminiSolver solvers.hosted:OpenAISolver
    solvers.hosted:TogetherSolver solvers.human:HumanSolver solvers.preamble:PreambleSolver
    solvers.solver:DummySolver solvers.tools.solver:ToolSolver solvers.voting:SelfConsistencySolver
    solvers.postprocessors.postprocessors:Strip solvers.postprocessors.postprocessors:RemoveQuotes
    solvers.postprocessors.postprocessors:RemovePeriod elsuite.basic.match:Match
    elsuite.basic.includes:Includes elsuite.basic.fuzzy_match:FuzzyMatch
    elsuite.basic.json_match:JsonMatch elsuite.basic.json_validator:JsonValidator
    elsuite.basic.numeric:Numeric elsuite.basic.tool_call:ToolCall elsuite.translate:Translate
    elsuite.basic.match_with_solvers:MatchWithSolvers elsuite.multiple_choice:MultipleChoice
    elsuite.modelgraded.classify:ModelBasedClassify
"""


@pytest.fixture
def stored(evals):
    shutil.copytree(SPECIMENS, evals.path, dirs_exist_ok=True)
    return lambda name: Run(evals.path / "outputs" / name)


def test_every_class_path_that_a_config_may_hold_loads():
    for path in SAVED_CLASS_PATHS.split():
        assert isinstance(load_class(f"evals.{path}"), type), path


@pytest.mark.parametrize("name", COMPLETE)
def test_a_run_rescores_resumes_and_compares_with_no_request(evals, server, stored, name):
    run = stored(name)
    saved, outcomes = run.report, run.outcomes
    rescored = evals(f"rescore={run} recorder=local").run
    assert (rescored.outcomes, rescored.metrics) == (outcomes, saved["metrics"])
    assert evals(f"compare {run} {rescored} --json").json["paired"] == len(outcomes)
    evals(f"resume={run} recorder=local")
    for key in "metrics", "samples", "roles":
        assert run.report[key] == saved[key]
    assert not server.requests


def test_a_resume_tells_an_old_logs_calls_apart_by_what_was_sent(evals, server, stored):
    log = stored("efforts-half").folder / "events.jsonl"
    # The call that has an answer is asked second this time.
    source = (evals.path / "lab.py").read_text()
    evals.write("lab.py", source.replace('"high", "low"', '"low", "high"'))
    server.respond = lambda request: request.body["reasoning_effort"]
    evals(f"resume={log.parent} model.base_url={server.url}")
    assert [request.body["reasoning_effort"] for request in server.requests] == ["low"]
    assert stored("efforts-half").metrics["accuracy"] == 1


def test_the_cache_answers_one_prompt_asked_in_two_ways(evals, stored):
    report = evals(f"rerun={stored('efforts')}").run.report
    assert (report["cache_hits"], report["metrics"]["accuracy"]) == (4, 1)


def test_a_rescore_that_has_moved_resumes(evals, server, stored):
    server.answer("C")
    evals(f"resume={stored('rescore-half')} judge.base_url={server.url}")
    assert (len(server.requests), stored("rescore-half").metrics["score"]) == (1, 1)


def test_a_multiple_choice_run_of_release_1_0_is_asked_as_it_was(evals, server):
    server.answer("x")
    rows = [{"input": n, "choices": ["x", "y", "None of the above"], "ideal": 0} for n in range(6)]
    run = evals(f"{evals.samples(rows, 'multiple_choice')} eval.args.shuffle=always").run
    config = run.config
    for key in "shuffle", "unwrap", "extract_match":
        del config["eval"]["args"][key]
    evals.write(run.folder / "config.yaml", config)
    assert evals(f"rescore={run}").run.metrics["accuracy"] == 1
    assert len(server.requests) == 6


def test_grades_of_another_release_are_pointed_out(evals, stored):
    old = stored("direct")
    done = evals(f"compare {old} {evals(f'rescore={old}').run}")
    assert "Releases 1.0.0 and" in done.out
    assert "rescore= grades every reply" in evals(f"resume={old}").err


def test_a_bookmark_still_names_its_destination(evals, stored):
    run = stored("posted")
    assert json.loads((run.folder / "delivered.json").read_bytes())["event_id"] == 6
    evals(f"resume={run}")
    # Nothing answers at the old address, so this is all that was still to be sent: the new report.
    assert run.report["undelivered_events"] == 1


def test_repeated_rows_pair_by_occurrence_whatever_they_answered(evals, stored):
    a, b = stored("recorded-a"), stored("recorded-b")
    for other in b, evals(f"rerun={b}").run:
        found = evals(f"compare {a} {other} --json").json
        assert (found["paired"], len(found["broken"]), len(found["fixed"])) == (4, 3, 1)


def test_a_rerun_of_a_class_is_no_longer_the_dummy(evals, stored):
    report = evals(f"rerun={stored('own-solver')}", env=NO_SERVER).run.report
    assert (report["model"], report["cost_usd"]) == ("lab:Parrot", None)
