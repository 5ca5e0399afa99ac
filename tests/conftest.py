import gc
import os
import signal

import pytest

pytest.register_assert_rewrite("tests.support")

from tests.support.answers import run  # noqa: E402, F401
from tests.support.cases import APP, ON_APP  # noqa: E402
from tests.support.gating import gate, in_the_workspace  # noqa: E402, F401
from tests.support.hosts import Hosts  # noqa: E402
from tests.support.in_process import InProcess  # noqa: E402
from tests.support.judging import two_runs  # noqa: E402, F401
from tests.support.server import Server  # noqa: E402
from tests.support.workspace import Workspace  # noqa: E402


def pytest_configure(config):
    config.addinivalue_line(
        "markers",
        "in_process: commands are not forked, except in a slow test or a table's first case",
    )
    # With the usual thresholds, the collector walks all that is imported again and again.
    gc.set_threshold(100_000, 20, 100)
    # A shell's background job ignores Ctrl-C, and the commands that tests stop would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_finish():
    gc.freeze()


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers(config):
    """One more than there are cores, since tests also wait, as for a retry."""
    return (os.cpu_count() or 1) + (config.option.markexpr != "heavy")


@pytest.fixture
def server():
    with Server() as started:
        yield started


@pytest.fixture
def other_server():
    with Server() as started:
        yield started


@pytest.fixture
def evals(request, tmp_path, server):
    """Call it to run a command. Any model id reaches `server`."""
    marks = {mark.name for mark in request.node.iter_markers()}
    case = getattr(request.node, "callspec", None)
    opens_a_table = case and not any(case.indices.values())
    if "in_process" in marks and marks.isdisjoint({"slow", "heavy"}) and not opens_a_table:
        return InProcess(tmp_path, server)
    return Workspace(tmp_path, server)


@pytest.fixture
def hosts(evals):
    """With it, a command goes to the providers' own addresses, and that is still loopback."""
    with Hosts(evals) as started:
        yield started


@pytest.fixture
def app(evals):
    """Write rows, and return the overrides that run them on the application."""
    evals.write("app.py", APP)
    return lambda rows, name="cases.jsonl": evals.write(name, rows) and ON_APP + name
