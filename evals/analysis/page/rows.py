"""The rows of the sample browser: which samples stand side by side, and their filters."""

from collections.abc import Iterator, Sequence

from evals.analysis.comparing.comparison import Comparison
from evals.analysis.comparing.pairing import NO_GROUP, Pairing
from evals.analysis.comparing.replies import flips, shown_repeats
from evals.analysis.comparing.run_pair import RunPair
from evals.analysis.formats import confirmation
from evals.analysis.formats.episodes import contrasts
from evals.analysis.page.samples import Store, Stored
from evals.analysis.page.views import View
from evals.core import JsonObject, SampleKey

# The list starts with what most needs a look.
_RANKS = {
    tag: rank
    for rank, tag in enumerate(
        (
            "broken",
            "slipped",
            "fixed",
            "flaky",
            "errors",
            "invalid",
            "contradicted",
            "wrong",
            "unpaired",
        )
    )
}

#: B's key if it has the sample; a sample for each run, or None; and how the pair changed.
_Line = tuple[SampleKey | None, list[Stored | None], list[str]]
#: By place in the pairing, each way in which a row changed, and the comparison that shows it.
_Moves = dict[int, dict[str, Comparison]]


def browser_data(views: Sequence[View], opening: int) -> JsonObject:
    """`opening` is the place of the view to show if the address names none."""
    store = Store()
    return {
        "views": [_view(view, store) for view in views],
        "firstView": opening,
    } | store.contents()


def _view(view: View, store: Store) -> JsonObject:
    stored = [store.samples_of(run, view) for run in view.runs]
    why: dict[SampleKey | None, JsonObject] = {}
    if view.pair and view.runs[1:]:
        moves = _moves(view.pair)
        lines = _lined_up(view.pair.pairing, moves, *stored)
        why |= _why_they_moved(view.pair.with_flips, moves, stored[0], stored[1], store)
    else:
        lines = ((key, [sample], []) for key, sample in stored[0].items())
    groups = _groups(view, stored[-1])
    rows = [
        _row(sides, tags, groups.get(key), store) | why.get(key, {}) for key, sides, tags in lines
    ]
    rows.sort(key=lambda row: min((_RANKS.get(tag, 9) for tag in row["tags"]), default=9))
    return {"kind": view.kind, "names": [*map(store.text, view.names)], "rows": rows}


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


def _moves(pair: RunPair) -> _Moves:
    """A row that fails anyway can still break a check, and a gate counts that once it is confirmed.

    Until then the row has only slipped, so that the filters agree with the verdict's counts.
    """
    moves: _Moves = {}
    main = pair.with_flips
    for tag, places in ("broken", main.broken), ("fixed", main.fixed), ("flaky", main.flaky):
        moves |= {place: {tag: main} for place in places}
    others = [c for c in (*pair.overall, *pair.checks) if c is not main]
    for place, c in ((n, each) for each in others for n in each.broken):
        if place in c.flips:
            moves[place] = {"broken": c} | moves.get(place, {})
        elif not (c.metric.is_graded or "broken" in moves.get(place, ())):
            moves.setdefault(place, {}).setdefault("slipped", c)
    for place, c in ((n, each) for each in others for n in each.flaky):
        moves.setdefault(place, {"flaky": c})
    return moves


def _why_they_moved(
    c: Comparison,
    moves: _Moves,
    in_a: dict[SampleKey, Stored],
    in_b: dict[SampleKey, Stored],
    store: Store,
) -> Iterator[tuple[SampleKey, JsonObject]]:
    """By B's key, the repeats on which a row that moved opens, and how they differ."""
    a, b, moved = c.pairing.a, c.pairing.b, c.fixed + c.broken + c.flaky
    # The logs are read again only for episodes.
    places = [n for n in moved if in_a[a[n].key].is_episode or in_b[b[n].key].is_episode]
    found = dict(zip(places, flips(c, places), strict=True))
    for place, ways in moves.items():
        shown = c if c in ways.values() else next(iter(ways.values()))
        why: JsonObject = {"repeats": [key.repeat + 1 for key in shown_repeats(shown, place)]}
        notes = (_remark(tag, each, place, is_main=each is c) for tag, each in ways.items())
        if remark := " ".join(filter(None, notes)):
            why["remark"] = store.text(remark)
        if row := found.get(place):
            why["contrasts"] = [
                [store.text(sentence), [[*map(store.text, cells)] for cells in rows]]
                for sentence, rows in contrasts(row)
            ]
            if parting := row.get("parting"):
                why["parting"] = [parting[side] and parting[side]["number"] for side in "ab"]
        yield b[place].key, why


def _remark(tag: str, c: Comparison, place: int, *, is_main: bool) -> str:
    sentences = (
        [] if is_main else [f"{'Flaky' if tag == 'flaky' else 'Broken'} on {c.metric.name}."]
    )
    if flip := c.flips.get(place):
        sentences.append(f"Asked again: {confirmation.passes({'draws': flip.counts})}.")
    return " ".join(sentences)


def _lined_up(
    pairing: Pairing, moves: _Moves, in_a: dict[SampleKey, Stored], in_b: dict[SampleKey, Stored]
) -> Iterator[_Line]:
    partners = {b.key: a.key for a, b in zip(pairing.a, pairing.b, strict=True)}
    changes = {pairing.b[place].key: list(ways) for place, ways in moves.items()}
    for key, sample in in_b.items():
        if key in partners:
            yield key, [in_a[partners[key]], sample], changes.get(key, [])
        else:
            yield key, [None, sample], ["unpaired"]
    paired = set(partners.values())
    for key, sample in in_a.items():
        if key not in paired:
            yield None, [sample, None], ["unpaired"]
