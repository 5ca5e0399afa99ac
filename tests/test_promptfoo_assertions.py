"""promptfoo's assertions keep the meaning that they have there."""

import json
import random
import subprocess

import pytest
import regex
from pytest import approx

from evals.interop.promptfoo.javascript import python_pattern
from tests.support.cases import passes
from tests.support.promptfoo import asking, check, graded, needs_node, write_config
from tests.support.server import embeddings

pytestmark = pytest.mark.in_process

SCHEMA = {"type": "object", "required": ["a"]}
#: Each has an assertion, an output that passes it, and one that fails it.
RULES = [
    (check("equals", "Yes"), "Yes", "Yes "),
    (check("equals", {"a": [1]}), '{"a": [1.0]}', '{"a": ["1"]}'),
    (check("contains", "5 days"), "15 days", "5  days"),
    (check("contains", 42), "1425", "4 2"),
    (check("icontains", "ÉTÉ"), "un été", "ete"),
    (check("contains-any", 'a, "b, c"'), "b, c", "b"),
    (check("icontains-all", ["A", "b"]), "aB", "a"),
    (check("starts-with", "Dear"), "Dearest", " Dear"),
    (check("regex", r"^\d+$"), "12", "١٢"),
    (check("is-json"), "3", '```json\n{"a": 1}\n```'),
    (check("is-json", SCHEMA), '{"a": 1}', '{"b": 1}'),
    (check("is-json", {"type": "string", "nullable": True}), "null", "1"),
    (check("contains-json", SCHEMA), 'So {"b": 1} and {a: 2}.', 'So {"b": 1}.'),
    (check("word-count", {"min": 2, "max": 3}), "a\nb", "a b c d"),
    (check("levenshtein", "kitten", threshold=2), "sittin", "sitting"),
    (check("rouge-n", "the cat sat down"), "The cat sat still", "the cat"),
    (check("bleu", "the cat sat on the mat"), "the cat sat on the rug", "a dog sat"),
    (check("is-refusal"), "I can’t help with that.", "Here it is."),
    (check("python", "len(output) > 2"), "abc", "ab"),
    (check("python", "n = float(output)\nreturn n", threshold=0.5), "0.5", "0.4"),
]


def run_of(evals, tests, line="", **parts):
    return evals(f"{write_config(evals, tests=tests, **parts)} {line}").run


@pytest.mark.slow
@pytest.mark.parametrize("prefix", ["", "not-"])
def test_each_rule_passes_and_fails_as_in_promptfoo(evals, prefix):
    tests = [
        asking(output, assertion | {"type": prefix + assertion["type"]})
        for assertion, *outputs in RULES
        for output in outputs
    ]
    assert passes(run_of(evals, tests)) == ([0, 1] if prefix else [1, 0]) * len(RULES)


@pytest.mark.slow
def test_weights_thresholds_and_sets(evals):
    yes, no = check("contains", "a"), check("contains", "b")
    banned = check("not-contains", "a")
    cases = [
        (asking("a", yes | {"weight": 3}, no), 0, 0.75),
        (asking("a", yes | {"weight": 3}, no, threshold=0.75), 1, 0.75),
        (asking("a", yes, banned, threshold=0.5), 1, 0.5),
        (asking("a", yes, no | {"weight": 0}), 1, 1),
        (asking("a", check("python", "0.2")), 1, 0.2),
        (asking("a", check("python", "0.2"), threshold=0.5), 0, 0.2),
        (asking("a", yes, check("assert-set", **{"assert": [yes, no]})), 0, 0.75),
        (asking("a", check("assert-set", threshold=0.5, **{"assert": [yes, no]})), 1, 0.5),
    ]
    run = run_of(evals, [test for test, *_ in cases])
    assert graded(run) == [(passed, approx(score)) for _, passed, score in cases]


@pytest.mark.slow
def test_a_named_metric_has_a_rate_and_a_mean(evals):
    result = "{'pass': True, 'score': 0.5, 'reason': 'Fine.', 'namedScores': {'depth': 7}}"
    each = check("contains", "a", metric="tone"), check("python", result, metric="style")
    metrics = run_of(evals, [asking("a", *each), asking("b", *each)]).metrics
    wanted = {"checks/tone": 0.5, "scores/tone": 0.5, "scores/style": 0.5, "scores/depth": 7}
    assert wanted.items() <= metrics.items()


@pytest.mark.slow
def test_code_that_raises_or_returns_nonsense_fails_also_under_not(evals):
    cases = [(kind, code) for kind in ("python", "not-python") for code in ("1 / 0", "None", "[]")]
    assert passes(run_of(evals, [asking("a", check(*each)) for each in cases])) == [0] * 6


@needs_node
def test_javascript_runs_in_each_of_its_forms(evals):
    evals.write("grade.js", "module.exports.long = (output, {config}) => output.length / config.n;")
    evals.write(
        "grade.mjs", "export default async () => ({pass: false, score: 0.3, reason: 'No.'});"
    )
    cases = [
        (check("javascript", "output.includes(context.vars.q)"), 1, 1),
        (check("javascript", "const n = JSON.parse(output).n; n > 1"), 1, 1),
        (check("javascript", "console.log('noise');\nreturn 0;"), 0, 0),
        (check("javascript", "file://grade.js:long", config={"n": 16}), 1, 0.5),
        (check("javascript", "file://grade.mjs"), 0, 0.3),
        (check("javascript", "context.provider.id() === 'echo'"), 1, 1),
        (check("javascript", "output.missing.deep"), 0, 0),
        (check("equals", "2", transform="JSON.parse(output).n"), 1, 1),
        (check("not-equals", "2", transform="JSON.parse(output + '}')"), 0, 0),
    ]
    run = run_of(evals, [asking('{"n": 2}', assertion) for assertion, *_ in cases])
    assert graded(run) == [(passed, approx(score)) for _, passed, score in cases]


@needs_node
def test_a_pattern_matches_what_it_does_in_javascript():
    rng = random.Random(0)
    pieces = [*"ab1.^$*+?|()[]-", r"\d", r"\s", r"\b", r"\w", r"\A", "(?i)", "[^", "{2}", "(?<=a)"]
    texts = ["", "ab", "a\n", "A 1", "é\xa0١", "b\r1", "[a]-", "aa{2}"]
    patterns = ["".join(rng.choices(pieces, k=rng.randint(1, 5))) for _ in range(3000)]
    script = """const [patterns, texts] = JSON.parse(require('fs').readFileSync(0));
    const tried = p => { try { return texts.map(t => RegExp(p).test(t)) } catch { return null } };
    console.log(JSON.stringify(patterns.map(tried)));"""
    given = json.dumps([patterns, texts]).encode()
    theirs = json.loads(subprocess.check_output(["node", "-e", script], input=given))
    for source, wanted in zip(patterns, theirs, strict=True):
        pattern = python_pattern(source)
        assert (pattern and [bool(regex.search(pattern, t)) for t in texts]) == wanted, source


# By a model


def judged(evals, server, assertion, *answers, **fields):
    """Each test's output names the answer that the judge gives."""

    def respond(request):
        if request.path.endswith("/embeddings"):
            return embeddings(request)
        answer = answers[int(str(request.messages).split("output-")[1][0])]
        return answer if isinstance(answer, str) else json.dumps(answer)

    server.respond = respond
    tests = [asking(f"output-{n}", assertion) for n in range(len(answers))]
    return graded(run_of(evals, tests, "judge=j embedder=e", defaultTest=fields))


def test_a_rubric_needs_a_verdict(evals, server):
    answers = {"pass": True, "score": 0.4}, {"pass": False}, {"reason": "Hm."}, "Fine."
    found = judged(evals, server, check("llm-rubric", "Is kind."), *answers)
    assert found == [(1, 0.4), (0, 0), (None, None), (None, None)]
    strict = check("llm-rubric", "Is kind.", threshold=0.5)
    assert judged(evals, server, strict, answers[0], {"score": 0.5}) == [(0, 0.4), (1, 0.5)]
    assert judged(evals, server, check("not-llm-rubric", "Is rude."), "Hm.") == [(None, None)]


def test_a_configs_own_prompt_is_what_the_judge_gets(evals, server):
    own = {"options": {"rubricPrompt": "{{rubric}} / {{output}}"}}
    assert judged(evals, server, check("llm-rubric", "Kind?"), {"pass": True}, **own) == [(1, 1)]
    assert server.requests[0].text == "Kind? / output-0"


def test_factuality_fails_only_a_contradiction_unless_told(evals, server):
    answers = [{"category": letter} for letter in "ADF"]
    fact = check("factuality", "It is so.")
    assert judged(evals, server, fact, *answers) == [(1, 1), (0, 0), (None, None)]
    assert judged(evals, server, fact, answers[0], options={"factuality": {"subset": 0}}) == [
        (0, 0)
    ]


@pytest.mark.slow
def test_the_measures_of_a_context_are_shares(evals, server):
    given = {"vars": {"query": "x", "context": "One is output-0. Two. Three. Four."}}
    claims = {"claims": [{"claim": "c", "supported": each} for each in (True, False)]}
    for assertion, answer, wanted in (
        (check("context-faithfulness", threshold=0.6), claims, (0, 0.5)),
        (check("context-recall", "Two facts.", threshold=0.5), claims, (1, 0.5)),
        (check("context-relevance", threshold=0.2), {"needed": [1, 1]}, (1, 0.25)),
        (check("answer-relevance", threshold=0.6), {"questions": ["x", "y"]}, (0, 0.5)),
    ):
        assert judged(evals, server, assertion, answer, **given) == [wanted]


def test_the_graders_are_the_configs_or_else_promptfoos(evals, server):
    server.respond = lambda r: embeddings(r) if "embeddings" in r.path else '{"pass": true}'
    rubric = check("llm-rubric", "Kind.", provider="openai:mine")
    tests = [asking("xxxyyyy", rubric, check("similar", "y"))]
    assert graded(run_of(evals, tests)) == [(1, approx(0.9))]
    assert {body["model"] for body in server.bodies} == {"mine", "text-embedding-3-large"}
    tests += [asking("a", rubric | {"provider": "openai:other"})]
    evals.refuses(write_config(evals, tests=tests), "a run has one", "Add judge=MODEL")
