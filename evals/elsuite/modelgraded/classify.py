import random
import string
from collections.abc import Collection
from typing import Literal

from pydantic import PositiveInt

from evals.api import CompletionFn
from evals.checks.classify import JUDGE_DEFAULTS, Judged
from evals.core import Chat, InputError, JsonObject, Reply, reply_in
from evals.core.spec import Rubric, setting
from evals.data.fields import missing_field
from evals.data.recorded import is_one_text, recorded_reply
from evals.data.samples import Row, is_null, written
from evals.elsuite.template import Template, TemplateArgs
from evals.prompt.base import as_chat, as_text
from evals.prompt.placeholders import fill, placeholders
from evals.record import RecorderBase, record_event, record_metrics
from evals.store.tally import INVALID

#: The choice of a sample whose model ran into a limit.
_UNANSWERED = "__unanswered__"


class ClassifyArgs(TemplateArgs):
    """The rubric, and how the model and the judge are asked."""

    modelgraded_spec: str | None = setting(None, "The rubric's name; `modelgraded=` sets it.")
    multicomp_n: PositiveInt | Literal["from_models"] = setting(
        1, "How many answers the judge sees."
    )
    metaeval: bool = setting(False, "Score the judge against each sample's `choice`.")
    exact_labels: bool | None = setting(
        None,
        "Require a label that is a word to be spelled exactly like the rubric's choice. It "
        "defaults to true for evals from a registry.",
    )
    sample_kwargs: JsonObject = setting({}, "Request parameters for the model.")
    eval_kwargs: JsonObject = setting({}, "Request parameters for the judge.")


class ModelBasedClassify(Template):
    """A judge reads the answer against a rubric, and picks one of its choices."""

    Args = ClassifyArgs
    Check = Judged
    is_stateless = True
    checker: Judged
    request_defaults = JUDGE_DEFAULTS
    uses_judge = True

    def _make_check(self, **given: object) -> Judged:
        self.eval_completion_fn = self.completion_fns[-1]
        self.completion_fns = self.completion_fns[:-1] or self.completion_fns
        if not self.args.modelgraded_spec:
            raise InputError("This eval needs a rubric, such as modelgraded=fact.")
        self.mg: Rubric = self.registry.get_modelgraded_spec(self.args.modelgraded_spec)
        self._judge_params = dict(JUDGE_DEFAULTS)
        self._choose_params("model", self._params, self.args.sample_kwargs)
        self._choose_params("judge", self._judge_params, self.args.eval_kwargs)
        self._answerers = self._choose_answerers()
        given |= {"rubric": self.mg, "judge": self._ask_judge, "answers": len(self._answerers)}
        given |= {"fills_args": not self._is_data_verbatim}
        return Judged.model_validate(given | {"asks_again": not self._run.guards.preview})

    def aggregate(self, recorder: RecorderBase) -> JsonObject:
        """`score` is there even if no verdict was valid, so that nothing stands in for it."""
        has_score = self.checker.scales and any(recorder.tally.scored())
        return ({"score": None} if has_score else {}) | super().aggregate(recorder)

    def _ask_judge(self, prompt: Chat) -> Reply:
        return reply_in(self.eval_completion_fn(list(prompt), **self._judge_params))

    def _choose_answerers(self) -> list[CompletionFn]:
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

    def _answer_fields(self) -> Collection[str]:
        """In a metaeval the judge is under test, and the answers are part of the question."""
        return () if self.args.metaeval else self._columns_of(self.mg.input_outputs.values())

    def check(self, sample: Row) -> None:
        for asked, answer in self.mg.input_outputs.items():
            if not self._has_answer(sample, answer):
                self.prompt(sample, asked)
            elif not (self._run.reply_field or self.args.metaeval):
                self._review_given_answer(sample, answer)
        self.checker.validate_sample(self._as_asked(sample), self._run.warn)
        if not self.args.metaeval:
            return
        if (label := self._label(sample)) is None:
            where = getattr(sample, "where", "A sample")
            self._run.warn(
                f"{where} has a blank label, and other rows may too. Such rows are left out of "
                "metascore.",
                "blank label",
            )
        elif label not in self.checker.choices:
            # Not refused, since an eval of the catalog has such labels.
            cure = " Set eval.args.exact_labels=false to accept this spelling." * bool(
                self.checker.choice_named(label)
            )
            self._run.warn(
                f"The label {label!r} is none of the rubric's choices "
                f"({', '.join(self.checker.choices)}), so the judge can never agree with it.{cure}",
                "unknown label",
            )

    def _review_given_answer(self, sample: Row, field: str) -> None:
        # `model=recorded` has one column of replies, so it is no cure for a rubric with two.
        otherwise = (
            ". To compare two sets of replies in both orders, use versus=[A,B] or eval=versus."
            if len(self.mg.input_outputs) > 1
            else ", or use model=recorded and judge=MODEL to grade these saved replies."
        )
        model = self._run.options.models.get("model")
        # If the model gives another of the rubric's answers, it is compared with this one.
        is_asked = not all(answer in sample for answer in self.mg.input_outputs.values())
        if model and model.name != "dummy" and not (is_asked or self._is_data_verbatim):
            raise InputError(
                f"the row has its own '{field}', so {model.label} would never be asked, and every "
                f"model would get the same score. Rename that column to grade the model{otherwise}"
            )
        self._run.warn(
            f"The judge grades the data's own '{field}' field; the model is not asked for it. "
            f"Remove the field to grade the model{otherwise}"
        )

    def _label(self, sample: Row) -> str | None:
        if "choice" not in sample:
            raise InputError(missing_field(sample, "choice"))
        label = "" if is_null(sample["choice"]) else written(sample["choice"]).strip()
        # A registry's eval keeps the score that it has in openai/evals, where `yes` is not `Yes`.
        if (is_exact := self.args.exact_labels) is None:
            is_exact = self._is_from_a_registry
        if is_exact and len(label) > 1:
            return label
        return self.checker.choice_named(label) or label or None

    def _has_answer(self, sample: Row, field: str) -> bool:
        # `model=recorded` knows which column it means, and what a missing reply is.
        is_recorded = self._run.reply_field and len(self.mg.input_outputs) == 1
        return field in sample and not (is_recorded and self._is_askable(sample))

    def _is_askable(self, sample: Row) -> bool:
        return bool(self.args.prompt_template) or all(n in sample for n in self.mg.input_outputs)

    def _given(self, sample: Row, answer: object) -> object:
        answer = getattr(answer, "text", answer)
        if is_one_text(answer):
            return self._shown(sample, recorded_reply(answer).text)
        return written(answer) if isinstance(answer, dict) else answer

    def _shown(self, sample: Row, reply: str) -> str:
        """What the judge sees of a reply."""
        return self._graded_part(sample, reply) or ""

    def _answer(self, sample: Row, name: str) -> str:
        prompt = self.prompt(sample, name)
        answers = [self._shown(sample, self.ask(prompt, fn)) for fn in self._answerers]
        if len(answers) == 1:
            return answers[0]
        laid_out = ""
        for index, answer in enumerate(answers):
            letter = string.ascii_lowercase[index % 26]
            values = {"i": index + 1, "i_abc": letter, "i_ABC": letter.upper(), "n": len(answers)}
            laid_out += fill(self.mg.output_template or "", values | {"output": answer})
        return laid_out.strip()

    def _as_asked(self, sample: Row) -> Row:
        """The judge sees each question as the prompt template made it."""
        asked = self.mg.input_outputs if self.args.prompt_template else ()
        return {**sample, **{name: self.question(sample, name) for name in asked}}

    def _record_unanswered(self, sample: Row, reason: str) -> str:
        """No judge is paid to read an empty reply."""
        record_event("judged", {"sampled": "", "expected": sample.get("ideal"), "reason": reason})
        scores = {name: scale.low for name, scale in self.checker.scales.items()}
        record_metrics(choice=_UNANSWERED, **{"score": None} | scores)
        return _UNANSWERED

    def eval_sample(self, sample: Row, rng: random.Random) -> str:
        answers = {
            answer: self._given(sample, sample[answer])
            if self._has_answer(sample, answer)
            else self._answer(sample, asked)
            for asked, answer in self.mg.input_outputs.items()
        }
        texts = list(map(as_text, answers.values()))
        if reason := self._why_unanswered():
            return self._record_unanswered(sample, reason)
        score = self.checker({**self._as_asked(sample), **answers}, Reply(texts[:1] or [""]))
        choice = INVALID if score.picked is None else str(score.picked)
        metrics: dict[str, object] = {"choice": choice, "score": score.value}
        if score.value is not None:
            metrics["score_of_valid"] = score.value
        elif self.checker.scales and self._is_from_a_registry:
            metrics["score"] = score.scale.low  # As in openai/evals, so that scores compare.
        if self.args.metaeval and (label := self._label(sample)) is not None:
            metrics |= {"metascore": score.picked == label, "label": label}
        self._record_doubts(score.doubts)
        shown = {"sampled": "\n\n".join(texts), "expected": sample.get("ideal")}
        if all(self._has_answer(sample, answer) for answer in answers):
            # No call holds the question, which whoever reads the reply will need.
            shown["input"] = self._as_asked(sample).get(next(iter(self.mg.input_outputs), "input"))
        record_event("judged", shown)
        record_metrics(**metrics)
        return choice
