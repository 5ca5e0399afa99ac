"""`eval=classify`: a judge grades by a rubric, as in openai/evals."""

import string
from collections.abc import Collection
from typing import Literal

from pydantic import PositiveInt

from evals.agents.base import Agent
from evals.checks.classify import JUDGE_DEFAULTS, Judged
from evals.core import (
    Doubt,
    Graded,
    InputError,
    JsonObject,
    Score,
    Trajectory,
)
from evals.core.settings import setting
from evals.core.spec import Rubric
from evals.data.fields import missing_field
from evals.data.recorded import is_one_text, recorded_reply
from evals.data.samples import Row, is_null, written
from evals.engine.loop import NewRng
from evals.prompt.base import as_chat, as_text
from evals.prompt.judging import with_tool_use
from evals.prompt.placeholders import fill, placeholders
from evals.store.log import EventLog
from evals.store.tally import INVALID
from evals.tasks.args import TaskArgs
from evals.tasks.episode import Turn
from evals.tasks.task import Case, Task

#: The choice of a sample whose model ran into a limit.
_UNANSWERED = "__unanswered__"


class ClassifyArgs(TaskArgs):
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


class ClassifyTask(Task):
    """A judge reads the answer against a rubric, and picks one of its choices."""

    Args = ClassifyArgs
    Check = Judged
    check: Judged
    request_defaults = JUDGE_DEFAULTS
    uses_judge = True

    def make_check(self, given: JsonObject) -> Judged:
        if not (self.args.modelgraded_spec and self.setup.rubrics):
            raise InputError("This eval needs a rubric, such as modelgraded=fact.")
        self.rubric: Rubric = self.setup.rubrics(self.args.modelgraded_spec)
        self._choose_params("model", self.params, self.args.sample_kwargs)
        self._choose_params("judge", self._judge_params, self.args.eval_kwargs)
        self._answerers = self._choose_answerers()
        given |= {"rubric": self.rubric, "judge": self.ask_judge, "answers": len(self._answerers)}
        given |= {"fills_args": not self.is_verbatim}
        return Judged.model_validate(given | {"asks_again": not self._run.guards.preview})

    def aggregate(self, log: EventLog) -> JsonObject:
        """`score` is there even if no verdict was valid, so that nothing stands in for it."""
        has_score = self.check.scales and any(log.tally.scored())
        return ({"score": None} if has_score else {}) | super().aggregate(log)

    def _choose_answerers(self) -> list[Agent]:
        models, count = self.agents, self.args.multicomp_n
        if count == "from_models" and len(models) < 2:
            raise InputError("This eval compares several models' answers: add rivals=[MODEL,...].")
        if len(models) > 1 and count not in ("from_models", len(models)):
            raise InputError("rivals need eval.args.multicomp_n=from_models.")
        answerers = models if len(models) > 1 else models * count
        if len(answerers) > 1 and not self.rubric.output_template:
            raise InputError(
                f"The rubric {self.rubric.name} has no output_template for several answers."
            )
        return answerers

    def wanted_fields(self) -> list[str]:
        texts = [message["content"] for message in as_chat(self.rubric.prompt, "user")]
        named = [name for text in texts for name in placeholders(text)]
        from_template = placeholders(self.args.prompt_template or "")
        return [
            *self.rubric.input_outputs,
            *named,
            *from_template,
            *(["choice"] if self.args.metaeval else []),
        ]

    def answer_fields(self) -> Collection[str]:
        """In a metaeval the judge is under test, and the answers are part of the question."""
        return () if self.args.metaeval else self.columns_of(self.rubric.input_outputs.values())

    def validate_sample(self, sample: Row) -> None:
        for asked, answer in self.rubric.input_outputs.items():
            if not self._has_answer(sample, answer):
                self.prompt(sample, asked)
            elif not (self._run.reply_field or self.args.metaeval):
                self._review_given_answer(sample, answer)
        self.check.validate_sample(self._as_asked(sample), self._run.warn)
        if not self.args.metaeval:
            return
        if (label := self._label(sample)) is None:
            where = getattr(sample, "where", "A sample")
            self._run.warn(
                f"{where} has a blank label, and other rows may too. Such rows are left out of "
                "metascore.",
                "blank label",
            )
        elif label not in self.check.choices:
            # Not refused, since an eval of the catalog has such labels.
            cure = " Set eval.args.exact_labels=false to accept this spelling."
            cure = cure if self.check.choice_named(label) else ""
            self._run.warn(
                f"The label {label!r} is none of the rubric's choices "
                f"({', '.join(self.check.choices)}), so the judge can never agree with it.{cure}",
                "unknown label",
            )

    def _review_given_answer(self, sample: Row, field: str) -> None:
        # `model=recorded` has one column of replies, so it is no cure for a rubric with two.
        otherwise = (
            ". To compare two sets of replies in both orders, use versus=[A,B] or eval=versus."
            if len(self.rubric.input_outputs) > 1
            else ", or use model=recorded and judge=MODEL to grade these saved replies."
        )
        model = self._run.options.models.get("model")
        # If the model gives another of the rubric's answers, it is compared with this one.
        is_asked = not all(answer in sample for answer in self.rubric.input_outputs.values())
        if model and model.name != "dummy" and not (is_asked or self.is_verbatim):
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
            is_exact = self.setup.is_from_a_registry
        if is_exact and len(label) > 1:
            return label
        return self.check.choice_named(label) or label or None

    def _has_answer(self, sample: Row, field: str) -> bool:
        # `model=recorded` knows which column it means, and what a missing reply is.
        is_recorded = self._run.reply_field and len(self.rubric.input_outputs) == 1
        return field in sample and not (is_recorded and self._is_askable(sample))

    def _is_askable(self, sample: Row) -> bool:
        return bool(self.args.prompt_template) or all(
            n in sample for n in self.rubric.input_outputs
        )

    def _as_asked(self, sample: Row) -> Row:
        """The judge sees each question as the prompt template made it."""
        asked = self.rubric.input_outputs if self.args.prompt_template else ()
        return {**sample, **{name: self.question(sample, name) for name in asked}}

    def pose(self, sample: Row, new_rng: NewRng) -> Case:
        pairs = self.rubric.input_outputs.items()
        prompts = [self.prompt(sample, q) for q, a in pairs if not self._has_answer(sample, a)]
        return Case(
            sample, [Turn(p, self.params, each) for p in prompts for each in self._answerers]
        )

    async def unanswered(self, case: Case, played: list[Trajectory], reason: str) -> Graded:
        """No judge is paid to read an empty reply."""
        lows = {name: scale.low for name, scale in self.check.scales.items()}
        score = Score("score", lows.pop("score", None), reason=reason, metrics=lows)
        shown = {"sampled": "", "expected": case.row.get("ideal")}
        return Graded(score, shown, {"choice": _UNANSWERED})

    async def grade(self, case: Case, played: list[Trajectory]) -> Graded:
        sample, doubts, unused = case.row, list[Doubt](), iter(played)
        answers: JsonObject = {}
        texts: list[str] = []
        for name in self.rubric.input_outputs.values():
            if self._has_answer(sample, name):
                answers[name] = await self._given(sample, sample[name], doubts)
                texts.append(as_text(answers[name]))
            else:
                own = [await self._seen(sample, next(unused), doubts) for _ in self._answerers]
                answers[name] = self._laid_out([with_tool_use(each) for each in own])
                texts.append(self._laid_out([each.text for each in own]))
        first = as_text(next(iter(answers.values()), ""))
        verdict = await self.check.run({**self._as_asked(sample), **answers}, Trajectory.of(first))
        score = Score("score", verdict.value, verdict.scale, doubts=(*doubts, *verdict.doubts))
        facts = {"choice": INVALID if verdict.picked is None else str(verdict.picked)}
        if verdict.value is not None:
            score.metrics["score_of_valid"] = verdict.value
        elif self.check.scales and self.setup.is_from_a_registry:
            score.value = score.scale.low  # As in openai/evals, so that scores compare.
        if self.args.metaeval and (label := self._label(sample)) is not None:
            score.metrics["metascore"], facts["label"] = verdict.picked == label, label
        shown = {"sampled": "\n\n".join(texts), "expected": sample.get("ideal")}
        if not played:  # No call holds the question, which whoever reads the reply will need.
            asked = next(iter(self.rubric.input_outputs), "input")
            shown["input"] = self._as_asked(sample).get(asked)
        return Graded(score, shown, facts)

    async def _given(self, sample: Row, answer: object, doubts: list[Doubt]) -> object:
        answer = getattr(answer, "text", answer)
        if is_one_text(answer):
            return (await self._seen(sample, Trajectory(recorded_reply(answer)), doubts)).text
        return written(answer) if isinstance(answer, dict) else answer

    async def _seen(self, sample: Row, trajectory: Trajectory, doubts: list[Doubt]) -> Trajectory:
        """What the judge sees of an answer. `doubts` gets any about how that was found."""
        part, found = await self.graded_part(sample, trajectory.text)
        doubts += found
        return trajectory.with_text(part or "")

    def _laid_out(self, answers: list[str]) -> str:
        if len(answers) == 1:
            return answers[0]
        laid_out = ""
        for index, answer in enumerate(answers):
            letter = string.ascii_lowercase[index % 26]
            values = {"i": index + 1, "i_abc": letter, "i_ABC": letter.upper(), "n": len(answers)}
            laid_out += fill(self.rubric.output_template or "", values | {"output": answer})
        return laid_out.strip()
