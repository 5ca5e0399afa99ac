from typing import Protocol, runtime_checkable

from pydantic import InstanceOf

from evals.checks import harness
from evals.checks.answer import question_in
from evals.checks.base import Check, pass_or_fail, unread
from evals.checks.reading.code import read_code
from evals.checks.reading.code_task import CodeTask, read_task
from evals.checks.values import Text
from evals.core import Doubt, InputError, Score, Trajectory, Warn
from evals.core.program import Ending, Program
from evals.core.settings import setting
from evals.data.fields import find_key
from evals.data.samples import Row, is_blank, required, written
from evals.util.event_loop import in_thread


@runtime_checkable
class RunsPrograms(Protocol):
    """A sandbox, as a check sees it."""

    async def __call__(self, program: Program) -> Ending: ...

    def try_first(self, program: Program) -> Ending: ...


class PassesTests(Check):
    """The reply's code passes the row's tests, which are laid out as HumanEval's are."""

    needs = ("test",)

    timeout: float = setting(10.0, "Seconds for a program and its tests.", gt=0, le=3600)
    memory_mb: int = setting(1024, "Megabytes of memory for a program.", ge=64)

    run_program: InstanceOf[RunsPrograms]
    #: Stands in for the row's `test`.
    value: Text | None = None

    def validate_sample(self, sample: Row, warn: Warn) -> None:
        task = self._task(sample)
        given = f"{task.head!r}, {sorted(task.stand_ins)!r}, {self.timeout!r}"
        call = f"try_tests(lambda: Grading(**{task.for_grading()!r}), {given})"
        ending = self.run_program.try_first(self._program(call, "grading.py", "trial.py"))
        if ending.kind == "passed":
            return
        if (reason := str(ending.reason)) == "Lenient":
            raise InputError(
                "the tests pass a function that is surely wrong, so any reply would pass. They "
                "must call the function and assert what it gives, at the top level or in "
                "check(candidate)."
            )
        raise InputError(
            f"the tests cannot run, so every reply would fail: {reason.rstrip('.')}. Correct them "
            "or their limits, or choose an eval.args.sandbox that has what they need."
        )

    async def run(self, sample: Row, trajectory: Trajectory) -> Score:
        task = self._task(sample)
        reading = await in_thread(
            read_code, trajectory.text, _field(sample, "prompt") or "", task.wanted
        )
        if reading.answer is None:
            return unread(reading.problem, "Ask in the prompt for the function in a code block.")
        call = f"grade({reading.answer!r}, {task.for_grading()!r})"
        ending = await self.run_program(self._program(call, "grading.py"))
        score = pass_or_fail(ending.kind == "passed", ending.reason)
        score.answer = reading.answer[-1]
        if ending.kind == "timed_out":
            score.doubts = (Doubt("timed_out", "eval.args.timeout"),)
        return score

    def _program(self, call: str, *files: str) -> Program:
        return Program(harness.sources(call, *files), self.timeout, self.memory_mb)

    def _task(self, sample: Row) -> CodeTask:
        entry_point = (_field(sample, "entry_point") or "").strip() or None
        tests = self.value or _field(sample, "test") or written(required(sample, "test"))
        # Without an input, this is all the text of the row but its tests.
        question = question_in(sample, tests)
        return read_task(tests, entry_point, _field(sample, "prompt") or "", question)


def _field(sample: Row, name: str) -> str | None:
    value = sample.get(find_key(sample, name) or name)
    if isinstance(value, list) and all(isinstance(line, str) for line in value):
        return "\n".join(value)
    return None if is_blank(value) else written(value)
