"""Asking several times, and counting the answers."""

import re
from collections import Counter

from evals.agents.base import Agent, chat_of, chosen_by_user, noting, split_description, step
from evals.checks.reading.expression import PhraseReader
from evals.checks.reading.markdown import plain
from evals.checks.reading.numerals import only_number
from evals.checks.reading.run_on import own_part
from evals.core import Halt, InputError, Message, Params, Prompt, Trajectory
from evals.engine.scope import current_scope
from evals.prompt.base import content_text
from evals.util.event_loop import in_thread

_THINK = 'Work through this step by step. End with a line of the form "{prefix} ...".'
_JUDGE = (
    "Here are several attempts at it.\n\n{attempts}\n\nWeigh them, and decide which answer "
    'is best supported. End with a line of the form "{prefix} ...".'
)
# The readers know this, whatever `answer_prefix` is.
_MARK = "The answer is "
# At a template's temperature of 0, every attempt would be the same.
_TEMPERATURE = 0.7


class SelfConsistency(Agent):
    """Reasons several times, and goes with the answer that comes up most."""

    def __init__(
        self,
        solver: Agent | None = None,
        num_generations: int = 5,
        answer_prefix: str = "The answer is",
        mode: str = "count",
        model: Agent | None = None,
    ) -> None:
        if mode not in ("count", "judge"):
            raise InputError(f"Self-consistency's mode is count or judge, not {mode}.")
        if not isinstance(num_generations, int) or num_generations < 1:
            raise InputError("num_generations must be a whole number from 1.")
        self._ask, self._role = step(solver, model, "solver"), current_scope().role
        self.num_generations, self.answer_prefix, self.mode = num_generations, answer_prefix, mode

    async def __call__(self, prompt: Prompt, params: Params) -> Trajectory:
        if params.get("tools"):
            raise Halt("Self-consistency votes on text, and this eval grades tool calls.")
        chat, chosen = chat_of(prompt), chosen_by_user(params, self._role)
        varied = {"temperature": _TEMPERATURE} | chosen
        think = Message.of("user", _THINK.format(prefix=self.answer_prefix))
        tries = [await self._ask([*chat, think], varied) for _ in range(self.num_generations)]
        deciding = attempts = [each.text for each in tries]
        if self.mode == "judge":
            listed = "\n\n".join(f"Attempt {n}:\n{text}" for n, text in enumerate(attempts, 1))
            judge = Message.of("user", _JUDGE.format(attempts=listed, prefix=self.answer_prefix))
            tries.append(await self._ask([*chat, judge], chosen | {"temperature": 0}))
            deciding = [tries[-1].text]
        asked = "".join(content_text(m.get("content")) for m in split_description(chat)[1][-1:])
        ended = Trajectory.of(await in_thread(self._winner, deciding, asked))
        ended.steps = [message for each in tries for message in each.steps]
        return noting(ended, reasoning_completions=attempts)

    def _winner(self, attempts: list[str], asked: str) -> str:
        attempts = [own_part(text, asked) for text in attempts]
        answers = [found for text in attempts if (found := self._answer_in(text))]
        # If none can be read, their last lines have to serve.
        answers = answers or [text.strip().rpartition("\n")[2] for text in attempts]
        votes = Counter(map(_ballot, answers))
        return max(answers, key=lambda answer: votes[_ballot(answer)])

    def _answer_in(self, attempt: str) -> str | None:
        """Read as the eval reads a reply, if it has said how."""
        trial, prefix = current_scope().trial, re.escape(self.answer_prefix)
        if not (trial and trial.read_answer):
            # The eval compares texts, so the answer keeps its own spelling.
            lines = re.findall(rf"(?i){prefix}[\s:*]*(.*)", attempt)
            line = lines[-1].strip().rstrip(".*").strip() if lines else None
            return line or PhraseReader(attempt).read().answer
        if self.answer_prefix.strip():
            attempt = re.sub(f"(?i){prefix}", _MARK, attempt)
        if (answer := trial.read_answer(attempt)) is None:
            return None
        return str(answer) if trial.read_answer(str(answer)) == answer else f"\\boxed{{{answer}}}"


def _ballot(answer: str) -> object:
    """The same for two spellings of one answer, such as `1,000` and `1000.0`, or `(B)` and `b`."""
    text = plain(answer).casefold().strip("\"'. ")
    if not re.search(r"[^\W\d]", text) and (number := only_number(text)):
        return number.value, number.is_percent
    text = re.sub(r"^\((\w+)\)$", r"\1", text)
    return re.sub(r"\\left|\\right|(?<=\\)[dt](?=frac)|(?<!\w) | (?!\w)", "", text)
