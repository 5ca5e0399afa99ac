"""The solvers that openai/evals has for each provider, as a model asked directly."""

from collections.abc import Sequence
from typing import ClassVar

from evals.api import CompletionFn, ModelSource
from evals.checks.reading.choice import opening_option
from evals.completion_fns.openai import OpenAIChatCompletionFn
from evals.core import InputError, JsonObject, Params
from evals.engine.scope import current_scope, entering
from evals.solvers.adapters import DirectSolver
from evals.solvers.solver import PostProcessors, SolverResult
from evals.task_state import Message, TaskState
from evals.util import redaction


def _from_preset(registry: ModelSource | None, name: str, params: Params | None) -> CompletionFn:
    if registry is None:
        raise InputError(f"A solver for {name} needs the argument registry.")
    scope = current_scope()
    merged = redaction.conceal_params(params or {}) | scope.inherited.get("params", {})
    with entering(scope._replace(inherited={**scope.inherited, "params": merged})):
        return registry.make_completion_fn(name)


class OpenAISolver(DirectSolver):
    """Asks a chat model, and can hold it to `valid_answers`."""

    def __init__(
        self,
        completion_fn_options: JsonObject,
        valid_answers: Sequence[str] | None = None,
        postprocessors: PostProcessors = (),
        registry: ModelSource | None = None,
    ) -> None:
        super().__init__(self._model(completion_fn_options, registry), postprocessors, registry)
        self.valid_answers = [str(answer) for answer in valid_answers or ()]

    def _model(self, options: JsonObject, registry: ModelSource | None) -> CompletionFn:
        return OpenAIChatCompletionFn(**options)

    def _solve(self, task_state: TaskState, **kwargs: object) -> SolverResult:
        if not self.valid_answers:
            return super()._solve(task_state, **kwargs)
        # Biasing tokens would need each model's tokenizer, so the model is told in words.
        demand = (
            f"Reply with exactly one of these and nothing else: {', '.join(self.valid_answers)}"
        )
        task_state.messages.append(Message("user", demand))
        result = super()._solve(task_state, **kwargs)
        answer = opening_option(result.output, self.valid_answers)
        return result if answer is None else SolverResult(answer, **result.metadata)


class TogetherSolver(OpenAISolver):
    """The same, at Together."""

    def _model(self, options: JsonObject, registry: ModelSource | None) -> CompletionFn:
        return _from_preset(registry, f"together/{options['model']}", options.get("extra_options"))


class _ByModelName(DirectSolver):
    """Asks a model behind a provider's preset."""

    _provider: ClassVar[str]

    def __init__(
        self,
        model_name: str,
        extra_options: JsonObject | None = None,
        postprocessors: PostProcessors = (),
        registry: ModelSource | None = None,
    ) -> None:
        model = _from_preset(registry, f"{self._provider}/{model_name}", extra_options)
        super().__init__(model, postprocessors, registry)


class AnthropicSolver(_ByModelName):
    """Asks a model at Anthropic."""

    _provider = "anthropic"


class GeminiSolver(_ByModelName):
    """Asks a Gemini model."""

    _provider = "gemini"
