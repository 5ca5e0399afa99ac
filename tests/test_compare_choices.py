"""Which runs are compared, in which direction, and what a gate makes of those left over."""

import pytest

pytestmark = pytest.mark.in_process


def recorded(evals, replies, template="match", more="", **fields):
    data = [{"input": f"q{n}", "ideal": "yes", "completion": r} for n, r in enumerate(replies)]
    line = evals.samples([row | fields for row in data], template)
    return evals(f"{line} model=recorded {more}").run


def judged(evals, server, verdicts):
    server.respond = lambda request: request.messages[0]["content"].split("<<")[1].split(">>")[0]
    more = "judge=j modelgraded=closedqa"
    return recorded(evals, [f"<<{v}>>" for v in verdicts], "classify", more, criteria="Kind")


def test_the_direction_of_a_second_metric_is_asked_for(evals):
    more = "eval.metrics=[accuracy] eval.higher_is_better=false"
    a, b = (recorded(evals, [text] * 8, "fuzzy_match", more) for text in ("no", "yes"))
    line = f"compare {a} {b} --metric f1_score"
    evals.refuses(line, "--better higher")
    assert evals(f"{line} --better higher --json").json["verdict"] == "better"
    assert evals(f"{line} --better lower --json").json["verdict"] == "worse"


def test_a_margin_in_percent_is_a_share_of_the_range(evals, server):
    server.answer("3")
    made = recorded(evals, ["a"] * 4, "classify", "judge=j modelgraded=likert", criteria="Kind")
    for margin, expected in ("10%", 0.4), ("0.1", 0.1):
        found = evals(f"compare {made} {made} --margin {margin} --json").json
        assert found["margin"] == pytest.approx(expected)


def test_a_run_that_is_compared_with_nothing_fails_the_gate(evals):
    before = evals("-m eval=test-match").sweep
    after = evals("-m eval=test-match,test-includes").sweep
    assert "has no run to be compared with" in evals(f"compare {before} {after}").err
    assert "test-includes" in evals(f"compare {before} {after} --gate", 3).err


def test_a_sweep_over_data_files_has_a_baseline_for_each(evals, server):
    server.respond = lambda request: "yes" if request.body["model"] == "good" else "no"
    for name in "ab":
        evals.write(f"{name}.jsonl", [{"input": f"{name}{n}", "ideal": "yes"} for n in range(8)])
    done = evals("-m eval=match eval.args.samples_jsonl=a.jsonl,b.jsonl model=bad,good")
    assert (done.out.count("baseline"), done.out.count("better")) == (2, 2)
    found = evals(f"compare {done.sweep} --json --gate").json
    assert [each["verdict"] for each in found] == ["better", "better"]


def test_answers_that_the_judge_cannot_grade_pass_no_gate(evals, server):
    a, b = judged(evals, server, "Y" * 20), judged(evals, server, "Y" * 10 + "?" * 10)
    assert "missing counted against B" in evals(f"compare {a} {b} --gate", 3).err
    unreliable = judged(evals, server, "Y" * 3 + "?" * 10 + "Y" * 7)
    evals(f"compare {unreliable} {b} --gate")


def test_rows_with_no_input_pair_when_only_their_reply_differs(evals):
    def graded(reply):
        evals.write("d.jsonl", [{"word": n, "ideal": "yes", "said": reply} for n in range(8)])
        return evals(
            "model=recorded model.args.field=said eval=match eval.args.samples_jsonl=d.jsonl "
            """ "eval.args.prompt_template='Say {word}'" """
        ).run

    found = evals(f"compare {graded('no')} {graded('yes')} --json").json
    assert (found["paired"], found["verdict"]) == (8, "better")


@pytest.mark.parametrize("flag", ["--markdown", "--junit"])
def test_an_output_never_replaces_a_log(evals, flag):
    made = evals("record_path=copy.jsonl").run
    for name in "copy.jsonl", f"{made}/events.jsonl", f"{made}/config.yaml":
        evals.refuses(f"compare {made} {made} {flag} {name}", "a run's own file")
