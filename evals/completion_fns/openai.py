"""Models for code that makes its own, under the names that openai/evals gave them."""

from typing import ClassVar

from evals.completion_fns.adapters import LanguageModelFn
from evals.core.model_spec import ModelSpec
from evals.core.settings import validated

__all__ = ["OpenAIChatCompletionFn", "OpenAICompletionFn"]


class _ByName(LanguageModelFn):
    """A model that is set up by arguments rather than by a config."""

    _api: ClassVar[str]

    def __init__(
        self,
        model: str | None = None,
        api_base: str | None = None,
        api_key: str | None = None,
        n_ctx: int | None = None,
        extra_options: dict[str, object] | None = None,
        **kwargs: object,
    ) -> None:
        self.api_base, self.n_ctx, self.extra_options = api_base, n_ctx, extra_options or {}
        settings = {"name": model, "api": self._api, "base_url": api_base, "context_window": n_ctx}
        spec = validated(
            ModelSpec,
            {**settings, "params": self.extra_options, "fallback_api": "responses"},
            "model",
        )
        super().__init__(spec, api_key)


class OpenAIChatCompletionFn(_ByName):
    """A model behind the chat API."""

    _api = "chat"


class OpenAICompletionFn(_ByName):
    """A model behind the completions API, which takes text."""

    _api = "completions"
