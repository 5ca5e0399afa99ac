"""Reading which mathematical expression, or which few words, a reply gives as its answer."""

import re

from evals.checks.reading.marks import Mark
from evals.checks.reading.number import NumberReader
from evals.checks.reading.reader import Reader, Reading, first_sentence, sentences, without_asides

_NONE: Reading[str] = Reading(problem="The reply gives no answer.")
_SEVERAL: Reading[str] = Reading(problem="The reply gives several expressions, and marks none.")

_FORMULA = re.compile(r"(?<![\\$])\$++((?:\\.|[^$\\])++)\$++")
_STATED = re.compile(r"(?:\b(?:is|are|equals|get|be)|:) (?=\$|-?\d)")
_IS_STATED = re.compile(r"The [^$\n]{1,60} is \$[^$]++\$\.\n+[A-Za-z ]{1,30}:.*\Z")
_NAME = re.compile(r"\\?[A-Za-z]{1,3}(?:_\{?\w\}?)?(?:\([a-z]\))?(?<!\\pi)")
_ALIGNMENT = re.compile(r"\\(?:begin|end)\{(?:align|equation|gather)\w*\*?\}|&(?= ?=)")
_CONCLUDES = re.compile(r"(?i)(?:so|therefore|thus|hence|finally|in conclusion|this gives)\b")
_JOINT = re.compile(r"(?:,|,? (?:and|or)) ")
_PROSE = re.compile(
    r"(?<![\\a-zA-Z{])(?!(?:sqrt|sin|cos|tan|cot|sec|csc|log|ln|exp|pi)\b)[a-zA-Z]{2,}+(?![\d^(])"
)
_ENDS_IN_A_NUMBER = re.compile(r"(?:[a-z] ?= ?)?(?:[-\d., {}/^]|\\(?:d?frac|sqrt|pi|times))+")
_UNIT_AFTER = re.compile(
    r"\}?\$* ?(?:\\[,; ] ?)?(?:\\text\{ ?)?((?:square |cubic )?[A-Za-z]++(?:(?:/| per )[a-z]++)?"
    r"(?:\^\d|[²³])?(?:(?<=illion) [a-z]++)?)\}?\$*(?: (?:long|wide|high|tall|away))?(?:[.,]|$|\n)"
)


class Measured(str):
    """A number that a word follows. The word may be no unit, so a vote counts the number alone."""

    with_unit: str


class ExpressionReader(Reader[str]):
    """Gives LaTeX: what is marked; else the whole reply, its last formula or its last number."""

    keeps_latex = True

    def read(self) -> Reading[str]:
        """With the unit or the scale that follows the answer, outside its box or formula."""
        found = super().read()
        if not (answer := found.answer) or (place := self._text.rfind(answer)) < 0:
            return found
        is_whole = not self._text[max(0, place - 1) : place].isdigit()
        unit = _UNIT_AFTER.match(self._text, place + len(answer)) if is_whole else None
        if not (unit and _ENDS_IN_A_NUMBER.fullmatch(answer)):
            return found
        measured = Measured(answer)
        measured.with_unit = f"{answer} \\text{{ {unit[1]}}}"
        return Reading(measured)

    def _marked(self, mark: Mark) -> Reading[str] | None:
        if mark.is_closed:
            return Reading(mark.text.strip("$ "))
        if formulas := _formulas(mark.text, at_start=True):
            return Reading(formulas[0])
        sentence = re.split(r", (?=[a-z]{2,} )|(?<=\d)\$(?!.*\$)", first_sentence(mark.text))[
            0
        ].rstrip(".")
        sentence = re.sub(r",? (?:or|and) (?=[a-z] ?=)", ", ", sentence)
        is_one_word = sentence.isalpha() and sentence not in ("correct", "right", "unclear")
        if is_one_word or not _PROSE.search(sentence):
            return Reading(sentence)
        if mark.is_label or sentence[0].isdigit():
            found = self._in_prose(sentence, ("" if mark.is_label else "The answer is "))
            return found if found.answer else None
        return None

    def _labelled(self, text: str) -> Reading[str] | None:
        # A formula that was stated in so many words has a better claim.
        if self._opens_with_answer(self._text) or _IS_STATED.match(self._text):
            return None
        if formulas := _formulas(text, at_start=True):
            rest = text.rpartition("$")[2]
            is_lone = not formulas[1:] and len(rest.split()) <= 2 and not re.search(r"\d", rest)
            return Reading(formulas[0].rstrip(".")) if is_lone else None
        # A word after it is a unit.
        text = re.sub(r"(?<=\d) [^\W\da-zA-Z]+$", "", text.rstrip(".$\n "))
        is_lone = text.isascii() and not (_PROSE.search(text) or "\n" in text)
        return Reading(text) if is_lone and re.search(r"\d", text) else None

    def _opens_with_answer(self, text: str) -> bool:
        sentence = first_sentence(text).rstrip(".")
        return bool(_FORMULA.fullmatch(sentence) or re.fullmatch(r"-?[\d./]+", sentence))

    def _bare(self, text: str) -> Reading[str]:
        if self._was_cut:
            return Reading(problem="The reply was cut off before it gave an answer.")
        if (whole := _FORMULA.fullmatch(text.rstrip("."))) or text.rstrip(".").isalpha():
            return Reading(whole[1].strip() if whole else text.rstrip("."))
        unbroken = _FORMULA.sub(
            lambda found: f"${' '.join(found[1].split())}$", _ALIGNMENT.sub("", text)
        )
        parts = [
            part for part in sentences(without_asides(unbroken)) if re.search(r"[\d$\\=]", part)
        ] or [text]
        last = parts[-1]
        # Of several sentences with mathematics, the last may be a check or a remark.
        is_stated = last.startswith("The ") and _STATED.search(last)
        if parts[1:] and not (is_stated or _CONCLUDES.match(last) or _is_working(parts)):
            return _SEVERAL
        if last and not re.search(r"[$:]|\\boxed", last) and not _PROSE.search(last):
            return Reading(last.rstrip(".").removeprefix("=").strip())
        return self._in_prose(last)

    def _in_prose(self, sentence: str, lead: str = "") -> Reading[str]:
        if "either" in sentence:
            return _SEVERAL
        formulas = _formulas(sentence)
        # The "$x$" of "$x$ is 5" is what was asked for, and not the answer.
        if formulas and (stated := list(_STATED.finditer(sentence))):
            rest = sentence[stated[-1].end() :]
            if following := _formulas(rest, at_start=True):
                return Reading(following[0])
            return self._in_prose(rest.partition("$")[0], "The answer is ")
        if formulas:
            values = [formula for formula in formulas if not _NAME.fullmatch(formula)]
            return Reading(values[0]) if len(values) == 1 else _SEVERAL
        number = NumberReader(lead + sentence, self._asked).read().answer
        if number and not re.search(r"[\\=]", sentence):
            return Reading(str(number.value) + ("\\%" if number.is_percent else ""))
        tail = re.split(r" (?:is|are|equals|get) ", sentence)[-1].rstrip(".")
        return Reading(tail) if tail and not _PROSE.search(tail) else _NONE


def _is_working(parts: list[str]) -> bool:
    """True if it ends in lines of equations with no words, whose last is the result."""
    return all("=" in part and not _PROSE.search(_FORMULA.sub("", part)) for part in parts[-2:])


def _formulas(text: str, *, at_start: bool = False) -> list[str]:
    """Those joined by a comma, "and" or "or" are one answer, of several parts."""
    groups: list[list[str]] = []
    end = 0
    for found in _FORMULA.finditer(text):
        if not (groups and _JOINT.fullmatch(text, end, found.start())):
            groups.append([])
        groups[-1].append(found[1].strip())
        end = found.end()
    return [] if at_start and not _FORMULA.match(text) else [", ".join(each) for each in groups]


class PhraseReader(Reader[str]):
    """Gives the rest of the line after the last mark, for an answer of no particular kind."""

    def _marked(self, mark: Mark) -> Reading[str] | None:
        line = mark.text.partition("\n")[0].rstrip(". ")
        return Reading(line) if line else None

    def _opens_with_answer(self, text: str) -> bool:
        return False

    def _bare(self, text: str) -> Reading[str]:
        return _NONE
