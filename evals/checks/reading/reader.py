"""The order in which any answer is looked for: marks, corrections, and then the bare text."""

import re
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Generic, TypeVar

from evals.checks.reading.json_fields import split_json
from evals.checks.reading.markdown import plain
from evals.checks.reading.marks import REACH, Mark, after_a_label, corrections, marks
from evals.checks.reading.run_on import may_answer, own_part

T = TypeVar("T")

_SENTENCE_END = re.compile(r"(?<=[.!?])(?<!approx\.)(?<!e\.g\.)(?<!i\.e\.) ++(?!=)|\n+")
_ASIDE = re.compile(
    r"(?im)^(?:#### )?\(?(?:note|(?:double-|quick |sanity )?check|verification|verify|confidence)"
    r" ?:.*(?:\n(?!so\b|therefore\b|thus\b).+)*+|^\(.*\)\.?$"
    r"|^let(?: me|'s) (?:verify|(?:double-)?check)[^:\n]{0,20}:(?!.*\bso\b).*|\blet me know\b.*"
    r"|\bwould you like\b.*"
    r"|,? (?:rounded )?to \d+ (?:decimal|significant) \w+"
)
_CHECK = re.compile(
    r"(?im)(?:^|(?<=\. ))(?:#### |\()?(?:now,? )?"
    r"(?:(?:to|let me|let's|let us|(?:I|we)(?: can|'ll)) )?(?:quick(?:ly)? |also )?"
    r"(?:(?:verif(?:y|ying|ication)|(?:double[- ]|sanity )?check(?:ing)?|confirm)"
    r"(?: (?:this|it|(?:our|my|the) (?:answer|result|work|solution)))?(?: (?:is|works)\b.{0,20}?)?"
    r"(?: ?[:,]|\.?$| by\b)|this checks out"
    r"|(?:proof|pro(?:be|va)|v[eé]rific|comprob|провер|验证|検算|검산)\w* ?:"
    r"|(?:plugg|substitut)ing (?:\w+ )?back\b(?=.*(?:✓|as required|as expected)))"
)
# One that passes a judgement is still part of the check.
_CONCLUSION = re.compile(
    r"(?im)(?:^|(?<=[.✓] ))(?:so|therefore|thus|hence)\b"
    r"(?!.*\b(?:too|not|wrong|fails|holds|satisfied)\b).*\d.*\Z"
)
_APPROVES = re.compile(
    r"(?i)[✓✔✅]|\b(?:matches|confirm(?:s|ed)|checks out|as (?:expected|required)|verified)\b"
)
_ANSWER_KEY = re.compile(r"(?i)(?:(?:final|correct)[ _]?)?(?:answer|result|choice|option|letter)")
_GIVES_UP = re.compile(
    r"(?i)(?:\bI(?: (?:cannot|can't|can not|don't|do not)|(?:'m| am) (?:unable|not able) to)"
    r" (?:know|determine|answer|solve|find|tell|decide|recall|do|help|have access)"
    r"|\bI(?: would|'d)? need (?:to know|more)"
    r"|\b(?:not|isn't) enough information|\b(?:can|could) you clarify)\b"
    r"(?!(?s:.){0,400}\b(?:but|however|for sure|for certain|so|assuming)\b)"
)


@dataclass(frozen=True)
class Reading(Generic[T]):
    """The answer that a reply gives, or why none could be read."""

    answer: T | None = None
    #: A sentence, if there is no answer.
    problem: str | None = None


class Reader(ABC, Generic[T]):
    """Reads one kind of answer in one reply. Each text that its methods get is `plain`."""

    keeps_latex: ClassVar[bool] = False

    def __init__(self, reply: str, asked: str = "", *, was_cut: bool = False) -> None:
        """`asked` is the question. `was_cut` says that the token limit ended the reply."""
        self._asked = asked
        self._own = own_part(
            reply, asked, lambda t: self._may_answer(t) or bool(_GIVES_UP.search(t))
        )
        self._was_cut = was_cut and len(self._own) == len(reply)
        self._text = plain(_with_json_read(self._own), keep_latex=self.keeps_latex)

    def read(self) -> Reading[T]:
        text, since, reading = self._text, 0, None
        for mark in reversed(marks(text)):
            if reading := self._marked(mark):
                since = mark.end
                break
        for end, is_retraction in reversed(corrections(text, since)):
            if is_retraction or self._opens_with_answer(text[end : end + REACH]):
                return self._corrected(text[end:])
        closing = text if len(text) < REACH else sentences(text[-REACH:])[-1]
        if not reading and _GIVES_UP.search(closing):
            return Reading(problem="The reply says that it cannot answer.")
        if not (reading or self._was_cut) and (last := after_a_label(without_asides(text))):
            reading = self._labelled(last)
        return reading or self._bare(text)

    def _may_answer(self, text: str) -> bool:
        return may_answer(text)

    def _labelled(self, text: str) -> Reading[T] | None:
        """`text` ends the reply, after a label of any kind. None unless it is a lone answer."""
        return None

    @abstractmethod
    def _marked(self, mark: Mark) -> Reading[T] | None:
        """None if it marks no answer after all, as in "the answer is easy to check"."""

    @abstractmethod
    def _opens_with_answer(self, text: str) -> bool: ...

    @abstractmethod
    def _bare(self, text: str) -> Reading[T]: ...

    def _corrected(self, text: str) -> Reading[T]:
        """`text` is what follows the last correction."""
        return self._bare(text)


def _with_json_read(reply: str) -> str:
    """An object that has an answer stands for that alone, and its reasons are not read."""
    fields, prose = split_json(reply)
    found = [f for f in fields if f.depth == 1 and _ANSWER_KEY.fullmatch(f.key) and not f.is_open]
    if not found:
        return reply
    answer = found[-1].value.replace("\\\\", "\\")
    return f"<answer>{answer}</answer>\n\n{prose}"


def without_asides(text: str) -> str:
    """Without the notes, checks and offers of more help that follow an answer."""
    if (checks := list(_CHECK.finditer(text))) and re.search(r"\d", text[: checks[-1].start()]):
        before, check = text[: checks[-1].start()], text[checks[-1].start() :]
        # It lasts to a closing conclusion, or to the end if it ends by approving, or a paragraph.
        last = check.rpartition("\n")[2]
        if (concluded := _CONCLUSION.search(last[-REACH:])) and not _APPROVES.search(concluded[0]):
            text = f"{before}\n{concluded[0]}"
        elif _APPROVES.search(last):
            text = before
        elif not re.match(r"(?i)checking:[^=]*\Z", check):  # That one is a bank account.
            text = "".join([before, *re.split(r"(?<!:)\n\n", check, maxsplit=1)[1:]])
    return _ASIDE.sub("", text)


def sentences(text: str) -> list[str]:
    return [part for part in _SENTENCE_END.split(text) if part]


def first_sentence(text: str) -> str:
    return _SENTENCE_END.split(text, maxsplit=1)[0]
