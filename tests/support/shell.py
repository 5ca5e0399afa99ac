"""Rows for `environment=shell`, and a model that runs the commands that its input lists."""

import json
import time
from pathlib import Path

import pytest

from tests.support.shop import tool

ON_CASES = "eval=checks eval.args.samples_jsonl=cases.jsonl"
SHELL = f"model=m environment=shell {ON_CASES}"
UNSAFE = "environment.args.sandbox=none"
#: What holds with no sandbox must hold under bubblewrap too.
in_each_sandbox = pytest.mark.parametrize(
    "sandbox", [UNSAFE, pytest.param("", marks=pytest.mark.heavy, id="bubblewrap")]
)


def row(*commands, checks=({"max_steps": 99},), **fields):
    return {"input": json.dumps(commands), "checks": list(checks)} | fields


def typist(request):
    commands = json.loads(request.messages[0]["content"])
    done = sum(message["role"] == "tool" for message in request.messages)
    return tool("bash", command=commands[done]) if commands[done:] else "Done."


def results(run):
    return [data["result"] for data in run.data("tool_call")]


def states(run):
    return [data["extras"]["state"] for data in run.data("state")]


def passed(run):
    """For each sample, how each of its checks came out."""
    return [[check["passed"] for check in data["checks"]] for data in run.data("judged")]


def marked_processes(mark):
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        try:
            found += [process.name] * (mark in (process / "cmdline").read_text())
        except OSError:
            continue
    return found


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)
