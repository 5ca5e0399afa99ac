"""Run by tests/test_ray.py, in a network namespace that has only loopback."""

import contextlib
import os
import secrets
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.support.scaling import (
    asked_twice,
    assert_same,
    eventually,
    files_with_key,
    kill_a_shard,
    often_wrong,
    own_eval,
    worker_of,
)
from tests.support.server import echo, failure
from tests.support.workspace import KEY

HEAD, OTHER = "127.0.0.2", "127.0.0.3"
RAY = "hydra/launcher=ray hydra.launcher.ray.init.address=auto"


@contextlib.contextmanager
def node(address, arguments, environment, log):
    """With one core, so that two jobs at once need both nodes."""
    words = [sys.executable, "-m", "ray.scripts.scripts", "start", "--block", *arguments]
    words += [f"--node-ip-address={address}", "--num-cpus=1", "--object-store-memory=80000000"]
    with log.open("wb") as file:
        process = subprocess.Popen(
            [*words, "--disable-usage-stats"],
            env=environment,
            stdout=file,
            stderr=file,
            start_new_session=True,
        )
    try:
        eventually(lambda: "runtime started" in log.read_text() or process.poll() is not None)
        assert process.poll() is None, log.read_text()
        yield
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@pytest.fixture(scope="module")
def cluster():
    """Gives the variables by which a command finds the cluster."""
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "Run tests/test_ray.py."
    # The paths of Ray's sockets have to be short.
    with tempfile.TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True) as scratch:
        own = {"RAY_TMPDIR": scratch, "RAY_USAGE_STATS_ENABLED": "0"}
        own |= {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex()}
        environment = own | {
            "HOME": scratch,
            "PATH": os.environ["PATH"],
            "PYTHONUNBUFFERED": "1",
            "OPENAI_API_KEY": KEY,
        }
        head = ["--head", "--port=6379", "--include-dashboard=false"]
        with (
            node(HEAD, head, environment, Path(scratch, "head.log")),
            node(OTHER, [f"--address={HEAD}:6379"], environment, Path(scratch, "other.log")),
        ):
            yield own


@pytest.fixture(autouse=True)
def on_the_cluster(cluster, evals):
    evals.env |= cluster


def node_of(pid):
    words = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    parent = Path(f"/proc/{words[1]}/cmdline").read_text()
    return next(address for address in (HEAD, OTHER) if f"--node_ip_address={address}" in parent)


def test_shards_on_two_nodes_equal_the_whole_run_although_a_worker_is_killed(evals, server):
    line = f"{own_eval(evals, 10)} judge=j"
    server.respond = often_wrong
    whole = evals(line).run
    nodes = set()

    def on_both_nodes():
        server.wait_for(2)
        nodes.update(node_of(worker_of(evals, job)) for job in (0, 1))

    command, in_flight = kill_a_shard(evals, f"{line} {RAY}", 10, on_both_nodes)
    done = command.wait()
    assert nodes == {HEAD, OTHER}
    assert "shard 1 of 2: its worker, process" in done.err
    assert asked_twice(server) == [in_flight]
    assert_same(done.run, whole)
    assert not files_with_key(evals.path)
    assert not files_with_key(Path(evals.env["RAY_TMPDIR"]))


def test_without_retries_a_lost_shard_is_resumed_alone(evals, server):
    line = evals.samples(10)
    server.respond = often_wrong
    whole = evals(line).run
    once = "+hydra.launcher.ray.remote.max_retries=0"
    command, in_flight = kill_a_shard(evals, f"{line} {RAY} {once}", 10)
    done = command.wait(1)
    assert done.run.report["stopped"] == "Shard 1 of 2: Its worker was lost."
    assert "shard 2" not in evals(f"resume={done.run} {RAY}").err
    assert asked_twice(server) == [in_flight]
    assert_same(done.run, whole)


def test_a_set_is_swept_past_a_failed_job_and_ctrl_c(evals, server):
    evals.write("conf/eval_set/two.yaml", {"evals": ["test-match", "test-numeric"]})
    line = "-m model=gone,m eval_set=two max_samples=1 --config-dir conf"
    here = evals(line).runs
    server.forget()
    server.respond = lambda r: server.hang() if r.body.get("model") == "m" else failure(404)
    command = evals.start(f"{line} {RAY}")
    server.wait_for(6)  # Each job that fails also asks which models there are.
    done = command.signal(signal.SIGINT).wait(130)
    assert "has no model gone" in done.err
    assert [run.report["stopped"] for run in done.runs[2:]] == ["Interrupted."] * 2
    server.respond = echo
    evals(f"resume={done.sweep} {RAY}")
    for one, other in zip(done.runs, here, strict=True):
        assert_same(one, other)
