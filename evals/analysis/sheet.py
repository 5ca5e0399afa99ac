"""The sheet on which people label a random sample of replies."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from evals.analysis.comparing.corrected import LabelReview, agreement, correction
from evals.analysis.comparing.criteria import PRIMARY, Criteria, Labels
from evals.analysis.comparing.metrics import measure
from evals.analysis.comparing.pairing import pair_samples
from evals.analysis.comparing.replies import asked_of_both, first_repeats
from evals.analysis.export import inert
from evals.analysis.results import Results
from evals.analysis.transcripts import Transcript
from evals.core import InputError, SampleKey, excerpt
from evals.prompt.judging import transcript_of
from evals.store.tally import CONTRADICTION, Outcome
from evals.util import jsonio

KEY = "key"
# Excel breaks a row apart at a cell of more than 32,767 UTF-16 units.
_LONGEST_CELL, _CUT = 32_000, " [The rest is cut, to fit a cell.]"
_FOR_THE_SECOND = {"first": -1.0, "second": 1.0, "tie": 0.0}
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)")


class Filled(NamedTuple):
    """One row of a sheet that came back."""

    where: str
    key: str
    label: str


class Sheet:
    """For a graded run, or two.

    All that is hidden from the labeller follows from the runs' ids, so no secret file is needed.
    """

    #: The column that people fill in, and those that they read.
    column = "score"
    _shown: tuple[str, ...] = ("expected", "reply", "scale")
    _subject = "sample"

    def __init__(self, runs: Sequence[Results]) -> None:
        for run in runs:
            run.require_all_samples("Labelling")
        self._runs = runs
        self._pairing = pair_samples(runs[0], runs[-1])
        self.metric = measure(self._pairing, PRIMARY, Criteria())
        if not self.metric.is_bounded:
            raise InputError(f"{self.metric.name} has no known range, so it cannot be labelled.")

    def rows(self, count: int) -> Iterator[list[object]]:
        """The header, and then `count` samples. A larger count begins with the same ones."""
        pairing, name = self._pairing, self.metric.name
        places = [
            place
            for place, sample in enumerate(pairing.b)
            if self.metric.is_known(place) and any(map(self._was_judged, sample.repeats))
        ]
        if not places:
            raise InputError(f"No {self._subject} has a grade that people could correct.")
        places.sort(key=lambda place: _digest("order", self._runs[-1].run_id, pairing.b[place].key))
        sides = [
            first_repeats(run, [side[n] for n in places[:count]], lambda o: name in o.scores)
            for run, side in zip(self._runs, (pairing.a, pairing.b), strict=False)
        ]
        yield [KEY, "input", *self._shown, self.column]
        for replies in zip(*sides, strict=True):
            messages = asked_of_both(replies[0], replies[-1])
            asked = transcript_of(messages) if messages[1:] else messages[0]["content"]
            rows = (self._row(*each, asked) for each in zip(self._runs, replies, strict=False))
            yield from (list(map(_cell, row)) for row in sorted(rows))

    def _was_judged(self, outcome: Outcome) -> bool:
        return self.metric.name in outcome.scores

    def _row(self, run: Results, sample: Transcript, asked: str) -> list[str]:
        key = self._key(run.run_id, sample.key)
        return [key, asked, *self._cells(key, sample), ""]

    def _cells(self, key: str, sample: Transcript) -> list[str]:
        worst, best = self.metric.worst, self.metric.best
        return [sample.expected, sample.whole_reply, f"from {worst:g} (worst) to {best:g} (best)"]

    def _key(self, run_id: str, sample: SampleKey) -> str:
        """The letter keeps a spreadsheet from taking it for a number or a date."""
        scale = "{:g} to {:g}".format(*self.metric.bounds)
        return "k" + _digest(scale, run_id, sample)[:12]

    def labels(self, rows: Iterable[Filled]) -> Labels:
        """Raises InputError at the first row that is another sheet's or cannot be read."""
        sides = zip(self._runs, (self._pairing.a, self._pairing.b), strict=False)
        known = {
            self._key(run_id, each.key): (run, each.key)
            for run, side in sides
            # A rescore has the same replies, so their labels hold for it too.
            for run_id in filter(None, [run.run_id, run.provenance.get("rescore_of_id")])
            for each in side
        }
        labels: dict[tuple[str, SampleKey], float] = {}
        for where, key, text in rows:
            if not (key or text):
                continue
            if key.lower() not in known:
                names = " or ".join(run.run_id for run in self._runs)
                raise InputError(
                    f"{where}: the key {excerpt(key, 30)!r} is not one of {names}. The sheet is "
                    "from another run, or its key was changed."
                )
            if text:
                run, sample = known[key.lower()]
                if (value := self._value(key.lower(), text)) is None:
                    raise InputError(
                        f"{where}: {self.column} is {excerpt(text, 30)!r}. "
                        f"Write {self._wanted()}, or leave it empty."
                    )
                if labels.setdefault((run.run_id, sample), value) != value:
                    raise InputError(f"{where}: {key} has another label further up. Keep one.")
        return labels

    def _value(self, key: str, text: str) -> float | None:
        if not _NUMBER.fullmatch(text):
            return None
        (low, high), value = self.metric.bounds, float(text.replace(",", "."))
        return value if low <= value <= high else None

    def _wanted(self) -> str:
        return "a number from {:g} to {:g}".format(*self.metric.bounds)

    def corrected_score(self, labels: Labels) -> LabelReview:
        """Of one graded run."""
        pairing, metric, run_id = self._pairing, self.metric, self._runs[0].run_id
        places = list(filter(metric.is_known, range(len(pairing.b))))
        found = ((n, labels.get((run_id, pairing.b[place].key))) for n, place in enumerate(places))
        said = {n: label for n, label in found if label is not None}
        judged = [metric.b[place] for place in places]
        return LabelReview(
            correction(judged, said, pairing.clusters(places), metric.bounds),
            agreement([(judged[n], label) for n, label in said.items()], metric.bounds),
        )


class _PreferenceSheet(Sheet):
    """For a run that holds two replies to each sample. They are shown in a hidden order."""

    column = "better"
    _shown = ("first", "second")
    _subject = "pair of different replies"

    def _was_judged(self, outcome: Outcome) -> bool:
        return CONTRADICTION in outcome.scores

    def _cells(self, key: str, sample: Transcript) -> list[str]:
        return [str(sample.rival_reply), sample.reply][:: _order(key)]

    def _value(self, key: str, text: str) -> float | None:
        vote = _FOR_THE_SECOND.get(text.lower())
        return None if vote is None else vote * _order(key)

    def _wanted(self) -> str:
        return "first, second or tie"


def sheet_for(runs: Sequence[Results]) -> Sheet:
    if len(runs) > 2 or (runs[1:] and any(run.is_versus for run in runs)):
        raise InputError("Labels are for one run of versus, or for one or two graded runs.")
    return _PreferenceSheet(runs) if runs[0].is_versus else Sheet(runs)


def is_one_side(runs: Sequence[Results]) -> bool:
    """True if labels can correct their score, but give no verdict."""
    return not (runs[1:] or runs[0].is_versus)


def _digest(purpose: str, run_id: str, sample: SampleKey) -> str:
    """Sheets that people have filled in depend on these: never change it."""
    return jsonio.digest([purpose, run_id, sample.sample_id, sample.loop])


def _order(key: str) -> int:
    """1 if A's reply is shown first, and -1 if B's is."""
    return 1 if int(jsonio.digest(key), 16) % 2 else -1


def _cell(text: str) -> object:
    units = text.encode("utf-16-le", "replace")
    if len(units) > 2 * _LONGEST_CELL:
        text = units[: 2 * _LONGEST_CELL].decode("utf-16-le", "ignore") + _CUT
    return inert(text)
