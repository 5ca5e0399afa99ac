import importlib.util
import re
from typing import Any

from evals.checks.answer import AnswerCheck, question_in
from evals.checks.base import pass_or_fail, unread
from evals.checks.math_workers import Finding, MathWorkers
from evals.checks.reading.expression import ExpressionReader, as_latex
from evals.checks.reading.reader import Reading
from evals.core import Reply, Score, excerpt, extra_needed
from evals.core.spec import setting
from evals.data.samples import Row

_WHOLE_NUMBER = re.compile(r"-?[1-9][0-9]*|0")


class SameMath(AnswerCheck[str]):
    """The expression that the reply gives equals an ideal, by math-verify."""

    wanted_form = "the final answer in \\boxed{}"

    timeout: float = setting(5.0, "Seconds for comparing one answer with one ideal.", gt=0)

    _workers: Any = None

    def model_post_init(self, context: object) -> None:
        # Only the workers import it, which takes a second.
        if importlib.util.find_spec("math_verify") is None:
            raise extra_needed("eval=math", "math")
        self._workers = MathWorkers(self.timeout)

    def read(self, sample: Row, reply: Reply) -> Reading[str]:
        asked = question_in(sample, reply)
        return ExpressionReader(reply.text, asked, was_cut=reply.was_cut).read()

    def grade(self, sample: Row, answer: str) -> Score:
        findings = set()
        for ideal in map(_expression, self.ideals(sample)):
            for pair in _forms(as_latex(ideal), as_latex(answer)):
                if "equal" not in findings:
                    findings.add(self._compared(*pair))
        if "equal" in findings or findings == {"different"}:
            return pass_or_fail("equal" in findings, f"Its answer is {excerpt(answer)}.")
        if "too slow" in findings:
            reason = f"Its answer could not be compared in {self.timeout:g} seconds."
            return unread(reason, "Raise eval.args.timeout, with rescore=.")
        if "bad ideal" in findings:
            return unread("The ideal is not LaTeX that math-verify reads.", "Correct that ideal.")
        return unread("Its answer is not LaTeX that math-verify reads.")

    def _compared(self, ideal: str, answer: str) -> Finding:
        if answer == ideal or all(map(_WHOLE_NUMBER.fullmatch, (answer, ideal))):
            return "equal" if answer == ideal else "different"
        finding: Finding = self._workers.compare(ideal, answer)
        return finding


def _forms(*both: str) -> list[tuple[str, str]]:
    """Where just one has a percent sign, 50% stands for 50 and for 0.5. The parser reads none."""
    ideal, answer = bare = [re.sub(r" ?\\?%$", "", text) for text in both]
    if (ideal == both[0]) == (answer == both[1]):
        return [(ideal, answer)]
    shares = [
        b if b == text else f"\\frac{{{b}}}{{100}}" for b, text in zip(bare, both, strict=True)
    ]
    return [(ideal, answer), (shares[0], shares[1])]


def _expression(ideal: str) -> str:
    """An ideal may be a whole solution, with its answer in a box."""
    boxed = ExpressionReader(ideal).read().answer if "\\boxed" in ideal else None
    return boxed or re.sub(r"(?<!\\)\$|^\\[(\[]|\\[)\]]$", "", ideal.strip()).strip()
