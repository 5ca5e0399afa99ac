"""The question that is shown for a few-shot prompt of lm-eval."""

import json

import pytest

from evals.interop.lm_eval.samples import logged_sample

OWN, SHOTS = "Q: Why is it?\nA:", "Q: First one?\nA: yes\n\nQ: Second one?\nA: no\n\n"
SUBJECT = "high school world history"
PASSAGE = "A long first part.\n\nA second part."


def chat(*turns):
    roles = ["user", "assistant"] * len(turns)
    return [json.dumps([{"role": r, "content": t} for r, t in zip(roles, turns, strict=False)])]


@pytest.mark.parametrize(
    ("prompt", "doc", "delimiter", "question"),
    [
        (SHOTS + OWN, {"q": "Why is it?"}, "\n\n", OWN),
        (SHOTS + OWN, {"q": " Why is it?\n", "a": "yes"}, "\n\n", OWN),
        (SHOTS + OWN, {"q": {"stem": "Why is it?"}}, "\n\n", OWN),
        (SHOTS + OWN, {"q": "why  is it", "a": "First"}, "\n\n", OWN),
        (f"On {SUBJECT}.\n{SHOTS}{OWN}", {"q": "Why is it?", "s": SUBJECT}, "\n\n", OWN),
        (SHOTS.replace("\n\n", "\n") + OWN, {"q": "Why is it?"}, "\n\n", OWN),
        (f"{SUBJECT} Q: a A: b\n\nQ: c A:", {"q": "c", "s": SUBJECT}, "\n\n", "Q: c A:"),
        ("1+1= 2\n2+2= 4\n3+3=", {"a": 3, "b": 3}, "\n", "3+3="),
        (f"{SHOTS}Q: {PASSAGE}\n\nA:", {"q": PASSAGE}, "\n\n", f"Q: {PASSAGE}\n\nA:"),
        (f"Q: {PASSAGE}\nA:", {"q": PASSAGE}, "\n\n", f"Q: {PASSAGE}\nA:"),
        (chat(SHOTS + OWN), {"q": "Why is it?"}, "\n\n", OWN),
        (chat("Q: First one?\nA:", "yes", OWN), {"q": "Why is it?"}, "\n\n", OWN),
    ],
)
def test_the_examples_are_left_out(prompt, doc, delimiter, question):
    row = {"doc_id": 0, "doc": doc, "target": "x", "resps": [["y"]], "filtered_resps": ["y"]}
    row["arguments"] = {"gen_args_0": {"arg_0": prompt}}
    assert logged_sample(row, "task", delimiter).facts["question"] == question
