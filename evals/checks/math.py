import importlib.util
import re
from collections.abc import Iterator
from typing import Any

from evals.checks.answer import AnswerCheck, question_in
from evals.checks.base import pass_or_fail, unread
from evals.checks.math_workers import Finding, MathWorkers
from evals.checks.reading.expression import ExpressionReader, Measured
from evals.checks.reading.numerals import scales_in
from evals.checks.reading.quantity import Quantity, quantity
from evals.checks.reading.reader import Reading
from evals.core import Score, Trajectory, excerpt, extra_needed
from evals.core.settings import setting
from evals.data.samples import Row

_WHOLE_NUMBER = re.compile(r"-?[1-9][0-9]*|0")
_PERCENT = re.compile(r" ?\\?%$")
_EULER = re.compile(r"(?<![\d.])(\d+)e([-+]\d)(?!\d)")


class SameMath(AnswerCheck[str]):
    """The expression that the reply gives equals an ideal, by math-verify."""

    is_slow = True
    wanted_form = "the final answer in \\boxed{}"

    timeout: float = setting(5.0, "CPU seconds for comparing an answer with an ideal.", gt=0)

    _workers: Any = None

    def model_post_init(self, context: object) -> None:
        # Only the workers import it, which takes a second.
        if importlib.util.find_spec("math_verify") is None:
            raise extra_needed("eval=math", "math")
        self._workers = MathWorkers(self.timeout)

    def read(self, sample: Row, trajectory: Trajectory) -> Reading[str]:
        asked = question_in(sample, trajectory.text)
        return ExpressionReader(trajectory.text, asked, was_cut=trajectory.was_cut).read()

    def grade(self, sample: Row, answer: str) -> Score:
        answer = answer.with_unit if isinstance(answer, Measured) else answer
        findings = set()
        for ideal in map(_expression, self.ideals(sample)):
            for pair in _forms(ideal, answer, question_in(sample)):
                if "equal" not in findings:
                    findings.add(self._compared(*pair))
        if "equal" in findings or findings == {"different"}:
            return pass_or_fail("equal" in findings, f"Its answer is {excerpt(answer)}.")
        if "too slow" in findings:
            reason = f"Its answer could not be compared in {self.timeout:g} seconds of CPU time."
            return unread(reason, "Raise eval.args.timeout, with rescore=.")
        if "bad ideal" in findings:
            return unread("The ideal is not LaTeX that math-verify reads.", "Correct that ideal.")
        return unread("Its answer is not LaTeX that math-verify reads.")

    def _compared(self, ideal: Quantity, answer: Quantity) -> Finding:
        x, y = (
            each.value if each.scale == 1 else f"({each.value}) \\cdot {each.scale}"
            for each in (ideal, answer)
        )
        # A unit that only one side gives is taken to be the other's too.
        units = (ideal.unit, answer.unit) if ideal.unit and answer.unit else ("", "")
        if units[0] == units[1]:
            if x.replace(" ", "") == y.replace(" ", "") and not re.search(r"\d +\d", x + "," + y):
                return "equal"
            if all(map(_WHOLE_NUMBER.fullmatch, (x, y))):
                return "different"
        finding: Finding = self._workers.compare(x, y, *units)
        return finding


def _forms(ideal: str, answer: str, question: str) -> Iterator[tuple[Quantity, Quantity]]:
    """Each way in which the two may be meant."""
    both = x, y = [quantity(_PERCENT.sub("", text)) for text in (ideal, answer)]
    yield x, y
    # Where just one has a percent sign, 50% stands for 0.5 too.
    signs = [bool(_PERCENT.search(text)) for text in (ideal, answer)]
    if signs[0] != signs[1]:
        shares = [each._replace(value=f"\\frac{{{each.value}}}{{100}}") for each in both]
        yield (shares[0], y) if signs[0] else (x, shares[1])
    if y.scale > x.scale == 1 and y.scale in scales_in(question):
        yield x, y._replace(scale=1)
    # 2e-1 is a fifth, or twice e less one; and `2 m` is two metres, or twice a mass.
    if _EULER.search(ideal) or len(x.unit) == 1 or len(y.unit) == 1:
        spelled = [quantity(_EULER.sub(r"\1 \\cdot e \2", text)) for text in (ideal, answer)]
        x, y = (Quantity(f"{e.value} {e.unit}") if len(e.unit) == 1 else e for e in spelled)
        yield x, y


def _expression(ideal: str) -> str:
    """An ideal may be a whole solution, with its answer in a box."""
    boxed = ExpressionReader(ideal).read().answer if "\\boxed" in ideal else None
    return boxed or re.sub(r"(?<!\\)\$|^\\[(\[]|\\[)\]]$", "", ideal.strip()).strip()
