"""Each kind of reply, and what the readers make of it. None is "no answer"."""

from fractions import Fraction

import pytest

from evals.checks.reading.choice import ChoiceReader
from evals.checks.reading.expression import ExpressionReader
from evals.checks.reading.number import NumberReader
from evals.checks.reading.numerals import only_number

METALS = ["iron", "cast iron", "tin", "a copper alloy", "zinc", "lead", "gold", "silver", "steel"]

CHOICES = {
    "a label in another language": {
        "A lata (A) enferruja, e (B) racha. Resposta: C.": "C",
        "Le fer (A) rouille.\n\n**Réponse finale :** (C)": "C",
        "Eisen (A) rostet. Die richtige Antwort ist: C) tin": "C",
        "लोहे में जंग लगती है।\nउत्तर: C": "C",
        "O ferro (A) enferruja.\nResposta: letra C": "C",
        "Respuesta: C\n\nEl hierro (A) se oxida, y (B) se rompe.": "C",
        "Resposta: C ou E": None,
        "I pick C. Next in line: E": "C",
        "Iron (A) rusts, and (B) cracks. Ruled out: E": None,
    },
    "a letter alone": {
        **dict.fromkeys(["C", "c", " C.\n", "(C)", "[c]", "C)", "'C'", "Option C", "Ｃ"], "C"),
        **dict.fromkeys(["**C**", "`C`", "```\nC\n```", "### C", "$C$", "- C", "> _C_"], "C"),
        "I": "I",
        "A": "A",
        "Z": None,
        "": None,
    },
    "a letter, and then more": {
        "C) tin": "C",
        "C tin": "C",
        "C - tin": "C",
        "A iron": "A",
        "C. It melts first, unlike (A).": "C",
        "C, because it melts first": "C",
        "A because it rusts": "A",
        "C\n\nA. iron rusts\nB. so does this": "C",
        "C, not A": "C",
        "**C. tin**\nWhy the others fail:\nA. It rusts.\nB. It cracks.": "C",
        "A. iron\nIt rusts.\nC. tin\nIt shines.": None,
        "C. iron": None,
        "C) is wrong, so it is E.": "E",
    },
    "reasons, and then a letter": {
        "Iron rusts, and zinc is dull.\n\nC": "C",
        "Iron rusts.\n\n**C) tin**": "C",
        "(A) rusts and (B) cracks. Therefore, (C) fits.": "C",
        "Iron rusts, so I choose C.": "C",
        "A. iron is wrong\nB. cast iron is wrong\nC. tin is correct": "C",
        "Many choose A, but the right one is C.": "C",
        "Option A is wrong. Option C is correct.": "C",
        "C is the right answer.": "C",
        "A. iron - incorrect\nC. tin - correct": "C",
        "The metal is:\n\n**C. tin**\n\nAsk me anything else!": "C",
        "Iron rusts. The likeliest metal is C. Tin.": "C",
        "Iron can be ruled in or out. I do not know.": None,
        "It melts at 232 degrees, which corresponds to option (C).": "C",
    },
    "an option's text": {
        "tin": "C",
        "Tin.": "C",
        "cast iron": "B",
        "A copper alloy": "D",
        "The pan is made of cast iron.": "B",
        "The answer is a copper alloy.": "D",
        "Answer: A copper alloy": "D",
        "\\boxed{\\text{zinc}}": "E",
        "It is tin, not zinc.": "C",
        "tinsel": None,
    },
    "a mark": {
        "A is tempting. The answer is C.": "C",
        "The correct answer is: **(C) tin**": "C",
        "**Answer:** C\n\nA would rust.": "C",
        "ANSWER: c": "C",
        "## Final answer\n\nC\n\nOption (A) rusts.": "C",
        "The best option is C, since (A) rusts.": "C",
        "The answer is A given that it rusts.": "A",
        "The answer is I.": "I",
        "So $\\boxed{\\textbf{(C)}}$, unlike (A).": "C",
        "(A) rusts.\n#### C": "C",
        "<answer>C</answer> (A) rusts.": "C",
        '{"reason": "A rusts", "answer": "C"}': "C",
        "答案是C。": "C",
        "The answer is (C). The answer is easy to check.": "C",
        "The answer is (C).\nThe final answer is $\\boxed{232}$": "C",
        "The answer is C, and A is wrong.": "C",
        "If the answer is A, it rusts.": None,
        "The answer is not A.": None,
        "The answer is C. If you meant pans, the answer is B.": "C",
        "The answer is C. Many people think the answer is A.": "C",
        "Answer: C\nSecond-best answer: E": "C",
        '```json\n{"choice": "C", "why": "The answer is A only for pans."}\n```': "C",
    },
    "a correction": {
        "Answer: A\n\nNo, that rusts.\n\nAnswer: C": "C",
        "The answer is A. Wait, no, it's C.": "C",
        "A. Sorry, I meant C.": "C",
        "The answer is A. Wait, that's wrong.": None,
        "The answer is C. Actually, a lot of people think it is A.": "C",
        "The answer is C. Some say A, but that is wrong.": "C",
    },
    "a question of its own": {
        "C\n\nQ: Which is heavy?\nAnswer: F": "C",
        "Answer: C\n\n**Question 2:** Which is heavy?\nAnswer: F": "C",
        "C\nQuestion: Which metal coats a pan?\nAnswer: B": "C",
        "C\n\nWhich element is the heaviest of all?\nA. tin\nAnswer: F": "C",
        "Answer: A\nBut is that really right?\nAnswer: C": "C",
        "I do not know.\nQuestion: Which is heavy?\nThe answer is F.": None,
        "Question: Which metal coats a can?\nAnswer: C": "C",
        "Let me think.\n**Question:** Which metal coats a can?\n**Answer:** C": "C",
    },
    "several options": dict.fromkeys(
        [
            *("A or C", "A/C", "A, C", "(A) and (C)", "A\nC", "tin or zinc", "Either A or C."),
            *("The answer is A or C.", "Answer: (A), (C)", "\\boxed{A} or \\boxed{C}"),
            *(
                "A) iron\nB) cast iron\nC) tin",
                "It is A or maybe C.",
                "A is correct. C is correct.",
            ),
        ]
    ),
    "words that look like letters": dict.fromkeys(
        [
            *("A metal would do.", "I cannot tell.", "I'm not sure.", "Answer: A soft one"),
            *("e.g. a metal", "B12 helps", "C++ has none", "It melts at 232 °C.", "It is not tin."),
            *("Vitamin C helps.", "D-day came", "Is it C?"),
        ]
    ),
}

NUMBERS = {
    "a remark after the result": {
        "It takes 3 hours. That is enough for 2 podcasts.": None,
        "The drive takes 3 hours. For comparison, a train takes 2.": None,
        "It takes 3 hours. You can stop after 90 minutes.": None,
        "The drive takes 3 hours. The road is 180 miles long.": None,
        "The speed is 60 mph. That means it takes 3 hours.": 3,
        "The speed is 60 mph. The drive takes 3 hours.": 3,
        "The speed is 120 / 2 = 60 mph. You arrive in 3 hours.": 3,
        "The road is 180 miles long. It takes 3 hours.": 3,
    },
    "a check of the work": {
        "It takes 3 hours.\n\nI can verify this is correct:\n- 60 is the speed\n- 180 in all": 3,
        "So it takes 3 hours.\n\nTo check our work:\n\n$3 \\times 60 = 180$\n\nThat matches.": 3,
        "Time = 3.\n\nTo verify, try 2 hours:\n2 × 60 = 120.\nSo 120 is too little.": 3,
        "The speed is 60.\n\nLet's check: 60 × 1 = 60.\n\nThe drive takes 3 hours.": 3,
        "## Answer\n\nThe legs take 1 and 2 hours.\n\nTherefore it takes 1 + 2 = 3.": 3,
    },
    "the question in other words": {
        "Sure, let's go.\n\n**Problem:**\nFind the time for a trip of 180 miles.\n\n\\boxed{3}": 3,
        "Sure, let's go.\n\nProblem: How long for 240 miles?\n\n\\boxed{4}": None,
    },
    "a spelling": {
        **dict.fromkeys(["-7", "\u22127", "\u20137", "\u20117", "-$7", "$-7", "negative 7"], -7),
        **dict.fromkeys(["12,500", "12 500", "12\u202f500", "12'500", "12{,}500", "12.5k"], 12500),
        **dict.fromkeys(["12\\,500", "1.25e4", "1.25 × 10⁴", "1.25\\times10^{4}", "1.25万"], 12500),
        **dict.fromkeys(
            ["3/4", "3 / 4", "¾", ".75", "\\frac34", "\\dfrac{3}{4}", "0.75 kg"], "3/4"
        ),
        **dict.fromkeys(["2½", "2 1/2", "2\\frac{1}{2}", "2.5 m/s^2", "2.5 cm²", "2.5°"], "5/2"),
        **dict.fromkeys(["2 Million", "$2M", "20,00,000", "2 000 000", "200万"], 2_000_000),
        **dict.fromkeys(["Forty-two.", "４２", "42.0", "42^\\circ", "$42/hour", "- 42"], 42),
        "-\\frac{1}{2}": "-1/2",
        "3万5千": 35000,
    },
    "a part of something else": dict.fromkeys(
        [
            *("3\\sqrt{5}", "3√5", "sqrt(5)", "2\\pi", "2π", "2^10", "21 / 7", "6 * 7", "10-7"),
            *("3,5 kg", "1.2.3", "9:30", "x > 4", "2x", "\\frac{\\pi}{2}", "3 + 4i", "1/0", "H2O"),
            *("GPT-4", "One of them.", "none", "", "The answer is 3\\sqrt{5}. It took 2 steps."),
        ]
    ),
    "the last number": {
        "6 rows of 7 make 42.": 42,
        "6 * 7 = <<6*7=42>>42 seats": 42,
        "It is 42 (6 rows of 7).": 42,
        "It is 42, not 41.": 42,
        "There are 42.\n\nCheck: 42 / 6 = 7": 42,
        "There are 42. Shall I do 2 more?": 42,
        "It takes 3 hours to drive 180 miles.": 3,
        "That is 9 / 3 = 3 hours more than the 180 miles took.": 3,
        "Since 2 stops are made, it ends in 180 miles.": 180,
        "The 180 miles are done in 3 hours.": 3,
        "It takes **3 hours** over 2 days.": 3,
        "**Step 1:** add them to get 42.": 42,
        "It rose from 3 to 4.": 4,
        "It is **42**.\n\nHere's why:\n- 6 rows\n- 7 in each": 42,
        "It is 42.\nLet me verify: 42 / 6 = 7\nLet me know if you want 1 more.": 42,
        "It is 3.14, rounded to 2 decimal places.": "3.14",
        "Ann is 42 and Bo is 6.": None,
        "It is 42 km, which is about 26 miles.": None,
        "She has 6 rows, so she has 42 seats.": 42,
        "It was 7 degrees below zero.": -7,
        "Which of the 6 rows?": None,
        "She earns 42 by selling 6 eggs.": None,
        "I cannot tell without the 180 miles' route.": None,
        "It is 1/2, or 0.5.": "1/2",
    },
    "a number, and then reasons": {
        "42\n\nThere are 6 rows of 7.": 42,
        "42. That is 6 rows of 7.": 42,
        "1. There are 6 rows.\n2. So there are 42.": 42,
        "6\n7\n42": 42,
    },
    "a mark": {
        "\\boxed{42} seats in 6 rows": 42,
        "\\boxed{x = 42}, as 6 * 7 shows": 42,
        "\\boxed{\\$42 \\text{ a day}} for 6 days": 42,
        "The answer is 42 because there are 6 rows of 7.": 42,
        "The answer is 42 seats in 6 rows.": 42,
        "The answer is 6 * 7 = 42 seats in 2 halls.": 42,
        "The answer is approximately $42. It took 2 steps.": 42,
        "The answer is five. It took 2 steps.": 5,
        "6 * 7 = 42\n#### 42\nDone in 2 steps.": 42,
        "#### 1. Count the rows\nThere are 42.": 42,
        "6 * 7 = 42\n\n**Answer:** There are 42 seats.\n\nThat took 2 steps.": 42,
        "Answer: There are 6 rows.\nSo there are 42 seats.": 42,
        "Answer: 3 + 3 = 6 rows.\n\nSo there are 42 seats.": 42,
        "Answer:\n1. There are 6 rows.\n2. So there are 42.": 42,
        "\\boxed{42}. The answer is right, since 42 / 6 = 7.": 42,
        "Put it in \\boxed{}. It is 42.": 42,
        '{"answer": 42, "steps": 2}': 42,
        '{"final_answer": "42", "confidence": 0.9}': 42,
        "\\boxed{42 \\, \\text{m}^2}": 42,
        "The answer is 5! = 120.": 120,
        "If each row has 7, the answer is 42 for 6 rows.": 42,
        "答案是42，共6排。": 42,
        "\\boxed{6} and then \\boxed{3\\sqrt{5}}": None,
    },
    "a correction": {
        "Answer: 41\n\nI miscounted.\n\nAnswer: 42": 42,
        "The answer is 41. Wait, it's 42.": 42,
        "\\boxed{41}\nI made a mistake: there are 6 rows of 7, so 42.": 42,
        "The answer is 42. Wait, let me check: 42 / 6 = 7. Yes.": 42,
        "The answer is 42. Actually, 6 * 7 is easy.": 42,
        "The answer is 41. No, that's wrong.": None,
    },
    "a question of its own": {
        "There are 42.\n\nQ: What is 2 + 3?\nA: 5": 42,
        "#### 42\n\nQuestion: How long does it take to drive 180 miles?\n#### 5": 42,
        "The answer is 42. Question: What is 2 + 3? The answer is 5.": 42,
        "Given: 60 an hour.\n**Question:** How long to drive 180 miles?\nSo 3 hours.": 3,
    },
    "several numbers": dict.fromkeys(
        [
            *("41 or 42", "It is between 41 and 42.", "The answer is 41 or 42.", "Answer: 41, 42"),
            "The roots are x = 2 and x = 3.",
            *("\\boxed{41} or \\boxed{42}", "\\boxed{(3, 4)}", "The answer is 2 hours 30 minutes."),
        ]
    ),
}

EXPRESSIONS = {
    "Итак, $x = 7$ и $3x = 21$.\n\nОтвет: $21$.": "21",
    "Da $x = 7$, gilt $3x = 21$.\nErgebnis:\n\\[ \\frac{21}{2} \\]": "\\frac{21}{2}",
    "Итак, $x = 7$ и $3x = 21$.\nОтвет: 21 метр": "21",
    "So $x = 7$.\n\\[\n\\text{Answer: } 21\n\\]": "21",
    "\\boxed{\\frac{a}{b}} for $b > 0$": "\\frac{a}{b}",
    "First \\boxed{1}. In the end, \\boxed{\\{2, 3\\}}.": "\\{2, 3\\}",
    "$\\boxed{1}$ and $\\boxed{-2}$": "1, -2",
    "The answer is $x^2 + 1$, since $x > 0$.": "x^2 + 1",
    "Final answer:\n\\[\n2\\pi\n\\]": "2\\pi",
    "Answer: 3\\sqrt{2}": "3\\sqrt{2}",
    "The answer is 12 apples.": "12",
    "(x + 1)^2": "(x + 1)^2",
    "With $a = 2$, the area is $4\\pi$.": "4\\pi",
    "The least value of $f(x)$ is 5.": "5",
    "The largest value is $5$, at $x = 2$.": "5",
    "So $4\\sqrt{2}$ is the length of $AC$.": "4\\sqrt{2}",
    '{"answer": "\\\\frac{3}{4}"}': "\\frac{3}{4}",
    "It is $4\\pi$. A common slip gives $16\\pi$.": None,
    "The radius is $2$. Thus the area is $4\\pi$.": "4\\pi",
    "Answer: x = 2 or x = 3": "x = 2, x = 3",
    "So she has 1,200 left.": "1200",
    "\\boxed{\\text{even}}\n\nProblem: What is 1 + 1?\n\\boxed{2}": "\\text{even}",
    "Both $a$ as well as $b$ matter here.": None,
    "I cannot solve this.": None,
    "": None,
}


def flat(kinds):
    return [
        pytest.param(reply, wanted, id=f"{kind}: {reply!r}")
        for kind, cases in kinds.items()
        for reply, wanted in cases.items()
    ]


@pytest.mark.parametrize(("reply", "letter"), flat(CHOICES))
def test_a_choice(reply, letter):
    reading = ChoiceReader(reply, METALS, "Which metal coats a can?").read()
    assert (reading.answer, reading.problem is None) == (letter, letter is not None)


def test_a_letter_beats_an_option_that_is_a_letter_and_an_option_may_name_others():
    def read(reply, *options):
        return ChoiceReader(reply, options).read().answer

    assert [read(reply, "B", "O", "A") for reply in ("A", "O", "C) A")] == ["A", "B", "C"]
    assert [read(reply, "x", "y", "A and B") for reply in ("A and B", "C. A and B")] == ["C", "C"]
    assert [read(reply, "Co", "CO", "5", "-5") for reply in ("CO", "co", "-5")] == ["B", None, "D"]


@pytest.mark.parametrize(("reply", "value"), flat(NUMBERS))
def test_a_number(reply, value):
    number = NumberReader(reply, "How long does it take to drive 180 miles?").read().answer
    assert (number and number.value) == (None if value is None else Fraction(value))


@pytest.mark.parametrize(("reply", "expression"), EXPRESSIONS.items())
def test_an_expression(reply, expression):
    assert ExpressionReader(reply).read().answer == expression


def test_a_reply_that_was_cut_off_gives_only_what_it_had_settled():
    replies = "There are 6 rows of 7", "42\nThere are 6 rows", "Answer: 42. First, 6", "42 seats"
    numbers = [NumberReader(reply, was_cut=True).read().answer for reply in replies]
    assert [number and number.value for number in numbers] == [None, 42, 42, 42]
    replies = "Let me see.\nA", "C. It melts at", "C", "Some cans are of tin"
    letters = [ChoiceReader(reply, METALS, was_cut=True).read().answer for reply in replies]
    assert letters == [None, "C", "C", None]


@pytest.mark.parametrize(
    "ideal", ["(7)", "$(7.00)", "($7)", "7-", "7.00 -", "3,14", "7\\pi", "#7 8"]
)
def test_an_ideal_that_reads_two_ways_is_no_number(ideal):
    assert only_number(ideal) is None
