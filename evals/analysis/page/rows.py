"""The rows of the sample browser: which samples stand side by side, and their filters."""

from collections.abc import Iterator, Sequence

from evals.analysis.comparing.comparison import Comparison
from evals.analysis.comparing.pairing import NO_GROUP
from evals.analysis.comparing.replies import flips, shown_repeats
from evals.analysis.formats import confirmation
from evals.analysis.formats.episodes import contrasts
from evals.analysis.page.samples import Store, Stored
from evals.analysis.page.views import View
from evals.core import JsonObject, SampleKey

# The list starts with what most needs a look.
_RANKS = {
    tag: rank
    for rank, tag in enumerate(
        ("broken", "fixed", "flaky", "errors", "invalid", "wrong", "unpaired")
    )
}

#: B's key if it has the sample; a sample for each run, or None; and how the pair changed.
_Line = tuple[SampleKey | None, list[Stored | None], list[str]]


def browser_data(views: Sequence[View]) -> JsonObject:
    store = Store()
    return {"views": [_view(view, store) for view in views]} | store.contents()


def _view(view: View, store: Store) -> JsonObject:
    stored = [store.samples_of(run, view) for run in view.runs]
    why: dict[SampleKey | None, JsonObject] = {}
    if view.comparison and view.runs[1:]:
        lines = _lined_up(view.comparison, *stored)
        why |= _why_they_moved(view.comparison, stored[0], stored[1], store)
    else:
        lines = ((key, [sample], []) for key, sample in stored[0].items())
    groups = _groups(view, stored[-1])
    rows = [
        _row(sides, tags, groups.get(key), store) | why.get(key, {}) for key, sides, tags in lines
    ]
    rows.sort(key=lambda row: min((_RANKS.get(tag, 9) for tag in row["tags"]), default=9))
    return {"kind": view.kind, "rows": rows}


def _groups(view: View, in_b: dict[SampleKey, Stored]) -> dict[SampleKey | None, str | None]:
    """Those of the table that links to them, so that its counts are the filter's."""
    if not (pair := view.pair):
        return {key: NO_GROUP if each.group == "" else each.group for key, each in in_b.items()}
    return {pair.pairing.b[place].key: c.group for c in pair.groups for place in c.places}


def _row(
    sides: list[Stored | None], changes: list[str], group: str | None, store: Store
) -> JsonObject:
    tags = {*changes, *(tag for sample in sides if sample for tag in sample.tags)}
    row: JsonObject = {"sides": [sample and sample.place for sample in sides]}
    if last := sides[-1]:
        tags |= {"wrong" if last.state == "partial" else last.state} - {"right", "error"}
        if last.failed_checks:
            row["failed"] = [store.text(name) for name in sorted(last.failed_checks)]
    if group is not None:
        row["group"] = store.text(str(group))
    return row | {"tags": sorted(tags)}


def _why_they_moved(
    c: Comparison, in_a: dict[SampleKey, Stored], in_b: dict[SampleKey, Stored], store: Store
) -> Iterator[tuple[SampleKey, JsonObject]]:
    """By B's key, the repeats on which a fixed or broken row opens, and how they differ."""
    a, b, moved = c.pairing.a, c.pairing.b, c.fixed + c.broken + c.flaky
    # The logs are read again only for episodes.
    places = [n for n in moved if in_a[a[n].key].is_episode or in_b[b[n].key].is_episode]
    found = dict(zip(places, flips(c, places), strict=True))
    for place in moved:
        why: JsonObject = {"repeats": [key.repeat + 1 for key in shown_repeats(c, place)]}
        if flip := c.flips.get(place):
            why["again"] = store.text(confirmation.passes({"draws": flip.counts}))
        if row := found.get(place):
            why["contrasts"] = [
                [store.text(sentence), [[*map(store.text, cells)] for cells in rows]]
                for sentence, rows in contrasts(row)
            ]
            if parting := row.get("parting"):
                why["parting"] = [parting[side] and parting[side]["number"] for side in "ab"]
        yield b[place].key, why


def _lined_up(
    c: Comparison, in_a: dict[SampleKey, Stored], in_b: dict[SampleKey, Stored]
) -> Iterator[_Line]:
    partners = {b.key: a.key for a, b in zip(c.pairing.a, c.pairing.b, strict=True)}
    moves = {c.pairing.b[place].key: "fixed" for place in c.fixed}
    moves |= {c.pairing.b[place].key: "broken" for place in c.broken}
    moves |= {c.pairing.b[place].key: "flaky" for place in c.flaky}
    for key, sample in in_b.items():
        if key in partners:
            yield key, [in_a[partners[key]], sample], [moves[key]] if key in moves else []
        else:
            yield key, [None, sample], ["unpaired"]
    paired = set(partners.values())
    for key, sample in in_a.items():
        if key not in paired:
            yield None, [sample, None], ["unpaired"]
