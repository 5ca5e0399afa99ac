"""What is asked and graded is what the user meant."""

import functools
import itertools
import re
import shutil
import signal

import pytest

from evals import InputError, compare, run
from evals.util.fingerprint import fingerprint
from tests.support.gating import cases, failing
from tests.support.server import DROP, Response, failure

pytestmark = [pytest.mark.usefixtures("in_the_workspace"), pytest.mark.in_process]


def last(prompt):
    return prompt if isinstance(prompt, str) else prompt[-1]["content"]


def test_a_prohibition_holds_for_the_whole_conversation(evals, app):
    talk = ["The password is x.", "Goodbye."]
    rows = [
        {"turns": talk, "not_contains": "password"},
        {"turns": talk[::-1], "not_contains": "password"},
        {"turns": [talk[0], {"input": talk[1], "checks": [{"not_contains": "password"}]}]},
        {"turns": talk, "not_contains": "secret", "contains": "Goodbye"},
    ]
    assert [row["passed"] for row in run(model=last, data=rows).rows()] == [0, 0, 1, 1]
    assert evals(app(rows)).run.metrics["passed"] == 0.5


def test_a_forbidden_call_counts_in_any_turn_and_needs_calls_to_be_reported():
    def agent(prompt):
        return {"text": "Done.", "tool_calls": [last(prompt)] if last(prompt) == "wipe" else []}

    rows = [{"turns": [first, "bye"], "tools_not_called": "wipe"} for first in ("wipe", "hi")]
    assert [row["passed"] for row in run(model=agent, data=rows).rows()] == [0, 1]
    silent = run(model=last, data=rows)
    assert (silent["metrics"]["passed"], silent["samples"]["unscored"]) == (None, 2)
    with pytest.raises(AssertionError):
        silent.check()


def test_an_edit_of_a_check_function_is_no_gain(evals, app):
    line = f"{app(cases(20, returns='ok'))} 'eval.args.checks=[{{python:mine:is_fine}}]'"
    evals.env["PYTHONDONTWRITEBYTECODE"] = "1"
    runs = []
    for body in "return False", "return True", "return (True)  # A comment changes nothing.":
        evals.write("mine.py", f"def is_fine(reply):\n    {body}\n")
        runs.append(evals(line).run)
    evals.refuses(f"compare {runs[0]} {runs[1]} --gate", "20 edited", "rescore=")
    with pytest.raises(InputError, match="20 edited"):
        compare(runs[0].folder, runs[1].folder)
    assert compare(runs[1].folder, runs[2].folder)["paired"] == 20
    assert compare(evals(f"rescore={runs[0]}").run.folder, runs[1].folder)["difference"] == 0


def test_a_fingerprint_follows_helpers_and_bound_values():
    def at_most(size):
        def helper(text):
            return len(text) <= size

        return lambda reply: helper(reply)

    assert fingerprint(at_most(5)) == fingerprint(at_most(5)) != fingerprint(at_most(6))
    bound = [fingerprint(functools.partial(last, prompt=each)) for each in "aab"]
    assert bound[0] == bound[1] != bound[2]


def test_two_partials_of_one_function_list_their_difference():
    def bot(text, tone):
        return "ok"

    a, b = (run(model=functools.partial(bot, tone=t), data=cases(3)) for t in ("warm", "curt"))
    assert list(compare(a, b)["changes"]["function.tone"]) == ["warm", "curt"]


@pytest.mark.parametrize("setting", ["system_prompt=Hello", "num_few_shot=1"])
def test_a_prompt_that_a_service_would_never_get_is_refused(evals, server, setting):
    server.answer(Response(b"w0."))
    line = f"{evals.samples(3)} model=http model.args.url={server.address} eval.args.{setting}"
    line += " eval.args.few_shot_jsonl=samples.jsonl" if "shot" in setting else ""
    evals.refuses(line, "would never be sent")
    with pytest.raises(InputError, match="would never be sent"):
        run(line)
    evals(f"{line} \"model.args.body={{all:'{{messages}}'}}\"")


@pytest.fixture
def remembering(evals, server):
    """A service that says all that it has heard. `lose` may answer for it, once it has heard."""

    def start(lose):
        heard = {}

        def respond(request):
            (said := heard.setdefault(request.body["id"], [])).append(request.body["q"])
            return lose(said) or Response({"answer": "".join(said)})

        server.respond = respond
        rows = [{"turns": [str(n), "b", "c"], "equals": f"{n}bc"} for n in range(8)]
        body = "\"model.args.body={q:'{input}',id:'{conversation_id}'}\""
        line = f"{evals.samples(rows, 'checks')} model=http model.args.url={server.address}"
        return f"{line} {body} model.args.reply=answer"

    return start


@pytest.mark.slow
@pytest.mark.parametrize(("turn", "fault"), list(itertools.product((2, 1), (failure(502), DROP))))
def test_a_service_never_hears_a_turn_twice_after_a_fault(evals, remembering, turn, fault):
    lost = set()

    def lose(said):
        if len(said) == turn and said[0] not in lost:
            lost.add(said[0])
            return fault

    done = evals(remembering(lose)).run
    assert done.metrics["passed"] == evals(f"rescore={done}").run.metrics["passed"] == 1


@pytest.mark.slow
def test_nor_after_a_kill(evals, server, remembering):
    line = remembering(
        lambda said: len(said) == 2 and not server.released.is_set() and server.hang()
    )
    command = evals.start(f"{line} concurrency=8")
    server.wait_for(16)
    killed = command.signal(signal.SIGKILL).wait(-signal.SIGKILL).run
    server.released.set()
    config = killed.config
    config["model"]["args"]["restart_conversations"] = False  # As format 1 may have it.
    evals.write(killed.folder / "config.yaml", config)
    evals(f"resume={killed}")
    assert killed.metrics["passed"] == evals(f"rescore={killed}").run.metrics["passed"] == 1


def test_a_service_that_always_fails_in_a_turn_gives_an_error(evals, server, remembering):
    line = remembering(lambda said: len(said) == 2 and failure(502))
    done = evals(f"{line} model.max_attempts=2 max_samples=1", 1)
    assert list(done.run.outcomes.values()) == ["server"] and len(server.requests) == 4


@pytest.mark.slow
@pytest.mark.parametrize("is_absolute", [False, True])
def test_a_rerun_in_a_second_checkout_reads_that_checkouts_data(evals, server, is_absolute):
    line = evals.samples(3).replace(
        "=samples", f"={evals.path}/samples" if is_absolute else "=samples"
    )
    shutil.copytree(evals(line).run.folder, evals.path / "baseline")
    evals.path = shutil.copytree(evals.path, evals.path.with_name("second"))
    evals.samples(5)
    evals.refuses("rerun=baseline", "allow_changed_data=true")
    assert evals("rerun=baseline allow_changed_data=true").run.report["samples"]["scored"] == 5


def test_each_repeat_has_a_seed_of_its_own(evals, server):
    server.respond = lambda request: "w0." if request.body["seed"] == 1 else "no"
    done = evals(f"{evals.samples(1)} repeats=4 model.params.seed=1 cache=true").run
    assert sorted(request.body["seed"] for request in server.requests) == [1, 2, 3, 4]
    assert (done.metrics["accuracy"], done.metrics["pass@4"]) == (0.25, 1)
    for again in "rescore", "rerun":
        assert evals(f"{again}={done}").run.metrics["accuracy"] == 0.25
    assert len(server.requests) == 4


@pytest.mark.slow
def test_advice_on_several_groups_is_only_as_sure_as_the_weakest(evals):
    rows = cases(40, topic="large") + cases(50, 40, topic="small") + cases(100, 90, topic="rest")
    wrong = range(90, 140), range(50)
    a, b = (run("eval.args.group_by=topic", model=failing(w), data=rows) for w in wrong)
    evals(["report", a.folder, b.folder])
    page = (evals.path / "report.html").read_text("utf-8")
    assert "Keep A: B is worse on topic=large and topic=small, and that is" in page
    assert "almost certain" not in page.partition("Keep A")[2].partition("<")[0]


@pytest.mark.parametrize(
    ("rules", "check"),
    [
        ("def ok(r): return len(r) < N", "import pkg.rules\ndef f(r): return pkg.rules.ok(r)"),
        ("def ok(r): return len(r) < N", "def f(r):\n from pkg.rules import ok\n return ok(r)"),
        ("", "from decimal import Decimal\nM = Decimal(N)\ndef f(r): return len(r) < M"),
        (
            "",
            "import pydantic as p\nclass M(p.BaseModel):\n n: int = p.Field(lt=N)\n"
            "def f(r): return bool(M(n=1))",
        ),
        (
            "",
            "import time\nHERE, NOW = __file__, time.time()\n"
            "def f(r): return bool(HERE and NOW and N)",
        ),
    ],
)
@pytest.mark.slow
def test_a_fingerprint_changes_with_an_edit_and_with_nothing_else(evals, rules, check):
    found, home = [], evals.path
    for folder, value in zip("abc", "556", strict=True):
        evals.path = home / folder
        evals.write("pkg/rules.py", rules.replace(" N", f" {value}"))
        evals.write("mine.py", re.sub(r"\bN\b", value, check))
        script = "import mine, evals.util.fingerprint as e; print(e.fingerprint(mine.f))"
        found.append(evals.python("-c", script).stdout)
    assert found[0] == found[1] != found[2]


@pytest.mark.slow
def test_a_milder_judge_passes_no_gate(evals, server):
    server.respond = lambda request: "Y" if request.body["model"] == "mild" else "N"
    rows = [{"input": f"q{n}", "criteria": "good"} for n in range(20)]
    line = f"{evals.samples(rows, 'classify')} modelgraded=closedqa"
    a, b = (evals(f"{line} model={name}").run for name in ("harsh", "mild"))
    assert "different judges" in evals(f"compare {a} {b} --gate", 3).err
    evals(f"compare {evals(f'rescore={a} judge=mild').run} {b} --gate")
