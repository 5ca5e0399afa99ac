"""`evals promptfoo`: a config as a sweep, and all that an ordinary sweep can do."""

import shutil
from pathlib import Path

import pytest

from tests.support.cases import passes
from tests.support.promptfoo import asking, check, needs_node, replies, write_config
from tests.support.workspace import Run

pytestmark = pytest.mark.in_process

SECRET = "sk-literal-9876543210abcdef"


def words(evals, count=12, **parts):
    """The server repeats each word, so the second prompt fails every test."""
    given = {
        "prompts": ["Say {{q}}", "Say {{q | upper}}"],
        "providers": ["openai:m"],
        "defaultTest": {"assert": [check("contains", "{{q}}")]},
        "tests": [{"vars": {"q": [f"w{n}x" for n in range(count)]}}],
    }
    return write_config(evals, **given | parts)


def stored_in(folder):
    return b"".join(path.read_bytes() for path in folder.rglob("*.*") if path.is_file()).decode()


@pytest.mark.slow
def test_a_config_is_a_sweep_that_ends_in_a_verdict(evals, server):
    words(evals, providers=["openai:m", {"id": "openai:chat:n", "label": "New one"}])
    done = evals("promptfoo promptfooconfig.yaml")
    assert [run.metrics["passed"] for run in done.runs] == [1, 0, 1, 0]
    assert "model=New-one prompt=prompt-2" in done.out and "worse (-1.000)" in done.out
    asked = {"messages": [{"role": "user", "content": "Say W0X"}], "model": "n"}
    assert asked | {"temperature": 0, "max_tokens": 1024} in server.bodies
    evals(f"compare {done.sweep} --gate", 3)


@pytest.mark.slow
def test_settings_follow_the_config(evals, server):
    line = words(evals)
    assert evals(f"{line} prompt=prompt-2 min_score=1", 3).run.metrics["passed"] == 0
    server.forget()
    assert len(evals(f"{line} -m model=a,b max_samples=1 prompt=prompt-1").runs) == 2
    assert [body["model"] for body in server.bodies] == ["a", "b"]


def test_validate_sends_nothing(evals, server):
    done = evals(f"{words(evals)} --validate")
    assert "12 samples, 12 requests" in done.out and not (done.runs or server.requests)


@pytest.mark.slow
def test_a_budget_stops_it_and_a_resume_pays_for_nothing_twice(evals, server):
    stopped = evals(f"{words(evals)} budget.tokens=50 concurrency=1", 1)
    (evals.path / "promptfooconfig.yaml").unlink()
    evals(f"resume={stopped.sweep} budget.tokens=9000")
    assert len(server.requests) == len(server.counts) == 24


@pytest.mark.slow
def test_it_stops_once_the_verdict_is_known(evals, server):
    assert "early stop" in evals(f"{words(evals, 200)} until=settled").out
    assert len(server.requests) < 200


@pytest.mark.slow
def test_an_edited_prompt_is_gated_against_the_sweep_before_it(evals):
    before = evals(words(evals, prompts=["Say {{q}}", "Say {{q}}!"])).sweep
    same = evals("promptfoo").sweep
    after = evals(words(evals)).sweep
    evals(f"compare {before} {same} --gate")
    assert "prompt-2" in evals(f"compare {before} {after} --gate", 3).err


@pytest.mark.slow
def test_a_rescore_takes_edited_assertions_and_a_rerun_keeps_its_prompt(evals, server):
    first = evals(words(evals, 2, prompts=["Say {{q | upper}}"])).run
    lenient = {"assert": [check("python", "output.lower() == context['vars']['q']")]}
    words(evals, 2, prompts=["Never mind."], defaultTest=lenient)
    assert passes(evals(f"rescore={first}").run) == [0, 0]
    assert passes(evals(f"promptfoo rescore={first}").run) == [1, 1]
    assert len(server.requests) == 2
    assert replies(evals(f"promptfoo rerun={first}").run) == ["W0X", "W1X"]


@pytest.mark.slow
@pytest.mark.parametrize("imports", ["import rules.tone", "from rules import (\n    tone,\n)"])
def test_an_edit_of_what_a_script_imports_unpairs_the_tests_that_use_it(evals, imports):
    tests = [asking("a", check("python", "file://grade.py")), asking("b", check("equals", "b"))]
    evals.write("grade.py", f"{imports}\ndef get_assert(output, context):\n    return True\n")
    runs = []
    for limit in 1, 2:
        evals.write("rules/tone.py", f"LIMIT = {limit}\n")
        runs.append(evals(write_config(evals, tests=tests)).run)
    found = evals(f"compare {runs[0]} {runs[1]} --json").json
    assert (found["paired"], found["left_out"]["edited"]) == (1, 1)


@pytest.mark.slow
def test_the_command_that_compare_offers_makes_edited_tests_pair(evals):
    a, b = (
        evals(write_config(evals, tests=[asking("a", check("python", code))])).run
        for code in ("False", "len('${x}') > 0")
    )
    offered = evals(f"compare {a} {b}", 2).err.partition("new A: evals ")[2]
    assert evals(f"compare {evals(offered).run} {b} --json").json["paired"] == 1


CODE = {
    "prompt.py": "def make(context):\n    return context['vars']['q']\n",
    "app.py": "import helper\ndef call_api(q, *_):\n    return {'output': helper.REPLIES.get(q)}\n",
    "helper.py": "REPLIES = {'a': 'a'}\n",
    "grade.py": "def get_assert(output, context):\n    return True\n",
}


@pytest.mark.slow
@pytest.mark.parametrize("edited", CODE)
def test_a_resume_never_mixes_two_versions_of_the_code(evals, edited):
    for name, source in CODE.items():
        evals.write(name, source)
    tests = [asking(q, check("python", "file://grade.py")) for q in "ab"]
    parts = {"prompts": ["file://prompt.py:make"], "providers": ["file://app.py"]}
    run = evals(write_config(evals, tests=tests, **parts), 1).run
    evals.write(edited, CODE[edited].replace("True", "False") + "# Edited.\n")
    if edited == "grade.py":
        evals(f"resume={run}", 1)
        assert run.metrics["passed"] == 0
    else:
        evals.refuses(f"resume={run}", f"{edited} has changed")
        evals(f"promptfoo rerun={run}", 1)


def test_tests_are_grouped_by_a_var_or_their_metadata(evals):
    tests = [{"vars": {"q": f"w{n}x", "odd": n % 2}, "metadata": {"t": n // 2}} for n in range(6)]
    sweep = evals(words(evals, tests=tests)).sweep
    for field, count in ("metadata.t", 3), ("vars.odd", 2):
        assert len(evals(f"compare {sweep} --by {field} --json").json["groups"]) == count


def test_a_test_with_no_assertion_passes_no_gate_but_can_be_judged(evals, server):
    done = evals(words(evals, 2, defaultTest={}))
    a, b = done.runs
    assert passes(a) == [None, None] and "neither passes nor fails" in done.err
    evals.refuses(f"compare {a} {b} --gate", "passed or failed")
    server.answer("Verdict: FIRST")
    assert evals(f"versus=[{a},{b}] judge=j").run.report["samples"]["scored"] == 2


@pytest.mark.slow
def test_the_written_folder_runs_alike_and_no_file_holds_a_key(evals, server):
    evals.write(".env", "FROM_FILE=token-from-dotenv-123456\n")
    own = {"apiKey": SECRET, "headers": {"X-Auth": "{{ env.FROM_FILE }}"}}
    line = words(evals, 2, providers=[{"id": "openai:m", "config": own}])
    direct, bodies = evals(line), server.bodies
    printed = evals(f"{line} --write mine").out
    assert "PROMPTFOO_PROVIDER_1_KEY" in printed and server.bodies == bodies
    server.forget()
    (evals.path / "promptfooconfig.yaml").unlink()
    env = {"PROMPTFOO_PROVIDER_1_KEY": SECRET, "FROM_FILE": "token-from-dotenv-123456"}
    moved = evals("--config-dir mine --config-name promptfoo", env=env)
    assert [run.outcomes for run in moved.runs] == [run.outcomes for run in direct.runs]
    headers = server.requests[0].headers
    assert (headers["authorization"], headers["x-auth"]) == (f"Bearer {SECRET}", env["FROM_FILE"])
    stored = stored_in(evals.path / "mine") + stored_in(evals.path / "outputs")
    assert server.bodies == bodies and not any(secret in stored for secret in env.values())


@pytest.mark.parametrize(
    "provider",
    [
        "exec: python app.py --config prod.yaml",
        "exec: python app.py --token {{env.APP_TOKEN}}",
        "exec: python app.py --token tok9f8e7d6c5b4a",
        {"id": "exec: python app.py", "label": "x.yaml"},
        {"id": "exec: python app.py", "label": SECRET},
        {"id": "exec: python app.py", "config": {"hook": "{{env.SLACK_WEBHOOK_URL}}"}},
    ],
)
def test_no_name_makes_a_provider_another_or_shows_a_secret(evals, server, provider):
    evals.write("app.py", "print('mine')")
    if "{{" in str(provider):
        evals.env |= {"APP_TOKEN": "tok9f8e7d6c5b4a", "SLACK_WEBHOOK_URL": "https://h.test/9f8e7d"}
    line = write_config(evals, providers=[provider], tests=[asking("a")])
    assert replies(evals(line).run) == ["mine"] and not server.requests
    evals(f"{line} --write mine")
    (evals.path / "promptfooconfig.yaml").unlink()
    assert "9f8e7d" not in stored_in(evals.path) + str(list(evals.path.rglob("*")))


@pytest.mark.parametrize("key", ["{{env.APP_TOKEN}}", "tok9f8e7d6c5b4a"])
def test_a_key_in_a_url_is_sent_and_not_stored(evals, server, key):
    evals.env["APP_TOKEN"] = "tok9f8e7d6c5b4a" if "{{" in key else None
    line = write_config(evals, providers=[f"{server.address}/bot?key={key}"], tests=[asking("a")])
    evals(line)
    evals(f"{line} --write mine")
    assert [request.path for request in server.requests] == ["/bot?key=tok9f8e7d6c5b4a"]
    assert "9f8e7d" not in stored_in(evals.path / "outputs") + stored_in(evals.path / "mine")


def test_write_overwrites_nothing(evals):
    evals.write("mine/notes.txt", "Keep.")
    evals.refuses(f"{words(evals)} --write mine", "is not empty")


@pytest.mark.slow
def test_text_is_never_a_setting_or_a_template(evals, server):
    texts = ["${oc.env:HOME}", "{{ 7 * 7 }} {% if", "'); import os; os._exit(1) #"]
    server.respond = lambda request: texts[int(request.text[-1])]
    same = check("python", "output == context['config']['texts'][int(context['vars']['q'])]")
    tests = [asking(str(n), same | {"config": {"texts": texts}}) for n in range(3)]
    line = write_config(evals, prompts=["${x} {{q}}"], providers=["openai:m"], tests=tests)
    assert passes(evals(line).run) == [1, 1, 1]
    assert server.requests[0].text.startswith("${x} ")


def test_a_written_row_cannot_name_code(evals):
    evals(f"{write_config(evals, tests=[asking('a', check('python', 'True'))])} --write mine")
    evals.write("mine/tests.yaml", "- {vars: {q: a}, checks: [promptfoo/python: 'open(1)']}")
    evals.refuses("--config-dir mine --config-name promptfoo", "a data file cannot name code")


def test_all_that_cannot_run_is_refused_in_one_list(evals):
    tests = [asking("a", check("is-html")), asking("b", provider="echo")]
    providers = ["openai:m", "replicate:x"]
    line = write_config(evals, redteam={"plugins": ["pii"]}, providers=providers, tests=tests)
    evals.refuses(line, "redteam:", "test 1: the assertion is-html", "test 2:", "provider 2:")


@pytest.mark.parametrize(
    ("parts", "phrase"),
    [
        ({"tests": [asking("a", check("contians", "a"))]}, "Closest: contains"),
        ({"tests": [asking("a", check("contains"))]}, "contains needs a value"),
        ({"tests": [asking("a", check("contains", ["a"]))]}, "should be a text"),
        ({"tests": [asking("a", check("equals", "a", weight=-1))]}, "negative weight"),
        ({"tests": [asking("a", check("python", "1 +"))]}, "SyntaxError"),
        ({"tests": [asking("a", {"$ref": "#/nowhere"})]}, "leads nowhere"),
        ({"tests": [asking("a", providerOutput="a"), asking("b")]}, "providerOutput"),
        ({"tests": "file://lost.csv"}, "there is no file"),
        ({"tests": "https://example.invalid/t.csv"}, "is not on this machine"),
        ({"tests": [{"vars": {name: list("0123456789") for name in "abcdef"}}]}, "over 100,000"),
        ({"tests": [asking("a", 7)]}, "not as promptfoo has it"),
        ({"prompts": ["{{ q | shout }}"]}, "shout"),
        ({"prompts": ["{{ _conversation }}"]}, "_conversation"),
        ({"prompts": ['[{"role": "user", "content": {{q}} }]'], "tests": [asking("a")]}, "| dump"),
        ({"providers": [{"id": "openai:m", "config": {"functions": []}}]}, "config.functions"),
        ({"providers": ["exec:no-such-program"]}, "there is no program"),
        ({"providers": []}, "the config has none"),
        ({"extensions": ["file://hooks.js:run"]}, "hooks are not carried over"),
        ({"definitions": {"a": {"b": {"$ref": "#/definitions/a"}}}}, "contains itself"),
    ],
)
def test_what_cannot_run_is_refused(evals, parts, phrase):
    evals.refuses(write_config(evals, **parts), phrase)


def test_what_has_no_effect_is_said(evals):
    tests = [asking("a", check("equals", "a", treshold=1), asserts=[])]
    err = evals(write_config(evals, prompts=["{{q}}{{r}}"], outputPath="o.json", tests=tests)).err
    assert all(word in err for word in ("outputPath", "treshold", "asserts", "there is no var r"))


@needs_node
def test_a_config_may_be_javascript(evals):
    tests = "['a', 'b'].map(q => ({vars: {q}, assert: [{type: 'equals', value: 'a'}]}))"
    source = f"module.exports = {{prompts: ['{{{{q}}}}'], providers: ['echo'], tests: {tests}}};"
    evals.write("promptfooconfig.js", source)
    assert passes(evals("promptfoo").run) == [1, 0]


def test_runs_that_release_1_5_stored_are_rescored_from_the_log(evals, server):
    """The specimens in fixtures/graded are never edited."""
    shutil.copytree(Path(__file__).parent / "fixtures/graded", evals.path, dirs_exist_ok=True)
    stored = [Run(path) for path in sorted(evals.path.glob("outputs/2*"))]
    assert [run.metrics["score"] for run in stored] == pytest.approx([0.775, 0.9])
    assert [evals(f"rescore={run}").run.metrics for run in stored] == [r.metrics for r in stored]
    assert not server.requests
