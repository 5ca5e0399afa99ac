"""A multiple-choice question as plain text, for a model to find each option's likelihood."""

import string
from collections.abc import Callable
from dataclasses import replace
from typing import cast

from evals.core import InputError, Reply
from evals.tasks.prompting import gap_after

#: From a prompt and its continuations to a reply whose `logprobs` has a number for each.
Scorer = Callable[[str, list[str]], Reply]


def scorer_of(model: object) -> Scorer:
    if not hasattr(model, "_scorer"):
        raise InputError(
            "eval.args.scoring=loglikelihood needs model=hf/NAME, or a model on a server that "
            "echoes log-probabilities, as vLLM does. It takes no solver."
        )
    return cast(Scorer, model._scorer())


def before_letter(question: str, options: list[str]) -> str:
    letters = zip(string.ascii_uppercase, options, strict=False)
    lines = [f"{letter}. {option.strip()}" for letter, option in letters]
    return "\n".join([question.strip(), *lines, "Answer:"]).lstrip()


def before_text(question: str) -> str:
    return f"Question: {question.strip()}\nAnswer:"


def scored(scorer: Scorer, document: str, answers: list[str]) -> Reply:
    """White space at the prompt's end goes with the answers, as it does in a model's tokens."""
    prompt = document.rstrip()
    gap = document[len(prompt) :] + gap_after(document)
    return replace(scorer(prompt, [gap + answer for answer in answers]), texts=answers)


def ranking(options: list[str], reply: Reply) -> str:
    """What a report shows as the reply."""
    rows = zip(cast(list[float], reply.logprobs), string.ascii_uppercase, options, strict=False)
    ranked = sorted(rows, key=lambda row: -row[0])
    return "\n".join(f"{letter}) {option} [{logprob:.2f}]" for logprob, letter, option in ranked)
