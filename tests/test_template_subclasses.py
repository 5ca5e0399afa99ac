"""Templates of users' own, which change a grade or keep state."""

import pytest

from tests.support.scaling import own_eval

pytestmark = pytest.mark.in_process

CODE = """
from evals.checks.base import Check, pass_or_fail
from evals.checks.includes import Contains
from evals.elsuite.basic.match import Match
from evals.elsuite.template import Template
from evals.record import record_match
from evals.solvers.solver import SolverResult
from evals.tasks import Task

class NotTheFirst(Check):
    def __call__(self, sample, trajectory):
        return pass_or_fail(trajectory.text != "w0.", "It is the first.")

class Awaits(Check):
    async def __call__(self, sample, trajectory):
        return pass_or_fail(trajectory.text != "w0.", "It is the first.")

class OwnTask(Task):
    Check = NotTheFirst

class OwnTemplate(Template):
    Check = NotTheFirst

class AsyncCheck(Match):
    Check = Awaits

class Wraps(Match):
    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        model = self.completion_fn
        self.completion_fn = lambda p, **k: SolverResult("") if "w0" in p else model(p, **k)

class Skips(Match):
    def eval_sample(self, sample, rng):
        return record_match(False) if "w0" in sample["input"] else super().eval_sample(sample, rng)

class Unheard(Match):
    def grade(self, sample, answer):
        return False

class Counts(Template):
    Check = Contains
    seen = []

    def eval_sample(self, sample, rng):
        super().eval_sample(sample, rng)
        self.seen.append(sample)

    def aggregate(self, recorder):
        return {**super().aggregate(recorder), "seen": len(self.seen)}
"""


@pytest.mark.parametrize("name", ["OwnTask", "OwnTemplate", "AsyncCheck", "Wraps", "Skips"])
def test_a_subclass_has_the_last_word_on_a_grade(evals, name):
    assert evals(own_eval(evals, 4, CODE, name)).run.metrics["accuracy"] == 0.75


def test_a_method_that_would_never_be_called_is_refused(evals):
    evals.refuses(own_eval(evals, 4, CODE, "Unheard"), "Unheard.grade would never be called")


def test_a_template_with_state_gets_it_back_on_a_resume(evals, server):
    run = evals(own_eval(evals, 4, CODE, "Counts")).run
    evals(f"resume={run}")
    assert (run.metrics["seen"], len(server.requests)) == (4, 4)
