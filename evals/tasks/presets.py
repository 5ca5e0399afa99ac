"""The templates that ask once and grade by a rule."""

from collections.abc import Sequence

from evals.checks import base
from evals.checks.code import PassesTests
from evals.checks.equals import Equals
from evals.checks.fuzzy_match import Fuzzy
from evals.checks.includes import Contains
from evals.checks.json_match import SameJson
from evals.checks.json_validator import ValidJson
from evals.checks.match import StartsWith
from evals.checks.math import SameMath
from evals.checks.numeric import NearNumber
from evals.checks.reading.markdown import unwrapped_json
from evals.checks.reading.tool_calls import read_calls
from evals.checks.replies import Answered
from evals.checks.tool_call import SameCalls
from evals.checks.translate import Bleu
from evals.core import (
    Chat,
    Doubt,
    Graded,
    InputError,
    JsonObject,
    Message,
    Prompt,
    Reply,
    Trajectory,
    closest,
)
from evals.core.settings import setting
from evals.data.samples import Row, written
from evals.engine.loop import NewRng
from evals.prompt.base import as_chat
from evals.sandbox import Sandbox
from evals.tasks.args import SandboxArgs, TaskArgs
from evals.tasks.episode import Turn
from evals.tasks.prompting import input_of
from evals.tasks.task import Case, Task
from evals.util import jsonio


class MatchTask(Task):
    """The reply starts with an ideal."""

    Check = StartsWith
    request_defaults = {"temperature": 0.0}
    reports_bootstrap_std = True


class IncludesTask(Task):
    """An ideal occurs in the reply."""

    Check = Contains
    reports_bootstrap_std = True


class FuzzyMatchTask(Task):
    """Once normalised, the reply contains an ideal or an ideal contains the reply."""

    Check = Fuzzy
    request_defaults = {"temperature": 0.0, "max_tokens": 100}


class ExactTask(Task):
    """The reply is an ideal, but for white space round it and the forms of its characters."""

    Check = Equals
    request_defaults = {"temperature": 0.0}
    reports_bootstrap_std = True


class NumericTask(Task):
    """The number that the reply gives is within a tolerance of an ideal."""

    Check = NearNumber
    request_defaults = {"temperature": 0.0}
    reports_bootstrap_std = True


class MathTask(Task):
    """The expression that the reply gives equals an ideal."""

    Check = SameMath
    request_defaults = {"temperature": 0.0}
    reports_bootstrap_std = True


class JsonMatchTask(Task):
    """The reply parses to the same JSON value as an ideal."""

    Check = SameJson
    request_defaults = {"temperature": 0.0, "max_tokens": 512}


class JsonValidatorTask(Task):
    """The reply parses as JSON, and meets the schema if there is one."""

    Check = ValidJson
    request_defaults = {"temperature": 0.0}
    reports_bootstrap_std = True
    from_files = (*Task.from_files, "schema")


class RepliesTask(Task):
    """Asks questions that have no right answer, and keeps the replies."""

    Check = Answered


class TranslateTask(Task):
    """The reply's sentence BLEU against the ideals is over 30."""

    Check = Bleu
    request_defaults = {"max_tokens": 500}


class MatchWithSolversArgs(TaskArgs):
    """The task's description, and which rows are run."""

    task_description: str = setting("", "Text or a file; goes first, as a system message.")
    shuffle: bool = setting(True, "Shuffle the rows by the seed.")
    n_samples: int | None = setting(None, "Keep this many rows, after shuffling.", ge=1)


class MatchWithSolversTask(Task):
    """A solver's output starts with the first ideal, as it is or capitalised."""

    Args = MatchWithSolversArgs
    Check = StartsWith
    from_files = (*Task.from_files, "task_description")
    reports_bootstrap_std = True

    def load_samples(self) -> Sequence[Row]:
        import numpy as np

        rows = super().load_samples()
        order = list(range(len(rows)))
        if self.args.shuffle:
            np.random.RandomState(self.setup.seed).shuffle(order)
        return [rows[index] for index in order[: self.args.n_samples]]

    def question(self, sample: Row, name: str = "input") -> Chat:
        chat = as_chat(super().question(sample, name), self.args.text_role)
        description = self.args.task_description
        return [Message.of("system", description), *chat] if description else chat

    async def grade(self, case: Case, played: list[Trajectory]) -> Graded:
        ideal = self.check.ideals(case.row)[0]
        either = case._replace(row={"ideal": [ideal, ideal.capitalize()]})
        score, shown, _ = await super().grade(either, played)
        return Graded(score, shown | {"expected": self.check.expected(case.row)})


class ToolCallTask(Task):
    """The model makes just the ideal calls, in any order. `"ideal": []` asks for none."""

    Check = SameCalls
    check: SameCalls
    request_defaults = {"temperature": 0.0}
    reports_bootstrap_std = True
    graded_fields = ("tools", "ideal")

    def validate_sample(self, sample: Row) -> None:
        self.prompt(sample)
        offered = [tool["name"] for tool in self.check.tools(sample)]
        for name in {call["name"] for call in self.check.expected(sample)} - set(offered):
            raise InputError(
                f"the ideal calls {name}, which is not in 'tools'.{closest(name, offered)}"
            )

    def example(self, row: Row) -> Chat:
        asked = {"role": "user", "content": as_chat(self.question(row), "user")[-1]["content"]}
        prefix, calls = jsonio.digest(row, 8), []
        for number, call in enumerate(self.check.expected(row)):
            function = {"name": call["name"], "arguments": written(call["arguments"])}
            calls.append({"id": f"{prefix}{number}", "type": "function", "function": function})
        made = [{"role": "assistant", "content": None, "tool_calls": calls}] if calls else []
        results = [{"role": "tool", "tool_call_id": call["id"], "content": "ok"} for call in calls]
        closing = "Done." if calls else "That needs no tool."
        return [asked, *made, *results, {"role": "assistant", "content": closing}]

    def pose(self, sample: Row, new_rng: NewRng) -> Case:
        params = {"tools": self.check.offered_tools(sample), **self.params}
        return Case(sample, [Turn(self.prompt(sample), params)])

    async def grade(self, case: Case, played: list[Trajectory]) -> Graded:
        text, made = played[-1].text, played[-1].reply.tool_calls
        calls, doubts = (made, ()) if made else await self._calls_in(text)
        score = await self.check.run(case.row, Trajectory(Reply([text], tool_calls=calls)))
        score.doubts = (*doubts, *score.doubts)
        shown = self.shown(case.row, score, written(score.picked or made) if made else text)
        return Graded(score, shown | {"expected": written(shown["expected"])})

    async def _calls_in(self, text: str) -> tuple[list[JsonObject] | None, tuple[Doubt, ...]]:
        """A text is taken for calls if it is recorded, or if `extract` or `unwrap` says so."""
        text = unwrapped_json(text) if self.args.unwrap else text
        found, doubts = await self.extracted(text)
        if self.args.extract is not None and found is not None:
            calls = read_calls(found or [])
            return [{}] if calls is None else calls, doubts
        return read_calls(text) if self._run.reply_field or self.args.unwrap else None, doubts


_REQUEST = "Complete this Python function. Reply with the whole of it in one code block."


class CodeTask(Task):
    """The function that the reply writes passes the row's tests."""

    Args = SandboxArgs
    Check = PassesTests
    request_defaults = {"temperature": 0.0}
    graded_fields = ("test", "entry_point")

    def make_check(self, given: JsonObject) -> base.Check:
        model = self._run.options.models.get("model")
        self._continues = bool(model and model.api == "completions")
        options = self._run.options
        is_drawn = model and model.params.get("temperature")
        if options.repeats > 1 and model and not (is_drawn or model.class_ or model.is_application):
            self._run.warn(
                "At temperature 0 the repeats are much alike, so pass@k is too low. "
                "Add model.params.temperature=0.8."
            )
        return super().make_check(given | {"run_program": Sandbox(self.args.sandbox, self._run)})

    def wanted_fields(self) -> list[str]:
        return ["prompt", *(name for name in super().wanted_fields() if name != "input")]

    def gist(self, sample: Row) -> tuple[object, object] | None:
        return sample.get("prompt") or sample.get("input"), [sample.get("test")]

    def question(self, sample: Row, name: str = "input") -> Prompt:
        if self.args.prompt_template or ("prompt" not in sample and name in sample):
            return super().question(sample, name)
        if not isinstance(prompt := input_of(sample, "prompt"), str):
            raise InputError("'prompt' must be the start of a program, as text.")
        return prompt if self._continues else f"{_REQUEST}\n\n```python\n{prompt.strip()}\n```"
