"""environment=shell. What needs bubblewrap is marked heavy."""

import random
import signal
import socket
import sys

import pytest

from tests.support.batching import Provider
from tests.support.server import failure
from tests.support.shell import (
    ON_CASES,
    SHELL,
    UNSAFE,
    in_each_sandbox,
    marked_processes,
    passed,
    results,
    row,
    states,
    typist,
    until,
)

pytestmark = pytest.mark.in_process


@pytest.fixture(autouse=True)
def model(server):
    server.respond = typist


@in_each_sandbox
def test_files_last_and_the_state_has_what_the_agent_changed(evals, sandbox):
    files = {"src/a.py": "x = 1\n", "old": "", "same": "s", "go.sh": "#!/bin/sh\necho made > made"}
    commands = (
        "cat made; echo 'x = 2' > src/a.py; rm old; printf on > .env.local; printf '\\0' > a.bin",
        "cat src/a.py; mkdir __pycache__ empty; touch __pycache__/a.pyc; chmod +x same; exit 3",
    )
    wanted = {"files.src/a.py": "x = 2\n", "files.old": None, "files..env.local": "on"}
    wanted["files.a.bin.sha256"] = {"one_of": "any"}
    checks = {"state": wanted}, {"state": {"files.same": "s"}}
    evals.write("cases.jsonl", [row(*commands, checks=checks, files=files, setup="./go.sh")])
    run = evals(f"{SHELL} {sandbox} repeats=2").run
    assert sorted(results(run)) == ["made\n"] * 2 + ["x = 2\n[It exited with code 3.]"] * 2
    assert passed(run) == [[True, False]] * 2
    assert list(states(run)[0]["files"]) == [".env.local", "a.bin", "old", "src/a.py"]
    assert states(run)[0]["modes"] == {"empty/": "755", "same": "755"}


@pytest.mark.slow
@in_each_sandbox
def test_the_episode_goes_on_after_a_slow_a_long_and_a_background_command(evals, sandbox):
    commands = (
        "(while :; do echo tick; echo > alive; sleep 0.01; done) & echo started",
        "echo before; sleep 600",
        "seq 100000",
        "rm alive; until test -e alive; do sleep 0.01; done; cat",
        "echo \0",
    )
    evals.write("cases.jsonl", [row(*commands)])
    run = evals(f"{SHELL} {sandbox} environment.args.timeout=1.5").run
    started, slow, long, alive, bad = results(run)
    assert "started" in started and alive == "[It printed nothing.]"
    assert slow == "Error: It did not end in 1.5 seconds.\nbefore"
    assert long.startswith("1\n2\n") and long.endswith("\n100000\n") and len(long) < 16_100
    assert "572,895 bytes are left out" in long
    assert "could not be started" in bad and passed(run) == [[True]]


def test_a_failed_setup_is_an_error_and_not_the_agents(evals):
    evals.write("cases.jsonl", [row("ls", setup="echo no tool >&2; false\necho on")])
    done = evals(f"{SHELL} {UNSAFE}", code=1)
    assert list(done.run.outcomes.values()) == ["setup"]
    assert "It exited with code 1. no tool" in done.out


def test_a_folder_beside_the_data_is_data_of_the_run(evals):
    evals.write("data/repo/deep/a.txt", "one")
    evals.write("data/repo/big", b"\1" * (2**21 + 1))
    evals.write("data/cases.jsonl", [row("cat deep/a.txt; wc -c < big", files="repo")])
    run = evals(f"{SHELL} {UNSAFE} eval.args.samples_jsonl=data/cases.jsonl").run
    assert results(run)[0].replace(" ", "") == "one2097153\n"
    evals.write("data/repo/deep/a.txt", "two")
    evals.refuses(f"rerun={run}", "repo has changed")


@pytest.mark.parametrize(
    ("fields", "phrase"),
    [
        ({"files": {"../a": ""}}, "no name inside the folder"),
        ({"files": {"/a": ""}}, "no name inside the folder"),
        ({"files": {"a": "", "a/b": ""}}, "both a file and a folder"),
        ({"files": {"a": {"b": ""}}}, "needs a text"),
        ({"files": ["a"]}, "takes texts by name"),
        ({"files": "../home"}, "must be a folder inside"),
        ({"files": "."}, "must be a folder inside"),
        ({"files": "link"}, "must be a folder inside"),
        ({"files": "nowhere"}, "there is no folder"),
        ({"setup": ["a", "b"]}, "one command"),
    ],
)
def test_a_row_that_cannot_be_prepared_is_refused(evals, fields, phrase):
    (evals.path / "link").symlink_to(evals.home)
    evals.write("cases.jsonl", [row(**fields)])
    evals.refuses(f"{SHELL} {UNSAFE}", "line 1", phrase)


@pytest.mark.parametrize(
    ("more", "phrase"),
    [
        ("environment.args.sandbox=/bin/false", "The sandbox failed"),
        ("environment.args.sandbox=nothing", "or an installed command"),
        (f"{UNSAFE} environment.args.root=.", "needs environment.args.sandbox=bubblewrap"),
        (f"{UNSAFE} environment.args.programs=nothing", "nothing is not on PATH"),
        ("environment.args.timout=1", "timeout"),
    ],
)
def test_a_sandbox_that_does_not_work_is_refused(evals, more, phrase):
    evals.write("cases.jsonl", [row()])
    evals.refuses(f"{SHELL} {more}", phrase)


@pytest.mark.slow
def test_a_command_of_the_users_may_stand_for_the_sandbox(evals):
    evals.write("box", '#!/bin/sh\necho Pulling the image >&2\nexec "$@"').chmod(0o755)
    evals.write("cases.jsonl", [row("env > a", checks=[{"command": "test -s a"}])])
    run = evals(f"{SHELL} environment.args.sandbox=./box").run
    assert passed(run) == [[True]] and "OPENAI" not in states(run)[0]["files"]["a"]


@pytest.mark.slow
def test_a_function_gets_bash_as_a_tool(evals):
    source = "def act(text, environment): return environment.bash('echo 1 | tee a')"
    evals.write("app.py", source)
    evals.write("cases.jsonl", [row(checks=[{"equals": "1"}, {"command": "test -s a"}])])
    run = evals(f"model=python/app:act environment=shell {UNSAFE} {ON_CASES}").run
    assert passed(run) == [[True, True]]
    assert passed(evals(f"rescore={run} 'eval.args.checks=[{{command:cat a}}]'").run) == [
        [True] * 3
    ]


@in_each_sandbox
def test_links_pipes_and_permissions_in_the_folder_harm_nothing(evals, sandbox):
    secret = evals.write("outside/secret", "hush")
    command = (
        f"ln -s {secret} link; ln -s {secret.parent} tests; mkfifo pipe; touch $'\\xff'; "
        "mkdir locked; echo in > locked/a; chmod 0 locked/a locked . .."
    )
    check = {"command": "grep -q new tests/secret; test -p pipe", "files": {"tests/secret": "new"}}
    evals.write("cases.jsonl", [row(command, checks=[check])])
    run = evals(f"{SHELL} {sandbox}").run
    files = states(run)[0]["files"]
    assert (files["link"], files["locked/a"]) == ({"link": str(secret)}, "in\n")
    assert passed(run) == [[True]] and secret.read_text() == "hush"


@pytest.mark.heavy
def test_a_resume_gets_the_same_results_and_so_pays_for_nothing_again(evals, server):
    commands = "pwd; whoami; ls -la", "python3 -c 'print(set(\"abcdef\"))'; env", "echo 1 >> a"
    evals.write("cases.jsonl", [row(*commands, files={"d/a": "1"}, checks=[{"command": "cat a"}])])
    server.respond = lambda r: failure(400) if len(r.messages) == 7 else typist(r)
    run = evals(SHELL, code=1).run
    server.respond, sent = typist, len(server.requests)
    evals(f"resume={run}")
    assert passed(run) == [[True]] and len(server.requests) == sent + 1
    assert results(run)[0].startswith("/sample/home/work\nagent\n")
    assert states(run) == [{"files": {"a": "1\n"}}]


@pytest.mark.slow
@in_each_sandbox
def test_samples_keep_their_folders_while_they_wait_for_batches(evals, server, sandbox):
    server.respond = Provider(typist)
    rows = [
        row(f"echo {n} > a", "cp a b", checks=[{"command": f"grep -x {n} b"}]) for n in range(6)
    ]
    evals.write("cases.jsonl", rows)
    run = evals(f"{SHELL} {sandbox} model.batch=true environment.args.max_open=4").run
    assert passed(run) == [[True]] * 6


@pytest.mark.heavy
def test_bubblewrap_keeps_the_agent_from_all_that_is_the_users(evals):
    secret = evals.write("secret.txt", "x")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        refused = (
            f"cat {secret}",
            f"ls {evals.home}",
            "touch /usr/bin/left || touch /left || touch /etc/left",
            f"echo > /dev/tcp/127.0.0.1/{listener.getsockname()[1]}",
            "env | cat - /proc/*/environ | grep sk-test",
            "kill -9 1; kill -STOP 1; ls /proc/1/fd/1",
            "head -c 6M /dev/zero > a && head -c 6M /dev/zero > b",
        )
        limited = "tail /dev/zero", "yes", "for n in $(seq 40); do sleep 600 & done"
        evals.write("cases.jsonl", [row(*refused, *limited, checks=[{"command": "true"}])])
        limits = {"disk_mb": 10, "memory_mb": 200, "processes": 16, "timeout": 5}
        run = evals(
            " ".join([SHELL, *(f"environment.args.{k}={v}" for k, v in limits.items())])
        ).run
    *failed, memory, output, processes = results(run)
    assert all("It exited with code" in text for text in failed), failed
    assert "over 200 MB" in memory and "printed too much" in output and "fork" in processes
    assert passed(run) == [[True]]


@pytest.mark.heavy
def test_a_program_of_this_machine_comes_with_its_installation(evals):
    evals.write("cases.jsonl", [row("python -c 'import yaml' && echo found")])
    run = evals(f"{SHELL} environment.args.programs={sys.executable}").run
    assert results(run) == ["found\n"]


@pytest.mark.heavy
def test_a_root_folder_replaces_the_systems(evals):
    evals.write("cases.jsonl", [row("test -e /etc/os-release && ! touch /var/tmp/a && echo root")])
    assert "root" not in results(evals(SHELL).run)[0]
    assert results(evals(f"{SHELL} environment.args.root=/").run)[0].endswith("root\n")
    evals.refuses(f"{SHELL} environment.args.root={evals.home}", "must have python3")


@pytest.mark.slow
@in_each_sandbox
@pytest.mark.parametrize("more", ["", "shards=2"])
@pytest.mark.parametrize("number", [None, signal.SIGINT, signal.SIGKILL])
def test_no_process_and_no_folder_is_left_behind(evals, sandbox, more, number):
    mark = f"8643.{random.getrandbits(40)}"
    (scratch := evals.path / "scratch").mkdir()
    last = [f"sleep {mark}"] if number else []
    evals.write("cases.jsonl", [row(f"setsid sleep {mark} &", *last, id=n) for n in "ab"])
    line = f"{SHELL} {sandbox} {more} environment.args.timeout=600"
    command = evals.start(line, env={"TMPDIR": str(scratch)})
    if number:
        until(lambda: len(marked_processes(mark)) > 1)
        command.signal(number)
    command.wait(None if number else 0)
    until(lambda: not marked_processes(mark) and not list(scratch.glob("*/work")))
