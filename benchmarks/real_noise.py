"""How often a gate fails an agent against itself: `python -m benchmarks.real_noise FILE`.

FILE is JSONL with a `task_id` and a `reward` for each trial, and may be compressed.
"""

import argparse

import numpy as np

from benchmarks.simulated_runs import SimulatedRun
from evals import get_jsonl
from evals.analysis.comparing.comparison_set import ComparisonSet
from evals.analysis.comparing.criteria import Criteria
from evals.analysis.comparing.gate import Gate

#: Tasks and repeats.
DESIGNS = [(10, 1), (50, 1), (20, 2), (50, 2), (50, 4), (50, 10)]


def sides(generator, rewards, tasks, repeats):
    """A task's trials are dealt out to the two sides, or drawn again if there are too few."""
    chosen = rewards[generator.permutation(len(rewards))[:tasks]]
    if 2 * repeats <= chosen.shape[1]:
        drawn = generator.permuted(chosen, axis=1)
    else:
        places = generator.integers(chosen.shape[1], size=(tasks, 2 * repeats))
        drawn = np.take_along_axis(chosen, places, axis=1)
    return drawn[:, :repeats], drawn[:, repeats : 2 * repeats]


def fails(a, b, groups=None):
    runs = [SimulatedRun(name, "e", {"passed": x}, groups) for name, x in {"a": a, "b": b}.items()]
    comparisons = ComparisonSet(runs, Criteria(("passed",), {}, {}), by_eval=True)
    return bool(Gate().decide(comparisons).failures)


def with_a_collapse(a, b):
    """B now always fails five tasks that A always passed."""
    b = b.copy()
    b[np.flatnonzero(a.min(axis=1) == 1)[:5]] = 0
    return a, b


def rewards_in(path):
    """A row for each task, and a column for each trial."""
    by_task = {}
    for row in get_jsonl(path):
        by_task.setdefault(row["task_id"], []).append(float(row["reward"]))
    return np.array(list(by_task.values()))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file")
    parser.add_argument("--trials", type=int, default=2000)
    args = parser.parse_args()
    rewards, generator = rewards_in(args.file), np.random.default_rng(0)
    print(
        "| Tasks | Repeats | Equal: gate fails | The same, with groups of 5 "
        "| Five tasks collapse: gate fails |"
    )
    print("|--:" * 5 + "|")
    for tasks, repeats in DESIGNS:
        draws = [sides(generator, rewards, tasks, repeats) for _ in range(args.trials)]
        shares = [
            np.mean([fails(*draw) for draw in draws]),
            np.mean([fails(*draw, np.arange(tasks) // 5) for draw in draws]),
            np.mean([fails(*with_a_collapse(*draw)) for draw in draws[: args.trials // 4]]),
        ]
        print(f"| {tasks} | {repeats} | {' | '.join(f'{x:.1%}' for x in shares)} |", flush=True)


if __name__ == "__main__":
    main()
