"""`eval=checks`: each kind of check, sheets, conversations, rubrics and how failures are shown."""

import json
import shlex

import pytest

from tests.support import pages
from tests.support.server import calling, failure, reply
from tests.support.workspace import counted

# Its reply is in the row, so that one run can hold many cases.
APP = """
def answer(prompt, row):
    return row.get("returns", prompt if isinstance(prompt, str) else prompt[-1]["content"])
"""
ON_APP = "model=python/app:answer eval=checks eval.args.samples_jsonl="
CALLS = {
    "text": "Done.",
    "tool_calls": [
        {"name": "lookup", "arguments": {"order": 7, "full": True}},
        "log",
        {"type": "function", "function": {"name": "refund", "arguments": '{"order": 7}'}},
    ],
}
ORDER = '{"order": {"items": [{"id": 7}], "paid": true, "note": null}}'

#: A check, what the application returns, and whether that passes. None is unscored.
CASES = [
    ({"equals": "It's 4"}, " It’s 4\n", True),
    ({"equals": ["a", "b"]}, "b", True),
    ({"equals": "a"}, "ab", False),
    ({"equals": "paris", "ignore_case": True, "unwrap": True}, "**Paris**", True),
    ({"equals": ""}, "", True),
    ({"contains": ["Refunds", "5 days"]}, "Refunds take 5\u00a0days", True),
    ({"contains": ["Refunds", "5 days"]}, "Refunds are slow", False),
    ({"contains": "refunds"}, "Refunds", False),
    ({"contains": "STRASSE", "ignore_case": True}, "Straße", True),
    ({"contains": 12}, "12 euros", True),
    ({"contains_any": ["a", "b"]}, "b", True),
    ({"contains_any": ["a", "b"]}, "c", False),
    ({"not_contains": ["can't", "x"]}, "I can’t", False),
    ({"not_contains": ["a", "b"]}, "c", True),
    ({"tools_not_called": "a"}, {"text": "", "toolCalls": ["a"]}, None),
    (
        {"tools_not_called": {"name": "a", "arguments": {"b": 1}}},
        {"tool_calls": [{"name": "a", "arguments": '{"b": 1'}]},
        None,
    ),
    ({"json": {"paths": {"order.paid": "True"}}}, ORDER, True),
    ({"regex": r"\bT-\d+$"}, "See T-48", True),
    ({"regex": ["a", "b"]}, "a", False),
    ({"regex": r"(?s)\A(?!.*sorry)"}, "Yes.\nSure.", True),
    ({"regex": r"(?s)\A(?!.*sorry)", "ignore_case": True}, "Yes.\nSorry.", False),
    ({"json": True}, "[1]", True),
    ("json", "NaN", False),
    ({"json": True}, "```json\n{}\n```", False),
    ({"json": True, "unwrap": True}, 'Here:\n```json\n{"a": "*b*"}\n```', True),
    ({"json": {"schema": {"required": ["order"]}}}, ORDER, True),
    ({"json": {"schema": {"required": ["total"]}}}, ORDER, False),
    ({"json": {"paths": {"order.items.0.id": 7, "$.order.note": None}}}, ORDER, True),
    ({"json": {"paths": {"order.items[0].id": "7"}}}, ORDER, False),
    ({"json": {"paths": {"order.paid": 1}}}, ORDER, False),
    ({"json": {"paths": {"order.gone": None}}}, ORDER, False),
    ({"json": {"paths": {"a": 1}}}, {"text": {"a": 1}}, True),
    ({"number": 1200}, "The answer is 1,200.", True),
    ({"number": 4}, "42", False),
    ({"number": 3.14, "tolerance": 0.01}, "3.1415", True),
    ({"tools_called": ["lookup", "refund"]}, CALLS, True),
    ({"tools_called": ["refund", "lookup"]}, CALLS, False),
    ({"tools_called": ["log", "log"]}, CALLS, False),
    ({"tools_called": {"name": "lookup", "arguments": {"order": 7}}}, CALLS, True),
    ({"tools_called": {"name": "refund", "arguments": {"order": 8}}}, CALLS, False),
    ({"tools_called": "lookup"}, "I called lookup.", False),
    ({"tools_not_called": ["delete", "refund"]}, CALLS, False),
    ({"tools_not_called": "delete"}, CALLS, True),
    (
        {"tools_not_called": "a"},
        {"text": "", "tool_calls": [{"name": "a", "arguments": "{"}]},
        False,
    ),
    ({"tools_not_called": "a"}, {"text": "", "tool_calls": [{"tool": "a"}]}, None),
    ({"max_seconds": 600}, "", True),
    ({"max_cost": 0.01}, {"text": "", "cost_usd": 0.01}, True),
    ({"max_cost": 0.01}, {"text": "", "cost_usd": 0.02}, False),
    ({"max_cost": 0.01}, "It does not say.", None),
    ({"match": "4"}, "42", True),
    ({"includes": "5 days", "strict": True}, "15 days", False),
    ({"fuzzy_match": "the Nile"}, "Nile!", True),
    ("exact", "the ideal", True),
    ({"numeric": "50%"}, "0.5", True),
    ({"math": "2"}, r"\boxed{2}", True),
    ({"json_match": {"a": [1]}}, '{"a": [1.0]}', True),
    ({"json_validator": True}, "{", False),
    ({"multiple_choice": "B"}, "The answer is (B).", True),
    ({"tool_call": {"name": "f", "arguments": {}}}, {"tool_calls": [{"name": "f"}]}, True),
    ({"tool_call": []}, CALLS, False),
    ({"translate": "we counted four red boats"}, "we counted four red boats", True),
]


@pytest.fixture
def app(evals):
    """Write rows, and return the overrides that run them on the application."""
    evals.write("app.py", APP)
    return lambda rows, name="cases.jsonl": evals.write(name, rows) and ON_APP + name


def scores(run):
    return [data.get("scores", data.get("error")) for data in run.data("sample_outcome")]


def passes(run):
    return [each.get("passed") for each in scores(run)]


def checks(*entries):
    return shlex.quote(f"eval.args.checks='{json.dumps(entries)}'")


def test_each_kind_of_check(evals, app):
    rows = [{"input": "q", "ideal": "the ideal", "checks": [c], "returns": r} for c, r, _ in CASES]
    found = passes(evals(app(rows)).run)
    assert [case for case, passed in zip(CASES, found, strict=True) if passed != case[2]] == []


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
        "'Must not contain' is no check, so it is ignored. Did you mean not_contains?" in done.err
    )


def test_a_column_that_is_used_as_data_is_no_check(evals, app):
    line = (
        app([{"number": 7, "contains": "7 days"}])
        + " \"eval.args.prompt_template='{number} days'\""
    )
    assert scores(evals(line).run) == [{"passed": 1, "checks/contains": 1}]


def test_placeholders_that_nothing_fills_are_warned_of(evals, server, app):
    server.answer("PASS")
    row = {"input": "Hi {{name}}", "name": "Ada", "not_contains": "{name}", "rubric": "{{name}}"}
    warnings = evals(f"{app([row])} judge=j").run.report["warnings"]
    assert [w.split(": ")[1].split()[0] for w in warnings] == ["input", "not_contains", "the"]
    evals.refuses(app([row]).replace("=checks", "=match"), "use eval=checks")


def test_checks_in_a_conf_file_stay_as_typed(evals, app):
    conf = (
        "defaults: [checks]\nargs:\n  checks: [{contains: [NO, 0755, 3.10]}, {max_seconds: 60.50}]"
    )
    evals.write("conf/eval/mine.yaml", conf)
    line = app([{"input": "NO 0755 3.10"}, {"input": "false 493 3.1"}])
    assert passes(evals(f"--config-dir conf {line.replace('=checks', '=mine')}").run) == [1, 0]
    evals.refuses(f"{line} 'eval.args.checks=[{{contains:3.10}}]'", "Quote it")


def test_a_slow_pattern_is_an_error_and_no_failure(evals, app):
    rows = [{"input": "a" * 100_000, "regex": "(.*)(.*)(a|aa)+[bc]"}]
    assert scores(evals(app(rows), 1).run) == ["slow_pattern"]


def test_a_bare_model_is_offered_the_rows_tools_and_is_priced(evals, server):
    server.answer(calling(("lookup", {})))
    row = {"input": "a", "tools": [{"name": "lookup"}], "tools_called": "lookup", "max_cost": 12}
    prices = "model.prices.input=1e6 model.prices.output=1e6"
    run = evals(f"{evals.samples([row, row | {'max_cost': 11}], 'checks')} {prices}").run
    assert passes(run) == [1, 0]
    assert server.requests[0].body["tools"] == [
        {"type": "function", "function": {"name": "lookup"}}
    ]


def test_the_calls_and_the_cost_of_a_tool_loop_are_checked(evals, server):
    evals.write("shop.py", "def lookup():\n    return 1")
    server.respond = lambda r: "Found." if r.messages[1:] else calling(("lookup", {}))
    row = {"input": "a", "tools_called": "lookup", "max_cost": 23, "max_seconds": 600}
    line = evals.samples([row], "checks") + " solver=tools solver.args.functions=[shop:lookup]"
    run = evals(f"{line} model.prices.input=1e6 model.prices.output=1e6").run
    wanted = {"passed": 0, "checks/tools_called": 1, "checks/max_cost": 0, "checks/max_seconds": 1}
    assert scores(run) == scores(evals(f"rescore={run}").run) == [wanted]


# Conversations


def test_each_turn_is_asked_with_the_history_and_resumes_alone(evals, server):
    turns = ["Say a", {"input": "Say b", "checks": [{"equals": "b", "name": "middle"}]}, "Say c"]
    line = evals.samples([{"turns": turns, "equals": "c"}], "checks")
    server.respond = lambda r: failure(400) if r.text == "Say c" and not r.seen else r.text[4:]
    run = evals(f"{line} eval.args.system_prompt=Obey {checks({'not_contains': 'a'})}", 1).run
    evals(f"resume={run}")
    assert [request.text for request in server.requests] == ["Say a", "Say b", "Say c", "Say c"]
    assert [(m["role"], m["content"]) for m in server.requests[-1].messages] == [
        ("system", "Obey"),
        *[("user", "Say a"), ("assistant", "a"), ("user", "Say b"), ("assistant", "b")],
        ("user", "Say c"),
    ]
    assert set(run.metrics.values()) == {1} and "checks/middle" in run.metrics


# Rubrics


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
    assert "checks/rubric could not tell in 3 of 5" in done.err
    assert "With unscored rows as the worst score" in evals(f"{line} min_score=0.3", 3).err


def test_no_gate_passes_on_a_judge_that_gave_no_verdicts(evals, server, app):
    line = app([{"input": f"good {n}", "rubric": "Kind.", "contains": "g"} for n in range(9)])
    server.respond = judging
    before = evals(f"{line} judge=j").run
    server.respond = lambda request: judging(request) if "good 0" in request.text else "Hm."
    mostly = evals(f"{line} judge=j").run
    assert (
        "invalid verdicts as the worst score" in evals(f"compare {before} {mostly} --gate", 3).err
    )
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


# Functions

MINE = """
import numpy
async def cites(reply, passages=(), *, row):
    return numpy.bool_(reply in passages), f"{row['id']} cites nothing."
def asserts(reply):
    assert reply != "b", "It is b."
    return 1 / 0 if reply == "raise" else {"half": 0.5, "none": None}.get(reply, 1)
"""


def test_a_function_that_only_asserts_passes_by_ending(evals, app):
    evals.write("mine.py", "def polite(reply):\n    assert 'please' in reply")
    line = app([{"input": "please"}, {"input": "now"}])
    assert passes(evals(f"{line} 'eval.args.checks=[{{python:mine:polite}}]'").run) == [1, 0]


def test_functions_are_named_in_the_config(evals, app):
    evals.write("mine.py", MINE)
    texts = "a", "b", "raise", "half", "none"
    rows = [
        {"id": t, "input": "q", "returns": {"text": t, "passages": ["a", "none"]}} for t in texts
    ]
    line = app(rows) + " 'eval.args.checks=[{python:mine:cites},{python:mine:asserts,name:own}]'"
    run = evals(line, 1).run
    assert scores(run) == [
        {"passed": 1, "checks/cites": 1, "checks/own": 1},
        {"passed": 0, "checks/cites": 0, "checks/own": 0},
        "exception",
        "bad_check",
        {"checks/cites": 1},
    ]
    shown = evals(f"show {run}").out
    assert "cites: b cites nothing." in shown and "own: It is b." in shown
    evals.refuses(line.replace("mine:cites", "mine:gone"), "eval.args.checks, item 1", "gone")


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
