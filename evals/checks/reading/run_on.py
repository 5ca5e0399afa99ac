"""Where a reply ends, if the model went on to ask itself the next question."""

import re
from collections.abc import Callable

from evals.checks.reading.markdown import plain
from evals.checks.reading.marks import REACH, marks
from evals.checks.reading.numerals import with_digits

_HEADING = re.compile(
    r"""(?imx)
    (?: ^[ \t\xa0>*_\#\[]{0,12}+ | (?<=[.!?])[^\S\n]{1,4}+(?=(?-i:Q)) )
    (?:(?:next|new|another)\s{1,4}+)?
    (?:question|problem|exercise|q|user|human|问题|問題)(?:[^\S\n]{0,4}+\#?\d{1,4})?
    [*_]{0,3}+[^\S\n]{0,4}+(?:[:：\]]|(?<=\d)[.)]|$)
    | <\|(?:im_start|im_end|endoftext|eot_id|end_of_text)\|>
    """
)
_ASKING_LINE = re.compile(r"(?m)^.{15,}\?[*_ \t\r\xa0]{0,6}$")
# A model that doubts its answer, or speaks to the user, asks with these.
_ABOUT_THIS_ONE = re.compile(r"(?i)\b(?:I|we|you|wait|but|hmm|why|that|this|it|sure|right)\b")
_WORD = re.compile(r"\w+")
_MOST_NEW_WORDS = 0.3


def may_answer(text: str) -> bool:
    """False for a text that surely gives no number or word as an answer, such as a greeting."""
    is_one_word = text.rstrip(".").isalpha()
    return is_one_word or bool(re.search(r"(?<![Ss]tep )\d|[$\\]", with_digits(text)))


def own_part(reply: str, asked: str, may_answer: Callable[[str], bool] = may_answer) -> str:
    """The reply up to its first new question. One that restates `asked` is not new."""
    known = set(_WORD.findall(asked.casefold()))
    return _before_a_bare_question(_before_a_heading(reply, known, may_answer), known)


def _before_a_heading(reply: str, known: set[str], may_answer: Callable[[str], bool]) -> str:
    start = 0
    for heading in _HEADING.finditer(reply):
        before = plain(reply[start : heading.start()])
        is_restated = _HEADING.match(reply) and not start and "\n" not in before
        if before and not before.endswith(":") and not (is_restated and not marks(before)):
            question = plain(reply[heading.end() : heading.end() + REACH]).partition("\n")[0]
            # A model that lays out its working rewords the question; one that runs on varies it.
            new_words = 1 if not may_answer(before) else _MOST_NEW_WORDS if "\n" in before else 0
            if _is_an_answer(before) or not _restates(question, known, new_words):
                return reply[: heading.start()]
        start = heading.start()
    return reply


def _before_a_bare_question(reply: str, known: set[str]) -> str:
    """With no heading, a question is new only right after an answer."""
    for line in _ASKING_LINE.finditer(reply):
        before = plain(reply[max(0, line.start() - REACH) : line.start()])
        earlier, _, last = before.rpartition("\n")
        is_answered = marks(last) if earlier else _is_an_answer(last)
        if is_answered and not _ABOUT_THIS_ONE.search(line[0]) and not _restates(line[0], known):
            return reply[: line.start()]
    return reply


def _is_an_answer(text: str) -> bool:
    """It has a mark, or is a few words that are no greeting and no heading."""
    return bool(marks(text) or (len(text.split()) <= 3 and re.search(r"\d|\b[A-Z]\b(?!')", text)))


def _restates(question: str, known: set[str], new_words: float = 0) -> bool:
    """`new_words` is the share that may be new. No number may be."""
    words = _WORD.findall(question.casefold())
    new = [word for word in words if word not in known]
    return bool(words) and len(new) <= new_words * len(words) and not any(map(str.isdigit, new))
