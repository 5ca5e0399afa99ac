"""Reading which choice a judge made."""

import re
from collections.abc import Sequence
from typing import Literal

from evals.checks.reading.json_fields import Field, split_json
from evals.checks.reading.labels import labels_for
from evals.checks.reading.markdown import plain
from evals.checks.reading.marks import REACH, corrections
from evals.checks.reading.verdict_markers import (
    FINAL_WORDS,
    VAGUE_NAMES,
    VERDICT_NAMES,
    Prose,
    Rank,
    Sign,
    ends_line,
    unboxed,
)

MatchFn = Literal["starts_or_endswith", "exact", "include", "endswith"]

#: The keys of a JSON verdict, the likeliest first.
_KEYS = [
    re.compile(f"(?i){names}")
    for names in (rf"(?:{'|'.join(FINAL_WORDS)})[\W_]?(?:{VERDICT_NAMES}|answer)?", VERDICT_NAMES)
]
_VAGUE_KEY = re.compile(f"(?i){VAGUE_NAMES}")
_NO_VERDICT_KEY = re.compile(
    r"(?i)reason|expla|rational|justif|comment|feedback|analys|thought|note|why|confiden|^id$"
)
_TRUTH = {"true": ("yes", "y", "pass", "correct"), "false": ("no", "n", "fail", "incorrect")}


class VerdictReader:
    """Reads one judge's reply. `choice_is_last` says where the judge was told to put its choice."""

    def __init__(
        self,
        reply: str,
        choices: Sequence[str],
        *,
        choice_is_last: bool = True,
        match_fn: MatchFn = "starts_or_endswith",
        was_cut: bool = False,
    ) -> None:
        self._reply, self._labels = reply, labels_for(tuple(choices))
        self._choice_is_last, self._match_fn, self._was_cut = choice_is_last, match_fn, was_cut
        self._fields, prose = split_json(reply)
        self._text = self._without_scale(unboxed(plain(prose)))

    def read(self) -> str | None:
        """None if it gives no choice, or several with nothing to tell them apart."""
        if (whole := self._reply.strip()) in self._labels.labels:
            return None if self._was_cut and self._choice_is_last else whole
        if not (signs := self._signs()):
            return None
        best = _best(self._after_corrections(signs))
        if len({sign.choice for sign in best}) == 1:
            return best[0].choice
        if best[0].rank == Rank.MARKED:  # Each may be about one criterion.
            return next((sign.choice for sign in signs if sign.rank == Rank.AS_TOLD), None)
        return None

    def _signs(self) -> list[Sign]:
        prose, anywhere = Prose(self._text, self._labels), self._match_fn != "starts_or_endswith"
        lines = list(prose.in_lines(choice_is_last=self._choice_is_last, anywhere=anywhere))
        signs = [*prose.marked(), *prose.stated()]
        if self._was_cut:
            signs = list(filter(self._is_settled, signs))
            lines = [s for s in lines if s.rank == Rank.AS_TOLD and not self._choice_is_last]
        return [*filter(self._is_in_place, signs + lines), *self._in_json()]

    def _after_corrections(self, signs: list[Sign]) -> list[Sign]:
        """The signs that follow the judge's last change of mind, if it gave a verdict again."""
        first, last_start = _best(signs)[0], max(sign.start for sign in signs)
        cues = [cue for cue in corrections(self._text, first.end) if cue.end <= last_start]
        if not cues:
            return signs
        later = [sign for sign in signs if sign.start >= cues[-1].end]
        again = _best(later)[0]
        is_retracted = any(cue.is_retraction for cue in cues)
        is_new = is_retracted or again.rank >= first.rank or again.start == cues[-1].end
        return later if is_new and again.rank >= Rank.LONE_LINE else signs

    def _without_scale(self, text: str) -> str:
        """Where the highest choice is 5, "4/5" and "4 on a scale of 1 to 5" are 4."""
        if not self._labels.are_numbers:
            return text
        numbers = list(map(int, self._labels.labels))
        span = rf"{min(numbers)} ?(?:-|to) ?{max(numbers)}"
        scale = (
            rf"(?:(?:stars?|points?) )?(?:/|out of|of) ?{max(numbers)}"
            rf"|on a (?:scale (?:of|from) {span}|{span} scale)"
        )
        text = re.sub(rf"(?i)(?<=[\d\]]) ?(?:\((?:{scale})\)|(?:{scale}))(?![.,/]?\d)", "", text)
        return re.sub(rf"(?i)on a scale (?:of|from) {span}", "", text)

    def _in_json(self) -> list[Sign]:
        """The outermost fields with a verdict's name; else any whose value is a choice."""
        fields = [
            field
            for field in self._fields
            if not (_NO_VERDICT_KEY.search(field.key) or (field.is_open and self._was_cut))
        ]
        for keys in _KEYS:
            if named := [field for field in fields if keys.fullmatch(field.key)]:
                depth = min(field.depth for field in named)
                return self._of_fields([f for f in named if f.depth == depth], Rank.CONCLUDED)
        giving = [field for field in fields if field.depth == 1 and self._in_field(field)]
        vague = [field for field in giving if _VAGUE_KEY.fullmatch(field.key)]
        return self._of_fields(vague or giving, Rank.EDGE_OF_A_LINE)

    def _of_fields(self, fields: list[Field], rank_in_prose: Rank) -> list[Sign]:
        """Amid prose, an object may be a quotation of the answer that is being judged."""
        rank = rank_in_prose if any(map(str.isalpha, self._text)) else Rank.BRACKETED
        return [Sign(rank, 0, 0, self._in_field(field)) for field in fields]

    def _in_field(self, field: Field) -> str | None:
        value = self._without_scale(plain(field.value[:REACH]))
        truths = filter(None, map(self._labels.spelled, _TRUTH.get(value.lower(), ())))
        return self._labels.alone(value) or next(truths, None)

    def _is_in_place(self, sign: Sign) -> bool:
        """A `match_fn` that the user chose holds for every way of giving a verdict in prose."""
        starts_line = self._text[sign.start - 1 : sign.start] in ("", "\n")
        if self._match_fn == "exact" and not starts_line:
            return False
        return self._match_fn not in ("exact", "endswith") or ends_line(self._text, sign.end)

    def _is_settled(self, sign: Sign) -> bool:
        """Where a reply was cut off, "A" may be the start of "A subset", and 1 that of 10."""
        if sign.end < len(self._text) or not self._reply[-1:].isalnum() or sign.choice is None:
            return sign.rank >= Rank.STATED
        starts = sum(label.startswith(sign.choice) for label in self._labels.labels)
        return sign.rank >= Rank.MARKED and starts == 1 and sign.choice not in ("A", "I", "No")


def _best(signs: list[Sign]) -> list[Sign]:
    """In the order of the reply."""
    top = max(sign.rank for sign in signs)
    return sorted((sign for sign in signs if sign.rank == top), key=lambda sign: sign.start)
