"""Long episodes with state, in each way of running: `python -m benchmarks.episodes`."""

import json
import random
import sys
import time

from benchmarks.harness import bench
from benchmarks.tools import Ours
from tests.support import bank
from tests.support.batching import Provider
from tests.support.server import Server

EPISODES, TURNS, KILLS = 500, 10, 10
AT_ONCE, LATENCY = 32, 0.2
CALLS = EPISODES * (3 * TURNS + 1)


class Savers:
    """A folder with the episodes, and a server that plays both sides."""

    def __init__(self, place, server, program):
        self.place, self.server, self.program = place, server, program
        place.env["OPENAI_BASE_URL"] = server.url
        place.write("bank.py", bank.SOURCE)

    def command(self, *more, episodes=EPISODES, turns=TURNS):
        rows = bank.savers(episodes, turns)
        self.place.write("savers.jsonl", "".join(f"{json.dumps(row)}\n" for row in rows))
        self.server.requests.clear()
        return [self.program, "model=teller", *bank.BANK.split(), f"concurrency={AT_ONCE}", *more]

    def resume(self, *more):
        return [self.program, f"resume={self.place.runs()[-1]}", *more]

    def with_kills(self):
        rng, command = random.Random(0), self.command()
        for _ in range(KILLS):
            target = len(self.server.requests) + rng.randint(1, CALLS // KILLS)
            process = self.place.start(command)
            self.server.wait_for(target)
            process.kill()
            assert process.wait() == -9, "The run ended before its last kill."
            command = self.resume()
        self.place.timed(command)

    def with_a_budget(self):
        assert self.place.start(self.command(f"budget.tokens={6 * CALLS}")).wait() == 1
        self.place.timed(self.resume(f"budget.tokens={60 * CALLS}"))

    def scores(self):
        """How many episodes of the latest run have the score that they must, and how many ended."""
        with (self.place.runs()[-1] / "events.jsonl").open() as log:
            lines = list(map(json.loads, log))
        model = lines[0]["spec"]["run_config"]["model"]["name"]
        ends = [line["data"] for line in lines if line.get("type") == "sample_outcome"]
        right = (e["scores"]["passed"] != bank.is_careless(model, int(e["id"])) for e in ends)
        return f"{sum(right)} of {len(ends)}"


def main():
    program = sys.argv[1] if sys.argv[1:] else Ours().program
    with bench(0) as place, Server(Provider(bank.respond)) as server:
        savers = Savers(place, server, program)

        def plainly(*more):
            return lambda: place.timed(savers.command(*more))

        ways = {
            "plain": plainly(),
            f"{KILLS} kills": savers.with_kills,
            "stopped by a budget, and resumed": savers.with_a_budget,
            "4 shards": plainly("shards=4"),
            "batches": plainly("model.batch=true", "user_model.batch=true"),
            "until=settled": plainly("-m", "model=teller,trainee", "until=settled"),
        }
        print("| Way | Right scores | Requests |\n|---|--:|--:|")
        for name, way in ways.items():
            way()
            print(f"| {name} | {savers.scores()} | {len(server.requests):,} |", flush=True)
        print("\n| Turns | Time | CPU | Log |\n|--:|--:|--:|--:|")
        server.respond = lambda request: time.sleep(LATENCY) or bank.respond(request)
        start = place.timed(savers.command(episodes=AT_ONCE, turns=1))
        for turns in 10, 100:
            cost = place.timed(savers.command(episodes=AT_ONCE, turns=turns))
            size = (place.runs()[-1] / "events.jsonl").stat().st_size / AT_ONCE / turns
            # A run of one turn stands for the start-up.
            seconds = (cost.seconds - start.seconds) / (turns - 1)
            cpu = (cost.cpu_seconds - start.cpu_seconds) / (turns - 1) / AT_ONCE
            print(f"| {turns} | {seconds:.2f} s | {1000 * cpu:.1f} ms | {size / 1000:.1f} kB |")


if __name__ == "__main__":
    main()
