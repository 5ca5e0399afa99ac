"""`evals init` writes the bundled example, and `evals demo` runs it."""

import contextlib
import io
import itertools
import shlex
from collections.abc import Callable, Collection
from pathlib import Path

from evals.analysis.comparing.advice import advise
from evals.analysis.comparing.criteria import Choices
from evals.analysis.formats import advice
from evals.analysis.formats.blocks import Table
from evals.analysis.lookup import open_runs
from evals.cli import compare, running, saved_runs, terminal
from evals.cli.arguments import Parser
from evals.core import InputError
from evals.core.installation import DISTRIBUTION, git_source
from evals.scripting.comparing import comparison_set
from evals.store.folder import SWEEPS
from evals.util.paths import PACKAGE
from evals.util.quoting import command_line

_EXAMPLE = PACKAGE / "example"
_REQUIREMENTS = "requirements-evals.txt"
_PURPOSES = {
    "cases.csv": "the questions, and what each reply must and must not contain",
    "prompt.txt": "the prompt that the gate holds against its last commit",
    "old_prompt.txt": "the same prompt, to compare without git",
    "new_prompt.txt": "the prompt after a change",
    "toy_bot.py": "a toy application, which needs no key",
    "test_prompt.py": "compares those two under pytest",
    ".github/workflows/evals.yml": "runs the gate on each pull request",
    _REQUIREMENTS: "what that workflow installs",
}
_AGENTS_PURPOSES = {
    "cases.yaml": "each customer, their orders, and how the shop must end up",
    "shop.py": "the environment: the tools and the state",
    "old_prompt.txt": "the agent's prompt as it was",
    "new_prompt.txt": "the prompt after a change",
    "toys.py": "a toy agent and a toy customer, which need no key",
}
_RUN_THE_AGENT = [
    "-m",
    "model=python/toys:agent",
    "user_model=python/toys:customer",
    "environment=python/shop:Shop",
    "eval=checks",
    "eval.args.samples_jsonl=cases.yaml",
    "eval.args.system_prompt=old_prompt.txt,new_prompt.txt",
    "repeats=2",
]
_SETTINGS = [
    "model=python/toy_bot:answer",
    "eval=checks",
    "eval.args.samples_jsonl=cases.csv",
    "eval.args.group_by=topic",
]
_RUN_BOTH_PROMPTS = ["-m", *_SETTINGS, "eval.args.system_prompt=old_prompt.txt,new_prompt.txt"]
_GATE = ["gate", "--against", "HEAD", *_SETTINGS, "eval.args.system_prompt=prompt.txt"]
_INTRODUCTION = """\
Someone has changed the prompt of a shop's support bot. Is it better or worse?
The bot is a toy that calls no model, but the results are computed: it answers
each question now, with the old prompt (A) and with the new one (B), and each
reply is checked. Rows that flip are asked again, to see if they are only flaky.
"""


def init(argv: list[str]) -> int:
    parser = Parser("evals init", "Write the demo's example, to edit. No file is overwritten.")
    parser.add_argument("folder", nargs="?", default="my-evals", help="default: my-evals")
    parser.add_argument("--agent", action="store_true", help="write an agent's example instead")
    options = parser.parse_args(argv)
    folder, purposes = Path(options.folder).expanduser(), _PURPOSES
    if options.agent:
        _write_example(folder, _EXAMPLE / "agent", purposes := _AGENTS_PURPOSES)
    else:
        _write_example(folder, _EXAMPLE, purposes)
    terminal.out(f"Wrote these files in {folder}:\n")
    rows = [[f"  {name}", purpose] for name, purpose in purposes.items()]
    terminal.show([Table(["", ""], rows, prose=1)])
    terminal.out(f"\nTo run both prompts:\n  cd {shlex.quote(str(folder))}")
    terminal.out(f"  {command_line(_RUN_THE_AGENT if options.agent else _RUN_BOTH_PROMPTS)}")
    if options.agent:
        terminal.out("A model's id can take the place of either toy, in model= or user_model=.")
        return 0
    terminal.out("To see the gate fail a change, because the new prompt is worse on refunds:")
    terminal.out('  git init && git add . && git commit -m "Add evals"')
    terminal.out(f"  cp new_prompt.txt prompt.txt\n  {command_line(_GATE)}")
    if not git_source():
        terminal.out(f"Before CI can run, put the git URL of evals in {_REQUIREMENTS}.")
    return 0


def _write_example(folder: Path, source: Path, names: Collection[str]) -> None:
    # A link that leads nowhere does not "exist", but writing would follow it.
    if taken := [name for name in names if (p := folder / name).exists() or p.is_symlink()]:
        raise InputError(
            f"{folder} already has {', '.join(taken)}, so nothing was written. "
            "Name another folder: evals init FOLDER"
        )
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
    for name in names:
        content = (
            _requirements().encode() if name == _REQUIREMENTS else (source / name).read_bytes()
        )
        with (folder / name).open("xb") as file:
            file.write(content)


def _requirements() -> str:
    """The package's name alone would install whatever a stranger has published under it."""
    if source := git_source():
        return f"pytest\n{DISTRIBUTION} @ {source}\n"
    return f"pytest\n# Fill in the URL, and remove the sign:\n# {DISTRIBUTION} @ git+https://...\n"


def demo(argv: list[str]) -> int:
    purpose = "Compare two prompts of a toy application, with no key and no network."
    Parser("evals demo", purpose).parse_args(argv)
    names = (f"demo-{number}" if number > 1 else "demo" for number in itertools.count(1))
    folder = next(path for name in names if not (path := Path("outputs", name)).exists())
    terminal.out(_INTRODUCTION)
    _write_example(folder, _EXAMPLE, _PURPOSES)
    with contextlib.chdir(folder):
        _quietly(running.main, _RUN_BOTH_PROMPTS)
        (sweep,) = map(str, Path("outputs", SWEEPS).iterdir())
        _quietly(compare.main, comparing := [sweep, "--confirm", "--limit", "1"])
        _quietly(saved_runs.report, reporting := [sweep, "-o", "report.html"])
        compare.main([word for word in comparing if word != "--confirm"])
        comparisons = comparison_set(open_runs([sweep], "outputs", None), Choices())
        terminal.out(f"\n{advice.sentence(comparisons, advise(comparisons))}")
    terminal.out(f"\nOpen this page in a browser to see every reply:\n  {folder / reporting[-1]}")
    terminal.out(f"\nThe demo ran these commands:\n  evals init {folder}\n  cd {folder}")
    for arguments in _RUN_BOTH_PROMPTS, ["compare", *comparing], ["report", *reporting]:
        terminal.out(f"  {command_line(arguments)}")
    terminal.out("\nTo start on your own questions and prompts:\n  evals init")
    return 0


def _quietly(command: Callable[[list[str]], int], argv: list[str]) -> None:
    """The comparison says all that the command would print, unless it fails."""
    with contextlib.redirect_stdout(said := io.StringIO()), contextlib.redirect_stderr(said):
        code = command(argv)
    if code:
        raise InputError(f"The demo could not finish.\n{said.getvalue().strip()}")
