"""Seeded properties of the parsers of verdicts, numbers and logs."""

import json
import random
from fractions import Fraction

import pytest

from evals.analysis.compare import Criteria, compare
from evals.analysis.results import Results
from evals.analysis.transcripts import transcripts
from evals.analysis.wording import as_data
from evals.checks.reading.choice import contains_whole, starts_whole
from evals.checks.reading.number import last_number
from evals.checks.reading.verdict import read_verdict
from evals.core.errors import InputError
from evals.core.sample_key import SampleKey
from tests.support.workspace import read_jsonl

NOISE = [*"0123456789 .,/-+%$eE{}\\*_'\"\n\tAaB", "\\frac{", "\u2212", "٣", "²", "\ud83d", "は"]


def noise(rng, most=12):
    return "".join(rng.choices(NOISE, k=rng.randint(0, most)))


def test_a_number_is_read_however_it_is_written():
    rng = random.Random(0)
    frames = "{}", "So it is {}.", "First 7, then: **{}**", "x = {}, I think", "\\boxed{{{}}}"
    for _ in range(2000):
        hundredths = rng.randint(-(10**9), 10**9) // 10 ** rng.randint(0, 8)
        value = Fraction(hundredths, 100)
        forms = f"{float(value):.2f}", f"{float(value):,.2f}", str(value), f"{hundredths}e-2"
        text = rng.choice(frames).format(rng.choice(forms))
        assert last_number(text).value == value, text


def test_any_text_gives_a_number_or_none():
    rng = random.Random(1)
    for text in [noise(rng) for _ in range(5000)] + ["9" * 10_000, "1/0", "1," * 10_000]:
        found = last_number(text)
        assert found is None or any(map(str.isdigit, found.text)), text
        # Whatever came before it, a number that ends the text is the one that is read.
        number = rng.randint(-999, 999)
        assert last_number(f"{text} so it is {number}.").value == number, text
        without_digits = "".join(character for character in text if not character.isdigit())
        assert last_number(without_digits) is None, text


def test_a_verdict_is_found_through_any_decoration():
    rng = random.Random(2)
    sets = list("ABCDE"), [str(n) for n in range(1, 11)], ["Yes", "No", "Not sure"]
    frames = "{}", "**{}**", "Answer: {}", "({}).", '### Verdict - "{}"', "  `{}`!"
    for _ in range(2000):
        choices = rng.choice(sets)
        choice = rng.choice(choices)
        line = rng.choice(frames).format(choice)
        for eval_type, reply in (
            ("cot_classify", f"{noise(rng)}\n{line}\n"),
            ("classify_cot", f"\n{line}\n{noise(rng)}"),
        ):
            assert read_verdict(reply, choices, eval_type, "starts_or_endswith") == choice, reply


def test_any_text_gives_a_choice_that_it_holds_or_none():
    rng, choices = random.Random(3), ["A", "B", "1", "10"]
    for _ in range(3000):
        reply, match_fn = noise(rng), rng.choice(["exact", "include", "starts_or_endswith"])
        found = read_verdict(reply, choices, "classify", match_fn)
        assert found is None or found in reply
        # A choice counts only as a whole word, and only where `match_fn` allows it.
        words = rng.choices([*choices, "AB", "Ba", "110", "1.5", "A/B", "so"], k=rng.randint(1, 4))
        allowed = {
            "exact": words[:1] * (len(words) == 1),
            "include": words,
            "starts_or_endswith": [words[0], words[-1]],
        }[match_fn]
        wanted = next((word for word in allowed if word in choices), None)
        assert read_verdict(" ".join(words), choices, "classify", match_fn) == wanted, words


def test_strict_takes_no_other_number():
    rng = random.Random(4)
    for _ in range(3000):
        ideal, said = (rng.choice(["", "-"]) + str(rng.randint(0, 30)) for _ in "ab")
        said += rng.choice(["", "", ".5", ",000", "/3"])
        assert starts_whole(f" {said}. Done", ideal) == (said == ideal)
        assert contains_whole(f"It is {said}, surely", ideal) == (said == ideal)


def damaged(rng, value):
    """With one value somewhere inside it missing, or of another type."""
    if not isinstance(value, dict) or not value or rng.random() < 0.25:
        return rng.choice([None, "x", -1, 1.5, True, [], [[]], {}, {"x": "y"}])
    key = rng.choice(list(value))
    rest = {name: item for name, item in value.items() if name != key}
    return rest if rng.random() < 0.2 else rest | {key: damaged(rng, value[key])}


@pytest.mark.parametrize("is_ours", [True, False])
def test_a_damaged_log_is_read_or_refused(evals, is_ours):
    lines = read_jsonl(evals(evals.samples(2) + " concurrency=1").run.folder / "events.jsonl")
    if not is_ours:
        del lines[0]["spec"]["format"], lines[-1]["ending"]
        lines[0]["spec"]["run_config"] = {"seed": 1}
        lines = [line for line in lines if line.get("type") != "sample_outcome"]
    rng, opened = random.Random(5), 0
    whole = Results(evals.write("whole.jsonl", lines))
    for _ in range(400):
        place = rng.randrange(len(lines))
        changed = [damaged(rng, line) if n == place else line for n, line in enumerate(lines)]
        try:
            run = Results(evals.write("log.jsonl", changed))
            json.dumps([run.report, as_data(compare(whole, run, Criteria()))], allow_nan=False)
            for sample in transcripts(run, {SampleKey("match.dev.0"), SampleKey("match.dev.1")}):
                assert isinstance(sample.reply, str)
            opened += 1
        except InputError as error:
            assert "log.jsonl" in str(error) or whole.run_id in str(error)
    assert 100 < opened < 400


def test_an_empty_object_in_place_of_a_hash_is_damage(evals):
    lines = read_jsonl(evals(evals.samples(1)).run.folder / "events.jsonl")
    whole = Results(evals.write("whole.jsonl", lines))
    lines[-2]["data"]["sample_hash"] = {}
    with pytest.raises(InputError, match="is damaged"):
        compare(whole, Results(evals.write("log.jsonl", lines)), Criteria())
