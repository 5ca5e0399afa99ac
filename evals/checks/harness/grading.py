"""Runs a reply's code and then the tests, so that the code has no say in how it is judged.

Both share one module, since tests may supply what the code calls, or read what it sets.
"""

from __future__ import annotations

import ast
import builtins
import contextlib
import gc
import linecache
import re
import sys
import traceback
import types
from collections.abc import Iterator
from typing import Any

_TESTS = "tests.py"
#: No source can spell a name that starts with this.
_PRIVATE = "_given "
_PLAIN = {int, float, complex, bool, str, bytes, type(None)}
_NOT_DATA = type, types.ModuleType, types.FunctionType, types.GeneratorType, types.FrameType
_DEEPEST, _WIDEST = 6, 1000
#: The numbers differ by a large prime, so modular arithmetic tells them apart too.
_UNEQUAL: list[tuple[Any, Any]] = [
    (-(10**9), 10**9 + 11),
    (-1e9, 1e9 + 11),
    (True, False),
    ("a", "b c"),
    ([1], [2, 3]),
    ((1,), (2, 3)),
    ({1}, {2, 3}),
    ({1: 1}, {2: 3}),
]


class Grading:
    """One run of a row's tests. Whatever it raises is the reason why the code failed."""

    def __init__(
        self, tests: str, test_names: list[str], starts: str, helpers: str, open_names: list[str]
    ) -> None:
        """The arguments are the fields of a `Task` with the same names."""
        self.module = sys.modules["solution"] = types.ModuleType("solution")
        self._trees = {
            name: _tree_of(name, text)
            for name, text in {"prompt.py": helpers, _TESTS: tests, "starts.py": starts}.items()
        }
        nodes = [node for tree in self._trees.values() for node in ast.walk(tree)]
        self._words = set(re.findall(r"\w+", f"{helpers}\n{tests}"))
        self._set = {
            getattr(node, "id", None) or getattr(node, "attr", None)
            for node in nodes
            if isinstance(getattr(node, "ctx", None), (ast.Store, ast.Del))
        }
        self._given = dict(vars(builtins))
        for node in nodes:
            if isinstance(node, (ast.Import, ast.ImportFrom)):
                # The import may need the reply, or a line of the tests. If so, it runs again later.
                with contextlib.suppress(Exception):
                    exec(compile(ast.Module([node], []), "import", "exec"), self._given)
        self._failures: list[str] = []
        if "unittest" in self._words:
            self._listen_to_unittest()
        self._watched = list(self._library_functions())
        # What the tests bind for themselves, in any scope, means what they make it mean.
        helping = {getattr(node, "name", "") for node in self._trees["prompt.py"].body}
        own = {*open_names, *self._set, *(node.arg for node in nodes if isinstance(node, ast.arg))}
        own |= {getattr(n, "name", None) for n in ast.walk(self._trees[_TESTS]) if _defines(n)}
        # The compiler treats `super` and names with underscores in ways of its own.
        kept = {name for name in self._given if name[0] != "_" and name != "super"} | helping
        self._rewriter = _Rewriter(kept - own, test_names)
        self._trusted = {node.name for node in nodes if isinstance(node, ast.ClassDef)}
        self._trusted |= {"_ANY"} if "ANY" in self._words else set()
        self._probed: set[type] = set(_PLAIN)

    def load(self, parts: list[str]) -> None:
        for number, text in enumerate(parts, 1):
            name = f"part{number}.py"
            exec(compile(_tree_of(name, text), name, "exec", dont_inherit=True), vars(self.module))

    def run_tests(self) -> None:
        namespace = vars(self.module)
        private = _Private(namespace)
        for name, value in {**self._given, "<value>": self._honest, "<test>": _read}.items():
            private[name] = value
        # The reply's examples behind that guard have stayed out, but the tests' own must run.
        namespace["__name__"], sys.modules["__main__"] = "__main__", self.module
        for name, tree in self._trees.items():
            rewritten = ast.fix_missing_locations(self._rewriter.visit(tree))
            code = compile(rewritten, name, "exec", dont_inherit=True)
            try:
                exec(code, namespace, private if name == "prompt.py" else namespace)
            except SystemExit as error:
                if not self._is_success(error):
                    raise
        for failure in self._failures:
            raise AssertionError(failure)
        for name in self._replaced():
            raise AssertionError(f"The code replaced {name}, which the tests use.")

    def _listen_to_unittest(self) -> None:
        """The tests may run a suite and never look at its result."""
        import unittest

        def stop(result: Any, test: object) -> None:
            traces = (trace for _, trace in result.failures + result.errors)
            self._failures += [trace.strip().rpartition("\n")[2] for trace in traces][:1]

        def skip(result: object, test: object, reason: str) -> None:
            if _is_by_the_code(sys.exc_info()[2]):
                self._failures.append("The code skipped a test")

        for name, listener in {"stopTest": stop, "addSkip": skip}.items():
            setattr(unittest.TestResult, name, _then(getattr(unittest.TestResult, name), listener))

    def _is_success(self, error: SystemExit) -> bool:
        """The tests may end with an exit code, as `unittest.main` does. The reply may not."""
        is_by_tests = self._words & {"exit", "SystemExit", "unittest"}
        return bool(is_by_tests) and not error.code and not _is_by_the_code(error.__traceback__)

    def _library_functions(self) -> Iterator[tuple[object, str, object]]:
        """Each that the tests name in a module that they import, or in one of its classes."""
        names = self._words - self._set
        owners: list[Any] = [
            each for each in self._given.values() if isinstance(each, types.ModuleType)
        ]
        owners += [vars(module).get(name) for module in owners for name in names]
        for owner in [builtins, *owners, *map(self._given.get, names)]:
            if isinstance(owner, (type, types.ModuleType)) and owner is not self.module:
                own = vars(owner)
                yield from ((owner, n, own[n]) for n in names & own.keys() if callable(own[n]))

    def _replaced(self) -> Iterator[str]:
        # Tests that patch a library may well leave it patched.
        for owner, name, function in () if self._words & {"patch", "setattr"} else self._watched:
            if vars(owner).get(name) is not function:
                yield name
        for node in self._trees[_TESTS].body:
            if isinstance(node, ast.FunctionDef) and not node.decorator_list:
                code = getattr(vars(self.module).get(node.name), "__code__", None)
                if node.name not in self._set and getattr(code, "co_filename", "") != _TESTS:
                    yield node.name

    def _honest(self, value: Any) -> Any:
        """The value, unless it is or holds an object that would pass any comparison."""
        level = [] if type(value) in _PLAIN else [value]
        for _ in range(_DEEPEST):
            if not (level := [each for each in level[:_WIDEST] if type(each) not in _PLAIN]):
                break
            for kind, each in dict(zip(map(type, level), level)).items():  # noqa: B905
                is_new = kind not in self._probed and kind.__name__ not in self._trusted
                if is_new and _matches_anything(each):
                    raise AssertionError(f"The code gave a {kind.__name__} that equals anything")
                self._probed.add(kind)
            level = gc.get_referents(*(e for e in level if not issubclass(type(e), _NOT_DATA)))
        return value


def _is_by_the_code(trace: types.TracebackType | None) -> bool:
    return any(frame.f_code.co_filename[:4] == "part" for frame, _ in traceback.walk_tb(trace))


def _then(first: Any, second: Any) -> Any:
    return lambda *args: (first(*args), second(*args))[0]


def _matches_anything(value: Any) -> bool:
    """True if it passes for two values that differ, or lies on both sides of one."""
    if not type(value).__flags__ & (1 << 9):  # Its class is written in C, as NumPy's arrays are.
        return False
    for matches in (
        lambda other: value == other,
        lambda other: (value != other) is False,
        lambda other: abs(value - other) < 1e-9,
        lambda other: value < other and value > other,
    ):
        for pair in _UNEQUAL:
            with contextlib.suppress(Exception):
                if all(map(matches, pair)):
                    return True
    return False


def _read(result: Any) -> None:
    """Run a test to its end, and take False for a failure."""
    if isinstance(result, types.CoroutineType):
        import asyncio

        result = asyncio.run(result)
    for each in result if isinstance(result, types.GeneratorType) else [result]:
        if type(each).__name__ in ("bool", "bool_") and not each:
            raise AssertionError("The test returned False")


class _Private(dict):  # type: ignore[type-arg]
    """Puts each name that is set into a namespace, out of the reply's reach."""

    def __init__(self, namespace: dict[str, Any]) -> None:
        self._namespace = namespace

    def __setitem__(self, name: str, value: object) -> None:
        self._namespace[_PRIVATE + name] = value


class _Rewriter(ast.NodeTransformer):
    """Makes the tests use the names that they were given, and look at the values that they get."""

    def __init__(self, kept: set[str], test_names: list[str]) -> None:
        self._kept, self._test_names = kept, test_names

    def visit_Name(self, node: ast.Name) -> ast.AST:
        node.id = _PRIVATE + node.id if node.id in self._kept else node.id
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        return _through("<value>", self.generic_visit(node))

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        self.generic_visit(node)
        if any(isinstance(op, (ast.Eq, ast.NotEq)) for op in node.ops):
            sides: list[ast.expr] = [
                side if isinstance(side, (ast.Call, ast.Constant)) else _through("<value>", side)
                for side in [node.left, *node.comparators]
            ]
            node.left, *node.comparators = sides
        return node

    def visit_Expr(self, node: ast.Expr) -> ast.AST:
        value = node.value.value if isinstance(node.value, ast.Await) else node.value
        # As in `check(f)`, `await check(f)` and `asyncio.run(check(f))`.
        calls = [value, *value.args] if isinstance(value, ast.Call) else []
        names = [getattr(getattr(call, "func", None), "id", "") for call in calls]
        self.generic_visit(node)
        if any(name in self._test_names for name in names):
            node.value = _through("<test>", node.value)
        return node


def _through(function: str, node: Any) -> ast.Call:
    return ast.copy_location(ast.Call(ast.Name(_PRIVATE + function, ast.Load()), [node], []), node)


def _defines(node: ast.AST) -> bool:
    return hasattr(node, "name") and not isinstance(node, ast.alias)


def _tree_of(name: str, text: str) -> ast.Module:
    """Its lines are kept, for the reason of a failure to quote."""
    linecache.cache[name] = len(text), None, [f"{line}\n" for line in text.split("\n")], name
    return ast.parse(text, name)


def grade(parts: list[str], row: dict[str, Any]) -> None:
    grading = Grading(**row)
    grading.load(parts)
    grading.run_tests()
