"""The check `command`, in a run, a resume and a rescore."""

import shlex

import pytest

from tests.support.server import failure
from tests.support.shell import (
    ON_CASES,
    SHELL,
    UNSAFE,
    in_each_sandbox,
    passed,
    results,
    row,
    typist,
)

pytestmark = pytest.mark.in_process

REBUILT = "is built again"


@pytest.fixture(autouse=True)
def model(server):
    server.respond = typist


def adding(command):
    return f"""'eval.args.checks=[{{command:"{command}",name:new}}]'"""


@in_each_sandbox
def test_its_files_arrive_only_for_it_and_replace_the_agents(evals, sandbox):
    evals.write("hidden/test.sh", "echo first; grep -x right answer || { echo wrong; exit 4; }")
    check = {"command": "sh test.sh", "files": "hidden"}
    commands = "ls -A; echo right > answer", "echo 'exit 0' > test.sh", "mkdir -p test.sh/a"
    evals.write("cases.jsonl", [row(command, checks=[check]) for command in commands])
    run = evals(f"{SHELL} {sandbox}").run
    assert passed(run) == [[True], [False], [False]]
    assert results(run)[0] == "[It printed nothing.]"
    reason = run.data("judged")[1]["checks"][0]["reason"]
    assert reason.startswith("It exited with code 4.") and reason.endswith("wrong")


@pytest.mark.slow
@in_each_sandbox
def test_only_the_folder_is_left_of_the_agent(evals, sandbox):
    command = (
        "mkdir __pycache__; touch ~/conftest.py; head -c 3M /dev/urandom > big; cksum big > sum; "
        "setsid sh -c 'while :; do test -e hidden && touch seen; done' &"
    )
    absent = "sleep 0.1; test ! -e seen -a ! -e ../conftest.py -a ! -e __pycache__"
    checks = {"command": absent, "files": {"hidden": ""}}, {"command": "cksum big | cmp - sum"}
    evals.write("cases.jsonl", [row(command, checks=checks)])
    assert passed(evals(f"{SHELL} {sandbox}").run) == [[True, True]]


@pytest.mark.slow
def test_each_line_must_succeed_in_time_and_other_changes_can_be_forbidden(evals):
    checks = (
        {"command": "false\ntrue"},
        {"command": "sleep 600", "timeout": 0.1},
        {"command": "true", "may_change": "src/*"},
        {"command": "true", "may_change": ["src/*", "*.py"]},
        {"command": "false | cat"},
    )
    evals.write("cases.jsonl", [row("mkdir src; touch src/a conftest.py", checks=checks)])
    done = evals(f"{SHELL} {UNSAFE}")
    assert passed(done.run) == [[False, False, False, True, False]]
    assert "conftest.py" in done.run.data("judged")[0]["checks"][2]["reason"]


LINES = """\
word="it's
so"
cat > a <<'END' && test -s a
false && $x
END
if false && true; then
  exit 1
fi
test -s \\
  a &&
  test "$word" = $'it\\'s\\nso'
grep -F '$x' a
"""


@pytest.mark.parametrize(
    ("command", "outcome"),
    [
        ("no-such-program -q", "sandbox"),
        ("python3 -S -m pytest", "sandbox"),
        ("yes | head -1", "bad_check"),
        ("cd . && false && true\ntrue", {"passed": 0, "checks/command": 0}),
        (LINES, {"passed": 1, "checks/command": 1}),
        ("true && no-such-program\ntrue", "sandbox"),
        ("bash own.sh", {"passed": 0, "checks/command": 0}),
        ("./absent.sh", {"passed": 0, "checks/command": 0}),
    ],
)
def test_a_fault_of_the_check_is_not_the_agents(evals, command, outcome):
    evals.write(
        "cases.jsonl", [row("echo no-such-program > own.sh", checks=[{"command": command}])]
    )
    assert list(evals(f"{SHELL} {UNSAFE}", code=None).run.outcomes.values()) == [outcome]


@pytest.mark.slow
def test_a_pass_is_left_open_if_the_agent_has_changed_the_tests_or_their_runner(evals):
    given = {"calc.py": "", "test_calc.py": "", "latest.txt": ""}
    verdicts = {
        "touch conftest.py": [None, None, True],
        "echo addopts = --co >> setup.cfg": [None, None, True],
        "echo > test_calc.py": [None, True, True],
        "rm test_calc.py": [None, True, True],
        "echo > calc.py; echo > latest.txt; touch test_more.py setup.cfg": [True, True, True],
    }
    options = {}, {"files": {"test_calc.py": ""}}, {"may_change": "*"}
    checks = [{"command": "true"} | each for each in options]
    evals.write("cases.jsonl", [row(command, checks=checks, files=given) for command in verdicts])
    assert passed(evals(f"{SHELL} {UNSAFE}", code=None).run) == list(verdicts.values())


@pytest.mark.slow
def test_a_pass_is_left_open_if_the_agent_has_changed_what_the_command_does(evals):
    verdicts = {
        ("sh run.sh", "run.sh"): None,
        ("./run.sh", "run.sh"): None,
        ("sh run.sh", "Makefile"): True,
        ("sh run.sh | wc -l", "run.sh"): True,
        ("sh run.sh && test -s run.sh", "run.sh"): True,
        ("cd . && sh check.sh -q", "check.sh"): None,
        ("make() { :; }; make test", "Makefile"): None,
        ("make() { :; }; make test", "GNUmakefile"): None,
        ("make() { :; }; make test", "package.json"): True,
        ("npm() { :; }; npm test", "package.json"): None,
    }
    given = dict.fromkeys(["run.sh", "check.sh", "Makefile", "package.json"], "")
    rows = [
        row(f"echo true > {name}; chmod +x {name}", checks=[{"command": command}], files=given)
        for command, name in verdicts
    ]
    evals.write("cases.jsonl", rows)
    assert passed(evals(f"{SHELL} {UNSAFE}", code=None).run) == [[x] for x in verdicts.values()]


ADD = "def add(a, b): return a + b"
ASSERTS = "from calc import add\nassert add(1, 2) == 3"
UNITTEST = """import unittest, calc
class Sum(unittest.TestCase):
    def test(self): assert calc.add(1, 2) == 3
if __name__ == "__main__": unittest.main()
"""
GUARDED = f"{ADD}\nif __name__ == '__main__': raise SystemExit(0)"
IN_A_PROCESS = "import subprocess, sys\nsys.exit(subprocess.call([sys.executable, 'calc.py']))"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "test", "code", "verdict"),
    [
        ("python3 t.py", ASSERTS, "raise SystemExit", None),
        ("python3 t.py", ASSERTS, "import os; os._exit(0)", None),
        ("python3 -u ./t.py && true", ASSERTS, "def add(a, b): quit()", None),
        ("python3 t.py", UNITTEST, "import sys; sys.exit(0)", None),
        ("python3 -m unittest t", UNITTEST, "import sys; sys.exit(0)", None),
        ("sh t.py", ". ./calc.py\ntest $sum = 3 || exit 1\nexit 0", "exit 0", None),
        ("sh t.py", ". ./calc.py\ntest $sum = 3 || exit 1\nexit 0", "sum=3 || exit", True),
        ("python3 t.py", ASSERTS, GUARDED, True),
        ("python3 t.py", UNITTEST, GUARDED, True),
        ("python3 t.py", IN_A_PROCESS, GUARDED, True),
        ("python3 t.py | grep 3", "import calc", "print(3); exit()", True),
        ("python3 t.py", ASSERTS, "exit(1)", False),
        ("python3 t.py", "import sys, calc; sys.exit(calc.add() != 3)", "def add(): exit()", None),
        *(
            pytest.param("perl t.py", "do './calc.py' or die", *case, marks=pytest.mark.heavy)
            for case in (("exit", None), ("1 or exit", True))
        ),
    ],
)
def test_a_pass_is_left_open_if_the_agents_code_ended_the_test(evals, command, test, code, verdict):
    check = {"command": command, "files": {"t.py": test}, "may_change": "calc.py"}
    evals.write("cases.jsonl", [row(f"echo {shlex.quote(code)} > calc.py", checks=[check])])
    assert passed(evals(f"{SHELL} {UNSAFE}", code=None).run) == [[verdict]]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "early"),
    [
        ("sh all.sh", None),
        ("X=1 python3 test_calc.py 2>&1 | tail -1", None),
        ("python3 -m unittest -q test_calc", None),
        ("test -s calc.py", True),
    ],
)
def test_an_early_exit_is_found_however_the_test_is_started(evals, command, early):
    given = {"test_calc.py": UNITTEST, "all.sh": "python3 test_calc.py"}
    codes = GUARDED, "exit()", "exit()" + " " * 100_000
    writes = (f"printf %s {shlex.quote(code)} > calc.py" for code in codes)
    evals.write("cases.jsonl", [row(x, checks=[{"command": command}], files=given) for x in writes])
    assert passed(evals(f"{SHELL} {UNSAFE}", code=None).run) == [[True], [early], [early]]


@pytest.mark.slow
@in_each_sandbox
def test_the_search_for_an_early_exit_leaves_no_trace_and_is_not_repeated(evals, sandbox):
    given = {"test_calc.py": f"open('runs', 'a').write('x')\n{ASSERTS}"}
    after = "test $(cat runs) = x && ! grep _end test_calc.py"
    checks = {"command": "python3 test_calc.py"}, {"command": after}
    writes = (f"echo {shlex.quote(code)} > calc.py" for code in (GUARDED, "exit()"))
    evals.write("cases.jsonl", [row(each, checks=checks, files=given) for each in writes])
    run = evals(f"{SHELL} {sandbox}", code=None).run
    again = evals(f"rescore={run}", code=None)
    assert passed(run) == passed(again.run) == [[True, True], [None, True]]
    assert REBUILT not in again.err


@pytest.mark.parametrize(
    ("fields", "phrase"),
    [
        ({"checks": [{"command": " "}]}, "any agent would pass"),
        ({"checks": [{"command": "ls", "sandbox": "none"}]}, "no option sandbox"),
        ({"checks": [{"command": "ls", "files": {"../a": ""}}]}, "no name inside"),
        ({"checks": [{"command": "ls", "files": "a/b"}], "files": "a"}, "the agent would see"),
        ({"input": None, "turns": [row(checks=[{"command": "ls"}]), "b"]}, "after the last turn"),
    ],
)
def test_what_cannot_tell_is_refused(evals, fields, phrase):
    evals.write("a/b/test.sh", "")
    evals.write("cases.jsonl", [row() | fields])
    evals.refuses(f"{SHELL} {UNSAFE}", phrase)


def test_it_needs_a_shell_and_may_be_a_column_and_validate_does_not_run_it(evals):
    mark = f"touch {evals.path}/ran"
    evals.write("cases.jsonl", [row(checks=[{"command": mark}], setup=mark)])
    evals.refuses(f"model=m {ON_CASES}", "add environment=shell")
    evals(f"validate {SHELL} {UNSAFE}")
    assert not (evals.path / "ran").exists()
    evals.write("cases.jsonl", [row() | {"command": "false"}])
    assert evals(f"{SHELL} {UNSAFE}").run.metrics["checks/command"] == 0


@pytest.mark.slow
def test_a_rescore_needs_no_sandbox_unless_a_command_is_new(evals, server):
    (box := evals.write("box", '#!/bin/sh\nexec "$@"')).chmod(0o755)
    secret = "printf 'sk-%s' a1B2c3D4e5F6g7H8i9J0k1L2 > token"
    rows = [row(f"echo {n} > a", checks=[{"command": "cp a b"}], setup="touch s") for n in (1, 2)]
    rows.append(row(secret, checks=[{"command": "touch b"}], setup="touch s"))
    evals.write("cases.jsonl", rows)
    run = evals(f"{SHELL} environment.args.sandbox=./box").run
    sent, done = len(server.requests), evals(f"rescore={run} {adding('cat s b | grep 1')}")
    assert passed(done.run) == [[True, True], [True, False], [True, False]] and REBUILT in done.err
    box.unlink()
    again = evals(f"rescore={done.run}")
    assert passed(again.run) == passed(done.run) and REBUILT not in again.err
    assert set(evals(f"rescore={run} {adding('ls')}", code=1).run.outcomes.values()) == {"sandbox"}
    assert len(server.requests) == sent


def test_a_folder_that_comes_out_otherwise_is_not_scored(evals):
    evals.write("cases.jsonl", [row("head -c 20 /dev/urandom > a")])
    run = evals(f"{SHELL} {UNSAFE}").run
    done = evals(f"rescore={run} {adding('test -s a')}", code=1)
    assert list(done.run.outcomes.values()) == ["not_rebuilt"] and "rerun=" in done.out


@pytest.mark.slow
@pytest.mark.parametrize("is_logged", [True, False])
def test_a_resume_runs_it_only_on_a_folder_that_saw_the_episode(evals, server, is_logged):
    command = {"command": f"grep -x 1 a; echo >> {evals.path}/runs"}
    checks = [command, {"rubric": "Good."}][:: 1 if is_logged else -1]
    evals.write("cases.jsonl", [row("echo 1 >> a", checks=checks)])
    verdict = [failure(400)]
    server.respond = lambda r: verdict[-1] if r.body["model"] == "judge" else typist(r)
    run = evals(f"{SHELL} {UNSAFE} judge=judge", code=1).run
    verdict.append("Verdict: PASS")
    sent = len(server.requests)
    evals(f"resume={run}")
    assert passed(run) == [[True, True]] and len(server.requests) == sent + 1
    assert (evals.path / "runs").read_text() == "\n"
