"""What the tasks of other tools rest on: a worker, and the bootstrap."""

import contextlib
import importlib.util
import os
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from queue import SimpleQueue

import pytest

from benchmarks import bootstrap
from evals.analysis.stats.bootstrap import bootstrap_difference
from evals.core import Halt, SampleError
from evals.interop.resampling import with_draws
from evals.interop.worker import Worker

TOOL = """
import asyncio, os, threading
from evals.interop.worker import ask_caller

async def twice(number):
    print('{"id": 0, "result": "noise"}')
    return [await ask_caller.get()(number) * 2, threading.current_thread().name]

def fail():
    raise KeyError("lost")

async def wait():
    command = await asyncio.create_subprocess_exec("sleep", "1000")
    await ask_caller.get()(command.pid)
    try:
        await command.wait()
    finally:
        await command.wait()

def die():
    os._exit(1)
"""


def test_a_worker_serves_calls_side_by_side_and_tells_of_each_failure(tmp_path):
    (tmp_path / "tool.py").write_text(TOOL)
    with contextlib.chdir(tmp_path), contextlib.closing(Worker("tool", "The tool")) as worker:
        with ThreadPoolExecutor(8) as pool:
            found = pool.map(lambda n: worker.call("twice", n, answer=lambda x: x + 1), range(40))
            assert list(found) == [[2 * n + 2, "MainThread"] for n in range(40)]
        with pytest.raises(SampleError, match="KeyError: 'lost'"):
            worker.call("fail")
        for function in "die", "fail":
            with pytest.raises(Halt, match="The process of The tool has ended"):
                worker.call(function)


def test_closing_a_worker_interrupts_the_commands_of_its_open_calls(tmp_path):
    (tmp_path / "tool.py").write_text(TOOL)
    started = SimpleQueue()
    with contextlib.chdir(tmp_path), ThreadPoolExecutor(1) as pool:
        worker = Worker("tool", "The tool")
        pool.submit(worker.call, "wait", answer=started.put)
        command = started.get()
        worker.close()
    with pytest.raises(ProcessLookupError):
        os.kill(command, 0)


@pytest.mark.in_process
@pytest.mark.parametrize(
    ("name", "extra"), [("lm_eval/gsm8k", "lm-eval"), ("inspect/a@b", "inspect")]
)
def test_a_tool_that_is_not_installed_is_named(evals, name, extra):
    if importlib.util.find_spec("lm_eval" if extra == "lm-eval" else "inspect_ai"):
        pytest.skip("It is installed.")
    evals.refuses(f"eval={name}", f"needs the '{extra}' extra")


@pytest.mark.slow
@pytest.mark.parametrize("name", bootstrap.METRICS)
def test_the_bootstrap_keeps_its_error_rates(name):
    false_alarms, *covered = bootstrap.simulate(name, 30, 60)
    assert false_alarms <= 0.1 and min(covered) >= 0.87


def test_a_few_changes_decide_nothing():
    def compared(changed):
        runs = ([[int(n < ones)] for n in range(100)] for ones in (50, 50 + changed))
        a, b = (with_draws(sum, run) for run in runs)
        return bootstrap_difference(b[0] - a[0], (a[1:], b[1:]), 100, 100, changed)

    assert [compared(changed).p_value < 0.05 for changed in (0, 5, 12)] == [False, False, True]
    assert compared(0).interval[0] < 0 < compared(0).interval[1]
    perfect = bootstrap_difference(0, [[1.0] * 200] * 2, 40, 40, 0)
    assert perfect.interval[0] < -0.09


@pytest.mark.in_process
def test_stored_draws_give_a_verdict_without_the_tool(evals):
    """The specimens in fixtures/hosted are never edited."""
    shutil.copytree(Path(__file__).parent / "fixtures/hosted", evals.path, dirs_exist_ok=True)
    a, b = sorted(evals.path.glob("outputs/2*"))
    for metric, change in ("bleu", -23.868), ("ter", 19.672):
        found = evals(f"compare {a} {b} --metric {metric} --gate --json", 3).json
        assert (found["verdict"], round(found["difference"], 3)) == ("worse", change)


@pytest.mark.in_process
def test_a_runs_own_margin_holds_for_a_metric_that_is_no_mean(evals):
    shutil.copytree(Path(__file__).parent / "fixtures/hosted", evals.path, dirs_exist_ok=True)
    a, b = sorted(evals.path.glob("outputs/2*"))
    log = b / "events.jsonl"
    log.write_text(re.sub(r'("margin": ?)null', r'\1"0.25"', log.read_text()))
    assert evals(f"compare {a} {b} --json").json["margin"] == 0.25
