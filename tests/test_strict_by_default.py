"""A wrong reply fails by default. A registry's entry and a saved config score as they did."""

import pytest
import yaml

from tests.support.server import Response

pytestmark = pytest.mark.in_process

LOOSE = [
    ("match", "match:Match", "4", "42"),
    ("includes", "includes:Includes", "5", "-5"),
    ("fuzzy_match", "fuzzy_match:FuzzyMatch", "no", "I don't know"),
]


def registered(evals, class_):
    entry = {"class": f"evals.elsuite.basic.{class_}", "args": {"samples_jsonl": "samples.jsonl"}}
    evals.write("mine/evals/e.yaml", {"e.dev.v0": entry})
    return "model=m registry=[mine] eval=e.dev.v0"


@pytest.mark.slow
@pytest.mark.parametrize(("name", "class_", "ideal", "reply"), LOOSE)
def test_only_a_registry_and_a_saved_config_pass_loosely(evals, server, name, class_, ideal, reply):
    server.answer(reply)
    line = evals.samples([{"input": "q", "ideal": ideal}], name)
    assert evals(line).run.metrics["accuracy"] == 0
    old = evals(f"{line} eval.args.strict=false").run
    for again in registered(evals, class_), f"rerun={old}", f"rescore={old}":
        run = evals(again).run
        assert (run.metrics["accuracy"], run.metrics["loose_passes"]) == (1, 1)
        assert run.config["eval"]["args"]["strict"] is False
    line = evals.samples([{"input": "q", name: ideal}], "checks")
    assert evals(line).run.metrics["passed"] == 0


def test_a_subclass_with_its_own_constructor_is_loose_in_a_registry(evals, server):
    server.answer("42")
    source = "from evals.elsuite.basic.match import Match\nclass Mine(Match):\n"
    evals.write("own.py", source + " def __init__(self, *a, **k): super().__init__(*a, **k)\n")
    line = evals.samples([{"input": "q", "ideal": "4"}])
    assert evals(f"{line} eval.class=own:Mine").run.metrics["accuracy"] == 0
    assert evals(registered(evals, "match:Match") + " eval.class=own:Mine").run.metrics["accuracy"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "class_", "ideal", "phrase"),
    [
        ("match", "match:Match", ["x", " "], "the ideal is empty"),
        ("json_match", "json_match:JsonMatch", [{"a": 1}, {"a": 2}], "[[...]]"),
    ],
)
def test_an_ideal_that_lets_wrong_replies_pass(evals, server, name, class_, ideal, phrase):
    line = evals.samples([{"input": "q", "ideal": ideal}], name)
    evals.refuses(line, "line 1", phrase)
    assert not server.requests
    assert phrase in evals(registered(evals, class_)).err
    run = evals(f"{line} eval.args.verbatim=true").run
    config = run.config
    del config["eval"]["args"]["verbatim"]
    (run.folder / "config.yaml").write_text(yaml.safe_dump(config))
    assert evals(f"rescore={run}").run.outcomes == run.outcomes


def test_a_raw_prompt_stays_raw_with_examples(evals, server):
    server.answer(Response({"choices": [{"text": " 4", "finish_reason": "stop"}]}))
    rows = [{"input": "1+1=", "ideal": "2"}, {"input": "2+2=", "ideal": "4"}]
    shots = " model.api=completions eval.args.num_few_shot=1 eval.args.few_shot_jsonl=samples.jsonl"
    evals(evals.samples(rows) + shots + " eval.args.system_prompt=Sums.")
    prompts = sorted(request.body["prompt"] for request in server.requests)
    assert prompts == ["Sums.\n\n1+1= 2\n\n2+2=", "Sums.\n\n2+2= 4\n\n1+1="]
