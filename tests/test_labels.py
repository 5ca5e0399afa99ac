"""`evals label` and `evals compare --labels`."""

import csv
import io

import pytest

from tests.support.judging import liking

pytestmark = pytest.mark.in_process


def read(evals, name="labels.csv"):
    with (evals.path / name).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def save(evals, rows, encoding="utf-8", delimiter=","):
    writer = csv.DictWriter(text := io.StringIO(), list(rows[0]), delimiter=delimiter)
    writer.writeheader()
    writer.writerows(rows)
    evals.write("labels.csv", text.getvalue().encode(encoding))


@pytest.fixture
def versus(evals, server, two_runs):
    """Its judge always prefers B."""
    a, b = two_runs(100)
    server.respond = liking("warm")
    return evals(f"versus=[{a},{b}] judge=j").run


def prefer_a_four_times_in_five(rows):
    for number, row in enumerate(rows):
        a_is_first = "warm" not in row["first"]
        row["better"] = "first" if a_is_first == bool(number % 5) else "second"
    return rows


def test_people_overrule_a_judge_that_always_prefers_b(evals, versus):
    evals(f"label {versus} -n 40")
    rows = read(evals)
    assert list(rows[0]) == ["key", "input", "first", "second", "better"] and len(rows) == 40
    assert 5 < sum(row["first"].startswith("'=A warm") for row in rows) < 35
    text = (evals.path / "labels.csv").read_text("utf-8")
    assert not any(word in text for word in ("alpha", "beta", "Verdict", '"='))
    evals(f"label {versus} -n 50 -o more.csv")
    assert read(evals, "more.csv")[:40] == rows
    save(evals, prefer_a_four_times_in_five(rows))
    found = evals(f"compare {versus} --labels labels.csv --json --gate", 3).json
    assert (found["verdict"], found["difference"]) == ("worse", pytest.approx(-0.6))
    labels = found["labels"]
    assert (labels["n"], labels["judge"]["mean"], labels["agreement"]) == (40, 1, 0.2)
    evals.refuses(f"label {versus}", "may hold labels")

    for row in rows:
        row |= {"better": f" {row['better'].upper()}", "note": "café"}
    save(evals, sorted(rows, key=lambda row: row["first"]), "cp1252", ";")
    assert evals(f"compare {versus} --labels labels.csv --json").json == found
    save(evals, [row | {"better": ""} for row in rows[5:]] + rows[:5])
    out = evals(f"compare {versus} --labels labels.csv").out
    assert out.startswith("Undecided") and "5 of 100 paired samples are labelled" in out
    assert "more samples would settle it" in out


@pytest.mark.slow
def test_a_sheet_that_cannot_be_trusted_is_refused_with_its_line(evals, server, versus):
    evals(f"label {versus} -n 5")
    line, rows = f"compare {versus} --labels labels.csv", read(evals)
    evals.refuses(line, "has no labels")
    save(evals, [*rows[:2], rows[2] | {"better": "B"}])
    evals.refuses(line, "line 4", "'B'", "first, second or tie")
    save(evals, [rows[0] | {"better": "tie"}, rows[0] | {"better": "first"}])
    evals.refuses(line, "line 3", "another label")
    save(evals, prefer_a_four_times_in_five(rows))
    other = evals(f"rerun={versus}").run
    evals.refuses(f"compare {other} --labels labels.csv", "line 2", "another run")
    rescored = evals(f"rescore={versus} judge=k").run
    assert evals(f"compare {rescored} --labels labels.csv --json").json[
        "difference"
    ] == pytest.approx(-0.6)
    evals.refuses(f"{line} --by kind", "no --metric or --by")
    save(evals, rows, "utf-16")
    evals.refuses(line, "CSV UTF-8")


@pytest.mark.slow
def test_two_judged_runs_get_the_same_samples_and_one_gets_a_score(evals, server, two_runs):
    runs = two_runs(100)
    server.respond = lambda request: "Y" if "warm" in request.text else "N"
    rubric = "eval=classify modelgraded=closedqa +eval.args.modelgraded_spec_args.criteria=good"
    a, b = (evals(f"rescore={run} {rubric} judge=j").run for run in runs)
    evals(f"label {a} {b} -n 35")
    rows = read(evals)
    assert [row["input"] for row in rows[::2]] == [row["input"] for row in rows[1::2]]
    assert 5 < sum("warm" in row["reply"] for row in rows[::2]) < 30
    rows = [row | {"score": "0,5" if "warm" in row["reply"] else "1"} for row in rows]
    save(evals, rows[1:], delimiter=";")
    found = evals(f"compare {a} {b} --labels labels.csv --json").json
    assert (found["verdict"], found["difference"]) == ("worse", pytest.approx(-0.5))
    assert (found["labels"]["n"], found["labels"]["one_sided"]) == (34, 1)
    save(evals, [rows[0] | {"score": "5"}])
    evals.refuses(f"compare {a} {b} --labels labels.csv", "line 2", "from 0 to 1")

    evals(f"label {b} -n 30 -o b.csv")
    save(evals, [row | {"score": n % 2} for n, row in enumerate(read(evals, "b.csv"))])
    alone = evals(f"compare {b} --labels labels.csv --json").json
    assert (alone["mean"], alone["labels"]["judge"]["mean"]) == (pytest.approx(0.5), 1)
    evals.refuses(f"compare {a} {b} --labels labels.csv", "for both runs")
    evals.refuses(f"compare {b} --labels labels.csv --gate", "no verdict")
