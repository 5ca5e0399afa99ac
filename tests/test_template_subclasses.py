"""Templates of users' own, which change a grade or keep state."""

import pytest

from tests.support.scaling import own_eval

CODE = """
import dataclasses
from evals.checks.includes import Contains
from evals.elsuite.basic.match import Match
from evals.elsuite.template import Grade, Template

class Makes(Template):
    def grade(self, sample, answer):
        return Grade(answer != "w0.")

class Sets(Match):
    def grade(self, sample, answer):
        grade = super().grade(sample, answer)
        grade.correct = grade.correct and answer != "w0."
        return grade

class Replaces(Match):
    def grade(self, sample, answer):
        return dataclasses.replace(super().grade(sample, answer), correct=answer != "w0.")

class Counts(Template):
    Check = Contains
    seen = []

    def eval_sample(self, sample, rng):
        self.seen.append(answer := self.ask(self.prompt(sample)))
        self.record_grade(sample, answer)

    def aggregate(self, recorder):
        return {**super().aggregate(recorder), "seen": len(self.seen)}
"""


@pytest.mark.parametrize("name", ["Makes", "Sets", "Replaces"])
def test_a_subclass_has_the_last_word_on_a_grade(evals, name):
    assert evals(own_eval(evals, 4, CODE, name)).run.metrics["accuracy"] == 0.75


def test_a_template_with_state_gets_it_back_on_a_resume(evals, server):
    run = evals(own_eval(evals, 4, CODE, "Counts")).run
    evals(f"resume={run}")
    assert (run.metrics["seen"], len(server.requests)) == (4, 4)
