"""Where a reply ends, if the model went on to ask itself the next question."""

import re

from evals.checks.reading.markdown import plain
from evals.checks.reading.marks import REACH, marks

_NEW_QUESTION = re.compile(
    r"""(?imx)
    (?: ^[ \t\xa0>*_\#\[]{0,12}+ | (?<=[.!?])[^\S\n]{1,4}+(?=(?-i:Q)) )
    (?:(?:next|new|another)\s{1,4}+)?
    (?:question|problem|exercise|q|user|human|问题|問題)(?:[^\S\n]{0,4}+\#?\d{1,4})?
    [*_]{0,3}+[^\S\n]{0,4}+(?:[:：\]]|(?<=\d)[.)]|$)
    | <\|(?:im_start|im_end|endoftext|eot_id|end_of_text)\|>
    """
)
_WORD = re.compile(r"\w+")
_MOSTLY = 0.7


def own_part(reply: str, asked: str) -> str:
    """The reply up to its first new question. One that restates `asked` is not new."""
    start, known = 0, None
    for heading in _NEW_QUESTION.finditer(reply):
        before = plain(reply[start : heading.start()])
        if before and not before.endswith(":"):
            known = known or set(_WORD.findall(asked.casefold()))
            question = plain(reply[heading.end() : heading.end() + REACH]).partition("\n")[0]
            if marks(before) or not _restates(question, known):
                return reply[: heading.start()]
        start = heading.start()
    return reply


def _restates(question: str, known: set[str]) -> bool:
    words = _WORD.findall(question.casefold())
    new = [word for word in words if word not in known]
    return len(new) < (1 - _MOSTLY) * len(words) and not any(map(str.isdigit, new))
