"""How often a gate on a whole suite is wrong: `python -m benchmarks.suites`."""

import argparse
from typing import NamedTuple

import numpy as np

from benchmarks.simulated_runs import SimulatedRun
from evals.analysis.comparing.criteria import Criteria, Margin
from evals.analysis.comparing.gate import Gate
from evals.analysis.comparing.suite import Suite

METRICS = ("accuracy", "rating", "tokens")
MARGIN = 0.03


class Design(NamedTuple):
    """The shape of a suite."""

    evals: int
    samples: int
    metrics: int
    groups: int


DESIGNS = [
    Design(1, 150, 1, 0),
    Design(1, 1000, 1, 0),
    Design(1, 200, 1, 5),
    Design(1, 200, 3, 0),
    Design(1, 1000, 2, 20),
    Design(1, 400, 3, 20),
    Design(27, 150, 1, 0),
    Design(27, 150, 3, 0),
    Design(27, 150, 3, 20),
]


def draw(generator, design, model, name, hardness, fall=0.0):
    """A run whose accuracy is lower by `fall`. The rating and the tokens go with the accuracy."""
    right = generator.random(design.samples) < hardness * (1 - fall / hardness.mean())
    scores = {
        "accuracy": right.astype(float),
        "rating": (2 * right + generator.binomial(2, 0.5, design.samples)) / 4,
        "tokens": generator.poisson(np.where(right, 3, 8)).astype(float),
    }
    # Sizes fall steeply, so that most of twenty groups have only a few samples.
    weights = np.cumsum(1 / np.arange(1, design.groups + 1) ** 1.5)
    spots = np.linspace(0, weights[-1], design.samples) if design.groups else None
    groups = np.searchsorted(weights, spots) if design.groups else None
    return SimulatedRun(model, name, scores, groups)


def suite_of(generator, design, fall=0.0):
    """B is lower by `fall` on the first eval, and as good as A on the others."""
    runs = []
    for number in range(design.evals):
        rate = generator.uniform(0.5, 0.9)
        hardness = generator.beta(rate, 1 - rate, design.samples)
        runs.append(draw(generator, design, "a", f"e{number}", hardness))
        runs.append(draw(generator, design, "b", f"e{number}", hardness, 0 if number else fall))
    margins = {None: Margin(MARGIN, is_share=False)}
    by = "group" if design.groups else None
    return Suite(runs, Criteria(METRICS[: design.metrics], {}, margins, by=by), by_eval=True)


def false_verdicts(design, trials, seed=0):
    """For equal systems, the shares of failed gates, and of suites with any finding at all."""
    generator = np.random.default_rng([seed, *design])
    suites = (suite_of(generator, design) for _ in range(trials))
    found = [(bool(Gate().objections(s)), s.verdict in ("better", "worse")) for s in suites]
    return np.mean(found, axis=0).tolist()


def failures(design, gate, fall, trials, seed=0):
    generator = np.random.default_rng([seed, *design, 1])
    failed = (bool(Gate(gate).objections(suite_of(generator, design, fall))) for _ in range(trials))
    return sum(failed) / trials


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=2000, help="a quarter as many for 27 evals")
    most = parser.parse_args().trials
    print(
        "| Evals | Samples each | Metrics | Groups | Equal: gate fails | Equal: any finding "
        "| Loss at the margin: `no-worse` passes | Fall of 35 points: gate fails |"
    )
    print("|--:" * 8 + "|")
    for design in DESIGNS:
        trials = most if design.evals == 1 else most // 4
        shares = [
            *false_verdicts(design, trials),
            1 - failures(design, "no-worse", MARGIN, trials // (4 if design.groups else 1)),
            failures(design, "worse", 0.35, trials // 10),
        ]
        cells = [*(f"{n:,}" for n in design), *(f"{share:.1%}" for share in shares)]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
