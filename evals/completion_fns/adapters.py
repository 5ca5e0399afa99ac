"""A `Model` in the shape that an eval expects."""

from typing import Any, Self, cast

from evals.api import Completion, CompletionFn, CompletionResult
from evals.core.model_spec import ModelSpec
from evals.engine.run_state import RunState
from evals.engine.scope import blocking, current_scope
from evals.models.model import LanguageModel, Model
from evals.util import redaction


class ModelFn(CompletionFn):
    """A model as a completion function."""

    def __init__(self, model: Model) -> None:
        self._model = model

    def __call__(self, prompt: Any, **kwargs: object) -> CompletionResult:
        model = self._model
        reply = blocking(lambda: model.ask(prompt, kwargs), model.run, model.variant)
        return Completion(reply) if reply.original is None else cast(Completion, reply.original)

    def __deepcopy__(self, memo: object) -> Self:
        """A solver is copied for each sample, and the copies share the model and its limits."""
        return self


def only_asks_its_model(fn: object) -> bool:
    """False for a subclass that has a `__call__` of its own."""
    return type(fn).__call__ is ModelFn.__call__


class LanguageModelFn(ModelFn):
    """A model named by its id. Made by a class, it takes the settings given for that class."""

    def __init__(self, spec: ModelSpec, api_key: str | None = None) -> None:
        scope = current_scope()
        params = redaction.conceal_params(spec.params) | scope.inherited.get("params", {})
        self.spec = spec.model_copy(update={**scope.inherited, "params": params})
        self.model = spec.name
        super().__init__(LanguageModel(self.spec, scope.role, scope.run or RunState(), api_key))


class ClassFn(ModelFn):
    """Stands for an instance of `model.class`, which evals written for openai/evals look into."""

    def __init__(self, model: Model, instance: object) -> None:
        super().__init__(model)
        self._instance = instance

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("_instance"), name)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._instance)
