"""eval.args.scoring=loglikelihood, on a server that echoes and on a model in the process."""

import json
import re
import subprocess
import sys

import pytest

from tests.support.server import Response, failure
from tests.support.workspace import Run

pytestmark = pytest.mark.in_process

ROW = {"input": "Snow is", "choices": ["wet", "very very cold", "wet"], "ideal": "B"}
LIKELIHOOD = "eval.args.scoring=loglikelihood eval.args.shuffle=false"
ON_TEXT = f"{LIKELIHOOD} eval.args.score_on=text"


def echoing(split=lambda text: re.findall(r" ?\w+|\W", text), shape="vllm", cost=None):
    """Each token has a log-probability of -1, unless `cost` gives it another."""

    def respond(request):
        text, more = request.body["prompt"], ["!"] * request.body["max_tokens"]
        tokens = ["<s>", *split(text), *more * (shape == "vllm")]
        logprobs = [None, *(-(cost or {}).get(token, 1.0) for token in tokens[1:])]
        part = {
            "text": text + "".join(more),
            "logprobs": {"tokens": tokens, "token_logprobs": logprobs},
        }
        body = {"choices": [part]}
        if shape == "together":
            body = {"prompt": [part | {"text": text}], "choices": [{"text": "!"}]}
        return Response(body | {"usage": {"prompt_tokens": 10, "completion_tokens": 0}})

    return respond


def figures(run):
    return [re.findall(r"(?m)^(\w)\).* \[(.*)\]$", data["sampled"]) for data in run.data("match")]


def test_letters_are_scored_after_the_examples_as_plain_text(evals, server):
    server.respond = echoing(cost={" B": 0.5})
    evals.write("pool.jsonl", [{"input": "Fire is", "choices": ["hot", "cold"], "ideal": "hot"}])
    shots = (
        "eval.args.few_shot_jsonl=pool.jsonl eval.args.num_few_shot=1 eval.args.instructions=Pick."
    )
    run = evals(f"{evals.samples([ROW], 'multiple_choice')} {LIKELIHOOD} {shots}").run
    prompt = "Pick.\n\nFire is\nA. hot\nB. cold\nAnswer: A\n\n"
    prompt += "Snow is\nA. wet\nB. very very cold\nC. wet\nAnswer:"
    asked = {"model": "m", "echo": True, "logprobs": 1, "max_tokens": 0}
    assert server.bodies == [asked | {"prompt": f"{prompt} {letter}"} for letter in "ABC"]
    assert {request.path for request in server.requests} == {"/v1/completions"}
    assert run.metrics == {"accuracy": 1, "accuracy_norm": 1}
    assert run.report["usage"]["prompt_tokens"] == 30


@pytest.mark.parametrize("shape", ["vllm", "together"])
def test_text_is_scored_whole_and_by_its_length_also_where_a_token_must_be_generated(
    evals, server, shape
):
    echo, refusal = echoing(shape=shape), failure(400, message="max_tokens must be at least 1")
    server.respond = lambda request: echo(request) if request.body["max_tokens"] else refusal
    run = evals(f"{evals.samples([ROW, ROW | {'ideal': 'C'}], 'multiple_choice')} {ON_TEXT}").run
    assert figures(run)[0] == [("A", "-1.00"), ("C", "-1.00"), ("B", "-3.00")]
    # The last option has the first one's text, so the two are one answer.
    assert [list(scores.values()) for scores in run.outcomes.values()] == [[0, 1], [1, 0]]
    server.forget()
    assert figures(evals(f"rescore={run}").run) == figures(run)
    assert not server.requests


def test_a_token_that_spans_the_prompt_and_one_option_puts_all_on_one_footing(evals, server):
    server.respond = echoing(lambda text: re.findall(r": wet| ?\w+|\W", text), cost={": wet": 2.5})
    run = evals(f"{evals.samples([ROW], 'multiple_choice')} {ON_TEXT}").run
    assert figures(run) == [[("A", "-2.50"), ("C", "-2.50"), ("B", "-4.00")]]


def test_tokens_that_are_parts_of_characters_are_counted_against_the_bare_prompt(evals, server):
    server.respond = echoing(lambda text: [chr(b) if b < 128 else "\ufffd" for b in text.encode()])
    row = {"input": "雪", "choices": ["冷たい", "hot"], "ideal": "B"}
    run = evals(f"{evals.samples([row], 'multiple_choice')} {ON_TEXT}").run
    assert figures(run) == [[("B", "-4.00"), ("A", "-10.00")]]
    assert run.report["usage"]["prompt_tokens"] == 10 * len(server.requests) == 30


def only_generated(request):
    logprobs = {"tokens": [" B"], "token_logprobs": [-0.1]}
    return Response({"choices": [{"text": request.text + " B", "logprobs": logprobs}]})


@pytest.mark.parametrize(
    "respond",
    [
        lambda r: Response(
            {"choices": [{"text": " B", "logprobs": {"content": [{"logprob": -1}]}}]}
        ),
        lambda r: Response(
            {"choices": [{"text": " B", "logprobs": {"tokens": [" B"], "token_logprobs": [-1]}}]}
        ),
        lambda r: Response({"choices": [{"text": r.text, "logprobs": None}]}),
        only_generated,
        lambda r: failure(400, message="Only no echo is supported"),
    ],
    ids=["llama.cpp", "no echo", "no figures", "only generated", "refusal"],
)
def test_a_server_that_does_not_echo_stops_the_run_with_nothing_scored(evals, server, respond):
    server.respond = respond
    done = evals(f"{evals.samples([ROW] * 30, 'multiple_choice')} {LIKELIHOOD}", code=1)
    assert "does not give a prompt's log-probabilities" in done.err
    assert not done.run.outcomes and len(server.requests) <= 20


def test_a_resume_asks_only_for_the_options_that_are_missing(evals, server):
    echo = echoing()
    server.respond = lambda r: (
        failure(400, "context_length_exceeded") if r.text.endswith("C") else echo(r)
    )
    run = evals(f"{evals.samples([ROW], 'multiple_choice')} {LIKELIHOOD}", code=1).run
    assert list(run.outcomes.values()) == ["context_length"]
    server.forget()
    server.respond = echo
    evals(f"resume={run}")
    assert [request.text[-1] for request in server.requests] == ["C"]


def test_what_cannot_give_a_likelihood_is_refused_and_validate_sends_nothing(evals, server):
    line = f"{evals.samples([ROW], 'multiple_choice')} {LIKELIHOOD}"
    evals.refuses(f"{line} model=dummy", "needs model=hf/NAME")
    evals.refuses(f"{line} solver=cot", "no solver")
    evals.refuses(f"{line} eval.args.extract=x", "eval.args.extract applies to a generated reply")
    found = evals(f"validate {line} --json").json
    assert (found["requests"], found["output_tokens"], server.requests) == (3, 0, [])


# Tiny models with each kind of position, whose tokenizer adds a start token and joins ": w".
MAKE_AND_SCORE = """
import json, sys, tokenizers, torch, transformers
from evals.cli.main import main

vocabulary = {c: n for n, c in enumerate(["<s>", "</s>", *map(chr, range(10, 127)), ": ", ": w"])}
inner = tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, [(":", " "), (": ", "w")]))
inner.post_processor = tokenizers.processors.TemplateProcessing(
    "<s> $A </s>", special_tokens=[("<s>", 0), ("</s>", 1)]
)
tokenizer = transformers.PreTrainedTokenizerFast(
    tokenizer_object=inner, bos_token="<s>", eos_token="</s>"
)
size = {"vocab_size": 128, "initializer_range": 0.5, "hidden_size": 16, "num_hidden_layers": 2}
heads = {"num_attention_heads": 2, "max_position_embeddings": 64}
configs = {
    "gpt2": transformers.GPT2Config(**size, **heads),
    "mistral": transformers.MistralConfig(
        **size, **heads, intermediate_size=16, num_key_value_heads=1, sliding_window=8
    ),
    "mamba": transformers.MambaConfig(**size),
}
expected = {}
for name, config in configs.items():
    torch.manual_seed(0)
    model = transformers.AutoModelForCausalLM.from_config(config).eval()
    model.save_pretrained(name)
    tokenizer.save_pretrained(name)
    for row in map(json.loads, open("samples.jsonl")):
        texts = [f"Question: {row['input']}\\nAnswer: {option}" for option in row["choices"]]
        wholes = [tokenizer(text)["input_ids"][:-1] for text in texts]
        start = len(tokenizer(f"Question: {row['input']}\\nAnswer")["input_ids"]) - 1
        over = max(0, max(map(len, wholes)) - 65) * (name != "mamba")
        for ids in (whole[:1] + whole[1 + over :] for whole in wholes):
            logprobs = model(torch.tensor([ids[:-1]])).logits[0].log_softmax(-1)
            own = [logprobs[n - 1, ids[n]].item() for n in range(start - over, len(ids))]
            expected.setdefault(name, []).append(sum(own))
json.dump(expected, open("expected.json", "w"))
sys.argv[0] = "evals"
main()
"""


@pytest.mark.heavy
def test_a_local_model_gives_what_each_whole_text_gives_alone(evals):
    rows = [ROW | {"input": "Snow" + " is" * n} for n in (1, 2, 3, 6, 30)]
    rows.append(ROW | {"choices": ["a", "b", "w"]})
    line = f"-m {evals.samples(rows, 'multiple_choice')} {ON_TEXT} model.batch_size=3"
    line = line.replace("model=m", "model=hf/./gpt2,hf/./mistral,hf/./mamba")
    script = [sys.executable, "-c", MAKE_AND_SCORE, *line.split()]
    subprocess.run(script, cwd=evals.path, env=evals.env | {"OMP_NUM_THREADS": "1"}, check=True)
    expected = json.loads((evals.path / "expected.json").read_bytes())
    for run in map(Run, evals.path.glob("outputs/[0-9]*")):
        name = run.config["model"]["name"][2:]
        found = [each["logprob"] for data in run.data("sampling") for each in data["logprobs"]]
        assert found == pytest.approx(expected.pop(name), abs=1e-3)
        assert run.report["samples"]["truncated"] == (name != "mamba")
    assert not expected
