"""The batches of all a sweep's jobs are out at the same time."""

import signal
import time

import pytest

from tests.support.batching import Provider
from tests.support.server import echo, failure, reply

BATCH = "model.batch=true"
#: A reply costs a cent in a batch, and two if it is live.
PRICES = "model.prices.input=1000 model.prices.output=5000 model.params.max_tokens=2"
WANDERER = """
import os
import evals
from evals.record import record_metrics

class Wanderer(evals.Eval):
    def eval_sample(self, sample, rng):
        self.completion_fn(sample["input"])
        record_metrics(stayed=os.getcwd() == self.place)

    def run(self, recorder):
        samples = self.get_samples()
        self.place = os.path.abspath(f"place{id(self)}")
        os.mkdir(self.place)
        os.chdir(self.place)
        self.eval_all_samples(recorder, samples)
        return {"stayed": min(recorder.get_scores("stayed"))}
"""


@pytest.fixture
def provider(server):
    """It ends no batch until three have been created, so jobs in turn would wait for ever."""
    server.respond = made = Provider(lambda r: "no" if r.body["model"] == "b" else echo(r))
    made.gathers = 3
    return made


def sweep(evals, rows=4, template="match"):
    return f"-m {evals.samples(rows, template).replace('=m ', '=a,b,c ')} {BATCH}"


def models(provider):
    return "".join(lines[0]["body"]["model"] for lines in provider.sent)


def when_all_are_out(evals, provider, line):
    provider.holds = True
    command = evals.start(line)
    command.wait_until_it_says("batch_3 is in_progress")
    return command


@pytest.mark.slow
def test_each_job_gets_its_own_replies(evals, provider):
    done = evals(sweep(evals))
    assert [run.metrics["accuracy"] for run in done.runs] == [1, 0, 1]
    assert (models(provider), provider.sizes) == ("abc", [4] * 3)
    assert "model=b: complete" in done.err and "baseline" in done.out


@pytest.mark.slow
@pytest.mark.parametrize("how", ["shards=3", "eval_set=test-basic"])
def test_so_it_is_with_shards_and_eval_sets(evals, provider, how):
    runs = evals(f"{evals.samples(6) if '3' in how else 'model=m'} {how} {BATCH}").runs
    assert {run.report["status"] for run in runs} == {"complete"}
    assert len(provider.sizes) == max(3, len(runs))


@pytest.mark.slow
def test_only_one_job_at_a_time_asks_a_live_judge(evals, server, provider):
    judging, peaks = [], []

    def respond(request):
        if request.body["model"] != "j":
            return echo(request)
        judging.append(request)
        time.sleep(0.05)
        peaks.append(len(judging))
        judging.pop()
        return "Verdict: PASS"

    provider.respond = respond
    rows = [{"turns": [f"Say a{n}", "Say b"], "rubric": "Is kind."} for n in range(3)]
    runs = evals(f"{sweep(evals, rows, 'checks')} judge=j concurrency=1").runs
    assert [run.metrics["passed"] for run in runs] == [1] * 3
    assert (provider.sizes, peaks) == ([3] * 6, [1] * 9)


@pytest.mark.slow
@pytest.mark.parametrize(("number", "code"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_a_sweep_that_is_stopped_collects_every_batch_on_a_resume(evals, provider, number, code):
    done = when_all_are_out(evals, provider, sweep(evals)).signal(number).wait(code)
    if number == signal.SIGINT:
        assert done.err.count("Batches are still running") == 3
    provider.holds = False
    evals(f"resume={done.sweep}")
    assert [run.metrics["accuracy"] for run in done.runs] == [1, 0, 1]
    assert provider.sizes == [4] * 3


@pytest.mark.slow
def test_ctrl_c_reaches_a_job_at_work_and_starts_no_other(evals, server, provider):
    provider.respond = lambda request: server.hang()
    command = evals.start(f"-m {evals.samples(1)} model.batch=true,false,true")
    while not provider.live:
        server.wait_for(len(server.requests) + 1)
    done = command.signal(signal.SIGINT).wait(130)
    assert [run.report["stopped"] for run in done.runs] == ["Interrupted."] * 2
    assert provider.sizes == [1]


@pytest.mark.slow
def test_a_sweep_is_cancelled_as_a_whole(evals, provider):
    command = when_all_are_out(evals, provider, sweep(evals))
    (folder,) = evals.path.glob("outputs/sweeps/*")
    assert evals(["cancel", folder]).out.count("being cancelled") == 3
    assert [len(run.outcomes) for run in command.wait(1).runs] == [2] * 3


@pytest.mark.slow
def test_the_jobs_share_a_budget_also_after_a_kill(evals, provider):
    line = f"{sweep(evals, 30)} {PRICES} budget.usd=0.5"
    done = when_all_are_out(evals, provider, line).signal(signal.SIGKILL).wait(-9)
    assert models(provider) == "abc"
    provider.holds = False
    evals(f"resume={done.sweep}", 1)
    assert 45 <= sum(provider.sizes) <= 50
    evals(f"resume={done.sweep} budget.usd=5")
    assert sum(provider.sizes) == 90
    assert [run.report["cost_usd"] for run in done.runs] == [0.3] * 3


@pytest.mark.slow
def test_a_live_job_leaves_alone_what_is_kept_for_another_jobs_batch(evals, provider):
    provider.gathers, provider.holds = 0, True
    provider.respond = lambda r: reply("x", usage={"prompt_tokens": 27, "completion_tokens": 2})
    line = f"-m {evals.samples(20)} model.batch=true,false {PRICES} budget.usd=0.5"
    command = evals.start(line)
    command.wait_until_it_says("waiting for other jobs")
    provider.holds = False
    spent = sum(run.report["cost_usd"] for run in command.wait(1).runs)
    assert 0.45 <= spent <= 0.5 + 0.037


def test_fail_fast_starts_no_more_jobs_and_finishes_those_that_are_out(evals, provider):
    provider.gathers = 0
    provider.respond = lambda request: failure(400)
    line = f"-m {evals.samples(2)} model.batch=true,false,true fail_fast=true"
    done = evals(line, 1)
    assert ([len(run.outcomes) for run in done.runs], provider.sizes) == ([2, 2], [2])
    assert "not run" in done.out


@pytest.mark.slow
def test_each_job_has_its_own_current_folder(evals, provider):
    evals.write("wanderer.py", WANDERER)
    evals.write("conf/eval/wanderer.yaml", {"class": "wanderer:Wanderer"})
    runs = evals(f"--config-dir conf {sweep(evals, 2, 'wanderer')}").runs
    assert [run.metrics["stayed"] for run in runs] == [1] * 3
