"""What each kind of check passes and fails, a user's own function among them."""

import pytest

from tests.support.cases import passes, scores
from tests.support.server import calling

pytestmark = pytest.mark.in_process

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
    ({"match": "4"}, "42", False),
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


def test_each_kind_of_check(evals, app):
    rows = [{"input": "q", "checks": [c], "returns": r} for c, r, _ in CASES]
    rows = [row | {"ideal": "the ideal"} if "ideal" in str(row) else row for row in rows]
    found = passes(evals(app(rows)).run)
    assert [case for case, passed in zip(CASES, found, strict=True) if passed != case[2]] == []


@pytest.mark.slow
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


MINE = """
import numpy
async def cites(reply, passages=(), *, row):
    return numpy.bool_(reply in passages), f"{row['id']} cites nothing."
def asserts(reply):
    assert reply != "b", "It is b."
    return 1 / 0 if reply == "raise" else {"half": "half", "none": None}.get(reply, True)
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
