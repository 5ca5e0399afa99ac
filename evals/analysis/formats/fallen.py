"""The groups whose loss the total hides."""

from collections.abc import Iterator
from typing import NamedTuple

from evals import wording
from evals.analysis.comparing.comparison import Comparison
from evals.analysis.comparing.run_pair import RunPair
from evals.analysis.formats import overview, sentences

#: A group that loses this share of the metric's range is named, even if that could be chance.
_NOTABLE_LOSS = 0.1


class Fall(NamedTuple):
    """A group, and the two halves of a sentence about it."""

    group: str | None
    lead: str
    figures: str


def fallen_groups(pair: RunPair) -> Iterator[Fall]:
    """Those that are worse or, if none is, the one that fell most."""
    hidden = {whole.metric.name for whole in pair.overall if not whole.fell}
    groups = sorted((c for c in pair.groups if c.metric.name in hidden), key=overview.worst_first)
    worse = [c for c in groups if c.fell]
    for c in worse or [c for c in groups if _is_notable(c)][:1]:
        before, after = (sentences.value(c.metric, mean) for mean in c.change.means)
        change = f"{c.metric.name} went from {before} to {after}"
        if c.pairing.is_versus:
            change = f"A wins {len(c.broken):,} and B wins {len(c.fixed):,}"
        doubt = ", which could still be chance" * (not worse)
        yield Fall(
            c.group,
            f"{pair.group_field}={c.group} {'got' if worse else 'may be'} worse:",
            f"{change} on its {wording.counted(c.paired, 'sample')}{doubt}.",
        )


def _is_notable(c: Comparison) -> bool:
    loss = -c.metric.sign * c.change.difference.mean
    return len(c.broken) > 1 and loss >= _NOTABLE_LOSS * c.metric.span - 1e-9
