from __future__ import annotations

from fractions import Fraction
from typing import Any, ClassVar

from evals.checks.reading.number import Number, last_number, only_number
from evals.core.errors import InputError, excerpt
from evals.core.spec import setting
from evals.elsuite.template import Grade, Sample, Template, TemplateArgs

_TOLERANCE = Fraction(1, 10**6)


class NumericArgs(TemplateArgs):
    tolerance: float | None = setting(
        None, "How far off the number may be; unset, 1e-6 but at most 0.1% of the ideal.", ge=0
    )
    relative_tolerance: float = setting(
        0.0, "The same as a share of the ideal; the larger counts.", ge=0
    )


class Numeric(Template):
    """The last number in the reply is within a tolerance of an ideal."""

    Args = NumericArgs
    request_defaults: ClassVar[dict[str, Any]] = {"temperature": 0.0}
    reports_bootstrap_std = True

    def _targets(self, sample: Sample) -> list[Number]:
        targets = []
        for ideal in self.ideals(sample):
            if (number := only_number(ideal)) is None:
                raise InputError(
                    f"the ideal {excerpt(ideal, 40)!r} is not one number. "
                    "Write it like -1,234.5 or 3/4 or 12%."
                )
            targets.append(number)
        return targets

    def check(self, sample: Sample) -> None:
        self._targets(sample)
        super().check(sample)

    def grade(self, sample: Sample, answer: str) -> Grade:
        if (number := last_number(answer)) is None:
            return Grade(False)
        return Grade(any(self._is_near(number, t) for t in self._targets(sample)), number.text)

    def _is_near(self, number: Number, target: Number) -> bool:
        readings = [number.value]
        # Where just one side has a percent sign, 50% stands for both 0.5 and 50.
        if number.is_percent != target.is_percent:
            readings.append(number.value / 100 if number.is_percent else number.value * 100)
        # And "5 million" answers a question in millions too.
        if target.scale == 1:
            readings.append(number.value / number.scale)
        size = abs(target.value)
        if self.args.tolerance is None:
            absolute = min(_TOLERANCE, size / 1000) or _TOLERANCE
        else:
            absolute = Fraction(str(self.args.tolerance))
        allowed = max(absolute, Fraction(str(self.args.relative_tolerance)) * size)
        return any(abs(reading - target.value) <= allowed for reading in readings)
