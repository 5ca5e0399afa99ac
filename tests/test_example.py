"""`evals demo` and `evals init`."""

import json
import re

import pytest
import yaml

from tests.support.repositories import commit, git
from tests.support.server import failure

NO_KEY = {"OPENAI_API_KEY": None, "OPENAI_BASE_URL": None}


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_the_demo_ends_in_a_verdict_that_its_commands_give_again(evals, server):
    done = evals("demo", env=NO_KEY)
    assert (done.err, server.connections) == ("", 0)
    assert "is a toy" in done.out and "the results are computed" in done.out
    verdict = "B is worse than A on 1 group, though better overall.\nWorse: topic=refunds"
    assert verdict in done.out and "32 fixed, 9 broken, 1 flaky" in done.out
    (page,) = re.findall(r"^  (\S+\.html)$", done.out, re.MULTILINE)
    assert "<h1>Keep A: B is better overall but worse on topic=refunds" in (
        evals.path / page
    ).read_text("utf-8")

    _, running, comparing, _, _ = re.findall(r"^  evals (.*)", done.out, re.MULTILINE)
    evals.path /= re.search(r"^  cd (.*)", done.out, re.MULTILINE)[1]
    assert evals(comparing).out in done.out and "Flaky: 1 of 1\n  products-9" in done.out
    again = evals(running)
    assert "worse on 1 group (+0.367 overall)" in again.out
    assert verdict in evals(f"compare {again.sweep}").out


@pytest.mark.slow
def test_a_narrow_terminal_cuts_no_name_in_two(evals):
    narrow = {"COLUMNS": "80"}
    written = evals("init .", env=narrow).out
    assert ".github/workflows/evals.yml" in written
    swept = evals(re.search(r"^  evals (-m .*)", written, re.MULTILINE)[1], env=narrow).out
    assert "system_prompt=new_prompt.txt" in swept and max(map(len, swept.splitlines())) <= 80


@pytest.mark.slow
def test_a_mistyped_demo_is_corrected(evals):
    evals.refuses("dmeo", "Closest: demo")


@pytest.mark.slow
def test_a_second_demo_leaves_the_first_as_it_was_edited(evals):
    evals("init outputs/demo")
    evals.write("outputs/demo/new_prompt.txt", "Mine.")
    before = files_in(evals.path / "outputs/demo")
    assert "outputs/demo-2/report.html" in evals("demo").out
    assert files_in(evals.path / "outputs/demo") == before


@pytest.mark.slow
def test_the_gate_of_init_fails_until_the_prompt_is_put_right(evals):
    assert "cd my-evals" in evals("init").out
    evals.path /= "my-evals"
    commit(origin := evals.path)
    evals.path = origin.parent / "clone"
    git(origin, "clone", origin, evals.path)
    workflow = yaml.safe_load((evals.path / ".github/workflows/evals.yml").read_bytes())
    install, gate = (step["run"] for step in workflow["jobs"]["evals"]["steps"][2:])
    assert (evals.path / install.split()[-1]).is_file()
    gate = gate.removeprefix("evals ").replace("$GITHUB_BASE_REF", "main")
    evals.env["GITHUB_STEP_SUMMARY"] = "summary.md"
    old, new = (
        (evals.path / f"{age}_prompt.txt").read_text().splitlines() for age in ("old", "new")
    )
    evals.write("prompt.txt", "\n".join(new))
    assert "Gate failed: topic=refunds" in evals(gate, 3).err
    assert "refunds" in (evals.path / "summary.md").read_text("utf-8")
    assert "Gate failed: topic=refunds" in evals.python("-m", "pytest", code=1).stdout

    for name in "prompt.txt", "new_prompt.txt":
        evals.write(name, "\n".join(old[:4] + new[3:]))
    evals(gate)
    evals.python("-m", "pytest")


@pytest.mark.parametrize("name", ["cases.csv", ".github/workflows/evals.yml", ".github"])
def test_init_overwrites_nothing(evals, name):
    evals.write(name, "Mine.")
    before = files_in(evals.path)
    evals.refuses("init .", name)
    assert files_in(evals.path) == before


def test_init_follows_no_link_and_joins_other_files(evals):
    (evals.path / "cases.csv").symlink_to("elsewhere.csv")
    evals.refuses("init .", "already has cases.csv")
    (evals.path / "cases.csv").unlink()
    evals.write("README.md", "Mine.")
    evals("init .")
    assert (evals.path / "README.md").read_text() == "Mine."
    assert (evals.path / "cases.csv").is_file()


@pytest.mark.parametrize(
    ("origin", "installed"),
    [
        ({"dir_info": {}}, []),
        (
            {"vcs_info": {"vcs": "git", "commit_id": "abc"}},
            ["hydra-evals @ git+https://git.example/evals@abc"],
        ),
    ],
)
def test_the_workflow_installs_us_only_from_where_we_came(evals, origin, installed):
    evals.write("site/hydra_evals-1.dist-info/METADATA", "Name: hydra-evals\nVersion: 1\n")
    origin |= {"url": "https://git.example/evals"}
    evals.write("site/hydra_evals-1.dist-info/direct_url.json", json.dumps(origin))
    done = evals("init", fresh=True, env={"PYTHONPATH": "site"})
    lines = (evals.path / "my-evals/requirements-evals.txt").read_text().splitlines()
    assert [line for line in lines if not line.startswith("#")] == ["pytest", *installed]
    assert ("put the git URL" in done.out) == (not installed)


@pytest.mark.slow
def test_the_gate_takes_the_settings_of_the_command_and_says_why_a_server_failed(evals, server):
    evals("init .")
    gate = (evals.path / "test_prompt.py").read_text("utf-8")
    settings = f'"model=vllm/m model.base_url={evals.env["OPENAI_BASE_URL"]}"'
    evals.write("test_prompt.py", gate.replace('"model=python/toy_bot:answer"', settings))
    server.answer(failure(404))
    assert "has no model m" in evals.python("-m", "pytest", "test_prompt.py", code=1).stdout


@pytest.mark.slow
def test_the_agents_example_finds_that_the_new_prompt_refunds_too_much(evals, server):
    written = evals("init . --agent").out
    swept = evals(re.search(r"^  evals (-m .*)", written, re.MULTILINE)[1], env=NO_KEY)
    assert [run.metrics["passed"] for run in swept.runs] == [1, pytest.approx(4 / 11)]
    compared = evals(f"compare {swept.sweep}").out
    assert "B is worse than A" in compared and 'is "refunded", not "delivered"' in compared
    assert server.connections == 0
    evals.refuses("init . --agent", "nothing was written")
