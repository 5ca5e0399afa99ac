from evals.checks import base
from evals.checks.code import PassesTests
from evals.core import InputError, Prompt
from evals.core.spec import setting
from evals.data.samples import Row
from evals.elsuite.template import Template, TemplateArgs
from evals.sandbox import Sandbox
from evals.tasks.prompting import input_of

_REQUEST = "Complete this Python function. Reply with the whole of it in one code block."


class SandboxArgs(TemplateArgs):
    """Where a model's code runs. Only the config can say, and never a row of data."""

    sandbox: str | None = setting(
        None, "`bubblewrap` (the default), a command that starts a container, or `none`."
    )


class Code(Template):
    """The function that the reply writes passes the row's tests."""

    Args = SandboxArgs
    Check = PassesTests
    request_defaults = {"temperature": 0.0}
    graded_fields = ("test", "entry_point")

    def _make_check(self, **given: object) -> base.Check:
        model = self._run.options.models.get("model")
        self._continues = bool(model and model.api == "completions")
        options = self._run.options
        is_drawn = model and model.params.get("temperature")
        if options.repeats > 1 and model and not (is_drawn or model.class_ or model.is_application):
            self._run.warn(
                "At temperature 0 the repeats are much alike, so pass@k is too low. "
                "Add model.params.temperature=0.8."
            )
        return super()._make_check(**given, run_program=Sandbox(self.args.sandbox, self._run))

    def wanted_fields(self) -> list[str]:
        return ["prompt", *(name for name in super().wanted_fields() if name != "input")]

    def _gist(self, sample: Row) -> tuple[object, object] | None:
        return sample.get("prompt") or sample.get("input"), [sample.get("test")]

    def question(self, sample: Row, name: str = "input") -> Prompt:
        if self.args.prompt_template or ("prompt" not in sample and name in sample):
            return super().question(sample, name)
        if not isinstance(prompt := input_of(sample, "prompt"), str):
            raise InputError("'prompt' must be the start of a program, as text.")
        return prompt if self._continues else f"{_REQUEST}\n\n```python\n{prompt.strip()}\n```"
