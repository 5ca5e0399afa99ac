"""How often a gate on a whole suite is wrong: `python -m benchmarks.suites`."""

import argparse
from typing import NamedTuple

import numpy as np

from benchmarks.simulated_runs import SimulatedRun
from evals.analysis.comparing.comparison_set import ComparisonSet
from evals.analysis.comparing.criteria import Criteria, Margin
from evals.analysis.comparing.gate import Gate

METRICS = ("passed", "rating", "tokens")
MARGIN = 0.03


class Design(NamedTuple):
    """The shape of a suite."""

    evals: int
    samples: int
    metrics: int
    groups: int
    checks: int = 0
    repeats: int = 1
    #: How many rows a cluster has. They are all equally hard.
    cluster: int = 1
    #: True if every answer is a coin's toss, which is the noisiest that equal systems can be.
    coins: bool = False

    def __str__(self):
        parts = [
            f"{self.evals} evals of {self.samples:,}" if self.evals > 1 else f"{self.samples:,}"
        ]
        parts[0] += " rows of coin tosses" if self.coins else " rows"
        names = "metrics", "groups", "checks", "repeats"
        parts += [f"{count} {name}" for name in names if (count := getattr(self, name)) > 1]
        return ", ".join(parts + ([f"clusters of {self.cluster}"] if self.cluster > 1 else []))


DESIGNS = [
    Design(1, 150, 1, 0),
    Design(1, 1000, 1, 0),
    Design(1, 200, 1, 5),
    Design(1, 200, 3, 0),
    Design(1, 400, 3, 20),
    Design(1, 5, 1, 0, coins=True),
    Design(1, 15, 1, 0, coins=True),
    Design(1, 40, 1, 8),
    Design(1, 40, 1, 8, coins=True),
    Design(1, 100, 1, 0, checks=6),
    Design(1, 100, 1, 20, checks=6),
    Design(1, 5, 1, 0, repeats=10),
    Design(1, 50, 1, 0, repeats=4),
    Design(1, 50, 1, 10, checks=4, repeats=4),
    Design(1, 50, 1, 10, repeats=4, coins=True),
    Design(1, 100, 1, 0, cluster=5),
    Design(27, 150, 1, 0),
    Design(27, 150, 3, 20),
]


def draw(generator, design, model, name, hardness, fall=0.0):
    """A run whose pass rate is lower by `fall`. The other scores go with it."""
    shape = design.samples, design.repeats
    chances = (hardness * (1 - min(1, fall / hardness.mean())))[:, None]
    checks = {
        f"checks/c{number}": (generator.random(shape) < chances ** (1 / design.checks)) * 1.0
        for number in range(design.checks)
    }
    right = np.all(list(checks.values()), axis=0) if checks else generator.random(shape) < chances
    scores = {
        "passed": right.astype(float),
        "rating": (2 * right + generator.binomial(2, 0.5, shape)) / 4,
        "tokens": generator.poisson(np.where(right, 3, 8)).astype(float),
    }
    clusters = np.arange(design.samples) // design.cluster if design.cluster > 1 else None
    return SimulatedRun(model, name, scores | checks, groups_of(design), clusters)


def groups_of(design):
    """A small eval has equal groups. In a large one, most have only a few samples."""
    if not design.groups:
        return None
    if design.samples <= 5 * design.groups:
        return np.arange(design.samples) % design.groups
    weights = np.cumsum(1 / np.arange(1, design.groups + 1) ** 1.5)
    return np.searchsorted(weights, np.linspace(0, weights[-1], design.samples))


def chances_of(generator, design):
    if design.coins:
        return np.full(design.samples, 0.5)
    rate = generator.uniform(0.5, 0.9)
    return generator.beta(rate, 1 - rate, design.samples // design.cluster).repeat(design.cluster)


def suite_of(generator, design, fall=0.0):
    """B is lower by `fall` on the first eval, and as good as A on the others."""
    runs = []
    for number in range(design.evals):
        hardness = chances_of(generator, design)
        runs.append(draw(generator, design, "a", f"e{number}", hardness))
        runs.append(draw(generator, design, "b", f"e{number}", hardness, 0 if number else fall))
    margins = {None: Margin(MARGIN, is_share=False)}
    return ComparisonSet(runs, Criteria(METRICS[: design.metrics], {}, margins), by_eval=True)


def false_verdicts(design, trials, seed=0):
    """For equal systems, the shares of failed gates, and of suites with any finding at all."""
    generator = np.random.default_rng([seed, *design])
    suites = (suite_of(generator, design) for _ in range(trials))
    found = [(bool(Gate().decide(s).failures), s.verdict in ("better", "worse")) for s in suites]
    return np.mean(found, axis=0).tolist()


def failures(design, gate, fall, trials, seed=0):
    generator = np.random.default_rng([seed, *design, 1])
    failed = (
        bool(Gate(gate).decide(suite_of(generator, design, fall)).failures) for _ in range(trials)
    )
    return sum(failed) / trials


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=2000, help="a quarter as many for 27 evals")
    most = parser.parse_args().trials
    print(
        "| Design | Equal: gate fails | Equal: any finding "
        "| Loss at the margin: `no-worse` passes | Fall of 35 points: gate fails |"
    )
    print("|---" + "|--:" * 4 + "|")
    for design in DESIGNS:
        trials = most if design.evals == 1 else most // 4
        shares = [
            *false_verdicts(design, trials),
            1 - failures(design, "no-worse", MARGIN, trials // 4),
            failures(design, "worse", 0.35, trials // 10),
        ]
        print(f"| {design} | {' | '.join(f'{share:.1%}' for share in shares)} |", flush=True)


if __name__ == "__main__":
    main()
