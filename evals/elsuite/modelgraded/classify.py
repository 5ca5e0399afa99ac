from __future__ import annotations

import random
import string
from collections import Counter
from typing import Any, ClassVar, Literal

from pydantic import PositiveInt

from evals.checks.reading.verdict import MatchFn, instruction, read_verdict
from evals.core.errors import InputError
from evals.core.spec import EvalType, Rubric, setting
from evals.data.samples import required, written
from evals.elsuite.prompting import Messages
from evals.elsuite.template import Sample, Template, TemplateArgs
from evals.prompt.base import as_chat, as_text
from evals.prompt.placeholders import fill, placeholders
from evals.record import RecorderBase, record_event, record_metrics
from evals.store.tally import INVALID

_DEFAULTS = {"temperature": 0.0, "max_tokens": 1024}


class ClassifyArgs(TemplateArgs):
    modelgraded_spec: str | None = setting(None, "The rubric's name; `modelgraded=` sets it.")
    modelgraded_spec_args: dict[str, Any] = setting({}, "Values for the rubric's placeholders.")
    eval_type: EvalType | None = setting(None, "Append an instruction on how to answer.")
    match_fn: MatchFn = setting("starts_or_endswith", "Where in a line the choice may stand.")
    multicomp_n: PositiveInt | Literal["from_models"] = setting(
        1, "How many answers the judge sees."
    )
    metaeval: bool = setting(False, "Score the judge against each sample's `choice`.")
    sample_kwargs: dict[str, Any] = setting({}, "Request parameters for the model.")
    eval_kwargs: dict[str, Any] = setting({}, "Request parameters for the judge.")


class ModelBasedClassify(Template):
    """A judge reads the answer against a rubric, and picks one of its choices."""

    Args = ClassifyArgs
    request_defaults: ClassVar[dict[str, Any]] = _DEFAULTS
    uses_judge = True
    graded_fields = ()

    def __init__(self, completion_fns: Any, *args: Any, **kwargs: Any) -> None:
        super().__init__(completion_fns, *args, **kwargs)
        self.eval_completion_fn = self.completion_fns[-1]
        self.completion_fns = self.completion_fns[:-1] or self.completion_fns
        if not self.args.modelgraded_spec:
            raise InputError("This eval needs a rubric, such as modelgraded=fact.")
        self.mg: Rubric = self.registry.get_modelgraded_spec(self.args.modelgraded_spec)
        self._judge_params = dict(_DEFAULTS)
        self._choose_params("model", self._params, self.args.sample_kwargs)
        self._choose_params("judge", self._judge_params, self.args.eval_kwargs)
        self._answerers = self._choose_answerers()
        self._choices = _choices(self.mg, len(self._answerers))
        self._scores = _scores(self.mg, self._choices)
        if self._scores:
            bounds = min(self._scores.values()), max(self._scores.values())
            self.score_ranges = {"score": bounds, "score_of_valid": bounds}

    def _choose_answerers(self) -> list[Any]:
        models, count = self.completion_fns, self.args.multicomp_n
        if count == "from_models" and len(models) < 2:
            raise InputError("This eval compares several models' answers: add rivals=[MODEL,...].")
        if len(models) > 1 and count not in ("from_models", len(models)):
            raise InputError("rivals need eval.args.multicomp_n=from_models.")
        answerers = models if len(models) > 1 else models * count
        if len(answerers) > 1 and not self.mg.output_template:
            raise InputError(
                f"The rubric {self.mg.name} has no output_template for several answers."
            )
        return answerers

    def wanted_fields(self) -> list[str]:
        texts = [message["content"] for message in as_chat(self.mg.prompt, "user")]
        named = [name for text in texts for name in placeholders(text)]
        from_template = placeholders(self.args.prompt_template or "")
        return [*self.mg.input_outputs, *named, *from_template, *["choice"] * self.args.metaeval]

    def check(self, sample: Sample) -> None:
        for asked, answer in self.mg.input_outputs.items():
            if not self._has_answer(sample, answer):
                self.prompt(sample, asked)
            elif not (self._run.reply_field or self.args.metaeval):
                self._run.warn(
                    f"The judge grades the data's own '{answer}' field; the model is not asked for "
                    "it. Remove the field to grade the model, or say so with model=recorded."
                )
        try:
            self._judge_prompt(sample, dict.fromkeys(self.mg.input_outputs.values(), ""))
        except InputError as error:
            raise InputError(
                f"in the rubric {self.mg.name}, {error} Add it as a field, "
                "or as eval.args.modelgraded_spec_args.NAME=TEXT."
            ) from None
        if self.args.metaeval and (label := _label(sample)) not in self._choices:
            # Not refused, since an eval of the catalog has such labels.
            self._run.warn(
                f"The label {label!r} is none of the rubric's choices "
                f"({', '.join(self._choices)}), so the judge can never agree with it.",
                "unknown label",
            )

    def _has_answer(self, sample: Sample, field: str) -> bool:
        # `model=recorded` knows which column it means, and what a missing reply is.
        is_recorded = self._run.reply_field and len(self.mg.input_outputs) == 1
        return field in sample and not (is_recorded and self._is_askable(sample))

    def _is_askable(self, sample: Sample) -> bool:
        return bool(self.args.prompt_template) or all(n in sample for n in self.mg.input_outputs)

    def _given(self, answer: Any) -> Any:
        answer = getattr(answer, "text", answer)
        return self.extracted(answer) or "" if isinstance(answer, str) else answer

    def _answer(self, sample: Sample, name: str) -> str:
        prompt = self.prompt(sample, name)
        answers = [self.extracted(self.ask(prompt, fn)) or "" for fn in self._answerers]
        if len(answers) == 1:
            return answers[0]
        laid_out = ""
        for index, answer in enumerate(answers):
            letter = string.ascii_lowercase[index % 26]
            values = {"i": index + 1, "i_abc": letter, "i_ABC": letter.upper(), "n": len(answers)}
            laid_out += fill(self.mg.output_template or "", values | {"output": answer})
        return laid_out.strip()

    def _judge_prompt(self, sample: Sample, answers: dict[str, str]) -> Messages:
        fields = {name: getattr(value, "text", value) for name, value in sample.items()}
        for name in self.mg.input_outputs if self.args.prompt_template else ():
            fields[name] = self.question(sample, name)
        values = {**fields, **answers, **self.args.modelgraded_spec_args, "n": len(self._answerers)}
        chat = [
            {**m, "content": fill(m["content"], values)} for m in as_chat(self.mg.prompt, "user")
        ]
        if self.args.eval_type or self.mg.answer_instruction:
            eval_type = self.args.eval_type or self._reading
            chat[-1]["content"] += "\n\n" + instruction(eval_type, self._choices)
        return chat

    @property
    def _reading(self) -> EvalType:
        return self.mg.eval_type or self.args.eval_type or "cot_classify"

    def eval_sample(self, sample: Any, rng: random.Random) -> Any:
        answers = {
            answer: self._given(sample[answer])
            if self._has_answer(sample, answer)
            else self._answer(sample, asked)
            for asked, answer in self.mg.input_outputs.items()
        }
        prompt = self._judge_prompt(sample, answers)
        reply = self.eval_completion_fn(prompt, **self._judge_params).get_completions()[0]
        choice = read_verdict(reply, self._choices, self._reading, self.args.match_fn)
        metrics: dict[str, Any] = {"choice": choice or INVALID, "score": None}
        if self._scores:
            metrics["score"] = self._scores[choice] if choice else min(self._scores.values())
            if choice:
                metrics["score_of_valid"] = metrics["score"]
        if self.args.metaeval:
            label = _label(sample)
            metrics |= {"metascore": choice == label, "label": label}
        shown = {
            "sampled": "\n\n".join(map(as_text, answers.values())),
            "expected": sample.get("ideal"),
        }
        record_event("judged", shown)
        record_metrics(**metrics)
        return metrics["choice"]

    def aggregate(self, recorder: RecorderBase) -> dict[str, Any]:
        facts = [outcome.facts for outcome in recorder.tally.scored() if "choice" in outcome.facts]
        counts = Counter(fact["choice"] for fact in facts)
        metrics = super().aggregate(recorder)
        if self.args.metaeval and facts:
            metrics["cohen_kappa"] = cohen_kappa([(f.get("label"), f["choice"]) for f in facts])
        return metrics | {f"counts/{choice}": counts[choice] for choice in sorted(counts)}


def _label(sample: Sample) -> str:
    return written(required(sample, "choice")).strip()


def cohen_kappa(pairs: list[tuple[Any, Any]]) -> float | None:
    labels, choices = (Counter(side) for side in zip(*pairs, strict=True))
    agreed = sum(label == choice for label, choice in pairs) / len(pairs)
    by_chance = sum(labels[label] * choices[label] for label in labels) / len(pairs) ** 2
    return (agreed - by_chance) / (1 - by_chance) if by_chance < 1 else None


def _choices(rubric: Rubric, answers: int) -> list[str]:
    given = rubric.choice_strings
    generated = {
        "from_n": [str(number + 1) for number in range(answers)],
        "from_n_abc": list(string.ascii_lowercase[:answers]),
        "from_n_ABC": list(string.ascii_uppercase[:answers]),
    }
    choices = generated.get(given, list(given)) if isinstance(given, str) else given
    if len(choices) < 2:
        raise InputError(
            f"The rubric {rubric.name} leaves the judge no choice. "
            "If it compares answers, set eval.args.multicomp_n."
        )
    return choices


def _scores(rubric: Rubric, choices: list[str]) -> dict[str, float]:
    if rubric.choice_scores is None:
        return {}
    given: Any = (
        {c: c for c in choices} if rubric.choice_scores == "from_strings" else rubric.choice_scores
    )
    try:
        return {choice: float(given[choice]) for choice in choices}
    except (KeyError, ValueError) as error:
        raise InputError(f"The rubric {rubric.name} lacks a score for a choice: {error}") from None
