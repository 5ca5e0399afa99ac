"""Turning what Python passes, such as functions and rows, into what a config can hold."""

import functools
import inspect
import re
import sys
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from evals.core import InputError
from evals.core.spec import PASSED_ROWS, DataFile
from evals.data.files import hash_file
from evals.data.storage import scratch_file
from evals.util import jsonio

_Function = Callable[..., object]


class FunctionNames:
    """Names each function: as it is imported if it can be, and else in angle brackets."""

    def __init__(self) -> None:
        self.not_importable: dict[str, _Function] = {}

    def __call__(self, function: _Function) -> str:
        if path := _import_path(function):
            return path
        inner = function.func if isinstance(function, functools.partial) else function
        own = str(getattr(inner, "__name__", type(inner).__name__)).strip("<>")
        name, count = f"<{own}>", 1
        while self.not_importable.setdefault(name, function) is not function:
            count += 1
            name = f"<{own}_{count}>"
        return name


def _import_path(function: _Function) -> str | None:
    """A script's or a notebook's own functions are in `__main__`, which no other process has."""
    module, name = getattr(function, "__module__", None), getattr(function, "__qualname__", "")
    is_there = getattr(sys.modules.get(module or ""), str(name), None) is function
    is_plain = inspect.isroutine(function) or isinstance(function, type)
    return f"{module}:{name}" if is_there and is_plain and module != "__main__" else None


def check_entries(checks: object, name_of: FunctionNames) -> list[object]:
    """A function stands for `{python: function}`."""
    entries = []
    for check in checks if isinstance(checks, list | tuple) else [checks]:
        entry = {"python": check} if callable(check) else check
        if isinstance(entry, Mapping) and callable(entry.get("python")):
            entry = {**entry, "python": name_of(entry["python"])}
        entries.append(_plain(entry, "checks"))
    return entries


def saved_rows(data: Any) -> DataFile:
    """In a scratch file, until the run has a folder."""
    path = scratch_file()
    with path.open("w", encoding="utf-8", newline="") as file:
        for number, row in enumerate(_rows_of(data), 1):
            where = f"{PASSED_ROWS}, row {number}"
            if not isinstance(row, Mapping):
                raise InputError(f"{where}: a row is a dict, not a {type(row).__name__}.")
            file.write(jsonio.dumps(_plain(row, where)) + "\n")
    return DataFile(name=PASSED_ROWS, path=str(path), sha256=hash_file(path))


def _rows_of(data: Any) -> Iterable[object]:
    if hasattr(data, "to_dicts"):  # Polars
        return list(data.to_dicts())
    if hasattr(data, "convert_dtypes") and hasattr(data, "columns"):
        return _rows_of_pandas(data)
    if isinstance(data, Mapping) or not isinstance(data, Iterable):
        raise InputError(f"data takes a list of dicts or a DataFrame, not a {type(data).__name__}.")
    return data


def _rows_of_pandas(frame: Any) -> list[object]:
    if not frame.columns.is_unique:
        raise InputError("Two columns of the DataFrame have one name. Rename one.")
    names = [name for name in frame.index.names if name is not None and name not in frame.columns]
    frame = frame.reset_index(names) if names else frame.copy()
    # A gap turns a column of whole numbers into floats, and an ideal of 5 into 5.0.
    for name in frame.columns[frame.isna().any()]:
        frame[name] = frame[name].convert_dtypes()
    return list(frame.astype(object).where(frame.notna(), None).to_dict("records"))


def _plain(value: object, where: str, depth: int = 0) -> object:
    if depth > jsonio.MAX_DEPTH:
        raise InputError(f"{where}: nested deeper than the limit of {jsonio.MAX_DEPTH} levels.")
    if isinstance(value, Mapping):
        return {str(key): _plain(item, where, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item, where, depth + 1) for item in value]
    if isinstance(value, re.Pattern):
        flags = "".join(letter for letter in "aimsx" if value.flags & getattr(re, letter.upper()))
        return f"(?{flags})" * bool(flags) + str(value.pattern)
    if callable(value):
        raise InputError(
            f"{where}: data is saved with the run, so it cannot hold a function. Pass a check as "
            "evals.run(checks=[function]); with a parameter `row`, it can tell the rows apart."
        )
    return jsonio.plain(value)
