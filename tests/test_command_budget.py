"""A budget covers all the jobs and shards of a command."""

import pytest

from evals import run
from tests.support.selection import quick_for

#: A reply then costs $0.012.
PRICED = "model.prices.input=1000 model.prices.output=1000 budget.usd=0.10"
TEN = "-m model=" + ",".join(f"m{n}" for n in range(10))
JOBLIB = "hydra/launcher=joblib hydra.launcher.n_jobs=2"
WAYS = [TEN, f"{TEN} {JOBLIB}", "shards=4", f"shards=4 {JOBLIB}", f"{TEN} until=settled"]


@pytest.mark.slow
@pytest.mark.parametrize("how", quick_for(WAYS, ["shards=4"]))
def test_one_budget_for_the_command_and_its_resumes(evals, server, how):
    line = evals.samples(20).replace("model=m", "" if "-m" in how else "model=m")
    done = evals(f"{how} {line} {PRICED}", 1)
    assert len(server.requests) == 9 and "budget.usd=0.1 is spent" in done.out + done.err
    evals(f"resume={done.sweep or done.run}", 1)
    assert len(server.requests) == 9
    evals(f"resume={done.sweep or done.run} budget.usd=0.2", 1)
    assert len(server.requests) == 17
    assert not list(evals.path.glob("outputs/**/ledger*"))


def test_a_sweep_from_python(evals, server, in_the_workspace, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "unused")
    line = f"{evals.samples(20).replace('=m ', '=a,b,c ', 1)} {PRICED} model.base_url={server.url}"
    assert [each["status"] for each in run(line, multirun=True)] == ["incomplete"] * 3
    assert len(server.requests) == 9
