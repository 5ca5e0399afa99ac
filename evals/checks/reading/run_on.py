"""Where a reply ends, if the model went on to ask itself the next question."""

import re

from evals.checks.reading.markdown import plain
from evals.checks.reading.marks import REACH, marks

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


def own_part(reply: str, asked: str) -> str:
    """The reply up to its first new question. One that restates `asked` is not new."""
    known = set(_WORD.findall(asked.casefold()))
    return _before_a_bare_question(_before_a_heading(reply, known), known)


def _before_a_heading(reply: str, known: set[str]) -> str:
    start = 0
    for heading in _HEADING.finditer(reply):
        before = plain(reply[start : heading.start()])
        if before and not before.endswith(":"):
            question = plain(reply[heading.end() : heading.end() + REACH]).partition("\n")[0]
            if _is_an_answer(before) or not _restates(question, known, loosely="\n" in before):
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


def _restates(question: str, known: set[str], *, loosely: bool = False) -> bool:
    """A model that lays out its working rewords the question; one that runs on varies it."""
    words = _WORD.findall(question.casefold())
    new = [word for word in words if word not in known]
    allowed = _MOST_NEW_WORDS * len(words) if loosely else 0
    return bool(words) and len(new) <= allowed and not any(map(str.isdigit, new))
