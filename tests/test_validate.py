"""`evals validate`."""

import signal

import pytest

pytestmark = pytest.mark.in_process

PRICES = "model.prices.input=1000 model.prices.output=5000"
OWN_EVAL = """
import pathlib, time, evals

class Mine(evals.Eval):
    def eval_sample(self, sample, rng):
        {first}
        while not (text := self.completion_fn(sample["input"]).get_completions()[0]):
            pass
        return len(text)

    def run(self, recorder):
        lengths = self.eval_all_samples(recorder, self.get_samples())
        return dict(length=sum(lengths) / len(lengths))
"""


@pytest.fixture(autouse=True)
def nothing_is_sent_or_written(evals, server):
    yield
    assert not server.requests
    assert not list(evals.path.glob("outputs/*"))


def own_eval(evals, first="pass"):
    evals.write("mine.py", OWN_EVAL.format(first=first))
    evals.write("conf/eval/mine.yaml", {"name": "mine.dev.v1", "class": "mine:Mine", "args": {}})
    return f"validate {evals.samples(3, 'mine')} --config-dir conf"


@pytest.mark.parametrize(
    "overrides",
    [
        "eval.args.system_prompt=A eval.args.num_few_shot=1 eval.args.few_shot_jsonl=samples.jsonl",
        "model.params.temperature=null model.params.seed=3 eval.args.max_tokens=5",
    ],
)
def test_the_requests_shown_are_those_that_a_run_sends(evals, other_server, overrides):
    line = f"{evals.samples(3)} {overrides} model.base_url={other_server.url} concurrency=1"
    shown = evals(f"validate {line} --json --limit 3").json["first_requests"]
    assert not other_server.requests
    evals(f"{line} output_dir=elsewhere")
    assert [each["body"] for each in shown] == [request.body for request in other_server.requests]


def test_the_estimate_counts_samples_repeats_tokens_and_cost(evals):
    line = evals.samples([{"input": str(n) * 400, "ideal": "x"} for n in range(9)])
    line = f"validate {line} max_samples=5 repeats=2 eval.args.max_tokens=10"
    found = evals(f"{line} {PRICES} --json").json
    counts = [found[key] for key in ("samples", "requests", "input_tokens", "output_tokens")]
    assert counts == [5, 10, 1040, 100]
    assert (found["cost_usd"], found["warnings"]) == (pytest.approx(1.54), [])
    assert len(found["first_requests"]) == 2
    assert evals(f"{line} --json").json["cost_usd"] is None
    assert "5 samples, 10 requests" in evals(line).out


def test_a_judges_and_a_solvers_requests_count(evals):
    line = f"validate {evals.samples(3, 'classify')} modelgraded=fact judge=j solver=cot"
    found = evals(f"{line} --json --limit 3").json
    assert [each["role"] for each in found["first_requests"]] == ["model", "model", "judge"]
    assert found["requests"] == 9


@pytest.mark.parametrize(
    ("template", "rows", "overrides", "phrase"),
    [
        ("match", [{"input": "Q", "ideal": n} for n in range(3)], "", "Duplicate samples: 2"),
        (
            "multiple_choice",
            [{"input": "Q", "choices": list("abcdefgh"), "ideal": 0}] * 2,
            "",
            "Duplicate samples: 1",
        ),
        ("match", [{"input": "Q" * 50_000, "ideal": 1}], "model=gpt-4", "8,192 tokens: 1"),
        ("match", 2, "model.context_window=3", "window of 3 tokens: 2"),
        ("includes", [{"input": "Q", "ideal": ""}], "eval.args.strict=false", "ideal is empty"),
        ("match", 1, "model.api_key_env=NOT_SET", "NOT_SET"),
    ],
)
def test_warnings(evals, template, rows, overrides, phrase):
    done = evals(f"validate {evals.samples(rows, template)} {overrides} --json")
    (warning,) = done.json["warnings"]
    assert phrase in warning and warning in done.err


def test_what_a_run_refuses_is_refused(evals):
    line = "validate " + evals.samples(2)
    evals.refuses(f"{line} eval.args.strcit=true", "strict")
    evals.refuses(f"{line} recorder=http", "recorder.url")
    evals.refuses(f"{line} budget.usd=1", "price of m")
    evals.refuses("validate " + evals.samples([{"input": "Q"}]), "line 1", "'ideal'")


def test_a_sweep_checks_every_job_and_adds_up_the_cost(evals):
    line = f"validate -m {evals.samples(2)} {PRICES} --limit 0"
    assert "All 2 jobs: cost $2.02" in evals(f"{line} model=a,b").out
    done = evals(f"{line} eval.args.samples_jsonl=no.csv,samples.jsonl --json", code=2)
    assert "No data file no.csv" in done.err
    assert [found["samples"] for found in done.json] == [2]


def test_text_and_images_are_fit_for_a_terminal(evals):
    evals.write("a.png", b"\x89PNG" + bytes(3000))
    parts = [{"type": "text", "text": "\x1b[2J\x9bé"}, {"type": "image_url", "image_url": "a.png"}]
    rows = [{"input": [{"role": "user", "content": parts}], "ideal": "x"}]
    out = evals(f"validate {evals.samples(rows)}").out
    assert "é" in out and "base64,..." in out
    assert "\x1b" not in out and "\x9b" not in out


def test_an_own_eval_is_followed_to_its_first_request(evals):
    found = evals(own_eval(evals) + " --json").json
    assert (found["samples"], found["requests"]) == (3, 3)
    assert "only each sample's first request" in found["warnings"][0]


def test_an_own_eval_that_fails_before_it_asks_is_not_valid(evals):
    evals.refuses(own_eval(evals, "sample['question']"), "as far as a request", "KeyError")


def test_ctrl_c_gives_no_verdict(evals, other_server):
    first = f"import urllib.request as r; r.urlopen('{other_server.url}'); time.sleep(60)"
    command = evals.start(own_eval(evals, first))
    other_server.wait_for(1)
    assert "is valid" not in command.signal(signal.SIGINT).wait(130).out
