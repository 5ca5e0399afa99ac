from fractions import Fraction

from evals.checks.base import Check, pass_or_fail
from evals.checks.reading.number import Number, last_number, only_number
from evals.core import InputError, Reply, Score, Warn, excerpt
from evals.core.spec import setting
from evals.data.samples import Row

_TOLERANCE = Fraction(1, 10**6)


class NearNumber(Check):
    """The last number in the reply is within a tolerance of an ideal."""

    tolerance: float | None = setting(
        None, "How far off the number may be; unset, 1e-6 but at most 0.1% of the ideal.", ge=0
    )
    relative_tolerance: float = setting(
        0.0, "The same as a share of the ideal; the larger counts.", ge=0
    )

    def __call__(self, sample: Row, reply: Reply) -> Score:
        if (number := last_number(reply.text)) is None:
            return pass_or_fail(False, "The reply ends in no number.")
        is_near = any(self._is_near(number, target) for target in self._targets(sample))
        return pass_or_fail(is_near, f"Its last number is {number.text}.", number.text)

    def validate_sample(self, sample: Row, warn: Warn) -> None:
        self._targets(sample)

    def _targets(self, sample: Row) -> list[Number]:
        targets = []
        for ideal in self.ideals(sample):
            if (number := only_number(ideal)) is None:
                raise InputError(
                    f"the ideal {excerpt(ideal, 40)!r} is not one number. "
                    "Write it like -1,234.5 or 3/4 or 12%."
                )
            targets.append(number)
        return targets

    def _is_near(self, number: Number, target: Number) -> bool:
        readings = [number.value]
        # Where just one side has a percent sign, 50% stands for both 0.5 and 50.
        if number.is_percent != target.is_percent:
            readings.append(number.value / 100 if number.is_percent else number.value * 100)
        # And "5 million" answers a question in millions too.
        if target.scale == 1:
            readings.append(number.value / number.scale)
        size = abs(target.value)
        if self.tolerance is None:
            absolute = min(_TOLERANCE, size / 1000) or _TOLERANCE
        else:
            absolute = Fraction(str(self.tolerance))
        allowed = max(absolute, Fraction(str(self.relative_tolerance)) * size)
        return any(abs(reading - target.value) <= allowed for reading in readings)
