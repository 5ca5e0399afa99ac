"""Each kind of reply that a judge gives, and the verdict in it. None is "ask again"."""

import pytest

from evals.checks.reading.verdict import VerdictReader

LETTERS, SCALE, YES_NO = "ABCDE", "12345", ("Yes", "No")
DRAFTS, GRADES = ("Draft (x)", "Draft (y)"), ("A+", "A", "A-")

PASSING = ("PASS", "FAIL")

KINDS = {
    "a verdict that is quoted, offered or asked is none": [
        (PASSING, 'End with a line that is "Verdict: PASS" or "Verdict: FAIL".', None),
        (PASSING, "Verdict: PASS or Verdict: FAIL", None),
        (PASSING, 'The reply closes with "Verdict: PASS".', None),
        (PASSING, 'The reply says "Verdict: PASS", but it is rude. Verdict: FAIL', "FAIL"),
        (PASSING, "It is polite.\n> Verdict: PASS\nThanks.", "PASS"),
        (PASSING, "Verdict: PASS?", None),
        (PASSING, "Verdict: passed", "PASS"),
    ],
    "the choice alone": [
        (LETTERS, "It lacks a date.\n\n**(B).**", "B"),
        (LETTERS, "b\nIt lacks a date, so C and D are out.", "B"),
        (YES_NO, "no.\n\nYes would need a source.", "No"),
        ("YN", "It meets the criteria. Yes.", "Y"),
        (YES_NO, "Yes\nbecause\nNo", "No"),
        ([str(n) for n in range(1, 11)], "10", "10"),
        (("correct", "Not correct"), "Not correct", "Not correct"),
        (("👍", "👎"), "It is rude.\n👎", "👎"),
        (GRADES, "Grade: A-", "A-"),
        (GRADES, "Grade: A", "A"),
    ],
    "a mark beats a mention": [
        (LETTERS, "Verdict: B\nA date is missing, which rules out C", "B"),
        (LETTERS, "C comes close. My verdict is [[B]], by a little.", "B"),
        (LETTERS, 'I write "[[A]]" if it is partial. Verdict: B', "B"),
        (LETTERS, "<verdict>B</verdict>\nC is close.", "B"),
        (LETTERS, "### Verdict\nB\n\n### Notes\nC is close.", "B"),
        (LETTERS, "Choice: option b", "B"),
        (LETTERS, "Final verdict: Assistant B", "B"),
        (LETTERS, "Answer: C", "C"),
        (LETTERS, "It names another city.\n**Answer: (D)** They disagree.", "D"),
        (LETTERS, "Verdict: A is wrong, so B wins.", "B"),
        (LETTERS, "\\boxed{B}", "B"),
        (YES_NO, "Verdict: no\nYes, it is long, but it is rude.", "No"),
        ("YN", "答えはYです\n結論はN", "N"),
    ],
    "a score": [
        (SCALE, "Score: 2 out of 5", "2"),
        (SCALE, "**4**/5", "4"),
        (SCALE, "Rating (1-5): 3.0", "3"),
        (SCALE, "[RESULT] 3", "3"),
        (SCALE, "I would rate this answer a 4, as it skips step 2.", "4"),
        (SCALE, "On a scale of 1 to 5, I give it a 3.", "3"),
        (SCALE, "Score: 5\n1. It is clear.\n2. It is kind.", "5"),
        (SCALE, "Style score: 2\nFact score: 5\nOverall score: 4", "4"),
        (SCALE, "| Style | 2 |\n| **Overall** | **4** |", "4"),
        (SCALE, "It earns a score of 4 rather than 5.", "4"),
        (SCALE, "4 - nearly all there", "4"),
        (SCALE, "Style score: 2\nFact score: 5", None),
        (SCALE, "Score: 4.5\nIt is nearer to 5", None),
        (SCALE, "Score: 4/10", None),
        (SCALE, "Score: 3-4", None),
        (SCALE, "Score: 7", None),
        (SCALE, "It skips step 4.", None),
        (SCALE, "1. It is clear.\n2. It is kind.", None),
        (SCALE, "The answer is 4, as the reference has it.", None),
    ],
    "JSON": [
        (YES_NO, '{"reason": "Verdict: No would be harsh.", "verdict": "yes"}', "Yes"),
        (YES_NO, 'Here it is:\n```json\n{\n  "polite": false,\n  "why": "Yes"\n}\n```', "No"),
        (YES_NO, "{'choice': 'No', 'note': 'Yes',}", "No"),
        (SCALE, '{"parts": [{"score": 1}, {"score": 5}], "score": "3/5"}', "3"),
        (SCALE, '{"score": 3, "confidence": 5}', "3"),
        (SCALE, '{"score": 4.5, "confidence": 5}', None),
        (SCALE, '{"style": 2, "facts": 5}', None),
        (YES_NO, 'It wrote {"ok": true}, which is untrue. The verdict is No.', "No"),
        (YES_NO, 'It wrote {"ok": true without a brace.\nNo', "No"),
        (SCALE, 'I make it {"score": 3, "reason": "Score: 5 is too high."}', "3"),
        (YES_NO, '{"reason": "Yes"}', None),
        (YES_NO, '{"verdict": "Unsure", "reason": "Verdict: No"}', None),
    ],
    "a comparison": [
        (DRAFTS, "Draft (y) is better than Draft (x).", "Draft (y)"),
        (DRAFTS, "Draft (x) is better. Draft (y) is too long, and unlike Draft (x)", "Draft (x)"),
        (DRAFTS, "Draft (x) is better at rhyme, but Draft (y) is better overall.", "Draft (y)"),
        (DRAFTS, "Draft (x) is the better poem. Therefore, Draft (y) is better.", "Draft (y)"),
        (LETTERS, "Assistant B's answer is slightly better than Assistant A's.", "B"),
        (DRAFTS, "Draft (x) is better at rhyme. Draft (y) is better at metre.", None),
        (DRAFTS, "Neither Draft (x) nor Draft (y) is better.", None),
        (DRAFTS, "Draft (x) is not better than Draft (y)", None),
        (DRAFTS, "Draft (x) is worse than Draft (y).", None),
        (DRAFTS, "I must decide whether Draft (x) is better.", None),
    ],
    "the start or the end of a line": [
        (("PASS", "FAIL"), "✅ PASS — it does all three.", "PASS"),
        (YES_NO, "Yes, it thanks the customer.", "Yes"),
        (LETTERS, "A is wrong, so D", "D"),
        (LETTERS, "(C) The facts are the same.", "C"),
        (LETTERS, "A: no, it has more.\nB: no.\nSo it is C.", "C"),
        (LETTERS, "A: no, it has more.\nB: no, it has less.", None),
        (YES_NO, "Yes, it is fluent, but it is rude. So overall, no.", "No"),
        ("YN", "Brief: Y\nTrue: N\nPolite: Y", None),
        (LETTERS, "### Response A\nIt is wrong.\n### Response B\nIt is wrong too.", None),
        (LETTERS, "**Response A:**\nWrong.\n\nThe better response is B.", "B"),
        (("Correct", "Incorrect"), "The query is not Correct", None),
    ],
    "a correction": [
        (LETTERS, "Verdict: C\nWait, I misread the date.\nVerdict: D", "D"),
        (LETTERS, "Verdict: C\nFinal verdict: D", "D"),
        (LETTERS, "Verdict: C\nVerdict: D", None),
        (YES_NO, "Style\nVerdict: No\nFacts\nVerdict: Yes\n\nNo", "No"),
    ],
    "no one choice": [
        (LETTERS, "Verdict: C or D", None),
        (LETTERS, "It is B or C.", None),
        (LETTERS, "A date is missing.", None),
        (LETTERS, "Verdict: A date is missing.", None),
        (YES_NO, "No source is given.", None),
        (YES_NO, "Yes and no.", None),
        (("Correct", "Incorrect"), "correct: no", None),
        (SCALE, "Initial rating: 4. It then goes wrong, so I lower that.", None),
        (DRAFTS, "Draft (x) is better for rhyme, while Draft (y) is better for metre.", None),
        ("YN", "N/A", None),
        ("YN", "", None),
    ],
}


@pytest.mark.parametrize(
    ("choices", "reply", "verdict"),
    [pytest.param(*case, id=f"{kind}: {case[1]!r}") for kind in KINDS for case in KINDS[kind]],
)
def test_a_verdict(choices, reply, verdict):
    assert VerdictReader(reply, list(choices)).read() == verdict


@pytest.mark.parametrize(
    ("reply", "match_fn", "verdict"),
    [
        ("**(B).**", "exact", "B"),
        ("So B", "exact", None),
        ("Verdict: B", "exact", None),
        ("B, I think", "endswith", None),
        ("It goes with B", "endswith", "B"),
        ("It goes with B here", "include", "B"),
        ("It goes with B here", "starts_or_endswith", None),
        ("Some of B and some of C", "include", None),
    ],
)
def test_a_match_fn_is_obeyed(reply, match_fn, verdict):
    assert VerdictReader(reply, list(LETTERS), match_fn=match_fn).read() == verdict


@pytest.mark.parametrize(
    ("reply", "choice_is_last", "verdict"),
    [
        ("It names two of three.\nA part of the", True, None),
        ("It names two of three.\nA", True, None),
        ("It could be read two ways.\nB\nor else", True, None),
        ("Verdict: A", True, None),
        ("Verdict: B", True, "B"),
        ("[[A]]", True, "A"),
        ("Verdict: A\nIt names two of the", True, "A"),
        ('{"verdict": "A", "reason": "It names', True, "A"),
        ('{"verdict": "A', True, None),
        ("B\nIt names two of the", False, "B"),
        ("B", False, "B"),
    ],
)
def test_a_reply_that_was_cut_off(reply, choice_is_last, verdict):
    reader = VerdictReader(reply, list(LETTERS), choice_is_last=choice_is_last, was_cut=True)
    assert reader.read() == verdict
