"""`eval=multiple_choice`: putting a question with its options, and finding the choice."""

import functools
import random
import string
from collections.abc import Sequence
from typing import Literal

from evals.agents.base import Agent
from evals.checks import base
from evals.checks.multiple_choice import LikeliestOption, RightOption
from evals.core import (
    Chat,
    Graded,
    InputError,
    JsonObject,
    Prompt,
    Score,
    Trajectory,
)
from evals.core.settings import setting
from evals.data.hub import counts_from_zero
from evals.data.samples import Row, Sample
from evals.engine.loop import NewRng
from evals.prompt.base import as_chat, content_text
from evals.tasks import likelihood
from evals.tasks.args import TaskArgs
from evals.tasks.episode import Turn
from evals.tasks.options import (
    Ideals,
    Options,
    first_of,
    labelled_index,
    name_each_other,
    options_of,
)
from evals.tasks.prompting import as_document
from evals.tasks.task import Case, Task
from evals.util import jsonio

_CLOSING = "Reply with the letter of the right option, and nothing else."


class MultipleChoiceArgs(TaskArgs):
    """Where the questions are, how each is put, and how the model's choice is found."""

    dataset: str | None = setting(None, "`hf://NAME?split=...` or a file, for `samples_jsonl`.")
    instructions: str = setting("", "Instructions that are put before each question.")
    closing: str | None = setting(None, "Replaces the request for a letter, after the options.")
    shuffle: bool | Literal["always"] = setting(
        True, "Shuffle the options, unless they name each other; `always` shuffles those too."
    )
    numbered_from: Literal[0, 1] | None = setting(
        None,
        "The number of the first option, 0 or 1. If it is set, the ideal answer is read as a "
        "letter or a number, never as an option's text.",
    )
    scoring: Literal["generate", "loglikelihood"] = setting(
        "generate", "`generate` reads a reply; `loglikelihood` takes the likeliest option."
    )
    score_on: Literal["letters", "text"] = setting(
        "letters", "Whose likelihood counts: that of the `letters`, or of the options' `text`."
    )


class MultipleChoiceTask(Task):
    """The reply gives the right option, by its text or the letter that it was shown with."""

    Args = MultipleChoiceArgs
    Check = RightOption
    request_defaults = {"temperature": 0.0}
    graded_fields = ("choices", "ideal")
    #: Set under `scoring=loglikelihood`.
    _scorer: Agent | None = None

    def make_check(self, given: JsonObject) -> base.Check:
        if getattr(self.args, "scoring", None) != "loglikelihood":
            return super().make_check(given)
        for name in "strict", "extract", "unwrap", "max_tokens":
            if getattr(self.args, name):
                raise InputError(
                    f"eval.args.{name} applies to a generated reply, and scoring=loglikelihood "
                    "generates none. Remove one of the two settings."
                )
        self._scorer = likelihood.Scorer(self.agents[0])
        return LikeliestOption()

    def load_samples(self) -> Sequence[Row]:
        data = self.args.samples_jsonl or self.args.dataset
        self.args = self.args.model_copy(update={"samples_jsonl": data})
        return super().load_samples()

    @functools.cached_property
    def _ideals(self) -> Ideals:
        is_known = self.is_verbatim or counts_from_zero(
            self.args.samples_jsonl or self.args.dataset or ""
        )
        return Ideals(lambda: self.all_samples(), self._options, counts_from_zero=is_known)

    def _options(self, sample: Row) -> Options:
        paths = self.args.fields.paths().get("choices", ())
        return options_of(sample, paths, verbatim=self.is_verbatim)

    @property
    def _scores_text(self) -> bool:
        return bool(self._scorer) and self.args.score_on == "text"

    def _arranged(self, sample: Row, rng: random.Random) -> tuple[list[str], str]:
        """The options as they are shown, and the right one's letter."""
        found = self._options(sample)
        if (first := self.args.numbered_from) is None:
            right = self._ideals.right_index(sample, found)
        else:
            right = labelled_index(sample, found, first)
        options = found.texts
        order, shuffle = list(range(len(options))), self.args.shuffle
        may_shuffle = shuffle == "always" or (shuffle and not name_each_other(options))
        # A recorded reply names the letter that the file gives an option.
        if may_shuffle and not (self._run.reply_field or self._scores_text):
            rng.shuffle(order)
        return [options[index] for index in order], string.ascii_uppercase[order.index(right)]

    def _posed(self, sample: Row, rng: random.Random) -> tuple[Prompt, Row]:
        """The question, and the sample as the check is to see it, with the options as shown."""
        shown, letter = self._arranged(sample, rng)
        named = Sample(sample, input=first_of(sample, "input", "question", default=""))
        named.location = getattr(sample, "location", "./.")
        question = self.question(named)
        last = as_chat(question, "user")[-1]
        asked = content_text(last["content"])
        text, posed = (
            self._with_options(asked, shown),
            {"input": asked, "choices": shown, "ideal": letter},
        )
        if isinstance(question, str):
            return text, posed
        if isinstance(last["content"], list):
            images = [part for part in last["content"] if part["type"] != "text"]
            parts_sent = [*images, {"type": "text", "text": text}]
            return [*question[:-1], {**last, "content": parts_sent}], posed
        return [*question[:-1], {**last, "content": text}], posed

    def _with_options(self, asked: str, options: list[str]) -> str:
        if self._scores_text:
            return asked if self.args.prompt_template else likelihood.before_text(asked)
        if self._scorer:
            return likelihood.before_letter(asked, options)
        closing = _CLOSING if self.args.closing is None else self.args.closing
        lines = (
            f"{x}) {option}" for x, option in zip(string.ascii_uppercase, options, strict=False)
        )
        parts = self.args.instructions, asked, "\n".join(lines), closing
        return "\n\n".join(filter(None, parts))

    def _answers(self, posed: Row) -> dict[str, str]:
        """By letter, what the model would write to give each option."""
        options = zip(string.ascii_uppercase, posed["choices"], strict=False)
        return {letter: text.strip() if self._scores_text else letter for letter, text in options}

    def example(self, row: Row) -> Chat:
        question, posed = self._posed(row, random.Random(jsonio.digest(row)))
        asked = as_chat(question, "user")[-1]["content"]
        answer = self._answers(posed)[posed["ideal"]]
        return [{"role": "user", "content": asked}, {"role": "assistant", "content": answer}]

    def identity(self, sample: Row) -> object:
        return first_of(sample, "input", "question", default=None), self._options(sample).texts

    def validate_sample(self, sample: Row) -> None:
        prompt = self.framed(self._posed(sample, random.Random(0))[0], sample)
        if self._scorer:
            as_document(prompt, self.args.instructions)

    def pose(self, sample: Row, new_rng: NewRng) -> Case:
        question, posed = self._posed(sample, new_rng())
        prompt = self.framed(question, sample)
        if not self._scorer:
            return Case(posed, [Turn(prompt, self.params)])
        answers = {likelihood.ANSWERS: list(self._answers(posed).values())}
        return Case(
            posed, [Turn(as_document(prompt, self.args.instructions), answers, self._scorer)]
        )

    async def grade(self, case: Case, played: list[Trajectory]) -> Graded:
        if not self._scorer:
            return await super().grade(case, played)
        if self._run.guards.preview:
            return Graded(Score("accuracy", None), {})
        score = await self.check.run(case.row, played[-1])
        ranking = likelihood.ranking(case.row["choices"], played[-1].reply)
        return Graded(score, self.shown(case.row, score, ranking))
