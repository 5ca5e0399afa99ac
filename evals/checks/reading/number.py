"""Reading which number a reply gives as its answer."""

import functools
import re
from collections.abc import Iterable
from fractions import Fraction

from evals.checks.reading.labels import is_denied, preceded_by
from evals.checks.reading.markdown import in_bold, plain
from evals.checks.reading.marks import REACH, Mark
from evals.checks.reading.numerals import Number, Numeral, numerals, respelled, with_digits
from evals.checks.reading.reader import Reader, Reading, first_sentence, sentences, without_asides

_NONE: Reading[Number] = Reading(problem="The reply gives no number.")
_SEVERAL: Reading[Number] = Reading(problem="The reply gives several numbers as its answer.")
_PART: Reading[Number] = Reading(problem="The reply's answer is not a plain number.")
_CUT: Reading[Number] = Reading(problem="The reply was cut off before it gave an answer.")

_DIGIT = re.compile(r"\d")
_BEFORE_A_NUMBER = re.compile(r"""[ $"'(\[{~+#]*+(?:[A-Za-z] ?= ?)?[$ ]*+""")
_AFTER_A_NUMBER = re.compile(r"""[ $"')\]}°.!]*+""")
_ALTERNATIVE = re.compile(
    r"(?i)\$?(?: [a-z]+)?,? \(?(?:or|or maybe|or possibly) (?:[a-z] ?= ?)?\$?"
)
_BETWEEN = re.compile(r"(?i)\bbetween \S+(?: \w+)? and $")
# Between the parts of "3, 4", "3 to 4" and "2 hours 30 minutes".
_LISTING = re.compile(r"(?i)\$?(?: (?!in|for|of|per|over|at|on|after)[a-z]+)?,? ?(?:and |to )?\$?")
_CIRCUMSTANCE = re.compile(
    r"(?i)\b(?:in|over|for|after|per|with|from|at|on|of|within|across|during|each|every|to \w+)"
    r"(?: (?:the|a|an|all|his|her|their|its|those|these))? $"
)
# What a result follows, and what leads from one result to the next.
_RESULT = re.compile(
    r"(?i)(?:[=:]|\b(?:is|are|was|were|be|equals?|gets?|gives?|leaves?|makes?|so|then|total of"
    r"|sum of|to|up with|in all|altogether),?)(?: (?:about|only|exactly|just|now|us|her|him))? ?$"
)
_INFERS = re.compile(
    r"(?i)=|\b(?:so|then|therefore|thus|hence|total|altogether|meaning|means|leaving|leaves"
    r"|gives|giving)\b|\bto $"
)
_SETS_THE_SCENE = re.compile(
    r"(?i)(?:(?:so|therefore|thus),? )?(?:since|if|as|after|when|with|in|for|at|of|out of)\b"
)
#: How a sentence starts that remarks on the one before it.
_REMARKS = re.compile(
    r"(?i)(?:that|this|it|these|those|they|note|notice|by the way|also|incidentally"
    r"|for (?:comparison|reference|context|example|instance)|compare|in contrast)\b"
)
_JOINED = re.compile(r"(?i)(?: [a-z]+)?,? and (?:[a-z] ?= ?)?")
_EXPLAINS = re.compile(
    r"(?im)^(?:here's|here is) (?:how|why|the breakdown)|^(?:explanation|breakdown)\b"
)


class NumberReader(Reader[Number]):
    """Gives the marked number; else the one that opens the reply alone; else the last one."""

    def _marked(self, mark: Mark) -> Reading[Number] | None:
        text = respelled(mark.text) if any(map(str.isnumeric, mark.text)) else mark.text
        if mark.is_closed:
            return self._boxed(text)
        sentence = first_sentence(text)
        if text.startswith("1. ") and self._text[mark.end - 1] == "\n":
            return None  # The steps are numbered.
        sentence = sentence if _DIGIT.search(sentence) else _short_in_digits(sentence)
        if not (found := numerals(sentence)):
            return None
        opens = _BEFORE_A_NUMBER.fullmatch(sentence, 0, found[0].start) or sentence[0] in "\\√"
        if opens and found[0].number:
            return _opening(sentence, found)
        # A sentence or a sum after "Answer:" may be the first step of the working.
        more_follows = _DIGIT.search(without_asides(text[len(first_sentence(text)) :]))
        is_first = mark.end <= self._first_digit and self._last_digit > mark.end + len(mark.text)
        if mark.is_label and (more_follows or is_first):
            return None
        if opens:
            results = [each for each in found if each.start > sentence.rfind("=") >= 0]
            return _opening(sentence, results) if results else _PART
        picked = self._picked(sentence) if mark.is_label else None
        goes_on = self._last_digit > mark.end + len(mark.text)
        return None if goes_on and picked == _SEVERAL else picked

    def _boxed(self, text: str) -> Reading[Number]:
        text = text.rpartition("=")[2].strip()
        text = text if _DIGIT.search(text) else _short_in_digits(text)
        if not (found := _main(text, numerals(text))):
            return _PART
        if not all(each.number for each in found):
            return _PART
        return _SEVERAL if found[1:] else _read(found[0])

    def _opens_with_answer(self, text: str) -> bool:
        if not _DIGIT.search(text, 0, 40):
            return False
        sentence = first_sentence(respelled(text))
        found = numerals(sentence)
        opens = found and _BEFORE_A_NUMBER.fullmatch(sentence, 0, found[0].start)
        return bool(opens and found[0].number)

    def _bare(self, text: str) -> Reading[Number]:
        text = text if _DIGIT.search(text) else _short_in_digits(text)
        if (reasons := _EXPLAINS.search(text)) and _DIGIT.search(text, 0, reasons.start()):
            # An answer may come before its reasons, and is then in bold.
            lead = "".join(self._sentences(text[: reasons.start()])[-1:])
            stressed = self._bold_numbers(self._own.splitlines())
            if len(found := [each for each in numerals(lead) if _value(each) in stressed]) == 1:
                return _read(found[0])
        parts = self._sentences(text)
        opens_alone = parts and _is_alone(parts[0]) and not text.startswith("1. ")
        if opens_alone and (self._was_cut or not _is_alone(parts[-1])):
            return self._picked(parts[0]) or _NONE
        return self._corrected(text)

    def _corrected(self, text: str) -> Reading[Number]:
        parts = self._sentences(text)
        if self._was_cut and not (
            parts == [first_sentence(text)] and self._opens_with_answer(text)
        ):
            return _CUT
        picks = ((part, found) for part in reversed(parts) if (found := self._picked(part)))
        closing, last = next(picks, ("", _NONE))
        earlier, before = next(picks, ("", last))
        rival = before.answer and before.answer.value
        is_rival = last.answer and rival not in (None, last.answer.value, *self._given)
        return _SEVERAL if is_rival and self._may_remark(closing, earlier) else last

    def _may_remark(self, sentence: str, earlier: str) -> bool:
        """True if nothing says that a closing sentence goes on from the result before it."""
        found = numerals(sentence)
        if _INFERS.search(sentence) or self._in_bold:
            return False
        if all(_value(each) in self._given for each in found):
            return True
        is_circumstance = all(preceded_by(_CIRCUMSTANCE, sentence, e.start) for e in found)
        return bool(_REMARKS.match(sentence)) or (is_circumstance and "=" not in earlier)

    def _sentences(self, text: str) -> list[str]:
        """Those that have a number, leaving out questions, and notes unless they are all."""
        text = respelled(text)
        main = list(filter(_DIGIT.search, sentences(without_asides(text))))
        parts = main or filter(_DIGIT.search, sentences(text))
        return [part for part in parts if not part.endswith("?")]

    def _picked(self, sentence: str) -> Reading[Number] | None:
        """The number that a sentence arrives at."""
        if len(sentence) > 4 * REACH:
            return _SEVERAL  # Only a model that is stuck in a loop writes such a sentence.
        if not (everything := numerals(sentence)):
            return None
        if not (found := _main(sentence, everything)):
            return _NONE
        equals = sentence.rfind("=")
        results = [each for each in found if each.start > equals] or found
        last = results[-1]
        if len(found) > 1 and _differ(found[-2], last):
            is_range = preceded_by(_BETWEEN, sentence, last.start)
            if is_range or _ALTERNATIVE.fullmatch(sentence, found[-2].end, last.start):
                return _SEVERAL
        if len(stressed := [each for each in results if _value(each) in self._in_bold]) == 1:
            return _read(stressed[0])
        if own := self._before_givens(sentence, results):
            return _read(own)
        return _SEVERAL if self._has_a_rival(sentence, found) else _read(last)

    def _has_a_rival(self, sentence: str, found: list[Numeral]) -> bool:
        """True if another number that the question did not give could as well be the answer."""
        *others, last = found
        if others and _JOINED.fullmatch(sentence, others[-1].end, last.start):
            return _differ(others[-1], last)
        rivals = [
            e for e in others if e.number and _value(e) not in self._given and _differ(e, last)
        ]
        if not rivals or _INFERS.search(between := sentence[rivals[-1].end : last.start]):
            return False
        if "," in between and _SETS_THE_SCENE.match(sentence):
            return False
        is_result = [preceded_by(_RESULT, sentence, each.start) for each in (*rivals, last)]
        return any(is_result[:-1]) or not is_result[-1]

    def _before_givens(self, sentence: str, results: list[Numeral]) -> Numeral | None:
        """The 3 of "It takes 3 hours for the 180 miles", where the question gave the 180."""
        first, *rest = results
        if not rest:
            return None
        if sentence[: first.start].rstrip().endswith("="):
            return first if all(_value(each) in self._given for each in rest) else None
        clause = sentence.rfind(", ", 0, rest[-1].start)
        own = [each for each in results if each.start > clause and _value(each) not in self._given]
        is_circumstance = preceded_by(_CIRCUMSTANCE, sentence, rest[-1].start)
        return own[0] if len(own) == 1 and is_circumstance else None

    @functools.cached_property
    def _given(self) -> set[Fraction | None]:
        return set(map(_value, numerals(respelled(with_digits(plain(self._asked)))))) - {None}

    @functools.cached_property
    def _in_bold(self) -> set[Fraction | None]:
        return self._bold_numbers(reversed(self._own.splitlines()))

    def _bold_numbers(self, lines: Iterable[str]) -> set[Fraction | None]:
        """The numbers that open a bold phrase, in the first of these lines that has a digit."""
        line = next(filter(_DIGIT.search, lines), "")
        phrases = [respelled(plain(text)) for text in in_bold(line) if len(text) < REACH]
        opening = [numerals(text) for text in phrases if self._opens_with_answer(text)]
        return {_value(found[0]) for found in opening if len(found) == 1}

    @functools.cached_property
    def _first_digit(self) -> int:
        return found.start() if (found := _DIGIT.search(self._text)) else 0

    @functools.cached_property
    def _last_digit(self) -> int:
        return len(self._text) - found.end() if (found := _DIGIT.search(self._text[::-1])) else 0


def _opening(sentence: str, found: list[Numeral]) -> Reading[Number]:
    """The number that a sentence starts with, or what it goes on to say that it equals."""
    chosen = found[0]
    for following in found[1:]:
        between = sentence[chosen.end : following.start]
        if re.fullmatch(r"(?: ?[\w/]+)? ?= ?", between) and following.number:
            exact = None if _differ(chosen, following) else _value(chosen)
            chosen = following._replace(number=following.number._replace(unrounded=exact))
            continue
        is_last = len(sentence[following.end :].split()) < 2 or sentence[following.end] == ","
        is_listed = is_last and _LISTING.fullmatch(between)
        if _differ(chosen, following) and (is_listed or _ALTERNATIVE.fullmatch(between)):
            return _SEVERAL
        break
    return _read(chosen)


def _main(sentence: str, found: list[Numeral]) -> list[Numeral]:
    """Without those that are ruled out, or are in a remark in brackets beside another."""
    found = [each for each in found if not is_denied(sentence, each.start)]
    remarks = r"(?<![-+*/×÷=^] )(?<= )\((?!or\b|[-$\d.,]+\))[^()]*+\)|\[\d+\](?<!^\[\d\])"
    masked = re.sub(remarks, lambda remark: "\0" * len(remark[0]), sentence)
    return [each for each in found if masked[each.start] != "\0"] or found


def _short_in_digits(text: str) -> str:
    """Only "Five" or "It is five apples" is read: in longer prose, "one" is seldom a count."""
    form = r"(?i)(?:it is |it's |there are )?\d+(?: (?!of|hundred|half|thirds?|and)[a-z]+)?[.!]?"
    digits = with_digits(text) if len(text) < 40 else text
    return digits if re.fullmatch(form, digits) else text


def _is_alone(sentence: str) -> bool:
    found = numerals(sentence[:REACH])
    return bool(
        found
        and _BEFORE_A_NUMBER.fullmatch(sentence, 0, found[0].start)
        and "=" not in sentence
        and _AFTER_A_NUMBER.fullmatch(sentence, found[0].end)
    )


def _value(numeral: Numeral) -> Fraction | None:
    return numeral.number.value if numeral.number else None


def _differ(a: Numeral, b: Numeral) -> bool:
    """False for two forms of one number, as in "1/2, or 50%" and "1/3 or 0.33"."""
    if not (a.number and b.number):
        return True
    x, y = (n.value / (100 if n.is_percent else 1) for n in (a.number, b.number))
    is_rounded = "/" in a.number.text + b.number.text and abs(x - y) < Fraction(1, 200)
    return x != y and not is_rounded


def _read(numeral: Numeral) -> Reading[Number]:
    return Reading(numeral.number) if numeral.number else _PART
