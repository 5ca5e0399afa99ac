import functools
import random
from collections.abc import Sequence
from typing import Literal

from evals.checks.right_option import RightOption
from evals.core import Chat, Prompt
from evals.core.spec import setting
from evals.data.samples import Row, Sample
from evals.elsuite.options import (
    Naming,
    first_of,
    name_each_other,
    options_of,
    right_index,
    usual_naming,
)
from evals.elsuite.template import Template, TemplateArgs
from evals.formatting import make_abc
from evals.prompt.base import as_chat, content_text
from evals.util import jsonio

_REQUEST = "Reply with the letter of the right option, and nothing else."


class MultipleChoiceArgs(TemplateArgs):
    """Where the questions are, and what goes before each."""

    dataset: str | None = setting(None, "`hf://NAME?split=...` or a file, for `samples_jsonl`.")
    instructions: str = setting("", "Go before each question.")
    shuffle: bool | Literal["always"] = setting(
        True, "Shuffle the options, unless they name each other; `always` shuffles those too."
    )


class MultipleChoice(Template):
    """The reply gives the right option, by its text or the letter that it was shown with."""

    Args = MultipleChoiceArgs
    Check = RightOption
    is_stateless = True
    request_defaults = {"temperature": 0.0}
    graded_fields = ("choices", "ideal")

    def load_samples(self) -> Sequence[Row]:
        self.samples_jsonl = self.samples_jsonl or self.args.dataset
        return super().load_samples()

    @functools.cached_property
    def _usual_naming(self) -> Naming | None:
        """The whole file is read for this, so only if a row needs it."""
        return usual_naming(self._all_samples())

    def _posed(self, sample: Row, rng: random.Random) -> tuple[Prompt, Row]:
        """The question, and the sample as the check is to see it, with the options as shown."""
        options = options_of(sample)
        right = right_index(sample, options, lambda: self._usual_naming)
        order, shuffle = list(range(len(options))), self.args.shuffle
        # A recorded reply names a letter in the order that the file has.
        may_shuffle = shuffle == "always" or (shuffle and not name_each_other(options))
        if may_shuffle and not self._run.reply_field:
            rng.shuffle(order)
        shown = [options[index] for index in order]
        lines, letter = make_abc(shown, correct_idx=order.index(right), shuffle=False)
        named = Sample(sample, input=first_of(sample, "input", "question", default=""))
        named.location = getattr(sample, "location", "./.")
        question = self.question(named)
        last = as_chat(question, "user")[-1]
        parts = self.args.instructions, content_text(last["content"]), lines, _REQUEST
        text = "\n\n".join(filter(None, parts))
        posed = {"input": content_text(last["content"]), "choices": shown, "ideal": letter}
        if isinstance(question, str):
            return text, posed
        if isinstance(last["content"], list):
            images = [part for part in last["content"] if part["type"] != "text"]
            parts_sent = [*images, {"type": "text", "text": text}]
            return [*question[:-1], {**last, "content": parts_sent}], posed
        return [*question[:-1], {**last, "content": text}], posed

    def example(self, row: Row) -> Chat:
        question, posed = self._posed(row, random.Random(jsonio.digest(row)))
        asked, letter = as_chat(question, "user")[-1]["content"], posed["ideal"]
        return [{"role": "user", "content": asked}, {"role": "assistant", "content": letter}]

    def identity(self, sample: Row) -> object:
        return first_of(sample, "input", "question", default=None), options_of(sample)

    def check(self, sample: Row) -> None:
        self.framed(self._posed(sample, random.Random(0))[0], sample)

    def eval_sample(self, sample: Row, rng: random.Random) -> None:
        question, posed = self._posed(sample, rng)
        self._ask_and_grade(self.framed(question, sample), posed)
