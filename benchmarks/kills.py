"""Faults and kills, with whole replies, streams and batches: `python -m benchmarks.kills`."""

import itertools
import json
import random
import time
from collections import Counter

from benchmarks.harness import bench
from benchmarks.tools import Ours
from tests.support.batching import Provider
from tests.support.message_batches import MessageBatches
from tests.support.messages import claude, error, events_of, message, named_event
from tests.support.server import DROP, Response, Server, echo, failure
from tests.support.streaming import EVENTS, chunk, in_pieces, streamed

SAMPLES, AT_ONCE, KILLS, FAULTY = 5000, 32, 20, 0.3
FAULTS = failure(429), failure(500), Response(b"<html>", 503), failure(200), Response(b""), DROP


class Faulty:
    """Fails a share of its requests, and counts its answers to each question."""

    def __init__(self, way, share):
        self.way, self.share, self.random = way, share, random.Random(0)
        self.answers, self.provider = Counter(), Provider(self.answer)

    def fails(self):
        return self.random.random() < self.share

    def faults(self):
        broken = [streamed(chunk(content="w")), streamed(chunk(content="w"), lambda: None)]
        return [*FAULTS, *broken * (self.way == "stream")]

    def answer(self, request):
        if self.fails():
            return self.random.choice(self.faults())
        self.answers[request.text] += 1
        return echo(request) if sum(request.text.encode()) % 5 else "no"

    def live(self, request):
        answer = self.answer(request)
        return in_pieces(answer) if self.way == "stream" and isinstance(answer, str) else answer

    def __call__(self, request):
        if self.way != "batch":
            return self.live(request)
        # A call about a batch may fail before it has had its effect, or after.
        if not self.fails():
            return self.provider(request)
        if self.random.random() < 0.5:
            self.provider(request)
        return self.random.choice([failure(500), DROP])


class FaultyClaude(Faulty):
    """The same, on Anthropic's Messages API."""

    def __init__(self, way, share):
        super().__init__(way, share)
        self.provider = MessageBatches(self.answer)

    def faults(self):
        errors = [error(500, "api_error"), error(529, "overloaded_error")]
        if self.way == "batch":
            return errors
        half = itertools.islice(events_of(message("wrong").body), 4)
        broken = Response(map(named_event, half), headers=EVENTS)
        return [*errors, *FAULTS, *[broken] * (self.way == "stream")]

    def live(self, request):
        return claude(self.answer)(request)


APIS = {"chat": (Faulty, []), "messages": (FaultyClaude, ["model.api=messages"])}


def outcomes(run):
    with (run / "events.jsonl").open() as log:
        ends = (e for e in map(json.loads, log) if e.get("type") == "sample_outcome")
        return sorted((end["sample_id"], str(end["data"])) for end in ends)


def run(ours, api, way, share, kills):
    """The outcomes, and how many answers were given again."""
    provider, settings = APIS[api]
    rng, faulty = random.Random(0), provider(way, share)
    with bench(SAMPLES) as place, Server(faulty) as server:
        place.env["OPENAI_BASE_URL"] = server.url
        more = settings + [f"model.{way}=true"] * (way != "whole")
        command = ours.command(f"concurrency={AT_ONCE}", "model.max_attempts=30", *more)
        for _ in range(kills):
            target = len(server.requests) + rng.randint(*(1, 2) if way == "batch" else (1, 500))
            process = place.start(command)
            server.wait_for(target)
            time.sleep(rng.choice([0, rng.random() / 5]))
            process.kill()
            assert process.wait() == -9, "The run ended before its last kill."
            command = [ours.program, f"resume={place.runs()[0]}"]
        place.timed(command)
        return outcomes(place.runs()[0]), faulty.answers.total() - SAMPLES


def main():
    ours = Ours()
    clean, _ = run(ours, "chat", "whole", 0, 0)
    print("| API | Replies | Results | Answers that were paid for again |\n|---|---|---|--:|")
    for api, way in itertools.product(APIS, ["whole", "stream", "batch"]):
        found, again = run(ours, api, way, FAULTY, KILLS)
        results = "as a clean run" if found == clean else "DIFFERENT"
        print(f"| {api} | {way} | {results} | {again} |", flush=True)


if __name__ == "__main__":
    main()
