"""The places in a judge's prose that give a verdict, each with how far it can be trusted."""

import re
from collections.abc import Iterator
from enum import IntEnum, auto
from typing import NamedTuple

from evals.checks.reading.labels import Labels, Named, ends_clause, is_denied, preceded_by


class Rank(IntEnum):
    """How surely a place holds the verdict. Only the highest that a reply has counts."""

    EDGE_OF_A_LINE = auto()  # "Yes, it does", "so it is D"
    EDGE_OF_THE_REPLY = auto()  # "so it is D", in the line where the judge was told to choose.
    IN_PART = auto()  # "Clarity score: 3", "A is better at spelling"
    LONE_LINE = auto()
    STATED = auto()  # "A is better than B", "The answer is D", "I give it 2"
    CONCLUDED = auto()  # "Therefore, A is better", or the choice alone at the other end.
    AS_TOLD = auto()  # The choice alone, where the judge was told to put it.
    MARKED = auto()  # "Verdict: D", "Score: 4/5"
    BRACKETED = auto()  # "[[B]]", or a field of a reply that is all JSON.
    FINAL = auto()  # "Final verdict: D", "Overall score: 4"


class Sign(NamedTuple):
    """One place that gives a verdict."""

    rank: Rank
    start: int
    end: int
    #: None if it gives several, or one that the rubric lacks.
    choice: str | None


VERDICT_NAMES = "verdict|score|rating|grade|choice|decision|judge?ment|winner|label|classification"
#: These may also be about the answer that is being judged.
VAGUE_NAMES = "answer|result|conclusion|evaluation|assessment|option"
FINAL_WORDS = ("final", "overall", "total", "revised")

_NAME = re.compile(
    rf"""(?imx)
    (?:\b(?P<before>[a-z']{{1,20}})\ )?(?<![a-z_/"])
    (?:(?P<sure>{VERDICT_NAMES}|overall|結論|判定|評価|结论|评分)|{VAGUE_NAMES}|答え|答案)
    (?:\ ?\([^()\n]{{1,30}}\))?
    (?:\ ?(?:[:=—\]>|は是为]|-\ |$)|\ (?P<verb>is|of|would\ be)\b(?:\ therefore)?:?)
    \s*+(?:an?\ (?=\d))?
    """
)
_NO_QUALIFIER = (None, "the", "my", "our", "a", "so", "therefore")
_BRACKETS = re.compile(r"\[\[([^\[\]\n]{1,80})\]\]")
_BOX = re.compile(r"(?:\${1,2}\s?)?\\boxed\{([^{}\n]{1,80})\}(?:\s?\$++)?")
_OPINION = re.compile(
    r"(?i)\bI(?:'d|'ll| would| will)? (?:(?:give|rate|score|grade|award|assign)"
    r"(?: (?:it|this|that|the))?(?: (?:answer|response|reply|submission))?(?: as| with)?(?: an?)?"
    r"(?: (?:score|rating|grade) of)?|choose|pick|select|prefer|go with|say):? "
    r"|\bthe (?:better|best|winning|preferred) (?:answer|response|output|one|assistant) is:? "
    r"|\b(?:deserves|earns|merits) an? "
)
_WINS = re.compile(
    r"(?i)(?:'s)?(?: (?:answer|response|reply|output))? (?:wins|(?:is|was) (?:the )?"
    r"(?:(?:slightly|clearly|much|far|somewhat|overall|therefore|marginally) )?(?:an? )?"
    r"(?:better|best|superior|preferred|preferable|winner)\b"
    r"(?: (?:one|answer|response|reply|output|choice|option))?)(?P<than> (?:than|to) )?"
)
_IN_PART = re.compile(r"(?i)(?:'s \w+)? (?:at|in|on|for|with|when|regarding|\w+ed)\b|,? but\b|\?")
_SUPPOSED = re.compile(r"(?i)\b(?:if|whether|or|nor) $")
_CONCLUDING = re.compile(r"(?i)\b(?:therefore|overall|thus|hence|conclusion|on balance)\b[^.\n]*$")
_LEADS_TO = re.compile(
    r"(?i)(?:[^\w ]|\b(?:so|is(?: an?)?|it's(?: an?)?|be|thus|therefore|hence)|[は是为]) ?$"
)
# A verdict that a sentence quotes may be the instruction's, or that of the answer being judged.
_CITED = re.compile(rf"""(?i)(?:[\w,] ["']|\bor )(?:{VERDICT_NAMES}): $""")
_YES_OR_NO = re.compile(r"(?im) ?[:?] ?(?:yes|no|true|false|[01])\b")
_ITEM = re.compile(r"[:|-] ?$")
_LINE_END = re.compile(r"(?:です)?[ .!]{0,9}(?:\n|\Z)")
_OTHER_SCALE = re.compile(r" ?(?:/|out of|- ?\d)")


def unboxed(text: str) -> str:
    """A judge may box its own answer to the question, so a box counts only by where it stands."""
    return _BOX.sub(lambda box: box[1].strip(), text)


class Prose:
    """A judge's reply as `plain` text, without its JSON."""

    def __init__(self, text: str, labels: Labels) -> None:
        self._text, self._labels = text, labels
        self._inner_lines = range(text.find("\n"), text.rfind("\n")) if "\n" in text else range(0)

    def marked(self) -> Iterator[Sign]:
        text, labels = self._text, self._labels
        for found in _BRACKETS.finditer(text):
            held = found[1].strip()
            is_an_example = text.startswith((" if", '"'), found.end())
            if not is_an_example and (labels.at(held) or held[:1].isdigit()):
                yield Sign(Rank.BRACKETED, *found.span(), labels.alone(held))
        for name in _NAME.finditer(text):
            is_draft = str(name["before"]).lower() in ("initial", "preliminary", "first")
            is_second = str(name["before"]).lower() == "or"
            if not (is_draft or is_second or is_denied(text, name.start())) and (
                sign := self._after(name)
            ):
                yield sign

    def _after(self, name: re.Match[str]) -> Sign | None:
        """What follows a name such as "Verdict:"."""
        text, rank = self._text, _rank_of(name)
        if not (named := self._labels.at(text, name.end(), mid_sentence=bool(name["verb"]))):
            # "Score: 4.5" is a verdict, though not one of the choices.
            is_number = self._labels.are_numbers and text[name.end() : name.end() + 1].isdigit()
            is_verdict = is_number and rank >= Rank.MARKED
            return Sign(rank, name.end(), name.end() + 1, None) if is_verdict else None
        is_a_label = name["sure"] and not name["verb"] and not name[0].endswith("\n")
        if is_a_label and not text.startswith((" is ", " was ", " has ", "?"), named.end):
            return self._sign(rank, named)
        if not (self._stands_apart(named) or self._labels.is_hedged(text, named)):
            return None
        if not name["sure"]:
            goes_on = named.label.isdecimal() and not ends_line(text, named.end)
            is_inner = name["verb"] and named.start in self._inner_lines
            if rank == Rank.IN_PART or goes_on or is_inner:
                return None
        return self._sign(rank, named)

    def stated(self) -> Iterator[Sign]:
        text = self._text
        for opinion in _OPINION.finditer(text):
            named = self._labels.at(text, opinion.end(), mid_sentence=True)
            if named and not is_denied(text, opinion.start()):
                in_part = _IN_PART.match(text, named.end)
                yield self._sign(Rank.IN_PART if in_part else Rank.STATED, named)
        for named in self._labels.within(text):
            wins = _WINS.match(text, named.end)
            if wins and not preceded_by(_SUPPOSED, text, named.start):
                yield self._winner(named, wins)

    def _winner(self, named: Named, wins: re.Match[str]) -> Sign:
        text, rank = self._text, Rank.STATED
        loser = self._labels.at(text, wins.end(), mid_sentence=True) if wins["than"] else None
        end = loser.end if loser else wins.end()
        lead = text[max(0, named.start - 80) : named.start]
        is_conceded = lead.lower().endswith(("although ", "while ", "though "))
        if is_conceded or _IN_PART.match(text, end) or (wins["than"] and not loser):
            rank = Rank.IN_PART
        elif _CONCLUDING.search(lead) or text.startswith(" overall", end):
            rank = Rank.CONCLUDED
        return Sign(rank, named.start, end, named.label)

    def in_lines(self, *, choice_is_last: bool, anywhere: bool) -> Iterator[Sign]:
        """Lines that are a choice, or start or end with one; with `anywhere`, that hold one."""
        lines = list(re.finditer(r".+", self._text))[:: -1 if choice_is_last else 1]
        alone = {line: choice for line in lines if (choice := self._labels.alone(line[0]))}
        # Choices that have text under them are headings, as in a section for each answer.
        headed = {choice for line, choice in alone.items() if line.end() < len(self._text)}
        for line in lines:
            if choice := alone.get(line):
                if line.end() < len(self._text) and (len(headed) > 1 or line[0].endswith(":")):
                    continue
                at_an_end = Rank.AS_TOLD if line is lines[0] else Rank.CONCLUDED
                is_inner = line is not lines[0] and line is not lines[-1]
                yield Sign(Rank.LONE_LINE if is_inner else at_an_end, *line.span(), choice)
                continue
            rank = Rank.EDGE_OF_THE_REPLY if line is lines[0] else Rank.EDGE_OF_A_LINE
            previous: Named | None = None
            for named in self._labels.within(self._text, *line.span()):
                is_second = previous and self._labels.is_hedged(self._text, previous)
                previous, sign = named, self._sign(rank, named)
                if is_denied(self._text, named.start):
                    continue
                is_first = named.start - line.start() < 9 and not any(
                    map(str.isalnum, self._text[line.start() : named.start])
                )
                if is_first and self._opens_line(named):
                    yield sign._replace(rank=Rank.EDGE_OF_A_LINE)
                elif (anywhere and named.is_exact) or self._closes_line(named):
                    sign = sign._replace(choice=None) if is_second else sign
                    # A judge may go through the criteria, as in "Polite: Y", a line for each.
                    is_an_item = preceded_by(_ITEM, self._text, named.start)
                    yield sign._replace(rank=Rank.EDGE_OF_A_LINE) if is_an_item else sign

    def _opens_line(self, named: Named) -> bool:
        following = self._text[named.end : named.end + 3]
        if named.label == "1" and (following.startswith(". ") or named.is_bracketed):
            return False  # It starts a list.
        # "correct: no" names a question and not a choice.
        return self._stands_apart(named) and not _YES_OR_NO.match(self._text, named.end)

    def _stands_apart(self, named: Named) -> bool:
        starts_sentence = self._text[named.end + 1 : named.end + 2].isupper()
        return ends_clause(self._text, named) or (named.is_bracketed and starts_sentence)

    def _closes_line(self, named: Named) -> bool:
        """In "the rest is correct", a word that is not spelled as the choice is just a word."""
        text, start = self._text, named.start
        is_a_word = not named.is_exact and text.endswith((" is ", " be ", " a "), 0, start)
        if is_a_word or preceded_by(_CITED, text, start):
            return False
        return ends_line(text, named.end) and preceded_by(_LEADS_TO, text, start)

    def _sign(self, rank: Rank, named: Named) -> Sign:
        is_unclear = self._labels.is_hedged(self._text, named) or (
            named.label.isdecimal() and _OTHER_SCALE.match(self._text, named.end)
        )
        return Sign(rank, named.start, named.end, None if is_unclear else named.label)


def _rank_of(name: re.Match[str]) -> Rank:
    before = name["before"] and name["before"].lower()
    if before in FINAL_WORDS:
        return Rank.FINAL if name["sure"] else Rank.CONCLUDED
    if before not in _NO_QUALIFIER:
        return Rank.IN_PART
    return Rank.MARKED if name["sure"] and (before == "my" or not name["verb"]) else Rank.STATED


def ends_line(text: str, position: int) -> bool:
    return bool(_LINE_END.match(text, position))
