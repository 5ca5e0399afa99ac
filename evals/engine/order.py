"""Which samples are asked, and in what order."""

import functools
import itertools
import random
from array import array
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from evals.core import JsonObject
from evals.data.samples import Samples
from evals.engine.outcome import must_pass
from evals.engine.run_state import RunOptions, RunState
from evals.store.tally import CHECK_PREFIX

# openai/evals picks samples with this seed, whatever the run's; scores compare only if we do too.
_ORDER_SEED = 123
# A batch has this many samples or clusters, and this share of all before it. Larger ones would keep
# a server busier, but go further past the point at which the answer was known.
_FIRST_BATCH, _GROWTH = 16, 1 / 6


@functools.lru_cache(maxsize=1)  # It is asked for to validate the samples, then to run them.
def chosen_indices(count: int, max_samples: int | None) -> Sequence[int]:
    indices = array("I", range(count))
    random.Random(_ORDER_SEED).shuffle(indices)
    return indices[:max_samples]


def own_indices(count: int, options: RunOptions) -> Sequence[int]:
    """The chosen samples that are this process's to run."""
    if options.draw:
        return options.draw.rows
    return chosen_indices(count, options.max_samples)[options.part.shard :: options.part.shards]


def left_out_must_pass(samples: Sequence[object], run: RunState) -> list[int]:
    """Those that must pass, of the samples that `max_samples` leaves out. Shard 0 asks them."""
    count, most = len(samples), run.options.max_samples
    if run.options.part.shard or most is None or most >= count:
        return []
    if isinstance(samples, Samples) and not samples.may_have_must_pass:
        return []
    chosen = set(chosen_indices(count, most))
    return [n for n in range(count) if n not in chosen and must_pass(samples[n], run.warn)]


class Order(NamedTuple):
    """An order of the samples, and the places in it at which a run may stop."""

    indices: Sequence[int]
    ends: list[int]
    largest_cluster: int
    must_pass: set[int]
    #: By the name of each group and of each check's metric, how many samples it has.
    parts: Counter[str]


def in_batches(described: Iterable[tuple[int, JsonObject]]) -> Order:
    """For shuffled samples. No batch splits a cluster."""
    order, marked = array("I"), set()
    clusters: dict[str, list[int]] = {}
    parts: Counter[str] = Counter()
    for index, about in described:
        (clusters.setdefault(about["cluster"], []) if "cluster" in about else order).append(index)
        if about.get("must_pass"):
            marked.add(index)
        parts.update([about["group"]] if "group" in about else ())
        parts.update(CHECK_PREFIX + name for name in about.get("checks", ()))
    ends, largest = _looks(len(order)), 1
    if clusters:
        # In the order of their first samples, large clusters would tend to come early.
        units = [clusters[name] for name in sorted(clusters)]
        random.Random(_ORDER_SEED).shuffle(units)
        sizes = list(itertools.accumulate(map(len, units)))
        ends = [sizes[count - 1] for count in _looks(len(units))]
        order, largest = array("I", itertools.chain(*units)), max(map(len, units))
    return Order(order, ends, largest, marked, parts)


def _looks(total: int) -> list[int]:
    """After how many samples or clusters the verdict is looked at."""
    counts = [min(total, _FIRST_BATCH)]
    while counts[-1] < total:
        counts.append(min(total, counts[-1] + _FIRST_BATCH + int(counts[-1] * _GROWTH)))
    return counts
