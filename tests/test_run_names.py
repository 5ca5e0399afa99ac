"""Naming a run by its label, or as `latest`."""

import pytest

from evals.core import InputError
from evals.store.names import locate, locate_each
from tests.support.past import Past


@pytest.fixture
def past(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Past(tmp_path / "outputs")


def found(name):
    return locate(name, "outputs").resolve()


def test_the_newest_is_told_by_its_time_and_not_its_id(past):
    _, main, other = (past.run(rows=1, label=label) for label in ("main", "main", "fix/a"))
    assert (found("main"), found("fix/a"), found("latest")) == (main, other, other)


def test_a_path_or_an_id_comes_before_a_label(past, tmp_path):
    first = past.run(rows=1)
    for label in first.name[:-1], "folder":
        past.run(rows=1, label=label)
    (tmp_path / "folder").mkdir()
    assert (found(first.name[:-1]), found("folder")) == (first, tmp_path / "folder")
    with pytest.raises(InputError, match="start of 3 ids"):
        found("2")
    for label in "2", "~nobody-at-all", "x" * 300:
        run = past.run(rows=1, label=label)
        assert found(label) == run


def test_a_gates_baseline_is_passed_over(past):
    run = past.run(rows=1, label="pr")
    past.run(rows=1, label="pr", origin={"ref": {"name": "main", "for_run": run.name}})
    (past.folder / "damaged").mkdir()
    (past.folder / "damaged/events.jsonl").write_text("[")
    assert found("pr") == found("latest") == run


def test_a_run_that_has_no_log_yet_is_the_latest(past):
    past.run(rows=1)
    (sharded := past.folder / "sharded").mkdir()
    (sharded / "config.yaml").write_text("provenance: {created_at: '2028-01-01 00:00:00'}")
    assert found("latest") == sharded


def test_a_label_names_a_sweep_only_if_all_its_jobs_have_it(past):
    suite, _ = past.sweep("main", "main")
    past.sweep("a", "a", "b", "b")
    pair, (old, new) = past.sweep("old", "new")
    assert [*map(found, ["main", "old", "new", "latest"])] == [suite, old, new, pair]
    with pytest.raises(InputError, match="2 of the 4 jobs"):
        found("a")
    with pytest.raises(InputError, match=f"old and latest both name the run {old.name}"):
        locate_each(["old", "latest"], "outputs")


def test_an_unknown_name_gets_the_labels(past):
    with pytest.raises(InputError, match="There is no run latest"):
        found("latest")
    past.run(rows=1, label="main")
    for name, hint in ("mian", "Closest: main."), ("zzz", "labels are main."), ("", "no run"):
        with pytest.raises(InputError, match=hint):
            found(name)


@pytest.mark.in_process
def test_commands_take_names_and_never_pass_a_run_against_itself(evals):
    main = evals(evals.samples(2) + " label=main").run
    for line in "compare main latest --gate", f"compare {main} latest", "versus=[main,latest]":
        evals.refuses(line, f"both name the run {main.folder.name}")
    new = evals("rerun=main").run
    compared = evals("compare main latest --json").json
    assert [compared[side]["run_id"] for side in "ab"] == [main.folder.name, new.folder.name]


def test_an_id_is_found_in_a_folder_that_is_named_with_a_tilde(past, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    run = past.run(rows=1)
    assert locate(run.name[:-1], "~/outputs") == run
