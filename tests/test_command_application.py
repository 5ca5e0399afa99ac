"""model=command: a program that works in the sample's folder."""

import shlex
import socket
import sys

import pytest

from tests.support.shell import ON_CASES, UNSAFE, in_each_sandbox, passed
from tests.support.workspace import KEY

pytestmark = pytest.mark.in_process

#: It asks a model for a command, and runs that.
AGENT = """
import json, os, subprocess, sys, urllib.request
task = sys.argv[1] if sys.argv[1:] else sys.stdin.read()
body = json.dumps({"model": "m", "messages": [{"role": "user", "content": task}]}).encode()
headers = {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
headers["Content-Type"] = "application/json"
request = urllib.request.Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body, headers)
command = json.load(urllib.request.urlopen(request))["choices"][0]["message"]["content"]
sys.exit(subprocess.run(["bash", "-c", command]).returncode)
"""


def running(command):
    return "model=command " + shlex.quote(f"model.args.command='{command}'") + f" {ON_CASES}"


@pytest.fixture
def agent(evals, server):
    """Write rows, and return the overrides that give them to the agent."""
    server.respond = lambda request: request.text
    evals.write("agent.py", AGENT)

    def line(*rows, arguments=""):
        evals.write("cases.jsonl", list(rows))
        variables = "model.args.env=[OPENAI_API_KEY,OPENAI_BASE_URL]"
        return f"{running(f'{sys.executable} agent.py {arguments}')} {variables}"

    return line


def case(text, *checks, **fields):
    return {"input": text, "checks": list(checks) or [{"command": "true"}]} | fields


@pytest.mark.slow
@in_each_sandbox
@pytest.mark.parametrize("arguments", ["", "{input}"])
def test_it_works_in_the_folder_and_what_it_prints_is_the_reply(
    evals, server, agent, sandbox, arguments
):
    text = "cat a b > c; echo aside >&2; echo 'done $(date)' # " + "é" * 40_000
    checks = {"equals": "done $(date)"}, {"command": "grep -x 12 c"}, {"state": {"files.c": "12\n"}}
    unseen = {"max_steps": 0}, {"tools_not_called": "bash"}
    row = case(text, *checks, *unseen, files={"a": "1"}, setup="echo 2 > b")
    run = evals(f"{agent(row, arguments=arguments)} {sandbox}", code=None).run
    assert passed(run) == [[True, True, True, None, None]]
    assert server.requests[0].text == text


@pytest.mark.slow
def test_running_out_of_time_is_wrong_and_a_failure_is_an_error(evals, agent):
    rows = case("sleep 600"), case("echo no credit for $OPENAI_API_KEY >&2; exit 3")
    done = evals(f"{agent(*rows)} {UNSAFE} model.timeout=2", code=1)
    assert list(done.run.outcomes.values()) == [{"passed": 0, "checks/command": 0}, "exit_code"]
    assert "code 3. no credit for" in done.out and KEY not in done.out + str(done.run.log)


def test_it_is_never_cached_and_keeps_its_folder_between_turns(evals, server):
    row = {
        "turns": ["a", case("b", {"state": {"files.heard": "aUser: a\nAssistant: a\nUser: b\n"}})]
    }
    evals.write("cases.jsonl", [row])
    line = f"{running('tee -a heard')} {UNSAFE} cache=true model.version=v1"
    assert [passed(evals(line).run) for _ in range(2)] == [[[True]]] * 2


@pytest.mark.slow
@in_each_sandbox
def test_a_rescore_restores_the_folder_if_the_state_has_all_of_it(evals, server, agent, sandbox):
    whole = "rm -r old; mkdir -p d/e; echo echo 1 > go; chmod +x go; ln -s go link; echo >> kept"
    files = {"old/a": "", "kept": "#!/bin/sh"}
    rows = case(whole, files=files), case("printf '\\0' > go")
    run = evals(f"{agent(*rows)} {sandbox}").run
    (evals.path / "agent.py").unlink()
    new = """'eval.args.checks=[{command:"./link; ./kept; test -d d/e -a ! -e old"}]'"""
    again = evals(f"rescore={run} {new}", code=1).run
    assert list(again.outcomes.values()) == [{"passed": 1, "checks/command": 1}, "not_rebuilt"]
    assert len(server.requests) == 2


@pytest.mark.parametrize(
    ("more", "phrase"),
    [
        ("model.args.command=null", "model.args.command"),
        ("model.args.command=no-such-agent", "is not on PATH"),
        (running('sh -c "echo {input}"'), "must be a whole argument"),
        ("model.args.env=[NO_SUCH_KEY]", "NO_SUCH_KEY, which is not set"),
        ("model.args.read=[nowhere]", "there is no"),
        (
            "environment=python/tests.support.shop:Shop ~environment.args.sandbox",
            "needs environment=shell",
        ),
        ("judge=command", "only be the system under test"),
        ("model.batch=true", "works only with a model"),
    ],
)
def test_what_cannot_work_is_refused(evals, more, phrase):
    evals.write("cases.jsonl", [case("a")])
    evals.refuses(f"{running('cat')} {UNSAFE} {more}", phrase)


@pytest.mark.heavy
@pytest.mark.parametrize("folder", [".local/bin", ".pyenv/shims"])
def test_a_program_in_the_home_is_found_with_its_libraries_and_nothing_else(evals, folder):
    def script(name, text):
        path = evals.write(evals.home / name, f"#!/bin/sh\n{text}")
        path.chmod(0o755)
        return path

    script("tools/node_modules/other/word", "echo found")
    text = f'"$(dirname "$(readlink -f "$0")")/../other/word"; ls -A {evals.home} | grep -c login'
    real = script("tools/node_modules/agent/cli", f"{text}; true")
    script(".local/bin/pyenv", f"echo {real}"), script(".pyenv/shims/agent", "exit 1")
    script(".login", "")
    (evals.home / ".local/bin/agent").symlink_to(real)
    evals.env["PATH"] = f"{evals.home / folder}:{evals.home}/.local/bin:{evals.env['PATH']}"
    evals.write("cases.jsonl", [case("a", {"equals": "found\n0"})])
    assert passed(evals(running("agent")).run) == [[True]]


@pytest.mark.heavy
def test_it_gets_only_what_the_config_names_and_only_it_has_the_network(evals, agent):
    note, own = evals.write("note.txt", "x"), evals.home / "own"
    own.write_text("x")
    evals.write("hidden/test.sh", "x")
    evals.write(".git/copy", "x")
    evals.env["OTHER_KEY"] = "x"
    with socket.create_server(("127.0.0.1", 0)) as listener:
        connect = f"echo > /dev/tcp/127.0.0.1/{listener.getsockname()[1]}"
        tries = {
            "note": f"cat {note}",
            "home": f"cat {own}",
            "data": f"cat {evals.path}/cases.jsonl {evals.path}/hidden/* | grep x",
            "history": f"cat {evals.path}/.git/copy",
            "logs": f"ls {evals.path}/outputs | grep .",
            "key": "printenv OTHER_KEY",
            "write": f"echo >> {evals.path}/agent.py",
            "network": connect,
        }
        text = "\n".join(f"({x}) &> /dev/null && echo {name}" for name, x in tries.items())
        offline = f"if {connect} || printenv OPENAI_API_KEY; then false; fi"
        line = agent(case(text, {"command": offline, "files": "hidden"}, setup=offline))
        evals.path.chmod(0o755)
        runs = evals(line).run, evals(f"{line} model.args.read=.").run
    assert [run.data("judged")[0]["sampled"] for run in runs] == ["network", "note\nnetwork"]
    assert list(map(passed, runs)) == [[[True]]] * 2
