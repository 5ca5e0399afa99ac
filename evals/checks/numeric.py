from fractions import Fraction

from evals.checks.answer import AnswerCheck, question_in
from evals.checks.base import pass_or_fail, unscored
from evals.checks.reading.number import NumberReader
from evals.checks.reading.numerals import Number, only_number, scales_in
from evals.checks.reading.reader import Reading
from evals.core import InputError, Score, Trajectory, Warn, excerpt
from evals.core.settings import setting
from evals.data.samples import Row
from evals.data.tables import SHEET_ERRORS

_TOLERANCE = Fraction(1, 10**6)


class NearNumber(AnswerCheck[Number]):
    """The number that the reply gives is within a tolerance of an ideal."""

    wanted_form = 'a last line such as "Answer: 42"'

    tolerance: float | None = setting(
        None,
        "The absolute tolerance. By default, it is 1e-6, but at most 0.1% of the ideal answer.",
        ge=0,
    )
    relative_tolerance: float = setting(
        0.0,
        "The tolerance as a fraction of the ideal answer. The larger of the two tolerances "
        "applies.",
        ge=0,
    )

    def __call__(self, sample: Row, trajectory: Trajectory) -> Score:
        if not self._targets(sample):
            return unscored("The ideal is a spreadsheet's error value.")
        return super().__call__(sample, trajectory)

    def read(self, sample: Row, trajectory: Trajectory) -> Reading[Number]:
        return NumberReader(
            trajectory.text, question_in(sample, trajectory.text), was_cut=trajectory.was_cut
        ).read()

    def grade(self, sample: Row, answer: Number) -> Score:
        forms = [answer]
        # "5 million" is 5 too, where the question is in millions.
        if answer.scale > 1 and answer.scale in scales_in(question_in(sample)):
            forms.append(answer._replace(value=answer.value / answer.scale))
        is_near = any(
            self._is_near(form, target)
            for target in self._targets(sample)
            for form in (forms if target.scale == 1 else [answer])
        )
        return pass_or_fail(is_near, f"Its number is {answer}.")

    def validate_sample(self, sample: Row, warn: Warn) -> None:
        self._targets(sample)

    def _targets(self, sample: Row) -> list[Number]:
        targets = []
        for ideal in self.ideals(sample):
            if ideal.strip() in SHEET_ERRORS:
                continue
            if (number := only_number(ideal)) is None:
                raise InputError(
                    f"the ideal {excerpt(ideal, 40)!r} is not one number. "
                    "Write it like -1,234.5 or 3/4 or 12%. For an expression, use eval=math; "
                    "to cut it out of a worked solution, use eval.args.ideal_extract."
                )
            targets.append(number)
        return targets

    def _is_near(self, number: Number, target: Number) -> bool:
        readings = [number.value, *filter(None, [number.unrounded])]
        # Where just one side has a percent sign, 50% stands for both 0.5 and 50.
        if number.is_percent != target.is_percent:
            readings.append(number.value / 100 if number.is_percent else number.value * 100)
        size = abs(target.value)
        if self.tolerance is None:
            absolute = min(_TOLERANCE, size / 1000) or _TOLERANCE
        else:
            absolute = Fraction(str(self.tolerance))
        allowed = max(absolute, Fraction(str(self.relative_tolerance)) * size)
        return any(abs(reading - target.value) <= allowed for reading in readings)
