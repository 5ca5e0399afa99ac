"""An agent's episodes in `show`, `compare`, the page and the exports."""

import json
import random

import pytest

from evals.analysis.comparing.parting import parting
from evals.analysis.json_paths import differences, listing
from evals.analysis.steps import steps_in
from tests.support import pages
from tests.support.pages import MARKUP, Page
from tests.support.server import failure

pytestmark = pytest.mark.in_process

REFUND = "Which order?", ("look_up", {"order": 7}), ("refund", {"order": 7, "amount": 20}), "Done."
TOO_MUCH = "Its number?", REFUND[1], ("refund", {"order": 7, "amount": 200}), "Done."


def episode(*steps, ids="call"):
    """Each step is `role: text`, or a call's name, arguments and result."""
    messages = [{"role": "system", "content": "Be kind."}]
    for step in steps:
        if isinstance(step, str):
            messages.append(dict(zip(("role", "content"), step.split(": "), strict=True)))
            continue
        call = {"id": ids, "function": {"name": step[0], "arguments": step[1]}}
        messages.append({"role": "assistant", "content": None, "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": ids, "content": step[2]})
    return steps_in(messages)


def test_results_find_their_calls_whatever_the_order_or_the_ids():
    def call(id, name):
        return {"id": id, "function": {"name": name, "arguments": "{broken"}}

    calls = [call("x", "one"), call("y", "two"), call("y", "three"), call("z", "unanswered")]
    results = [("y", "2"), ("y", "3"), ("x", "1"), ("stray", "?")]
    messages = [{"role": "assistant", "content": "Wait.", "tool_calls": calls}]
    messages += [{"role": "tool", "tool_call_id": id, "content": text} for id, text in results]
    assert [(s.get("name") or s["text"], s.get("result")) for s in steps_in(messages)] == [
        ("Wait.", None),
        ("one", "1"),
        ("two", "2"),
        ("three", "3"),
        ("unanswered", None),
        ("?", None),
    ]


def test_ids_and_the_layout_of_json_are_no_difference():
    a = episode("user: Hi", ("f", '{"a":1,"b":[2]}', '{"x":1,"y":2}'), ("g", "", "ok"))
    b = episode(
        "user: Hi ", ("f", '{"b": [2.0], "a": 1}', '{"y":2, "x":1}'), ("g", "{}", "ok"), ids="z"
    )
    assert parting(a, b) is None


HI, ASK, YES = "user: Hi", "assistant: Sure?", "user: Yes"
LOOK, PAY = ("look", "{}", "found"), ("pay", '{"all": true}', "paid")


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ([HI, "assistant: Hm", LOOK, ASK, YES, ("pay", '{"all": 1}', "paid")], ("call", 5, 6, 2)),
        ([HI, ("look", "{}", "at noon"), ASK, YES, ("drop", "{}", "")], ("call", 5, 5, 2)),
        ([HI, LOOK, ASK, YES, "assistant: No", "user: Oh", "assistant: Bye"], ("call", 5, 5, None)),
        ([HI, LOOK], ("call", 5, None, None)),
        ([HI, LOOK, ASK, YES, PAY, PAY], ("call", 6, 6, None)),
        ([HI, LOOK, "assistant: OK?", YES, (*PAY[:2], "refused")], ("result", 5, 5, 3)),
        ([HI, LOOK, "assistant: OK?", YES, PAY, "assistant: Bye"], ("words", 3, 3, None)),
    ],
)
def test_a_call_that_differs_comes_before_a_result_and_a_result_before_words(steps, expected):
    found = parting(episode(HI, LOOK, ASK, YES, PAY, "assistant: Paid"), episode(*steps))
    numbers = (found[side] and found[side]["number"] for side in "ab")
    assert (found["over"], *numbers, found["earlier"]) == expected


def changes(a, b):
    return {each["path"]: (each["a"], each["b"]) for each in differences(a, b)["first"]}


def test_states_differ_by_dotted_path():
    a = {"orders": {"7": {"paid": True, "note": None}}, "log": ["a", "b", "c"], "n": 1}
    b = {"n": 1.0, "orders": {"7": {"paid": "true"}, "8": {}}, "log": ["a", "new", "b", "c"]}
    assert changes(a, b) == {
        "orders.7.paid": ("true", '"true"'),
        "orders.7.note": ("null", None),
        "orders.8": (None, "{}"),
        "log.1": (None, '"new"'),
    }


def test_files_differ_by_their_lines():
    lines = [f"line {n}" for n in range(1, 5001)]
    edited = ["import os", *lines[:3999], "line 4000 ", *lines[4000:]]
    a = {"main.py": "\n".join(lines), "order": "x\ny\n", "wide": "w" * 9000 + "1" + "w" * 9000}
    b = {"main.py": "\n".join(edited), "order": "y\nx\n", "wide": "w" * 9000 + "2", "new": "a\nb"}
    found = changes(a, b)
    assert found["main.py"] == ("4000: line 4000", '1: import os\n4001: "line 4000 "')
    assert found["order"] == ("1: x\n2: y", "1: y\n2: x")
    assert found["new"] == (None, "1: a\n2: b")
    assert "w1w" in found["wide"][0] and found["wide"][1].endswith('w2"')


def test_what_is_shown_of_a_large_state_is_bounded():
    a, b = ({"file": f"{x}\n" * 10**5} | {str(n): x * 500 for n in range(5000)} for x in "ab")
    found = differences(a, b)
    assert found["count"] == 5001 and len(json.dumps(found)) < 12_000
    assert len("".join(listing(a, 100))) < 25_000


@pytest.mark.parametrize("seed", range(3))
def test_two_values_differ_somewhere_unless_they_are_equal(seed):
    draw = random.Random(seed)

    def value(depth):
        items = [value(depth - 1) for _ in range(draw.randrange(3) if depth else 0)]
        return draw.choice(
            [items, dict(zip("xy", items, strict=False)), None, 2, "", "a\n", "a\nb"]
        )

    for _ in range(1000):
        a, b = value(2), value(2)
        found = differences(a, b)
        assert bool(found["count"]) == (a != b)
        assert all(each["a"] != each["b"] for each in found["first"])


def test_show_gives_the_steps_and_the_state_of_the_repeat_that_failed(evals):
    run = pages.at_the_shop(evals, REFUND, TOO_MUCH)
    out = evals(f"show {run}").out
    assert ", repeat 2" in out and "Which order?" not in out
    assert out.partition("  steps\n")[2].split("\n")[:10] == [
        "    1 user   I want my money back.",
        "    2 agent  Its number?",
        "    3 user   It is 7.",
        '    4 call   look_up({"order": 7})',
        "      ->     It cost 20.",
        '    5 call   refund({"order": 7, "amount": 200})',
        "      ->     Refunded.",
        "    6 agent  Done.",
        "  state",
        "    orders.7.refunded: 200",
    ]
    (row,) = evals(f"show {run} --json").json["wrong"]
    assert row["steps"][4]["arguments"] == {"order": 7, "amount": 200}
    assert row["state"] == {"orders": {"7": {"refunded": 200}}}


def test_the_page_opens_on_the_steps_of_the_repeat_that_failed(evals):
    page = Page(evals, pages.at_the_shop(evals, REFUND, TOO_MUCH, REFUND))
    assert [(kind, text) for kind, _, text in page.conversation(*page.samples())] == [
        ("message", "I want my money back."),
        ("reply", "Its number?"),
        ("message", "It is 7."),
        ("call", 'look_up({"order": 7})'),
        ("result", "It cost 20."),
        ("call", 'refund({"order": 7, "amount": 200})'),
        ("result", "Refunded."),
        ("reply", "Done."),
        ("state", "orders.7.refunded: 200"),
    ]


def test_a_broken_row_says_where_b_parts_from_a(evals):
    a = pages.at_the_shop(evals, TOO_MUCH, REFUND, REFUND, REFUND)
    b = pages.at_the_shop(evals, REFUND, REFUND, TOO_MUCH, TOO_MUCH)
    said = "B parts from A at step 5: it calls the same tool with other arguments."
    out = " ".join(evals(f"compare {a} {b}").out.split())
    assert f"{said} Words or results differ from step 2 on." in out
    assert "amount A 20 B 200 The final states differ in 1 place. orders.7.refunded A 20 B" in out
    assert said in evals(f"compare {a} {b} --junit").out
    for runs, title, repeats in (f"{a} {b}", "broken", (1, 2)), (f"{b} {a}", "fixed", (2, 1)):
        (row,) = evals(f"compare {runs} --json").json[title]
        assert (row["repeat_a"], row["repeat_b"], row["parting"]["b"]["number"]) == (*repeats, 5)
    page = Page(evals, f"{a} {b}")
    (row,) = page.data["views"][0]["rows"]
    assert (row["repeats"], row["parting"]) == ([2, 3], [5, 5])


def test_the_simulated_user_is_never_taken_for_the_system(evals):
    run = pages.at_the_shop(evals, TOO_MUCH)
    (row,) = map(json.loads, evals(f"export {run} --json").out.splitlines())
    assert (row["input"], row["reply"], row["model"]) == (
        "You bought order 7.",
        "Done.",
        "m (tools)",
    )
    evals(f"label {run} -n 1")
    page = Page(evals, run)
    shown = evals(f"show {run}").out
    for text in json.dumps(row), (evals.path / "labels.csv").read_text(), page.source, shown:
        assert "Done." in text and "STOP" not in text
    assert "Model: 4 calls" in shown and "User: 3 calls" in shown


def test_a_judge_of_two_conversations_reads_each_whole(evals, server):
    a, b = pages.at_the_shop(evals, REFUND), pages.at_the_shop(evals, TOO_MUCH)
    server.respond = lambda request: "Verdict: TIE"
    evals(f"versus=[{a},{b}] judge=j")
    asked = server.requests[-1].text
    assert "Which order?" in asked and "Its number?" in asked and "STOP" not in asked
    assert asked.count("It is 7.") == 2


def test_a_conversation_that_was_cut_off_says_so(evals):
    run = pages.at_the_shop(evals, REFUND, more="eval.args.max_user_turns=1")
    assert "ended    max_user_turns" in evals(f"show {run}").out
    assert "reached its limit of turns" in Page(evals, run).source


def test_another_simulated_user_fails_a_gate_and_another_environment_is_a_caution(evals):
    a = pages.at_the_shop(evals, REFUND)
    b = pages.at_the_shop(evals, REFUND, more="user_model=u2")
    done = evals(f"compare {a} {b} --gate", code=3)
    assert "different simulated users" in done.err and "differ in their user_model" in done.out
    c = pages.at_the_shop(evals, REFUND, more="environment=python/shop:Branch")
    assert "differ in their environment" in evals(f"compare {a} {c} --gate").out
    assert "differ in their environment" in Page(evals, f"{a} {c}").text
    assert "differ in their" not in evals(f"compare {a} {a} --gate").out


def test_an_abandoned_attempt_is_not_shown(evals):
    run, other = pages.at_the_shop(evals, TOO_MUCH), pages.at_the_shop(evals, REFUND)
    abandoned = [line for line in other.log if "call" in line]
    evals.write(run.folder / "events.jsonl", [run.log[0], *abandoned, *run.log[1:]])
    page = Page(evals, run)
    for text in page.source, evals(f"show {run}").out:
        assert "Which order?" not in text and "refunded: 200" in text
    assert len(page.conversation(*page.samples())) == 9


def test_a_log_without_episodes_is_compared_by_its_last_call(evals):
    a, b = pages.at_the_shop(evals, REFUND), pages.at_the_shop(evals, TOO_MUCH)
    for run in a, b:
        evals.write(run.folder / "events.jsonl", [e for e in run.log if e.get("type") != "episode"])
    assert "6 agent  Done." in evals(f"show {b}").out
    assert "B parts from A at step 5" in evals(f"compare {a} {b}").out
    page = Page(evals, a)
    assert "Which order?" in page.source and "STOP" not in page.source


def test_an_episode_that_ended_in_an_error_is_shown_as_far_as_it_got(evals):
    run = pages.at_the_shop(evals, [*REFUND[:3], failure(400)], more="tolerate_errors=1")
    for text in evals(f"show {run}").out, Page(evals, run).source:
        assert "It cost 20." in text and "refund(" in text


def test_what_an_agent_wrote_stays_text(evals):
    text = "\n".join(MARKUP) + "\nGate passed."
    a = pages.at_the_shop(evals, REFUND)
    b = pages.at_the_shop(evals, [text, ("note", {"key": text, "text": text}), (text, {}), text])
    for out in (evals(line).out for line in (f"show {b}", f"compare {a} {b}")):
        assert "bold" in out and not {*"\x1b\x07\x9b\u202e"} & {*out}
        assert "\nGate passed." not in out
    page = Page(evals, f"{a} {b}")
    assert [tag for tag, _ in page.tags if tag in ("script", "img")] == ["script", "script"]


@pytest.mark.slow
def test_the_page_grows_in_step_with_the_turns(evals):
    def size(turns):
        calls = [("note", {"key": "k", "text": f"{n} " * 50}) for n in range(turns)]
        run = pages.at_the_shop(evals, ["?", *calls, "Done."], more="solver.args.max_turns=200")
        assert ("more steps" in evals(f"show {run}").out) == (turns > 60)
        return len(json.dumps(Page(evals, run).data))

    assert size(100) < 12 * size(10)
