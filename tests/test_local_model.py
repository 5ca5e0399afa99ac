"""model=hf/...: a real model in the process."""

import re
import subprocess
import sys

import pytest

from tests.support.workspace import Run

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
# A model small enough to load at once, with a short window and learned positions.
MAKE_TINY = f"""
import torch, transformers
tokenizer = transformers.AutoTokenizer.from_pretrained("{SMOL}")
tokenizer.chat_template = (
    "{{% if messages[0].content == 'odd' %}}{{{{ raise_exception('Too odd.') }}}}{{% endif %}}"
    "{{{{ messages[0].content }}}}"
)
torch.manual_seed(0)
config = transformers.GPT2Config(
    vocab_size=len(tokenizer), n_positions=24, n_embd=8, n_layer=1, n_head=1,
    initializer_range=1.0, bos_token_id=None, eos_token_id=None,
)
model = transformers.GPT2LMHeadModel(config)
model.save_pretrained("tiny")
model.save_pretrained("base")
tokenizer.save_pretrained("tiny")
tokenizer.chat_template = None
tokenizer.save_pretrained("base")
"""
COUNTS_ROWS = """
import sys, transformers, evals
generate, rows = transformers.GenerationMixin.generate, []
def counted(model, input_ids, **options):
    rows.append(len(input_ids))
    return generate(model, input_ids=input_ids, **options)
transformers.GenerationMixin.generate = counted
evals.run(sys.argv[1])
print(max(rows))
"""


@pytest.fixture
def hub(evals):
    evals.allow_model_downloads()
    # Torch's threads spin while they wait for each other, which is slow beside other tests.
    evals.env["OMP_NUM_THREADS"] = "1"


def replies(run):
    return [(d["sampled"], d["finish_reason"], d["usage"]) for d in run.data("sampling")]


@pytest.mark.heavy
def test_a_real_model_scores_arithmetic_the_same_in_batches_as_one_at_a_time(evals, hub):
    line = f"model=hf/{SMOL} eval=test-arithmetic max_samples=6 model.params.max_tokens=14"
    evals.write("counting.py", COUNTS_ROWS)
    rows = [
        evals.python("counting.py", f"{line} model.batch_size={size}").stdout.split()[-1]
        for size in (16, 1)
    ]
    assert int(rows[0]) > int(rows[1]) == 1
    batched, single = map(Run, evals.outputs())
    assert replies(batched) == replies(single)
    assert len({d["usage"]["prompt_tokens"] for d in batched.data("sampling")}) > 1
    assert (batched.report["samples"]["scored"], batched.report["cost_usd"]) == (6, 0)
    # Fourteen tokens are too few for its answer, but enough to restate the question.
    for data in batched.data("sampling"):
        numbers = re.findall(r"\d+", data["prompt"][-1]["content"])
        assert set(numbers) & set(re.findall(r"\d+", data["sampled"][0]))


@pytest.mark.heavy
def test_a_folder_with_limits_stops_and_seeds_that_no_batch_changes(evals, hub):
    subprocess.run([sys.executable, "-c", MAKE_TINY], cwd=evals.path, env=evals.env, check=True)
    questions = "one", "one two three", "one " * 20, "one " * 30, "odd", "one <think>"
    line = evals.samples([{"input": text, "ideal": "x"} for text in questions])
    line = line.replace("model=m", "model=hf/./tiny model.params.max_tokens=8")
    sweep = "model.batch_size=16,1 model.params.temperature=0,1"
    others = "model.params.seed=1 model.params.repetition_penalty=1.5 model.params.stop=[b,w]"
    runs = evals(f"-m {line} {sweep} {others}", code=1, fresh=True).runs
    greedy, sampled, greedy_singly, sampled_singly = map(replies, runs)
    assert greedy == greedy_singly != sampled == sampled_singly
    assert list(runs[0].outcomes.values())[3:] == ["context_length", "bad_request", "truncated"]
    assert greedy[2][2]["prompt_tokens"] + greedy[2][2]["completion_tokens"] <= 24
    assert {reason for _, reason, _ in greedy + sampled} == {"stop", "length"}
    assert not {"b", "w"} & set("".join(text for (text,), _, _ in greedy + sampled))

    line = evals.samples(1).replace("model=m", "model=hf/./base,hf/./absent")
    done = evals(f"-m {line} model.params.max_tokens=2", code=None, fresh=True)
    assert "no chat template" in done.err and "no such folder" in done.err
    assert done.code == 1
    assert done.runs[0].data("sampling")[0]["usage"] == {"prompt_tokens": 4, "completion_tokens": 2}


@pytest.mark.parametrize(
    ("setting", "phrase"),
    [
        ("temprature=1", "Closest: temperature"),
        ("temperature=-1", "model.params.temperature=-1 is not valid"),
        ("max_tokens=many", "model.params.max_tokens=many is not valid"),
    ],
)
def test_a_bad_parameter_is_refused_before_the_model_loads(evals, setting, phrase):
    evals.refuses(f"model=hf/{SMOL} model.params.{setting}", phrase)
