"""A config's tests, each with the defaults and one value of each var, as promptfoo expands them."""

import base64
import itertools
import math
import mimetypes
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from evals.core import InputError, JsonObject, excerpt
from evals.interop.promptfoo.config import Config, flat
from evals.interop.promptfoo.javascript import as_json, as_string
from evals.interop.promptfoo.nunjucks import is_left_open, names_in, render
from evals.interop.promptfoo.references import names_code
from evals.interop.promptfoo.scripts import in_file, javascript
from evals.interop.promptfoo.sheets import tests_in_table
from evals.prompt.references import FILE_URL
from evals.util.jsonio import listed

_MOST_COMBINATIONS = 100_000
_MERGED = "vars", "options", "metadata"
_TABLE = re.compile(r"(?i)(.+\.(?:csv|xlsx))(?:#(.+))?")
_FILTERED = re.compile(r"\{\{-?\s*(\w+)\s*\|")
_VAR = re.compile(r"\{\{\s*(\w+)\s*\}\}")
_MOST_SUBSTITUTIONS = 5


class Test(NamedTuple):
    """One with all that it takes from `defaultTest` and from its scenario."""

    #: For a message.
    where: str
    fields: JsonObject


def tests_of(config: Config) -> Iterator[Test]:
    values, default = config.values, {}
    with config.at("defaultTest"):
        default = _with_vars(
            config.with_files(values.get("defaultTest")) or {}, config.folder, config
        )
    own = list(_read(values.get("tests"), "tests", config))
    with config.at("scenarios"):
        for number, scenario in enumerate(
            flat(config.with_files(listed(values.get("scenarios")))), 1
        ):
            where = f"scenario {number}"
            tests = list(_read(scenario.get("tests") or [{}], where, config))
            for shared, test in itertools.product(flat(scenario["config"]), tests):
                own.append(Test(test.where, _merged(shared, test.fields)))
    if not (own or values.get("tests") or values.get("scenarios")):
        own = [Test("defaultTest", {})]
    for where, fields in own:
        with config.at(where):
            is_apart = (fields.get("options") or {}).get("disableDefaultAsserts")
            yield Test(where, _merged(default | {"assert": []} if is_apart else default, fields))


def _merged(first: JsonObject, then: JsonObject) -> JsonObject:
    fields = first | {name: value for name, value in then.items() if value is not None}
    fields |= {name: (first.get(name) or {}) | (then.get(name) or {}) for name in _MERGED}
    return fields | {"assert": listed(first.get("assert")) + listed(then.get("assert"))}


def _read(given: Any, where: str, config: Config) -> Iterator[Test]:
    for number, entry in enumerate(listed(given), 1):
        place = f"test {number}" if where == "tests" else f"{where}, test {number}"
        with config.at(place if isinstance(entry, dict) else where):
            if isinstance(entry, str) or "path" in entry:
                yield from _from_files(entry, config)
            else:
                yield Test(place, _with_vars(entry, config.folder, config))


def _from_files(entry: str | JsonObject, config: Config) -> Iterator[Test]:
    name = (entry if isinstance(entry, str) else entry["path"]).removeprefix(FILE_URL)
    found: list[tuple[Path, Any]] = []
    if names_code(FILE_URL + name):
        given = [] if isinstance(entry, str) or "config" not in entry else [entry["config"]]
        script = in_file(name, "generate_tests", config.folder)
        found = [(config.folder / name, config.workers.result(script, *config.with_files(given)))]
    elif table := _TABLE.fullmatch(name):
        found = [(path, tests_in_table(path, table[2])) for path in config.paths(table[1])]
    else:
        for path in config.paths(name):
            tests = config.with_files(config.dereferenced(config.parsed(path), path))
            found.append((path, tests))
    for path, tests in found:
        if not (tests and isinstance(tests, list | dict)):
            raise InputError(f"{path} holds no tests.")
        for number, test in enumerate(flat(listed(tests)), 1):
            with config.at(where := f"{path.name}, test {number}"):
                yield Test(where, _with_vars(config.with_env(test), path.parent, config))


def _with_vars(test: JsonObject, folder: Path, config: Config) -> JsonObject:
    """Its `vars` may name files that hold them."""
    if not isinstance(given := test.get("vars"), str | list):
        return test
    files = (path for name in listed(given) for path in config.paths(name, folder))
    parts = (config.with_files(config.parsed(path)) for path in files)
    return test | {"vars": {name: value for part in parts for name, value in part.items()}}


def combinations(test: JsonObject, config: Config) -> Iterator[JsonObject]:
    """A list of texts, or a pattern of files, makes a test of each."""
    given, options = dict(test["vars"]), test["options"]
    if source := options.get("transformVars"):
        script = javascript(config.source(source), ("vars", "context"), "get_transform")
        given |= config.workers.result(script, given, {"prompt": {}})
    choices: list[list[Any]] = []
    for value in given.values():
        is_list = isinstance(value, list) and value and isinstance(value[0], str)
        if options.get("disableVarExpansion"):
            choices.append([value])
        elif isinstance(value, str) and value.startswith(FILE_URL) and not names_code(value):
            choices.append([f"{FILE_URL}{path.absolute()}" for path in config.paths(value)])
        else:
            choices.append(value if is_list else [value])
    if math.prod(map(len, choices)) > _MOST_COMBINATIONS:
        raise InputError(f"its lists of vars make over {_MOST_COMBINATIONS:,} tests.")
    return (dict(zip(map(str, given), each, strict=True)) for each in itertools.product(*choices))


def loaded_vars(given: JsonObject, prompt: str, config: Config) -> JsonObject:
    """With the content of each file. A prompt's function gets them so."""
    values = dict(given)
    for name, value in given.items():
        if names_code(value):
            made = config.workers.result(
                in_file(value, "get_var", config.folder), name, prompt, values
            )
            if made.get("error") or not made.get("output"):
                raise InputError(f"{value} gave no output: {excerpt(made, 200)}")
            values[name] = made["output"].strip() if ".py" in value else made["output"]
        elif isinstance(value, str) and value.startswith(FILE_URL):
            values[name] = _content(config.paths(value)[0], config)
    return values


def filled_vars(loaded: JsonObject) -> JsonObject:
    """With each var that another names. All else gets them so."""
    values = {k: v.removesuffix("\n") if isinstance(v, str) else v for k, v in loaded.items()}
    templates = [name for name, value in values.items() if isinstance(value, str) and "{" in value]
    for _, name in itertools.product(range(_MOST_SUBSTITUTIONS), templates):
        if (found := _VAR.search(values[name])) and found[1] in values and found[1] != name:
            values[name] = values[name].replace(found[0], as_string(values[found[1]]), 1)
    return values


def rendered_vars(values: JsonObject) -> JsonObject:
    """Those that are templates themselves, as only a prompt that is no JSON gets them."""
    found = {k: _rendered(v, values) for k, v in values.items() if isinstance(v, str)}
    return {name: text for name, text in found.items() if text != values[name]}


def _rendered(text: str, values: JsonObject) -> str:
    """A var that only looks like a template, as code may, stays as it is."""
    try:
        is_template = names_in(text) <= {*values} and not is_left_open(text)
        return render(text, values) if is_template else text
    except InputError:
        if values.keys() & _FILTERED.findall(text):
            raise
        return text


def _content(path: Path, config: Config) -> str:
    kind = mimetypes.guess_type(path)[0] or ""
    if kind.startswith("image/"):
        return f"data:{kind};base64,{base64.b64encode(path.read_bytes()).decode()}"
    if kind.startswith(("audio/", "video/", "application/pdf")):
        raise InputError(f"a var from {path.name} is not carried over. Only texts and images are.")
    is_yaml = path.suffix.lower() in (".yaml", ".yml")
    return as_json(config.parsed(path)) if is_yaml else config.text(path).strip()
