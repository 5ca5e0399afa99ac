"""The bundled benchmarks, on made-up rows in the layouts of their sources."""

import gzip
import hashlib
import io
import json
import re
from pathlib import Path

import pyarrow
import pyarrow.parquet
import pytest
import yaml

from evals.data.listing import expanded
from evals.registry.library import PRESETS

pytestmark = pytest.mark.in_process

CONF = Path(__file__).parents[1] / "conf/eval"
OPTIONS = ["red", "2", "blue", "None"]
CODE = {
    "prompt": "def one():\n",
    "entry_point": "one",
    "test": "def check(f):\n    assert f() == 1",
}
#: For each, a row as its source has it, and a reply that is right.
ROWS = {
    "gsm8k": ({"question": "q", "answer": "It is <<6*200=1200>>1200.\n#### 1,200"}, "#### 1200"),
    "math500": (
        {"problem": "q", "solution": "s", "answer": "3", "subject": "Algebra", "unique_id": "t/1"},
        "So \\boxed{3}.",
    ),
    "mmlu": ({"question": "q", "subject": "law", "choices": OPTIONS, "answer": 2}, "C"),
    "mmlu_pro": (
        {"question_id": 7, "question": "q", "options": OPTIONS, "answer": "D", "category": "law"},
        "Not A.\nAnswer: D",
    ),
    "arc_challenge": (
        {
            "id": "x",
            "question": "q",
            "choices": {"text": OPTIONS, "label": list("1234")},
            "answerKey": "1",
        },
        "A",
    ),
    "hellaswag": (
        {"ind": 1, "activity_label": "Art", "ctx": "It is", "endings": OPTIONS, "label": "2"},
        "C",
    ),
    "bbh": (
        {"input": "q", "target": "(B)"},
        "The answer is not clear.\nSo the answer is **(B) blue**.",
    ),
    "humaneval": (CODE | {"task_id": "HumanEval/0"}, "```python\ndef one():\n    return 1\n```"),
}


def preset(name):
    (path,) = CONF.glob(f"{name}.*.yaml")
    return yaml.safe_load(path.read_bytes())


def as_published(row, address):
    if address.endswith(".parquet"):
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist([row]), file := io.BytesIO())
        return file.getvalue()
    text = json.dumps({"canary": "x", "examples": [row]} if address.endswith(".json") else row)
    return gzip.compress(text.encode()) if address.endswith(".gz") else text.encode()


@pytest.mark.parametrize("name", PRESETS)
def test_a_preset_reads_its_sources_layout_from_the_cache(evals, server, name):
    about, (row, reply) = preset(name), ROWS[name]
    assert re.search(r"arXiv:\d{4}\.\d{5}.* licence", about["description"])
    assert about["disclaimer"].startswith("The paper")
    addresses = expanded(about["args"]["samples_jsonl"])
    for address in addresses:
        # This is version 1 of the cache's layout, which every later release must find.
        file = f"{hashlib.sha256(address.encode()).hexdigest()[:16]}-{address.split('/')[-1]}"
        evals.write(evals.home / ".cache/evals/data-1" / file, as_published(row, address))
    server.answer(reply)
    more = "eval.data_sha256=null" + " eval.args.sandbox=none" * (name == "humaneval")
    report = evals(f"model=m eval={name} {more}").run.report
    assert (report["eval"], report["metrics"]["accuracy"]) == (about["name"], 1)
    assert report["samples"]["scored"] == len(addresses) == (27 if name == "bbh" else 1)
    if name == "bbh":
        assert {"snarks", "word_sorting"} < report["groups"].keys()


def test_bbh_reads_each_kind_of_answer_however_it_is_dressed(evals):
    right = {
        "(B)": ["B.", "$\\boxed{(B)}$", "[B]", "(B), not (A).", ":\n(B) 12/25/1937"],
        "-8": ["$-8$.", "-8 apples."],
        "Yes": ["**yes**.", "Yes, he does."],
        "] ) }": ["] ) }.", '"] ) }"'],
        "no one true": ["no one true."],
    }
    wrong = {"(B)": ["(B) or (C).", "(A).", "Blue."], "8": ["8.5", "8 or 9", "80."]}
    rows = [
        {
            "input": "q",
            "target": target,
            "completion": f"So the answer is {said}".replace(" :", ":"),
        }
        for answers in (right, wrong)
        for target, each in answers.items()
        for said in each
    ]
    evals.write("task.jsonl", rows)
    run = evals("model=recorded eval=bbh eval.args.samples_jsonl=task.jsonl").run
    assert [data["correct"] for data in run.data("match")] == [True] * 12 + [False] * 6


def test_a_preset_takes_a_copy_in_the_authors_own_layout(evals, server):
    server.answer("C")
    evals.write("test/law_test.csv", "q,red,2,blue,None,C\n")
    evals.write("test/art_test.csv", "q,A,B,C,D,A\n")
    groups = evals("model=m eval=mmlu eval.args.samples_jsonl=test").run.report["groups"]
    assert {k: g["metrics"]["accuracy"] for k, g in groups.items()} == {
        "art_test": 0,
        "law_test": 1,
    }
    evals.write("dev/law_dev.csv", "e,a,b,c,d,A\n")
    shots = "eval.args.few_shot_jsonl=dev eval.args.num_few_shot=1"
    evals(f"model=m eval=mmlu eval.args.samples_jsonl=test/law_test.csv {shots}")
    assert server.requests[-1].messages[1] == {"role": "assistant", "content": "A"}
    evals.write("all/dev/a.csv", "e,a,b,c,d,A\n")
    evals.write("all/test/a.csv", "q,a,b,c,d,A\n")
    evals.refuses("eval=mmlu eval.args.samples_jsonl=all", "the splits dev and test")
    question = {"stem": "q", "choices": [{"text": text} for text in OPTIONS]}
    evals.write("arc.jsonl", [{"question": question, "answerKey": key} for key in "3C"])
    run = evals("model=m eval=arc_challenge eval.args.samples_jsonl=arc.jsonl").run
    assert run.metrics["accuracy"] == 1


def test_a_pin_holds_for_a_packed_copy_and_refuses_other_data(evals):
    content = json.dumps(ROWS["gsm8k"][0]).encode()
    evals.write("q.jsonl.gz", gzip.compress(content))
    line = "model=m eval=gsm8k eval.args.samples_jsonl=q.jsonl.gz"
    evals.refuses(line, "pinned", "eval.data_sha256=null")
    assert evals(f"{line} eval.data_sha256={hashlib.sha256(content).hexdigest()}").run.outcomes


@pytest.mark.parametrize("key", ["registry=[r]", "catalog=r"])
def test_a_registry_keeps_a_name_that_a_preset_has_too(evals, key):
    own = {"class": "evals.elsuite.basic.match:Match", "args": {"samples_jsonl": "q.jsonl"}}
    evals.write("r/evals/own.yaml", {"gsm8k": {"id": "gsm8k.own.v0"}, "gsm8k.own.v0": own})
    evals.write("r/eval_sets/own.yaml", {"own": {"evals": ["gsm*"]}})
    evals.write("r/data/q.jsonl", [{"input": "Say a", "ideal": "a"}])
    done = evals(f"model=m eval=gsm8k {key}")
    assert (
        done.run.report["eval"] == evals(f"eval_set=own {key}").run.report["eval"] == "gsm8k.own.v0"
    )
    assert ("eval=gsm8k.test.v1" in done.err) == key.startswith("catalog")
