"""How often the interval that labels correct holds the truth: `python -m benchmarks.labels`."""

import argparse

import numpy as np

from evals.analysis.stats.intervals import estimate
from evals.analysis.stats.ppi import ppi_mean

SAMPLES, BOUNDS, SCORE = 1000, (-1, 1), (0, 1)
#: For each question, its range, the values that people give, and their chances.
QUESTIONS = {
    "preference": (BOUNDS, [-1, 0, 1], [0.35, 0.2, 0.45]),
    "difference of two runs": (BOUNDS, [-1, 0, 1], [0.05, 0.8, 0.15]),
    "score of one run": (SCORE, [0, 1], [0.2, 0.8]),
}
#: For each judge, how often it says something at random, and how often the best value.
JUDGES = {"good": (0.1, 0), "biased": (0, 0.3), "useless": (1, 0)}


def trial(generator, question, judge, labels, cluster_size=1):
    """The intervals of the correction, the labels alone and the judge alone."""
    bounds, values, chances = QUESTIONS[question]
    clusters = np.arange(SAMPLES) // cluster_size
    people = generator.choice(values, SAMPLES, p=chances).astype(float)
    alike = generator.random(SAMPLES) < 0.7
    people = np.where(alike, people[clusters * cluster_size], people)
    at_random, flattering = (generator.random(SAMPLES) < share for share in JUDGES[judge])
    judged = np.where(at_random, generator.choice(values, SAMPLES, p=chances), people)
    judged = np.where(flattering, bounds[1], judged).tolist()
    chosen = generator.choice(SAMPLES, labels, replace=False).tolist()
    given = {place: float(people[place]) for place in chosen}
    marks = clusters.tolist() if cluster_size > 1 else None
    return (
        ppi_mean(judged, given, marks, bounds).interval,
        estimate(list(given.values()), marks and [marks[n] for n in given], bounds).interval,
        estimate(judged, marks, bounds).interval,
    )


def measured(question, judge, labels, trials, cluster_size=1, seed=0):
    """The coverage of the correction and of the judge, and the width over the labels' own."""
    generator = np.random.default_rng([seed, labels, cluster_size])
    truth = np.dot(*QUESTIONS[question][1:])
    ends = np.array(
        [trial(generator, question, judge, labels, cluster_size) for _ in range(trials)]
    )
    covered = ((ends[..., 0] <= truth) & (truth <= ends[..., 1])).mean(axis=0)
    widths = (ends[..., 1] - ends[..., 0]).mean(axis=0)
    return covered[0], covered[2], widths[0] / widths[1]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=2000)
    trials = parser.parse_args().trials
    print("| Question | Judge | Judge alone covers | 30 labels | 80 labels | 300 labels |")
    print("|---|---|--:|--:|--:|--:|")
    designs = [(question, 1) for question in QUESTIONS] + [("preference", 10)]
    for question, size in designs:
        for judge in JUDGES:
            found = [measured(question, judge, n, trials, size) for n in (30, 80, 300)]
            cells = [f"{covered:.1%}, {width:.2f}" for covered, _, width in found]
            name = question + f", clusters of {size}" * (size > 1)
            print(f"| {name} | {judge} | {found[0][1]:.0%} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
