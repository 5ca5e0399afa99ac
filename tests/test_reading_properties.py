"""Seeded properties of the readers."""

import random
import sys
from fractions import Fraction

import pytest

from evals.checks.reading.choice import ChoiceReader
from evals.checks.reading.expression import ExpressionReader
from evals.checks.reading.markdown import unwrapped_json
from evals.checks.reading.number import NumberReader
from evals.checks.reading.verdict import VerdictReader
from evals.checks.reading.whole import contains_whole, starts_whole
from tests.test_reading import CHOICES, METALS, NUMBERS
from tests.test_reading_verdicts import KINDS

NOISE = [
    *"0123456789  .,/-+%$eE{}[]()<>:=#`~|\\*_'\"\n\n\tAaB",
    "\u2212",
    "٣",
    "²",
    "\ud83d",
    "は",
    "万",
]
NOISE += ["\\frac{", "\\boxed{", "\\text{", "<answer>", "</answer>", "Answer:", "the answer is "]
NOISE += [
    "Verdict: ",
    "[[",
    "]]",
    '{"score":',
    " is better",
    "Wait, ",
    "\nQ: ",
    " or ",
    "#### ",
    "tin",
]


def number_in(reply, **options):
    number = NumberReader(reply, **options).read().answer
    return number and number.value


READERS = {
    "choice": lambda reply, **options: ChoiceReader(reply, METALS, **options).read().answer,
    "number": number_in,
    "expression": lambda reply, **options: ExpressionReader(reply, **options).read().answer,
    "verdict": lambda reply, **options: VerdictReader(reply, ["A", "B"], **options).read(),
    "score": lambda reply, **options: VerdictReader(reply, ["1", "2", "10"], **options).read(),
}


def noise(rng, most=14):
    return "".join(rng.choices(NOISE, k=rng.randint(0, most)))


@pytest.mark.parametrize("name", READERS)
def test_any_text_gives_an_answer_or_none(name):
    rng, read = random.Random(name), 0
    labels = {"choice": "ABCDEFGHI", "verdict": "AB", "score": ("1", "2", "10")}.get(name)
    for text in [noise(rng) for _ in range(2000)] + ["9" * 10_000, "1e999 " * 9, "1/0"]:
        found = READERS[name](text, was_cut=rng.random() < 0.2)
        assert found is None or labels is None or found in labels, text
        assert len(unwrapped_json(text)) <= len(text)
        read += found is not None
    assert read > 10


def steps(work):
    """How many calls it makes, of Python's functions and of built-in ones."""
    events = []
    sys.setprofile(lambda *_: events.append(None))
    try:
        work()
    finally:
        sys.setprofile(None)
    return len(events)


@pytest.mark.parametrize("name", READERS)
def test_the_work_grows_no_faster_than_the_reply(name):
    """benchmarks/reading.py has the same for seconds, which include what a pattern takes."""
    rng = random.Random(name)
    for unit in [noise(rng, 6) for _ in range(12)] + ["The answer is ", "A or ", "Wait, 1 ", "A\n"]:
        size = 600 // max(len(unit), 1)
        short, long = (steps(lambda t=unit * n: READERS[name](t)) for n in (size, 3 * size))
        assert long < 5 * short, unit


def dressed(rng, reply):
    """With Markdown or white space that means nothing."""
    lines = reply.strip().split("\n")
    emphasis = rng.choice(["**", "*", "__", "***"])
    may_wrap = not any(mark in reply for mark in "*_`#>") and not reply.startswith(("-", "1."))
    return rng.choice(
        [
            f"\n \t{reply}  \n\n",
            reply.replace("\n", " \r\n"),
            reply.replace(" ", rng.choice(["  ", "\u00a0", "\t"])),
            reply if "`" in reply else f"```text\n{reply}\n```",
            "\n".join(f"> {line}" for line in lines) if may_wrap else reply,
            "\n".join(line and f"{emphasis}{line}{emphasis}" for line in lines)
            if may_wrap
            else reply,
        ]
    )


@pytest.mark.slow
def test_markdown_and_white_space_change_nothing():
    rng = random.Random(6)
    cases = [(READERS["choice"], reply) for kind in CHOICES.values() for reply in kind]
    cases += [(number_in, reply) for kind in NUMBERS.values() for reply in kind]
    for choices, reply, _ in (case for kind in KINDS.values() for case in kind):
        cases.append((lambda text, c=choices: VerdictReader(text, list(c)).read(), reply))
    changed = [
        text
        for read, reply in cases
        for text in {dressed(rng, reply) for _ in range(10)}
        if read(text) != read(reply)
    ]
    assert changed == []


def test_a_number_is_read_however_it_is_written():
    rng = random.Random(0)
    frames = "{}", "So it is {}.", "First 7, then: **{}**", "x = {}, I think", "\\boxed{{{}}} in 2"
    for _ in range(1000):
        hundredths = rng.randint(-(10**9), 10**9) // 10 ** rng.randint(0, 8)
        value = Fraction(hundredths, 100)
        grouped = f"{float(value):,.2f}"
        forms = f"{float(value):.2f}", grouped, grouped.replace(",", " "), str(value)
        text = rng.choice(frames).format(rng.choice([*forms, f"{hundredths}e-2"]))
        assert number_in(text) == value, text


def test_a_final_mark_is_read_whatever_came_before():
    rng = random.Random(2)
    for _ in range(500):
        # A question would end the reply, and an object or a tag would hold the mark.
        before = noise(rng).replace("Q: ", "").replace("{", "").replace("<answer>", "")
        number, letter = rng.randint(-999, 999), rng.choice("AB")
        assert number_in(f"{before}\n\nThe answer is {number}.") == number, before
        assert READERS["choice"](f"{before}\n\nAnswer: {letter}") == letter, before
        assert READERS["verdict"](f"{before}\n\nFinal verdict: {letter}") == letter, before


def test_strict_takes_no_other_number():
    rng = random.Random(4)
    for _ in range(3000):
        ideal, said = (rng.choice(["", "-"]) + str(rng.randint(0, 30)) for _ in "ab")
        said += rng.choice(["", "", ".5", ",000", "/3", "\u00a0000", "万"])
        assert starts_whole(f" {said}. Done", ideal) == (said == ideal)
        assert contains_whole(f"It is {said}, surely", ideal) == (said == ideal)
        assert contains_whole(f"答案是{said}。", ideal) == (said == ideal)
