"""How often `until=settled` is wrong, and what it saves: `python -m benchmarks.settling`."""

import argparse
import random
import shutil
import tempfile
import time
from typing import NamedTuple

import numpy as np

import evals
from evals.analysis.stats.paired import ALPHA, paired_difference
from evals.analysis.stats.sequential import sequential_difference
from evals.engine.order import in_batches

MARGIN, BOUNDS = 0.02, (0, 1)


class Design(NamedTuple):
    """A baseline and its challengers, which are all better by `gain`."""

    samples: int
    gain: float = 0
    #: The share of the samples on which a challenger and the baseline differ.
    flips: float = 0.2
    #: Clusters have from one sample to so many, and each one's samples flip together.
    largest_cluster: int = 1
    challengers: int = 1


DESIGNS = [
    Design(200),
    Design(5000),
    Design(5000, flips=0.02),
    Design(2000, largest_cluster=10),
    Design(1000, challengers=4),
    Design(5000, 0.1),
    Design(5000, 0.05),
    Design(5000, 0.015),
    Design(1000, 0.035),
    Design(200, 0.1),
    Design(2000, 0.1, largest_cluster=10),
]


def race(a, b, clusters, batches, family=1):
    """Whether the two are called different, and after how many samples."""
    for end in batches.ends:
        found = sequential_difference(
            a[:end],
            b[:end],
            clusters and clusters[:end],
            BOUNDS,
            largest_cluster=batches.largest_cluster,
            is_final=end == len(a),
        )
        is_different = family * found.p_value < ALPHA
        if is_different or max(map(abs, found.interval)) <= MARGIN:
            break
    return is_different, end


def trial(generator, design):
    """Whether any challenger is called different, in a race and by the fixed test; the samples."""
    sizes = generator.integers(1, design.largest_cluster + 1, design.samples)
    units = np.repeat(np.arange(design.samples), sizes)[: design.samples]
    has_clusters = design.largest_cluster > 1
    batches = in_batches(enumerate({"cluster": str(n)} if has_clusters else {} for n in units))
    units = units[list(batches.indices)]
    clusters = units.tolist() if has_clusters else None
    a = (generator.random(design.samples) < 0.5)[units]
    raced, fixed = [], []
    for _ in range(design.challengers):
        flipped = generator.random(design.samples)[units] < design.flips + design.gain * (1 - 2 * a)
        before, after = a.astype(float).tolist(), (a ^ flipped).astype(float).tolist()
        raced.append(race(before, after, clusters, batches, design.challengers))
        fixed.append(
            design.challengers * paired_difference(before, after, clusters, BOUNDS).p_value
        )
    return any(found for found, _ in raced), min(fixed) < ALPHA, np.mean([n for _, n in raced])


def measured(design, trials, seed=0):
    generator = np.random.default_rng([seed, design.samples, round(1000 * design.gain)])
    return np.mean([trial(generator, design) for _ in range(trials)], axis=0).tolist()


def with_slow_wrong_answers(trials, samples=150):
    """The share of real runs of equal models that are called different, and their samples."""
    rows = [{"input": str(n), "ideal": "right"} for n in range(samples)]

    def model(seed):
        def answer(question):
            if random.Random(f"{seed} {question}").random() < 0.7:
                return "right"
            time.sleep(0.02)
            return "wrong"

        return answer

    reports = []
    for number in range(trials):
        folder = tempfile.mkdtemp()
        a = evals.run(
            f"eval=match output_dir={folder} concurrency=32", model=model(f"a{number}"), data=rows
        )
        reports.append(evals.run(f"rerun={a.folder} until=settled", model=model(f"b{number}")))
        shutil.rmtree(folder)
    found = [(r["verdict"] in ("better", "worse"), r["samples"]["scored"]) for r in reports]
    return np.mean(found, axis=0).tolist()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=2000)
    trials = parser.parse_args().trials
    print("| Design | Samples | Gain | Called different | By the fixed test | Samples asked |")
    print("|---|--:|--:|--:|--:|--:|")
    for design in DESIGNS:
        name = f"{design.flips:.0%} flip"
        name += f", clusters of 1 to {design.largest_cluster}" * (design.largest_cluster > 1)
        name += f", any of {design.challengers} in a sweep" * (design.challengers > 1)
        raced, fixed, asked = measured(design, trials)
        cells = f"{design.samples:,} | {design.gain:g} | {raced:.1%} | {fixed:.1%} | {asked:,.0f}"
        print(f"| {name} | {cells} |", flush=True)
    raced, asked = with_slow_wrong_answers(trials // 2)
    print(f"| wrong answers are slower | 150 | 0 | {raced:.1%} | | {asked:,.0f} |")


if __name__ == "__main__":
    main()
