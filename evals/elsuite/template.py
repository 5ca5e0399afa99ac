"""What the templates share: check the samples, ask the model, grade the reply, add up."""

from __future__ import annotations

import random
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

from pydantic import field_validator

from evals.core.errors import InputError, excerpt
from evals.core.spec import DEFAULT_SEED, CommonArgs, setting, validated
from evals.data.samples import required, written
from evals.elsuite.prompting import FewShot, Messages, input_of, with_system_prompt
from evals.engine.context import RunContext, current_run
from evals.engine.loop import chosen_indices
from evals.eval import Eval
from evals.metrics import half_sample_std
from evals.prompt.base import as_chat
from evals.prompt.placeholders import fill, placeholders
from evals.record import RecorderBase, record_match, record_metrics
from evals.store.tally import by_sample, sample_mean

Sample = dict[str, Any]


class TemplateArgs(CommonArgs):
    #: Args that take text or a file. The saved config holds the text.
    from_files: ClassVar[tuple[str, ...]] = ("system_prompt", "prompt_template")

    samples_jsonl: str | None = setting(None, "The data: a file, a folder or a URL.")
    system_prompt: str | None = setting(None, "Text or a file; replaces the system message.")
    prompt_template: str | None = setting(
        None, "Text or a file; the user's message, with `{field}`s."
    )
    num_few_shot: int = setting(0, "How many examples go before the question.", ge=0)
    few_shot_jsonl: str | None = setting(None, "The pool of examples.")
    max_tokens: int | None = setting(
        None, "A limit on the reply, in place of the template's.", ge=1
    )
    extract: str | None = setting(None, "A pattern; its last match (group 1, if any) is graded.")

    @field_validator("extract")
    @classmethod
    def _compiles(cls, pattern: str | None) -> str | None:
        try:
            re.compile(pattern or "")
        except re.error as error:
            raise ValueError(f"not a regular expression: {error}") from error
        return pattern


@dataclass
class Grade:
    correct: bool
    picked: Any = None
    #: Correct, but wrong under `strict`.
    loose: bool = False
    metrics: dict[str, float] = field(default_factory=dict)


class Template(Eval):
    Args: ClassVar[type[TemplateArgs]] = TemplateArgs
    request_defaults: ClassVar[dict[str, Any]] = {}
    reports_bootstrap_std: ClassVar[bool] = False
    minds_white_space: ClassVar[bool] = False
    #: The fields that a sample needs besides its input.
    graded_fields: ClassVar[tuple[str, ...]] = ("ideal",)
    #: The bounds of each score that does not lie between 0 and 1.
    score_ranges: dict[str, tuple[float, float]]

    def __init__(
        self,
        completion_fns: Sequence[Any],
        samples_jsonl: str | None = None,
        *,
        eval_registry_path: Path | None = None,
        seed: int = DEFAULT_SEED,
        name: str = "no_name_eval.default",
        registry: Any = None,
        **args: Any,
    ) -> None:
        data = samples_jsonl and str(samples_jsonl)
        super().__init__(completion_fns, eval_registry_path, seed, name, registry, data)
        self._run = current_run() or RunContext()
        # The run holds these for every eval, and a subclass need not pass them on.
        common = self._run.args.model_dump() if current_run() else {}
        self.args: Any = validated(self.Args, common | args | {"samples_jsonl": data}, "eval.args")
        self.score_ranges = {}
        self._params = dict(self.request_defaults)
        if self.args.max_tokens:
            self._choose_params("model", self._params, {"max_tokens": self.args.max_tokens})
        self._few_shot = None
        if count := self.args.num_few_shot:
            pool = self.args.few_shot_jsonl and self._data_name(self.args.few_shot_jsonl)
            self._few_shot = FewShot(pool, count, self.args.fields, self.example, self.identity)
        if len(self.completion_fns) > 1 and not self.uses_judge and self.is_stock():
            raise InputError(f"{type(self).__name__} takes one model. Compare several with -m.")

    def __getattr__(self, name: str) -> Any:
        """Subclasses written for openai/evals read args as attributes: `self.max_tokens`."""
        if name in self.Args.model_fields and "args" in vars(self):
            value = getattr(self.args, name)
            return self._params.get(name) if name == "max_tokens" else value
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    @classmethod
    def is_stock(cls) -> bool:
        """True unless a subclass took over the loop, which may then need results and events."""
        methods = cls.run, cls.eval_sample, cls.get_samples, cls.aggregate
        return all(method.__module__.startswith("evals.") for method in methods)

    def _choose_params(self, role: str, params: dict[str, Any], chosen: dict[str, Any]) -> None:
        params |= chosen
        self._run.chosen_params.setdefault(role, set()).update(chosen)

    # Before anything is sent

    def wanted_fields(self) -> list[str]:
        template = self.args.prompt_template
        reads = placeholders(template) if template else ["input"]
        return [*reads, *self.graded_fields]

    def load_samples(self) -> Any:
        """A sequence that reads each sample when it is needed."""
        return self._open_samples(self.args, self.wanted_fields())

    def get_samples(self) -> list[Any]:
        return list(self.load_samples())

    def check(self, sample: Sample) -> None:
        """Raise InputError if the sample cannot be asked or graded."""
        self.prompt(sample)
        if "ideal" in self.graded_fields:
            self._check_ideals(sample)

    def _check_ideals(self, sample: Sample) -> None:
        ideals, where = self.ideals(sample), getattr(sample, "where", "A sample")
        minds_spaces = self.minds_white_space and not getattr(self.args, "strict", False)
        if not all(map(str.strip, ideals)):
            if getattr(sample, "location", "").lower().endswith(".xlsx"):
                raise InputError(
                    "the ideal is empty. If the cell looks filled, it is merged with another, or "
                    "holds a formula whose result was never saved."
                )
            self._run.warn(
                f"{where} has an empty ideal, as may others. "
                "Under Match and Includes, that passes any reply.",
                "empty ideal",
            )
        elif minds_spaces and any(ideal != ideal.strip() for ideal in ideals):
            self._run.warn(
                f"{where} has white space round its ideal, as may others. A reply must have "
                "it too, unless eval.args.strict=true.",
                "spaced ideal",
            )

    def _check_all(self, samples: Any) -> None:
        check_for_model = getattr(self.completion_fn, "check_sample", None)
        shard, shards = self._run.shard
        for index in sorted(chosen_indices(len(samples), self._run.max_samples)[shard::shards]):
            sample = samples[index]
            with located(samples, sample, index):
                if not isinstance(sample, dict):
                    raise InputError(
                        f"a sample is a JSON object, not {excerpt(written(sample), 40)}"
                    )
                self.check(sample)
                if check_for_model:
                    check_for_model(sample)

    # Ask

    def question(self, sample: Sample, name: str = "input") -> str | Messages:
        """The sample's own part of the prompt."""
        if not (template := self.args.prompt_template):
            return input_of(sample, name)
        chat = input_of(sample, name) if isinstance(sample.get(name), list) else []
        assert isinstance(chat, list)
        content = chat[-1]["content"] if chat else None
        parts = content if isinstance(content, list) else [{"type": "text", "text": content or ""}]
        values = {k: v if isinstance(v, list) else written(v) for k, v in sample.items()}
        if chat:
            values[name] = "\n".join(part["text"] for part in parts if part.get("type") == "text")
        text = fill(template, values)
        images = [part for part in parts if part.get("type") != "text"]
        filled = [{"type": "text", "text": text}, *images] if images else text
        return [*chat[:-1], {"role": "user", "content": filled}]

    def prompt(self, sample: Sample, name: str = "input") -> str | Messages:
        return self.framed(self.question(sample, name), sample)

    def framed(self, question: str | Messages, sample: Sample) -> str | Messages:
        """The question, with the system prompt and the examples."""
        if self.args.system_prompt is None and not self._few_shot:
            return question
        chat = as_chat(question, self.args.text_role)
        if self.args.system_prompt is not None:
            chat = with_system_prompt(chat, self.args.system_prompt)
        return self._few_shot.add_to(chat, sample, self._run) if self._few_shot else chat

    def example(self, row: Sample) -> Messages:
        """A plain row of the few-shot pool, as a question and its answer."""
        asked = as_chat(self.question(row), "user")[-1]["content"]
        answer = self.ideals(row)[0]
        return [{"role": "user", "content": asked}, {"role": "assistant", "content": answer}]

    def identity(self, sample: Sample) -> Any:
        """Equal for two rows that ask the same thing, so that neither is the other's example."""
        return as_chat(self.question(sample), "user")[-1]["content"]

    def ask(self, prompt: str | Messages, fn: Any = None) -> str:
        return str((fn or self.completion_fn)(prompt, **self._params).get_completions()[0])

    # Grade

    def ideals(self, sample: Sample) -> list[str]:
        ideal = required(sample, "ideal")
        ideals = ideal if isinstance(ideal, list) else [ideal]
        if not ideals or not all(isinstance(each, str | int | float) for each in ideals):
            raise InputError(
                f"'ideal' must be text or a list of texts, not {excerpt(written(ideal))}"
            )
        return [written(each) for each in ideals]

    def extracted(self, reply: str) -> str | None:
        if self.args.extract is None:
            return reply
        # A pattern such as `(.*)$` also matches the nothing at the end.
        matches = [m for m in re.finditer(self.args.extract, reply) if m[0] or any(m.groups())]
        if not matches:
            return None
        return next((group for group in matches[-1].groups() if group is not None), matches[-1][0])

    def grade(self, sample: Sample, answer: str) -> Grade:
        raise NotImplementedError

    def record_grade(self, sample: Sample, reply: str) -> None:
        answer = self.extracted(reply)
        grade = self.grade(sample, answer or "")
        details: dict[str, Any] = {"sampled": reply}
        if self.args.extract is not None:
            details["extracted"] = answer
        correct = grade.correct and answer is not None
        if grade.loose and correct:
            details["loose"] = True
        record_match(correct, expected=self.expected(sample), picked=grade.picked, **details)
        if grade.metrics:
            record_metrics(**grade.metrics)

    def expected(self, sample: Sample) -> Any:
        return self.ideals(sample) if "ideal" in self.graded_fields else None

    def eval_sample(self, sample: Any, rng: random.Random) -> Any:
        self.record_grade(sample, self.ask(self.prompt(sample)))

    # Add up

    def aggregate(self, recorder: RecorderBase) -> dict[str, Any]:
        tally = recorder.tally
        metrics: dict[str, Any] = dict(tally.means())
        if self.reports_bootstrap_std and "accuracy" in metrics:
            scores = [
                sample_mean(each, "accuracy") for each in by_sample(tally.outcomes, "accuracy")
            ]
            metrics["bootstrap_std"] = half_sample_std(scores)
        if metrics and not getattr(self.args, "strict", True):
            metrics["loose_passes"] = tally.count("loose")
        return metrics

    def run(self, recorder: RecorderBase) -> dict[str, Any]:
        own_samples = type(self).get_samples is not Template.get_samples
        samples = self.get_samples() if own_samples else self.load_samples()
        if type(self).eval_sample.__module__.startswith("evals."):
            self._check_all(samples)
        self.eval_all_samples(recorder, samples)
        return self.aggregate(recorder)


@contextmanager
def located(samples: Any, sample: Any, index: int) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        where = (
            samples.where(index) if hasattr(samples, "where") else getattr(sample, "where", None)
        )
        raise InputError(f"{where or f'Sample {index}'}: {error}") from None
