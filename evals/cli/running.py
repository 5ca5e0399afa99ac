"""`evals [overrides]`: a run, a sweep, or one of Hydra's flags."""

import argparse
import logging
from pathlib import Path
from typing import TYPE_CHECKING

from evals.cli import terminal
from evals.cli.arguments import Parser, invocation_of
from evals.core import InputError
from evals.util.paths import BUNDLED_CONF
from evals.version import __version__

if TYPE_CHECKING:
    from evals.config.invocation import Invocation

_HELP = """\
I changed a prompt or a model; did it get better or worse?

Start here
  evals demo                                compare two prompts of a toy bot
  evals init [FOLDER]                       write that example, for you to edit

Run
  evals                                     a bundled eval on the dummy model
  evals model=gpt-6-luna eval=test-fuzzy-match eval.args.num_few_shot=2
  evals model=ollama/llama3 eval=match eval.args.samples_jsonl=mine.csv
  evals model=python/app:answer eval=checks eval.args.samples_jsonl=cases.yaml
  evals -m model=a,b eval=NAME              a run for each, then a verdict
  evals model=a eval_set=test-basic         each eval of a set
  evals model=a eval=lm_eval/TASK           or eval=inspect/FILE@TASK
  evals resume=outputs/ID                   finish a run or a sweep
  evals rerun=outputs/ID [KEY=VALUE...]     the same requests, as a new run or sweep
  evals rescore=outputs/ID [KEY=VALUE...]   grade the saved replies again
  evals rerun=outputs/A model=b until=settled    stop once the verdict is known
  evals versus=[outputs/A,outputs/B] judge=MODEL    which replies are better

Commands (each has --help)
  gate --against main ...   for a pull request: a git ref against the working tree
  compare A B      better, worse, equivalent or undecided; --confirm asks again
  label RUN...     a sheet for people to fill in, for compare --labels
  show RUN         a run's report and its wrong answers
  report RUN...    one HTML page
  table RUN...     models against evals, as Markdown, CSV or LaTeX
  plot RUN...      scores against a setting or cost, as PDF, SVG or PNG
  export RUN...    a row for each sample, as CSV or JSONL
  validate ...     check config and data, and estimate the cost; sends nothing
  list [PATTERN]   evals, sets and models; `list runs` shows past runs
  cancel RUN       cancel the batches that a run has at its provider
  promptfoo FILE   run a promptfoo config as it is
  catalog install  fetch the public registry of openai/evals

Groups (`evals list` shows those from registries too)
{groups}

Common keys (`--cfg job` shows a run's; docs/config.md has all)
  eval.args.system_prompt  eval.args.fields.input  model.base_url
  model.params.temperature  max_samples  repeats  concurrency  cache
  budget.usd  min_score  registry=[DIR]  output_dir  shards  label

Flags
  -m, --multirun     sweep over comma-separated values
  --config-dir DIR   add your own groups; --config-name NAME for a whole config
  --json             print the report as JSON
  --debug            show each failed attempt; --log-file FILE copies messages
  --cfg job, --info, --shell-completion, --hydra-help     as in any Hydra app

Exit codes: 0 complete, 1 incomplete, 2 bad input, 3 gate failed, 130 Ctrl-C"""

_HYDRA_FLAGS = ("cfg", "info", "shell_completion", "hydra_help")


def _parse(argv: list[str]) -> argparse.Namespace:
    parser = Parser("evals", "", add_help=False)
    parser.add_settings()
    parser.add_argument("--version", action="version", version=f"evals {__version__}")
    for names in ("--help", "-h"), ("--run", "-r"), ("--shell-completion", "-sc"):
        parser.add_argument(*names, action="store_true")
    for name in "--resolve", "--hydra-help", "--debug":
        parser.add_argument(name, action="store_true")
    parser.add_argument("--cfg", "-c", choices=["job", "hydra", "all"])
    topics = ["all", "config", "defaults", "defaults-tree", "plugins", "searchpath"]
    parser.add_argument("--info", "-i", nargs="?", const="all", choices=topics)
    parser.add_argument("--package", "-p")
    parser.add_argument("--config-path", "-cp")
    parser.add_argument("--log-file")
    parser.add_json()
    options = parser.parse_intermixed_args(argv)
    if options.config_path:
        raise InputError("Use --config-dir for your own groups, or rerun=FOLDER for a saved run.")
    if options.run and options.multirun:
        raise InputError("Give --run or --multirun, not both.")
    if (options.resolve or options.package) and not options.cfg:
        raise InputError("--resolve and --package go with --cfg.")
    return options


def _help(config_dirs: list[str]) -> str:
    import textwrap

    def options(group: str) -> list[str]:
        files = (
            path
            for root in (*config_dirs, str(BUNDLED_CONF))
            for path in Path(root, group).glob("*.yaml")
        )
        return sorted({path.stem for path in files if ".dev." not in path.name})

    listed = "model", "eval", "solver", "environment", "modelgraded", "eval_set", "recorder"
    groups = {group: options(group) for group in listed}
    groups["environment"].append("python/MODULE:CLASS")
    groups["model"] += ["any model id", *(f"{name}/ID" for name in options("provider"))]
    groups["model"] = [
        name.replace("python/ID", "python/MODULE:FUNCTION") for name in groups["model"]
    ]
    groups["judge"] = groups["embedder"] = groups["user_model"] = ["as model"]
    lines = (
        textwrap.fill(
            ", ".join(names),
            79,
            initial_indent=f"  {group:13}",
            subsequent_indent=" " * 15,
            break_on_hyphens=False,
        )
        for group, names in groups.items()
    )
    return _HELP.format(groups="\n".join(lines))


def main(argv: list[str]) -> int:
    options = _parse(argv)
    if options.help:
        print(_help(options.config_dir))
        return 0
    if options.debug:
        terminal.logger.setLevel(logging.DEBUG)
    if options.log_file:
        transcript = logging.getLogger("evals_transcript")
        transcript.setLevel(logging.INFO)
        transcript.addHandler(logging.FileHandler(options.log_file, encoding="utf-8"))
    invocation = invocation_of(options)
    if flag := next((flag for flag in _HYDRA_FLAGS if getattr(options, flag)), None):
        from evals.store.folder import read_spec

        saved = read_spec(invocation.source) if invocation.mode else None
        composer = invocation.composer(invocation.library(saved), saved)
        composer.describe(flag, getattr(options, flag), invocation.overrides, options)
        return 0
    return carry_out(invocation, as_json=options.json)


def carry_out(invocation: "Invocation", *, as_json: bool) -> int:
    from evals.cli import closing
    from evals.cli.progress import Progress
    from evals.runner.entry import execute

    terminal.outlive()
    finished = execute(invocation, Progress())
    closing.show(finished, as_json=as_json)
    return finished.exit_code
