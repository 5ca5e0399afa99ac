"""Time this checkout beside its peers: `python -m benchmarks`. See docs/benchmarks.md."""

import argparse
import statistics
from typing import NamedTuple

from benchmarks.harness import Cost, bench
from benchmarks.tools import PEERS, Inspect, LmEval, Ours


class Workload(NamedTuple):
    samples: int
    latency: float
    at_once: int
    #: The others would take minutes.
    peers: tuple = PEERS

    def __str__(self):
        latency = f"{self.latency:g} s" if self.latency else "no"
        return f"{self.samples:,} samples, {latency} latency, {self.at_once:,} at once"


WORKLOADS = (
    Workload(3, 0, 10),
    Workload(2000, 0, 32, (Inspect, LmEval)),
    Workload(20_000, 0, 32, (LmEval,)),
    Workload(100_000, 0, 32, (LmEval,)),
    Workload(5000, 0.5, 256, (LmEval,)),
    Workload(10_000, 1, 1000, (LmEval,)),
)


def once(tool, workload):
    with bench(workload.samples, latency=workload.latency) as place:
        cost = tool.run(place, workload.at_once)
        answered = place.counts()["answered"]
    if answered != workload.samples:
        raise SystemExit(f"{tool.name} asked for {answered} of {workload.samples} samples.")
    return cost


def measure(tools, workload):
    """Each tool's median. They take turns, so that a slow minute of the machine hits them alike."""
    runs = {tool: [] for tool in tools}
    for _ in range(3):
        for tool, costs in runs.items():
            if sum(cost.seconds for cost in costs) < 45:
                costs.append(once(tool, workload))
    return {
        tool: Cost(
            statistics.median(c.seconds for c in costs),
            max(c.megabytes for c in costs),
            statistics.median(c.cpu_seconds for c in costs),
        )
        for tool, costs in runs.items()
    }


def row(workload, peers, ours):
    found = measure([*(peer for peer in peers if type(peer) in workload.peers), ours], workload)
    costs, own = [found.get(peer) for peer in peers], found[ours]
    fastest = min((cost.seconds for cost in costs if cost), default=None)
    ideal = workload.latency * -(-workload.samples // workload.at_once)
    cells = [f"{c.seconds:.1f} s, {c.megabytes:.0f} MB" if c else "" for c in (*costs, own)]
    ratios = [fastest and fastest / own.seconds, ideal and own.seconds / ideal]
    return [str(workload), *cells, *(f"{ratio:.2f}" if ratio else "" for ratio in ratios)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--alone", action="store_true", help="leave the peers out")
    peers = [] if parser.parse_args().alone else [peer() for peer in PEERS]
    ours = Ours()
    header = ["Workload", *(t.name for t in (*peers, ours)), "Fastest peer / ours", "Ours / ideal"]
    print("|", " | ".join(header), "|\n|---|" + "--:|" * (len(header) - 1))
    for workload in WORKLOADS:
        print("|", " | ".join(row(workload, peers, ours)), "|", flush=True)


if __name__ == "__main__":
    main()
