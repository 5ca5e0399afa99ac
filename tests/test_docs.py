"""Each page's examples, in order, in one empty folder. docs/architecture.md has the conventions."""

import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from tests.support.batching import Provider
from tests.support.repositories import git
from tests.support.selection import case
from tests.support.server import echo
from tests.support.workspace import ENTRY_POINTS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
#: The other pages' examples take seconds each.
QUICK_PAGES = {"architecture", "checks", "config", "evals"}
EXTRAS = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"][
    "optional-dependencies"
]
BLOCK = re.compile(
    r"^(?:<!-- test: (?P<options>[^\n]*) -->\n+)?```(?P<language>\w+)"
    r'(?: title="(?P<title>[^"]+)")?\n(?P<text>.*?)^```$',
    re.MULTILINE | re.DOTALL,
)


def blocks(page):
    for block in BLOCK.finditer(page.read_text("utf-8")):
        options = dict(word.partition("=")[::2] for word in shlex.split(block["options"] or ""))
        yield block, options


def commands(text):
    for line in text.replace("\\\n", " ").splitlines():
        for command in line.split(" && "):
            if words := shlex.split(command, comments=True):
                yield words


class Reader:
    """Types what a page says."""

    def __init__(self, evals):
        self.evals, self.runs, self.sweeps = evals, [], []

    def follow(self, block, options):
        if block["title"]:
            self.evals.write(block["title"], block["text"])
        elif block["language"] == "python":
            script = [sys.executable, "-c", block["text"]]
            subprocess.run(script, cwd=self.evals.path, env=self.evals.env, check=True)
        elif block["language"] == "sh":
            added = shlex.split(options.get("add", "").replace("{server}", self.evals.server.url))
            *first, last = commands(block["text"])
            for words in first:
                self.type(words, added, 0)
            printed = self.type(last, added, int(options.get("exit", 0)))
            for phrase in options["prints"].split("|") if "prints" in options else ():
                assert phrase in printed, printed

    def type(self, words, added, code):
        program, *arguments = words[2:] if words[:2] == ["python", "-m"] else words
        if program == "export":
            self.evals.env.update(word.split("=", 1) for word in arguments)
        elif program == "cd":
            self.evals.path /= arguments[0]
        elif program == "pip":
            for extras in re.findall(r"\[(.*?)\]", " ".join(arguments)):
                assert set(extras.split(",")) <= EXTRAS.keys()
        elif program == "git":
            git(self.evals.path, *arguments)
        elif program == "cp":
            shutil.copy(*(self.evals.path / name for name in arguments))
        elif program == "pytest" and arguments:
            done = self.evals.python("-m", "pytest", "-q", *arguments, code=code)
            return done.stdout
        elif program != "pytest":  # which is what runs this
            assert program in ENTRY_POINTS, words
            line = [*map(self.filled, arguments), *added]
            # A forked command may reach loopback only, so it could download no model.
            done = self.evals(line, code, program=program, fresh="model=hf/" in " ".join(line))
            self.runs += done.runs
            self.sweeps += [done.sweep] if done.sweep else []
            return done.out

    def filled(self, word):
        places = {"ID": -1, "B": -1, "A": -2}

        def folder(found):
            made = self.sweeps if found[1] else self.runs
            return str(made[places[found[2]]].folder.relative_to(self.evals.path.resolve()))

        return re.sub(r"outputs/(sweeps/)?(ID|A|B)\b", folder, word)


def respond(request):
    """Two models must differ for `versus` to have anything to judge."""
    if asked_for := re.search("Verdict: (PASS|FIRST)", request.text):
        return asked_for[0]
    if request.body.get("messages") and "<persona>" in str(request.messages[0]["content"]):
        return "###STOP###" if request.messages[2:] else "I want my money back."
    if '"claims"' in request.text:
        return '{"claims": [{"claim": "It takes 5 days.", "supported": true}]}'
    return echo(request) + "!" * (request.body.get("model") == "gpt-6-luna")


def cases():
    for page in PAGES:
        yield case(page, False, id=page.stem, is_quick=page.stem in QUICK_PAGES)
        if any("heavy" in options for _, options in blocks(page)):
            yield pytest.param(page, True, id=f"{page.stem}-heavy", marks=pytest.mark.heavy)


@pytest.mark.parametrize(("page", "heavy"), list(cases()))
def test_the_examples_run(evals, server, page, heavy):
    reader = Reader(evals)
    server.respond = Provider(respond)
    if heavy:
        evals.allow_model_downloads()
    for block, options in blocks(page):
        if "by" in options:
            file, _, test = options["by"].partition("::")
            assert f"def {test}(" in (ROOT / file).read_text("utf-8")
        elif heavy or "heavy" not in options:
            reader.follow(block, options)
    if page.stem == "applications":
        assert [run.metrics["passed"] for run in reader.runs] == [1]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_every_page_that_the_source_names_exists():
    named = {
        name
        for folder in ("benchmarks", "conf", "evals", "tests")
        for path in (ROOT / folder).rglob("*")
        if path.suffix in (".py", ".yaml", ".yml") and ".peers" not in path.parts
        for name in re.findall(r"docs/[\w-]+\.md", path.read_text("utf-8", "replace"))
    }
    assert named and not [name for name in named if not (ROOT / name).exists()]


def test_the_readme_installs_what_the_extras_require():
    lines = re.findall(r"^pip install ([^.\n].*)", PAGES[0].read_text("utf-8"), re.MULTILINE)
    named = [shlex.split(line) for line in lines if ".[" not in line]
    assert named == [EXTRAS["inspect"], EXTRAS["lm-eval"]]


def test_the_workflow_uses_no_action_that_needs_node_20():
    name = "evals/example/.github/workflows/evals.yml"
    first_on_node_24 = {"actions/checkout": 5, "actions/setup-python": 6}
    used = dict(re.findall(r"uses: (\S+)@v(\d+)", (ROOT / name).read_text("utf-8")))
    assert used.keys() == first_on_node_24.keys()
    assert all(int(used[action]) >= major for action, major in first_on_node_24.items())


def test_the_readme_quotes_the_demo_and_its_data_as_they_are(evals):
    quoted = [block["text"] for block, _ in blocks(PAGES[0])]
    printed = evals("demo").out + (evals.path / "outputs/demo/cases.csv").read_text("utf-8")
    verdict, rows = (next(text for text in quoted if word in text) for word in ("1 group", "id,"))
    assert {*verdict.splitlines(), *rows.splitlines()} <= {"...", *printed.splitlines()}
