"""Text in a config file or an override is not turned into another value."""

import pytest

from evals.config.as_typed import refuse_changed_text, restored_conf
from evals.config.overrides import parse
from evals.core import InputError

WORDS = ["NO", "on", "Yes", "0755", "8:30", "+47", "0x1F", "2024_01", "2024-03-01"]


def read(tmp_path, text, key="eval"):
    (file := tmp_path / "conf.yaml").write_text(text)
    return restored_conf(file, key).content


@pytest.mark.parametrize(
    "args",
    [
        "checks: [json: {schema: {enum: [SE, NO, DK]}}]",
        "checks: [json: {schema: {type: string, enum: [3.10, NO]}}]\n  unwrap: no",
    ],
)
def test_a_schema_takes_the_words_of_its_enum(evals, server, args):
    server.respond = lambda request: f'"{request.text}"'
    evals.write("conf/eval/e.yaml", f"defaults: [checks, _self_]\nargs:\n  {args}")
    run = evals(f"--config-dir conf {evals.samples([{'input': 'NO'}, {'input': 'FI'}], 'e')}").run
    assert [scores["passed"] for scores in run.outcomes.values()] == [1, 0]


def test_only_a_plain_spelling_has_a_type(tmp_path):
    text = f"args:\n  words: [{', '.join(WORDS)}]\n  keys: {{NO: 1, off: 2, 3.10: 3, 7: 4}}\n"
    text += "  typed: [0.70, .5, 1e-3, -2, 10_000, True, false, ~, null]\n  empty:\n"
    assert read(tmp_path, text, "model")["args"] == {
        "words": WORDS,
        "keys": {"NO": 1, "off": 2, "3.10": 3, 7: 4},
        "typed": [0.7, 0.5, 0.001, -2, 10000, True, False, None, None],
        "empty": None,
    }


def test_a_number_is_text_where_text_is_wanted(tmp_path):
    schema = "{a: {type: [string, 'null'], enum: [3.10, 1, null]}, b: {type: number, const: 3.10}}"
    found = read(tmp_path, f"args: {{schema: {{properties: {schema}}}}}")["args"]["schema"]
    assert found["properties"]["a"]["enum"] == ["3.10", "1", None]
    assert found["properties"]["b"]["const"] == 3.1
    text = "params: {stop: [no, 1.50], top_p: 0.90}\nargs: {headers: {V: 3.10, On: yes}, land: NO}"
    assert read(tmp_path, text, "model") == {
        "params": {"stop": ["no", "1.50"], "top_p": 0.9},
        "args": {"headers": {"V": "3.10", "On": "yes"}, "land": "NO"},
    }


@pytest.mark.parametrize(
    ("key", "text", "message"),
    [
        ("eval", "args: {schema: {enum: [3.9, 3.10]}}", "3.10 may be text or the number 3.1"),
        ("model", "args: {verbose: no}", "model.args.verbose: no .* Write false"),
        ("eval", "class: mine:Eval\nargs: {verbose: on}", "eval.args.verbose: on .* Write true"),
    ],
)
def test_what_could_be_either_is_refused(tmp_path, key, text, message):
    with pytest.raises(InputError, match=f"conf.yaml: .*{message}"):
        read(tmp_path, text, key)


@pytest.mark.parametrize(
    "line",
    [
        "eval.args.schema={type:string,enum:[SE,3.10]}",
        "eval.args.schema.properties.v.enum=[3.10]",
        "eval.args.checks=[{json:{schema:{const:3.10}}}]",
        "model.args.headers.V=3.10",
        "model=m,3.10",
    ],
)
def test_an_override_that_hydra_would_change_is_refused(line):
    with pytest.raises(InputError, match=r"(?s)3\.10.*[Qq]uote"):
        refuse_changed_text(parse([line])[0])


def test_other_overrides_stand():
    lines = ["eval.args.schema.enum=[NO,on,0755,8:30,v:1.10,2]", "model.params.top_p=0.90,0.50"]
    for override in (parsed := parse([*lines, "seed=range(1,3,1)", "a=choice(1,2.0,3)"])):
        refuse_changed_text(override)
    assert parsed[0].value() == ["NO", "on", "0755", "8:30", "v:1.10", 2]
