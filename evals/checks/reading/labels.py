"""Telling an option's letter or a judge's choice from the words round it."""

import functools
import re
import sys
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from evals.checks.reading.markdown import plain
from evals.checks.reading.whole import SPACED_LETTER

# A label is no part of 4.5, B12, C++, °C, D-day, e.g. or don't. One such as 👍 has no such edges.
# @ stands for any letter or digit.
_WORD_STARTS = r"(?:(?!@)|(?<!@)(?<!°)(?<!@['.-])(?:(?!\d)|(?<!-)(?<!\d,)))"
_WORD_ENDS = r"(?:(?<!@)|(?!(?:'(?!s\b)|-|\.(?!0++(?!\d)))?@|[+#%]|(?<=\d),\d))"
_NOUN = r"(?i:option|choice|letter|answer|assistant|response|output|model|candidate|选项)"
_OPENING = r"""[ \n(\[{<"'$#✅❌✓✗⭐]{0,9}?"""
_CLOSING = re.compile(r"""(?: ?[)\]}>$]|["'](?!\w)){0,6}""")
_JOINT = re.compile(
    r"(?i) ?(?:,? ?\(?(?P<or>or|and/or|或者?|/)|,? (?:and|to)|[,&+和-])"
    r"(?: ?(?:maybe|possibly|perhaps|also))? ?"
)
# As in "Verdict: A or Verdict: B".
_NAME_AGAIN = re.compile(r"""["']?[A-Za-z]{3,14}: """)
# No article or pronoun is followed by one of these.
_LINK = r"(?:is|was|because|since|as|and|or|but|for|seems|fits|applies|wins|with|out of|overall)\b"
_ORDINARY_WORD = re.compile(rf" (?!{_LINK})\w")
_CLAUSE_END = re.compile(
    r"(?m) ?(?:$|[^\w ]|です|である|입니다)| (?:because|since|as|here|overall|rather than)\b"
)
_DENIED = re.compile(
    r"(?i)(?:\b(?:not|never|neither|nor|cannot|than|except|unlike|if|whether)|n't|不是?)"
    r"(?: (?:be|been|say|choose|pick|think|it|is|it's|a|an)){0,3} ?$"
)


class Named(NamedTuple):
    """A label where a text names it, with any brackets and a word such as "option"."""

    label: str
    start: int
    end: int
    #: False if its case differs from the label's.
    is_exact: bool
    #: True for "(B)" and "B)".
    is_bracketed: bool


class Labels:
    """The labels that a reply may name: A to D, Yes and No, 1 to 10."""

    def __init__(self, labels: Sequence[str]) -> None:
        self.labels = labels
        self.are_numbers = all(map(str.isdecimal, labels))
        self._exact = {" ".join((plain(label) or label).split()): label for label in labels}
        if set(labels) == {"Y", "N"}:
            self._exact |= {"Yes": "Y", "No": "N"}
        if set(labels) == {"PASS", "FAIL"}:
            self._exact |= {"PASSED": "PASS", "FAILED": "FAIL"}
        folded = [written.casefold() for written in self._exact]
        self._any_case = {
            written.casefold(): label
            for written, label in self._exact.items()
            if folded.count(written.casefold()) == 1
        }
        spellings = "|".join(
            map(re.escape, sorted(filter(None, self._exact), key=len, reverse=True))
        )
        starts, ends = (edge.replace("@", SPACED_LETTER) for edge in (_WORD_STARTS, _WORD_ENDS))
        label = rf"{starts}(?P<label>(?i:{spellings})){ends}(?:(?<=\d)\.0++(?!\d))?"
        self._opening = re.compile(rf"{_OPENING}(?:{_NOUN} ?{_OPENING})??{label}")
        self._anywhere = re.compile(rf"(?:\b{_NOUN} )??[(\[\"'$]{{0,3}}?{label}")

    def spelled(self, text: str) -> str | None:
        """The label that is this text, in any case."""
        return self._exact.get(text) or self._any_case.get(text.casefold())

    def at(self, text: str, start: int = 0, *, mid_sentence: bool = False) -> Named | None:
        return self._named(self._opening.match(text, start), mid_sentence)

    def within(self, text: str, start: int = 0, end: int = sys.maxsize) -> Iterator[Named]:
        for found in self._anywhere.finditer(text, start, end):
            place = found.start("label")
            mid_sentence = place > 1 and text[place - 1] == " " and text[place - 2].isalpha()
            if named := self._named(found, mid_sentence):
                yield named

    def alone(self, text: str) -> str | None:
        """The label that is all that the text says."""
        named = self.at(text)
        return named.label if named and not text[named.end :].strip(" .!,:;") else None

    def is_hedged(self, text: str, named: Named) -> bool:
        """True if another label is offered beside it, as in "A or B"."""
        if not (joint := _JOINT.match(text, named.end)):
            return False
        name = joint["or"] and _NAME_AGAIN.match(text, joint.end())
        other = self.at(text, (name or joint).end(), mid_sentence=bool(joint["or"]) and not name)
        if other is None or other.label == named.label:
            return False
        # In "B, and C is wrong", the second starts a clause of its own.
        return bool(joint["or"]) or not re.match(" (?:is|was|has|does)", text[other.end :][:9])

    def _named(self, found: re.Match[str] | None, mid_sentence: bool) -> Named | None:
        if not found or (label := self.spelled(written := found["label"])) is None:
            return None
        text, is_exact = found.string, written in self._exact
        may_be_a_word = written in ("I", "No", "no") or (written == "A" and not mid_sentence)
        if may_be_a_word or (len(written) == 1 and not is_exact):
            is_introduced = found[0][: -len(written)].strip(" \n#\"'([")
            if not is_introduced and _ORDINARY_WORD.match(text, found.end()):
                return None
        if text.startswith("/", found.end()) and not self._opening.match(text, found.end() + 1):
            return None
        closing = found_at.group() if (found_at := _CLOSING.match(text, found.end())) else ""
        is_bracketed = ")" in closing or "]" in closing
        return Named(label, found.start(), found.end() + len(closing), is_exact, is_bracketed)


labels_for = functools.lru_cache(maxsize=64)(Labels)


def ends_clause(text: str, named: Named) -> bool:
    return bool(_CLAUSE_END.match(text, named.end)) and not text.startswith("?", named.end)


def is_denied(text: str, start: int) -> bool:
    """True if what starts here is ruled out or only supposed, as in "it cannot be B"."""
    return preceded_by(_DENIED, text, start)


def preceded_by(pattern: re.Pattern[str], text: str, start: int) -> bool:
    """The pattern ends in `$`."""
    return bool(pattern.search(text, max(0, start - 40), start))
