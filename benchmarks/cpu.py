"""Milliseconds of CPU for each sample, without start-up: `python -m benchmarks.cpu`.

It runs this checkout with this interpreter, and takes the difference between a small run and a
large one. The server's CPU is not counted.
"""

import argparse
import statistics
import sys

from benchmarks.__main__ import Workload, once
from benchmarks.harness import HERE
from benchmarks.tools import SAMPLES

AT_ONCE = 32


class Checkout:
    name = "evals"

    def run(self, bench, at_once):
        command = [sys.executable, "-m", "evals", *SAMPLES, f"concurrency={at_once}"]
        return bench.timed(command, PYTHONPATH=str(HERE.resolve().parent))


def cpu_seconds(samples):
    return once(Checkout(), Workload(samples, 0, AT_ONCE)).cpu_seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--sizes", type=int, nargs=2, default=(1000, 7000), metavar=("SMALL", "LARGE")
    )
    parser.add_argument("--pairs", type=int, default=5, help="how often to run both sizes")
    options = parser.parse_args()
    small, large = options.sizes
    if not 0 < small < large or options.pairs < 1:
        parser.error("it needs 0 < SMALL < LARGE, and at least one pair")
    cpu_seconds(3)  # Only the first run compiles the source.
    found = [
        1000 * (cpu_seconds(large) - cpu_seconds(small)) / (large - small)
        for _ in range(options.pairs)
    ]
    print(
        f"{statistics.median(found):.2f} ms of CPU for each sample, {AT_ONCE} at once "
        f"(median of {len(found)}, from {min(found):.2f} to {max(found):.2f})"
    )


if __name__ == "__main__":
    main()
