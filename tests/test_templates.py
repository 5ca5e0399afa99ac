"""How each template grades a reply, with the differences from openai/evals."""

import json
import random

import pytest

from tests.support.server import calling

pytestmark = pytest.mark.in_process

STRICT, LOOSE = "eval.args.strict=true", "eval.args.strict=false"


def graded(evals, template, cases, extra=""):
    """Each case is an ideal and a reply."""
    rows = [{"input": "?", "ideal": case[0], "completion": case[1]} for case in cases]
    return evals(f"{evals.samples(rows, template)} model=recorded {extra}").run


def check(evals, template, cases, extra="", column=2):
    run = graded(evals, template, cases, extra)
    found = [(*case[:2], d["correct"]) for case, d in zip(cases, run.data("match"), strict=True)]
    assert found == [(*case[:2], bool(case[column])) for case in cases]
    return run


# The ideal, the reply, whether it is correct, and whether it is under strict.
RULES = {
    "match": [
        ("4", "4", 1, 1),
        ("4", "4.", 1, 1),
        ("4", "4, I think", 1, 1),
        ("4", "42", 1, 0),
        ("4", "4.5", 1, 0),
        ("4", "4,000", 1, 0),
        ("4", " 4\n", 0, 1),
        ("4", "It is 4", 0, 0),
        ("No", "Not sure", 1, 0),
        ("No", "no", 0, 0),
        (["a", "b"], "b!", 1, 1),
        (1.5, "1.5", 1, 1),
        (True, "true", 1, 1),
    ],
    "includes": [
        ("4", "It is 4.", 1, 1),
        ("4", "It is -4", 1, 0),
        ("4", "0.4 or 14", 1, 0),
        ("4", "14, or else 4", 1, 1),
        ("cat", "concatenate", 1, 0),
        ("cat", "A Cat", 0, 0),
        ("上海", "我住在上海。", 1, 1),
        ("7", "答えは7です", 1, 1),
        ("三", "是十三", 1, 0),
        ("インド", "インドネシアです", 1, 0),
        ("แมว", "มันคือแมวครับ", 1, 1),
        ("La Paz", "It is La\u00a0Paz.", 0, 1),
        ("<b>", "<think>a <b></think>a", 0, 0),
        ('["', ["a"], 0, 0),
    ],
    "fuzzy_match": [
        ("The Nile", "It's the NILE!", 1, 1),
        ("5", "-5", 1, 0),
        ("15", "1.5", 1, 0),
        ("1.5", "About 1.5.", 1, 1),
        ("no", "I don't know", 1, 0),
        ("New York", "York", 1, 0),
        ("York", "", 0, 0),
        ("A", "", 1, 0),
        ("A", "A", 1, 1),
    ],
}


@pytest.mark.parametrize("template", RULES)
def test_loose_passes_fail_by_default_and_are_counted_otherwise(evals, template):
    cases = RULES[template]
    run = check(evals, template, cases, LOOSE)
    assert run.metrics["loose_passes"] == sum(case[2] > case[3] for case in cases)
    check(evals, template, cases, column=3)


def test_includes_can_ignore_case(evals):
    check(evals, "includes", [("Cat", "a CAT", 1), ("cat", "dog", 0)], "eval.args.ignore_case=true")


def test_f1_is_the_best_over_the_ideals(evals):
    run = graded(evals, "fuzzy_match", [(["x", "red big dog"], "the red dog"), ("x", "y")])
    assert run.metrics["f1_score"] == pytest.approx((0.8 + 0) / 2)


def test_json_match(evals):
    cases = [
        ('{"a": 1, "b": [2]}', ' {"b": [2.0], "a": 1}\n', 1),
        ('{"k": null}', '{"k": null}', 1),
        ('{"k": null}', "{}", 0),
        ('{"k": true}', '{"k": 1}', 0),
        ("[1, 2]", "[2, 1]", 0),
        ("null", "not JSON", 0),
        ({"k": "v"}, '{"k": "v"}', 1),
        (["1", "2"], "2", 1),
        ("[]", "[" * 5000, 0),
        ([1, 2], "[1, 2]", 1),
        ([1, 2], "1", 0),
        (["a", "b"], '["a", "b"]', 1),
        ([], "[]", 1),
        ([[1]], "[[1]]", 0),
        ([[{"a": 1}, {"b": 2}]], '[{"a": 1}, {"b": 2}]', 1),
        ([[{"a": 1}, {"b": 2}]], {"b": 2}, 0),
        ("[1]", ["[1]"], 1),
    ]
    check(evals, "json_match", cases)
    evals.refuses(evals.samples([{"input": "?", "ideal": "{"}], "json_match"), "line 1", "not JSON")


def test_json_validator_with_and_without_a_schema(evals):
    cases = [(0, '{"n": 1}', 1, 1), (0, '{"n": "1"}', 1, 0), (0, "NaN", 0, 0), (0, "", 0, 0)]
    check(evals, "json_validator", cases)
    evals.write("schema.json", json.dumps({"properties": {"n": {"type": "integer"}}}))
    check(evals, "json_validator", cases, "eval.args.schema=schema.json", column=3)
    evals.write("schema.json", '{"type": "nonsense"}')
    evals.refuses("eval=test-json-validator eval.args.schema=schema.json", "schema")
    evals.write("schema.json", json.dumps({"properties": {"n": {"$ref": "#/$defs/gone"}}}))
    evals.refuses("eval=test-json-validator eval.args.schema=schema.json", "leads nowhere")


def test_numeric(evals):
    cases = [
        ("1234.5", "2 + 2... so $1,234.50.", 1),
        ("-3", "It is \u22123", 1),
        ("3", "It is -3", 0),
        ("3", "10-7 is 3", 1),
        ("7", "10-7", 0),
        ("0.75", "3/4", 1),
        ("2.5", "2 1/2 cups", 1),
        ("0.5", "50%", 1),
        ("50%", "50 percent", 1),
        ("5", "50%", 0),
        ("0.5", r"\boxed{\frac{1}{2}}", 1),
        ("1200", "1.2e3", 1),
        ("4", "4, not 5", 1),
        ("0", "none", 0),
        ("1", "1/0", 0),
        ("3", "21 / 7", 0),
        ("0.75", "3 / 4", 1),
        ("1/3", "The answer is 1/3 ≈ 0.33.", 1),
        ("0.33", "The answer is 1/3 ≈ 0.33.", 1),
        ("6.02e23", "6.02 × 10²³", 1),
        ("0.003", r"3 \times 10^{-3}", 1),
        ("1000", "10^3", 1),
        ("10", "2^10", 0),
        ("9.8", "9.8 m/s^2", 1),
        ("12", "12 cm²", 1),
        ("2.5", "2½", 1),
        ("2.5", r"2\frac{1}{2}", 1),
        ("5000000", "5 million", 1),
        ("5", "5 million", 0),
        ("5 million", "5", 0),
        ("1e-9", "0", 0),
        ("0", "1e-9", 1),
    ]
    check(evals, "numeric", cases)
    near = [("100", "101", 1), ("100", "101.1", 0)]
    check(evals, "numeric", near, "eval.args.tolerance=1")
    check(evals, "numeric", near, "eval.args.relative_tolerance=0.01")
    evals.refuses(evals.samples([{"input": "?", "ideal": "3,14"}], "numeric"), "not one number")


def test_exact(evals):
    cases = [
        ("Quito", "\tQuito\n", 1, 1),
        ("Quito", "quito", 0, 1),
        ("Quito", "Quito.", 0, 0),
        ("Quito", "Quito or Lima", 0, 0),
        ('"it\'s"', "“it’s”", 1, 1),
        ("Bogotá", "Bogota\u0301", 1, 1),
        ("Bogotá", "Bogota", 0, 0),
        ("La Paz 1", "La\u00a0Paz １", 1, 1),
        ("22", "2²", 0, 0),
    ]
    check(evals, "exact", cases)
    check(evals, "exact", cases, "eval.args.ignore_case=true", column=3)


@pytest.mark.slow
def test_math(evals):
    cases = [
        (r"\frac{3}{4}", r"So \boxed{0.75}.", 1),
        (r"2\sqrt{3}", r"The answer is $\sqrt{12}$, as $12 = 4 \cdot 3$.", 1),
        (r"2\sqrt{3}", r"\boxed{3}", 0),
        (r"It is $\boxed{a^2 - 1}$.", "(a - 1)(a + 1)", 1),
        ("$[0, 1)$", r"\boxed{[0, 1]}", 0),
        (["1", r"\pi"], r"\boxed{\pi}", 1),
        ("1", r"\boxed{1} or \boxed{2}", 0),
        (r"20\%", r"\boxed{20}", 1),
        (r"\frac15", r"\boxed{20\%}", 1),
        (r"20\%", r"\boxed{0.2\%}", 0),
        (r"2\pi x^{10} \sqrt2", "2*pi*x**10*√2", 1),
        ("0.0000001", "0.0000002", 0),
        ("1", "No idea.", 0),
        ("1", r"\boxed{7^{7^{7^{7}}}}", 0),
    ]
    run = check(evals, "math", cases, "eval.args.timeout=3")
    assert run.report["samples"]["unread"] == 2
    assert "could not be compared in 3 seconds" in run.data("match")[-1]["reason"]


def test_extract_picks_the_answer_out_of_a_reply(evals):
    cases = [("B", "Answer: A? No. Answer: B", 1), ("B", "B", 0), ("none", "none", 0)]
    check(evals, "match", cases, r"""eval.args.extract="'Answer: (\w)'" """)
    check(evals, "match", [("B", "Hm.\nB", 1)], """eval.args.extract="'(.*)$'" """)
    evals.refuses("""eval.args.extract="'('" """, "not a regular expression")


def test_translate_scores_against_every_reference(evals):
    first, second = "the cat sat on the mat today", "a dog ran in the park at noon"
    cases = [([second, first], first, 1), (second, second, 1)]
    assert check(evals, "translate", cases).metrics["sacrebleu_score"] == pytest.approx(100)
    check(evals, "translate", [(first, second, 0)])


def test_translate_splits_a_script_that_has_no_spaces(evals):
    chinese, japanese = "今天早上我在公园里散步", "今朝わたしは公園を散歩しました"
    cases = [(text, text.replace("今", "昨"), 1, 0) for text in (chinese, japanese)]
    run = check(evals, "translate", cases)
    assert run.metrics["sacrebleu_score"] > 80
    assert "tokenizer=ja-mecab" in run.report["warnings"][0]
    check(evals, "translate", cases, "eval.args.tokenizer=13a", column=3)


def test_match_with_solvers_shuffles_and_describes_the_task(evals, server):
    server.respond = lambda request: request.text[4:].capitalize()
    line = evals.samples(6, "match_with_solvers") + " eval.args.task_description=Repeat"
    run = evals(f"{line} eval.args.n_samples=2 seed=1").run
    assert [data["expected"] for data in run.data("match")] == ["w2.", "w1."]
    assert run.metrics["accuracy"] == 1
    assert server.bodies[0]["messages"][0] == {"role": "system", "content": "Repeat"}


def picks_paris(request):
    return next(line[0] for line in request.text.splitlines() if line.endswith(") Paris"))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("q.jsonl", [{"input": "France?", "choices": ["Rome", "Paris", "Oslo"], "ideal": 1}] * 9),
        ("q.csv", "question,A,B,C,answer\n" + "France?,Rome,Paris,Oslo,B\n" * 9),
        ("q.csv", "question,A,B,C,answer\n" + "France?,Rome,Paris,Oslo,Paris\n" * 9),
    ],
    ids=["position", "letter", "text"],
)
def test_multiple_choice_shuffles_with_the_samples_generator(evals, server, name, content):
    server.respond = picks_paris
    evals.write(name, content)
    counting = " eval.args.numbered_from=0" * name.endswith("jsonl")
    run = evals(f"model=m eval=multiple_choice eval.args.dataset={name}{counting}").run
    assert run.metrics["accuracy"] == 1
    for number, data in enumerate(run.data("match")):
        order = [0, 1, 2]
        random.Random(f"multiple_choice.dev.{number}:20220722".encode()).shuffle(order)
        assert data["expected"] == "ABC"[order.index(1)]


def test_options_that_name_others_keep_their_order(evals, server):
    server.answer("I would say Paris.")
    lasts = "Oslo", "None of the above", "Both A and B", "(a) or (b)"
    rows = [{"input": "?", "choices": ["Rome", "Paris", last], "ideal": "B"} for last in lasts * 4]
    line = evals.samples(rows, "multiple_choice")
    for extra, moved in ("", lasts[:1]), ("eval.args.shuffle=false", ()):
        server.requests.clear()
        assert evals(f"{line} {extra}").run.metrics["accuracy"] == 1
        shuffled = "".join(r.text for r in server.requests if "A) Rome\nB) Paris" not in r.text)
        assert tuple(last for last in lasts if last in shuffled) == moved


def test_other_rows_say_whether_an_ideal_is_a_letter_or_a_text(evals):
    def line(*others):
        rows = "".join(f"?,x,y,{ideal},A\n" for ideal in others)
        evals.write("q.csv", f"question,A,B,answer,completion\nBlood?,B,A,A,A\n{rows}")
        return "model=recorded eval=multiple_choice eval.args.dataset=q.csv"

    for other, letter in ("B", "A"), ("y", "B"):
        assert evals(line(other)).run.data("match")[0]["expected"] == letter
    for others in (), ("B", "y"):
        evals.refuses(line(*others), "line 2", "B by its text and A by its letter")


def test_strict_multiple_choice_wants_the_letter_first(evals):
    rows = [
        {"input": "?", "A": "x", "B": "y", "ideal": "B", "completion": c} for c in ("B.", "(B)")
    ]
    run = evals(f"{evals.samples(rows, 'multiple_choice')} model=recorded {STRICT}").run
    assert [data["correct"] for data in run.data("match")] == [True, False]


def test_a_recorded_letter_is_read_in_the_files_order(evals):
    evals.write("q.csv", "question,A,B,C,answer,completion\n" + "France?,Rome,Paris,Oslo,B,B\n" * 9)
    run = evals("model=recorded eval=multiple_choice eval.args.dataset=q.csv").run
    assert run.metrics["accuracy"] == 1


def test_options_that_read_two_ways_are_refused(evals):
    evals.write("q.jsonl", [{"input": "1 + 1?", "choices": [1, 2, 3], "ideal": 2}])
    evals.refuses("eval=multiple_choice eval.args.dataset=q.jsonl", "line 1")
    evals.write("q.csv", "question,A,B,C,D,answer\nFrance?,Rome,Paris,,Oslo,B\n")
    evals.refuses("eval=multiple_choice eval.args.dataset=q.csv", "an option is empty")


def test_an_ideal_with_white_space_is_warned_of(evals):
    line = evals.samples([{"input": "Say a", "ideal": "a "}])
    assert "whitespace around its ideal" in evals(f"{line} {LOOSE}").err
    assert "whitespace" not in evals(line).err


def test_a_recorded_reply_that_is_missing_is_no_wrong_answer(evals):
    rows = [{"input": "?", "ideal": "a", "completion": r} for r in ("a", "", None, float("nan"))]
    rows.append({"input": "?", "ideal": "a", "completion": "<think>a"})
    done = evals(f"{evals.samples(rows)} model=recorded", 1)
    assert done.run.report["errors"]["truncated"]["count"] == 1
    assert done.run.report["errors"]["no_saved_reply"]["count"] == 2
    assert "has an empty completion" in done.err


def test_recorded_tool_calls_and_a_mistyped_ideal(evals):
    add, tools = {"name": "add", "arguments": {"a": 1}}, [{"name": "add"}]
    rows = [{"input": "?", "tools": tools, "ideal": add, "completion": r} for r in (add, "No.")]
    run = evals(f"{evals.samples(rows, 'tool_call')} model=recorded").run
    assert [data["correct"] for data in run.data("match")] == [True, False]
    rows[0]["ideal"] = {"name": "add", "args": {"a": 1}}
    evals.refuses(evals.samples(rows, "tool_call"), "{name, arguments}")


def test_a_default_may_be_left_out_and_a_malformed_call_is_still_a_call(evals):
    deep = {"properties": {"by": {"default": "name"}}}
    tools = [{"name": "find", "parameters": {"properties": {"n": {"default": 5}, "sort": deep}}}]

    def find(**arguments):
        return {"name": "find", "arguments": arguments}

    cases = [
        (find(n=5), find(), True),
        (find(), find(n=5), True),
        (find(), find(n=6), False),
        (find(sort={"by": "name"}), find(sort={}), True),
        (find(n=6), {"role": "assistant", "tool_calls": [{"function": find(n=6)}]}, True),
        ([], '{"name": "find", "arguments": {"n": ', False),
        ([], {"name": "find", "arguments": "{n: 5"}, False),
        ([], "<tool_call>find</tool_call>", False),
        ([], "I could use find, but there is no need.", True),
    ]
    rows = [{"input": "?", "tools": tools, "ideal": c[0], "completion": c[1]} for c in cases]
    run = evals(f"{evals.samples(rows, 'tool_call')} model=recorded").run
    assert [data["correct"] for data in run.data("match")] == [case[2] for case in cases]
    assert run.report["samples"]["unread"] == 3


def test_tool_call_wants_the_right_function_with_the_right_arguments(evals, server):
    tools = [{"name": name, "parameters": {"type": "object"}} for name in ("add", "sub")]
    add = {"name": "add", "arguments": {"a": 1, "b": 2}}
    cases = [
        (add, calling(("add", {"b": 2, "a": 1.0})), True),
        (add, calling(("add", {"a": 1, "b": "2"})), False),
        (add, calling(("sub", {"a": 1, "b": 2})), False),
        (add, calling(("add", "{a: 1")), False),
        (add, calling(("add", add["arguments"]), ("sub", {})), False),
        ([add, {"name": "sub"}], calling(("sub", {}), ("add", add["arguments"])), True),
        (add, "It is 3.", False),
        ([], "No need.", True),
    ]
    rows = [{"input": str(n), "tools": tools, "ideal": case[0]} for n, case in enumerate(cases)]
    server.respond = lambda request: cases[int(request.text)][1]
    run = evals(evals.samples(rows, "tool_call")).run
    assert [data["correct"] for data in run.data("match")] == [case[2] for case in cases]
    assert server.bodies[0]["tools"][0] == {"type": "function", "function": tools[0]}


@pytest.mark.parametrize(
    ("template", "defaults"),
    [
        ("match", {"temperature": 0}),
        ("includes", {}),
        ("fuzzy-match", {"temperature": 0, "max_tokens": 100}),
        ("json-match", {"temperature": 0, "max_tokens": 512}),
        ("json-validator", {"temperature": 0}),
        ("match-with-solvers", {}),
        ("multiple-choice", {"temperature": 0}),
        ("translate", {"max_tokens": 500}),
    ],
)
def test_request_defaults_and_max_tokens_when_set(evals, server, template, defaults):
    evals(f"-m model=m eval=test-{template} max_samples=1 eval.args.max_tokens=null,7")
    sent = [
        {k: v for k, v in request.body.items() if k not in ("model", "messages")}
        for request in server.requests
    ]
    assert sent == [defaults, defaults | {"max_tokens": 7}]
