"""Chain of thought over two named models, as registries written for openai/evals have it."""

from evals.api import CompletionFn, CompletionResult, ModelSource
from evals.core import Prompt
from evals.engine.scope import current_options
from evals.prompt.base import as_chat
from evals.prompt.reasoning import ANSWER, THINK, for_reasoning


class ChainOfThoughtCompletionFn(CompletionFn):
    """Has one model reason, and the same or another state the answer."""

    def __init__(
        self,
        cot_completion_fn: str,
        extract_completion_fn: str | None = None,
        cot_template: str = THINK,
        extract_answer_template: str = ANSWER,
        *,
        registry: ModelSource,
    ) -> None:
        self._think = self._answer = registry.make_completion_fn(cot_completion_fn)
        if extract_completion_fn:
            self._answer = registry.make_completion_fn(extract_completion_fn)
        self.cot_template, self.extract_answer_template = cot_template, extract_answer_template

    def __call__(self, prompt: Prompt, **kwargs: object) -> CompletionResult:
        chat = as_chat(prompt, current_options().args.text_role)
        chat = [*chat, {"role": "user", "content": self.cot_template}]
        reasoning = self._think(chat, **for_reasoning(kwargs)).get_completions()[0]
        turns = ("assistant", reasoning), ("user", self.extract_answer_template)
        chat = [*chat, *({"role": role, "content": text} for role, text in turns)]
        return self._answer(chat, **kwargs)
