"""What there is to run, and what each thing still needs. Nothing is imported to find out."""

import functools
import importlib.machinery
import importlib.util
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from evals.core import InputError
from evals.registry.folder import Entry, RegistryFolder
from evals.registry.library import Library
from evals.util.classes import not_shipped
from evals.util.legacy_paths import current_path
from evals.util.paths import BUNDLED_CONF
from evals.util.yamlio import read_yaml

_EXTRAS = {
    "evals.elsuite.translate:Translate": ("sacrebleu", "translate"),
    "evals.elsuite.basic.math:Math": ("math_verify", "math"),
}


@dataclass
class Item:
    """One line of `evals list`."""

    kind: str
    name: str
    source: str
    #: The name that it is an alias of.
    alias_of: str | None = None
    description: str | None = None
    #: None if it can run.
    needs: str | None = None


def inventory(
    library: Library, group: str, names: list[str], near: RegistryFolder | None = None
) -> Iterator[Item]:
    for name in names:
        item = Item(group, name, "")
        try:
            found = library.require(group, name, near)
            if isinstance(found, Path):
                _describe_file(item, found)
            else:
                _describe_entry(item, found, library)
        except InputError as error:
            item.needs = str(error)
        yield item


def _describe_file(item: Item, path: Path) -> None:
    body = read_yaml(path) or {}
    body = body if isinstance(body, dict) else {}
    item.source = "bundled" if path.is_relative_to(BUNDLED_CONF) else str(path.parent.parent)
    item.description = body.get("description")
    if item.kind == "eval" and item.source == "bundled":
        item.alias_of = next((d for d in body.get("defaults", []) if d != "_self_"), None)
        if item.alias_of:
            body = read_yaml(path.with_name(f"{item.alias_of}.yaml"))
            item.description = body.get("description")
        item.needs = _missing_extra(body)


def _describe_entry(item: Item, entry: Entry, library: Library) -> None:
    item.source = "catalog" if entry.folder is library.catalog else str(entry.folder.path)
    item.alias_of, item.description = entry.target, entry.fields().get("description")
    last = library.chain(item.kind, entry)[-1]
    if isinstance(last, Path) or last.target:
        return
    body = last.fields()
    if item.kind == "eval_set":
        item.needs = _set_needs([str(p) for p in body.get("evals") or []], last.folder, library)
        return
    if "class" not in body:
        raise last.problem("has neither 'class' nor 'id'")
    if item.kind == "eval":
        last.check_full_name()
    roots = tuple(map(str, [Path.cwd(), last.folder.path, last.folder.path.parent]))
    problems = (_missing_class(path, roots) for path in _class_paths(body))
    item.needs = next(filter(None, problems), None) or _missing_extra(body) or _missing_data(last)


def _set_needs(patterns: list[str], near: RegistryFolder, library: Library) -> str | None:
    matches = {pattern: library.evals_matching(pattern, near) for pattern in patterns}
    if unmatched := [pattern for pattern, names in matches.items() if not names]:
        return f"No eval matches {', '.join(unmatched)}."
    members = inventory(library, "eval", [n for names in matches.values() for n in names], near)
    return next((f"{member.name}: {member.needs}" for member in members if member.needs), None)


def _class_paths(body: Any) -> Iterator[str]:
    if isinstance(body, dict):
        if isinstance(body.get("class"), str):
            yield body["class"]
        for value in body.values():
            yield from _class_paths(value)


@functools.cache
def _missing_class(path: str, roots: tuple[str, ...]) -> str | None:
    module = current_path(path).partition(":")[0]
    top = module.partition(".")[0]
    found = importlib.machinery.PathFinder.find_spec(top, [*sys.path, *roots])
    is_there = found or (top and importlib.util.find_spec(top))
    return not_shipped(current_path(path)) if is_there else f"Needs the module {module}."


def _missing_extra(body: dict[str, Any]) -> str | None:
    args, needed = body.get("args") or {}, _EXTRAS.get(str(body.get("class")))
    if str(args.get("dataset")).startswith("hf://"):
        needed = "datasets", "datasets"
    elif str(args.get("samples_jsonl")).endswith(".parquet"):
        needed = "pyarrow", "parquet"
    return f"Needs the '{needed[1]}' extra." if needed and not _installed(needed[0]) else None


@functools.cache
def _installed(module: str) -> bool:
    return importlib.util.find_spec(module) is not None


def _missing_data(entry: Entry) -> str | None:
    args = entry.fields().get("args") or {}
    for name in (str(args[key]) for key in ("samples_jsonl", "few_shot_jsonl") if args.get(key)):
        places = entry.folder.path / "data" / name, Path(name)
        if "://" not in name and not any(map(Path.exists, places)):
            return f"Needs the data file {name}."
    return "Needs rivals=[MODEL,...]." if args.get("multicomp_n") == "from_models" else None
