"""Where a reply says "this is my answer", and where it takes that back."""

import re
from typing import NamedTuple

#: The most characters that are read after a mark. It keeps reading linear in time.
REACH = 400

_ADVERBS = (
    r"(?:\s*+(?:therefore|thus|then|indeed|actually|clearly|definitely|simply|still|just|most"
    r"|likely|probably|approximately|about|roughly|exactly|I think|I believe)\b,?){0,4}"
)
_PHRASE = re.compile(
    rf"""(?imx)
    (?: \b(?:answer
          |(?:correct|right|best|closest|final|my|appropriate|likely)
           \ (?:option|choice|letter|pick))
        (?:\ to\ (?:the|this|your)\ (?:question|problem)|\ here)?
      | 答案|答え|正解|回答|정답 )
    (?: ["']?\ ?(?P<colon>[:=]|-\ |—|$)
      | \ (?:is|seems\ to\ be|appears\ to\ be|remains|(?:would|should|must|will|has\ to)\ be)\b:?
      | (?:应该)?[是为為は은]\ ?:? )
    {_ADVERBS}\s*+
    """
)
# These make it someone else's answer, a supposed one, or one that is only being talked of.
_NOT_ITS_OWN = re.compile(
    r"(?i)\b(?:(?:if|whether|unless|suppose|assume|assuming|check|verify|confirm)(?: that)?"
    r"(?: (?:the|our|my|this))?(?: final| correct)?"
    r"|wrong|incorrect|previous|earlier|original|initial|tempting|intuitive|naive|your"
    r"|second[- ]best|next[- ]best|alternative|at first(?: glance| sight)?,? the"
    r"|(?:people|students|many|some|might|may) (?:think|say|believe|assume)(?: that)? the) $"
)
_CONDITION = re.compile(r"(?i)(?:^|[.!?:] |\n)(?:but |however, )?(?:if|had|were)\b[^.!?\n]*\Z")
# "#### 1. Add them up" is a heading, and "A: 18" is how the solutions of GSM8K end.
_SIGN = re.compile(
    r"(?m)(?<!#)#### ?(?=[-$\\.(]{0,3}\d(?!\d?[.):] \S)|\(?[A-Z]\)?\.?$)|^A: (?=\S*\d\S*$)"
    r"|\\boxed (?=\d)"
)
# A few words that start a clause and end in a colon, in any script.
_LABEL = re.compile(
    r"(?:^|(?<=[.!?,$] )|(?<=[\n$。]))(?:#### )?(?P<words>(?:[^\s\d:=$.,\\()]++ ){0,4}"
    r"(?:[^\s\d:=$.,\\()]{2,}+|[^\0-\x7f])) ?:\s*+"
)
_RULES_OUT = re.compile(r"(?i)\b(?:not|wrong|incorrect|false|except|eliminat|rule|second|runner)")
_TAG = re.compile(r"(?i)<answer>([^<]*+(?:<(?!/?answer>)[^<]*+)*+)</answer>")
_BRACE = re.compile(r"\\(?:boxed|fbox) ?\{|\\.|[{}]")
_BETWEEN_BOXES = re.compile(r"[$ ]*+(?:,? ?(?:or|and)|,)[$ ]*+(?:[a-z] ?= ?)?")

_HESITATION = (
    r"(?:\b(?:wait|actually|correction|oops|sorry|hold on|on (?:second thoughts?|reflection))\b)"
)
_RETRACTION = re.compile(
    rf"(?i)(?:{_HESITATION}|\bno)[\W_]{{1,4}}(?:no\W{{1,3}})?(?:that|this)(?:'s| is| was) "
    r"(?:wrong|incorrect|not (?:right|correct)|a mistake)"
    r"|\bI (?:made an? (?:mistake|error)|was wrong|mis(?:read|counted|calculated|judged))"
    rf"|{_HESITATION}\W{{1,3}}I (?:forgot|overlooked|missed)"
    r"|\blet me (?:redo|correct|recalculate|try again)"
    r"|\b(?:scratch that|I changed my mind)"
)
_AMENDMENT = re.compile(
    rf"(?i)(?:{_HESITATION}|\bI meant?\b|\bmake that\b|\bor rather\b|(?<![^\s])no(?=,))"
    r"[\s,.:;!—]*+(?:- )?(?:(?:no|sorry|I apologi[sz]e)\b[\s,.!—]*+){0,3}(?:I think )?"
    rf"(?:it's|it is|(?:it |that )?(?:should|must) be)?{_ADVERBS}\s*+"
)


class Mark(NamedTuple):
    """Something that marks an answer, such as a box or "the answer is"."""

    start: int
    #: Where the marked text starts.
    end: int
    #: What a box or a tag holds; else the start of what follows, to the end of its paragraph.
    text: str
    #: A box or a tag, which holds the answer and nothing else.
    is_closed: bool = False
    #: "Answer:", after which a sentence may start.
    is_label: bool = False


class Correction(NamedTuple):
    """Words with which a reply may be changing its answer."""

    end: int
    #: "That is wrong" withdraws the answer. "Actually" does so only if another follows at once.
    is_retraction: bool


def marks(text: str) -> list[Mark]:
    """The one that counts most is last. The text must be `plain`."""
    found = _boxes(text)
    found += [Mark(m.start(), m.start(1), m[1].strip(), True) for m in _TAG.finditer(text)]
    found += [Mark(m.start(), m.end(), _after(text, m.end())) for m in _SIGN.finditer(text)]
    # "If you meant miles, the answer is 3" gives way to any answer without an if.
    conditional: list[Mark] = []
    for phrase in _PHRASE.finditer(text):
        start, end = phrase.span()
        if not _NOT_ITS_OWN.search(text, max(0, start - 40), start):
            has_an_if = _CONDITION.search(text, max(0, start - 160), start)
            mark = Mark(start, end, _after(text, end), False, phrase["colon"] is not None)
            (conditional if has_an_if else found).append(mark)
    return [mark for mark in (*conditional, *sorted(found)) if mark.text]


def after_a_label(text: str) -> str | None:
    """What follows its last label, such as "Resposta:". A reader takes that only if it is lone."""
    labels = list(_LABEL.finditer(text, max(0, len(text) - REACH)))
    if not labels or _RULES_OUT.search(labels[-1]["words"]):
        return None
    return text[labels[-1].end() :].strip()


def _after(text: str, start: int) -> str:
    return text[start : start + REACH].partition("\n\n")[0]


def _boxes(text: str) -> list[Mark]:
    """Boxes that stand side by side are one answer, of several parts or with alternatives."""
    spans: list[tuple[int, int, int]] = []
    opened: list[re.Match[str]] = []
    for brace in _BRACE.finditer(text) if "box" in text else ():
        if brace[0] == "{" or len(brace[0]) > 2:
            opened.append(brace)
        elif brace[0] == "}" and opened and (opening := opened.pop())[0] != "{":
            while spans and spans[-1][0] > opening.start():
                spans.pop()
            spans.append((opening.start(), opening.end(), brace.start()))
    groups: list[list[tuple[int, int, int]]] = []
    for span in spans:
        between = text[groups[-1][-1][2] + 1 : span[0]] if groups else "."
        if not _BETWEEN_BOXES.fullmatch(between):
            groups.append([])
        groups[-1].append(span)
    boxes = []
    for group in groups:
        held = dict.fromkeys(text[start:end].strip() for _, start, end in group)
        boxes.append(Mark(group[0][0], group[-1][1], ", ".join(held), True))
    return boxes


def corrections(text: str, start: int = 0) -> list[Correction]:
    """Those from `start` on, in order."""
    found = [Correction(m.end(), True) for m in _RETRACTION.finditer(text, start)]
    return sorted(found + [Correction(m.end(), False) for m in _AMENDMENT.finditer(text, start)])
