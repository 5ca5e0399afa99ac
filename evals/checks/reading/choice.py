"""Reading which of a question's options a reply gives."""

import re
import string
from collections.abc import Iterable, Sequence

from evals.checks.reading.labels import Named, ends_clause, is_denied, labels_for, preceded_by
from evals.checks.reading.markdown import plain
from evals.checks.reading.marks import REACH, Mark, after_a_label
from evals.checks.reading.reader import Reader, Reading, first_sentence, sentences
from evals.checks.reading.whole import contains_whole

_NONE: Reading[str] = Reading(problem="The reply names no option.")
_SEVERAL: Reading[str] = Reading(problem="The reply names several options.")

#: Of a long reply with no mark, so many characters are read at each end.
_BARE_REACH = 5000

_CHOSEN = re.compile(
    r"(?i)(?:\b(?:(?:I|we|'d|'ll|will|would|should|must) (?:choose|pick|select)|(?:go|going) with"
    r"|(?:right|correct|best) one(?: here)? is|(?:I|I'd|would) say|I think|corresponds to"
    r"|matches|leaves|(?:it|that|which)(?:'s| is| (?:must|has to|should|would) be))|选|选择):? ?$"
)
_PRAISED = re.compile(
    r"(?im)(?P<text>\.? [^.\n]{1,60}?)??,? (?:is|seems|would be) (?:the |my )?(?:only |most )?"
    r"(?:correct|right|best|true|accurate|appropriate|answer)(?: (?:answer|option|choice|one))?"
    r"(?: ?[.,!:;]|$| (?:because|since|as|here)\b)"
)
_REJECTED = re.compile(r"(?i)[^.\n]{0,80}?\b(?:is|are) (?:wrong|incorrect|false|not)\b")
_TICKED = re.compile(r"(?i)[✅✓✔]|(?:[-:(—.]|this is) ?correct\b(?! ?(?:only|if|but|in)\b)")
_THE_OTHERS = re.compile(r"(?i)\b(?:others|other (?:options|choices|answers))\b")
_CONCLUDES = re.compile(r"(?i)(?:so|therefore|thus|hence|in conclusion|overall)\b")
_DOUBTS = re.compile(r"(?i)\b(?:not|no|neither|nor|never|cannot|unsure|wrong|incorrect)\b|n't|\?")


class ChoiceReader(Reader[str]):
    """Gives the option's letter. The reply may name it by that letter or by its text."""

    def __init__(
        self, reply: str, options: Sequence[str], asked: str = "", *, was_cut: bool = False
    ) -> None:
        letters = string.ascii_uppercase[: len(options)]
        self._letters = labels_for(letters)
        self._options = {
            letter: _trimmed(plain(text)) for letter, text in zip(letters, options, strict=True)
        }
        super().__init__(reply, asked, was_cut=was_cut)

    def read(self) -> Reading[str]:
        return self._alone(self._text) or super().read()

    def _may_answer(self, text: str) -> bool:
        named = (each for each in self._letters.within(text) if each.is_exact)
        return any(named) or any(self._mentioned(text[:_BARE_REACH], denied_too=True))

    def _labelled(self, text: str) -> Reading[str] | None:
        """It gives way to a choice that the reply has made in so many words."""
        word, _, rest = text.partition(" ")  # As in "letra C".
        found = self._alone(text) or (self._alone(rest) if word[3:].isalpha() else None)
        if not found:
            return None
        first, *others = list(filter(None, self._text[-_BARE_REACH:].split("\n")))
        earlier = filter(None, map(after_a_label, [first, *others]))
        if set(filter(None, map(self._alone, earlier))) - {found}:
            return _SEVERAL
        is_a_list = others and self._listed(others[0])
        opening = None if is_a_list else self._alone(self._text.partition("\n")[0])
        said = {*([opening.answer] if opening else []), *self._stated(self._text[-_BARE_REACH:])}
        return found if said <= {found.answer} else None

    def _marked(self, mark: Mark) -> Reading[str] | None:
        line, _, rest = mark.text.partition("\n")
        if mark.is_label and self._opens_a_list(line, rest):
            return None
        found = self._opening(line, mid_sentence=not mark.is_label)
        if not found and (mark.is_label or mark.is_closed):
            found = _agreed(self._mentioned(first_sentence(line)))
        return found

    def _opens_with_answer(self, text: str) -> bool:
        named = self._letters.at(text)
        return bool(self._alone(first_sentence(text)) or (named and ends_clause(text, named)))

    def _bare(self, text: str) -> Reading[str]:
        if len(text) > 2 * _BARE_REACH:
            text = f"{text[:_BARE_REACH]} ...\n... {text[-_BARE_REACH:]}"
        lines = [line for line in text.split("\n") if line]
        if not lines:
            return _NONE
        edges = lines[:1] + ([] if self._was_cut else lines[1:][-1:])
        if found := _agreed(filter(None, map(self._letters.alone, edges))):
            return found
        if (first := after_a_label(lines[0])) and (found := self._labelled(first)):
            return found
        if (at_edges := self._at_edges(lines, edges[-1])) == _SEVERAL:
            return _SEVERAL
        parts = sentences(text)
        if not self._was_cut and _CONCLUDES.match(parts[-1]):
            concluded = _agreed(self._stated(parts[-1])) or _agreed(self._mentioned(parts[-1]))
            if concluded and concluded.answer:
                return concluded
        opening = [at_edges.answer] if at_edges and at_edges.answer else []
        if found := _agreed([*self._stated(text), *opening]):
            return found
        # A reply that weighs several options has to say which it takes.
        if len(parts) > 1 and len(set(self._mentioned(text, denied_too=True))) > 1:
            return _SEVERAL
        outer = [] if self._was_cut else [*self._mentioned(parts[0]), *self._mentioned(parts[-1])]
        return _agreed(outer) or _NONE

    def _at_edges(self, lines: list[str], last: str) -> Reading[str] | None:
        """The option that opens the reply or has a line to itself, unless it lists the options."""
        listed = {line: named.label for line in lines if (named := self._listed(line))}
        if len(set(listed.values())) > 1:
            return self._in_a_list(lines, listed)
        named, inner = self._letters.at(lines[0]), [] if self._was_cut else list(listed)[:1]
        is_prose = named and not (ends_clause(lines[0], named) or self._alone(lines[0]))
        found = {None if is_prose else self._opening(lines[0]), *map(self._alone, [*inner, last])}
        found.discard(None)
        return _SEVERAL if len(found) > 1 else next(iter(found), None)

    def _in_a_list(self, lines: list[str], listed: dict[str, str]) -> Reading[str] | None:
        """Among lines that each start with a letter, the one that is ticked or that came first."""
        ticked = {label for line, label in listed.items() if _TICKED.search(line)}
        if len(ticked) == 1:
            return Reading(ticked.pop())
        # A list of all the options starts with A, and has nothing before B that sets A apart.
        is_set_apart = listed.get(lines[0]) != "A" or _THE_OTHERS.search(lines[1])
        return self._alone(lines[0]) if is_set_apart else None

    def _alone(self, text: str) -> Reading[str] | None:
        """A text that is just a letter, an option's text, or both."""
        if len(text) > REACH + max(map(len, self._options.values())):
            return None
        if letter := self._letters.alone(text):
            return Reading(letter)
        if by_text := self._by_text(text):
            return _agreed(by_text)
        if not (named := self._letters.at(text, mid_sentence=True)):
            return None
        by_text = self._by_text(text[named.end :].lstrip(" .:,").removeprefix("- "))
        if named.label in by_text:
            return Reading(named.label)
        return _SEVERAL if by_text and self._letters.at(text) else None

    def _by_text(self, text: str) -> list[str]:
        """Case decides only between options that differ in nothing else."""
        if not (text := _trimmed(text)):
            return []
        alike = [k for k, option in self._options.items() if option.casefold() == text.casefold()]
        return [letter for letter in alike if self._options[letter] == text] or alike

    def _opening(self, line: str, *, mid_sentence: bool = False) -> Reading[str] | None:
        """The option that a line starts with."""
        sentence = first_sentence(line)
        if found := self._alone(line) or self._alone(sentence):
            return found
        if named := self._letters.at(line, mid_sentence=mid_sentence):
            if self._letters.is_hedged(line, named):
                return _SEVERAL
            is_asked = line.startswith("?", named.end)
            is_rejected = not line.startswith((",", ";"), named.end) and _REJECTED.match(line)
            return None if is_asked or (is_rejected and not mid_sentence) else Reading(named.label)
        clause = re.split(r",? (?:because|since|as|which|not)\b", sentence)[0]
        return self._alone(clause)

    def _listed(self, line: str) -> Named | None:
        named = self._letters.at(line)
        return named if named and named.is_exact and _is_set_off(line, named) else None

    def _opens_a_list(self, line: str, rest: str) -> bool:
        first, second = self._listed(line), self._listed(rest)
        return bool(first and second and not self._letters.alone(line) and first.label == "A")

    def _stated(self, text: str) -> Iterable[str]:
        """Each letter of which the text says "I pick C" or "C is correct"."""
        for named in self._letters.within(text):
            if not (named.is_exact or text[named.start] == "(") or is_denied(text, named.start):
                continue
            if preceded_by(_CHOSEN, text, named.start):
                rest = first_sentence(text[named.start : named.start + REACH])
                if self._letters.is_hedged(text, named):
                    yield from self._options
                elif ends_clause(text, named) or self._alone(rest) or rest.startswith("("):
                    yield named.label
            elif text.endswith(" is ", 0, named.start) and self._has_its_text(text, named):
                yield named.label
            elif praised := _PRAISED.match(text, named.end):
                own_text = (praised["text"] or "").lstrip(". ")
                if not own_text or named.label in self._by_text(own_text):
                    yield named.label

    def _has_its_text(self, text: str, named: Named) -> bool:
        """True for a letter whose option's text ends the line."""
        rest = text[named.end : named.end + REACH].partition("\n")[0]
        return named.label in self._by_text(rest.lstrip(" .:,"))

    def _mentioned(self, text: str, *, denied_too: bool = False) -> Iterable[str]:
        """Each option that it speaks of, as "(C)", as "option C" or by its text."""
        text = text if denied_too else re.sub(r",? (?:and |but )?not\b[^,.]{1,60}\.?$", "", text)
        if not denied_too and _DOUBTS.search(text) and not self._by_text(text):
            return
        for named in self._letters.within(text):
            is_pointed_at = named.end - named.start > 1 and text[named.start] not in "$'\""
            if named.is_exact and (is_pointed_at or self._letters.is_hedged(text, named)):
                yield from self._options if self._letters.is_hedged(text, named) else named.label
        folded = text.casefold().replace("$", "")
        options = {k: v.casefold() for k, v in self._options.items() if len(v) > 1 or v.isdigit()}
        # "Dark red" is taken out before "red" is looked for.
        for option in sorted(set(options.values()), key=len, reverse=True):
            if contains_whole(folded, option):
                yield from (letter for letter in options if options[letter] == option)
                folded = folded.replace(option, "\0")


def _is_set_off(line: str, named: Named) -> bool:
    return named.is_bracketed or ends_clause(line, named)


def _trimmed(text: str) -> str:
    text = text.replace("\\$", "").replace("$", "").replace("\\%", "%")
    return " ".join(text.split()).rstrip(".!").strip("\"' ").rstrip(".")


def _agreed(letters: Iterable[str]) -> Reading[str] | None:
    distinct = set(letters)
    return _SEVERAL if len(distinct) > 1 else Reading(distinct.pop()) if distinct else None


def opening_option(reply: str, options: Sequence[str]) -> str | None:
    """The longest option that the reply opens with, as a word and after any punctuation."""
    found = (option for option in options if re.match(rf"\W*{re.escape(option)}(?!\w)", reply))
    return max(found, key=len, default=None)
