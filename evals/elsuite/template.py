"""A template is a prompt and a check: validate the samples, ask the model, grade, add up."""

import copy
import functools
import random
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import Any, ClassVar

from pydantic import create_model

from evals.api import CompletionFn
from evals.checks import base
from evals.checks.answer import AnswerCheck
from evals.checks.text import LooseCheck
from evals.core import (
    BadPart,
    Chat,
    Doubt,
    InputError,
    JsonObject,
    LenientIdeal,
    Params,
    Prompt,
    Reply,
    Score,
    excerpt,
    excerpt_of_end,
    reply_in,
)
from evals.core.spec import DEFAULT_SEED, CommonArgs, Pattern, setting, validated
from evals.data.cells import Cell
from evals.data.chats import CHAT_COLUMNS
from evals.data.filling import refuse_doubled
from evals.data.samples import Row, Samples, written
from evals.elsuite.grade import Answer
from evals.elsuite.grade import Grade as Grade
from evals.engine.order import left_out_must_pass, own_indices
from evals.engine.run_state import RunState
from evals.engine.scope import current_scope
from evals.eval import Eval
from evals.metrics import half_sample_std
from evals.prompt.base import as_chat
from evals.prompt.placeholders import placeholders
from evals.record import RecorderBase, record_event, record_match, record_metrics
from evals.store.tally import DOUBT, by_sample, sample_mean
from evals.tasks.cells import as_graded, warn_of_sheet_error
from evals.tasks.prompting import (
    FewShot,
    as_document,
    filled_in,
    input_of,
    refuse_file_name,
    system_prompt_for,
    with_system_prompt,
)
from evals.util.paths import BUNDLED_REGISTRY
from evals.util.pattern import WhichMatch, extract

_EXAMPLE_LENGTH = 80


class TemplateArgs(CommonArgs):
    """The arguments that every template takes. Its check's fields are added to them."""

    samples_jsonl: str | None = setting(None, "The data: a file, a folder or a URL.")
    system_prompt: str | None = setting(
        None, "Text or a file, which may have `{field}`s; replaces the system message."
    )
    prompt_template: str | None = setting(
        None, "Text or a file; the user's message, with `{field}`s."
    )
    num_few_shot: int = setting(0, "How many examples go before the question.", ge=0)
    few_shot_jsonl: str | None = setting(None, "The pool of examples.")
    few_shot_by: str | None = setting(None, "A field that an example must share with its sample.")
    max_tokens: int | None = setting(
        None, "A limit on the reply, in place of the template's.", ge=1
    )
    extract: Pattern | None = setting(
        None,
        "A regular expression. Only its match in the reply (group 1, if there is one) is graded.",
    )
    extract_match: WhichMatch = setting("last", "Which match of `extract`: `first` or `last`.")
    unwrap: bool = setting(False, "First take code fences and emphasis off the reply.")


class Template(Eval):
    """An eval that needs only data. A class that names a `Check` is a template of its own."""

    Args: ClassVar[type[TemplateArgs]] = TemplateArgs
    Check: ClassVar[type[base.Check]] = base.Check
    request_defaults: ClassVar[Params] = {}
    reports_bootstrap_std: ClassVar[bool] = False
    #: The fields that a sample needs besides its input. By default, those that the check reads.
    graded_fields: ClassVar[tuple[str, ...]] = ("ideal",)
    from_files: ClassVar[tuple[str, ...]] = ("system_prompt", "prompt_template")
    takes_judge = False
    #: Set by a class whose own methods only ask and grade. It says nothing of a subclass's.
    is_stateless: ClassVar[bool] = True

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "Check" in vars(cls):
            fields = cls.Check.model_fields.items()
            keys: JsonObject = {name: (f.annotation, f) for name, f in fields if f.description}
            cls.Args = create_model(f"{cls.__name__}Args", __base__=cls.Args, **keys)
            cls.graded_fields = vars(cls).get("graded_fields", cls.Check.needs)

    def __init__(
        self,
        completion_fns: Sequence[CompletionFn],
        samples_jsonl: str | None = None,
        *,
        eval_registry_path: Path | None = None,
        seed: int = DEFAULT_SEED,
        name: str = "no_name_eval.default",
        registry: object = None,
        **args: object,
    ) -> None:
        data = samples_jsonl and str(samples_jsonl)
        super().__init__(completion_fns, eval_registry_path, seed, name, registry, data)
        self._run = (run := current_scope().run) or RunState()
        # The run holds these for every eval, and a subclass need not pass them on.
        common = run.options.args.model_dump() if run else {}
        # The config of a subclass that has its own constructor holds no defaults.
        common |= self._loose() if self._is_from_a_registry or common.get("verbatim") else {}
        self.args: Any = validated(self.Args, common | args | {"samples_jsonl": data}, "eval.args")
        self._params = dict(self.request_defaults)
        if self.args.max_tokens:
            self._choose_params("model", self._params, {"max_tokens": self.args.max_tokens})
        self._few_shot = None
        if self.args.num_few_shot:
            pool = self.args.few_shot_jsonl and self._data_name(self.args.few_shot_jsonl)
            self._few_shot = FewShot(
                pool,
                self.args,
                self.example,
                self.identity,
                reads_chats=self._reads_chats,
                is_verbatim=self._is_data_verbatim,
            )
        has_judge = self.uses_judge or self.takes_judge
        if len(self.completion_fns) > 1 and not has_judge and self.is_declarative():
            raise InputError(f"{type(self).__name__} takes one model. Compare several with -m.")
        self.checker = self._make_check(
            **self.args.model_dump(include=set(self.Check.model_fields))
        )
        scales = self.checker.scales.items()
        self.score_ranges = {name: (scale.low, scale.high) for name, scale in scales}
        self.lower_is_better = [name for name, scale in scales if not scale.higher_is_better]

    def __getattr__(self, name: str) -> Any:
        """Subclasses written for openai/evals read args as attributes: `self.max_tokens`."""
        if name in self.Args.model_fields and "args" in vars(self):
            return self._params.get(name) if name == "max_tokens" else getattr(self.args, name)
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    @classmethod
    def _inherits(cls, *methods: str) -> bool:
        """True if these are still the methods of a class that says that it is stateless."""
        template = next(each for each in cls.__mro__ if vars(each).get("is_stateless"))
        return all(getattr(cls, method) is getattr(template, method) for method in methods)

    @classmethod
    def is_declarative(cls) -> bool:
        return cls._inherits("run", "eval_sample", "get_samples", "aggregate")

    @classmethod
    def complete_args(cls, args: JsonObject, *, is_from_a_registry: bool) -> JsonObject:
        if not cls._inherits("__init__"):
            return super().complete_args(args, is_from_a_registry=is_from_a_registry)
        defaults = cls._loose() if is_from_a_registry else {}
        return validated(cls.Args, defaults | args, "eval.args").model_dump()

    @classmethod
    def _loose(cls) -> JsonObject:
        """The arguments with which it scores as openai/evals does."""
        return dict.fromkeys(cls.Args.model_fields.keys() & {"strict"}, False)

    @property
    def _is_from_a_registry(self) -> bool:
        return self.eval_registry_path != BUNDLED_REGISTRY

    @property
    def _is_data_verbatim(self) -> bool:
        """A registry's entry scores as it does in openai/evals."""
        return self._is_from_a_registry if self.args.verbatim is None else self.args.verbatim

    @property
    def _reads_chats(self) -> bool:
        """A subclass's own `eval_sample` may want a conversation whole."""
        return self._inherits("eval_sample") and not self._is_data_verbatim

    def _make_check(self, **given: object) -> base.Check:
        return validated(self.Check, given, "eval.args")

    def _choose_params(self, role: str, params: JsonObject, chosen: Params) -> None:
        params.update(chosen)
        self._run.chosen_params[role] = self._run.chosen_params.get(role, frozenset()).union(chosen)

    # Before anything is sent

    def wanted_fields(self) -> list[str]:
        template = self.args.prompt_template
        return [*(placeholders(template) if template else ["input"]), *self.graded_fields]

    def _answer_fields(self) -> Collection[str]:
        return self._columns_of([] if self.is_declarative() else super()._answer_fields())

    def _columns_of(self, answers: Iterable[str]) -> list[str]:
        """Where a row holds these and a recorded reply, which are no part of what it asks."""
        mapped = self.args.fields.paths()
        names = [*answers, *filter(None, [self._run.reply_field])]
        paths = [path for name in names for path in (name, *mapped.get(name, ()))]
        asked = [*self.args.fields.columns(), *self.wanted_fields(), *CHAT_COLUMNS]
        shared = {path.partition(".")[0] for path in asked if path not in paths}
        return paths + [top for path in paths if (top := path.partition(".")[0]) not in shared]

    def load_samples(self) -> Sequence[Row]:
        """A sequence that reads each sample when it is needed."""
        sent = (name for each in self._run.participants for name in each.backend.row_fields)
        wanted = [*self.wanted_fields(), *(path for path in sent if "." in path)]
        samples = self._open_samples(self.args, wanted, name_files=True)
        samples.reads_chats = self._reads_chats
        for warning in samples.warnings:
            self._run.warn(warning)
        return samples

    def get_samples(self) -> list[Row]:
        return list(self.load_samples())

    def _all_samples(self) -> Sequence[Row]:
        own_samples = type(self).get_samples is not Template.get_samples
        return self.get_samples() if own_samples else self.load_samples()

    def check(self, sample: Row) -> None:
        """Raise InputError if the sample cannot be asked or graded."""
        self.prompt(sample)
        if "ideal" in self.graded_fields or "ideal" not in self.checker.needs:
            self.checker.validate_sample(self._with_ideals(sample), self._run.warn)

    def _validate_prompt_settings(self) -> None:
        if self._run.options.is_rescore:
            return
        tested = [each.backend for each in self._run.participants if each.role == "model"]
        for name in "system_prompt", "num_few_shot", "prompt_template":
            for backend in tested if getattr(self.args, name) else ():
                backend.validate_setting(f"eval.args.{name}")

    def _validate(self, samples: Sequence[Row]) -> None:
        backends = [model.backend for model in self._run.participants]
        self._validate_prompt_settings()
        own = own_indices(len(samples), self._run.options)
        for index in sorted([*own, *left_out_must_pass(samples, self._run)]):
            sample = samples[index]
            try:
                if not isinstance(sample, dict):
                    shown = excerpt(written(sample), 40)
                    raise InputError(f"a sample is a JSON object, not {shown}")
                warn_of_sheet_error(sample, self._run.warn)
                self._check_or_warn(sample)
                for backend in backends:
                    backend.validate_sample(sample, self._run.warn)
            except InputError as error:
                where = getattr(sample, "where", f"Sample {index}")
                if isinstance(samples, Samples):
                    where = samples.where(index, error.path if isinstance(error, BadPart) else ())
                raise InputError(f"{where}: {error}") from None

    def _check_or_warn(self, sample: Row) -> None:
        try:
            self.check(sample)
        except LenientIdeal as error:
            is_loose = isinstance(self.checker, LooseCheck) and not self.checker.strict
            if not (is_loose or self._is_data_verbatim):
                raise
            where = getattr(sample, "where", "A sample")
            self._run.warn(f"{where}, and perhaps others: {error}", str(error))

    # Ask

    def question(self, sample: Row, name: str = "input") -> Prompt:
        """The sample's own part of the prompt."""
        if not (template := self.args.prompt_template):
            asked = input_of(sample, name)
            if not self._is_data_verbatim:
                refuse_file_name(asked, name)
            return asked
        chat = filled_in(template, sample, name)
        if not self.args.verbatim:
            refuse_doubled(sample, template, "eval.args.prompt_template")
        return chat

    def prompt(self, sample: Row, name: str = "input") -> Prompt:
        return self.framed(self.question(sample, name), sample)

    def framed(self, question: Prompt, sample: Row) -> Prompt:
        """The question, with the system prompt and the examples."""
        if self.args.system_prompt is None and not self._few_shot:
            return question
        chat = as_chat(question, self.args.text_role)
        if (text := self.args.system_prompt) is not None:
            text = text if self.args.verbatim else system_prompt_for(sample, text, self.args.fields)
            chat = with_system_prompt(chat, text)
        if self._few_shot:
            chat = self._few_shot.add_to(chat, sample, self._run.warn)
        is_raw = isinstance(question, str) and getattr(self.completion_fn, "_continues_text", False)
        return as_document(chat) if is_raw and not self._is_data_verbatim else chat

    def example(self, row: Row) -> Chat:
        """A plain row of the few-shot pool, as a question and its answer."""
        asked = as_chat(self.question(row), "user")[-1]["content"]
        answer = self.ideals(row)[0]
        return [{"role": "user", "content": asked}, {"role": "assistant", "content": answer}]

    def identity(self, sample: Row) -> object:
        """Equal for two rows that ask the same thing, so that neither is the other's example."""
        return as_chat(self.question(sample), "user")[-1]["content"]

    def ask(self, prompt: Prompt, fn: CompletionFn | None = None) -> str:
        reply = reply_in((fn or self.completion_fn)(prompt, **self._params))
        return Answer(str(reply.text), reply)

    def eval_sample(self, sample: Row, rng: random.Random) -> object:
        self._ask_and_grade(self.prompt(sample), sample)
        return None

    def _ask_and_grade(self, prompt: Prompt, sample: Row) -> None:
        checker, trial = self.checker, current_scope().trial
        if trial and isinstance(checker, AnswerCheck) and self.args.extract is None:
            trial.read_answer = lambda text: checker.read(sample, Reply([text])).answer
        self.record_grade(sample, self.ask(prompt))

    # Grade

    def ideals(self, sample: Row) -> list[str]:
        return self.checker.ideals(sample)

    def _with_ideals(self, sample: Row) -> Row:
        """A subclass may find the ideals elsewhere than the check looks."""
        if type(self).ideals is not Template.ideals:
            return {**sample, "ideal": self.ideals(sample)}
        if isinstance(cell := sample.get("ideal"), Cell) and "ideal" in self.checker.needs:
            sample = copy.copy(sample)
            assert isinstance(sample, dict)
            sample["ideal"] = as_graded(cell, type(self.checker))
        return sample

    def expected(self, sample: Row) -> object:
        return (
            self.checker.expected(self._with_ideals(sample))
            if "ideal" in self.graded_fields
            else None
        )

    def extracted(self, reply: str) -> str | None:
        if (pattern := self.args.extract) is None:
            return reply
        found = extract(reply, pattern, self.args.extract_match, "eval.args.extract")
        self._record_doubts([Doubt("matches_disagree")] * found.is_disputed, reply)
        return found.text

    def _graded_part(self, sample: Row, reply: str) -> str | None:
        """What `unwrap` and `extract` leave of a reply. None is recorded as unread."""
        unwrapped = functools.partial(self.checker.unwrapped, self._with_ideals(sample), reply)
        if (part := self.extracted(unwrapped() if self.args.unwrap else reply)) is not None:
            return part
        cure = "Ask in the prompt for the form that eval.args.extract matches, or widen it."
        pattern = self.args.extract
        if pattern and extract(unwrapped(), pattern, "last", "eval.args.extract").text is not None:
            cure = "Add eval.args.unwrap=true, with rescore=."
        self._record_doubts([Doubt("unread", cure)], reply)
        return None

    def grade(self, sample: Row, answer: str) -> Grade:
        reply = answer.reply if isinstance(answer, Answer) else Reply([answer])
        return Grade.of(self.checker(self._with_ideals(sample), reply))

    def record_grade(self, sample: Row, reply: str) -> None:
        answer = self._graded_part(sample, reply)
        graded = answer or ""
        if isinstance(reply, Answer):
            graded = reply if answer is reply else Answer(graded, reply.reply)
        score = self.grade(sample, graded).as_score()
        if answer is None:
            score.value = score.scale.low if score.scale.higher_is_better else score.scale.high
            score.reason = "eval.args.extract matches nothing in the reply."
            score.doubts = ()
        found = {"extracted": answer} if self.args.extract is not None or self.args.unwrap else {}
        self._record(score, self.expected(sample), sampled=str(reply), **found)

    def _why_unanswered(self) -> str | None:
        """Set if the system has run into a limit. Its sample is then wrong, whatever the check."""
        return trial.why_unanswered if (trial := current_scope().trial) else None

    def _record(self, score: Score, expected: object, **shown: object) -> None:
        """Log a score as the events that openai/evals has."""
        if reason := self._why_unanswered():
            worst = score.scale.low if score.scale.higher_is_better else score.scale.high
            score = Score(score.name, worst, score.scale, reason, metrics=score.metrics)
        shown |= {"reason": score.reason} if score.reason else {}
        shown |= {"answer": score.answer} if score.answer is not None else {}
        self._record_doubts(score.doubts, str(shown["sampled"]))
        metrics: dict[str, object] = dict(score.metrics)
        if score.name == "accuracy" and score.value in (0, 1):
            shown |= {"loose": True} if score.loose and score.correct else {}
            record_match(score.correct, expected=expected, picked=score.picked, **shown)
        else:
            record_event("judged", {"expected": expected, "picked": score.picked, **shown})
            metrics |= (
                {"unscored": score.name} if score.value is None else {score.name: score.value}
            )
        if metrics:
            record_metrics(**metrics)

    def _record_doubts(self, doubts: Iterable[Doubt], reply: str | None = None) -> None:
        for doubt in doubts:
            example = excerpt_of_end(reply or "", _EXAMPLE_LENGTH)
            record_event(DOUBT, {**doubt._asdict(), "example": example})

    # Add up

    def aggregate(self, recorder: RecorderBase) -> JsonObject:
        tally = recorder.tally
        metrics: JsonObject = dict(tally.means())
        if self.reports_bootstrap_std and "accuracy" in metrics:
            samples = by_sample(tally.outcomes, "accuracy")
            metrics["bootstrap_std"] = half_sample_std(
                [sample_mean(s, "accuracy") for s in samples]
            )
        return metrics | self.checker.summary(recorder) if any(tally.scored()) else metrics

    def run(self, recorder: RecorderBase) -> JsonObject:
        samples = self._all_samples()
        # Another `eval_sample` may read samples of another shape.
        if self._inherits("eval_sample"):
            self._validate(samples)
        if self.reports_bootstrap_std:
            self._run.chores.append(lambda: half_sample_std([0, 1]))  # It imports NumPy.
        self.eval_all_samples(recorder, samples)
        return self.aggregate(recorder)
