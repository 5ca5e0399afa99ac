"""Finding the program in a reply. These replies are the tests' own, so they run in this process."""

import random

import pytest

from evals.checks.reading.code import MAX_CHARACTERS, read_code

pytestmark = pytest.mark.filterwarnings("ignore:invalid escape")

PROMPT = '''import math


def half(x):
    return x / 2


def f(x):
    """Half of x, rounded up."""
'''
BODY = "    return math.ceil(half(x))\n"
RIGHT, WRONG = f"def f(x):\n{BODY}", "def f(x):\n    return 0\n"


def fenced(code, language="python"):
    return f"```{language}\n{code}```\n"


REPLIES = {
    "continuation": BODY,
    "a mistake after it": f"{fenced(RIGHT)}That works. A common mistake is:\n\n{fenced(WRONG)}",
    "what not to write": f"{fenced(RIGHT)}**Don't write this:**\n{fenced(WRONG)}",
    "a mistake that is owned": f"{fenced(WRONG)}That was wrong, so here is a fix:\n{fenced(RIGHT)}",
    "a mistake and a new try": f"{fenced(WRONG)}This is wrong. Again:\n{fenced(RIGHT)}",
    "only one, called a mistake": f"It is easy to get wrong:\n{fenced(RIGHT)}",
    "continuation that runs on": f"{BODY}\n\ndef g(y):\n    return f(y\n",
    "continuation into the same task": f"{BODY}\n\n{WRONG}\nprint(undefined)\n",
    "continuation with a later helper": "    return up(x)\n\n"
    "def up(x):\n    return (x + 1) // 2\nprint(no)",
    "continuation that closes a fence": f"{BODY}```\nThat is all.",
    "continuation with a fence in a text": f'    s = """\n    ```\n    """\n{BODY}',
    "trimmed continuation": "y = half(x)\n    return math.ceil(y)",
    "body alone": fenced("if x:\n    return math.ceil(x / 2)\nreturn 0\n"),
    "indented body": "Here:\n" + fenced(BODY),
    "bare function": RIGHT,
    "function among prose": f"Sure! It goes so:\n\n{RIGHT}\nIt rounds up.",
    "constant before a bare function": "TWO = 2\ndef f(x):\n    return math.ceil(x / TWO)",
    "indented function": "    def f(x):\n        return (x + 1) // 2\n",
    "space before the prose": " Here it is:\n" + fenced(RIGHT),
    "example in a later block": fenced(RIGHT) + "Use it so:\n" + fenced("assert f(3) == 7\n"),
    "example in the same block": fenced(
        f"{RIGHT}\nx = int(input())\ny = f(x)\nprint(y)\nassert f(1) == 9\n"
    ),
    "example in a function": fenced(f"{RIGHT}\ndef main():\n    assert f(1) == 9\nmain()\n"),
    "unittest": fenced(f"import unittest\n{RIGHT}\nunittest.main()\n"),
    "example named as a builtin": fenced("def f(x):\n    return sum([x, -2])\nsum = f(1)\n")
    + fenced("sum = 1\n"),
    "input before the function": fenced(f"x = input()\n{RIGHT}"),
    "tests after it": fenced(
        f"{RIGHT}import absent\n@absent.mark\ndef test_f():\n    assert f(1)\n"
    ),
    "import in what runs on": f"{BODY}\nimport absent\n",
    "mended helper": fenced("def h(x):\n    return 0\ndef f(x):\n    return h(x)\n")
    + fenced("def h(x):\n    return 3\n"),
    "correction without fences": f"{WRONG}\nNo, it should be so:\n\n{RIGHT}",
    "helper among prose": "def h(x):\n    return 3\n\nAnd then:\n\ndef f(x):\n    return h(x)",
    "another language's name": fenced(RIGHT, "plaintext"),
    "HTML": f"<pre><code>{RIGHT}</code></pre>",
    "quoted": "".join(f"> {line}\n" for line in fenced(RIGHT).splitlines()),
    "stub first": fenced(PROMPT) + fenced(RIGHT),
    "stub last": fenced(RIGHT) + fenced("def f(x):\n    pass\n"),
    "correction": fenced(WRONG) + "No, rather:\n" + fenced(RIGHT),
    "cut-off second try": fenced(RIGHT) + "```python\ndef f(x):\n    return (",
    "helper in another block": fenced("from math import ceil as up\nno()\n")
    + fenced("def f(x):\n    return up(x / 2)\n"),
    "table after the function": fenced("def f(x):\n    return T[x]\nT = {}\nT[5] = 3\n"),
    "wrapped": fenced(f"{WRONG}f = (lambda g: lambda x: g(x) + 3)(f)\n"),
    "lambda": fenced("f = lambda x: (x + 1) // 2\n"),
    "future import": fenced(f"from __future__ import annotations\n{RIGHT}"),
    "other languages": fenced("pip install x\n", "bash")
    + fenced(RIGHT, "Python3")
    + fenced(WRONG, "text"),
    "no language": fenced(RIGHT, ""),
    "tildes and CRLF": f"~~~py\n{RIGHT}~~~".replace("\n", "\r\n"),
    "in a list": "1. Write:\n" + "".join(f"    {line}\n" for line in fenced(RIGHT).splitlines()),
    "fences that share a line": f"So: ```python\n{RIGHT.rstrip()}```",
    "unclosed": f"```python\n{RIGHT}",
    "bad escape": fenced(f'{RIGHT}P = "\\d"\n'),
}


@pytest.mark.parametrize("case", REPLIES)
def test_the_program_is_found(case):
    namespace = {"__name__": "solution"}
    for source in read_code(REPLIES[case], PROMPT, {"f"}).answer:
        exec(source, namespace)
    assert namespace["f"](5) == 3


@pytest.mark.parametrize(
    "reply",
    ["", "Sorry", " I cannot return that.", fenced("print(f(5))\n"), "#" * (MAX_CHARACTERS + 1)],
    ids=range(5),
)
def test_a_reply_without_the_function_is_unread(reply):
    assert read_code(reply, PROMPT, {"f"}).answer is None


@pytest.mark.parametrize(
    "reply",
    [
        fenced(RIGHT) + fenced("def f(x)\n    return 3\n"),
        "def f(x)\n    return 3",
        "    return (3\n",
    ],
)
def test_code_that_does_not_compile_is_left_to_fail(reply):
    with pytest.raises(SyntaxError):
        compile(read_code(reply, PROMPT, {"f"}).answer[-1], "reply", "exec")


def test_any_mixture_of_pieces_is_read_or_unread():
    rng = random.Random(0)
    pieces = [line for reply in REPLIES.values() for line in reply.splitlines(True)]
    pieces += ["\0", "\x0c", "\ud800", "(" * 300, "@", "\\\n", "-" * 5000 + "1\n"]
    for _ in range(1500):
        reply = "".join(rng.choices(pieces, k=rng.randrange(12)))
        reading = read_code(reply, rng.choice([PROMPT, "", "Write f.", "def f(x):"]), {"f"})
        assert bool(reading.answer) != bool(reading.problem)
