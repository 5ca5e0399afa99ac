import string
from collections import Counter
from collections.abc import Awaitable, Callable
from functools import cached_property

from evals.checks.base import Check
from evals.checks.reading.labels import labels_for
from evals.checks.reading.markdown import plain
from evals.checks.reading.verdict import MatchFn, VerdictReader
from evals.core import (
    Chat,
    Doubt,
    InputError,
    JsonObject,
    Reply,
    SampleError,
    Scale,
    Score,
    Trajectory,
    Warn,
)
from evals.core.settings import setting, validated_pattern
from evals.core.spec import EvalType, Rubric
from evals.data.fields import Row, fields_at
from evals.data.filling import filled_from
from evals.prompt.base import as_chat
from evals.prompt.judging import instruction, once_more, with_tool_use
from evals.prompt.placeholders import fill, placeholders
from evals.prompt.references import FILE_URL
from evals.store.log import EventLog
from evals.util.event_loop import in_thread
from evals.util.pattern import WhichMatch, extract

#: What a judge is asked with, unless the user says otherwise.
JUDGE_DEFAULTS: JsonObject = {"temperature": 0.0, "max_tokens": 1024}

#: Asks the judge, with the parameters that it is to have.
Judge = Callable[[Chat], Awaitable[Reply]]
_PATTERN_KEY = "modelgraded.verdict_pattern"


class Judged(Check):
    """A judge reads the reply against a rubric, and picks one of its choices."""

    needs = ()

    modelgraded_spec_args: JsonObject = setting({}, "Values for the rubric's placeholders.")
    eval_type: EvalType | None = setting(
        None, "Which instruction on the form of the verdict is added to the judge's prompt."
    )
    match_fn: MatchFn = setting("starts_or_endswith", "Where in a line the choice may stand.")

    rubric: Rubric
    judge: Judge
    #: How many answers are laid out in the reply.
    answers: int = 1
    #: False where the judge's replies are stand-ins, which would all be asked about again.
    asks_again: bool = True
    #: Otherwise a second reply that the rubric's pattern misses is read by our rules.
    only_by_pattern: bool = False
    #: True if a text in `modelgraded_spec_args` may have placeholders of its own.
    fills_args: bool = False

    def model_post_init(self, context: object) -> None:
        try:
            validated_pattern(self.rubric.verdict_pattern)
        except ValueError as error:
            raise InputError(f"{_PATTERN_KEY} is {error}.") from None

    async def run(self, sample: Row, trajectory: Trajectory) -> Score:
        chat, doubts = self._prompt(sample, with_tool_use(trajectory)), []
        choice = await in_thread(self._verdict, said := await self.judge(chat))
        if choice is None and self.asks_again:
            # Some providers refuse a message that is empty.
            chat = [
                *chat,
                {"role": "assistant", "content": said.text if said.text.strip() else "..."},
                {"role": "user", "content": once_more(self.choices)},
            ]
            choice = await in_thread(self._verdict, await self.judge(chat), is_second=True)
            doubts.append(Doubt("asked_again"))
        value = None if choice is None else self._values.get(choice)
        reason = "The judge gave no verdict." if choice is None else f"The judge chose {choice}."
        scale = self.scales.get("score", Scale())
        return Score("score", value, scale, reason, choice, doubts=tuple(doubts))

    def _verdict(self, said: Reply, *, is_second: bool = False) -> str | None:
        is_last = self._reading.startswith("cot_classify") and not is_second
        choice, pattern = None, self.rubric.verdict_pattern
        if pattern is not None:
            which: WhichMatch = "last" if is_last else "first"
            found = extract(said.text, pattern, which, _PATTERN_KEY).text
            choice = None if found is None else self.choice_named(found)
        if choice is None and (pattern is None or (is_second and not self.only_by_pattern)):
            choice = VerdictReader(
                said.text,
                self.choices,
                choice_is_last=is_last,
                match_fn=self.match_fn,
                was_cut=said.was_cut,
            ).read()
        if choice is None and said.was_cut:
            raise cut_off()
        return choice

    def choice_named(self, text: str) -> str | None:
        """The choice that a label or a pattern's match stands for, as `y` does for `Y`."""
        return text if text in self.choices else labels_for(tuple(self.choices)).alone(plain(text))

    @cached_property
    def scales(self) -> dict[str, Scale]:
        values = self._values.values()
        return (
            dict.fromkeys(("score", "score_of_valid"), Scale(min(values), max(values)))
            if values
            else {}
        )

    def validate_sample(self, sample: Row, warn: Warn) -> None:
        answered = {**sample, **dict.fromkeys(self.rubric.input_outputs.values(), "")}
        self._args(answered)
        try:
            self._prompt(answered, "")
        except InputError as error:
            raise InputError(
                f"in the rubric {self.rubric.name}, {error} Add it as a field, "
                "or as eval.args.modelgraded_spec_args.NAME=TEXT."
            ) from None

    def summary(self, log: EventLog) -> dict[str, float | None]:
        facts = [outcome.facts for outcome in log.tally.scored() if "choice" in outcome.facts]
        counts = Counter(fact["choice"] for fact in facts)
        labelled = [(fact["label"], fact["choice"]) for fact in facts if "label" in fact]
        kappa = {"cohen_kappa": cohen_kappa(labelled)} if labelled else {}
        return kappa | {f"counts/{choice}": counts[choice] for choice in sorted(counts)}

    def _prompt(self, sample: Row, answer: str) -> Chat:
        """The reply is the rubric's first answer. The sample holds any others."""
        fields = {name: getattr(value, "text", value) for name, value in sample.items()}
        fields |= dict(zip(self.rubric.input_outputs.values(), [answer], strict=False))
        values = {**fields, **self._args(fields), "n": self.answers}
        messages = as_chat(self.rubric.prompt, "user")
        paths = (path for message in messages for path in placeholders(message["content"]))
        values |= fields_at(values, (path for path in paths if "." in path))
        chat = [{**message, "content": fill(message["content"], values)} for message in messages]
        if self.eval_type or self.rubric.answer_instruction:
            chat[-1]["content"] += "\n\n" + instruction(
                self.eval_type or self._reading, self.choices
            )
        return chat

    def _args(self, fields: Row) -> JsonObject:
        """With the row's own criteria, since those may have placeholders too."""
        if not self.fills_args:
            return self.modelgraded_spec_args
        args = fields_at(fields, ["criteria"]) | self.modelgraded_spec_args
        if str(args.get("criteria")).startswith(FILE_URL):
            raise InputError(
                "'criteria' names a file, which a row cannot read. Put its text there."
            )
        return {
            name: filled_from(fields, value, f"the judge's {name}")
            if isinstance(value, str)
            else value
            for name, value in args.items()
        }

    @property
    def _reading(self) -> EvalType:
        return self.rubric.eval_type or self.eval_type or "cot_classify"

    @cached_property
    def choices(self) -> list[str]:
        given = self.rubric.choice_strings
        generated = {
            "from_n": [str(number + 1) for number in range(self.answers)],
            "from_n_abc": list(string.ascii_lowercase[: self.answers]),
            "from_n_ABC": list(string.ascii_uppercase[: self.answers]),
        }
        choices = generated.get(given, list(given)) if isinstance(given, str) else given
        if len(choices) < 2:
            raise InputError(
                f"The rubric {self.rubric.name} gives the judge fewer than two choices. If it "
                "compares several answers, set eval.args.multicomp_n to their number."
            )
        return choices

    @cached_property
    def _values(self) -> dict[str, float]:
        choices, given, name = self.choices, self.rubric.choice_scores, self.rubric.name
        if given is None:
            return {}
        try:
            return {c: float(c if given == "from_strings" else given[c]) for c in choices}
        except (KeyError, ValueError) as error:
            raise InputError(f"The rubric {name} lacks a score for a choice: {error}") from None


def cut_off() -> SampleError:
    cure = "Judge again with rescore= and a higher judge.params.max_tokens."
    problem = "The judge hit its token limit before it gave a verdict."
    return SampleError("truncated", f"{problem} {cure}", needs_rescore=True)


def cohen_kappa(pairs: list[tuple[str, str]]) -> float | None:
    labels, choices = (Counter(side) for side in zip(*pairs, strict=True))
    agreed = sum(label == choice for label, choice in pairs) / len(pairs)
    by_chance = sum(labels[label] * choices[label] for label in labels) / len(pairs) ** 2
    return (agreed - by_chance) / (1 - by_chance) if by_chance < 1 else None
