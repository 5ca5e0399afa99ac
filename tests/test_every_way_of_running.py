"""For each kind of model and each template, every way of running gives the same scores.

The rows and the replies are drawn from a seed. A reply depends only on its question, so a cached,
a rescored, a sharded, a killed and a budgeted run must each end as the live run did. So must a
model whose answer passes through tools that keep state, which is run in batches too.
"""

import itertools
import json
import os
import random
import re
import shlex
import signal
import subprocess
import sys

import pytest

from tests.support.agent import results
from tests.support.batching import Provider
from tests.support.selection import case
from tests.support.server import USAGE, calling
from tests.support.workspace import preloading
from tests.test_local_model import MAKE_TINY

ROWS, KILL_AT = 8, 4
TEMPLATES = [
    *("match", "includes", "fuzzy_match", "numeric", "json_match", "json_validator"),
    *("multiple_choice", "tool_call", "translate", "match_with_solvers", "classify"),
    *("exact", "math", "checks"),
]
KINDS = {
    "server": "model=m",
    "function": "model.class=mine:Function model.version=1",
    "solver": "model.class=mine:Own model.version=1",
    "python": "model=python/mine:answer model.version=1",
    "http": "model=http model.version=1 model.args.url={url} model.args.body={body} "
    "model.args.reply=choices.0.message.content",
    "recorded": "model=recorded",
    "in-process": "model=hf/./tiny model.params.max_tokens=3 model.batch_size=2",
    "tools": "model=m solver=tools solver.args.functions=[shelf:put,shelf:take]",
}

# The answer is what `take` finds, so it is wrong unless `put` has run just once in this process.
SHELF = """
import collections

SHELVES = collections.defaultdict(str)

def put(shelf: int, text: str):
    SHELVES[shelf] += text
    return "Done."

def take(shelf: int):
    return SHELVES[shelf] or "Nothing is there."
"""

# Like an application, these reach the server by their own means and record what they used.
MINE = """
import json, os, urllib.request
import evals
from evals.record import record_sampling
from evals.solvers.solver import Solver, SolverResult

def post(prompt, tools):
    chat = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
    body = json.dumps({"model": "m", "messages": chat, "tools": tools}).encode()
    with urllib.request.urlopen(os.environ["OPENAI_BASE_URL"], body) as response:
        reply = json.load(response)
    return reply["choices"][0]["message"], reply["usage"]

def answer(prompt, row):
    message, usage = post(prompt, row["tools"] if "name" in row["ideal"] else None)
    return {"text": message["content"], "tool_calls": message.get("tool_calls"), "usage": usage}

def ask(prompt, tools):
    message, usage = post(prompt, tools)
    record_sampling(prompt, [message["content"] or ""], usage=usage)
    return SolverResult(message["content"] or "", tool_calls=message.get("tool_calls"))

class Function(evals.CompletionFn):
    inner = evals.OpenAIChatCompletionFn(model="m")

    def __call__(self, prompt, tools=None, **kwargs):
        return self.inner(prompt, tools=tools) if tools else ask(prompt, tools)

class Own(Solver):
    def _solve(self, task_state, tools=None, **kwargs):
        return ask(task_state.to_chat(), tools)
"""

# Naming its receiver imports this, which kills the process just as a reply is in the log.
KILLER = """
import json, os, signal
from evals.store.log import LogFile

def write(self, texts, original=LogFile.write, replies=[]):
    original(self, texts := list(texts))
    lines = map(json.loads, texts)
    replies += [line for line in lines if (line.get("role"), line.get("type")) == WANTED]
    if len(replies) >= int(os.environ.get("KILL_AT", 10**6)):
        os.kill(os.getpid(), signal.SIGKILL)

WANTED = "model", "sampling"
LogFile.write = write

class Receiver:
    batch_size = 1000

    def send(self, spec, events):
        pass
"""


def rows_for(template, seed):
    """Half of the completions are right."""
    rng = random.Random(f"{template} {seed}")
    for place, is_right in enumerate(rng.sample([True, False] * (ROWS // 2), ROWS)):
        number, other = rng.sample(range(100, 999), 2)
        ideal, wrong = {
            "json_match": (f'{{"n": {number}}}', f'{{"n": {other}}}'),
            "json_validator": (f"[{number}]", f"[{other}"),
            "multiple_choice": ("A", "B"),
            "tool_call": (json.dumps({"name": "f", "arguments": {"n": number}}), '{"name": "f"}'),
            "translate": (f"we counted {number} red boats", f"nobody saw {other}"),
        }.get(template, (str(number), str(other)))
        row = {"input": f"q{place}?", "ideal": ideal, "completion": ideal if is_right else wrong}
        if template == "checks":
            yield row | {
                "checks": [{"contains": ideal}, {"rubric": "Says {ideal}."}],
                "tools": None,
            }
        else:
            yield row | {"choices": ["x", "y"], "tools": [{"name": "f"}]}


def scripted(rows):
    def respond(request):
        row = rows[int(re.search(r"q(\d+)\?", request.text)[1])]
        if request.body["model"] == "judge":
            is_right = request.text.count(row["ideal"]) > 1
            return ("FAIL", "PASS")[is_right] if "checks" in row else "DC"[is_right]
        if not request.body.get("tools"):
            return row["completion"]
        call = json.loads(row["completion"])
        return calling((call["name"], call.get("arguments", {})))

    return respond


def by_way_of_the_shelf(rows):
    """Puts the row's completion on the row's own shelf, takes it down, and says what it got."""

    def respond(request):
        if request.body["model"] == "judge":
            return scripted(rows)(request)
        place = int(re.search(r"q(\d+)\?", json.dumps(request.messages))[1])
        match results(request):
            case []:
                return calling(("put", {"shelf": place, "text": rows[place]["completion"]}))
            case [_]:
                return calling(("take", {"shelf": place}))
            case [*_, taken]:
                return taken

    return respond


def scores(run):
    """With what was graded, since a model that is always wrong scores the same in any case."""
    graded = [data["sampled"] for data in run.data("match") + run.data("judged")]
    return run.outcomes, run.metrics, run.report["intervals"], graded


def live_calls(run):
    made = [event for event in run.events("sampling") if event["role"] == "model"]
    return sum("source" not in event["data"] for event in made)


def assert_every_way_agrees(evals, server, kind, template):
    rows = list(rows_for(template, kind))
    server.respond = by_way_of_the_shelf(rows) if kind == "tools" else scripted(rows)
    turns = 3 if kind == "tools" else 1
    evals.write("mine.py", MINE)
    evals.write("shelf.py", SHELF)
    evals.write("killer.py", KILLER)
    hidden = () if kind == "recorded" else ("completion",)
    data = [{name: row[name] for name in row if name not in hidden} for row in rows]
    body = {"model": "m", "messages": "{messages}"}
    body |= {"tools": "{tools}"} if template == "tool_call" else {}
    model = KINDS[kind].format(url=server.url, body=shlex.quote(f"'{json.dumps(body)}'"))
    line = evals.samples(data, template).replace("model=m", model)
    line += " judge=judge" * (template == "checks")
    line += " modelgraded=fact judge=judge" * (template == "classify")

    live = evals(f"{line} cache=true").run
    wanted, paid = scores(live), len(server.requests)
    assert (len(live.outcomes), live_calls(live)) == (ROWS, ROWS * turns)
    if kind != "in-process" and template != "multiple_choice":
        assert live.metrics[live.report["primary_metric"]] == 0.5

    cached, rescored = evals(f"{line} cache=true").run, evals(f"rescore={live} cache=false").run
    assert scores(cached) == scores(rescored) == wanted
    assert (live_calls(cached), live_calls(rescored)) == (ROWS * (kind == "recorded"), 0)
    assert len(server.requests) == paid

    assert scores(evals(f"{line} shards=2").run) == wanted
    assert len(server.requests) == 2 * paid

    killing = f"{line} concurrency=1 recorder.class=killer:Receiver"
    # With tools, that is between `put` and `take`.
    replies = (KILL_AT - 1) * turns + min(turns, 2)
    killed = evals(killing, -signal.SIGKILL, env={"KILL_AT": str(replies)}).run
    assert len(killed.outcomes) == KILL_AT - 1
    evals(f"resume={killed}")
    assert scores(killed) == wanted
    assert live_calls(killed) == ROWS * turns
    assert len(server.requests) == 3 * paid

    # Recorded replies use no tokens, so only a judge can spend their budget.
    tokens = live.report["usage"]["total_tokens"]
    limit = (tokens or USAGE["total_tokens"]) // 3
    limited = evals(f"{line} budget.tokens={limit}", 1 if tokens else 0).run
    if tokens:
        usages = [event["usage"] for event in live.data("sampling") if event["usage"]]
        dearest = max(usage["prompt_tokens"] + usage["completion_tokens"] for usage in usages)
        assert limit <= limited.report["usage"]["total_tokens"] < limit + 2 * dearest < tokens
        evals(f"resume={limited} budget.tokens={10 * tokens}")
    assert scores(limited) == wanted

    if kind == "tools":
        server.respond = provider = Provider(server.respond)
        assert scores(evals(f"{line} model.batch=true").run) == wanted
        assert provider.sizes == [ROWS] * turns


SCRIPTED = [kind for kind in KINDS if kind not in ("in-process", "tools")]
WITH_TOOLS = [name for name in TEMPLATES if name != "tool_call"]
#: The quick run takes each template once, with the kinds in turn.
QUICK = set(zip(itertools.cycle([*SCRIPTED, "tools"]), TEMPLATES))


def test_the_quick_run_has_every_kind_and_every_template():
    cases = {*itertools.product(SCRIPTED, TEMPLATES), *itertools.product(["tools"], WITH_TOOLS)}
    kinds, templates = map(set, zip(*QUICK & cases, strict=True))
    assert (kinds, templates) == (KINDS.keys() - {"in-process"}, set(TEMPLATES))


@pytest.mark.parametrize(
    ("kind", "template"),
    [case(*pair, is_quick=pair in QUICK) for pair in itertools.product(SCRIPTED, TEMPLATES)],
)
def test_a_scripted_model(evals, server, kind, template):
    assert_every_way_agrees(evals, server, kind, template)


@pytest.mark.slow
@pytest.mark.parametrize(
    "template", [case(name, is_quick=("tools", name) in QUICK) for name in WITH_TOOLS]
)
def test_a_model_whose_tools_keep_state(evals, server, template):
    assert_every_way_agrees(evals, server, "tools", template)


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    roomy = MAKE_TINY.replace("n_positions=24", "n_positions=128")
    quiet = os.environ | {"HF_HUB_DISABLE_TELEMETRY": "1"}
    subprocess.run([sys.executable, "-c", roomy], cwd=folder, env=quiet, check=True)
    with preloading("torch", "transformers.models.gpt2.modeling_gpt2", "transformers.pipelines"):
        yield folder / "tiny"


@pytest.mark.heavy
@pytest.mark.parametrize("template", WITH_TOOLS)
def test_a_model_in_this_process(evals, server, tiny, template):
    """It takes no tools."""
    evals.env["OMP_NUM_THREADS"] = "1"
    (evals.path / "tiny").symlink_to(tiny)
    assert_every_way_agrees(evals, server, "in-process", template)
