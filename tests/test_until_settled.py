"""`until=settled`, through the command line."""

import signal
import threading

import pytest

from tests.support.selection import case
from tests.support.server import echo, failure

ROWS = 600
PRICED = "model.prices.input=1 model.prices.output=1"


def number(request):
    return int(request.text.removeprefix("Say w").removesuffix("."))


def by_model(request):
    """`m` gets half wrong, `good` a tenth, and `bad` nine tenths. `same` answers as `m` does."""
    wrong_tenths = {"m": 5, "same": 5, "good": 1, "bad": 9}[request.body["model"]]
    return "no" if number(request) % 10 < wrong_tenths else echo(request)


def asked(server, model):
    return [number(request) for request in server.requests if request.body["model"] == model]


@pytest.fixture
def baseline(evals, server):
    server.respond = by_model
    return evals(evals.samples(ROWS)).run


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "verdict"),
    [
        case("good", "better", is_quick=True),
        case("bad", "worse", is_quick=False),
        case("same margin=10%", "equivalent", is_quick=False),
    ],
)
def test_it_stops_at_the_verdict_and_compare_agrees(evals, server, baseline, model, verdict):
    done = evals(f"rerun={baseline} model={model} until=settled {PRICED}")
    report, paid = done.run.report, len(server.requests) - ROWS
    assert (report["status"], report["verdict"]) == ("complete", verdict)
    assert paid < ROWS / 4 and report["samples"]["scored"] == paid
    assert report["early_stop"] == {
        "samples": paid,
        "of": ROWS,
        "samples_saved": ROWS - paid,
        "usd_saved": pytest.approx((ROWS - paid) * 12e-6),
    }
    assert "from an early stop" in done.out and f"saved {ROWS - paid} samples and" in done.out
    found = evals(f"compare {baseline} {done.run} --json --gate strict", 3 * (model == "bad")).json
    assert (found["verdict"], found["test"]) == (verdict, "betting e-process")
    assert found["interval"] == report["comparison"]["interval"]
    assert not any(found["left_out"].values())
    (done.run.folder / "report.json").unlink()
    assert evals(f"show {done.run} --json").json.items() >= report.items()


@pytest.mark.slow
def test_it_can_be_resumed_to_the_end_rerun_and_rescored(evals, server, baseline):
    run = evals(f"rerun={baseline} model=good until=settled").run
    early, paid = run.report, len(server.requests)
    evals(f"resume={run}")
    rescored = evals(f"rescore={run} eval=includes").run
    assert run.report == early and len(server.requests) == paid
    assert rescored.report["early_stop"]["samples"] == early["early_stop"]["samples"]
    assert evals(f"compare {baseline} {rescored} --json").json["test"] == "betting e-process"
    again = evals(f"rerun={run} model=bad").run.report
    assert (again["verdict"], again["comparison"]["baseline"]) == ("worse", baseline.folder.name)
    evals.refuses(f"rerun={run} model=bad until=settled", "stopped early", "until=null")
    assert "good (early stop)" in evals(f"table {baseline} {run}").out
    assert "complete, early stop" in evals("list runs").out
    evals.refuses(f"rescore={run} max_samples=100", "cannot change max_samples")
    evals(f"resume={run} until=null")
    assert sorted(asked(server, "good")) == list(range(ROWS))
    assert "early_stop" not in run.report and run.metrics["accuracy"] == 0.9
    assert evals(f"compare {baseline} {run} --json").json["test"] == "exact McNemar"


@pytest.mark.parametrize(("how", "code"), [(signal.SIGKILL, -9), (signal.SIGINT, 130)])
@pytest.mark.slow
def test_replies_that_come_first_decide_nothing_even_after_a_kill(
    evals, server, baseline, how, code
):
    whole = evals(f"rerun={baseline} model=good until=settled").run
    held, go = threading.Event(), threading.Event()

    def wrong_ones_hang(request):
        if (answer := by_model(request)) == "no":
            held.set()
            go.wait(60)
        return answer

    server.respond = wrong_ones_hang
    started = evals.start(f"rerun={baseline} model=good until=settled")
    held.wait(60)
    run = started.signal(how).wait(code).run
    go.set()
    evals(f"compare {baseline} {run}", 2)
    evals(f"resume={run}")
    assert run.outcomes == whole.outcomes
    assert run.report["comparison"] == whole.report["comparison"]


@pytest.mark.slow
def test_errors_on_the_hard_samples_do_not_settle_it_as_better(evals, server, baseline):
    def fails_where_the_baseline_was_right(request):
        return failure(400) if number(request) % 10 >= 5 else echo(request)

    server.respond = fails_where_the_baseline_was_right
    done = evals(f"rerun={baseline} model=b until=settled max_samples=200", 1)
    assert len(asked(server, "b")) == 200
    assert "With its failures as the worst score, the verdict is undecided" in done.out
    assert "allowing for early looks" in done.run.report["comparison"]["test"]


@pytest.mark.slow
def test_clusters_and_repeats_are_whole_and_rows_that_must_pass_are_asked(evals, server):
    rows = [
        {"input": f"Say w{n}.", "ideal": f"w{n}.", "doc": n // 3, "must_pass": n % 100 == 0}
        for n in range(300)
    ]
    server.respond = lambda r: "no" if r.body["model"] == "m" or number(r) == 200 else echo(r)
    first = evals(f"{evals.samples(rows)} eval.args.cluster_by=doc").run
    run = evals(f"rerun={first} model=b until=settled repeats=2").run
    numbers = asked(server, "b")
    docs = {n // 3 for n in numbers if n % 100}
    in_turn = {n for n in range(300) if n // 3 in docs}
    assert len(docs) < 50 and sorted(numbers) == sorted([*in_turn | {0, 100, 200}] * 2)
    assert run.report["n"]["accuracy"] == len(in_turn) < len(set(numbers))
    found = evals(f"compare {run} --json --gate", 3).json
    assert (found["verdict"], found["paired"]) == ("better", len(in_turn))
    assert [row["input"] for row in found["must_pass_failed"]] == ["Say w200."]
    evals(f"resume={run} until=null")
    assert len(asked(server, "b")) == len(run.outcomes) == 600


@pytest.mark.slow
def test_more_tests_do_not_undo_the_verdict_that_stopped_a_run(evals, server, baseline):
    done = evals(f"-m rerun={baseline} model=bad,good until=settled")
    assert "worse (-" in done.out and "better (+" in done.out and "baseline" not in done.out
    found = evals(f"compare {done.sweep} --gate --metric primary --metric tokens --json", 3).json
    saved = [run.report["comparison"]["p_value"] for run in done.runs]
    assert [each["p_value"] for each in found] == saved


@pytest.mark.slow
def test_a_mended_baseline_gives_each_job_its_verdict_again(evals, server):
    def respond(request):
        return (
            failure(400) if request.body["model"] == "m" and number(request) < 3 else echo(request)
        )

    server.respond = respond
    done = evals(evals.samples(12).replace("model=m", "-m model=m,b until=settled"), 1)
    assert "3 samples on which the baseline failed" in done.err
    server.respond = echo
    evals(f"resume={done.sweep}")
    assert done.runs[1].report["comparison"]["paired"] == 12 and len(server.requests) == 27


@pytest.mark.slow
def test_in_a_sweep_each_job_drops_out_when_it_is_settled(evals, server):
    server.respond = by_model
    line = evals.samples(ROWS).replace("model=m", "-m model=m,good,same,bad")
    stopped = evals(f"{line} until=settled margin=5% budget.tokens=4200", 1)
    assert [run.report["status"] for run in stopped.runs] == ["incomplete", "complete"] * 2
    done = evals(f"resume={stopped.sweep} budget.tokens=null")
    counts = {model: len(asked(server, model)) for model in ("m", "good", "same", "bad")}
    assert max(counts["good"], counts["bad"]) < counts["same"] == counts["m"] < ROWS
    verdicts = ["better", "equivalent", "worse"]
    assert [run.report.get("verdict") for run in stopped.runs] == [None, *verdicts]
    assert f"saved {4 * ROWS - len(server.requests):,} samples" in done.out
    found = evals(f"compare {stopped.sweep} --json").json
    assert [each["verdict"] for each in found] == verdicts
    alone = evals(f"compare {stopped.runs[0]} {stopped.runs[1]} --json").json
    assert alone["p_value"] == found[0]["p_value"] == 3 * alone["uncorrected_p_value"]
    evals.refuses(f"resume={stopped.runs[0]}", "Resume the sweep")
    again = evals(f"rerun={stopped.sweep} budget.tokens=null").runs
    assert again[1].report["comparison"]["baseline"] == again[0].folder.name


def test_ctrl_c_leaves_every_job_of_a_race_incomplete(evals, server):
    held, go = threading.Event(), threading.Event()

    def respond(request):
        if request.body["model"] == "good":
            held.set()
            go.wait(60)
        return by_model(request)

    server.respond = respond
    started = evals.start(evals.samples(60).replace("model=m", "-m model=m,good,bad until=settled"))
    held.wait(60)
    done = started.signal(signal.SIGINT).wait(130)
    go.set()
    assert [run.report["stopped"] for run in done.runs] == ["Interrupted."] * 3


@pytest.mark.slow
def test_what_cannot_race_is_refused_before_a_request(evals, server):
    line = evals.samples()
    run = evals(line).run
    evals.refuses(f"{line} until=settled", "needs a run to compare with")
    evals.refuses(f"rerun={run} until=settled shards=2", "no shards")
    evals.refuses(f"rerun={run} until=settled recorder=console", "recorder=console")
    evals.refuses(f"rerun={run} until=soon", "settled")
    evals.refuses(f"rerun={run} until=settled margin=-1", "margin")
    evals.refuses(f"rerun={run} until=settled margin=3", "allows any loss")
    evals.refuses(f"rerun={run} until=settled min_score=0.5", "min_score=null")
    evals.refuses(f"rescore={run} until=settled", "A rescore")
    evals.refuses(f"resume={run} until=settled", "cannot change until")
    racer = evals(f"rerun={run} until=settled").run
    evals.refuses(f"resume={racer} min_score=0.5", "min_score=null")


def test_a_fault_that_ends_a_race_is_named_by_every_job_and_is_no_interrupt(evals, server):
    def respond(request):
        if request.body["model"] == "same":
            for log in evals.path.glob("outputs/[0-9]*/events.jsonl"):
                if '"label": "m"' in log.read_text().partition("\n")[0]:
                    log.unlink()
        return by_model(request)

    server.respond = respond
    done = evals(
        f"-m {evals.samples(ROWS).replace('=m ', '=m,same,good ')} until=settled concurrency=1", 1
    )
    assert all("events.jsonl" in run.report["stopped"] for run in done.runs)
