"""A config's prompts: inline, in files, or made by a function."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from evals.core import InputError, JsonObject
from evals.interop.promptfoo.config import Config, unique_name
from evals.interop.promptfoo.javascript import as_json
from evals.interop.promptfoo.references import names_code
from evals.interop.promptfoo.scripts import in_file
from evals.prompt.references import FILE_URL
from evals.util.jsonio import listed

_BARE_FILE = re.compile(r"\S+\.(txt|md|j2|jsonl?|ya?ml|csv|py|[cm]?[jt]s)(:[\w.]+)?")
_ELSEWHERE = re.compile(r"exec:|(portkey|langfuse|helicone)://")


class Prompt(NamedTuple):
    """One of a config's prompts."""

    #: Its option's name, which stays the same when its text is edited.
    name: str
    #: What a provider or a test may call it.
    labels: tuple[str, ...]
    #: A template, or `file://` and a function.
    template: str
    #: What it changes in its provider's `config`.
    config: JsonObject


def prompts_of(config: Config) -> list[Prompt]:
    given, found, taken = config.values.get("prompts") or "{{prompt}}", list[Prompt](), set[str]()
    if isinstance(given, dict):
        given = [{"raw": raw, "label": label} for raw, label in given.items()]
    for number, entry in enumerate(listed(given), 1):
        with config.at(f"prompt {number}"):
            entry = {"raw": entry} if isinstance(entry, str) else entry
            if not isinstance(raw := entry.get("raw") or entry.get("id"), str):
                raise InputError("a prompt is a text, or has `raw` or `id`.")
            config.ignore(f"prompt {number}", entry.keys() - {"id", "raw", "label", "config"})
            if not (templates := list(_templates(raw, config))):
                raise InputError(f"{raw} holds no prompt.")
            for stem, template in templates:
                name = unique_name(str(entry.get("label") or stem), f"prompt-{number}", taken)
                labels = entry.get("label"), entry.get("id"), raw.removeprefix(FILE_URL), raw
                own = tuple(str(label) for label in labels if label)
                found.append(Prompt(name, own, template, entry.get("config") or {}))
    return found


def _templates(raw: str, config: Config) -> Iterator[tuple[str, str]]:
    """Each with the name of its file, if it has one."""
    if _ELSEWHERE.match(raw):
        raise InputError("a prompt from a program or a service is not carried over. Use a file.")
    if not (raw.startswith(FILE_URL) or _BARE_FILE.fullmatch(raw)):
        yield "", raw
    elif names_code(reference := config.from_here(raw)):
        if not (script := in_file(reference, "")).name and script.is_python:
            raise InputError(f"name the function that makes the prompt, as in {raw}:NAME.")
        config.workers.load(script)
        yield script.name or Path(str(script.file)).stem, reference
    else:
        for path in config.paths(raw):
            yield from ((path.stem, config.with_env(each)) for each in _in_file(path, config))


def _in_file(path: Path, config: Config) -> list[str]:
    text, suffix = config.text(path), path.suffix.lower()
    if suffix == ".txt":
        return list(filter(None, map(str.strip, re.split(r"(?m)^[ \t]*---[ \t]*$", text))))
    if suffix == ".jsonl":
        return list(filter(None, text.split("\n")))
    if suffix == ".csv":
        return [row["prompt"] if isinstance(row, dict) else row for row in config.parsed(path)]
    if suffix in (".md", ".j2"):
        return [text]
    if suffix not in (".json", ".yaml", ".yml"):
        raise InputError(f"{path} is no kind of file that holds a prompt.")
    try:
        parsed = config.parsed(path)
    except InputError:  # With its tags, it may be messages only once it has been rendered.
        return [text]
    return [as_json(config.with_files(parsed))]


def is_meant(reference: str, labels: tuple[str, ...]) -> bool:
    """As promptfoo finds a prompt or a provider: by its label, or by how that starts."""
    start = reference[:-1] if reference.endswith("*") else f"{reference}:"
    return any(label == reference or label.startswith(start) for label in labels)
