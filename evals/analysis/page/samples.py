"""The samples, as the page's scripts read them.

Prompts repeat from sample to sample and from run to run, so a text is held once and named by its
place in `texts`; likewise a turn, in `turns`.
"""

import base64
import hashlib
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

from evals import wording
from evals.analysis.page.conversation import JUDGES_PROMPT, ShownTurn, conversation, grading_turns
from evals.analysis.page.grades import GradeScale, PreferenceScale
from evals.analysis.page.views import View
from evals.analysis.results import Results
from evals.analysis.transcripts import Transcript, transcripts
from evals.core import OVER_LIMIT, JsonObject, SampleKey, excerpt
from evals.store.tally import CHECK_PREFIX, CONTRADICTION, PREFERENCE, is_of_a_check
from evals.util.quoting import printable

T = TypeVar("T")

MAX_MEGABYTES = 50

_STORED = re.compile(r"images/([0-9a-f]{64})\.(png|jpeg|gif|webp)")
_INLINE = re.compile(r"data:image/(png|jpeg|gif|webp);base64,[A-Za-z0-9+/]+={0,2}")


class Stored(NamedTuple):
    """Where a sample is in the store, and what a row needs to know of it."""

    place: int
    state: str
    #: The filters that any of its repeats passes, whichever run it is in.
    tags: frozenset[str]
    failed_checks: frozenset[str]
    group: str | None
    #: True if any of its repeats has steps or a state to compare.
    is_episode: bool


class Store:
    """The page's texts, turns, images and samples, each held once."""

    def __init__(self) -> None:
        self._texts: dict[str, int] = {}
        self._turns: dict[tuple[object, ...], int] = {}
        #: The turns that would make a search find every sample.
        self._unsearched: set[int] = set()
        self._images = Images()
        self._samples: list[JsonObject] = []
        self._runs: dict[tuple[Results, str | None], dict[SampleKey, Stored]] = {}

    def contents(self) -> JsonObject:
        return {
            "samples": self._samples,
            "turns": list(self._turns),
            "unsearched": sorted(self._unsearched),
            "texts": [printable(text.replace("\r\n", "\n")) for text in self._texts],
            "images": self._images.urls,
        }

    def text(self, text: str) -> int:
        return _place(self._texts, text)

    def samples_of(self, run: Results, view: View) -> dict[SampleKey, Stored]:
        """A baseline is read once for all its comparisons."""
        if (run, metric := view.metric) not in self._runs:
            scale = PreferenceScale if view.kind == "versus" else GradeScale
            grading = scale(run, metric, view.higher_is_better)
            ordered = sorted(transcripts(run), key=lambda each: each.key.place)
            self._runs[run, metric] = {
                key: self._add(run, grading, list(repeats))
                for key, repeats in itertools.groupby(ordered, lambda each: each.key.sample)
            }
            self._unsearched |= self._shared_messages(self._runs[run, metric].values())
        return self._runs[run, metric]

    def _shared_messages(self, run: Iterable[Stored]) -> set[int]:
        """Such as a system prompt. A request that failed is not in the log."""
        answered = (self._samples[each.place] for each in run if "errors" not in each.tags)
        turns = [sample["repeats"][0]["turns"] for sample in answered]
        shared = set(turns[0]).intersection(*turns[1:]) if turns[1:] else set()
        return {
            place for turn, place in self._turns.items() if place in shared and turn[0] == "message"
        }

    def _add(self, run: Results, grading: GradeScale, repeats: list[Transcript]) -> Stored:
        opening = grading.opening(repeats)
        shown = repeats[opening]
        sample: JsonObject = self._graded(grading, repeats)
        sample |= {
            "id": self.text(str(shown.key.sample_id)),
            "input": self.text(shown.question),
            "expected": self.text(shown.expected),
            **self._optional(name=shown.row_id, rival=shown.rival_reply),
            "opening": opening,
            "repeats": [self._repeat(run, grading, each) for each in repeats],
        }
        self._samples.append(sample)
        tags = {tag for each in repeats for tag in _tags(each)}
        tags |= {"invalid" for each in sample["repeats"] if each["state"] == "invalid"}
        failed = (str(c["name"]) for each in repeats for c in each.checks if c["passed"] is False)
        group = shown.outcome.get("group")
        place = len(self._samples) - 1
        is_episode = any(each.has_steps or each.state is not None for each in repeats)
        return Stored(place, sample["state"], frozenset(tags), frozenset(failed), group, is_episode)

    def _repeat(self, run: Results, grading: GradeScale, sample: Transcript) -> JsonObject:
        return self._graded(grading, [sample]) | {
            "number": sample.key.repeat + 1,
            "reply": self.text(sample.reply),
            **self._optional(note=_note(sample)),
            "facts": [self.text(f"{name}: {value}") for name, value in _facts(sample)],
            "turns": [self._turn(turn, run) for turn in conversation(sample)],
            "grading": [self._turn(turn, run) for turn in grading_turns(sample)],
        }

    def _optional(self, **texts: str | None) -> JsonObject:
        return {name: self.text(text) for name, text in texts.items() if text is not None}

    def _graded(self, grading: GradeScale, repeats: Sequence[Transcript]) -> JsonObject:
        state, text = grading.grade(repeats)
        return {"state": state, "grade": self.text(text)}

    def _turn(self, turn: ShownTurn, run: Results) -> int:
        kind, title, text, step = turn
        content = self._images.add(text, run.folder) if kind == "image" else text
        if isinstance(content, str):
            kind, content = "note" if kind == "image" else kind, self.text(content)
        stored = kind, self.text(title), content
        place = _place(self._turns, (*stored, step) if step else stored)
        if (kind, title) == ("aside", JUDGES_PROMPT):
            self._unsearched.add(place)
        return place


def _place(table: dict[T, int], item: T) -> int:
    return table.setdefault(item, len(table))


def _tags(sample: Transcript) -> Iterator[str]:
    for tag, fact in ("errors", "error"), ("truncated", "truncated"), ("unread", "unread"):
        if fact in sample.outcome:
            yield tag
    if any(map(is_of_a_check, sample.outcome.get("unscored_checks", ()))):
        yield "invalid"
    if (scores := sample.scores).get(CONTRADICTION):
        yield "contradicted"
    elif sample.rival_reply is not None and scores == {PREFERENCE: 0}:
        yield "identical"


def _note(sample: Transcript) -> str | None:
    """What a closed row says under the reply, to explain the grade."""
    outcome = sample.outcome
    if "error" in outcome:
        return f"{outcome['error']}: {outcome.get('message')}"
    notes = ["Cut short by the token limit."] if "truncated" in outcome else []
    if "unread" in outcome:
        notes.append("No answer was found.")
    elif (not sample.expected or OVER_LIMIT in outcome) and sample.reason:
        notes.append(sample.reason)
    elif (answer := sample.answer_read) is not None and answer != sample.reply.strip():
        notes.append(f"Read as: {answer}")
    return " ".join(notes) or None


def _facts(sample: Transcript) -> Iterator[tuple[str, object]]:
    outcome = sample.outcome
    for name, score in sample.scores.items():
        if not name.startswith(CHECK_PREFIX):
            yield name, f"{score:g}"
    if "choice" in outcome:
        yield "choice", wording.choice(outcome["choice"])
    for name in "label", "group", "cluster":
        if name in outcome:
            yield name, outcome[name]
    if outcome.get("loose"):
        yield "match", "loose"


class Images:
    """The images of a page, each held once."""

    def __init__(self) -> None:
        self.urls: list[str] = []
        self._numbers: dict[str, int] = {}
        self._room = MAX_MEGABYTES * 2**20

    def add(self, reference: str, folder: Path) -> int | str:
        """The image's place in `urls`, or a sentence on why the page does not have it."""
        if reference in self._numbers:
            return self._numbers[reference]
        if stored := _STORED.fullmatch(reference):
            path = folder / reference
            content = path.read_bytes() if path.is_file() else b""
            # By its hash, so that a link in someone's folder cannot put another file in the page.
            if hashlib.sha256(content).hexdigest() != stored[1]:
                return f"Image missing from the run's folder, or changed: {reference}"
            url = f"data:image/{stored[2]};base64,{base64.b64encode(content).decode()}"
        elif _INLINE.fullmatch(reference):
            url = reference
        else:
            return f"Image not loaded: {excerpt(reference, 500)}"
        if len(url) > self._room:
            return f"Image left out, past {MAX_MEGABYTES} MB a page: {excerpt(reference, 80)}"
        self._room -= len(url)
        self._numbers[reference] = len(self.urls)
        self.urls.append(url)
        return self._numbers[reference]
