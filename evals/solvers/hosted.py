"""The solvers that openai/evals has for each provider, as a model asked directly."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any, ClassVar

from evals.completion_fns.openai import OpenAIChatCompletionFn
from evals.engine.context import setting
from evals.models.model import INHERITED
from evals.solvers.adapters import DirectSolver
from evals.solvers.solver import SolverResult
from evals.task_state import Message, TaskState


def _from_preset(registry: Any, name: str, params: dict[str, Any] | None) -> Any:
    inherited = INHERITED.get() or {}
    merged = (params or {}) | inherited.get("params", {})
    with setting(INHERITED, inherited | {"params": merged}):
        return registry.make_completion_fn(name)


class OpenAISolver(DirectSolver):
    def __init__(
        self,
        completion_fn_options: dict[str, Any],
        valid_answers: Sequence[str] | None = None,
        postprocessors: Sequence[Any] = (),
        registry: Any = None,
    ) -> None:
        super().__init__(self._model(completion_fn_options, registry), postprocessors, registry)
        self.valid_answers = [str(answer) for answer in valid_answers or ()]

    def _model(self, options: dict[str, Any], registry: Any) -> Any:
        return OpenAIChatCompletionFn(**options)

    def _solve(self, task_state: TaskState, **kwargs: Any) -> SolverResult:
        if not self.valid_answers:
            return super()._solve(task_state, **kwargs)
        # Biasing tokens would need each model's tokenizer, so the model is told in words.
        demand = (
            f"Reply with exactly one of these and nothing else: {', '.join(self.valid_answers)}"
        )
        task_state.messages.append(Message("user", demand))
        result = super()._solve(task_state, **kwargs)
        for answer in sorted(self.valid_answers, key=len, reverse=True):
            if re.match(rf"\W*{re.escape(answer)}(?!\w)", result.output):
                return SolverResult(answer, **result.metadata)
        return result


class TogetherSolver(OpenAISolver):
    def _model(self, options: dict[str, Any], registry: Any) -> Any:
        return _from_preset(registry, f"together/{options['model']}", options.get("extra_options"))


class _ByModelName(DirectSolver):
    _provider: ClassVar[str]

    def __init__(
        self,
        model_name: str,
        extra_options: dict[str, Any] | None = None,
        postprocessors: Sequence[Any] = (),
        registry: Any = None,
    ) -> None:
        model = _from_preset(registry, f"{self._provider}/{model_name}", extra_options)
        super().__init__(model, postprocessors, registry)


class AnthropicSolver(_ByModelName):
    _provider = "anthropic"


class GeminiSolver(_ByModelName):
    _provider = "gemini"
