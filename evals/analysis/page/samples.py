"""The data behind the sample browser. page.js reads it.

Prompts repeat from sample to sample and from run to run, so a text is held once and named by its
place in `texts`; likewise a turn, in `turns`.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import TypeVar

from evals.analysis import wording
from evals.analysis.comparing.comparison import Comparison
from evals.analysis.page.conversation import Turn, conversation
from evals.analysis.page.images import Images
from evals.analysis.page.views import View
from evals.analysis.results import Results
from evals.analysis.summary import bounds_of, per_sample_metric
from evals.analysis.transcripts import Transcript, transcripts
from evals.core import JsonObject, SampleKey
from evals.store.tally import INVALID
from evals.util.terminal_text import printable

T = TypeVar("T")

# The list starts with what most needs a look.
_ORDER = ("broken", "fixed", "errors", "invalid", "wrong", "unpaired")


def browser_data(views: Sequence[View]) -> JsonObject:
    store = _Store()
    listed = [_view(view, store) for view in views]
    return {
        "views": listed,
        "samples": store.samples,
        "turns": list(store.turns),
        "texts": [printable(text.replace("\r\n", "\n")) for text in store.texts],
        "images": store.images.urls,
    }


class _Meaning:
    """What a run's score means: right at the best end of its range, wrong at the other."""

    def __init__(self, run: Results, metric: str | None) -> None:
        self.metric, tally, report = metric or "", run.tally, run.report
        seen = [o.scores[self.metric] for o in tally.outcomes if self.metric in o.scores]
        low, high = bounds_of(self.metric, tally, report["ranges"]) or (min(seen), max(seen))
        is_primary = metric == per_sample_metric(report["primary_metric"], tally)
        rises = report["higher_is_better"] or not is_primary
        self._best, self._worst = (high, low) if rises else (low, high)
        self._is_pass_or_fail = (low, high) == (0, 1) and all(score in (0, 1) for score in seen)

    def grade(self, repeats: Sequence[Transcript]) -> JsonObject:
        scores = [each.scores[self.metric] for each in repeats if self.metric in each.scores]
        if not scores:
            if any("error" in each.outcome for each in repeats):
                return {"state": "error", "grade": "error"}
            if any(each.outcome.get("choice") == INVALID for each in repeats):
                return {"state": "invalid", "grade": "invalid verdict"}
            if any(self.metric in each.outcome.get("unscored_checks", ()) for each in repeats):
                return {"state": "invalid", "grade": "unscored"}
            return {"state": "unscored", "grade": str(repeats[0].outcome.get("choice", "no score"))}
        mean, right = math.fsum(scores) / len(scores), scores.count(self._best)
        is_worst = scores.count(self._worst) == len(scores)
        state = "right" if right == len(scores) else "wrong" if is_worst else "partial"
        if not self._is_pass_or_fail:
            return {"state": state, "grade": wording.number(mean)}
        return {"state": state, "grade": f"{right} of {len(scores)}" if repeats[1:] else state}

    def typical(self, repeats: Sequence[Transcript]) -> int:
        """The place of the repeat that is nearest to their mean."""
        scores = {
            n: s for n, r in enumerate(repeats) if (s := r.scores.get(self.metric)) is not None
        }
        mean = math.fsum(scores.values()) / (len(scores) or 1)
        return min(scores, key=lambda place: abs(scores[place] - mean), default=0)


class _Store:
    """The page's texts, turns, images and samples, each held once."""

    def __init__(self) -> None:
        self.texts: dict[str, int] = {}
        self.turns: dict[tuple[str, int, int], int] = {}
        self.images = Images()
        self.samples: list[JsonObject] = []
        self._runs: dict[tuple[Results, str | None], dict[SampleKey, int]] = {}

    def samples_of(self, run: Results, metric: str | None) -> dict[SampleKey, int]:
        """Their places in `samples`. A baseline is read once for all its comparisons."""
        if (run, metric) not in self._runs:
            places = self._runs[run, metric] = {}
            meaning, ordered = (
                _Meaning(run, metric),
                sorted(transcripts(run), key=lambda t: t.key.place),
            )
            for key, group in itertools.groupby(ordered, lambda t: t.key.sample):
                places[key] = len(self.samples)
                self.samples.append(self._sample(run, meaning, list(group)))
        return self._runs[run, metric]

    def _sample(self, run: Results, meaning: _Meaning, repeats: list[Transcript]) -> JsonObject:
        typical = meaning.typical(repeats)
        shown = repeats[typical]
        return self._graded(meaning, repeats) | {
            "id": self._text(str(shown.key.sample_id)),
            **({"name": self._text(shown.row_id)} if shown.row_id else {}),
            "input": self._text(shown.question),
            "expected": self._text(shown.expected),
            "typical": typical,
            "repeats": [self._repeat(run, meaning, each) for each in repeats],
        }

    def _repeat(self, run: Results, meaning: _Meaning, sample: Transcript) -> JsonObject:
        failed = "error" in sample.outcome
        return self._graded(meaning, [sample]) | {
            "number": sample.key.repeat + 1,
            "reply": self._text(str(sample.outcome.get("message")) if failed else sample.reply),
            **({"unmet": self._text(str(sample.reason))} if sample.unmet_checks else {}),
            "facts": [self._text(f"{name}: {value}") for name, value in _facts(sample)],
            "turns": [self._turn(turn, run) for turn in conversation(sample)],
        }

    def _graded(self, meaning: _Meaning, repeats: Sequence[Transcript]) -> JsonObject:
        graded = meaning.grade(repeats)
        return graded | {"grade": self._text(graded["grade"])}

    def _turn(self, turn: Turn, run: Results) -> int:
        kind, title, text = turn
        content = self.images.add(text, run.log.parent) if kind == "image" else text
        if isinstance(content, str):
            kind, content = "note" if kind == "image" else kind, self._text(content)
        return _place(self.turns, (kind, self._text(title), content))

    def _text(self, text: str) -> int:
        return _place(self.texts, text)


def _place(table: dict[T, int], item: T) -> int:
    return table.setdefault(item, len(table))


def _facts(sample: Transcript) -> Iterator[tuple[str, object]]:
    for name, score in sample.scores.items():
        yield name, f"{score:g}"
    for name in "choice", "label", "id", "group", "cluster":
        if name in sample.outcome:
            yield name, sample.outcome[name]
    if "unread" in sample.outcome or sample.answer_read is not None:
        yield "read", "(unread)" if sample.answer_read is None else sample.answer_read
    if sample.reason and not sample.unmet_checks:
        yield "reason", sample.reason
    if sample.outcome.get("loose"):
        yield "match", "loose"


def _view(view: View, store: _Store) -> list[JsonObject]:
    """Its rows. Each has a sample for each run, or None, and the filters that it passes."""
    places = [store.samples_of(run, view.metric) for run in view.runs]
    if view.comparison and view.runs[1:]:
        lined_up = _lined_up(view.comparison, *places)
    else:
        lined_up = (([place], []) for place in places[0].values())
    rows: list[JsonObject] = []
    for sides, tags in lined_up:
        samples = [None if place is None else store.samples[place] for place in sides]
        states = {each["state"] for sample in samples if sample for each in sample["repeats"]}
        tags += ["errors"] * ("error" in states) + ["invalid"] * ("invalid" in states)
        if samples[-1] and samples[-1]["state"] in ("wrong", "partial"):
            tags.append("wrong")
        rows.append({"sides": sides, "tags": tags})
    return sorted(rows, key=lambda row: min(map(_ORDER.index, row["tags"]), default=len(_ORDER)))


def _lined_up(
    c: Comparison, in_a: dict[SampleKey, int], in_b: dict[SampleKey, int]
) -> Iterator[tuple[list[int | None], list[str]]]:
    partners = {b.key: a.key for a, b in zip(c.pairing.a, c.pairing.b, strict=True)}
    flips = {c.pairing.b[place].key: "fixed" for place in c.fixed}
    flips |= {c.pairing.b[place].key: "broken" for place in c.broken}
    for key, place in in_b.items():
        if key in partners:
            yield [in_a[partners[key]], place], [flips[key]] if key in flips else []
        else:
            yield [None, place], ["unpaired"]
    paired = set(partners.values())
    yield from (([place, None], ["unpaired"]) for key, place in in_a.items() if key not in paired)
