"""eval=code, and the sandbox. What needs bubblewrap is marked heavy."""

import os
import socket
import sys
import time
from pathlib import Path

import pytest

from tests.support.shell import marked_processes
from tests.support.workspace import Run, counted

TASK = {
    "prompt": 'def double(x):\n    """Twice x."""\n',
    "entry_point": "double",
    "test": "def check(candidate):\n    assert candidate(2) == 4\n",
}
RIGHT = "    return 2 * x\n"
UNSAFE = "eval.args.sandbox=none"


def recorded(evals, bodies):
    rows = [TASK | {"id": name, "completion": body} for name, body in bodies.items()]
    return evals.samples(rows, "code") + " model=recorded"


def reasons(run):
    names = [data["id"] for data in run.data("sample_outcome")]
    return dict(zip(names, (data.get("reason") for data in run.data("match")), strict=True))


def doing(statements):
    """A body that is right if the statements succeed."""
    return "".join(f"    {line}\n" for line in statements.splitlines()) + RIGHT


def test_a_chat_model_is_asked_for_the_function_and_repeats_give_pass_at_k(evals, server):
    server.respond = lambda r: f"```python\ndef double(x):\n    return {2 + r.seen} * x\n```"
    done = evals(f"{evals.samples([TASK], 'code')} {UNSAFE} repeats=2")
    assert TASK["prompt"] in server.requests[0].text != TASK["prompt"]
    assert done.run.metrics == {
        "accuracy": 0.5,
        "pass@1": 0.5,
        "pass@2": 1,
        "pass^1": 0.5,
        "pass^2": 0,
    }
    assert "temperature" in done.err
    assert done.run.report["roles"].keys() == {"model"}
    assert "assert candidate(2) == 4" in evals(f"show {done.run}").out


def test_a_completions_model_gets_the_bare_prompt_and_room_to_answer(evals):
    line = f"validate {evals.samples([TASK], 'code')} {UNSAFE} model.api=completions --json"
    body = evals(line).json["first_requests"][0]["body"]
    assert (body["prompt"], body["max_tokens"]) == (TASK["prompt"], 1024)


@pytest.mark.slow
def test_only_tests_that_ran_to_their_end_are_a_pass(evals):
    bodies = {
        "right": doing("print('x' * 100_000)"),
        "exit": doing("import os; os._exit(0)"),
        "exit at the top": RIGHT + "import sys\nsys.exit(0)\n",
        "forged": doing(
            "import os; print('evals-ending:[\"passed\", null]'); os.write(3, b'ok'); os._exit(0)"
        ),
        "crash": doing("import os; os.abort()"),
        "memory": doing("bytearray(2**31)"),
        "prose": "I would rather not.",
    }
    run = evals(f"{recorded(evals, bodies)} {UNSAFE} eval.args.timeout=60").run
    found = reasons(run)
    assert [name for name, reason in found.items() if reason is None] == ["right"]
    assert "MemoryError" in found["memory"] and "before the tests" in found["exit"]
    assert run.report["samples"] == counted(planned=7, scored=7, unread=1)


@pytest.mark.slow
def test_code_that_does_not_end_is_wrong_and_counted(evals):
    bodies = {"loop": doing("while True: pass"), "sleep": doing("import time; time.sleep(60)")}
    done = evals(f"{recorded(evals, bodies)} {UNSAFE} eval.args.timeout=0.5")
    assert list(reasons(done.run).values()) == ["It did not end in 0.5 seconds."] * 2
    assert done.run.report["samples"] == counted(planned=2, scored=2, timed_out=2)
    assert "2 whose code ran out of time" in done.out


@pytest.mark.slow
def test_no_more_programs_run_than_there_are_cores_and_a_rescore_runs_only_new_ones(evals):
    log = evals.path / "starts.txt"
    body = (
        f"import time\nfor sign in '+-':\n    open({str(log)!r}, 'a').write(sign); time.sleep(0.03)"
    )
    cores = len(os.sched_getaffinity(0))
    line = recorded(evals, {str(n): doing(body) for n in range(cores + 3)})
    run = evals(f"{line} {UNSAFE} concurrency=64").run
    signs = log.read_text()
    assert max(signs[:n].count("+") - signs[:n].count("-") for n in range(len(signs))) <= cores
    assert evals(f"rescore={run}").run.metrics["accuracy"] == 1
    assert log.read_text() == signs
    evals(f"rescore={run} eval.args.timeout=20")
    assert len(log.read_text()) == 2 * len(signs)


@pytest.mark.slow
def test_a_prefix_that_fails_is_an_error_and_a_resume_pays_for_no_reply_again(evals, server):
    def respond(request):
        evals.write("down", "")
        return RIGHT

    server.respond = respond
    script = 'if [ -e down ]; then echo No daemon. >&2; exit 125; fi\nexec "$@"\n'
    evals.write("box.sh", script)
    evals.env["PATH"] = f"{Path(sys.executable).parent}:{evals.env['PATH']}"
    run = evals(f"{evals.samples([TASK], 'code')} 'eval.args.sandbox=sh box.sh'", code=1).run
    assert "No daemon." in run.report["errors"]["sandbox"]["example"]
    evals.refuses(f"rerun={run}", "No daemon.", "standard input")
    (evals.path / "down").unlink()
    evals(f"resume={run}")
    assert (run.metrics["accuracy"], len(server.requests)) == (1, 1)


def test_without_a_sandbox_nothing_is_asked(evals):
    line, phrases = evals.samples([TASK], "code"), ("apt install bubblewrap", "docker run")
    evals.refuses(line, *phrases, env={"PATH": str(evals.path)})
    evals.write("bwrap", "#!/bin/sh\necho No permissions. >&2; exit 1").chmod(0o755)
    cures = "AppArmor profile", "sysctl -w kernel.apparmor_restrict_unprivileged_userns=0"
    evals.refuses(line, "No permissions.", "user namespaces", *cures, env={"PATH": str(evals.path)})
    evals.refuses(f"{line} eval.args.sandbox=dokcer", "installed command")


def after(evals, statement, line, code=0):
    """What a command says of its problems, in a Python that the statement has changed."""
    script = f"import sys, evals.sandbox, evals.cli.main as m; {statement}; sys.exit(m.main())"
    return evals.python("-c", script, *line.split(), code=code).stderr


REFUSE_A_LIMIT = """
import resource
def setrlimit(name, limits, real=resource.setrlimit):
    if name == resource.{limit}:
        raise ValueError("current limit exceeds maximum limit")
    real(name, limits)
resource.setrlimit = setrlimit
"""


@pytest.mark.slow
def test_where_memory_cannot_be_limited_as_on_macos_code_runs_with_a_warning(evals):
    python = evals.write("python", f'#!/bin/sh\nPYTHONPATH=$(dirname "$0") {sys.executable} "$@"')
    python.chmod(0o755)
    statement = f"sys.executable = {str(python)!r}"
    line = f"{recorded(evals, {'right': RIGHT, 'wrong': '    return x'})} {UNSAFE}"
    assert "memory_mb" not in evals(line).err
    evals.write("sitecustomize.py", REFUSE_A_LIMIT.format(limit="RLIMIT_DATA"))
    assert "eval.args.memory_mb has no effect" in after(evals, statement, line)
    assert [Run(folder).metrics for folder in evals.outputs()] == [{"accuracy": 0.5}] * 2
    evals.write("sitecustomize.py", REFUSE_A_LIMIT.format(limit="RLIMIT_FSIZE"))
    assert "could not be started" in after(evals, statement, line, code=2)


@pytest.mark.slow
@pytest.mark.parametrize("sandbox", ["bubblewrap", "none"])
def test_windows_is_told_what_works_there(evals, sandbox):
    line = f"{recorded(evals, {'right': RIGHT})} eval.args.sandbox={sandbox}"
    statement = "evals.sandbox.commands.sys = type('sys', (), {'platform': 'win32'})"
    said = after(evals, statement, line, code=2)
    assert "does not work on Windows" in said and "WSL" in said and "docker run" in said


@pytest.mark.parametrize(
    ("change", "phrase"),
    [
        ({"test": "assert double(2) =="}, "not valid Python"),
        ({"test": ""}, "any reply would pass"),
        ({"entry_point": None}, "needs an entry_point"),
    ],
)
def test_tests_that_could_not_tell_are_refused(evals, change, phrase):
    evals.refuses(f"{evals.samples([TASK | change], 'code')} {UNSAFE}", "line 1", phrase)


@pytest.mark.slow
def test_it_is_a_check_whose_sandbox_no_row_can_choose(evals, server):
    server.answer("```python\ndef double(x):\n    return 2 * x\n```")
    rows = [
        {"input": "q", "checks": [{"code": f"assert double(2) == {n}"}], "code": "fr"}
        for n in (4, 5)
    ]
    rows.append(TASK | {"input": "q", "checks": ["code", {"contains": "def"}]})
    run = evals(f"{evals.samples(rows, 'checks')} {UNSAFE}").run
    assert [scores["checks/code"] for scores in run.outcomes.values()] == [1, 0, 1]
    row = {"input": "q", "checks": [{"code": "assert f()", "sandbox": "none"}]}
    evals.refuses(evals.samples([row], "checks"), "no option sandbox")


@pytest.mark.heavy
def test_bubblewrap_keeps_a_program_from_all_that_is_the_users(evals):
    secret, left = evals.write("secret.txt", "x"), evals.path / "left.txt"
    mark = f"8641.{os.getpid()}"
    with socket.create_server(("127.0.0.1", 0)) as listener:
        refused = {
            "file": f"open({str(secret)!r}).read()",
            "write": f"open({str(left)!r}, 'w')",
            "write to Python": "import os; open(os.__file__ + '.left', 'w')",
            "package": "import yaml",
            "socket": f"import socket; socket.create_connection({listener.getsockname()})",
            "key": "import os; os.environ['OPENAI_API_KEY']",
            "key in proc": "import glob\n"
            "assert any('sk-test' in open(p).read() for p in glob.glob('/proc/*/environ'))",
            "memory": "x = [bytearray(2**24) for _ in range(99)]",
            "shared memory": "import mmap; m = mmap.mmap(-1, 2**30)\n"
            "for _ in range(1024): m.write(b'x' * 2**20)",
            "memory in files": "for n in range(99): open(f'/tmp/{n}', 'wb').write(b'x' * 2**23)",
            "processes": "import os, time\nfor _ in range(200):\n    os.fork() or time.sleep(60)",
            "output": "while True: print('x' * 9999)",
        }
        allowed = {
            "numpy": "import numpy; assert numpy.ones(2).sum() == 2",
            "own files": "open('own', 'w').write('x'); import tempfile; tempfile.mkstemp()",
            "pool": "import multiprocessing.pool as p; p.Pool(2).map(abs, [1])\n"
            "p.ThreadPool(4).map(abs, [1])",
            "child": "import subprocess\n"
            f"subprocess.Popen(['/bin/sleep', '{mark}'], start_new_session=True)",
            "parent": "import contextlib, os\nwith contextlib.suppress(OSError): os.kill(1, 9)",
        }
        bodies = {name: doing(code) for name, code in (refused | allowed).items()}
        done = evals(f"{recorded(evals, bodies)} eval.args.memory_mb=256")
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
    found = reasons(done.run)
    assert {name for name, reason in found.items() if reason is None} == allowed.keys(), found
    assert "timed_out" not in done.run.report["samples"]
    assert not left.exists() and not marked_processes(mark)


@pytest.mark.heavy
def test_a_killed_run_leaves_no_program_running(evals):
    mark = f"8642.{os.getpid()}"
    body = doing(f"import os; os.execv('/bin/sleep', ['sleep', '{mark}'])")
    for more in "", UNSAFE:
        command = evals.start(f"{recorded(evals, {'a': body})} eval.args.timeout=600 {more}")
        deadline = time.monotonic() + 60
        while not marked_processes(mark):
            assert time.monotonic() < deadline
        command.signal(9).wait(-9)
        while marked_processes(mark):
            assert time.monotonic() < deadline
