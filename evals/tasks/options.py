"""A multiple-choice row: its options, and which of them is right."""

import functools
import itertools
import re
import string
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from evals.core import InputError, excerpt
from evals.data.fields import fields_at, find_key, missing_field
from evals.data.samples import Row, written
from evals.util import jsonio

_LETTERS = string.ascii_uppercase
#: How an ideal may name the right option.
_WAYS = {"text", "letter", "position from 0", "position from 1"}
_LABEL_KEYS = ("label", "labels", "choice_labels", "letter", "option", "key", "id")
_MARKED = re.compile(r"(?s)\s*\(?([A-Za-z])[).:]\s*(.+)")
_LABEL = r"(?:\b[A-J]\b|\([a-j]\))"
_NAMES_OTHERS = re.compile(
    r"(?i:\b(?:all|none|both|neither|any|either|each|some|one|two) of (?:the )?"
    r"(?:above|below|these|them|those|following|foregoing|preceding|previous|others?|listed)\b"
    r"|\b(?:all|none|the|options?|answers?|choices?|listed|mentioned) (?:above|below)\b"
    r"|\b(?:above|other|previous) (?:options|answers|choices)\b|^\W*(?:both|neither)\W*$"
    r"|\b(?:options?|answers?|choices?) \(?[a-j1-9]\b"
    r"|\b(?:both|neither|either) [a-j1-9] (?:and|n?or) "
    r"|^\W*[a-j](?:, [a-j])*,? (?:and|or|&) [a-j]\W*$)"
    rf"|{_LABEL} ?(?:,|&|,? (?:and|n?or|but not) ) ?{_LABEL}|{_LABEL} only\b|\b[Oo]nly {_LABEL}"
    r"|以上(?:都|皆|均|全|选项|答案|のすべて|のいずれ)|上述|上記"
)


def first_of(sample: Row, *names: str, default: object = ...) -> object:
    for name in names:
        if (key := find_key(sample, name)) is not None:
            return sample[key]
    if default is ...:
        raise InputError(missing_field(sample, names[0]))
    return default


def _listed_options(sample: Row) -> object:
    return first_of(sample, "choices", "answers", "options", default=None)


class Options(NamedTuple):
    """A question's options, in the order of their labels."""

    texts: list[str]
    #: What the file calls each, if it labels them.
    labels: list[str]
    #: For each position in the file, where that option is now.
    places: Sequence[int]


def options_of(sample: Row, paths: Sequence[str] = (), *, verbatim: bool = False) -> Options:
    """`paths` are those of `fields.choices`. If `verbatim`, the file's labels are ignored."""
    options = _listed_options(sample)
    if in_columns := options is None:
        keys = (find_key(sample, letter) for letter in _LETTERS)
        options = [sample[key] for key in itertools.takewhile(bool, keys) if key]
    elif isinstance(options, str):
        try:
            options = jsonio.loads(options)
        except ValueError:
            options = None
    labels: list[object] = []
    if not (verbatim or in_columns):
        options, labels = _with_labels(sample, options, paths)
    if isinstance(options, list) and (in_columns or paths[1:]):
        while options and options[-1] in ("", None):
            options = options[:-1]
        if "" in options or None in options:
            raise InputError("an option is empty, but a later one is not.")
    if not isinstance(options, list) or not 2 <= len(options) <= len(_LETTERS):
        lacking = f" There is {missing_field(sample, 'choices')}" if in_columns else ""
        raise InputError(
            f"2 to 26 options are needed: a list 'choices', or columns A, B, C...{lacking}"
        )
    texts = [written(option) for option in options]
    labelled = None if verbatim or in_columns else _by_label(texts, labels)
    return labelled or Options(texts, [], range(len(texts)))


def _with_labels(sample: Row, options: object, paths: Sequence[str]) -> tuple[object, list[object]]:
    """The options, and each list that may hold their labels."""
    first = options[0] if isinstance(options, list) and options else options
    if isinstance(first, dict) and "text" in first:
        found = fields_at(options, ["text", *_LABEL_KEYS])
        return found.pop("text", None), list(found.values())
    if isinstance(options, dict):
        return list(options.values()), [list(options)]
    parents = [path[: path.rfind(".") + 1] for path in paths] or [""]
    beside = fields_at(sample, (parent + key for parent in parents for key in _LABEL_KEYS))
    # A number in a column's name says nothing of how the ideal counts, but a letter does.
    return options, [*beside.values(), [path[-1] for path in paths if path[-1:].isalpha()]]


def _by_label(texts: list[str], candidates: list[object]) -> Options | None:
    """Labels are the first letters or numbers, each used once. They may also begin the texts."""
    ways = [(labels, texts) for labels in candidates if isinstance(labels, list)]
    marked = list(filter(None, map(_MARKED.fullmatch, texts)))
    letters = [found[1] for found in marked]
    is_species = all(re.fullmatch(r"[A-Z]\. [a-z]+", text) for text in texts)
    if is_species and letters != sorted(letters) == list(_LETTERS[: len(texts)]):
        raise InputError(
            f"the letter of an option such as {texts[0]!r} may be its label or an initial. Write "
            "a label as A), or add eval.args.verbatim=true to keep the initials."
        )
    ways.append((letters, [found[2] for found in marked]))
    count = len(texts)
    orders = [list(_LETTERS[:count]), [str(n + 1) for n in range(count)]]
    if count > 2:  # Of two options, 0 and 1 more likely say which is right.
        orders.append([str(n) for n in range(count)])
    for given, bare in ways:
        labels = [written(label).strip("(). ").upper() for label in given[:count]]
        for order in (order for order in orders if set(order) == set(labels)):
            ordered = [bare[labels.index(label)] for label in order]
            return Options(ordered, order, list(map(order.index, labels)))
        if (
            bare is texts
            and len(set(labels) & set(_LETTERS)) == count == len(given)
            and "A" in labels
        ):
            raise InputError(f"the options' labels, {', '.join(labels)}, leave out a letter.")
    return None


def name_each_other(options: Iterable[str]) -> bool:
    """True if one is such as "Both A and B", which another order would make untrue."""
    return any(map(_NAMES_OTHERS.search, options))


def labelled_index(sample: Row, options: Options, first: int) -> int:
    """For an ideal that is a label, a letter, or a number counted from `first`; never a text."""
    ideal, places = written(_ideal(sample)).strip(), range(len(options.texts))
    numbered = places if options.labels[:1] == [str(first)] else options.places
    labels = {str(first + n): place for n, place in enumerate(numbered)}
    labels |= dict(zip(_LETTERS, places, strict=False))
    if ideal not in labels:
        raise InputError(
            f"the ideal {excerpt(ideal, 40)!r} is neither an option's letter nor its "
            f"number, which eval.args.numbered_from counts from {first}."
        )
    return labels[ideal]


class Ideals:
    """Finds each row's right option. Where a row leaves doubt, the file's other rows decide."""

    def __init__(
        self,
        samples: Callable[[], Iterable[Row]],
        options_of: Callable[[Row], Options],
        *,
        counts_from_zero: bool,
    ) -> None:
        self._samples, self._options_of = samples, options_of
        self._counts_from_zero = counts_from_zero

    def right_index(self, sample: Row, options: Options) -> int:
        readings = self._readings(sample, options)
        if len({index for _, index in readings}) > 1:
            readings = [(way, index) for way, index in readings if way == self._usual] or readings
        if len(places := {index for _, index in readings}) != 1:
            ways = " and ".join(f"{_LETTERS[index]} by its {way}" for way, index in readings)
            raise InputError(
                f"the ideal {written(_ideal(sample)).strip()!r} fits {ways or 'no option'}. Give "
                "the right option's text or its letter, in the same way in every row. For a "
                "number, say which is the first with eval.args.numbered_from=0 or 1."
            )
        return places.pop()

    def _rows(self) -> Iterator[tuple[Row, Options]]:
        for sample in self._samples():
            with suppress(InputError):  # Such a row is refused when its own turn comes.
                if isinstance(sample, dict) and _ideal(sample) is not None:
                    yield sample, self._options_of(sample)

    @functools.cached_property
    def _usual(self) -> str | None:
        """The one way of naming the right option that fits every row."""
        ways = ({way for way, _ in self._readings(*row)} for row in self._rows())
        fitting = set.intersection(*filter(None, ways), _WAYS)
        return fitting.pop() if len(fitting) == 1 else None

    @functools.cached_property
    def _firsts(self) -> tuple[int, ...]:
        """What the file may count from. An ideal of 0 shows it, and so does the last number."""
        if self._counts_from_zero:
            return (0,)
        firsts: tuple[int, ...] = 0, 1
        for sample, options in self._rows():
            if type(ideal := _ideal(sample)) is int:
                if ideal == 0:
                    return (0,)
                if ideal == len(options.texts):
                    firsts = (1,)
        return firsts

    def _readings(self, sample: Row, options: Options) -> list[tuple[str, int]]:
        """Each option that the ideal could mean."""
        text, count = written(ideal := _ideal(sample)).strip(), len(options.texts)
        if text.upper() in options.labels:
            named = [("letter", options.labels.index(text.upper()))]
        elif type(ideal) is int and "1" not in options.labels:
            firsts = (first for first in self._firsts if 0 <= ideal - first < count)
            named = [(f"position from {first}", options.places[ideal - first]) for first in firsts]
        elif len(text) == 1 and text in _LETTERS[:count]:
            named = [("letter", _LETTERS.index(text))]
        else:
            named = []
        listed = _listed_options(sample)
        # Among numbers, a number may be either.
        has_numbers = isinstance(listed, list) and not all(isinstance(x, str) for x in listed)
        if type(ideal) is int and named and not has_numbers:
            return named
        marked = _MARKED.fullmatch(text) if options.labels else None
        texts = {text, marked[2] if marked else text}
        return [
            ("text", n) for n, each in enumerate(options.texts) if each.strip() in texts
        ] + named


def _ideal(sample: Row) -> object:
    return first_of(sample, "ideal", "answer", "label")
