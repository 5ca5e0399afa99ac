import itertools
import random
import string
from collections.abc import Sequence

from evals.checks.starts_with import StartsWith
from evals.core import Chat, InputError, Prompt
from evals.core.spec import setting
from evals.data.samples import Row, Sample, find_key, missing_field, written
from evals.elsuite.template import Template, TemplateArgs
from evals.formatting import make_abc
from evals.prompt.base import as_chat, content_text
from evals.util import jsonio

_LETTERS = string.ascii_uppercase
_REQUEST = "Reply with the letter of the right option, and nothing else."


class MultipleChoiceArgs(TemplateArgs):
    """Where the questions are, and what goes before each."""

    dataset: str | None = setting(None, "`hf://NAME?split=...` or a file, for `samples_jsonl`.")
    instructions: str = setting("", "Go before each question.")


class MultipleChoice(Template):
    """The reply starts with the letter that the right option got when they were shuffled."""

    Args = MultipleChoiceArgs
    Check = StartsWith
    is_stateless = True
    request_defaults = {"temperature": 0.0}
    graded_fields = ("choices", "ideal")

    def load_samples(self) -> Sequence[Row]:
        self.samples_jsonl = self.samples_jsonl or self.args.dataset
        return super().load_samples()

    def _posed(self, sample: Row, rng: random.Random) -> tuple[Prompt, str]:
        options = _options(sample)
        right = _right_index(sample, options)
        # A recorded reply names a letter in the order that the file has.
        shuffle = self._run.reply_field is None
        lines, letter = make_abc(options, correct_idx=right, shuffle=shuffle, rng=rng)
        named = Sample(sample, input=_first_of(sample, "input", "question", default=""))
        named.location = getattr(sample, "location", "./.")
        question = self.question(named)
        last = as_chat(question, "user")[-1]
        parts = self.args.instructions, content_text(last["content"]), lines, _REQUEST
        text = "\n\n".join(filter(None, parts))
        if isinstance(question, str):
            return text, letter
        if isinstance(last["content"], list):
            images = [part for part in last["content"] if part["type"] != "text"]
            parts_sent = [*images, {"type": "text", "text": text}]
            return [*question[:-1], {**last, "content": parts_sent}], letter
        return [*question[:-1], {**last, "content": text}], letter

    def example(self, row: Row) -> Chat:
        question, letter = self._posed(row, random.Random(jsonio.digest(row)))
        asked = as_chat(question, "user")[-1]["content"]
        return [{"role": "user", "content": asked}, {"role": "assistant", "content": letter}]

    def identity(self, sample: Row) -> object:
        return _first_of(sample, "input", "question", default=None), _options(sample)

    def check(self, sample: Row) -> None:
        self.framed(self._posed(sample, random.Random(0))[0], sample)

    def eval_sample(self, sample: Row, rng: random.Random) -> None:
        question, letter = self._posed(sample, rng)
        self.record_grade({"ideal": letter}, self.ask(self.framed(question, sample)))


def _first_of(sample: Row, *names: str, default: object = ...) -> object:
    for name in names:
        if (key := find_key(sample, name)) is not None:
            return sample[key]
    if default is ...:
        raise InputError(missing_field(sample, names[0]))
    return default


def _listed_options(sample: Row) -> object:
    return _first_of(sample, "choices", "answers", "options", default=None)


def _options(sample: Row) -> list[str]:
    options = _listed_options(sample)
    if options is None:
        keys = (find_key(sample, letter) for letter in _LETTERS)
        options = [sample[key] for key in itertools.takewhile(bool, keys) if key]
        while options and options[-1] in ("", None):
            options.pop()
        if "" in options or None in options:
            raise InputError("an option is empty, but a later one is not.")
    elif isinstance(options, str):
        try:
            options = jsonio.loads(options)
        except ValueError:
            options = None
    if not isinstance(options, list) or not 2 <= len(options) <= len(_LETTERS):
        raise InputError("2 to 26 options are needed: a list 'choices', or columns A, B, C...")
    return [written(option) for option in options]


def _right_index(sample: Row, options: list[str]) -> int:
    ideal = _first_of(sample, "ideal", "answer", "label")
    text = written(ideal).strip()
    readings = {index for index, option in enumerate(options) if option.strip() == text}
    if type(ideal) is int and 0 <= ideal < len(options):
        listed = _listed_options(sample)
        if not isinstance(listed, list) or all(isinstance(option, str) for option in listed):
            return ideal
        readings.add(ideal)  # among numbers, a number may be an option or a position
    if len(text) == 1 and text in _LETTERS[: len(options)]:
        readings.add(_LETTERS.index(text))
    if len(readings) != 1:
        raise InputError(
            f"the ideal {text!r} fits {len(readings)} options. Give the right option's text, its "
            "letter or, in JSON, its position as a number from 0."
        )
    return readings.pop()
