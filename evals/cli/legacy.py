"""`oaieval` and `oaievalset`: translate to overrides, print that command, and run it."""

import argparse
import re
from pathlib import Path
from typing import NoReturn

from evals.cli import running, terminal
from evals.cli.arguments import Parser
from evals.cli.main import enter
from evals.config.overrides import assignment
from evals.core import InputError
from evals.registry.folder import Entry
from evals.registry.library import Library
from evals.util.quoting import command_line

_LITERAL = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?|(?i:true|false|null)")
_MODEL_SETTINGS = {"api_base": "base_url", "n_ctx": "context_window"}


def oaieval() -> NoReturn:
    enter(lambda argv: _run(translate(argv, is_set=False)))


def oaievalset() -> NoReturn:
    enter(lambda argv: _run(translate(argv, is_set=True)))


def _run(arguments: list[str]) -> int:
    terminal.note(f"The same as:\n  {command_line(arguments)}")
    return running.main(arguments)


def _parser(is_set: bool) -> Parser:
    parser = Parser(
        "oaievalset" if is_set else "oaieval", "Runs `evals` with the flags of openai/evals."
    )
    parser.add_argument(
        "models",
        metavar="MODEL[,MODEL...]",
        help="one or more models, separated by commas; if there are several, the last is the judge",
    )
    parser.add_argument("name", metavar="SET" if is_set else "EVAL")
    for name in (
        "extra_eval_params",
        "completion_args",
        "user",
        "record_path",
        "log_to_file",
        "http-run-url",
    ):
        parser.add_argument(f"--{name}")
    for name in "max_samples", "seed", "http-batch-size":
        parser.add_argument(f"--{name}", type=int)
    parser.add_argument("--http-fail-percent-threshold", type=float)
    parser.add_argument("--registry_path", action="append")
    switches = ["debug", "http-run", "local-run", "cache", "visible"]
    for name in [*switches, "resume", "exit-on-error"] if is_set else switches:
        parser.add_argument(f"--{name}", action=argparse.BooleanOptionalAction)
    parser.add_argument("--dry-run", "--dry_run", action=argparse.BooleanOptionalAction)
    return parser


def translate(argv: list[str], *, is_set: bool) -> list[str]:
    options = _parser(is_set).parse_args(argv)
    model, *others = options.models.split(",")
    settings = {
        "model": model,
        "rivals": others[:-1] or None,
        "judge": others[-1] if others else None,
        "eval_set" if is_set else "eval": options.name,
        "registry": options.registry_path,
        **{
            key: getattr(options, key)
            for key in ("max_samples", "seed", "user", "record_path", "cache")
        },
        "fail_fast": options.exit_on_error if is_set else None,
        **_recorder(options),
    }
    arguments = [assignment(key, value) for key, value in settings.items() if value is not None]
    arguments += [
        _setting(f"eval.args.{k}", v)
        for k, v in _pairs(options.extra_eval_params, "extra_eval_params")
    ]
    library = Library(registries=options.registry_path or [])
    for key, value in _pairs(options.completion_args, "completion_args"):
        for role in "model", "judge":
            if name := settings[role]:
                registered = isinstance(library.find("model", str(name)), Entry)
                path = f"args.{key}" if registered else _MODEL_SETTINGS.get(key, f"params.{key}")
                if path == "params.api_key":
                    raise InputError(
                        "Put the key in OPENAI_API_KEY, or name another with model.api_key_env."
                    )
                arguments.append(_setting(f"{role}.{path}", value))
    if options.visible is False:
        terminal.warn("--no-visible hides nothing here: a resume needs the whole log.")
    if is_set and options.resume is not False and (sweep := _unfinished_sweep(arguments)):
        arguments = [f"resume={sweep}"]
    if options.debug:
        arguments.append("--debug")
    if options.log_to_file:
        arguments.append(f"--log-file={options.log_to_file}")
    return arguments


def _recorder(options: argparse.Namespace) -> dict[str, object]:
    if options.dry_run:
        return {"recorder": "console"}
    if options.http_run:
        percent = options.http_fail_percent_threshold
        return {
            "recorder": "http",
            "recorder.url": options.http_run_url,
            "recorder.batch_size": options.http_batch_size,
            "recorder.max_undelivered": (5 if percent is None else percent) / 100,
        }
    if options.http_run_url:
        raise InputError("--http-run-url needs --http-run.")
    return {"recorder": "sql"} if options.local_run is False else {}


def _pairs(text: str | None, flag: str) -> list[tuple[str, str]]:
    """A comma starts a new pair only if a name and = follow it."""
    pairs = []
    for part in re.split(r",\s*(?=[A-Za-z_][\w.]*=)", text or "", flags=re.ASCII) if text else ():
        if not (found := re.fullmatch(r"([A-Za-z_][\w.]*)=(.*)", part, re.ASCII | re.DOTALL)):
            raise InputError(f"--{flag} takes KEY=VALUE,KEY=VALUE; it got {part!r}.")
        pairs.append((found[1], found[2]))
    return pairs


def _setting(key: str, value: str) -> str:
    from evals.config.source import escaped

    return f"{key}={value}" if _LITERAL.fullmatch(value) else assignment(key, escaped(value))


def _unfinished_sweep(arguments: list[str]) -> Path | None:
    """The latest sweep that this command started, if a job of it is still to be finished."""
    from evals.analysis.results import Results
    from evals.store.folder import read_manifest

    for manifest in sorted(
        Path("outputs/sweeps").glob("*/sweep.json"), key=lambda p: -p.stat().st_mtime
    ):
        jobs = [job for job in read_manifest(manifest.parent)["jobs"] if job["config"]]
        if jobs and jobs[0]["config"]["provenance"]["command"] == command_line(arguments):
            folders = [manifest.parent / job["folder"] for job in jobs]
            done = all(
                (f / "events.jsonl").exists() and Results(f).report["status"] == "complete"
                for f in folders
            )
            return None if done else manifest.parent
    return None
