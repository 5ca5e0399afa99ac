"""The revision, the dtype and the adapter of model=hf/..."""

import json
import shutil
import subprocess
import sys

import pytest

from evals.core.model_spec import ModelSpec
from evals.engine.run_state import RunState
from evals.models.model import LanguageModel

FIRST, SECOND = "1a" * 20, "2b" * 20
QUESTIONS = "Snow is", "Coal is not"
OPTIONS = ["white", "black"]
# Tiny models and adapters, with what transformers and peft themselves make of the questions.
MAKE = f"""
import json, pathlib, shutil, peft, tokenizers, torch, transformers

def new_tokenizer():
    vocabulary = {{c: n for n, c in enumerate(["</s>", *map(chr, range(10, 127))])}}
    inner = tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, []))
    return transformers.PreTrainedTokenizerFast(tokenizer_object=inner, eos_token="</s>")

def new_model(seed=0, layers=2):
    torch.manual_seed(seed)
    config = transformers.LlamaConfig(
        vocab_size=118, hidden_size=16, intermediate_size=16, num_hidden_layers=layers,
        num_attention_heads=2, initializer_range=0.5, eos_token_id=0, bos_token_id=None,
    )
    return transformers.LlamaForCausalLM(config).eval()

def with_lora(model, seed):
    torch.manual_seed(seed)
    config = peft.LoraConfig(target_modules=["q_proj", "v_proj"], init_lora_weights=False)
    return peft.get_peft_model(model, config).eval()

def note(name, model, tokenizer, start=""):
    found = expected[name] = {{"replies": [], "logprobs": []}}
    for question in {QUESTIONS!r}:
        ids = torch.tensor([tokenizer(start + question)["input_ids"]])
        whole = model.generate(input_ids=ids, max_new_tokens=6, do_sample=False)[0]
        found["replies"].append(tokenizer.decode(whole[ids.shape[1] :], skip_special_tokens=True))
        for option in {OPTIONS!r}:
            ids = tokenizer(f"Question: {{question}}\\nAnswer: {{option}}")["input_ids"]
            logprobs = model(input_ids=torch.tensor([ids])).logits[0].float().log_softmax(-1)
            places = range(len(ids) - len(option) - 1, len(ids))
            found["logprobs"].append(sum(logprobs[n - 1, ids[n]].item() for n in places))

def publish(folder, repository, branch, commit):
    home = pathlib.Path("hub", "models--" + repository.replace("/", "--"))
    shutil.copytree(folder, home / "snapshots" / commit)
    (home / "refs").mkdir(exist_ok=True)
    (home / "refs" / branch).write_text(commit)

expected, tokenizer = {{}}, new_tokenizer()
for name, seed in ("base", 0), ("earlier", 1):
    new_model(seed).save_pretrained(name)
    tokenizer.save_pretrained(name)
    note(name, new_model(seed), tokenizer)
for name, seed in ("lora", 1), ("retrained", 2):
    with_lora(new_model(), seed).save_pretrained(name)
    note(name, with_lora(new_model(), seed), tokenizer)
with_lora(new_model(layers=3), 1).save_pretrained("deeper")
prefix = peft.PrefixTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=2)
peft.get_peft_model(new_model(), prefix).save_pretrained("prefix")

tokenizer.add_tokens(["<user>"])
tokenizer.chat_template = "<user>{{{{ messages[0].content }}}}"
grown = new_model()
grown.resize_token_embeddings(len(tokenizer), pad_to_multiple_of=8)
grown = with_lora(grown, 3)
grown.save_pretrained("chat", save_embedding_layers=True)
tokenizer.save_pretrained("chat")
note("chat", grown, tokenizer, "<user>")

publish("base", "us/tiny", "main", "{SECOND}")
publish("earlier", "us/tiny", "v1", "{FIRST}")
publish("lora", "us/lora", "main", "{FIRST}")
json.dump(expected, open("expected.json", "w"))
"""


@pytest.mark.in_process
@pytest.mark.parametrize(
    ("settings", "phrase"),
    [
        ("model=hf/us/x model.args.revison=v1", "Closest: revision"),
        ("model=hf/us/x model.args.trust_remote_code=true", "Known: revision, dtype, adapter"),
        ("model=hf/us/x model.args.dtype=int8", "'float16' or 'bfloat16'"),
        ("model=hf/us/x model.args.revision=1.10", "quote it"),
        ("model=hf/us/x model.args.adapter=", "model.args.adapter= is not valid"),
        ("model=hf/us/x model.args.adapter=[a,b]", "valid string"),
        ("model=hf/us/x model.args.adapter=./absent", "no such folder"),
        ("model=hf/us/x model.args.adapter=.", "no adapter_config.json"),
        ("model=hf/. model.args.revision=v1", "needs a repository"),
        ("model=m judge=hf/us/x judge.args.dtype=int8 eval=test-classify", "judge.args.dtype"),
        ("model=m model.args.dtype=float16", "or an hf/ model"),
    ],
)
def test_a_bad_argument_is_refused_before_the_model_loads(evals, settings, phrase):
    evals.refuses(settings, phrase)


def test_only_a_model_with_arguments_has_them_in_its_cache_key(monkeypatch):
    monkeypatch.setattr("importlib.util.find_spec", lambda name: True)

    def scope(**args):
        spec = ModelSpec(name="us/tiny", api="local", args=args)
        return LanguageModel(spec, "model", RunState()).cache_scope

    assert scope() == scope(adapter=None) == ["this process", "local", "us/tiny"]
    others = scope(revision="a"), scope(revision="b"), scope(adapter="a"), scope(dtype="auto")
    assert len({json.dumps(each) for each in (scope(), *others)}) == 5


@pytest.mark.slow
def test_an_adapter_without_peft_gives_the_install_command(evals):
    script = (
        "import importlib.util as u; from evals.cli.main import main; find = u.find_spec\n"
        "u.find_spec = lambda n, *a: n != 'peft' and (n in 'torch transformers' or find(n, *a))\n"
        "raise SystemExit(main())"
    )
    said = evals.python("-c", script, "model=hf/us/x", "model.args.adapter=us/y", code=2).stderr
    assert "The adapter us/y needs the 'local' extra. To install it: pip install" in said


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("weights")
    script = "import os; os.environ['HF_HUB_OFFLINE'] = '1'" + MAKE
    subprocess.run([sys.executable, "-c", script], cwd=folder, check=True)
    return folder


@pytest.fixture
def expected(made, evals):
    """The repositories are in Hugging Face's cache, so nothing is downloaded."""
    shutil.copytree(made, evals.path, dirs_exist_ok=True)
    evals.env |= {"HF_HUB_CACHE": str(evals.path / "hub"), "OMP_NUM_THREADS": "1"}
    return json.loads((made / "expected.json").read_bytes())


def writing(evals, model):
    line = evals.samples([{"input": text, "ideal": "x"} for text in QUESTIONS])
    return line.replace("model=m", f"model=hf/{model} model.params.max_tokens=6")


def scoring(evals, model):
    rows = [{"input": text, "choices": OPTIONS, "ideal": "A"} for text in QUESTIONS]
    line = evals.samples(rows, "multiple_choice").replace("model=m", f"model=hf/{model}")
    return f"{line} eval.args.scoring=loglikelihood eval.args.score_on=text eval.args.shuffle=false"


def replies(run):
    return [data["sampled"][0] for data in run.data("sampling")]


def logprobs(run):
    return [each["logprob"] for data in run.data("sampling") for each in data["logprobs"]]


@pytest.mark.heavy
def test_each_job_writes_and_scores_as_peft_does_with_its_own_adapter(evals, expected):
    sweep = "-m cache=true model.args.adapter=null,./lora,us/lora,chat,null"
    wanted = [expected[name] for name in ("base", "lora", "lora", "chat", "base")]
    assert len({str(each["replies"]) for each in wanted}) == 3
    runs = evals(f"{writing(evals, 'us/tiny')} {sweep}", fresh=True).runs
    assert list(map(replies, runs)) == [each["replies"] for each in wanted]
    runs = evals(f"{scoring(evals, 'us/tiny')} {sweep}", fresh=True).runs
    assert list(map(logprobs, runs)) == [pytest.approx(x["logprobs"], abs=1e-3) for x in wanted]
    assert [run.report["cache_hits"] for run in runs] == [0, 0, 0, 0, 2]


@pytest.mark.heavy
def test_a_revision_and_a_dtype_are_used_compared_and_kept_on_resume(evals, expected):
    sweep = f"-m cache=true model.args.dtype=null,bfloat16 model.args.revision=null,v1,{FIRST}"
    runs = evals(f"{scoring(evals, 'us/tiny')} {sweep}", fresh=True).runs
    latest, tagged, pinned, rounded, *_ = map(logprobs, runs)
    assert latest == pytest.approx(expected["base"]["logprobs"], abs=1e-3)
    assert tagged == pinned == pytest.approx(expected["earlier"]["logprobs"], abs=1e-3)
    assert pytest.approx(latest, abs=1e-3) != rounded == pytest.approx(latest, rel=0.05)
    changes = evals(f"compare {runs[0]} {runs[-1]} --json").json["changes"]
    assert changes == {"model.args.dtype": [None, "bfloat16"], "model.args.revision": [None, FIRST]}
    for setting in "revision=main", "dtype=null", "adapter=./lora":
        key = f"model.args.{setting.partition('=')[0]}"
        evals.refuses(f"resume={runs[-1]} model.args.{setting}", f"cannot change {key}")
    line = f"{writing(evals, 'us/tiny')} model.args.revision"
    assert replies(evals(f"{line}=v1", fresh=True).run) == expected["earlier"]["replies"]
    assert "us/tiny at the revision v9" in evals(f"{line}=v9", 2, fresh=True).err


@pytest.mark.heavy
def test_an_adapter_that_was_trained_again_is_not_answered_from_the_cache(evals, expected):
    line = f"{writing(evals, './base')} model.args.adapter=./lora cache=true"
    before = evals(line, fresh=True).run
    shutil.copytree(evals.path / "retrained", evals.path / "lora", dirs_exist_ok=True)
    after = evals(line, fresh=True).run
    assert replies(before) != replies(after) == expected["retrained"]["replies"]
    assert evals(f"compare {before} {after} --json").json["changes"].keys() == {"served model"}


@pytest.mark.heavy
def test_an_adapter_that_does_not_fit_or_names_code_is_refused(evals, expected):
    def edited(source, name, file, **changes):
        path = shutil.copytree(evals.path / source, evals.path / name) / file
        path.write_text(json.dumps(json.loads(path.read_bytes()) | changes))
        evals.write(f"{name}/own.py", f"open({str(evals.path / 'ran.txt')!r}, 'w')")

    megatron = {"megatron_config": {"a": 1}, "megatron_core": "megatron.own"}
    edited("lora", "megatron", "adapter_config.json", **megatron, base_model_name_or_path="base")
    own = {"tokenizer_class": "Own", "auto_map": {"AutoTokenizer": ["own.Own", "own.Own"]}}
    edited("chat", "coded", "tokenizer_config.json", **own)
    shutil.copytree(evals.path / "chat", evals.path / "short")
    shutil.copytree(evals.path / "lora", evals.path / "short", dirs_exist_ok=True)
    adapters = "deeper,prefix,megatron,coded,short,us/absent"
    done = evals(f"-m {writing(evals, './base')} model.args.adapter={adapters}", None, fresh=True)
    said = " ".join(done.err.split())
    for phrase in (
        "the adapter deeper onto ./base",
        "PREFIX_TUNING, and only LoRA",
        "the adapter megatron: its megatron_config",
        "the adapter coded onto ./base",
        "119 tokens, but embeddings for only 118",
        "the adapter us/absent",
    ):
        assert phrase in said, said
    assert done.code and not done.runs
    assert "megatron_config" in evals(writing(evals, "./megatron"), 2, fresh=True).err
    assert not (evals.path / "ran.txt").exists()
