"""Evals in which a model grades the reply."""

import pytest

from tests.support.server import echo, failure, reply

pytestmark = [pytest.mark.in_process, pytest.mark.in_process]

CLASSIFY = "evals.elsuite.modelgraded.classify:ModelBasedClassify"
RUBRIC = {
    "prompt": "Q: {input} A: {completion}",
    "choice_strings": ["Yes", "No"],
    "choice_scores": {"Yes": 1, "No": 0},
    "input_outputs": {"input": "completion"},
}


def judging(server, verdict):
    server.respond = lambda r: verdict(r) if r.body["model"] == "j" else echo(r)


def asked_of_judge(server):
    return [request for request in server.requests if request.body["model"] == "j"]


def own_rubric(evals, rows=1, **changes):
    evals.write("conf/modelgraded/mine.yaml", RUBRIC | changes)
    return evals.samples(rows, "classify") + " judge=j modelgraded=mine --config-dir conf"


def test_the_judge_is_a_model_of_its_own(evals, server, other_server):
    other_server.answer("The facts agree.\n**C**")
    judge = f"judge=gpt-4 judge.base_url={other_server.url} judge.params.temperature=0.3"
    done = evals(f"{evals.samples(2, 'classify')} modelgraded=fact {judge} model.params.top_p=0.5")
    assert done.run.metrics == {"score": 1, "score_of_valid": 1, "counts/C": 2}
    model, judge = server.bodies[0], other_server.bodies[0]
    assert (model["temperature"], judge["temperature"], "top_p" in judge) == (0, 0.3, False)
    roles = done.run.report["roles"]
    assert (roles["model"]["cost_usd"], roles["judge"]["cost_usd"]) == (None, 0.00084)
    assert "warning" not in done.err
    assert "Check the facts" in done.run.config["modelgraded"]["prompt"]


def test_the_model_judges_itself_with_a_warning(evals):
    assert "judging its own answers" in evals("model=m eval=test-classify").err


def test_invalid_verdicts_are_counted_and_a_failed_judge_is_an_error(evals, server):
    verdicts = {"w0": "Yes", "w1": "Hard to say", "w2": failure(400), "w3": "<think>No</think>Yes"}
    judging(server, lambda request: verdicts[request.body["messages"][0]["content"][7:9]])
    done = evals(own_rubric(evals, 4), code=1)
    assert done.run.metrics == {
        "score": 1,
        "score_of_valid": 1,
        "counts/Yes": 2,
        "counts/__invalid__": 1,
    }
    assert "Unscored samples: 1 of 3, on which the judge gave no verdict" in done.err
    assert "Hard to say" in evals(f"show {done.run}").out


def test_a_judge_cut_off_in_its_reasoning_gives_no_verdict(evals, server):
    judging(server, lambda request: reply("<think>Yes", "length"))
    assert list(evals(own_rubric(evals), code=1).run.outcomes.values()) == ["truncated"]


def test_a_judge_with_no_clear_choice_is_asked_once_more_in_the_same_conversation(evals, server):
    first = {"w0": "Yes", "w1": "Yes or No", "w2": ""}
    judging(server, lambda r: "No" if len(r.body["messages"]) > 1 else first[r.text[7:9]])
    line = own_rubric(evals, 3)
    assert evals(f"validate {line} --json").json["requests"] == 6
    done = evals(line)
    assert (done.run.metrics["counts/No"], done.run.report["samples"]["asked_again"]) == (2, 2)
    assert "2 for which the judge was asked again" in " ".join(done.out.split())
    again = [r.body["messages"] for r in asked_of_judge(server) if len(r.body["messages"]) > 1]
    assert sorted(chat[1]["content"] for chat in again) == ["...", "Yes or No"]
    assert [message["role"] for message in again[0]] == ["user", "assistant", "user"]
    assert '"Yes", "No"' in again[0][2]["content"]
    assert "Yes or No Asked again: No" in evals(f"show {done.run}").out
    assert evals(f"rescore={done.run}").run.metrics == done.run.metrics
    assert len(asked_of_judge(server)) == 5


def test_a_judge_cut_off_before_a_marked_verdict_is_an_error(evals, server):
    said = {"w0": "It is long.\nYes, and", "w1": "Verdict: Yes\nIt is long, and"}
    judging(server, lambda request: reply(said[request.text[7:9]], "length"))
    run = evals(own_rubric(evals, 2), code=1).run
    assert [o if o == "truncated" else o["score"] for o in run.outcomes.values()] == [
        "truncated",
        1,
    ]
    judging(server, lambda request: "No")
    assert evals(f"rescore={run} judge.params.max_tokens=4000").run.metrics["counts/No"] == 2


def test_a_verdict_pattern_overrides_the_rules(evals, server):
    first = {"w0": "Verdict: No\n=> yes", "w1": "Verdict: Yes"}
    judging(server, lambda r: "No" if len(r.body["messages"]) > 1 else first[r.text[7:9]])
    run = evals(own_rubric(evals, 2, verdict_pattern=r"=> (\w+)")).run
    assert [data["choice"] for data in run.data("metrics")] == ["Yes", "No"]
    evals.refuses(own_rubric(evals, verdict_pattern="("), "verdict_pattern", "not a regular")


def test_braces_in_a_sample_reach_the_judge_as_written(evals, server):
    server.answer("Yes")
    row = {"input": "{{a}} {completion}", "completion": '{"k": {input}}'}
    evals(own_rubric(evals, [row]) + " model=recorded")
    assert [r.text for r in server.requests] == ['Q: {{a}} {completion} A: {"k": {input}}']


@pytest.mark.parametrize(
    ("eval_type", "choice"),
    [
        ("classify", "Yes"),
        ("classify_cot", "Yes"),
        ("cot_classify", "No"),
        ("cot_classify_jp", "No"),
    ],
)
def test_the_eval_type_adds_an_instruction_and_says_where_the_verdict_is(
    evals, server, eval_type, choice
):
    judging(server, lambda request: "Yes\nbecause\nNo")
    run = evals(f"{own_rubric(evals)} eval.args.eval_type={eval_type}").run
    assert run.data("metrics")[0]["choice"] == choice
    question, instruction = asked_of_judge(server)[0].text.split("\n\n")
    assert (question, '"Yes", "No"' in instruction) == ("Q: Say w0. A: w0.", True)


def test_metaeval_reports_agreement_kappa_and_a_confusion_table(evals, server):
    pairs = ["Yes Yes"] * 4 + ["Yes No"] + ["No No"] * 3 + ["No Yes"] * 2
    rows = [{"input": "?", "choice": p.split()[0], "completion": p.split()[1]} for p in pairs]
    judging(server, lambda request: request.text.split()[-1])
    done = evals(own_rubric(evals, rows) + " eval.args.metaeval=true")
    metrics = done.run.metrics
    assert (metrics["metascore"], metrics["cohen_kappa"]) == pytest.approx((0.7, 0.4))
    assert done.run.report["confusion"] == {"No": {"No": 3, "Yes": 2}, "Yes": {"No": 1, "Yes": 4}}
    assert "label \\ judge" in done.out


def test_metaeval_leaves_blank_labels_out_and_takes_any_case(evals, server):
    judging(server, lambda request: "Yes")
    rows = [{"input": "?", "completion": "a", "choice": c} for c in ("yes", " NO", " ", None)]
    report = evals(own_rubric(evals, rows) + " eval.args.metaeval=true").run.report
    assert (report["metrics"]["metascore"], report["n"]["metascore"]) == (0.5, 2)
    assert list(report["confusion"]) == ["No", "Yes"]
    assert "line 3 has a blank label" in report["warnings"][0]


def test_a_registrys_metaeval_keeps_its_score_until_told_otherwise(evals, server):
    judging(server, lambda request: "Yes")
    evals.samples([{"input": "?", "completion": "a", "choice": "yes"}])
    args = {"samples_jsonl": "samples.jsonl", "modelgraded_spec": "mine", "metaeval": True}
    evals.write("reg/evals/e.yaml", {"e.dev.v1": {"class": CLASSIFY, "args": args}})
    evals.write("reg/modelgraded/mine.yaml", {"mine": RUBRIC})
    done = evals("judge=j eval=e.dev.v1 registry=[reg]")
    assert (done.run.metrics["metascore"], "exact_labels=false" in done.err) == (0, True)
    assert evals(f"rescore={done.run} eval.args.exact_labels=false").run.metrics["metascore"] == 1


def test_a_label_that_is_no_choice_is_warned_of(evals):
    line = own_rubric(evals, [{"input": "?", "completion": "a", "choice": "Maybe"}])
    assert "'Maybe' is none of the rubric's" in evals(f"{line} eval.args.metaeval=true").err


@pytest.mark.slow
def test_the_judge_is_shown_the_reply_that_the_user_means(evals, server):
    judging(server, lambda request: "Yes")
    line = own_rubric(evals, [{"input": "?", "completion": "old 1", "new": "new 2"}])
    evals.refuses(line, "would never be asked")
    line += " model=recorded"
    evals(line)
    done = evals(f"{line} model.args.field=new")
    assert "data's own" not in done.err
    evals(f"""{line} "eval.args.extract='[0-9]'" """)
    assert [r.text for r in server.requests] == [f"Q: ? A: {a}" for a in ("old 1", "new 2", "1")]


def test_several_models_answer_and_the_judge_picks_one(evals, server):
    server.respond = lambda r: "2" if r.body["model"] == "j" else f"from {r.body['model']}"
    line = evals.samples(1, "classify") + " modelgraded=best judge=j"
    run = evals(f"{line} rivals=[a,b] eval.args.multicomp_n=from_models").run
    assert "1:\nfrom m\n\nAnswer 2:\nfrom a\n\nAnswer 3:\nfrom b\n</" in server.requests[-1].text
    assert run.metrics == {"counts/2": 1}
    evals(f"{line} eval.args.multicomp_n=2")
    assert server.requests[-1].text.count("from m") == 2
    evals.refuses(f"{line} eval.args.multicomp_n=from_models", "rivals=")


@pytest.mark.parametrize(
    ("rubric", "verdict", "score"), [("likert", "4", 4), ("closedqa", "Y", 1), ("battle", "No", 0)]
)
def test_the_bundled_rubrics(evals, server, rubric, verdict, score):
    judging(server, lambda request: f"Reasons.\n{verdict}")
    rows = [{"input": "a", "input1": "b", "input2": "c"}]
    line = f"{evals.samples(rows, 'classify')} modelgraded={rubric} judge=j"
    if rubric != "battle":
        evals.refuses(line, "{criteria}", "modelgraded_spec_args")
    run = evals(f"{line} eval.args.modelgraded_spec_args.criteria=Kind").run
    assert run.metrics["score"] == score


@pytest.mark.slow
def test_a_registrys_rubric_comes_from_itself_then_the_catalog_then_ours(evals, server):
    judging(server, lambda request: "Yes")
    args = {"samples_jsonl": "samples.jsonl", "modelgraded_spec": "fact"}
    evals.samples(1)
    evals.write("reg/evals/e.yaml", {"e.dev.v1": {"class": CLASSIFY, "args": args}})
    evals.write("cat/data/x", "")
    line = "model=m judge=j eval=e.dev.v1 registry=[reg] catalog=cat"
    assert "bundled rubric 'fact'" in evals(line).err
    for folder in "cat", "reg":
        evals.write(f"{folder}/modelgraded/fact.yaml", {"fact": RUBRIC | {"prompt": folder}})
        done = evals(line)
        assert (server.requests[-1].text, "rubric" in done.err) == (folder, False)
    (evals.path / "reg/modelgraded/fact.yaml").unlink()
    evals(f"rerun={done.run}")
    assert server.requests[-1].text == "reg"
