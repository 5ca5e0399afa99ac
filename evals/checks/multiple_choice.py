import string
from collections.abc import Sequence
from typing import cast

from evals.checks.answer import AnswerCheck, question_in
from evals.checks.base import Check, pass_or_fail
from evals.checks.reading.choice import ChoiceReader
from evals.checks.reading.reader import Reading
from evals.checks.reading.whole import starts_whole
from evals.core import Score, Trajectory
from evals.core.settings import setting
from evals.data.samples import Row


class RightOption(AnswerCheck[str]):
    """The reply gives the option whose letter is the ideal. `choices` has the options' texts."""

    wanted_form = 'a last line such as "Answer: B"'

    strict: bool = setting(False, "Read only a letter that the reply starts with.")

    def read(self, sample: Row, trajectory: Trajectory) -> Reading[str]:
        options = sample.get("choices") or [""] * len(string.ascii_uppercase)
        asked = question_in(sample, trajectory.text)
        reading = ChoiceReader(trajectory.text, options, asked, was_cut=trajectory.was_cut).read()
        if self.strict and reading.answer and not starts_whole(trajectory.text, reading.answer):
            return Reading(problem="The reply does not start with its letter, as strict asks.")
        return reading

    def grade(self, sample: Row, answer: str) -> Score:
        return pass_or_fail(answer in self.ideals(sample), f"It gives option {answer}.")


NORMALISED = "accuracy_norm"


class LikeliestOption(Check):
    """The right option has the highest log-probability. The reply has each one's text and figure.

    Of those that tie, the first is taken, as lm-eval takes it.
    """

    def __call__(self, sample: Row, trajectory: Trajectory) -> Score:
        texts, logprobs = trajectory.reply.texts, cast(list[float], trajectory.reply.logprobs)
        right = texts[string.ascii_uppercase.index(sample["ideal"])]
        per_character = [x / max(1, len(text)) for x, text in zip(logprobs, texts, strict=True)]
        letter = string.ascii_uppercase[best := _highest(logprobs)]
        score = pass_or_fail(texts[best] == right, f"Option {letter} is the likeliest.", letter)
        score.answer = letter
        score.metrics = {NORMALISED: float(texts[_highest(per_character)] == right)}
        return score


def _highest(values: Sequence[float]) -> int:
    return max(range(len(values)), key=values.__getitem__)
