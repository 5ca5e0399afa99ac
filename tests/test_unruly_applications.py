"""An application that prints or changes folder, and paths that a shell would mangle."""

import json
import os
from pathlib import Path

import pytest

from evals import InputError, run
from evals.scripting.passed import split_overrides

ROWS = [{"input": f"q{n}", "contains": f"Q{n}"} for n in range(3)]
LOUD = """
import atexit, os, subprocess, sys
print("said on import")
atexit.register(print, "said at exit")
def answer(text):
    print("said by print")
    os.write(1, b"said by number\\n")
    subprocess.run(["echo", "said by a child"])
    return text.upper()
"""
MOVING = """
import os, tempfile
os.chdir("own")
def answer(text):
    return open("word.txt").read() + text[1:]
def wander(text):
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
    return text.upper()
"""


def line(evals, model):
    evals.write("rows.jsonl", ROWS)
    return f"model=python/{model} eval=checks eval.args.samples_jsonl=rows.jsonl"


@pytest.mark.slow
def test_stdout_holds_only_the_result(evals):
    evals.write("loud.py", LOUD)
    done = evals(f"{line(evals, 'loud:answer')} --json")
    assert done.json["metrics"]["passed"] == 1
    for way in "on import", "at exit", "by print", "by number", "by a child":
        assert f"said {way}" in done.err
    assert evals(f"validate {line(evals, 'loud:answer')} --json").json["samples"] == 3
    assert "passed" in (out := evals(line(evals, "loud:answer")).out) and "said" not in out


@pytest.mark.slow
@pytest.mark.parametrize("function", ["answer", "wander"])
def test_an_application_may_change_folder(evals, function):
    evals.write("moving.py", MOVING)
    evals.write("own/word.txt", "Q")
    done = evals(f"-m {line(evals, f'moving:{function}')} seed=1,2 record_path=logs/")
    assert [each.metrics["passed"] for each in done.runs] == [1, 1]
    assert len(list(evals.path.glob("logs/*.jsonl"))) == 2
    assert [path.name for path in (evals.path / "own").iterdir()] == ["word.txt"]


@pytest.mark.usefixtures("in_the_workspace")
def test_the_caller_stays_in_its_folder(tmp_path):
    home = Path.cwd()

    def leave(text):
        os.chdir(tmp_path)
        return text.upper()

    for result in run(model=leave, data=ROWS), run(model=str.upper, data=ROWS, checks=[leave]):
        assert Path.cwd() == home == result.folder.parents[1]
        assert (result.folder / "report.json").exists() and len(result.rows()) == 3


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (r"a=C:\data\new.csv  b=1", [r"a=C:\data\new.csv", "b=1"]),
        ("resume=/My  Drive - O'Brien's/x -m ~b", ["resume=/My  Drive - O'Brien's/x", "-m", "~b"]),
        (r"""  "a='\d, b=c'" 'd=e f' +g="h i" """, [r"a='\d, b=c'", "d=e f", "+g=h i"]),
        ("""a='it'"'"'s' b=''""", ["a=it's", "b="]),
    ],
)
def test_a_string_of_overrides_keeps_its_paths(text, words):
    assert split_overrides(text) == words


@pytest.mark.usefixtures("in_the_workspace")
def test_a_path_may_have_spaces_and_backslashes():
    Path(r"my\new rows.jsonl").write_text(json.dumps(ROWS[0]))
    overrides = r"eval=checks eval.args.samples_jsonl=my\new rows.jsonl output_dir=my runs"
    result = run(overrides, model=str.upper)
    assert result.folder.parent.name == "my runs"
    assert run(f"resume={result.folder}", model=str.upper)["metrics"]["passed"] == 1
    with pytest.raises(InputError, match="neither a command nor KEY=VALUE"):
        run("model=m quickly")
