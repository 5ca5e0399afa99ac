"""What the tests of shards and launchers share."""

import contextlib
import json
import os
import re
import signal
import time
from pathlib import Path

from evals.engine.order import chosen_indices
from tests.support.server import echo
from tests.support.workspace import KEY

JOBLIB = "hydra/launcher=joblib hydra.launcher.n_jobs=2"
SUBMITIT = "hydra/launcher=submitit_local"

TWO_LOOPS = """
import evals

class TwoLoops(evals.Eval):
    def eval_sample(self, sample, rng):
        return self.completion_fn(sample["input"]).get_completions()[0]

    def run(self, recorder):
        first = self.eval_all_samples(recorder, self.get_samples())
        second = self.eval_all_samples(recorder, [{"input": f"Say then {x}"} for x in first])
        return {"last": self.completion_fn(f"Say all {len(first)}").get_completions()[0],
                "count": len(second), "said": second}

class AsksFirst(TwoLoops):
    def run(self, recorder):
        self.completion_fn("Say hello")
        return super().run(recorder)
"""

OWN_EVAL = """
import evals

class Lengths(evals.Eval):
    def eval_sample(self, sample, rng):
        said = self.completion_fn(sample["input"]).get_completions()[0]
        graded = self.completion_fns[-1](f"Say {len(said)} {rng.random()}").get_completions()[0]
        evals.record.record_match(said == sample["ideal"], sampled=said, graded=graded)
        return {"said": said, "draw": rng.random()}

    def run(self, recorder):
        found = self.eval_all_samples(recorder, self.get_samples())
        matches = [event.data["correct"] for event in recorder.get_events("match")]
        return {
            "accuracy": sum(matches) / len(matches),
            "in_order": "".join(each["said"] for each in found),
            "draws": sum(each["draw"] for each in found),
        }
"""


def own_eval(evals, rows=7, source=OWN_EVAL, name="Lengths"):
    """A class of the user's, in a private registry."""
    evals.samples(rows, name="reg/data/d.jsonl")
    evals.write("reg/own_eval.py", source)
    entry = {"class": f"own_eval:{name}", "args": {"samples_jsonl": "d.jsonl"}}
    evals.write("reg/evals/own.yaml", {"own.dev.v1": entry})
    return "model=m eval=own.dev.v1 registry=[reg]"


def often_wrong(request):
    return "no" if re.fullmatch(r"Say w\d*[147]\.", request.text) else echo(request)


def prompts_of_shard(number, shards, rows):
    return {f"Say w{index}." for index in chosen_indices(rows, None)[number::shards]}


def _without(value, *names):
    if isinstance(value, dict):
        return {k: _without(v, *names) for k, v in value.items() if k not in names}
    return value


def _comparable(run):
    moment = "run_id", "event_id", "created_at", "latency", "latency_seconds", "undelivered_events"
    events = [json.dumps(_without(e, *moment), sort_keys=True) for e in run.log if "type" in e]
    return _without(run.report, *moment), sorted(events)


def assert_same(sharded, whole):
    """Every figure of the report and every event, but for ids and times."""
    for found, expected in zip(_comparable(sharded), _comparable(whole), strict=True):
        assert found == expected
    log = sharded.log
    numbers = [line["event_id"] for line in log[1:-1]]
    assert numbers == sorted(set(numbers))
    assert {line["run_id"] for line in log[1:]} == {sharded.folder.name}
    assert "spec" in log[0]
    assert "final_report" in log[-1]


def assert_shards_change_nothing(evals, line, more):
    """Returns the sharded command's outcome."""
    server = evals.server
    whole, requests = evals(line).run, server.bodies
    server.forget()
    done = evals(f"{line} {more}")
    assert server.bodies == requests
    assert_same(done.run, whole)
    return done


def eventually(find):
    for _ in range(1200):
        if found := find():
            return found
        time.sleep(0.1)
    raise AssertionError("It never happened.")


def worker_of(evals, job):
    """The id of the process that has this job of the launch in progress."""
    (path,) = evals.path.glob(f"outputs/**/launcher/jobs-*/{job}.jsonl")
    return int(re.findall(r'"process (\d+) on', path.read_text())[-1])


def processes_in(folder):
    """The ids of the live processes whose current folder this is."""
    found = []
    for link in Path("/proc").glob("[0-9]*/cwd"):
        with contextlib.suppress(OSError):
            if link.readlink() == folder:
                found.append(int(link.parent.name))
    return found


def kill_a_shard(evals, line, rows, while_both_run=None):
    """Runs `line` as two shards, and kills the first one's worker at its third sample."""
    server, own = evals.server, prompts_of_shard(0, 2, rows)
    held = []

    def respond(request):
        if while_both_run and request in server.requests[:2]:
            while_both_run()
        if request.text in own and sum(r.text in own for r in server.requests) == 3:
            held.append(request.text)
            return server.hang()
        return often_wrong(request)

    server.forget()
    server.respond = respond
    command = evals.start(f"{line} shards=2 concurrency=2")
    eventually(lambda: held)
    eventually(lambda: any('"ended"' in p.read_text() for p in evals.path.rglob("jobs-*/1.jsonl")))
    os.kill(worker_of(evals, 0), signal.SIGKILL)
    return command, held[0]


def asked_twice(server):
    return [text for text, count in server.counts.items() if count > 1]


def files_with_key(folder):
    files = [path for path in folder.rglob("*") if path.is_file()]
    assert files
    return [path for path in files if KEY.encode() in path.read_bytes()]
