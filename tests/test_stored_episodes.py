"""Episodes that release 1.4 stored. The specimens in fixtures/agents are never edited.

A saved reply answers only the same request, so these also hold the simulated user's instructions
and the identities of a state and of a command.
"""

import shutil
from pathlib import Path

import pytest

from tests.support import bank
from tests.support.workspace import Run

pytestmark = pytest.mark.in_process


@pytest.fixture
def stored(evals):
    """A conversation of which one sample ended in an error, and a shell's run."""
    shutil.copytree(Path(__file__).parent / "fixtures/agents", evals.path, dirs_exist_ok=True)
    return [Run(path) for path in sorted(evals.path.glob("outputs/2*"))]


def test_a_conversation_goes_on_from_where_it_was(evals, server, stored):
    server.respond = bank.respond
    evals(f"resume={stored[0]} model.base_url={server.url} user_model.base_url={server.url}")
    assert [request.body["model"] for request in server.requests] == ["teller", "saver"]
    assert [scores["passed"] for scores in stored[0].outcomes.values()] == [1, 0]


def test_they_are_rescored_from_the_log_alone(evals, server, stored):
    (evals.path / "bank.py").unlink()
    talks = evals(f"rescore={stored[0]}", code=1).run
    assert [data["extras"]["state"] for data in talks.data("state")] == [{"balance": 1}]
    shell = evals(f"rescore={stored[1]}").run
    assert (shell.metrics["passed"], shell.data("command")[0]["source"]) == (1, "rescore")
    assert not server.requests
