"""`evals gate`: a git ref or a saved run against the working tree."""

import json
import re
import signal

import pytest

import evals as package
from evals.runner.at_commit.checkout import checked_out
from evals.runner.at_commit.repository import Repository
from tests.support.gating import cases, failing
from tests.support.repositories import commit, git
from tests.support.server import Response

APP = """
from pathlib import Path

def answer(text):
    return "no" if int(text) < int(Path("broken.txt").read_text()) else "ok"
"""
ROWS = "eval=checks eval.args.samples_jsonl=cases.jsonl"
ON_APP = f"model=python/app:answer {ROWS}"


@pytest.fixture
def project(evals):
    evals.write("app.py", APP)
    evals.write("broken.txt", "0")
    evals.write("cases.jsonl", cases(20))
    commit(evals.path)
    return evals.path


def state_of(folder):
    listed = [
        git(folder, *line.split())
        for line in ("status --short", "for-each-ref", "stash list", "worktree list")
    ]
    return listed, (folder / ".git/index").read_bytes(), (folder / ".git/HEAD").read_bytes()


def test_a_shallow_clone_is_held_against_a_branch_that_it_lacks(evals, project):
    git(project, "switch", "-c", "change")
    evals.write("broken.txt", "4")
    commit(project)
    evals.path = project.parent / "clone"
    git(project, "clone", "--depth=1", "--branch=change", project.as_uri(), evals.path)
    (evals.path / ".git/info/exclude").write_text("outputs/\n__pycache__/\n")
    before, summary = state_of(evals.path), evals.home / "summary.md"
    done = evals(
        f"gate --against origin/main {ON_APP}", 3, env={"GITHUB_STEP_SUMMARY": str(summary)}
    )
    assert (
        "0 fixed, 4 broken, 0 flaky" in done.out and "A passed 3 of 3, B passed 0 of 3" in done.out
    )
    assert "**Gate failed:** B is worse on these rows." in summary.read_text()
    assert "Keep A" in (evals.path / done.err.split()[-1]).read_text("utf-8")
    assert state_of(evals.path) == before
    assert not any(path.is_dir() for path in (evals.home / ".cache/evals/checkouts").iterdir())
    evals.write("broken.txt", "0")
    assert "0 fixed, 0 broken" in evals(f"gate --against main {ON_APP}").out


@pytest.mark.slow
def test_both_sides_get_todays_rows_and_check_functions(evals, project):
    check = "\nasync def fine(reply, row):\n    import wanted\n    assert reply == wanted.TEXT\n"
    evals.write("app.py", APP + check.replace("==", "!="))
    evals.write("wanted.py", "TEXT = 'old'")
    commit(project)
    evals.write("app.py", APP.replace("<", "+ 0 <") + check)
    evals.write("wanted.py", "TEXT = 'ok'")
    evals.write("broken.txt", "1")
    evals.write("cases.jsonl", [{"id": f"r{n}", "input": f"0{n}"} for n in range(25)])
    found = evals(
        f"gate --against HEAD {ON_APP} eval.args.checks=[{{python:app:fine}}] --json", 3
    ).json
    assert (found["paired"], found["a"]["mean"], found["b"]["mean"]) == (25, 1, 24 / 25)


@pytest.mark.slow
def test_a_path_named_python_is_not_taken_for_a_check_function(evals, project):
    evals.write("app.py", """def answer(text):\n    return '{"python": "yes"}'\n""")
    evals.write("cases.jsonl", [{"input": "0"}])
    commit(project)
    line = f"gate --against HEAD {ON_APP} eval.args.checks=[{{json:{{paths:{{python:yes}}}}}}]"
    found = evals(f"{line} --json").json
    assert (found["a"]["mean"], found["b"]["mean"]) == (1, 1)


@pytest.mark.slow
def test_the_replies_of_a_are_reused_for_the_same_commit_alone(evals, server, project):
    server.respond = lambda r: (
        "no" if r.messages[0]["content"] == "New." and r.text == "0" else "ok"
    )
    evals.write("prompt.txt", "Old.")
    commit(project)
    line = f"gate --against HEAD model=m {ROWS} eval.args.system_prompt={project}/prompt.txt"

    def requests(code=0):
        server.forget()
        evals(f"{line} cache=true", code)
        return [
            sum(r.messages[0]["content"] == said for r in server.requests)
            for said in ("Old.", "New.")
        ]

    assert requests() == [40, 0]
    evals.write("prompt.txt", "New.")
    evals.write("cases.jsonl", cases(22))
    assert requests(3) == [2 + 5, 22 + 5]
    commit(project)
    assert requests() == [0, 44]
    assert evals(f"{line} --metric latency --json", None).json["paired"] == 22


@pytest.mark.slow
def test_a_rerun_of_a_does_not_put_todays_replies_in_its_cache(evals, project):
    a = next(
        r for r in evals(f"gate --against HEAD {ON_APP}").runs if r.config["provenance"]["ref"]
    )
    evals.write("broken.txt", "4")
    assert evals(f"rerun={a}").run.metrics["passed"] == 0.8
    assert evals(f"resume={a} --json").json["metrics"]["passed"] == 1


@pytest.mark.slow
@pytest.mark.parametrize("installed", ["linked", "copied"])
def test_an_installed_package_comes_from_each_sides_files(evals, project, installed):
    source = "def answer(text):\n    return 'no' if int(text) < {} else 'ok'\n"
    evals.write("lib/shop/__init__.py", source.format(0))
    commit(project)
    evals.write("lib/shop/__init__.py", source.format("2 + 2"))
    site = project / "lib"
    if installed == "copied":
        (site := evals.home / "site").mkdir()
        (site / "shop.py").write_text(source.format(2))
        (about := site / "shop-1.dist-info").mkdir()
        (about / "METADATA").write_text("Name: shop\nVersion: 1\n")
        (about / "RECORD").write_text("shop.py,,\n")
        (about / "direct_url.json").write_text(json.dumps({"url": project.as_uri()}))
    env = {"PYTHONPATH": f"{site}:{evals.env.get('PYTHONPATH', '')}"}
    found = evals(
        f"gate --against HEAD model=python/shop:answer {ROWS} --json", 3, fresh=True, env=env
    ).json
    assert (found["a"]["mean"], found["b"]["mean"]) == (1, 0.8)


@pytest.mark.slow
def test_the_checkout_has_ignored_files_and_submodules_but_no_new_files(evals, project):
    (library := evals.home / "library").mkdir()
    (library / "word.txt").write_text("o")
    commit(library)
    git(project, "submodule", "add", library, "in/library")
    reading = "open('library/word.txt').read() + open('key').read() * (not Path('new').exists())"
    evals.write("in/app.py", f"from pathlib import Path\ndef answer(text):\n    return {reading}")
    evals.write("in/.gitignore", "key")
    evals.write("in/key", "k")
    commit(project)
    evals.write("in/new", "")
    evals.write("in/library/word.txt", "edited")
    evals.write("in/cases.jsonl", cases(6))
    evals.path /= "in"
    found = evals(f"gate --against HEAD {ON_APP} --json", 3).json
    assert (found["broken"][0]["reply_a"], found["broken"][0]["reply_b"]) == ("ok", "edited")
    assert (evals.path / "key").read_text() == "k"


@pytest.mark.slow
def test_old_code_may_fail_on_a_new_row_that_new_code_passes(evals, project):
    evals.write("app.py", "def answer(text):\n    return 'ok'")
    evals.write("cases.jsonl", [*cases(20), {"input": "no number", "contains": "ok"}])
    assert "Left out: 1 errored" in evals(f"gate --against HEAD {ON_APP}").out
    evals.write("app.py", "def answer(text):\n    return 'ok' * (1 // int(text[-1] != '7'))")
    assert "resume=" in evals(f"gate --against HEAD {ON_APP}", 1).err


@pytest.mark.slow
def test_each_eval_of_a_set_has_its_own_config_from_the_ref(evals, server, project):
    server.respond = lambda r: "no" if r.body["model"] == "new" and r.text == "20" else "ok"
    evals.write("more.jsonl", cases(5, 20))
    for name, file in ("one", "cases"), ("two", "more"):
        evals.write(
            f"conf/eval/{name}.yaml",
            {
                "defaults": ["checks"],
                "name": f"{name}.dev.v1",
                "args": {"samples_jsonl": f"{file}.jsonl"},
            },
        )
    evals.write("conf/eval_set/all.yaml", {"evals": ["one", "two"]})
    evals.write("conf/model/ours.yaml", {"name": "old"})
    commit(project)
    evals.write("conf/model/ours.yaml", {"name": "new"})
    done = evals("gate --against HEAD --config-dir conf model=ours eval_set=all", 3)
    assert "Gate failed: two.dev.v1: B is worse on these rows." in done.err


@pytest.mark.in_process
def test_a_metric_that_no_row_has_is_gated_without_draws(evals, server):
    a = evals(line := evals.samples(8)).run
    assert "goes by the first replies" in evals(f"gate --against {a} {line} --metric tokens").err


@pytest.mark.slow
def test_one_budget_covers_both_sides(evals, server, project):
    server.answer("ok")
    evals(f"gate --against HEAD model=m {ROWS} concurrency=1 budget.tokens={12 * 30}", 1)
    assert len(server.requests) == 30


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_gate_does_not_pay_for_a_twice(evals, server, project, number):
    server.respond = lambda r: server.hang() if len(server.requests) == 9 else "ok"
    running = evals.start(line := f"gate --against HEAD model=m {ROWS} concurrency=1")
    server.wait_for(9)
    running.signal(number).wait(130 if number == signal.SIGINT else None)
    evals(line)
    assert len(server.requests) == 41


@pytest.mark.slow
@pytest.mark.in_process
def test_a_saved_run_of_a_service_is_graded_by_todays_checks(evals, server):
    service = f"model=http model.args.url={server.url} model.args.reply=said {ROWS}"
    evals.write("cases.jsonl", cases(20, contains="other"))
    server.answer(Response({"said": "ok"}))
    old = evals(service).run
    evals.write("cases.jsonl", cases(21))
    server.respond = lambda r: Response({"said": "no" if int(r.body["input"]) < 4 else "ok"})
    found = evals(f"gate --against {old} {service} --json", 3).json
    assert (found["paired"], found["a"]["mean"], len(found["broken"])) == (20, 1, 4)
    assert found["confirmation"]["why_only_b"] == "Its service has the address of B's."
    commit(evals.path)
    evals.refuses(f"gate --against HEAD {service}", "B would answer for both")


@pytest.mark.in_process
@pytest.mark.parametrize(
    ("line", "phrase"),
    [
        (f"--against nowhere {ON_APP}", "neither a run"),
        (f"--against=--help {ON_APP}", "neither a run"),
        (f"--against HEAD model=m {ROWS} eval.args.system_prompt=new.txt", "At HEAD, which must"),
        (f"--against HEAD model=m {ROWS} eval.args.system_prompt=ignored.py", "git ignores"),
        (f"--against HEAD model=m {ROWS} min_score=1", "takes no"),
        (f"--against HEAD model=recorded model.args.field=id {ROWS}", "B would answer for both"),
        (f"--against HEAD model=m {ROWS} --margin cost=1", "is not compared"),
        (f"--against HEAD model=m {ROWS} --page cases.jsonl", "should end in .html"),
        ("--against HEAD model=m eval=checks eval.args.samples_jsonl=none.csv", "No data file"),
        pytest.param(
            f"--against HEAD model=python/ignored:answer {ROWS}",
            "cannot be run as it was",
            marks=pytest.mark.slow,
        ),
    ],
)
def test_what_cannot_be_gated_is_refused_before_any_request(evals, project, line, phrase):
    evals.write("new.txt", "New.")
    evals.write(".gitignore", "ignored.py")
    evals.write("ignored.py", APP)
    evals.refuses(f"gate {line}", phrase)


@pytest.mark.slow
def test_from_python_a_check_may_be_a_lambda(evals, project, in_the_workspace, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(evals.home))
    evals.write("broken.txt", "2")
    rows, checks = [{"input": str(n)} for n in range(9)], [lambda reply: reply == "ok"]
    found = package.gate(against="main", model="python/app:answer", data=rows, checks=checks)
    with pytest.raises(AssertionError, match="2 broken"):
        found.check()
    with pytest.raises(package.InputError, match="cannot be run as it was"):
        package.gate(against="main", model=failing(), data=cases(3))


FROM_A_VARIABLE = """
import os
os.environ.setdefault("BROKEN", "{}")

def answer(text):
    return "no" if int(text) < int(os.environ["BROKEN"]) else os.environ["WORD"]
"""


@pytest.mark.slow
def test_a_gets_the_variables_that_the_user_set_and_none_of_todays_code(evals, project):
    evals.write("app.py", FROM_A_VARIABLE.format(0))
    commit(project)
    evals.write("app.py", FROM_A_VARIABLE.format("03"))
    found = evals(f"gate --against HEAD {ON_APP} cache=false --json", 3, env={"WORD": "ok"}).json
    assert (found["a"]["mean"], found["b"]["mean"]) == (1, 0.85)
    gate = "evals.gate(against='HEAD', model=app.answer, data='cases.jsonl')"
    script = f"import app, evals, os; os.environ['WORD'] = 'ok'; print({gate}['a']['mean'])"
    assert evals.python("-c", script).stdout == "1.0\n"


@pytest.mark.slow
def test_a_cached_failure_of_a_hides_no_break(evals, project):
    evals.write("app.py", FROM_A_VARIABLE.format(0))
    evals.write("cases.jsonl", cases(4) + cases(1, 4, contains="o") + cases(1, 5, contains="never"))
    commit(project)
    evals(line := f"gate --against HEAD {ON_APP} --json", env={"WORD": "sorry"})
    evals.write("app.py", FROM_A_VARIABLE.format("04"))
    done = evals(line, 3, env={"WORD": "ok"})
    assert (len(done.json["broken"]), done.json["flaky"]) == (4, [])
    assert "6 of A's replies came from the cache" in done.err
    assert evals(f"{line} cache=false", 3, env={"WORD": "ok"}).json["a"]["mean"] == 5 / 6


@pytest.mark.slow
def test_any_argument_that_shapes_a_prompt_is_the_refs(evals, server, project):
    server.respond = lambda request: "A" if "Kindly" in request.text else "B"
    evals.write(
        "mc.jsonl", [{"input": f"q{n}", "choices": ["x", "y"], "ideal": "x"} for n in range(8)]
    )
    (link := evals.home / "link").symlink_to(project)
    args = {
        "samples_jsonl": "mc.jsonl",
        "shuffle": False,
        "system_prompt": str(link / "prompt.txt"),
    }
    for closing in "Kindly", "Now":
        commit(project)
        evals.write("prompt.txt", closing)
        evals.write(
            "conf/eval/own.yaml",
            {"defaults": ["multiple_choice"], "args": args | {"closing": closing}},
        )
    changes = evals("gate --against HEAD -cd conf model=m eval=own --json", 3).json["changes"]
    assert changes["eval.args.closing"] == changes["eval.args.system_prompt"] == ["Kindly", "Now"]


def test_a_path_into_the_working_tree_leads_to_the_commits_file(evals, project, monkeypatch):
    monkeypatch.chdir(project)
    monkeypatch.setenv("XDG_CACHE_HOME", str(evals.home))
    evals.write("new.py", "")
    with checked_out(Repository(), git(project, "rev-parse", "HEAD")) as checkout:
        for form in "{}", "{}/app.py@t", "file://{}/app.py:f", "python {}/app.py -q":
            assert checkout.moved(form.format(project)) == form.format(checkout.tree)
        for text in f"{project}/new.py", f"The files are in {project}.", "app.py", "/usr/bin":
            assert checkout.moved(text) == text


@pytest.mark.slow
def test_a_cannot_read_a_changed_file_by_a_path_that_is_in_its_code(evals, project):
    evals.write("app.py", APP.replace("broken.txt", str(project / "broken.txt")))
    commit(project)
    evals(f"gate --against HEAD {ON_APP} cache=false")
    evals.write("broken.txt", "4")
    assert "broken.txt, which has changed" in evals(f"gate --against HEAD {ON_APP}", 2).err


@pytest.mark.slow
def test_a_rebuilds_its_own_copy_of_an_ignored_file(evals, project):
    rebuilding = "\nif Path('source').stat().st_mtime > Path('broken.txt').stat().st_mtime:\n"
    rebuilding += "    Path('broken.txt').write_text(Path(os.environ['SOURCE']).read_text())"
    evals.write("app.py", f"import os{APP}{rebuilding}")
    evals.write("source", "0")
    evals.write(".gitignore", "broken.txt")
    git(project, "rm", "--cached", "broken.txt")
    commit(project)
    evals.write("source", "4")
    found = evals(
        f"gate --against HEAD {ON_APP} --json", 3, env={"SOURCE": str(project / "source")}
    ).json
    assert (found["a"]["mean"], (project / "broken.txt").read_text()) == (1, "4")


@pytest.mark.slow
def test_code_from_another_worktree_or_an_old_installation_is_not_called_b(evals, project):
    evals.write("lib/rule.py", "BROKEN = 0")
    evals.write("app.py", "import rule\ndef answer(t):\n    return 'ok' * (int(t) >= rule.BROKEN)")
    commit(project)
    git(project, "worktree", "add", tree := project.parent / "index")
    evals.path = tree
    evals.write("lib/rule.py", "BROKEN = 2 + 2")
    evals.env["PYTHONPATH"] = f"{project / 'lib'}:{evals.env.get('PYTHONPATH', '')}"
    assert "4 broken" in evals(f"gate --against HEAD {ON_APP}", 3, fresh=True).out
    script = "import app, evals; evals.gate(against='HEAD', model=app.answer, data='cases.jsonl')"
    assert "not as it is in the working tree" in evals.python("-c", script, code=1).stderr


@pytest.mark.slow
def test_an_interrupted_gate_says_how_to_go_on(evals, server, project):
    server.respond = lambda r: server.hang() if len(server.requests) == 29 else "ok"
    options = "--gate no-worse --margin 50% --better higher --max-broken 1"
    running = evals.start(f"gate --against HEAD model=m {ROWS} concurrency=1 {options}")
    server.wait_for(29)
    steps = re.findall(r"^  evals (.*)", running.signal(signal.SIGINT).wait(130).err, re.MULTILINE)
    assert steps[-1].endswith("--gate=no-worse --better=higher --margin=50% --max-broken=1")
    assert "Gate passed" in [evals(step) for step in steps][-1].err
    assert len(server.requests) == 41
