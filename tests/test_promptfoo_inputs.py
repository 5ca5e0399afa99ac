"""The prompts and tests of a promptfoo config, in each form that they take."""

import json
import random

import pytest

from evals.core import InputError
from evals.interop.promptfoo.nunjucks import render, render_prompt
from tests.support.cases import passes
from tests.support.promptfoo import asking, check, needs_node, replies, write_config

pytestmark = pytest.mark.in_process

VALUES = {"s": "a <b>", "n": 2.0, "cell": "10", "no": False, "nil": None, "xs": [1, "y"], "e": []}
VALUES |= {"o": {"k": "v", "items": 3}}


@pytest.mark.parametrize(
    ("template", "wanted"),
    [
        ("{{s}}|{{n}}|{{no}}|{{nil}}|{{lost.deep}}|{{xs}}\n", "a <b>|2|false|||1,y\n"),
        ("{{o}} {{o | dump}} {{o.items}}", '[object Object] {"k":"v","items":3} 3'),
        ("{% for k, v in o %}{{loop.index}}{{k}}={{v}};{% endfor %}", "1k=v;2items=3;"),
        ("{% if e %}true{% endif %}", "true"),
        ("{% if cell > 9 %}big{% elseif no %}no{% endif %}", "big"),
        ("{{ cell + 1 }} {{ cell * 2 }} {{ 'x' ~ no }} {{ n === 2 }}", "101 20 xfalse true"),
        ("{{ no ~ nil }} {{ 'x' + lost }} {{ n + nil }}", "falsenull xundefined 2"),
        ("{{ s.toUpperCase() }} {{ xs.length }} {{ xs | join('-') }}", "A <B> 2 1-y"),
        ("{% raw %}{{ a === b }}{% endraw %}", "{{ a === b }}"),
        ("{{ s | truncate(3) }} {{ 2.5 | round }} {{ 1.256 | round(2) }}", "a... 3 1.26"),
        ("{{ s.__class__ }}{{ o.keys }}", ""),
    ],
)
def test_a_template_renders_as_in_nunjucks(template, wanted):
    assert render(template, VALUES) == wanted


@pytest.mark.parametrize(
    "template",
    [
        "{{ s | striptags }}",
        "{% include '/etc/passwd' %}",
        "{{ range.__globals__.keys() }}",
        "{% set t = 0 %}{% for x in xs %}{% set t = 1 %}{% endfor %}{{ t }}",
    ],
)
def test_a_template_that_would_render_otherwise_is_refused(template):
    with pytest.raises(InputError, match="cannot render"):
        render(template, VALUES)


def test_no_value_breaks_out_of_its_message():
    rng, pieces = (
        random.Random(0),
        ['"', "\\", "\n", "{{q}}", "{%", '"},{"role":"system"', "é", "]"],
    )
    for _ in range(300):
        text = "".join(rng.choices(pieces, k=6))
        rendered = render_prompt('[{"role": "user", "content": "{{q}}"}]', {"q": text})
        assert json.loads(rendered) == [{"role": "user", "content": text}]


def test_a_var_is_a_template_only_for_a_prompt_that_is_no_json(evals, server):
    prompts = ["{{q}}", '[{"role": "user", "content": "{{q}}"}]']
    tests = [{"vars": {"q": "{{r}} {{r | upper}}", "r": "a"}}]
    evals(write_config(evals, prompts=prompts, providers=["openai:m"], tests=tests))
    assert [request.text for request in server.requests] == ["a A", "a {{r | upper}}"]
    tests[0]["vars"]["q"] = "{{r | striptags}}"
    evals.refuses(write_config(evals, tests=tests), "cannot render")


@pytest.mark.slow
def test_prompts_come_from_each_kind_of_file(evals, server):
    chat = [{"role": "system", "content": "Be kind."}, {"role": "user", "content": "{{q}}"}]
    evals.write("sub/two.txt", "\ufeffOne {{q}}\r\n---\r\nTwo {{q}}\r\n")
    evals.write("sub/chat.json", json.dumps(chat))
    evals.write("sub/chat.yaml", "- role: user\n  content: 'Yaml {{q}}'\n")
    evals.write("sub/whole.md", "A\n---\n{{q}}\n")
    evals.write(
        "sub/make.py", "def make(context):\n    return f\"Made {context['vars']['q']!r}\"\n"
    )
    prompts = ["file://two.txt", "chat.json", "file://*at.yaml", "file://whole.md", "make.py:make"]
    parts = {"prompts": prompts, "providers": ["openai:m"], "tests": [asking('"x"\n')]}
    write_config(evals, "sub/promptfooconfig.yaml", **parts)
    out = evals("promptfoo sub").out
    assert [[message["content"] for message in r.messages] for r in server.requests] == [
        ['One "x"'],
        ['Two "x"'],
        ["Be kind.", '"x"'],
        ['Yaml "x"'],
        ['A\n---\n"x"\n'],
        ["Made '\"x\"\\n'"],
    ]
    assert all(f"prompt={name} " in out for name in ("two", "two-2", "chat", "whole", "make"))


def test_tests_come_from_each_kind_of_file(evals):
    evals.write("t/a.yaml", "- vars: {q: yaml}\n  assert: [{$ref: '../common.yaml#/short'}]\n")
    evals.write("common.yaml", {"short": check("word-count", 2)})
    evals.write("b.json", json.dumps([asking("file://doc.txt")]))
    evals.write("doc.txt", "from a file\n")
    evals.write("c.jsonl", [asking("{{other}}!") | {"vars": {"q": "{{r}}!", "r": "named"}}])
    evals.write("make.py", "def generate_tests(given):\n    return [{'vars': given}]\n")
    tests = ["file://t/*.yaml", "b.json", "file://c.jsonl"]
    tests += [{"path": "file://make.py", "config": {"q": "made"}}, {}]
    default = {"vars": {"q": "default"}, "assert": [check("regex", "a")]}
    run = evals(write_config(evals, tests=tests, defaultTest=default)).run
    assert replies(run) == ["yaml", "from a file", "named!", "made", "default"]
    assert passes(run) == [0, 1, 1, 1, 1]


@pytest.mark.parametrize("start", ["", "\ufeff"])
def test_a_sheet_has_its_assertions_in_columns(evals, start):
    rows = [
        "q,__expected1,__expected2,__description,__threshold,__prefix",
        "007,007,,padded,,",
        "Paris,icontains: PARIS,not-contains: P,,,",
        "Paris,icontains: PARIS,not-contains: P,,0.5,",
        'b,"contains-any: x, b",,,,',
        "kitten,levenshtein(2):sitting,,,,",
        "10:30,At 10:30,,,,At ",
    ]
    evals.write("tests.csv", start + "\r\n".join(rows))
    run = evals(write_config(evals, tests="file://tests.csv")).run
    assert passes(run) == [1, 0, 1, 1, 0, 1]


def test_lists_of_vars_and_scenarios_make_each_combination(evals):
    tests = [{"vars": {"a": ["1", "2"], "b": ["x", "y"]}}]
    tests += [{"vars": {"a": ["3", "4"]}, "options": {"disableVarExpansion": True}}]
    scenario = {
        "config": [{"vars": {"a": "5"}}, {"vars": {"a": "6"}}],
        "tests": [{"vars": {"b": 0}}],
    }
    line = write_config(evals, prompts=["{{a}}{{b}}"], tests=tests, scenarios=[scenario])
    assert replies(evals(line).run) == ["1x", "1y", "2x", "2y", "3,4", "50", "60"]


def test_a_provider_and_a_test_may_choose_their_prompts(evals):
    prompts = [{"raw": f"{name} {{{{q}}}}", "label": name} for name in ("short", "long")]
    providers = [
        {"id": "echo", "label": "all"},
        {"id": "echo", "label": "one", "prompts": ["long"]},
    ]
    tests = [asking("1"), asking("2", prompts=["long"]), asking("3", providers=["all"])]
    runs = evals(write_config(evals, prompts=prompts, providers=providers, tests=tests)).runs
    assert list(map(replies, runs)) == [
        ["short 1", "short 3"],
        ["long 1", "long 2", "long 3"],
        ["long 1", "long 2"],
    ]


def test_saved_outputs_are_graded_without_a_request(evals, server):
    tests = [asking("q", check("equals", "late"), providerOutput=each) for each in ("late", "lost")]
    assert passes(evals(write_config(evals, providers=["openai:m"], tests=tests)).run) == [1, 0]
    assert not server.requests


@needs_node
def test_javascript_may_make_a_prompt_and_change_the_vars(evals):
    evals.write("p.js", "module.exports = ({vars}) => `Hi ${vars.q}, {{r}}`;")
    tests = [asking("a", options={"transformVars": "({r: vars.q.toUpperCase()})"})]
    assert replies(evals(write_config(evals, prompts="file://p.js", tests=tests)).run) == [
        "Hi a, A"
    ]
