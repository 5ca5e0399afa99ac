"""`model=python/app:answer`."""

import subprocess

import pytest

from tests.support.workspace import KEY

APP = """
import asyncio, functools, json, os, sys, threading, time
from dataclasses import dataclass
import evals

def shape(prompt):
    text = json.dumps(prompt)
    if isinstance(prompt, list):
        prompt.clear()
    return text

loops = set()

async def waits(prompt):
    loops.add(asyncio.get_running_loop())
    await asyncio.sleep(0)
    return f"{prompt} {len(loops)}"

class Bot:
    def __init__(self, ending="1"):
        self.ending = ending
    async def __call__(self, prompt):
        return f"{prompt} {self.ending}"

@dataclass
class Result:
    text: str

bot, wrapped, partial = Bot(), lambda prompt: waits(prompt), functools.partial(waits)
def with_args(prompt, ending): return Result(f"{prompt} {ending}")
def row_alone(row): return row["input"] + " 1"
def by_tier(prompt, row): return row["tier"]
def lowers(prompt): return prompt.lower()
def needs_more(prompt, db): ...

async def cancelled():
    raise asyncio.CancelledError

async def exits_in_a_task():
    async def inner():
        sys.exit(1)
    await asyncio.gather(inner())

def misbehaves(prompt):
    return {
        "raise": lambda: {}["order"],
        "exit": lambda: sys.exit(3),
        "cancel": cancelled,
        "task": exits_in_a_task,
        "leak": lambda: int(os.environ["OPENAI_API_KEY"]),
        "error": lambda: {"text": "Sorry.", "error": "The index is down."},
        "hang": lambda: time.sleep(60),
        "hang async": lambda: asyncio.sleep(60),
        "own timeout": lambda: asyncio.wait_for(asyncio.sleep(60), 0),
        "none": lambda: None,
        "stream": lambda: iter("ab"),
        "no text": lambda: {"answer": "a"},
        "null text": lambda: {"text": None},
        "slow": lambda: time.sleep(0.05) or "a",
    }[prompt]()

def priced(prompt):
    return {"text": prompt, "cost_usd": 0.25, "passages": ["p"], "at": float("nan")}

def counted(prompt):
    return {"text": prompt, "usage": {"input_tokens": 3, "output_tokens": 1}}

def asks(prompt):
    return evals.OpenAIChatCompletionFn(model="m")(prompt).get_completions()[0]

inside, lock = [0, 0], threading.Lock()

def crowded(prompt):
    with lock:
        inside[0] += 1
        inside[1] = max(inside)
    time.sleep(0.02)
    with lock:
        inside[0] -= 1
    return str(inside[1])
"""


@pytest.fixture
def on(evals):
    """The overrides that run some rows on a function."""
    evals.write("app.py", APP)

    def line(name, rows=5, template="exact"):
        return evals.samples(rows, template).replace("model=m", f"model=python/app:{name}")

    return line


def replies(run):
    return [data["sampled"][0] for data in run.data("sampling")]


@pytest.mark.in_process
def test_it_gets_the_text_of_a_lone_question_and_else_the_messages(evals, on):
    user, system = {"role": "user", "content": "a"}, {"role": "system", "content": "s"}
    inputs = "a", [user], [system, user]
    run = evals(on("shape", [{"input": each, "ideal": "x"} for each in inputs])).run
    listed = '[{"role": "system", "content": "s"}, {"role": "user", "content": "a"}]'
    assert replies(run) == ['"a"', '"a"', listed]
    assert run.data("sampling")[2]["prompt"] == [system, user]
    assert run.report["model"] == "python/app:shape"


@pytest.mark.parametrize(
    "name",
    ["waits", "bot", "wrapped", "partial", "row_alone", "Bot", "with_args model.args.ending=1"],
)
@pytest.mark.in_process
def test_any_callable_will_do(evals, on, name):
    run = evals(on(name, [{"input": f"q{n}", "ideal": f"q{n} 1"} for n in range(3)])).run
    assert run.metrics["accuracy"] == 1


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("gone", "has no attribute 'gone'"),
        ("loops", "is not a function"),
        ("needs_more", "missing a required argument: 'db'"),
        ("shape model.args.k=1", "unexpected keyword argument 'k'"),
        ("shape model.params.temperature=0", "takes no model.params"),
        ("x model=python/app.py:shape", "module:function"),
    ],
)
@pytest.mark.in_process
def test_what_cannot_be_called_is_refused(evals, on, name, message):
    evals.refuses(on(name), message)


@pytest.mark.in_process
def test_a_function_that_takes_messages_for_text_is_told_what_it_got(evals, on):
    done = evals(on("lowers") + " eval.args.system_prompt=Hello", 1)
    assert "no attribute 'lower' (With a system prompt or earlier turns, the input is" in done.out


@pytest.mark.slow
def test_no_failure_but_a_timeout_is_a_wrong_answer(evals, on):
    wanted = {
        **dict.fromkeys(("raise", "exit", "cancel", "task", "leak", "own timeout"), "exception"),
        **{name: {"passed": 0, "checks/max_seconds": 0} for name in ("hang", "hang async")},
        **dict.fromkeys(("none", "stream", "no text", "null text", "error"), "bad_reply"),
        "slow": {"passed": 0, "checks/max_seconds": 0},
    }
    rows = [{"input": name, "max_seconds": 0.04} for name in wanted]
    run = evals(on("misbehaves", rows, "checks") + " model.timeout=2", 1).run
    assert list(run.outcomes.values()) == list(wanted.values())
    assert '{}["order"]' in run.data("error")[0]["traceback"]
    assert KEY not in (run.folder / "events.jsonl").read_text()
    assert "app.py, line" in evals(f"show {run}").out


@pytest.mark.in_process
def test_it_reports_its_cost_and_the_rest_is_logged(evals, on):
    run = evals(on("priced", 12) + " budget.usd=1", 1).run
    assert 1 <= run.report["cost_usd"] <= 1.5 and "is spent" in run.report["stopped"]
    assert run.data("sampling")[0]["extras"] == {"passages": ["p"], "at": None}
    run = evals(on("counted") + " model.prices.input=1e6 model.prices.output=2e6").run
    assert (run.report["cost_usd"], run.report["usage"]["total_tokens"]) == (25, 20)
    assert "cannot be kept" in evals(on("shape") + " budget.usd=1", 1).err


@pytest.mark.in_process
def test_the_models_that_it_asks_are_its_cost(evals, server, on):
    evals.write("app.py", APP.replace('model="m"', 'model="gpt-4"'))
    rows = [{"input": "Say a", "max_cost": limit} for limit in (0.0005, 0.0004)]
    run = evals(on("asks", rows, "checks")).run
    assert [scores["passed"] for scores in run.outcomes.values()] == [1, 0]
    assert evals(f"rescore={run}").run.outcomes == run.outcomes and len(server.requests) == 2


@pytest.mark.in_process
def test_the_cache_tells_rows_apart_if_the_function_can(evals, on):
    line = on("by_tier", [{"input": "q", "tier": t, "ideal": t} for t in ("gold", "free")])
    line += " cache=true concurrency=1"
    runs = [evals(line + more).run for more in ("", " model.version=1", " model.version=1")]
    assert [(r.report["cache_hits"], r.metrics["accuracy"]) for r in runs] == [
        (0, 1),
        (0, 1),
        (2, 1),
    ]


@pytest.mark.slow
def test_a_wide_judge_does_not_crowd_it(evals, server, on):
    server.answer("PASS")
    run = evals(on("crowded", [{"input": "q", "rubric": "r"}] * 60, "checks") + " judge=j").run
    calls = [event["data"] for event in run.events("sampling") if event["role"] == "model"]
    assert max(int(call["sampled"][0]) for call in calls) <= 10


@pytest.mark.slow
def test_the_commit_and_its_edits_are_recorded_and_compared(evals, on):
    def git(*words):
        command = ["git", "-c", "user.name=t", "-c", "user.email=t@example.com", *words]
        return subprocess.check_output(command, cwd=evals.path, env=evals.env, text=True).strip()

    line = on("shape")
    evals.write("prompt.txt", "a")
    for words in ["init", "-q"], ["add", "prompt.txt"], ["commit", "-qm", "Start"]:
        git(*words)
    assert evals(line).run.config["provenance"]["application"]["edited"]
    git("add", "app.py")
    git("commit", "-qm", "Add the application")
    commit, clean = git("rev-parse", "HEAD"), evals(line).run
    assert clean.config["provenance"]["application"] == {
        "commit": commit,
        "edited": False,
        "edits_hash": None,
    }
    evals.write("prompt.txt", "b")
    edited, rescored = evals(line).run, evals(f"rescore={clean}").run
    before, after = evals(f"compare {rescored} {edited} --json").json["changes"]["commit"]
    assert before == commit[:10] and after.startswith(f"{before}, edited")
    assert "when this run began" in evals(f"resume={clean}").err
    assert not clean.config["provenance"]["application"]["edited"]
