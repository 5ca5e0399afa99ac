"""`not`, groups, weights, thresholds and named checks."""

import itertools
import json
import random
import shlex

import pytest
from pytest import approx

from tests.support.cases import checks, passes, scores

pytestmark = pytest.mark.in_process

#: For a reply of "a", these pass, fail, and cannot tell.
YES, NO, OPEN = {"equals": "a"}, {"equals": "b"}, {"max_cost": 1}


def rows_of(*cases, **fields):
    return [
        {"input": f"q{n}", "returns": "a", "checks": list(each), **fields}
        for n, each in enumerate(cases)
    ]


def named(**entries):
    return shlex.quote(f"eval.args.named_checks='{json.dumps(entries)}'")


def tree(rng, depth):
    """An entry, and its verdict in three-valued logic, where 0.5 is unknown."""
    kind = rng.choice(["not", "any_of", "all_of", None]) if depth else None
    if kind is None:
        return rng.choice([(YES, 1), (NO, 0), (OPEN, 0.5)])
    if kind == "not":
        entry, verdict = tree(rng, depth - 1)
        return {kind: entry}, 1 - verdict
    entries, verdicts = zip(*(tree(rng, depth - 1) for _ in range(rng.randint(1, 3))), strict=True)
    return {kind: entries}, (max if kind == "any_of" else min)(verdicts)


@pytest.mark.slow
def test_any_nesting_has_the_verdict_of_three_valued_logic(evals, app):
    rng = random.Random(0)
    entries, verdicts = zip(*(tree(rng, 4) for _ in range(200)), strict=True)
    run = evals(app(rows_of(*([entry] for entry in entries)))).run
    assert passes(run) == [None if verdict == 0.5 else verdict for verdict in verdicts]


def test_what_was_not_found_does_not_pass_under_not(evals, app):
    cases = [{"not": {"number": 7}}], [{"not": {"tools_called": "refund"}}]
    assert passes(evals(app(rows_of(*cases))).run) == [None, None]


def test_a_negated_phrase_is_banned_from_every_turn(evals, app):
    ban = {"not": {"any_of": [{"contains": "secret"}, {"regex": r"\d{4}"}]}}
    talks = ["a secret", "fine"], ["4111", "fine"], ["fine", "fine"]
    run = evals(app([{"turns": turns, "checks": [ban]} for turns in talks])).run
    assert passes(run) == [0, 0, 1]


def test_within_a_group_only_a_check_with_a_name_has_a_rate(evals, app):
    group = {"any_of": [NO | {"name": "plain"}, {"contains": "a"}], "name": "either"}
    run = evals(app(rows_of([group]))).run
    assert run.metrics == {"passed": 1, "checks/either": 1, "checks/plain": 0}


def test_the_score_is_the_weighted_mean_less_the_penalties(evals, app):
    half = {"rouge": "a b c", "weight": 2}
    cases = [
        ([YES | {"weight": 3}, NO], 3 / 4, 0),
        ([YES | {"weight": 4}, YES | {"weight": -1}], 3 / 4, 0),
        ([YES | {"weight": 4}, NO | {"weight": -1}], 1, 1),
        ([YES, YES | {"weight": -5}], 0, 0),
        ([YES | {"weight": -1}, NO | {"weight": -3}], 3 / 4, 0),
        ([YES, NO | {"weight": 0}], 1, 1),
        ([YES, half], 2 / 3, 1),
        ([YES, half | {"min": 0.9}], 2 / 3, 0),
        ([YES | {"weight": 1}, {"levenshtein": "abc", "max": 1}], 1 / 2, 0),
        ([YES | {"weight": 1}, OPEN], None, None),
    ]
    run = evals(app(rows_of(*(entries for entries, *_ in cases)))).run
    found = [(each.get("score"), each.get("passed")) for each in scores(run)]
    assert found == [(approx(score), passed) for _, score, passed in cases]


def test_a_threshold_decides_unless_it_rests_on_a_check_that_cannot_tell(evals, app):
    marks = {1: YES, 0: NO, None: OPEN}
    cases, wanted = [], []
    for verdicts in itertools.product(marks, repeat=3):
        cases.append([marks[v] | {"weight": w} for v, w in zip(verdicts, (1, 2, 3), strict=True)])
        least, most = (
            sum(w * (guess if v is None else v) for w, v in enumerate(verdicts, 1))
            for guess in (0, 1)
        )
        wanted.append(1 if least >= 3 else 0 if most < 3 else None)
    assert passes(evals(app(rows_of(*cases, threshold=0.5))).run) == wanted
    assert passes(evals(f"{app(rows_of(*cases))} eval.args.threshold=0.5").run) == wanted
    groups = ([{"all_of": each, "threshold": 0.5}] for each in cases)
    assert passes(evals(app(rows_of(*groups))).run) == wanted


def test_no_score_excuses_a_ban_that_has_no_weight(evals, app):
    ban = {"not_contains": "a"}
    binding = [ban, {"not": {"regex": "a"}}, {"all_of": [YES, ban]}, {"any_of": [ban, ban]}]
    binding += [{"not": {"any_of": [{"contains": "a"}, NO]}}]
    weighed = [ban | {"weight": 1}, {"all_of": [ban], "weight": 1}, {"all_of": [NO]}]
    rows = rows_of(*([YES | {"weight": 9}, each] for each in binding + weighed), threshold=0.5)
    assert passes(evals(app(rows)).run) == [0] * len(binding) + [1] * len(weighed)


def test_a_threshold_is_a_share(evals, app):
    evals.refuses(app(rows_of([YES | {"weight": 1}], threshold=60)), "must be from 0 to 1")


def test_a_threshold_without_a_weight_is_said_to_be_ignored(evals, app):
    done = evals(app(rows_of([YES, NO], threshold=0.5)))
    assert passes(done.run) == [0] and "its threshold is ignored" in done.err


@pytest.mark.parametrize(
    ("entry", "phrase"),
    [
        ({"not": [YES, NO]}, "not takes one check"),
        ({"not": {"rouge": "a"}}, "rouge needs min or max"),
        ({"any_of": [YES, {"rouge": "a"}]}, "rouge needs min or max"),
        ({"any_of": []}, "takes a list of checks"),
        ({"any_of": [YES], "threshold": 1}, "no option threshold"),
        (YES | {"weight": "heavy"}, "weight"),
        ({"any_of": [{"not": {"python": "os:system"}}]}, "a data file cannot name code"),
        ({"short": True, "python": "os:system"}, "a data file cannot name code"),
        ({"short": "os:system"}, "takes no value but true"),
        ({"short": True, "ignore_case": True}, "only the config sets"),
        ("shrt", "Closest: short"),
    ],
)
def test_an_entry_that_makes_no_sense_is_refused(evals, app, entry, phrase):
    evals.refuses(f"{app(rows_of([entry]))} {named(short=YES)}", phrase)


@pytest.mark.parametrize(
    ("entries", "phrase"),
    [({"contains": YES}, "is taken"), ({"a": {"not": "b"}, "b": ["a", YES]}, "defined by itself")],
)
def test_a_definition_that_makes_no_sense_is_refused(evals, app, entries, phrase):
    evals.refuses(f"{app(rows_of([YES]))} {named(**entries)}", phrase)


def test_a_sheet_chooses_among_the_configs_functions(evals, app):
    evals.write("mine.py", "def brief(reply):\n    return len(reply) < 4\n")
    sheet = "input,short,loud\nhi,yes,\nhello,x,\nHELLO,,TRUE\n"
    defined = named(short={"python": "mine:brief"}, loud=[{"regex": "^[A-Z]+$"}, {"contains": "H"}])
    run = evals(f"{app(sheet, 'cases.csv')} {defined}").run
    assert run.metrics == {"passed": approx(2 / 3), "checks/loud": 1, "checks/short": 0.5}


def test_an_edited_definition_unpairs_only_the_rows_that_use_it(evals, app):
    line = app(rows_of(["one"], ["one"], ["two"]))
    a, b = (evals(f"{line} {named(one=YES, two=two)}").run for two in (NO, YES))
    found = evals(f"compare {a} {b} --json").json
    assert (found["paired"], found["left_out"]["edited"]) == (2, 1)


def test_a_check_of_the_config_joins_the_rows_weights(evals, app):
    run = evals(f"{app(rows_of([YES]))} {checks(NO | {'weight': 3})}").run
    assert (run.metrics["score"], run.report["primary_metric"]) == (0.25, "passed")
