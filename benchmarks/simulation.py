"""How often the verdicts and the intervals are wrong: `python -m benchmarks.simulation`."""

import argparse
import itertools

import numpy as np

from evals.analysis.stats.intervals import estimate
from evals.analysis.stats.paired import ALPHA, paired_difference

SIZES = (10, 30, 100, 1000)
#: Repeats of each sample, and samples in each cluster.
DESIGNS = {"independent": (1, 1), "5 repeats": (5, 1), "clusters of 5": (1, 5)}
#: The correlation between two answers of one sample or cluster.
CORRELATION = 0.8


def chances(generator, rate, units, size):
    """Each unit's own chance of a right answer, the same for all of its samples."""
    weight = 1 / CORRELATION - 1
    return np.repeat(generator.beta(rate * weight, (1 - rate) * weight, units), size)


def simulate(design, n, trials, seed=0):
    """The shares of false verdicts, and of intervals that hold the true score and difference."""
    generator = np.random.default_rng([seed, n])
    repeats, size = DESIGNS[design]
    clusters = [index // size for index in range(n)] if size > 1 else None

    def scores(rate, shared=None):
        # Half of the units are as hard for both models; the other half suit each differently.
        own = chances(generator, rate, n // size, size)
        if shared is not None:
            own = np.where(np.repeat(generator.random(n // size) < 0.5, size), shared, own)
        return own, (generator.binomial(repeats, own) / repeats).tolist()

    false = score_held = difference_held = 0
    for _ in range(trials):
        rate = generator.uniform(0.05, 0.95)
        other = np.clip(rate + generator.uniform(-0.3, 0.3), 0.02, 0.98)
        hardness, a = scores(rate)
        false += paired_difference(a, scores(rate, hardness)[1], clusters, (0, 1)).p_value < ALPHA
        low, high = estimate(a, clusters, (0, 1)).interval
        score_held += low <= rate <= high
        low, high = paired_difference(a, scores(other, hardness)[1], clusters, (0, 1)).interval
        difference_held += low <= (other - rate) / 2 <= high
    return false / trials, score_held / trials, difference_held / trials


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=4000)
    trials = parser.parse_args().trials
    print("| Design | n | Equal models called different | Score covered | Difference covered |")
    print("|---|--:|--:|--:|--:|")
    for design, n in itertools.product(DESIGNS, SIZES):
        shares = " | ".join(f"{share:.1%}" for share in simulate(design, n, trials))
        print(f"| {design} | {n:,} | {shares} |", flush=True)


if __name__ == "__main__":
    main()
