"""`evals show --check`."""

import pytest

pytestmark = pytest.mark.in_process


def test_only_the_rows_that_failed_the_check_are_shown(evals, server):
    server.answer("yes")
    aside = {"contains": "no", "name": "aside", "weight": 0}
    rows = [
        {"id": "lacks", "input": "a", "contains": "no", "not_contains": "no"},
        {"id": "has", "input": "b", "contains": "yes", "not_contains": "yes"},
        {"id": "passes", "input": "c", "checks": [{"regex": "y"}, aside]},
    ]
    evals(evals.samples(rows, "checks"))

    def failed(name):
        return [row["id"] for row in evals(f"show latest --check {name} --json").json["wrong"]]

    names = "contains", "checks/not_contains", "aside", "regex"
    assert list(map(failed, names)) == [["lacks"], ["has"], ["passes"], []]
    shown = evals("show latest --check contains").out
    assert "failed that check: 1 of 1" in shown and "\nlacks (" in shown and "\nhas (" not in shown
    assert "No row failed" in evals("show latest --check regex").out
    evals.refuses("show latest --check contians", "Closest: contains")
    evals.refuses("show latest --check zzz", "are aside, contains, not_contains, regex.")
