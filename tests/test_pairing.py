"""Which samples pair never depends on what was answered."""

import random

import pytest

from tests.support.scaling import own_eval
from tests.support.server import echo

pytestmark = pytest.mark.in_process

LOOPS = """
import evals

class Loops(evals.Eval):
    def eval_sample(self, sample, rng):
        said = self.completion_fn(sample["input"]).get_completions()[0]
        evals.record_and_check_match(sample["input"], said, sample["ideal"])

    def run(self, recorder):
        self.eval_all_samples(recorder, self.get_samples())
        self.eval_all_samples(recorder, [{"input": f"Say v{n}.", "ideal": f"v{n}."} for n in "01"])
"""


def recorded(evals, rows, column="completion"):
    return evals(f"{evals.samples(rows)} model=recorded model.args.field={column}").run


@pytest.mark.parametrize(
    "more",
    [
        lambda n, copy, said: {},
        lambda n, copy, said: {"id": n},
        lambda n, copy, said: {"id": f"{n}-{copy}"},
        lambda n, copy, said: {"length": len(said)},
    ],
    ids=["plain", "repeated id", "unique id", "a column that follows the reply"],
)
def test_changed_replies_to_repeated_questions_fail_the_gate(evals, more):
    def run(wrong):
        said = [(n, copy, "no" if n < wrong else "yes") for copy in "ab" for n in range(100)]
        rows = [{"input": f"q{s[0]}", "ideal": "yes", "completion": s[2], **more(*s)} for s in said]
        return recorded(evals, rows)

    found = evals(f"compare {run(0)} {run(30)} --gate --json", 3).json
    assert (found["verdict"], found["paired"], len(found["broken"])) == ("worse", 200, 60)


@pytest.mark.parametrize("seed", range(3))
def test_any_replies_pair_each_row_with_itself(evals, seed):
    rng = random.Random(seed)
    questions = [f"q{rng.randrange(8)}" for _ in range(30)]
    a, b = ([rng.choice(["yes", "yes!", "no"]) for _ in questions] for _ in "ab")

    def run(replies):
        rows = zip(questions, replies, strict=True)
        return recorded(evals, [{"input": q, "ideal": "yes", "said": r} for q, r in rows], "said")

    found = evals(f"compare {run(a)} {run(b)} --json").json
    flipped = {f"match.dev.{n}" for n in range(30) if (a[n] == "no") != (b[n] == "no")}
    pairs = {(row["sample_id"], row["sample_id_a"]) for row in found["fixed"] + found["broken"]}
    assert (found["paired"], pairs) == (30, {(name, name) for name in flipped})


def test_one_last_message_in_other_conversations_is_no_repeat(evals, server):
    def run(topics):
        chats = [[{"role": "user", "content": text} for text in (t, "Say so.")] for t in topics]
        return evals(evals.samples([{"input": chat, "ideal": "so."} for chat in chats])).run

    found = evals(f"compare {run('abc')} {run('ade')} --json").json
    assert (found["paired"], found["left_out"]["edited"]) == (1, 2)


@pytest.mark.slow
def test_a_comparison_that_leaves_out_too_much_is_never_equivalent(evals):
    rows = [{"input": f"q{n}", "ideal": "yes", "completion": "yes"} for n in range(400)]
    line = f"compare {recorded(evals, rows)} {recorded(evals, rows[:300])}"
    found = evals(f"{line} --json").json
    assert (found["verdict"], found["samples_needed"]) == ("undecided", None)
    for flag in "", "--markdown":
        first_line = evals(f"{line} {flag}").out.splitlines()[0]
        assert "Undecided" in first_line and "25% of the samples were left out" in first_line
    assert evals(f"{line} --max-unpaired 25% --json").json["verdict"] == "equivalent"
    worse = recorded(evals, [row | {"completion": "no"} for row in rows[:300]])
    first_line = evals(f"compare {line.split()[1]} {worse}").out.splitlines()[0]
    assert "worse" in first_line and "25% of the samples were left out" in first_line


def test_two_sample_loops_keep_their_samples_apart(evals, server):
    line = own_eval(evals, 2, LOOPS, "Loops")
    a = evals(line).run
    server.respond = lambda request: "no" if "0" in request.text else echo(request)
    b = evals(line).run
    broken = evals(f"compare {a} {b} --json").json["broken"]
    assert [(row["input"], row["reply_a"]) for row in broken] == [
        ("Say w0.", "w0."),
        ("Say v0.", "v0."),
    ]
    wrong = evals(f"show {b} --json").json["wrong"]
    assert [row["input"] for row in wrong] == ["Say w0.", "Say v0."]
    for command in f"compare {a} {b}", f"compare {a} {b} --junit", f"show {b}":
        assert "own.dev.0" in evals(command).out


@pytest.mark.parametrize("copies_adjoin", [True, False])
def test_a_part_of_a_file_pairs_with_its_own_rows(evals, copies_adjoin):
    asked = [(f"q{n}", said) for said in ("yes", "no") for n in range(50)]
    asked = sorted(asked) if copies_adjoin else asked
    whole = recorded(evals, [{"input": q, "ideal": "yes", "completion": c} for q, c in asked])
    part = evals(f"rerun={whole} max_samples=50").run
    for a, b in (whole, part), (part, whole):
        found = evals(f"compare {a} {b} --json").json
        assert (found["paired"], found["fixed"], found["broken"]) == (50, [], [])


def test_a_completion_that_the_model_is_asked_about_is_part_of_the_question(evals):
    code = LOOPS.replace('fn(sample["input"])', 'fn(sample.get("completion", "Say v0."))')
    rows = [{"input": "q", "ideal": "yes", "completion": f"Say {c}"} for c in ("yes", "no")]
    a, b = (evals(own_eval(evals, order, code, "Loops")).run for order in (rows, rows[::-1]))
    found = evals(f"compare {a} {b} --json").json
    assert (found["paired"], found["fixed"], found["broken"]) == (4, [], [])
