"""Sweeps, eval sets and shards under joblib and submitit. tests/test_ray.py has Ray."""

import os
import pty
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.scaling import (
    JOBLIB,
    SUBMITIT,
    asked_twice,
    assert_same,
    assert_shards_change_nothing,
    eventually,
    files_with_key,
    kill_a_shard,
    often_wrong,
    own_eval,
    processes_in,
)
from tests.support.server import echo, failure
from tests.support.workspace import KEY, Run

each_launcher = pytest.mark.parametrize("launcher", [JOBLIB, SUBMITIT], ids=["joblib", "submitit"])

CRASHES = """
import os
from evals.elsuite.basic.match import Match

class Crashes(Match):
    def eval_sample(self, sample, rng):
        if self.seed == 1:
            os._exit(1)
        return super().eval_sample(sample, rng)
"""


@each_launcher
@pytest.mark.slow
def test_shards_equal_the_whole_run_and_no_file_holds_the_key(evals, server, launcher):
    server.respond = often_wrong
    line = f"{own_eval(evals)} judge=j repeats=2 model.params.api_key={KEY}"
    done = assert_shards_change_nothing(evals, line, f"shards=2 {launcher}")
    assert "shard 2 of 2: complete" in done.err
    assert {request.headers["authorization"] for request in server.requests} == {f"Bearer {KEY}"}
    assert any(done.run.folder.rglob("*.pkl")) == (launcher == SUBMITIT)
    assert not files_with_key(evals.path)


@each_launcher
@pytest.mark.slow
def test_a_failed_job_is_shown_at_once_and_stops_no_other(evals, server, launcher):
    def respond(request):
        if request.body["model"] == "gone":
            return failure(404)
        server.released.wait(120)
        return echo(request)

    server.respond = respond
    command = evals.start(f"-m {evals.samples(2)} model=a,gone {launcher} --log-file said.txt")
    said = evals.path / "said.txt"
    eventually(lambda: said.exists() and "has no model gone" in said.read_text())
    assert not files_with_key(evals.path)
    server.released.set()
    done = command.wait(1)
    assert [run.report["status"] for run in done.runs] == ["complete", "incomplete"]
    server.forget()
    server.respond = echo
    assert "baseline" in evals(f"resume={done.sweep}").out
    assert [body["model"] for body in server.bodies] == ["gone", "gone"]


@each_launcher
@pytest.mark.slow
def test_an_eval_set_gives_what_it_gives_in_one_process(evals, launcher):
    evals.write("conf/eval_set/two.yaml", {"evals": ["test-match", "test-classify"]})
    line = "model=m eval_set=two --config-dir conf"
    here, there = evals(line), evals(f"{line} {launcher}")
    for one, other in zip(there.runs, here.runs, strict=True):
        assert_same(one, other)
    assert there.out.splitlines()[:3] == here.out.splitlines()[:3]
    assert there.err.count("judging its own") == 1


@each_launcher
@pytest.mark.slow
def test_ctrl_c_on_a_terminal_leaves_no_worker_and_can_be_resumed(evals, server, launcher):
    line = evals.samples(12)
    whole = evals(line).run
    server.forget()
    server.respond = lambda r: server.hang() if r.text in ("Say w0.", "Say w7.") else echo(r)
    ours, theirs = pty.openpty()
    words = [sys.executable, "-m", "evals", *f"{line} shards=2 {launcher}".split()]
    options = {"cwd": evals.path, "env": evals.env | {"TERM": "xterm"}, "start_new_session": True}
    with subprocess.Popen(words, stdout=theirs, stderr=theirs, **options) as process:
        shown = b""
        while b"10/12 done" not in shown:
            shown += os.read(ours, 4096)
        os.killpg(process.pid, signal.SIGINT)
        while b"resume=" not in shown:
            shown += os.read(ours, 4096)
        assert process.wait(120) == 130
    os.close(ours), os.close(theirs)
    assert b"Traceback" not in shown
    eventually(lambda: not processes_in(evals.path))
    (run,) = (Run(folder) for folder in evals.outputs() if folder != whole.folder)
    assert (run.report["status"], len(run.outcomes)) == ("incomplete", 10)
    server.respond = echo
    evals(f"resume={run}")
    assert sorted(asked_twice(server)) == ["Say w0.", "Say w7."]
    assert_same(run, whole)


@pytest.mark.slow
def test_sigterm_stops_the_workers_and_the_jobs_that_wait(evals, server):
    server.respond = lambda r: server.hang()
    command = evals.start(f"-m {evals.samples(1)} model=a,b,c {JOBLIB}")
    server.wait_for(2)
    done = command.signal(signal.SIGTERM).wait(130)
    assert len(server.requests) == 2
    assert "not run" in done.out
    eventually(lambda: not processes_in(evals.path))
    server.respond = echo
    assert evals(f"resume={done.sweep}").out.count("1.000") >= 3


@pytest.mark.slow
def test_shards_divide_the_concurrency(evals, server):
    def respond(request):
        server.wait_for(6)
        return echo(request)

    server.respond = respond
    evals(f"{evals.samples(40)} shards=2 concurrency=6 {JOBLIB}")
    assert server.peak == 6


@pytest.mark.slow
def test_joblib_starts_a_killed_shard_again(evals, server):
    server.respond = often_wrong
    line = evals.samples(10)
    whole = evals(line).run
    command, in_flight = kill_a_shard(evals, f"{line} {JOBLIB}", 10)
    done = command.wait()
    assert "shard 1 of 2: its worker, process" in done.err
    assert asked_twice(server) == [in_flight]
    assert_same(done.run, whole)


@pytest.mark.heavy  # submitit waits 15 seconds for a killed job's result
def test_a_shard_that_submitit_lost_is_resumed_alone(evals, server):
    server.respond = often_wrong
    line = evals.samples(10)
    whole = evals(line).run
    command, in_flight = kill_a_shard(evals, f"{line} {SUBMITIT}", 10)
    done = command.wait(1)
    assert done.run.report["stopped"] == "Shard 1 of 2: Its worker was lost."
    assert done.run.report["samples"]["scored"] == 7
    assert "resume=" in done.err
    again = evals(f"resume={done.run} {SUBMITIT}")
    assert "shard 2" not in again.err
    assert asked_twice(server) == [in_flight]
    assert_same(done.run, whole)


@pytest.mark.slow
def test_a_job_that_always_kills_its_worker_stops_no_other(evals):
    line = own_eval(evals, 3, CRASHES, "Crashes")
    done = evals(f"-m {line} seed=1,2,3 {JOBLIB}", code=1)
    assert "seed=1: its worker" in done.err
    assert [run.report["status"] for run in done.runs[1:]] == ["complete", "complete"]
    assert "incomplete" in done.out.splitlines()[1]


@pytest.mark.slow
def test_fail_fast_starts_no_job_after_a_failed_one(evals, server):
    server.answer(failure(404))
    done = evals(f"-m {evals.samples(1)} model=a,b,c fail_fast=true {JOBLIB}", code=1)
    assert "c" not in {body.get("model") for body in server.bodies}
    assert "not run" in done.out


def test_joblib_with_one_worker_runs_here(evals):
    line = evals.samples(3)
    assert_shards_change_nothing(
        evals, line, "shards=2 hydra/launcher=joblib hydra.launcher.n_jobs=1"
    )


@pytest.mark.slow
def test_a_launcher_that_cannot_work_is_refused(evals):
    line = evals.samples(2)
    evals.refuses(f"{line} {JOBLIB}", "Add -m, or shards=N")
    evals.refuses(f"-m {line} recorder=console {JOBLIB}", "recorder=console")
    evals.refuses(f"{line} shards=2 {JOBLIB} hydra.launcher.n_jobs=0", "n_jobs")
    evals.refuses(f"{line} shards=2 {SUBMITIT} hydra.launcher.nodes=2", "only one node")
    assert not evals.outputs()


@pytest.mark.parametrize("name", ["joblib", "submitit_slurm", "ray"])
@pytest.mark.slow
def test_a_missing_extra_gives_its_install_command(evals, name):
    # Hydra looks for its plugins in the first ordinary package of this name.
    evals.write("bare/hydra_plugins/__init__.py", "")
    path = os.pathsep.join(filter(None, [str(evals.path / "bare"), evals.env.get("PYTHONPATH")]))
    command = f"pip install 'hydra-{name.partition('_')[0]}-launcher>="
    evals.refuses(f"shards=2 hydra/launcher={name}", command, fresh=True, env={"PYTHONPATH": path})


def test_the_manuals_slurm_settings_make_a_batch_script(evals):
    page = (Path(__file__).parents[1] / "docs/runs.md").read_text("utf-8")
    (line,) = re.findall(r"evals (model.*submitit_slurm[^`]*)", page)
    for name in "sbatch", "srun":
        evals.write(f"bin/{name}", '#!/bin/sh\ncp "$1" script.txt; exit 1').chmod(0o755)
    evals(line.replace("\\\n", ""), None, env={"PATH": f"{evals.path}/bin:{evals.env['PATH']}"})
    options = set(re.findall(r"#SBATCH --(.*)", (evals.path / "script.txt").read_text()))
    assert options >= {"partition=cpu", "time=240", "cpus-per-task=2", "mem=4GB", "array=0-3%2"}
