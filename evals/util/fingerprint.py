"""A digest of what a user's function does, so that an edit of it shows.

It goes by the syntax, so comments, layout, the file's place and Python's version do not count.
"""

import ast
import contextlib
import functools
import importlib.util
import inspect
import re
import sysconfig
import textwrap
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from datetime import timedelta
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from pathlib import Path, PurePath
from types import CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import TypeGuard

from evals.util import jsonio

_LIBRARIES = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
_CONSTANTS = (str, bytes, int, float, type(None))
#: Those of libraries' types whose text is their value.
_PLAIN = (Decimal, Fraction, range, complex, Enum, PurePath, timedelta)
_DEEPEST = 50
_A_YEAR = 365 * 86400

#: By id, each list, set and dict with what it first held: to fill a cache is no edit.
_first_seen: dict[int, tuple[object, list[object]]] = {}


def fingerprint(function: Callable[..., object]) -> str:
    """Of its source and its bound arguments, and the user's functions and values that it names."""
    return jsonio.digest(_Describer(unbound(function))(function), 8)


def is_function(value: object) -> TypeGuard[Callable[..., object]]:
    """To `inspect`, a `partial` is one too from Python 3.14 on, though it has no name."""
    return inspect.isroutine(value) and hasattr(value, "__name__")


def unbound(function: Callable[..., object]) -> Callable[..., object]:
    return unbound(function.func) if isinstance(function, functools.partial) else function


def bound_arguments(function: Callable[..., object]) -> dict[str, str]:
    """Those of a `partial`, by name or place."""
    if not isinstance(function, functools.partial):
        return {}
    given = {str(place): value for place, value in enumerate(function.args)} | function.keywords
    # Of anything with parts, only a digest is shown, since it may hold a secret.
    return {
        name: str(value)
        if isinstance(value, _CONSTANTS)
        else jsonio.digest(_Describer(value)(value), 8)
        for name, value in given.items()
    }


class _Describer:
    """Turns a value into text. Of a library's code and objects, that is only the name."""

    def __init__(self, root: object) -> None:
        self._root, self._depth = root, 0
        #: By id. The value is kept so that no other gets its id.
        self._seen: dict[int, tuple[object, str]] = {}

    def __call__(self, value: object) -> str:
        if isinstance(value, float) and 0 <= time.time() - value < _A_YEAR:
            return "a time"
        if isinstance(value, _CONSTANTS):
            return repr(value).replace(str(Path.cwd()), ".")
        if id(value) not in self._seen:
            name = value.__name__ if is_function(value) else type(value).__name__
            self._seen[id(value)] = value, name
            self._depth += 1
            if self._depth < _DEEPEST and (parts := self._parts(value)) is not None:
                texts = [self(part) for part in parts]
                text = (
                    f"[{', '.join(sorted(texts) if isinstance(value, set | frozenset) else texts)}]"
                )
                self._seen[id(value)] = value, text if len(text) < 200 else jsonio.digest(text)
            self._depth -= 1
        return self._seen[id(value)][1]

    def _parts(self, value: object) -> Iterable[object] | None:
        match value:
            case tuple() | frozenset():
                return value
            case list() | set() | dict():
                items = list(value.items() if isinstance(value, dict) else value)
                return _first_seen.setdefault(id(value), (value, items))[1]
            case SimpleNamespace():
                return (vars(value),)
            case property() | functools.cached_property():
                return (value.fget if isinstance(value, property) else value.func,)
            case re.Pattern():
                return value.pattern, value.flags
            case functools.partial():
                return value.func, value.args, *sorted(value.keywords.items())
            case FunctionType() if value is self._root or _is_users(value):
                return _parts_of(value)
            case type() if value is self._root or _is_users(value):
                members = ((name, getattr(v, "__func__", v)) for name, v in vars(value).items())
                own = (m for m in members if not m[0].startswith("__") or inspect.isfunction(m[1]))
                # From Python 3.14 on, annotations are such a function. The source has them.
                written = (m for m in own if not m[0].startswith("__annotate"))
                return _source_of(value), *value.__bases__, *written
        if isinstance(value, _PLAIN):
            return (repr(value),)
        if inspect.ismethod(value):
            return value.__func__, value.__self__
        if (inner := inspect.getattr_static(value, "__wrapped__", None)) is not None:
            return (inner,)
        is_instance = not isinstance(value, type | FunctionType | ModuleType)
        if is_instance and _is_users(type(value)):
            return type(value), getattr(value, "__dict__", None)
        return None


def _is_users(code: object) -> bool:
    module = code if isinstance(code, ModuleType) else inspect.getmodule(code)
    if module is None or module.__name__ == "__main__":
        return True
    file = getattr(module, "__file__", None) or next(iter(getattr(module, "__path__", ())), None)
    return bool(
        file and not file.startswith(_LIBRARIES) and module.__name__.split(".")[0] != "evals"
    )


def _parts_of(function: FunctionType) -> Iterator[object]:
    """Its source and defaults, and the value of each outer name that it reads."""
    code, scope = function.__code__, dict(function.__globals__)
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # The cell is empty.
            scope[name] = cell.cell_contents
    yield from (function.__defaults__, function.__kwdefaults__)
    codes = list(_with_inner(code))
    names = dict.fromkeys([*code.co_freevars, *(name for each in codes for name in each.co_names)])
    if node := _syntax_of(code):
        yield ast.unparse(node)
        nodes = list(ast.walk(node))
        changed = {n for x in nodes if isinstance(x, ast.Global | ast.Nonlocal) for n in x.names}
        read = {x.id for x in nodes if isinstance(x, ast.Name)} - changed
        for module in _imported_in(nodes, scope.get("__package__")):
            yield from _used_of(module, names, set())
    else:  # It was typed at a prompt, so its run is compared within one version of Python.
        read = set(names)
        for each in codes:
            yield each.co_code, each.co_names, [c for c in each.co_consts if c not in codes]
    for name in sorted(read & names.keys() & scope.keys()):
        yield from _used_of(scope[name], names, set())


def _used_of(value: object, names: Collection[str], seen: set[ModuleType]) -> Iterator[object]:
    """Of a user's module, the members that have these names. Any other value is itself."""
    if not (isinstance(value, ModuleType) and _is_users(value)):
        yield value
    elif value not in seen:
        seen.add(value)
        for name in sorted(vars(value).keys() & names):
            yield from _used_of(vars(value)[name], names, seen)


def _imported_in(nodes: Iterable[ast.AST], package: str | None) -> Iterator[ModuleType]:
    """The user's own modules that a function imports when it runs."""
    for node in (node for node in nodes if isinstance(node, ast.Import | ast.ImportFrom)):
        names = [alias.name for alias in node.names]
        if isinstance(node, ast.ImportFrom):
            home = "." * node.level + (node.module or "")
            names = [home, *(f"{home.removesuffix('.')}.{name}" for name in names)]
        for name in names:
            with contextlib.suppress(ImportError, ValueError):
                top = importlib.util.resolve_name(name, package).partition(".")[0]
                spec = importlib.util.find_spec(top)
                file = spec and (
                    spec.origin or next(iter(spec.submodule_search_locations or ()), "")
                )
                if (
                    file
                    and Path(file).is_absolute()
                    and not file.startswith(_LIBRARIES)
                    and top != "evals"
                ):
                    yield importlib.import_module(name, package)


def _source_of(kind: type) -> str | None:
    """It has what a library makes members of, such as a pydantic model's fields."""
    try:
        return ast.unparse(ast.parse(textwrap.dedent(inspect.getsource(kind))))
    except (OSError, TypeError, SyntaxError):
        return None


def _with_inner(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        yield from _with_inner(constant) if isinstance(constant, CodeType) else ()


def _syntax_of(code: CodeType) -> ast.AST | None:
    """The innermost function on its first line that holds all of its instructions."""
    try:
        tree = _parsed("".join(inspect.findsource(code)[0]))
    except (OSError, SyntaxError):
        return None
    spans = [p for p in code.co_positions() if None not in p and p[2:] != (0, 0)]
    found = [
        node
        for node in ast.walk(tree)
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda)
        and getattr(node, "name", "<lambda>") == code.co_name
        and min(x.lineno for x in (node, *getattr(node, "decorator_list", ())))
        == code.co_firstlineno
    ]
    if found[1:]:  # Several lambdas share the line.
        found = [
            n for n in found if all(n.col_offset <= (p[2] or 0) for p in spans if p[0] == n.lineno)
        ]
    return max(found, key=lambda node: node.col_offset, default=None)


_parsed = functools.lru_cache(maxsize=16)(ast.parse)
