"""A multiple-choice question as plain text, for a model to find each option's likelihood."""

import string
from dataclasses import replace
from typing import cast

from evals.agents.base import Agent
from evals.core import InputError, Params, Prompt, Reply, Trajectory
from evals.models.model import LanguageModel, ScoringModel
from evals.tasks.prompting import gap_after

#: The parameter that holds what the model would write to give each option.
ANSWERS = "answers"


class Scorer(Agent):
    """Its reply has each of the answers, and in `logprobs` a number for each."""

    def __init__(self, agent: Agent) -> None:
        if not isinstance(agent.model, LanguageModel):
            raise InputError(
                "eval.args.scoring=loglikelihood needs model=hf/NAME, or a model on a server that "
                "echoes log-probabilities, as vLLM does. It takes no solver."
            )
        self._model = ScoringModel(agent.model)

    async def __call__(self, prompt: Prompt, params: Params) -> Trajectory:
        """White space at the prompt's end goes with the answers, as it does in a model's tokens."""
        document, answers = str(prompt), params[ANSWERS]
        start = document.rstrip()
        gap = document[len(start) :] + gap_after(document)
        reply = await self._model.likelihoods(start, [gap + answer for answer in answers])
        return Trajectory(replace(reply, texts=answers))


def before_letter(question: str, options: list[str]) -> str:
    letters = zip(string.ascii_uppercase, options, strict=False)
    lines = [f"{letter}. {option.strip()}" for letter, option in letters]
    return "\n".join([question.strip(), *lines, "Answer:"]).lstrip()


def before_text(question: str) -> str:
    return f"Question: {question.strip()}\nAnswer:"


def ranking(options: list[str], reply: Reply) -> str:
    """What a report shows as the reply."""
    rows = zip(cast(list[float], reply.logprobs), string.ascii_uppercase, options, strict=False)
    ranked = sorted(rows, key=lambda row: -row[0])
    return "\n".join(f"{letter}) {option} [{logprob:.2f}]" for logprob, letter, option in ranked)
