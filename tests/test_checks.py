"""`eval=checks`: how rows, sheets and conversations give their checks, and how failures show."""

import json

import pytest

from tests.support import pages
from tests.support.cases import checks, passes, scores
from tests.support.server import failure

pytestmark = pytest.mark.in_process


def test_a_row_passes_all_its_checks_and_a_name_counts_where_it_is_given(evals, app):
    rows = [
        {"input": "a b", "checks": [{"contains": "a"}, {"contains": "z"}]},
        {"input": "a b", "checks": [{"contains": "a"}, {"regex": "b", "name": "tone"}]},
        {"input": "a secret", "checks": {"contains": "a", "regex": "a"}},
        {"input": "nothing of its own"},
    ]
    run = evals(f"{app(rows)} 'eval.args.checks=[{{not_contains:secret,max_seconds:60}}]'").run
    assert run.report["primary_metric"] == "passed"
    assert run.metrics == {
        "passed": 0.5,
        "checks/contains": 2 / 3,
        "checks/max_seconds": 1,
        "checks/not_contains": 0.75,
        "checks/regex": 1,
        "checks/tone": 1,
    }
    assert run.report["n"]["checks/tone"] == 1


REFUSED = {
    "- contians: a": "unknown check contians. Closest: contains",
    "- regex: '(a'": "not a regular expression",
    "- python: trap:check": "eval.args.checks=[{python:",
    "- {type: contains, value: a}": "no `type` and `value`",
    "- {contains: a, ignorecase: true}": "no option ignorecase. Closest: ignore_case",
    "- {contains: a, regex: b, name: c}": "whether name is meant for contains or regex",
    "- not_contains: null": "put it in quotes",
    "- contains:": "should not be empty",
    "- not_contains: []": "should not be empty",
    "- contains: {a: b}": "it should be text",
    "- max_seconds: soon": "max_seconds=soon is not valid",
    "- number: many": "is not one number",
    "- json: {type: object}": "{schema: SCHEMA}",
    "- json: {schema: {type: 4}}": "not a JSON Schema",
    "- rubric: Is kind.": "add judge=MODEL",
    "- numeric": "the row has no ideal",
}


@pytest.mark.parametrize("check", REFUSED)
def test_a_bad_check_is_refused_by_its_line(evals, check):
    evals.write("trap.py", "open('imported', 'w')")
    evals.write(
        "c.yaml", f"- {{input: a, equals: a}}\n- input: b\n  checks:\n  - equals: b\n  {check}\n"
    )
    where = "c.yaml, line 5 (in the row that starts at line 2)"
    evals.refuses("model=m eval=checks eval.args.samples_jsonl=c.yaml", where, REFUSED[check])
    assert not (evals.path / "imported").exists()


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"input": "a", "contains": ""}, "the row has no check"),
        ({"input": "a", "equals": "a", "not-contains": "b"}, "Did you mean not_contains?"),
        ({"input": "a", "python": "trap:check"}, "cannot name code"),
        ({"turns": [{"input": "a", "checks": [{"python": "trap:check"}]}]}, "cannot name code"),
        ({"input": "a", "turns": ["b"], "equals": "a"}, "either 'input' or 'turns'"),
        ({"turns": [{"role": "user", "content": "b"}], "equals": "a"}, "a turn is text"),
        ({"input": "a", "not_contains": "[a, b]"}, "may be one text or a list"),
        ({"input": "a", "rubric": "Fits {pasages}.", "passages": "p"}, "Closest: passages"),
    ],
)
def test_a_bad_row_is_refused(evals, row, message):
    evals.refuses(evals.samples([row], "checks") + " judge=j", "samples.jsonl, line 1", message)


def test_a_sheets_columns_are_checks(evals, app):
    sheet = (
        "Support cases;;;;;;\n"
        "ID;Input;Contains;Not contains;JSON;Max seconds;Must not contain;Ignore case\n"
        '1;a, b; A, b ;;;;;TRUE\n2;a b;"[""a"", ""b""]";[REDACTED];;60;;\n3;a b;;b;TRUE;;z;\n'
    )
    done = evals(app(sheet, "cases.csv"))
    assert [sorted(each) for each in scores(done.run)] == [
        ["checks/contains", "passed"],
        ["checks/contains", "checks/max_seconds", "checks/not_contains", "passed"],
        ["checks/json", "checks/not_contains", "passed"],
    ]
    assert passes(done.run) == [1, 1, 0]
    assert (
        "'Must not contain' is not the name of a check, so it is ignored. Did you mean not_contains"
        in done.err
    )


@pytest.mark.parametrize(
    ("more", "overrides", "is_warned"),
    [
        ({"Expected": "a"}, "", True),
        ({"expected output": "a"}, "", True),
        ({"ideal": "a"}, "", True),
        ({"expected": ""}, "", False),
        ({"ideal": "a"}, "eval.args.checks=[exact]", False),
        ({"Expected": "a"}, "eval.args.checks=[exact] eval.args.fields.ideal=Expected", False),
        ({"expected": "a", "rubric": "Agrees with {expected}."}, "judge=j", False),
        ({"answer": "a"}, "eval.args.group_by=answer", False),
    ],
)
def test_a_column_of_answers_that_no_check_reads_is_not_passed_over(
    evals, more, overrides, is_warned
):
    line = evals.samples([{"input": "a", "contains": "a"} | more], "checks")
    done = evals(f"validate {line} {overrides}")
    assert (f"no check reads '{next(iter(more))}'" in done.err) == is_warned
    assert ("no check reads" in done.err) == is_warned


def test_a_column_of_answers_is_refused_if_nothing_else_is_asked_of_the_reply(evals):
    rows = [{"input": "a", "expected": "a", "not_contains": "Sorry", "max_seconds": 9}]
    evals.refuses(evals.samples(rows, "checks"), "no check reads 'expected'", "line 1")


def test_a_column_that_is_used_as_data_is_no_check(evals, app):
    line = (
        app([{"number": 7, "contains": "7 days"}])
        + " \"eval.args.prompt_template='{number} days'\""
    )
    assert scores(evals(line).run) == [{"passed": 1, "checks/contains": 1}]


def test_placeholders_that_nothing_fills_are_warned_of(evals, server, app):
    server.answer("PASS")
    row = {"input": "Hi {{name}}", "name": "Ada", "not_contains": "{name}"}
    evals.refuses(f"{app([row | {'rubric': '{{name}}'}])} judge=j", "single braces")
    warnings = evals(f"{app([row])} judge=j").run.report["warnings"]
    assert [w.split(": ")[1].split()[0] for w in warnings] == ["input", "not_contains"]
    evals.refuses(app([row]).replace("=checks", "=match"), "use eval=checks")


def test_checks_in_a_conf_file_stay_as_typed(evals, app):
    conf = (
        "defaults: [checks]\nargs:\n  checks: [{contains: [NO, 0755, 3.10]}, {max_seconds: 60.50}]"
    )
    evals.write("conf/eval/mine.yaml", conf)
    line = app([{"input": "NO 0755 3.10"}, {"input": "false 493 3.1"}])
    assert passes(evals(f"--config-dir conf {line.replace('=checks', '=mine')}").run) == [1, 0]
    evals.refuses(f"{line} 'eval.args.checks=[{{contains:3.10}}]'", "Quote it")


# Conversations


def test_each_turn_is_asked_with_the_history_and_resumes_alone(evals, server):
    turns = ["Say a", {"input": "Say b", "checks": [{"equals": "b", "name": "middle"}]}, "Say c"]
    line = evals.samples([{"turns": turns, "equals": "c"}], "checks")
    server.respond = lambda r: failure(400) if r.text == "Say c" and not r.seen else r.text[4:]
    run = evals(f"{line} eval.args.system_prompt=Obey {checks({'not_contains': 'z'})}", 1).run
    evals(f"resume={run}")
    assert [request.text for request in server.requests] == ["Say a", "Say b", "Say c", "Say c"]
    assert [(m["role"], m["content"]) for m in server.requests[-1].messages] == [
        ("system", "Obey"),
        *[("user", "Say a"), ("assistant", "a"), ("user", "Say b"), ("assistant", "b")],
        ("user", "Say c"),
    ]
    assert set(run.metrics.values()) == {1} and "checks/middle" in run.metrics


# What is shown


def test_every_view_names_the_row_the_check_and_why(evals, app):
    rows = [{"id": f"T-{n}", "input": f"q{n}", "contains": "5 days"} for n in range(3)]
    rows[2] = {"id": "T-2", "turns": ["hi", {"input": "q2", "checks": {"contains": "5 days"}}]}
    before = evals(app([row | {"returns": "5 days"} for row in rows])).run
    rows[0]["contains"] = "soon"
    after = evals(app([row | {"returns": "Later."} for row in rows])).run
    why = 'contains: The reply lacks "5 days".'
    for command in (
        "show {b}",
        "compare {a} {b}",
        "compare {a} {b} --markdown",
        "compare {a} {b} --junit",
    ):
        out = evals(command.format(a=before, b=after)).out
        assert "T-1" in out and why in out and "contains (turn 2)" in out, out
    compared = evals(f"compare {before} {after} --json").json
    assert (compared["left_out"]["edited"], compared["broken"][0]["id"]) == (1, "T-1")
    exported = [json.loads(line) for line in evals(f"export {after} --json").out.splitlines()]
    assert [exported[1][key] for key in ("id", "failed_checks", "reason")] == [
        "T-1",
        "contains",
        why,
    ]
    assert exported[2]["input"] == "q2"
    assert {"T-1", why} <= set(pages.Page(evals, f"{before} {after}").data["texts"])
