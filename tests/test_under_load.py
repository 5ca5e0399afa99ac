"""No overspend, no lost reply and no flood, whatever the machine and the server do."""

import gzip
import io
import os
import pty
import random
import resource
import signal
import subprocess
import sys
import time
import zipfile

import pytest

from tests.support.selection import one_in
from tests.support.server import Response, echo, reply
from tests.support.workspace import Run

#: A thousand tokens of a reply cost six cents.
PRICES = "model.prices.input=0 model.prices.output=60"
LENGTHS = {
    "one short": lambda n: 5 if n < 1 else 2000,
    "thirty short": lambda n: 5 if n < 30 else 2000,
    "spread": lambda n: min(8000, int(random.Random(n).lognormvariate(5, 1.2))),
}
VOTING = "solver=self_consistency solver.args.num_generations=2"


@pytest.mark.parametrize(
    ("lengths", "more"),
    one_in(
        3,
        [
            *((name, "") for name in LENGTHS),
            ("thirty short", "model.params.max_tokens=2000"),
            ("thirty short", VOTING),
        ],
    ),
)
def test_a_budget_is_passed_by_at_most_two_of_the_dearest_requests(evals, server, lengths, more):
    wrote = []

    def respond(request):
        wrote.append(tokens := LENGTHS[lengths](len(wrote)))
        time.sleep(tokens / 50_000)
        return reply("x", usage={"prompt_tokens": 10, "completion_tokens": tokens})

    server.respond = respond
    run = evals(f"{evals.samples(400)} {PRICES} budget.usd=1 concurrency=128 {more}", code=1).run
    assert run.report["cost_usd"] == pytest.approx(sum(wrote) * 60e-6)
    assert 1 <= run.report["cost_usd"] <= 1 + 2 * max(wrote) * 60e-6


@pytest.mark.slow
def test_failures_that_are_billed_do_not_run_past_a_budget(evals, server):
    server.answer(reply("", "error", usage={"prompt_tokens": 0, "completion_tokens": 1000}))
    assert evals(f"{evals.samples(9)} {PRICES} budget.usd=0.1", 1).run.report["cost_usd"] == 0.12


@pytest.mark.parametrize("closing", [">&- 2>&-", "2>/dev/full"])
@pytest.mark.slow
def test_a_run_needs_nowhere_to_print(evals, closing):
    script = f"{sys.executable} -m evals {evals.samples(1)} {closing}"
    assert subprocess.run(script, shell=True, cwd=evals.path, env=evals.env).returncode == 0


def test_a_budget_that_is_far_off_lets_a_run_widen(evals, server):
    def respond(request):
        if len(server.requests) > 100:
            server.wait_for(108)
        return echo(request)

    server.respond = respond
    evals(f"{evals.samples(120)} {PRICES} budget.usd=100 concurrency=16")
    assert server.peak >= 8


def started(evals, line, **options):
    command = [sys.executable, "-m", "evals", *line.split()]
    return subprocess.Popen(command, cwd=evals.path, env=evals.env, **options)


@pytest.mark.slow
def test_concurrency_fits_a_hard_limit_on_open_files(evals, server):
    def limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (100, 100))

    server.respond = lambda request: time.sleep(0.05) or echo(request)
    line = f"{evals.samples(200)} model=gpt-4 concurrency=1000"
    assert started(evals, line, preexec_fn=limit).wait(120) == 0
    report = Run(evals.outputs()[0]).report
    assert (len(server.requests), report["cost_usd"]) == (200, pytest.approx(200 * 420e-6))
    assert "ulimit -n" in report["warnings"][0]


@pytest.mark.slow
def test_a_reply_that_cannot_be_priced_is_logged_all_the_same(evals, server):
    evals.write(
        "broken.py", "import sys, evals\nsys.modules['genai_prices'] = None\nevals.run(sys.argv[1])"
    )
    evals.python("broken.py", f"{evals.samples(2)} model=gpt-4")
    report = Run(evals.outputs()[0]).report
    assert (report["samples"]["scored"], report["cost_usd"]) == (2, None)


@pytest.mark.parametrize("make", [os.pipe, pty.openpty])
@pytest.mark.slow
def test_a_run_outlives_its_pipe_or_its_terminal(evals, server, make):
    reader, writer = make()
    evals.write("app.py", "def loud(reply):\n    print(reply, flush=True)\n    return True")
    server.respond = lambda request: server.released.wait(60) and echo(request)
    line = f"{evals.samples(30, 'checks')} eval.args.checks=[{{python:app:loud}}] concurrency=4"
    process = started(evals, line, stdout=writer, stderr=writer)
    server.wait_for(4)
    os.close(reader)
    os.close(writer)
    process.send_signal(signal.SIGHUP)
    server.released.set()
    assert process.wait(120) == 0
    assert (len(server.requests), Run(evals.outputs()[0]).metrics["passed"]) == (30, 1)


@pytest.mark.slow
def test_workers_stop_when_their_command_is_killed_and_keep_what_was_in_flight(evals, server):
    server.respond = lambda request: time.sleep(0.1) or echo(request)
    line = f"{evals.samples(2000)} shards=2 concurrency=4 "
    line += "hydra/launcher=joblib hydra.launcher.n_jobs=2"
    process = started(evals, line, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    server.wait_for(20)
    process.kill()
    process.communicate(timeout=60)  # The workers hold the pipe until they end.
    logs = evals.path.glob("outputs/*/shards/*/events.jsonl")
    assert (
        sum(len(Run(log.parent).events("sampling")) for log in logs) == len(server.requests) < 1000
    )


def packed(head, filler, megabytes):
    """Gzip members may follow each other, so a large file need never be held."""
    return gzip.compress(head) + gzip.compress(filler * 2**20) * megabytes


@pytest.mark.slow
def test_a_packed_reply_is_held_to_the_limit(evals, server):
    body = gzip.compress(
        b'{"choices": [{"message": {"content": "' + b"x" * 33 * 2**20 + b'"}}]}', 1
    )
    server.answer(Response(body, headers={"content-encoding": "gzip"}))
    runs = evals(f"-m {evals.samples(1)} model.stream=false,true", code=1).runs
    assert [list(run.outcomes.values()) for run in runs] == [["reply_too_large"]] * 2


@pytest.mark.slow
def test_packed_data_is_refused_as_soon_as_it_is_past_a_limit(evals):
    line = "eval=match eval.args.samples_jsonl="
    # What follows the long row is damaged, so reading on would give another error.
    evals.write("row.jsonl.gz", packed(b'{"input": "', b"x", 72) + b"damaged")
    evals.refuses(f"{line}row.jsonl.gz", "the row is past the limit of 64 MB")
    evals.write("array.json.gz", packed(b'[{"input": "', b"x", 300) + b"damaged")
    evals.refuses(f"{line}array.json.gz", "200 times its size")
    with zipfile.ZipFile(book := io.BytesIO(), "w") as archive:
        archive.writestr("sheet.xml", "x")
        archive.infolist()[0].file_size = 2**30
    evals.write("book.xlsx", book.getvalue())
    evals.refuses(f"{line}book.xlsx", "200 times its size")
