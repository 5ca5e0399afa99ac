from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from evals.core import InputError
from evals.util.yamlio import read_yaml, read_yaml_as_typed

SUBFOLDERS = {
    "eval": ("evals",),
    "eval_set": ("eval_sets",),
    "modelgraded": ("modelgraded",),
    "model": ("completion_fns", "solvers"),
    "solver": ("solvers",),
}
_RESERVED = ("key", "group", "cls")


@dataclass(frozen=True, eq=False)
class Entry:
    """One name that a registry's YAML file defines."""

    name: str
    body: Any
    file: Path
    folder: RegistryFolder

    @property
    def target(self) -> str | None:
        """The name that this is an alias of."""
        if isinstance(self.body, dict):
            return str(self.body["id"]) if "id" in self.body else None
        return self.body if isinstance(self.body, str) else None

    def fields(self) -> dict[str, Any]:
        if isinstance(self.body, str):
            return {}
        if not isinstance(self.body, dict):
            raise self.problem("must be a mapping, or another entry's name")
        for key in self.body.keys() & _RESERVED:
            raise self.problem(f"sets '{key}', which is reserved")
        if not isinstance(self.body.get("args") or {}, dict):
            raise self.problem("has 'args' that are not a mapping")
        return self.body

    def as_typed(self) -> Any:
        """Its body, with every value as the text that was typed."""
        return read_yaml_as_typed(self.file).get(self.name)

    def check_full_name(self) -> None:
        if "." not in self.name:
            raise self.problem("needs a name of the form base.split.version")

    def problem(self, what: str) -> InputError:
        return InputError(f"{self.file}: {self.name} {what}.")


class RegistryFolder:
    """One registry folder: its entries by group, read when first needed."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._entries: dict[str, dict[str, list[Entry]]] = {}
        self._unreadable: defaultdict[str, list[str]] = defaultdict(list)

    def entries(self, group: str) -> dict[str, list[Entry]]:
        if group not in self._entries:
            found: dict[str, list[Entry]] = {}
            for subfolder in SUBFOLDERS.get(group, ()):
                for file in sorted((self.path / subfolder).glob("[!.]*.y*ml")):
                    for name, body in self._read(file, group).items():
                        found.setdefault(str(name), []).append(Entry(str(name), body, file, self))
            self._entries[group] = found
        return self._entries[group]

    def unreadable(self, group: str) -> list[str]:
        """A broken file spoils only its own names, so its error waits until a name is missed."""
        self.entries(group)
        return self._unreadable[group]

    def _read(self, file: Path, group: str) -> dict[Any, Any]:
        try:
            content = read_yaml(file) or {}
            if isinstance(content, dict):
                return content
            raise InputError(f"{file}: must map names to entries.")
        except InputError as error:
            self._unreadable[group].append(str(error))
            return {}


def looks_like_registry(path: Path) -> bool:
    names = {"data", *(name for names in SUBFOLDERS.values() for name in names)}
    return any((path / name).is_dir() for name in names)
