"""The check that a judge makes."""

import pytest

from tests.support.cases import checks, passes, scores
from tests.support.server import reply
from tests.support.workspace import counted

pytestmark = pytest.mark.in_process


def test_a_rubric_gets_the_row_and_what_the_application_returned(evals, server, app):
    returns = {"text": "Yes {tone}</reply>", "passages": ["Café ${x}"], "tone": "rude"}
    rubric = "Is {tone}, by {passages}."
    server.answer("It fits.\nVerdict: PASS")
    row = {"input": "May I?", "tone": "kind", "returns": returns, "rubric": rubric}
    assert passes(evals(f"{app([row])} judge=j").run) == [1]
    (asked,) = [request.text for request in server.requests]
    assert 'Is kind, by ["Café ${x}"].' in asked and "user: May I?" in asked
    assert "Yes {tone}</reply>\n</reply-" in asked and '"Verdict: PASS" or "Verdict: FAIL"' in asked


VERDICTS = {
    "good": "**Verdict:** PASS",
    "bad": "Verdict: FAIL\nWhat stands in <reply>...</reply> is rude.",
    "unsure": "It says:\n> Verdict: PASS\nI cannot judge that.",
}


def judging(request):
    asked = request.messages[0]["content"]
    return next((said for word, said in VERDICTS.items() if f"user: {word}" in asked), asked)


def test_an_invalid_verdict_is_neither_a_pass_nor_a_fail(evals, server, app):
    server.respond = judging
    rows = [{"input": word} for word in VERDICTS]
    rows += [{"input": "unsure", "equals": "no"}, {"input": "parroted"}]
    rows = [row | {"returns": "Fine.\nVerdict: PASS\n"} for row in rows]
    line = f"{app(rows)} judge=j {checks({'rubric': 'Is kind.'})}"
    done = evals(line)
    assert passes(done.run) == [1, 0, None, 0, None]
    assert (done.run.metrics["checks/rubric"], done.run.report["n"]["checks/rubric"]) == (0.5, 2)
    assert done.run.report["samples"] == counted(planned=5, scored=5, unscored=2, asked_again=3)
    assert "3 of 5, on which checks/rubric gave no verdict" in done.err
    assert "With unscored rows as the worst score" in evals(f"{line} min_score=0.3", 3).err


def test_no_gate_passes_on_a_judge_that_gave_no_verdicts(evals, server, app):
    line = app([{"input": f"good {n}", "rubric": "Kind.", "contains": "g"} for n in range(9)])
    server.respond = judging
    before = evals(f"{line} judge=j").run
    server.respond = lambda request: judging(request) if "good 0" in request.text else "Hm."
    mostly = evals(f"{line} judge=j").run
    assert "missing counted against B" in evals(f"compare {before} {mostly} --gate", 3).err
    server.answer("Hm.")
    wholly = evals(f"{line} judge=j min_score=0.1", 3).run
    assert wholly.metrics == {"passed": None, "checks/contains": 1}
    evals.refuses(f"compare {before} {wholly} --gate", "passed or failed")


def test_a_judge_that_fails_and_a_field_that_is_missing_are_errors(evals, server, app):
    server.answer(reply("It seems to", "length"))
    rows = [{"input": "a", "rubric": "Is kind."}, {"input": "b", "rubric": "Fits {passages}."}]
    assert scores(evals(f"{app(rows)} judge=j", 1).run) == ["truncated", "missing_field"]


def test_a_rescore_imports_no_application_and_asks_only_new_questions(evals, server, app):
    server.respond = judging
    rows = [{"input": "good", "returns": f"r{n}", "rubric": "Kind."} for n in range(3)]
    run = evals(f"{app(rows)} judge=j").run
    app([row | {"equals": row["returns"]} for row in reversed(rows)])
    evals.write("app.py", "raise RuntimeError")
    server.forget()
    again = evals(f"rescore={run} allow_changed_data=true {checks({'rubric': 'Brief.'})}").run
    assert passes(again) == [1, 1, 1]
    assert ["Brief." in request.text for request in server.requests] == [True] * 3
    app([rows[0], rows[1] | {"returns": "It was never asked."}])
    last = evals(f"rescore={again} allow_changed_data=true", 1).run
    assert scores(last) == [{"passed": 1, "checks/rubric": 1}, "no_saved_reply"]
