"""How often a gate with `--confirm` fails: `python -m benchmarks.confirming [FILE]`.

FILE has an agent's real trials, as for `benchmarks.real_noise`.
"""

import argparse
from typing import NamedTuple

import numpy as np

from benchmarks.real_noise import rewards_in
from benchmarks.simulated_runs import SimulatedRun
from evals.analysis.comparing.comparison_set import ComparisonSet
from evals.analysis.comparing.confirmation import DRAWS_ALONE, Confirmation, rows_for_b_alone
from evals.analysis.comparing.criteria import Criteria
from evals.analysis.comparing.gate import Gate


class Design(NamedTuple):
    """Each row's chance of passing in A and in B."""

    a: np.ndarray
    b: np.ndarray
    groups: int = 0
    checks: int = 0
    repeats: int = 1

    def changed(self, rows, before=1.0, after=0.0):
        """With other chances on so many of the rows that A always passed."""
        a, b = self.a.copy(), self.b.copy()
        chosen = np.flatnonzero((a == 1) & (b == 1))[:rows]
        a[chosen], b[chosen] = before, after
        return self._replace(a=a, b=b)


def equal(chances, **shape):
    return Design(np.array(chances, float), np.array(chances, float), **shape)


SMALL = equal([0.5] * 6 + [1] * 54)


def ask(generator, design, side, repeats, rows=None):
    chances = getattr(design, side)[rows or slice(None), None]
    shape, count = (len(chances), repeats), design.checks
    checks = {
        f"checks/c{n}": generator.random(shape) < chances ** (1 / count) for n in range(count)
    }
    passed = np.all(list(checks.values()), axis=0) if count else generator.random(shape) < chances
    scores = {name: values * 1.0 for name, values in ({"passed": passed} | checks).items()}
    groups = np.arange(len(design.a)) % design.groups if design.groups else None
    return SimulatedRun(side, "e", scores, groups, rows=rows)


def confirmed(generator, design, *, is_alone=False):
    """The comparison before and after it is confirmed, and the requests that that took."""
    runs = {side: ask(generator, design, side, design.repeats) for side in "ab"}
    first = ComparisonSet(list(runs.values()), Criteria(), by_eval=False)
    (pair,), saved = first.run_pairs, runs["b"].draws
    repeats = max(DRAWS_ALONE, design.repeats) if is_alone else design.repeats
    while rows := sorted(Confirmation([pair]).open_rows[pair]):
        rows = sorted(rows_for_b_alone(pair)) if is_alone and not saved else rows
        for side in "b" if is_alone else "ab":
            saved.append(draw := ask(generator, design, side, repeats, rows))
            about = {"between": ("a", "b"), "of": runs[side].run_id, "rows": rows}
            about |= {
                "round": pair.draws.rounds + 1,
                "why_alone": "It is gone." if is_alone else None,
            }
            draw.config["provenance"] = {"draw": about}
        del pair.draws
    last = ComparisonSet(list(runs.values()), Criteria(confirm=True), by_eval=False)
    return first, last, sum(len(draw.tally.outcomes) for draw in saved)


def rates(design, trials, *, is_alone=False, seed=0):
    """How often the gate fails without draws, with them, and with `--max-broken 0` too.

    Last comes the mean number of further requests, as a share of those of A and B.
    """
    generator, found = np.random.default_rng(seed), []
    for _ in range(trials):
        first, last, requests = confirmed(generator, design, is_alone=is_alone)
        results = Gate().decide(first), Gate().decide(last), Gate(max_broken=0).decide(last)
        share = requests / (2 * len(design.a) * design.repeats)
        found.append([*(bool(result.failures) for result in results), share])
    return np.mean(found, axis=0).tolist()


def designs(path):
    parts = {"groups": 10, "checks": 4}
    yield "60 rows, 6 flaky; equal", SMALL, False
    yield "the same, with 10 groups and 4 checks", SMALL._replace(**parts), False
    yield "4 rows broken", SMALL.changed(4), False
    yield "the same, with 10 groups and 4 checks", SMALL.changed(4)._replace(**parts), False
    yield "1 row broken", SMALL.changed(1), False
    yield "40 rows broken", SMALL.changed(40), False
    yield "4 rows fall from 0.9 to 0.1", SMALL.changed(4, 0.9, 0.1), False
    yield "54 rows fall from 0.8 to 0.55", SMALL.changed(54, 0.8, 0.55), False
    yield "60 coin tosses, 10 groups, 4 checks; equal", equal([0.5] * 60, **parts), False
    yield "5 rows, 10 repeats; equal", equal([0.8] * 5, repeats=10), False
    yield "they fall from 0.8 to 0.45", equal([1] * 5, repeats=10).changed(5, 0.8, 0.45), False
    yield "only B is asked again: 60 rows; equal", SMALL, True
    yield "4 rows broken", SMALL.changed(4), True
    if path:
        agent = equal(rewards_in(path).mean(axis=1))
        yield "tau-bench; equal", agent, False
        yield "the same, with 10 groups and 4 checks", agent._replace(**parts), False
        yield "5 sure tasks broken", agent.changed(5), False
        yield "the same, with 10 groups and 4 checks", agent.changed(5)._replace(**parts), False
        yield "only B is asked again: tau-bench; equal", agent, True
        yield "5 sure tasks broken", agent.changed(5), True


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?")
    parser.add_argument("--trials", type=int, default=1000)
    args = parser.parse_args()
    print("| Design | Gate fails | With `--confirm` | With `--max-broken 0` | Further requests |")
    print("|---" + "|--:" * 4 + "|")
    for name, design, is_alone in designs(args.file):
        # Its false alarms are too rare to count in as few trials as the others have.
        trials = args.trials * (10 if design is SMALL and not is_alone else 1)
        *shares, more = rates(design, trials, is_alone=is_alone)
        print(f"| {name} | {' | '.join(f'{x:.1%}' for x in shares)} | {more:.2f} |", flush=True)


if __name__ == "__main__":
    main()
