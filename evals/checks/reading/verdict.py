"""Telling a judge how to answer, and reading its choice."""

import re
from collections.abc import Callable, Sequence
from typing import Literal

from evals.core.spec import EvalType

MatchFn = Literal["starts_or_endswith", "exact", "include", "endswith"]

INSTRUCTIONS: dict[EvalType, str] = {
    "classify": "Reply with exactly one of {choices}, without the quotes, and write nothing else.",
    "classify_cot": (
        "On the first line write exactly one of {choices}, without the quotes and with nothing "
        "else. Give your reasons on the lines after it."
    ),
    "cot_classify": (
        "Think it through in writing first. Then finish with a line that holds exactly one of "
        "{choices}, without the quotes and with nothing else."
    ),
    "cot_classify_jp": (
        "まず、判断の根拠を順を追って書いてください。そのうえで、最後の行には {choices} "
        "のうち一つだけを、引用符やほかの語句を付けずに書いてください。"
    ),
}

# These scripts put no space between words, so each character counts as one.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
_LETTERS = rf"[^\W_{_UNSPACED}]+"
# 4.5, 4/5, N/A and don't are one word each: a part of one is not the judge's choice.
_WORD = re.compile(
    rf"[{_UNSPACED}]|(?:(?<![\w-])-(?=\d))?{_LETTERS}(?:(?:['\u2019/-]|(?<=\d)[.,](?=\d)){_LETTERS})*"
)
_LIST_ITEM = re.compile(r"[\s*#(]*(\d+)[.)]\** +(?=\S)")
_PLACES: dict[MatchFn, Callable[[bool, bool], bool]] = {
    "exact": lambda first, last: first and last,
    "endswith": lambda first, last: last,
    "starts_or_endswith": lambda first, last: first or last,
    "include": lambda first, last: True,
}


def instruction(eval_type: EvalType, choices: Sequence[str]) -> str:
    return INSTRUCTIONS[eval_type].format(choices=", ".join(f'"{choice}"' for choice in choices))


def read_verdict(
    reply: str, choices: Sequence[str], eval_type: EvalType, match_fn: MatchFn
) -> str | None:
    from_the_end = eval_type.startswith("cot_classify")
    words_of = {choice: _WORD.findall(choice) for choice in choices}
    lines = _without_numbering(_without_scale(reply, choices).splitlines())
    for line in reversed(lines) if from_the_end else lines:
        if (bare := line.strip(" \t*_`\"'.")) in words_of:
            return bare
        if choice := _choice_in(_WORD.findall(line), words_of, match_fn, from_the_end):
            # Choices such as "A+" and "A" differ only in their punctuation.
            alike = [each for each in choices if words_of[each] == words_of[choice]]
            spelled = [each for each in alike if each in line or len(alike) == 1]
            return max(spelled, key=len, default=None)
    return None


def _without_scale(reply: str, choices: Sequence[str]) -> str:
    """Where the highest choice is 5, "4/5" and "4 out of 5" are 4."""
    if not all(choice.isdecimal() for choice in choices):
        return reply
    highest = max(choices, key=int)
    return re.sub(rf"(?<=\d)[* (]*(?:/|out of) *{highest}\b(?![.,/]\d)", "", reply)


def _without_numbering(lines: list[str]) -> list[str]:
    """The numbers of a list that goes 1, 2, 3 are no choices."""
    items: dict[int, str] = {}
    for place, line in enumerate(lines):
        if (item := _LIST_ITEM.match(line)) and item[1] == str(len(items) + 1):
            items[place] = line[item.end() :]
    return [items.get(n, line) for n, line in enumerate(lines)] if len(items) > 1 else lines


def _choice_in(
    words: list[str], words_of: dict[str, list[str]], match_fn: MatchFn, end_wins: bool
) -> str | None:
    spans = [
        (start, start + len(wanted), choice)
        for choice, wanted in words_of.items()
        for start in range(len(words) if wanted else 0)
        if words[start : start + len(wanted)] == wanted
    ]
    spans = [span for span in spans if _PLACES[match_fn](span[0] == 0, span[1] == len(words))]
    if not spans:
        return None
    # Of two that overlap, such as "Not correct" and "correct", the longer is meant.
    if end_wins:
        return max(spans, key=lambda span: (span[1], -span[0]))[2]
    return min(spans, key=lambda span: (span[0], -span[1]))[2]
