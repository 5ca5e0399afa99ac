"""Models for code that makes its own, under the names that openai/evals gave them."""

from __future__ import annotations

from typing import Any, ClassVar

from evals.core.spec import ModelSpec, validated
from evals.models.model import Model

__all__ = ["OpenAIChatCompletionFn", "OpenAICompletionFn"]


class _ByName(Model):
    _api: ClassVar[str]

    def __init__(
        self,
        model: str | None = None,
        api_base: str | None = None,
        api_key: str | None = None,
        n_ctx: int | None = None,
        extra_options: dict[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        self.api_base, self.n_ctx, self.extra_options = api_base, n_ctx, extra_options or {}
        settings = {"name": model, "api": self._api, "base_url": api_base, "context_window": n_ctx}
        spec = validated(ModelSpec, {**settings, "params": self.extra_options}, "model")
        super().__init__(spec, api_key)


class OpenAIChatCompletionFn(_ByName):
    _api = "chat"


class OpenAICompletionFn(_ByName):
    _api = "completions"
