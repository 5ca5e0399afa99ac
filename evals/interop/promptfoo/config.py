"""A promptfoo config as a file: its references, its variables, and what cannot be carried over."""

import contextlib
import csv
import glob
import io
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from evals.core import InputError, JsonObject, closest, excerpt
from evals.interop.promptfoo.nunjucks import render
from evals.interop.promptfoo.references import names_code
from evals.interop.promptfoo.scripts import Workers, in_file
from evals.prompt.references import FILE_URL
from evals.util import jsonio, redaction
from evals.util.jsonio import listed
from evals.util.yamlio import MAX_ALIASED_VALUES, read_config

DEFAULT_NAMES = [f"promptfooconfig.{end}" for end in ("yaml", "yml", "json", "js", "mjs", "cjs")]
_FROM_ENV = re.compile(r"""\{\{-?\s*env(?:\.(\w+)|\[['"](\w+)['"]\])([^}]*)\}\}""")
_PLACES_SHOWN = 3


class Findings:
    """Each thing to say about a config, with the places that it is about."""

    def __init__(self) -> None:
        self._places: dict[str, list[str]] = {}

    def add(self, where: str, text: str) -> None:
        places = self._places.setdefault(redaction.scrub(text), [])
        if places[-1:] != [where]:
            places.append(where)

    def __iter__(self) -> Iterator[str]:
        for text, places in self._places.items():
            more = len(places) - _PLACES_SHOWN
            shown = "; ".join(places[:_PLACES_SHOWN]) + (f" and {more:,} more" if more > 0 else "")
            yield f"{shown}: {text}"


class Config:
    """Reading one sets the variables of its `env`, as promptfoo does."""

    def __init__(self, path: Path, workers: Workers) -> None:
        self.path, self.folder, self.workers = path, path.parent, workers
        self.refusals, self.notes = Findings(), Findings()
        #: The names of the variables that it reads, and of those that it sets itself.
        self.variables_read: set[str] = set()
        self.variables_set: dict[str, str] = {}
        if not path.is_file():
            raise InputError(f"There is no file {path}.")
        is_code = names_code(f"{FILE_URL}{path}")
        values = workers.result(in_file(str(path), "")) if is_code else self.parsed(path)
        if not isinstance(values, dict):
            raise InputError(f"{path} is no promptfoo config: it is not a mapping.")
        for name, value in self.with_env(values.get("env") or {}).items():
            if not _FROM_ENV.search(str(value)):
                self.set_variable(name, str(value))
        self.values: JsonObject = self.with_env(self.dereferenced(values, path))

    @contextlib.contextmanager
    def at(self, where: str) -> Iterator[None]:
        """A fault in one part is kept, so that the user hears of all of them at once."""
        try:
            yield
        except InputError as error:
            self.refusals.add(where, str(error))
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            self.refusals.add(where, f"a setting here is not as promptfoo has it ({error!r}).")

    def ignore(self, where: str, keys: Iterable[str]) -> None:
        for key in sorted(map(str, keys)):
            self.notes.add(where, f"{key} has no effect, here or in promptfoo.")

    def variable(self, *names: str) -> str | None:
        """The value of the first that is set."""
        for name in filter(os.environ.get, names):
            self.variables_read.add(name)
            return os.environ[name]
        return None

    def set_variable(self, name: str, value: str) -> None:
        if self.variables_set.setdefault(name, value) != value:
            raise InputError(f"it needs another {name} than the rest of the config.")
        os.environ[name] = value
        redaction.register_environment()

    def with_env(self, value: Any) -> Any:
        """Each `{{ env.NAME }}` is filled in if it is set or has a filter. The rest stays."""

        def filled(found: re.Match[str]) -> str:
            name = found[1] or found[2]
            self.variable(name)
            return render(found[0], {}) if name in os.environ or "|" in found[3] else found[0]

        return redaction.map_text(value, lambda _, text: _FROM_ENV.sub(filled, text))

    # Files

    def paths(self, reference: str, folder: Path | None = None) -> list[Path]:
        """The file that it names, or those that match its pattern."""
        name, folder = reference.removeprefix(FILE_URL), folder or self.folder
        if re.match(r"\w+://", name):
            raise InputError(f"{excerpt(name, 60)} is not on this machine. Save it as a file.")
        if (folder / name).is_file():
            return [folder / name]
        matches = [folder / each for each in glob.glob(name, root_dir=folder, recursive=True)]  # noqa: PTH207
        if found := sorted(filter(Path.is_file, matches)):
            return found
        near = [each.name for each in (folder / name).parent.glob("*")]
        raise InputError(f"there is no file {folder / name}.{closest(Path(name).name, near)}")

    def text(self, path: Path) -> str:
        try:
            return path.read_text("utf-8-sig")
        except (OSError, UnicodeError) as error:
            raise InputError(f"cannot read {path} as UTF-8: {excerpt(error, 80)}.") from None

    def parsed(self, path: Path) -> Any:
        """What a file of data holds, or else its text."""
        suffix = path.suffix.lower()
        if suffix in (".yaml", ".yml"):
            return read_config(path)
        text = self.text(path)
        try:
            if suffix == ".jsonl":
                return [jsonio.loads(line) for line in text.split("\n") if line.strip()]
            if suffix == ".csv":
                rows = list(csv.DictReader(io.StringIO(text)))
                return [next(iter(row.values())) if len(row) == 1 else row for row in rows]
            return jsonio.loads(text) if suffix == ".json" else text
        except (ValueError, csv.Error) as error:
            raise InputError(f"{path} is not valid {suffix[1:].upper()}: {error}.") from None

    def with_files(self, value: Any) -> Any:
        """Each `file://` gives way to its content, but for code, and for vars, which come later."""
        if isinstance(value, dict):
            return {k: v if k == "vars" else self.with_files(v) for k, v in value.items()}
        if isinstance(value, list):
            return list(map(self.with_files, value))
        if not (isinstance(value, str) and value.startswith(FILE_URL)) or names_code(value):
            return value
        contents = list(map(self.parsed, self.paths(value)))
        return flat(contents) if glob.has_magic(value) else contents[0]

    def source(self, code: object) -> str:
        """The code itself, or its file as that is from the current folder."""
        if not isinstance(code, str):
            raise InputError(f"code is a text, or names a file, unlike {excerpt(code, 60)}.")
        return self.from_here(code) if names_code(code) else code

    def from_here(self, reference: str) -> str:
        """A reference to a file of code, as it is from the current folder."""
        file = os.path.relpath(self.folder / reference.removeprefix(FILE_URL))
        return FILE_URL + Path(file).as_posix()

    def dereferenced(self, root: Any, path: Path) -> Any:
        """A `$ref` that leads nowhere in its file stays, since it may be part of a JSON Schema."""
        documents, budget = {path: root}, MAX_ALIASED_VALUES

        def walk(value: Any, file: Path, within: tuple[object, ...]) -> Any:
            nonlocal budget
            if (budget := budget - bool(within)) < 0 or len(within) > jsonio.MAX_DEPTH:
                raise InputError(f"{path}: its $refs expand past {MAX_ALIASED_VALUES:,} values.")
            if isinstance(value, list):
                return [walk(item, file, within) for item in value]
            if not isinstance(value, dict):
                return value
            own = {key: walk(item, file, within) for key, item in value.items()}
            if not isinstance(reference := own.get("$ref"), str):
                return own
            name, _, pointer = reference.partition("#")
            home = self.paths(name, file.parent)[0] if name else file
            if (home, pointer) in within:
                raise InputError(f"{file}: the $ref {reference} contains itself.")
            if home not in documents:
                documents[home] = self.parsed(home)
            try:
                found = walk(_at(documents[home], pointer), home, (*within, (home, pointer)))
            except LookupError:
                return own
            del own["$ref"]
            return found | own if isinstance(found, dict) else found

        return walk(root, path, ())


def _at(document: Any, pointer: str) -> Any:
    for step in unquote(pointer).split("/")[1:]:
        if not isinstance(document, dict | list):
            raise LookupError(pointer)
        step = step.replace("~1", "/").replace("~0", "~")
        document = {str(k): v for k, v in _items(document)}[step]
    return document


def _items(document: JsonObject | list[Any]) -> Iterable[tuple[object, Any]]:
    return document.items() if isinstance(document, dict) else enumerate(document)


def flat(values: Iterable[Any]) -> list[Any]:
    return [item for value in values for item in listed(value)]


def unique_name(wanted: str, fallback: str, taken: set[str]) -> str:
    """One that can name a file and stand in an override. It is added to `taken`."""
    stem = re.sub(r"[^A-Za-z0-9._]+|\.(?=ya?ml)", "-", redaction.scrub(wanted))[:48].strip("-._")
    stem = stem if re.search("[A-Za-z]", stem) else fallback
    name, count = stem, 1
    while name.lower() in {*taken, "null", "none", "true", "false", "inf", "nan"}:
        count += 1
        name = f"{stem}-{count}"
    taken.add(name.lower())
    return name
