"""A toy support bot, which calls no model and so needs no key.

To test your own application, replace the body of `answer`.
"""

import re
from collections import Counter

asked: Counter[str] = Counter()


def answer(messages: list[dict[str, str]] | str) -> str:
    """Reply with the line of the system prompt that shares the most words with the question."""
    if isinstance(messages, str):
        return "I have no system prompt, so I know nothing."
    prompt, question = messages[0]["content"], messages[-1]["content"]
    # Like a model, it is not always the same: one time in three, it fails to think of descaling.
    asked[question] += 1
    if "descale" in question and asked[question] % 3 == 2:
        return "Sorry, I can't think of anything."
    best = max(prompt.splitlines(), key=lambda line: len(keywords(line) & keywords(question)))
    return best if keywords(best) & keywords(question) else "Sorry, I don't know."


def keywords(text: str) -> set[str]:
    """The first letters of each longer word, so that "refund" matches "refunds"."""
    return {word[:5] for word in re.findall(r"\w{4,}", text.lower())} - {"your", "with"}
