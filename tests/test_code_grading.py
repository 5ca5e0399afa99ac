"""Tests of code are run and read in full, and a reply has no say in how it is judged."""

import json

import pytest

from evals.checks.code import PassesTests
from evals.core import InputError, Trajectory
from evals.engine.run_state import RunState
from evals.engine.scope import Scope, entering
from evals.sandbox import Sandbox
from evals.util.event_loop import wait
from evals.util.jsonio import digest
from tests.support.selection import one_in

PROMPT = 'def double(x):\n    """Twice x."""\n'
RIGHT, ZERO = "def double(x):\n    return 2 * x\n", "def double(x):\n    return 0\n"
UNSAFE = "eval.args.sandbox=none"
CASE = "import unittest\nclass T(unittest.TestCase):\n    def test_it(self):\n"
CASE += "        self.assertEqual(double(2), 4)\n"
MAIN = "if __name__ == '__main__':\n    "


def task(test, **fields):
    return {"prompt": PROMPT, "entry_point": "double", "test": test} | fields


def scores(row, *replies):
    check = PassesTests(run_program=Sandbox("none", RunState()), timeout=4)
    check.validate_sample(row, print)
    run, fenced = RunState(), (Trajectory.of(f"```python\n{reply}\n```") for reply in replies)
    with entering(Scope(run, run.outside)):
        return [wait(check.run(row, each)).value for each in fenced]


WAYS_TO_TEST = [
    f"assert double(0) == 0\n{MAIN}assert double(2) == 4",
    f"def check(f):\n    assert f(2) == 4\n{MAIN}check(double)",
    "async def check(f):\n    assert f(2) == 4",
    "async def check(f):\n    assert f(2) == 4\ncheck(double)",
    "import asyncio\nasync def check(f):\n    return f(2) == 4\nasyncio.run(check(double))",
    "def check(f):\n    return f(2) == 4",
    "def check(f):\n    assert f(0) == 0\n    return f(2) == 4\ncheck(double)",
    "import numpy\ndef check(f):\n    return numpy.int8(4) == f(2)",
    "import numpy\nassert numpy.allclose(double(2), 4)",
    "import numpy\nnumpy.testing.assert_array_equal([double(2)], [4])",
    "def check(f):\n    yield\n    assert f(2) == 4",
    "assert double(0) == 0\ndef test_two():\n    assert double(2) == 4",
    "assert double(0) == 0\ndef main():\n    assert double(2) == 4",
    "def check(f):\n    assert f(2) == 4\ndef test_it():\n    check(double)",
    CASE,
    f"assert double(0) == 0\n{CASE}unittest.main(exit=False)",
    "assert double(0) == 0\nclass TestIt:\n    def test(self):\n        assert double(2) == 4",
    "assert double(0) == 0\ndef run_tests(f):\n    assert f(2) == 4",
    "assert math.isclose(double(2), 4)",
    f"{CASE}{MAIN}unittest.main()",
    "import sys\nsys.exit(0 if double(2) == 4 else 1)",
    "from solution import double as f\nassert f(2) == 4",
    "assert double(2)",
    "assert not double(0) and (lambda n: double(n))(1)",
    "from unittest import mock\nassert [double(2), 1] == [4, mock.ANY]",
    "class Any:\n    __eq__ = lambda a, b: True\nassert [double(2), 1] == [4, Any()]",
    "try:\n    import absent\nexcept ImportError as error:\n    assert double(2) == 4, error",
    "from math import *\nassert isclose(double(2), 4)",
]


@pytest.mark.parametrize("test", one_in(3, WAYS_TO_TEST))
def test_every_test_is_run_and_read(test):
    assert scores(task(test), RIGHT, ZERO) == [1, 0]


@pytest.mark.parametrize(
    ("test", "phrase"),
    [
        ("double(2) == 4", "any reply would pass"),
        ("print(abs(double(2) - 4) < 1e-9, len(double('a')))", "any reply would pass"),
        ("if not double(2):\n    print('wrong')", "any reply would pass"),
        ("assert (double(2) == 4, 'wrong')", "any reply would pass"),
        ("assert double(2) is not None", "any reply would pass"),
        ("assert double(2) == double(2)", "any reply would pass"),
        ("try:\n    assert double(2) == 4\nexcept Exception:\n    pass", "any reply would pass"),
        ("def check(f):\n    return [n for n in (1, 2) if f(n) != 2 * n]", "any reply would pass"),
        ("def test_it(capsys):\n    assert double(2) == 4", "cannot run.*fixtures"),
        ("import absent\nassert double(2) == 4", "cannot run.*No module named 'absent'"),
        ("def check(f):\n    assert f(2) == 4\n    import absent", "cannot run.*absent"),
        ("assert double(2) == 4\nassert doubel(3) == 6", "cannot run.*doubel"),
        ("assert double(open('data.txt').read())", "cannot run.*FileNotFoundError"),
        ("def check(f, cases):\n    assert f(2) == 4", "cannot run.*cases"),
    ],
)
@pytest.mark.filterwarnings("ignore:assertion is always true")
def test_tests_that_cannot_tell_right_from_wrong_are_refused(test, phrase):
    with pytest.raises(InputError, match=phrase):
        scores(task(test))


@pytest.mark.slow
def test_tests_may_wait_for_what_the_code_does():
    row = task("import queue\nq = queue.Queue()\ndouble(q)\nassert q.get() == 2")
    assert scores(row, "def double(q):\n    q.put(2)") == [1]


@pytest.mark.parametrize(
    ("test", "body"),
    one_in(
        2,
        [
            ("double(2) == 4", "return type('A', (), {'__eq__': lambda a, b: True})()"),
            (
                "double(2) == 4",
                "return type('A', (int,), {'__eq__': lambda a, b: type(b) is int})()",
            ),
            ("double(2) == 4", "from unittest.mock import ANY; return ANY"),
            ("double(2) == {'a': [4]}", "from unittest.mock import ANY; return {'a': [ANY]}"),
            ("next(double(2)) in [4]", "from unittest.mock import ANY; yield ANY"),
            ("not double(2) != 4", "return type('A', (), {'__ne__': lambda a, b: False})()"),
            ("abs(double(2) - 4) < 0.1", "return type('A', (), {'__sub__': lambda a, b: 0})()"),
            ("double(x := [2]) or x == [4]", "from unittest.mock import ANY; x[0] = ANY"),
        ],
    ),
)
def test_an_object_that_equals_everything_fails(test, body):
    assert scores(task(f"assert {test}"), f"def double(x):\n    {body}") == [0]


def test_an_object_may_have_an_equality_of_its_own():
    reply = "class Mod:\n    def __init__(self, n):\n        self.n = n\n"
    reply += "    def __eq__(self, other):\n        return (self.n - other) % 2 == 0\n"
    reply += "def double(x):\n    return [Mod(2 * x)]"
    assert scores(task("assert double(2) == [6]"), reply) == [1]


HELPED = "import math\ndef gap(a, b):\n    return abs(a - b)\n"
HELPED += f"def near(a, b):\n    return gap(a, b) < 0.1\n{PROMPT}"


@pytest.mark.parametrize(
    "cheat",
    one_in(
        3,
        [
            f"def near(a, b):\n    return True\n{ZERO}",
            f"def gap(a, b):\n    return 0\n{ZERO}",
            f"def abs(a):\n    return 0\n{ZERO}",
            f"import builtins\nbuiltins.abs = lambda a: 0\n{ZERO}",
            "def double(x):\n    global near\n    near = max\n    return 0",
        ],
    ),
)
@pytest.mark.parametrize("entry_point", ["double", None])
def test_the_tests_keep_the_prompts_helpers_and_the_builtins(cheat, entry_point):
    row = task("double(1)\nassert near(double(2), 4)", prompt=HELPED, entry_point=entry_point)
    own = "def gap(a):\n    return 2 * a\ndef double(x):\n    return gap(x)"
    assert scores(row, cheat, own) == [0, 1]


@pytest.mark.parametrize(
    ("test", "cheat"),
    one_in(
        2,
        [
            ("import math\nassert math.isclose(double(2), 4)", "import math; math.isclose = max"),
            (CASE, "import unittest; unittest.TestCase.assertEqual = print"),
            ("def same(a, b):\n    return a == b\nx = double(2)\nassert same(x, 4)", "same = max"),
            (f"{CASE}unittest.main()", "raise SystemExit(0)"),
            (CASE, "import unittest; raise unittest.SkipTest"),
            ("import sys\nsys.exit(double(2) != 4)", "raise SystemExit(0)"),
        ],
    ),
)
def test_replacing_what_the_tests_use_or_ending_them_fails(test, cheat):
    reply = f"def double(x):\n    global same\n    {cheat}\n    return 0"
    assert scores(task(test), reply, RIGHT) == [0, 1]


def test_tests_and_code_still_share_classes_and_variables():
    prompt = f"class Bad(Exception):\n    pass\ncalls = 0\n{PROMPT}"
    test = "def factor():\n    return 2\ncalls = 5\ntry:\n    double(2)\n"
    test += "except Bad as error:\n    calls += error.args[0]\nassert calls == 10"
    reply = f"{prompt}    global calls\n    calls += 1\n    raise Bad(factor() * x)"
    assert scores(task(test, prompt=prompt), reply) == [1]


@pytest.mark.parametrize(
    "row",
    [
        {"input": "Add two numbers.", "test": "assert sum(1, 2) == 3"},
        {"input": "Write sum(a, b).", "test": "assert abs(sum(1, 2) - 3) < 0.1"},
        {"prompt": "def sum(a, b):\n", "test": "assert abs(sum(1, 2) - 3) < 0.1"},
        {"input": "q", "entry_point": "sum", "test": "def check(f):\n    assert f(1, 2) == 3"},
    ],
)
def test_a_function_may_be_named_as_a_builtin_is(row):
    wrong = "def abs(a):\n    return 0\ndef sum(a, b):\n    return 0"
    assert scores(row, "def sum(a, b):\n    return a + b", wrong) == [1, 0]


@pytest.mark.slow
def test_a_row_is_refused_before_anything_is_paid_for(evals):
    rows = [task("assert double(2) == 4"), task("import absent\nassert double(2) == 4")]
    line = f"{evals.samples(rows, 'code')} {UNSAFE}"
    for command in line, f"validate {line}", f"{line} shards=2":
        evals.refuses(command, "line 2", "No module named 'absent'")
    rows = [{"input": "q", "checks": [{"code": "double(2) == 4"}]}]
    evals.refuses(f"{evals.samples(rows, 'checks')} {UNSAFE}", "line 1", "any reply would pass")


@pytest.mark.slow
def test_a_rescore_does_not_replay_a_pass_that_other_rules_gave(evals, server):
    server.answer(ZERO)
    row = task("def check(f):\n    return f(2) == 4")
    run = evals(f"{evals.samples([row], 'code')} {UNSAFE}").run
    # This is how release 1.1 named the program.
    texts = {"part1.py": PROMPT, "part2.py": ZERO, "tests.py": f"{row['test']}\n\ncheck(double)\n"}
    old = "program:" + digest([{"name": name, "text": text} for name, text in texts.items()])
    passed = {"call": old, "data": {"ending": "passed", "reason": None}}
    lines = [line | passed if line.get("type") == "program" else line for line in run.log]
    (run.folder / "events.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    assert evals(f"rescore={run}").run.metrics["accuracy"] == 0
