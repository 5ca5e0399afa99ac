"""Data and settings that would give a wrong score without a word."""

import pytest

from tests.test_judges import CLASSIFY, asked_of_judge, judging
from tests.test_templates import graded

pytestmark = pytest.mark.in_process

RUBRIC = """
prompt: "{completion} {country} {mode} {release} {steps}"
choice_strings: [Yes, No]
choice_scores: {Yes: 1, No: 0}
input_outputs: {input: completion}
"""
ARGS = """
args:
  samples_jsonl: samples.jsonl
  system_prompt: 1.50
  modelgraded_spec: mine
  multicomp_n: 1
  metaeval: no
  modelgraded_spec_args: {country: NO, mode: 0755, release: 3.10, steps: [1, off]}
"""


def indented(text):
    return text.replace("\n", "\n  ")


def test_a_prompt_template_must_use_the_row(evals):
    line = evals.samples([{"input": "Say a", "ideal": "a", "tone": "kind"}])
    for text in "Answer: {{input}}", "Answer the question.":
        evals.write("ask.txt", text)
        evals.refuses(f"{line} eval.args.prompt_template=ask.txt", "uses no field", "{input}")
    evals.write("ask.txt", "Be {tone}. {{ input }}")
    evals.refuses(f"{line} eval.args.prompt_template=ask.txt", "would send {{input}} as text")


def test_groups_that_differ_only_in_case_or_spacing_are_warned_of(evals):
    evals.write("d.csv", "input,ideal,topic\na,a,sums\nb,b,Sums \nc,c,maps\n")
    done = evals("eval=match eval.args.samples_jsonl=d.csv eval.args.group_by=topic")
    (warning,) = done.run.report["warnings"]
    assert "'sums'" in warning and "'Sums '" in warning


def test_a_sheets_error_is_warned_of_and_is_never_a_number(evals):
    cases = [("#DIV/0!", "0"), ("#N/A", "0"), ("1", "1")]
    for template, n in ("numeric", 1), ("match", 3):
        report = graded(evals, template, cases).report
        assert "line 1 has #DIV/0!" in report["warnings"][0] and "#N/A" in report["warnings"][1]
        assert report["n"]["accuracy"] == n
    evals.refuses(evals.samples([{"input": "?", "ideal": "(7)"}], "numeric"), "line 1", "-1,234")


@pytest.mark.parametrize("home", ["registry", "conf", "primary"])
def test_text_in_yaml_stays_as_typed(evals, server, home):
    judging(server, lambda request: "No")
    evals.samples(1)
    body = f"\nclass: {CLASSIFY}{ARGS}"
    if home == "registry":
        evals.write("reg/evals/e.yaml", f"e.dev.v1:{indented(body)}")
        evals.write("reg/modelgraded/m.yaml", f"mine:{indented(RUBRIC)}")
        line = "eval=e.dev.v1 registry=[reg]"
    elif home == "conf":
        evals.write("conf/eval/e.yaml", f"defaults: [classify, _self_]{ARGS}")
        evals.write("conf/modelgraded/mine.yaml", RUBRIC)
        line = "--config-dir conf eval=e"
    else:
        text = f"defaults: [config, {{override eval: classify}}, _self_]\neval:{indented(ARGS)}"
        evals.write("conf/mine.yaml", f"{text}\nmodelgraded:{indented(RUBRIC)}\n  name: mine")
        line = "--config-dir conf --config-name mine"
    run = evals(f"model=m judge=j {line}").run
    evals(f"rerun={run}")
    assert [r.text for r in asked_of_judge(server)] == ["w0. NO 0755 3.10 [1, 'off']"] * 2
    assert server.requests[0].messages[0]["content"] == "1.50"
    assert (run.metrics["counts/No"], run.metrics["score"]) == (1, 0)


def test_text_that_hydra_has_changed_is_to_be_quoted(evals, server):
    judging(server, lambda request: "Y")
    line = f"{evals.samples(1, 'classify')} modelgraded=closedqa judge=j"
    key = "eval.args.modelgraded_spec_args.criteria"
    evals.refuses(f"{line} {key}=3.10", "Quote it", f"{key}='3.10'")
    evals.refuses(f"-m {line} {key}=kind,true", "Quote it", "kind,'true'")
    evals.refuses(f"{line} {key}=3 eval.args.system_prompt=true", "quote it")
    evals(f"""{line} "{key}='3.10'" """)
    assert "\n3.10\n" in asked_of_judge(server)[0].text
