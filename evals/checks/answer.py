"""What the checks share that first read an answer out of a reply, and then grade that."""

from abc import abstractmethod
from typing import ClassVar, Generic, TypeVar

from evals.checks.base import Check, unread
from evals.checks.reading.reader import Reading
from evals.core import Score, Trajectory
from evals.data.samples import Row
from evals.prompt.base import as_text

T = TypeVar("T")


class AnswerCheck(Check, Generic[T]):
    """Grades the answer that a reader finds. A vote counts the same answers."""

    #: How a prompt could ask for a reply that is sure to be read.
    wanted_form: ClassVar[str]

    @abstractmethod
    def read(self, sample: Row, trajectory: Trajectory) -> Reading[T]: ...

    @abstractmethod
    def grade(self, sample: Row, answer: T) -> Score: ...

    def __call__(self, sample: Row, trajectory: Trajectory) -> Score:
        reading = self.read(sample, trajectory)
        if reading.answer is None:
            return unread(reading.problem, f"Ask in the prompt for {self.wanted_form}.")
        score = self.grade(sample, reading.answer)
        score.picked = score.answer = str(reading.answer)
        return score


def question_in(sample: Row, reply: str = "") -> str:
    """The sample's input. Without one, a template made it of any field that is no answer."""
    if "input" in sample:
        return as_text(sample["input"])
    texts = (value for name, value in sample.items() if name != "ideal" and isinstance(value, str))
    return "\n".join(text for text in texts if not reply or reply not in text)
