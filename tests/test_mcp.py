"""solver=tools with real MCP servers, which the official SDK runs."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.support.agent import adding, agent, noted, results, task
from tests.support.server import failure

RIGHT = {"accuracy": 1.0}
ADD = "add", {"a": 2, "b": 3}
SERVER = [sys.executable, str(Path(__file__).parent / "support" / "mcp_server.py")]
TOKEN = "mcp-token-123"


def using(evals, rows, *servers, **args):
    solver = {"defaults": ["tools", "_self_"], "args": {"mcp": list(servers), **args}}
    evals.write("conf/solver/mine.yaml", solver)
    return f"{evals.samples(rows)} --config-dir conf solver=mine"


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True)
    return state.stdout.strip()[:1] not in ("", "Z")


@pytest.fixture(autouse=True)
def no_process_is_left(evals, server):
    server.respond = agent
    yield
    left = list(filter(is_running, noted(evals, "pids.txt")))
    for pid in left:
        os.kill(pid, signal.SIGKILL)
    assert not left


@pytest.fixture
def remote(evals):
    with socket.create_server(("127.0.0.1", 0)) as listening:
        url = f"http://127.0.0.1:{listening.getsockname()[1]}/mcp"
        number = listening.fileno()
        process = subprocess.Popen([*SERVER, str(number)], cwd=evals.path, pass_fds=[number])
    evals.env["MCP_TOKEN"] = TOKEN
    yield {"url": url, "api_key_env": "MCP_TOKEN"}
    process.kill()
    process.wait()


@pytest.mark.slow
def test_a_stdio_server_is_graded_by_match_and_resumed(evals, server):
    server.respond = lambda r: failure(400) if results(r) == ["11"] else agent(r)
    line = f"{evals.samples(adding(6))} solver=tools solver.args.max_connections=2"
    run = evals(f"""{line} "solver.args.mcp=['{" ".join(SERVER)}']" """, code=1).run
    offered = server.requests[0].body["tools"][0]["function"]
    assert (offered["description"], offered["parameters"]["required"]) == (
        "Add two numbers.",
        ["a", "b"],
    )
    assert len(noted(evals, "pids.txt")) == 6
    server.respond = agent
    evals(f"resume={run}")
    started = noted(evals, "pids.txt")
    rescored = evals(f"rescore={run} eval.args.strict=true").run
    assert list(run.outcomes.values()) == list(rescored.outcomes.values()) == [RIGHT] * 6
    assert (noted(evals, "calls.txt"), noted(evals, "pids.txt")) == (
        sorted([11, *range(10, 16)]),
        started,
    )


@pytest.mark.slow
def test_results_and_errors_reach_the_model_and_no_key_reaches_the_server(evals, server):
    calls = [("add", {"a": "x"}), *((n, {}) for n in ("refuse", "busy", "files_read", "variables"))]
    line = using(evals, [task(*calls, ADD)], {"command": SERVER, "env": ["MINE"]})
    run = evals(line, env={"MINE": "1"}).run
    mistaken, refused, busy, *rest = results(server.requests[-1])
    assert "valid integer" in mistaken
    assert refused.endswith("Not today.")
    assert busy == "Error: Too busy."
    assert rest == ["In the file.\n[image]", "MINE", "5"]
    assert [data["failed"] for data in run.data("tool_call")] == [True] * 3 + [False] * 3


def plain_server(pages):
    script = Path(SERVER[1]).with_name("plain_mcp_server.py")
    return {"command": [sys.executable, str(script), json.dumps(pages)]}


def giving(name, texts, structured=None):
    content = [{"type": "text", "text": text} for text in texts]
    return name, {"content": content, "structuredContent": structured}


def test_a_schema_without_properties_is_offered_with_an_empty_set(evals, server):
    evals(using(evals, [task(giving("a", ["5"]))], plain_server({"first": [["a"], None]})))
    (tool,) = server.requests[0].body["tools"]
    assert tool["function"]["parameters"] == {"type": "object", "properties": {}}


@pytest.mark.parametrize(
    "pages",
    [
        {"first": [["a"], ""], "": [["b"], None]},
        {"first": [["a"], ""], "": [[], "more"], "more": [["b"], None]},
        # These servers mean the empty cursor as the end.
        {"first": [["a"], "more"], "more": [["b"], ""], "": [["a"], "more"]},
        {"first": [["a", "b"], ""], "": [[], ""]},
    ],
)
def test_an_empty_cursor_neither_ends_the_list_of_tools_nor_makes_it_endless(evals, server, pages):
    evals(using(evals, [task(giving("b", ["5"]))], plain_server(pages)))
    assert [tool["function"]["name"] for tool in server.requests[0].body["tools"]] == ["a", "b"]


def test_structured_content_reaches_the_model_once(evals, server):
    cases = [
        (["Found 15."], {"n": 5}, 'Found 15.\n{"n": 5}'),
        (["Done."], {"result": []}, 'Done.\n{"result": []}'),
        ([], {"n": 5}, '{"n": 5}'),
        (["Found it.", '{ "b":2, "a":1 }'], {"a": 1, "b": 2}, 'Found it.\n{ "b":2, "a":1 }'),
        (["5"], {"result": "5"}, "5"),
        (["a", "2"], {"result": ["a", 2]}, "a\n2"),
    ]
    calls = [giving("a", texts, structured) for texts, structured, _ in cases]
    evals(using(evals, [task(*calls)], plain_server({"first": [["a"], None]})))
    assert results(server.requests[-1]) == [told for _, _, told in cases]


@pytest.mark.slow
def test_a_hung_or_dead_server_fails_its_sample_alone(evals):
    rows = [task(("hang", {})), task(("die", {})), *adding(2)]
    line = using(evals, rows, {"command": SERVER}, timeout=4, max_connections=1)
    run = evals(line, code=1).run
    assert list(run.outcomes.values()) == ["tool_timeout", "tool_server", RIGHT, RIGHT]
    assert "Out of luck." in run.data("error")[1]["message"]
    assert len(noted(evals, "pids.txt")) >= 4


@pytest.mark.slow
def test_ctrl_c_ends_a_server_in_the_middle_of_a_call(evals):
    command = evals.start(using(evals, [task(("hang", {}))], {"command": SERVER}))
    for _ in range(2000):
        if noted(evals, "hanging.txt"):
            break
        time.sleep(0.05)
    assert command.signal(signal.SIGINT).wait(130).run.outcomes == {}
    assert len(noted(evals, "pids.txt")) == 2


@pytest.mark.slow
def test_an_http_server_is_graded_by_match_and_its_faults_are_never_scored(evals, server, remote):
    evals.refuses(using(evals, adding(1), remote["url"]), "HTTP 401")
    calls = ("busy", {}), ("refuse", {}), ("picture", {"megabytes": 2}), ADD
    run = evals(using(evals, [*adding(3), task(*calls)], remote)).run
    assert list(run.outcomes.values()) == [RIGHT] * 4
    assert not any(TOKEN.encode() in file.read_bytes() for file in run.folder.glob("*.*"))

    run = evals(using(evals, [task(("picture", {"megabytes": 25}))], remote), code=1).run
    assert list(run.outcomes.values()) == ["tool_server"]

    server.respond = lambda request: evals.write("down.txt", "") and agent(request)
    run = evals(using(evals, adding(1), remote), code=1).run
    assert list(run.outcomes.values()) == ["tool_server"]
    assert "HTTP 502" in run.data("error")[0]["message"]

    server.respond = agent
    (evals.path / "down.txt").unlink()
    run = evals(using(evals, [task(("hang", {}))], remote, timeout=0.5), code=1).run
    assert list(run.outcomes.values()) == ["tool_timeout"]
    run = evals(using(evals, [task(("die", {}))], remote), code=1).run
    assert list(run.outcomes.values()) == ["tool_server"]
    evals.refuses(using(evals, adding(1), remote), f"The MCP server {remote['url']} failed")


@pytest.mark.slow
def test_samples_that_use_two_servers_in_opposite_order_do_not_wait_for_each_other(evals, remote):
    evals.write(
        "other.py",
        "from mcp.server import MCPServer\n"
        "server = MCPServer('other')\n"
        "server.tool(name='five')(lambda: '5')\n"
        "server.run()\n",
    )
    rows = [task(ADD, ("five", {})), task(("five", {}), ADD)] * 2
    line = using(evals, rows, remote, {"command": [sys.executable, "other.py"]}, max_connections=1)
    assert list(evals(line).run.outcomes.values()) == [RIGHT] * 4


@pytest.mark.parametrize(
    ("entry", "phrase"),
    [
        ("no-such-program", "not found"),
        ({"command": [sys.executable, "-c", "import nothing"]}, "No module named 'nothing'"),
        ({"command": SERVER, "env": ["UNSET"]}, "variable UNSET, which is not set"),
        ({"command": SERVER, "api_key_env": "HOME"}, "api_key_env with a url"),
        ({}, "either a command or a url"),
    ],
)
def test_a_server_that_cannot_start_is_refused_before_anything_is_sent(evals, entry, phrase):
    evals.refuses(using(evals, adding(1), entry), phrase)


@pytest.mark.slow
def test_a_sample_never_sees_what_another_left_in_a_server(evals, server):
    source = "import itertools\nfrom mcp.server import MCPServer\n"
    source += "server, calls = MCPServer('counter'), itertools.count(1)\n"
    evals.write("count.py", source + "server.tool(name='n')(lambda: next(calls))\nserver.run()\n")
    rows = [task(("n", {}), ("n", {}))] * 3
    run = evals(
        using(evals, rows, {"command": [sys.executable, "count.py"]}) + " concurrency=1"
    ).run
    assert [results(r) for r in server.requests[2::3]] == [["1", "2"]] * len(run.outcomes) != []
