"""Conversations, mapped fields, labelled options and references reach a model as they are meant."""

import csv
import io
import json

import pytest
import yaml

pytestmark = pytest.mark.in_process

SYSTEM = {"role": "system", "content": "Be brief."}
ASKED = {"role": "user", "content": "Say yes"}
ANSWER = {"role": "assistant", "content": "yes"}


def table(*rows):
    csv.writer(text := io.StringIO()).writerows(rows)
    return text.getvalue()


def prompts(run):
    return [data["prompt"] for data in run.data("sampling")]


SHAREGPT = [{"from": "human", "value": "Say yes"}, {"from": "gpt", "value": "yes"}]
THOUGHT = [{"type": "thinking", "thinking": "Hm."}, {"type": "text", "text": "yes"}]
CHATS = {
    "tuning.jsonl": [{"messages": [SYSTEM, ASKED, ANSWER | {"weight": 1}]}],
    "input.jsonl": [{"input": [SYSTEM, ASKED, ANSWER]}],
    "corrected.jsonl": [{"messages": [SYSTEM, ASKED, ANSWER | {"content": "no"}], "ideal": "yes"}],
    "sharegpt.jsonl": [{"conversations": SHAREGPT, "system": "Be brief."}],
    "cell.csv": table(["input", "ideal"], [json.dumps([SYSTEM, ASKED]), "yes"]),
    "roles.jsonl": [{"messages": [SYSTEM, ASKED, ANSWER | {"role": "Model"}]}],
    "thought.jsonl": [{"messages": [SYSTEM, ASKED, ANSWER | {"content": THOUGHT}]}],
    "nested.csv": table(["input"], [json.dumps({"messages": [SYSTEM, ASKED, ANSWER]})]),
    "pandas.csv": table(["id", "Messages"], [1, [SYSTEM, ASKED, ANSWER]]),
}


@pytest.mark.parametrize("name", CHATS)
def test_a_conversations_closing_answer_is_the_ideal_and_is_not_sent(evals, name):
    run = evals(evals.samples(CHATS[name], "exact", name)).run
    assert prompts(run) == [[SYSTEM, ASKED]]
    assert run.data("match")[0]["expected"] == "yes"


def test_logs_serve_as_examples_and_as_recorded_replies(evals):
    other = [{"role": "user", "content": "Say no"}, {"role": "assistant", "content": "no"}]
    line = evals.samples([{"log": {"chat": chat}} for chat in ([ASKED, ANSWER], other)])
    line += " eval.args.fields.input=log.chat"
    run = evals(line + " eval.args.num_few_shot=1 eval.args.few_shot_jsonl=samples.jsonl").run
    assert prompts(run)[0] == [*other, ASKED]
    line = evals.samples([{"messages": [ASKED, ANSWER], "equals": "yes"}], "checks")
    run = evals(line + " model=recorded model.args.field=messages.-1.content").run
    assert (run.metrics["passed"], run.report["warnings"]) == (1, [])


def test_closing_tool_calls_are_the_ideal(evals):
    call = {"id": "1", "type": "function", "function": {"name": "f", "arguments": '{"x": 1}'}}
    chat = [ASKED, {"role": "assistant", "tool_calls": [call]}]
    run = evals(evals.samples([{"messages": chat, "tools": [{"name": "f"}]}], "tool_call")).run
    assert json.loads(run.data("match")[0]["expected"]) == [{"name": "f", "arguments": {"x": 1}}]


def test_a_conversation_that_is_asked_about_stays_whole(evals):
    line = evals.samples([{"conversation": [ASKED, ANSWER], "ideal": "x"}])
    (prompt,) = prompts(evals(line + " \"eval.args.prompt_template='Rate {conversation}'\"").run)
    assert prompt == [{"role": "user", "content": "Rate User: Say yes\nAssistant: yes\n"}]


def test_a_reply_that_is_begun_for_the_model_needs_verbatim(evals):
    line = evals.samples([{"input": [ASKED, ANSWER], "ideal": "!"}])
    evals.refuses(line, "line 1", "eval.args.verbatim=true")
    assert prompts(evals(line + " eval.args.verbatim=true").run) == [[ASKED, ANSWER]]
    entry = {"class": "evals.elsuite.basic.match:Match", "args": {"samples_jsonl": "samples.jsonl"}}
    evals.write("mine/evals/e.yaml", {"e.dev.v0": entry})
    assert prompts(evals("model=m registry=[mine] eval=e.dev.v0").run) == [[ASKED, ANSWER]]


def test_a_run_from_before_verbatim_is_resumed_and_rescored_as_it_was_asked(evals, server):
    line = evals.samples([{"input": [ASKED, ANSWER], "ideal": "!"}])
    run = evals(line + " eval.args.verbatim=true \"eval.args.system_prompt='Hi {name}'\"").run
    config = run.config
    del config["eval"]["args"]["verbatim"]
    (run.folder / "config.yaml").write_text(yaml.safe_dump(config))
    assert evals(f"rescore={run} eval=includes").run.outcomes == run.outcomes
    evals(f"resume={run}")
    assert len(server.requests) == 1


def test_a_broken_conversation_is_refused(evals):
    cut = table(["input", "ideal"], [json.dumps([ASKED])[:-2], "x"])
    evals.refuses(evals.samples(cut, name="q.csv"), "line 2", "not valid JSON")
    chat = [{"from": "observation", "value": "x"}, *SHAREGPT]
    evals.refuses(evals.samples([{"conversations": chat}]), "'observation'")


def test_fields_map_whatever_an_eval_reads(evals):
    rows = [{"q": "a", "want": {"text": "x"}, "out": reply, "key": "y"} for reply in "xz"]
    line = evals.samples(rows, "checks") + " model=recorded eval.args.fields.input=q"
    line += " eval.args.fields.completion=out eval.args.fields.must_pass=key eval.args.fields."
    run = evals(line + "contains=want.text", code=None).run
    assert [scores["passed"] for scores in run.outcomes.values()] == [1, 0]
    assert all(outcome["must_pass"] for outcome in run.data("sample_outcome"))
    evals.refuses(line + "contians=want.text", "Did you mean contains?")
    evals.refuses(line + "contains=want.txet", "want.text")


@pytest.mark.parametrize("field", ["model.args.field", "eval.args.fields.completion"])
def test_rows_pair_whatever_reply_is_nested_in_them(evals, field):
    hashes = []
    for reply, score in ("x", 1), ("y", 0):
        line = evals.samples([{"input": "a", "ideal": "x", "got": {"texts": [reply]}}])
        run = evals(f"{line} model=recorded {field}=got.texts.0").run
        assert run.metrics["accuracy"] == score
        hashes += [outcome["sample_hash"] for outcome in run.data("sample_outcome")]
    assert hashes[0] == hashes[1]


def test_placeholders_take_dotted_paths(evals):
    row = {"q": {"stem": "Why?"}, "user": {"names": ["Ada"]}, "rubric": "Greets {user.names.0}."}
    line = evals.samples([row], "checks") + " judge=j \"eval.args.prompt_template='{q.stem}'\""
    run = evals(line + r""" "eval.args.system_prompt='Help {user.names.0}. Use \boxed{x}.'" """).run
    asked, judged = prompts(run)[:2]
    assert [m["content"] for m in asked] == [r"Help Ada. Use \boxed{x}.", "Why?"]
    assert "Greets Ada." in judged[0]["content"]


TEXTS = {"C": "green", "A": "red", "B": "blue"}
LABELLED = [{"label": label, "text": text} for label, text in TEXTS.items()]
OPTIONS = {
    "path": ({"q": {"choices": LABELLED}, "ideal": "A"}, "fields.choices=q.choices.text"),
    "objects": ({"choices": LABELLED, "ideal": "A"}, "numbered_from=1"),
    "lists": ({"choices": {"label": [*TEXTS], "text": [*TEXTS.values()]}, "ideal": "A"}, ""),
    "mapping": ({"choices": TEXTS, "ideal": "A"}, ""),
    "beside": ({"choices": [*TEXTS.values()], "labels": [3, 1, 2], "ideal": 1}, ""),
    "marked": ({"choices": [f"{k}) {v}" for k, v in TEXTS.items()], "ideal": "A) red"}, ""),
    "tight": ({"choices": [f"{k}){v}" for k, v in TEXTS.items()], "ideal": "A"}, ""),
    "brackets": ({"choices": {f"({k})": v for k, v in TEXTS.items()}, "ideal": "A"}, ""),
    "position": ({"choices": LABELLED, "ideal": 1}, "numbered_from=0"),
    "columns": (
        {"x_c": "green", "x_a": "red", "x_b": "blue", "x_d": "", "ideal": "A"},
        "fields.choices=[x_c,x_a,x_b,x_d]",
    ),
    "named": (
        {"right": "red", "w1": "blue", "w2": "green"},
        "fields.choices=[right,w1,w2] eval.args.fields.ideal=right",
    ),
}


@pytest.mark.parametrize("name", OPTIONS)
def test_an_option_goes_by_its_own_label(evals, name):
    row, setting = OPTIONS[name]
    line = evals.samples([{"input": "Blood?", **row}], "multiple_choice")
    run = evals(f"{line} eval.args.shuffle=false {setting and 'eval.args.' + setting}").run
    assert "A) red\nB) blue\nC) green" in prompts(run)[0][-1]["content"]
    assert run.data("match")[0]["expected"] == "A"


def test_a_misspelt_column_of_options_is_refused(evals):
    line = evals.samples("input,x,y,z,ideal\nq,a,b,c,a\n", "multiple_choice", "q.csv")
    evals.refuses(line + " eval.args.fields.choices=[x,y,zz]", "'zz'")


@pytest.mark.parametrize(("ideals", "letters"), [([1, 2, 3], "ABC"), ([1, 2, 0], "BCA")])
def test_the_whole_file_shows_what_its_ideals_count_from(evals, ideals, letters):
    rows = [{"input": f"q{n}", "choices": ["x", "y", "z"], "ideal": n} for n in ideals]
    line = evals.samples(rows, "multiple_choice") + " eval.args.shuffle=false"
    assert [match["expected"] for match in evals(line).run.data("match")] == list(letters)
    evals.samples(rows[:2])
    evals.refuses(line, "position from 0", "position from 1", "numbered_from")


@pytest.mark.parametrize(
    "name",
    ["prompts/new", "./new", "new_prompt", "new.yaml", "file://new", "'my prompts/v 2'", "tone"],
)
def test_a_missing_prompt_file_is_never_the_prompt(evals, name):
    evals.write("my prompts/v 1", "Hello.")
    evals.write("tone.txt", "Be kind.")
    evals.refuses(f'{evals.samples()} "eval.args.system_prompt={name}"', "there is no file")


@pytest.mark.parametrize(
    "text", ["Answer yes/no", "Concise", "Follow AGENTS.md", "/no_think", "Use x^{n}"]
)
def test_a_short_prompt_is_no_file(evals, text):
    run = evals(f"{evals.samples(1)} \"eval.args.system_prompt='{text}'\"").run
    assert prompts(run)[0][0]["content"] == text


def test_the_config_may_name_a_rubrics_file_and_a_row_may_not(evals):
    evals.write("tone.txt", "Is kind.")
    line = evals.samples([{"input": "a"}], "checks") + " judge=j "
    run = evals(line + "\"eval.args.checks=[{rubric:'file://tone.txt'}]\"").run
    assert run.config["eval"]["args"]["checks"] == [{"rubric": "Is kind."}]
    evals.refuses(line + "eval.args.checks=[{rubric:tones.txt}]", "no file", "tone.txt")
    for row in {"rubric": "file://tone.txt"}, {"input": "file://tone.txt", "contains": "a"}:
        evals.samples([{"input": "a"} | row])
        evals.refuses(line, "line 1", "names a file")


@pytest.mark.parametrize(
    ("text", "phrase"),
    [
        ("You work for {company}.", "nothing fills {company}"),
        ("You work for {{ company }}.", "single braces"),
        ("End with {ideal}.", "would tell the model the answer"),
    ],
)
def test_a_system_prompts_placeholder_is_never_sent_unasked(evals, text, phrase):
    line = f"{evals.samples(1)} \"eval.args.system_prompt='{text}'\""
    evals.refuses(line, phrase, "eval.args.verbatim=true")
    assert prompts(evals(line + " eval.args.verbatim=true").run)[0][0]["content"] == text


@pytest.mark.parametrize(
    "settings",
    [
        "eval=versus eval.args.criteria",
        "eval=classify modelgraded=closedqa model=recorded model.args.field=reply_a "
        "eval.args.modelgraded_spec_args.criteria",
    ],
)
def test_a_judges_criteria_are_filled_from_the_row(evals, settings):
    evals.write("q.jsonl", [{"input": "q", "reply_a": "a", "reply_b": "b", "tone": "warm"}])
    line = f"judge=j eval.args.samples_jsonl=q.jsonl {settings}=c.txt"
    evals.write("c.txt", "It is {tone}.")
    assert any("It is warm." in str(prompt) for prompt in prompts(evals(line, code=None).run))
    evals.write("c.txt", "It is {mood}.")
    evals.refuses(line, "nothing fills {mood}", "criteria")


def test_a_named_model_is_never_graded_on_the_rows_own_reply(evals):
    evals.write("q.jsonl", [{"input": "q", "ideal": "a", "completion": "a", "choice": "C"}])
    line = "judge=j eval=classify modelgraded=fact eval.args.samples_jsonl=q.jsonl"
    evals.refuses(f"{line} model=m", "never be asked", "Rename", "model=recorded")
    for more in "", "model=recorded", "model=m eval.args.metaeval=true":
        assert evals(f"{line} {more}", code=None).run.data("judged")[0]["sampled"] == "a"


def test_labels_with_a_gap_are_refused(evals):
    row = {"input": "?", "choices": {"A": "x", "C": "y", "D": "z"}, "ideal": "C"}
    evals.refuses(evals.samples([row], "multiple_choice"), "leave out a letter")


def test_json_that_is_no_chat_stays_text(evals):
    asked = '[{"name": "Ada", "role": "admin"}] Who is it?'
    run = evals(evals.samples(table(["input", "ideal"], [asked, "Ada"]), name="q.csv")).run
    assert prompts(run)[0][0]["content"] == asked


def test_a_rows_own_criteria_are_no_reference_either(evals):
    row = {"input": "q", "completion": "a", "city": "Lima", "criteria": "Names {city}."}
    line = evals.samples([row], "classify") + " modelgraded=closedqa model=recorded judge=j"
    assert "Names Lima." in str(prompts(evals(line, code=None).run))
    evals.samples([row | {"criteria": "file://tone.txt"}])
    evals.refuses(line, "names a file")


def test_initials_that_could_be_labels_are_refused(evals):
    row = {"input": "?", "choices": ["B. cereus", "A. baumannii"], "ideal": "A"}
    evals.refuses(evals.samples([row], "multiple_choice"), "its label or an initial")
