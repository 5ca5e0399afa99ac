from __future__ import annotations

from evals.core.spec import setting
from evals.elsuite.strictness import StrictArgs, contains_whole, graded
from evals.elsuite.template import Grade, Sample, Template


class IncludesArgs(StrictArgs):
    ignore_case: bool = setting(False, "Compare in lower case.")


class Includes(Template):
    """An ideal occurs in the reply."""

    Args = IncludesArgs
    reports_bootstrap_std = True
    minds_white_space = True

    def grade(self, sample: Sample, answer: str) -> Grade:
        fold = str.lower if self.args.ignore_case else str
        reply, ideals = fold(answer), self.ideals(sample)
        loosely = next((ideal for ideal in ideals if fold(ideal) in reply), None)
        strictly = next((ideal for ideal in ideals if contains_whole(reply, fold(ideal))), None)
        return graded(loosely, strictly, self.args.strict)
