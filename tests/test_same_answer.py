"""What counts as the same answer: as text, as a number, as mathematics, and under a schema."""

import random
import unicodedata

import pytest

from evals.checks.contains import ContainsAll, ContainsAny, ContainsNone
from evals.checks.equals import Equals
from evals.checks.fuzzy_match import Fuzzy
from evals.checks.includes import Contains
from evals.checks.json_validator import ValidJson
from evals.checks.match import StartsWith
from evals.checks.math import SameMath
from evals.checks.numeric import NearNumber
from evals.checks.reading.choice import ChoiceReader
from evals.checks.reading.expression import ExpressionReader
from evals.checks.reading.normal import normal
from evals.checks.reading.verdict import VerdictReader
from evals.core import Reply

pytestmark = pytest.mark.in_process


def passes(check, reply, ideal="", question="q"):
    return bool(check({"input": question, "ideal": ideal}, Reply([reply])).value)


@pytest.mark.parametrize(
    ("part", "reply", "is_in"),
    [
        *[("5 days", r, False) for r in ("15 days", "2.5 days", "1,005 days", "0.05 days")],
        *[("5 days", r, True) for r in ("in 5 days.", "3-5 days", "5\ndays", "5\u00a0days")],
        *[("$12", r, False) for r in ("$120", "$12.50", "$12,000")],
        *[("$12", r, True) for r in ("It is $12.", "$12.00", "$12, or less", "$120 or $12")],
        ("8:30", "at 08:30", True),
        ("12", "on 3/12/2024", True),
        ("2", "1/2", False),
        *[("2", r, True) for r in ("[1,2,3]", "v1.2.3")],
        *[("$12", r, False) for r in ("$12k", "$12 million", "$12,34,567")],
        ("\u200b", "clean", False),
        ("refund", "refunds", True),
        ("top secret", "top\n  secret", True),
        ("a\nb", "a b", False),
    ],
)
def test_a_number_is_not_found_inside_a_longer_one(part, reply, is_in):
    assert passes(ContainsAll(value=part), reply) == passes(ContainsAny(value=part), reply) == is_in
    assert passes(ContainsNone(value=part), reply) != is_in


@pytest.mark.parametrize(
    ("part", "reply"),
    [
        ("4111", "41112222"),
        ("sk-1", "sk-123"),
        ("10.0.0", "10.0.0.15"),
        ("a b", "a **b**"),
        ("a b", "> a\n> b"),
    ],
)
def test_a_prohibition_also_finds_a_piece_of_a_long_number_and_looks_through_emphasis(part, reply):
    assert not passes(ContainsNone(value=part), reply)


@pytest.mark.parametrize(
    ("ideal", "reply"),
    [("café", "CAFE\u0301"), ("e-mail", "E\u2011mail"), ("it's", "It\u02bcs"), ("izmir", "İZMİR")],
)
def test_every_check_on_text_has_the_same_normal_form(ideal, reply):
    checks = [kind(ignore_case=True, strict=True) for kind in (StartsWith, Contains)]
    checks += (
        Equals(ignore_case=True),
        Fuzzy(strict=True),
        ContainsAll(value=ideal, ignore_case=True),
    )
    assert all(passes(check, reply, ideal) for check in checks)
    assert not passes(ContainsNone(value=ideal, ignore_case=True), reply)


def test_the_normal_form_is_stable_and_ignores_composition():
    rng = random.Random(1)
    for _ in range(500):
        text = "".join(rng.choices("aéÅñİIißǰ한 ﬁ²’\u2011\u00a0", k=8))
        for ignore_case in False, True:
            once = normal(text, ignore_case=ignore_case)
            assert once == normal(once, ignore_case=ignore_case)
            assert once == normal(unicodedata.normalize("NFD", text), ignore_case=ignore_case)


def test_a_scale_counts_unless_the_question_is_in_it():
    assert not any(
        passes(NearNumber(), reply, "5")
        for reply in ("5k", "5 million", "$5bn", "5 млн", "5 millones", "5 lakh", "5 dozen", "5B")
    )
    assert passes(NearNumber(), "5k", "5000")
    assert passes(NearNumber(), "5 million", "5", "How many millions live there?")


@pytest.mark.parametrize(
    ("name", "good"),
    [("date", "2024-03-01"), ("date-time", "2024-03-01T08:00:00Z"), ("uri", "https://a.example")],
)
def test_a_schemas_format_is_checked(name, good):
    check = ValidJson(schema={"type": "string", "format": name})
    assert passes(check, f'"{good}"') and not passes(check, '"next Tuesday"')


EQUAL = [
    ("4.5e33", r"4.5 \times 10^{33}"),
    ("1e-5", "0.00001"),
    ("1.6e-19", "1.6 × 10⁻¹⁹"),
    (r"\frac{1}{2}c", r"\frac{c}{2}"),
    (r"\frac{1}{3}", "0.333333"),
    ("5", r"5 \text{ cm}"),
    ("5", "5 m"),
    ("12", "12 apples"),
    ("2m", "2 m"),
    (r"60\text{ mph}", r"60\text{ miles per hour}"),
    (r"12\text{ years}", r"12\text{ years old}"),
    (r"25^\circ C", r"25\text{ degrees Celsius}"),
    (r"\$5", r"5\text{ USD}"),
    (r"3\text{ p.m.}", r"3\text{ PM}"),
    (r"5\text{ m}", r"5\text{ metros}"),
    (r"5\text{ cm}", "5 centimetres"),
    (r"5\text{ cm}", r"50\,\mathrm{mm}"),
    (r"864 \mbox{ inches}^2", r"864 \text{ square inches}"),
    ("5000000", r"5 \text{ million}"),
    ("2e-1", "2e - 1"),
    ("E_{1},E_{2}", "E_1, E_2"),
    (r"\frac{e^{t}-e^{-t}}{2}", r"\sinh(t)"),
    ("50\\%", "0.5"),
    ("0", r"\sin(\pi)"),
]
DIFFERENT = [
    ("1.6e-19", "9.1e-31"),
    ("1.6e-19", "0"),
    (r"1.6 \times 10^{-19} x", r"9.1 \times 10^{-31} x"),
    (r"(10^{-20}, 1)", r"(10^{-30}, 1)"),
    (r"\frac{1}{2^{99}}", r"\frac{1}{2^{98}}"),
    ("4.5e33", "4.6e33"),
    ("5 million", "5 billion"),
    ("5", r"5 \text{ million}"),
    ("5 cm", "5 km"),
    (r"5\text{ km north}", r"5\text{ km south}"),
    (r"5\text{ mW}", r"5\text{ MW}"),
    (r"\$5", r"5\text{ cents}"),
    (r"30^\circ", r"30\text{ rad}"),
    (r"3\text{ p.m.}", r"3\text{ a.m.}"),
    (r"5 \text{ cm}", r"5 \text{ cm}^2"),
    (r"5 \text{ apples}", r"5 \text{ pears}"),
    *[pair for a in ("2t", "2 t", "2ab", "2c", "2m") for pair in ((a, "2"), ("2", a))],
    (r"\sqrt{x^2}", "x"),
    (r"\lfloor x \rfloor + 1", r"\lceil x \rceil"),
]


@pytest.mark.slow
def test_equal_and_different_mathematics():
    check = SameMath()
    found = [pair for pair in EQUAL + DIFFERENT if passes(check, f"\\boxed{{{pair[1]}}}", pair[0])]
    assert found == EQUAL


@pytest.mark.parametrize(
    ("choices", "reply", "verdict"),
    [
        (("A>B", "B>A"), r"My own answer is $\boxed{3}$. So [[B>A]]", "B>A"),
        (("3", "9"), "I get $\\boxed{3}$, as the reply does.\n\nScore: 9", "9"),
        (("3", "9"), "Score: 9\n\nThe right result is\n$$\\boxed{3}$$", "9"),
        (("3", "9"), "The answer is \\boxed{3}.\n\nScore: \\boxed{9}", "9"),
        (("3", "9"), "It is well argued.\n\n$\\boxed{9}$", "9"),
    ],
)
def test_a_judges_own_box_is_no_verdict(choices, reply, verdict):
    assert VerdictReader(reply, choices).read() == verdict


@pytest.mark.slow
def test_a_unit_counts_wherever_the_answer_stands():
    check = SameMath()
    for form in "5 {}", "Answer: 5 {}", "The length is 5 {}.", "So it is $\\boxed{{5}}$ {} long.":
        found = [passes(check, form.format(u), "5 cm") for u in ("cm", "km", "million")]
        assert found == [True, False, False], form
    assert passes(check, r"It is $\boxed{5}$ million.", "5000000")
    assert passes(check, r"It is $\boxed{5}$ altogether.", "5 apples")


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        ("Try 8.\nCheck: 8 + 2 = 10, too small.\nTry 10.\nCheck: 10 + 2 = 12 ✓\nSo x = 10.", "10"),
        ("I get 40.\nLet me double-check: 6 × 7 = 42. So she has 42.", "42"),
        ("Savings: $500.\nChecking: $200.\nTotal: $700", "700"),
        ("The total is **42** apples.\n\nBreakdown:\n- Red: 30\n- Green: 12", "42"),
        ("So x = 5. Quick check: 10 + 3 = 13.", "5"),
        ("So x = 5. Substituting back gives 2(5) + 3 = 13, as required.", "5"),
        ("Ответ: 21\nПроверка: 21 + 4 = 25", "21"),
        ("**Problem:** 6 rows, 7 seats each.\n**Question:** total seats?\n\n\\boxed{42}", "42"),
    ],
)
def test_a_check_of_the_work_is_no_answer_and_hides_none(reply, answer):
    assert passes(NearNumber(), reply, answer)


@pytest.mark.parametrize("reply", ["Correta: C\nErrada: B", "C) Lima\n\nCommon mistake: Rome"])
def test_a_later_label_does_not_overrule_a_choice(reply):
    assert ChoiceReader(reply, ["Oslo", "Rome", "Lima"]).read().answer != "B"


def test_a_small_number_is_not_whole_in_a_time_or_a_range():
    assert not any(passes(Contains(), reply, "4") for reply in ("4:30", "4-5", "3-4"))
    assert passes(Contains(), "1939-1945", "1939")


def test_an_address_is_more_than_an_at_sign():
    check = ValidJson(schema={"format": "email"})
    assert passes(check, '"a@b.example"') and not passes(check, '"bob at x @ y"')


def test_a_remark_under_a_label_is_not_the_stated_formula():
    assert ExpressionReader("The derivative is $x^2$.\n\nDomain: $x>0$").read().answer != "x>0"
