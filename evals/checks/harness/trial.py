"""Tries a row's tests on code that is surely wrong. It ends well only if they fail that code."""

from __future__ import annotations

import ast
import linecache
import re
import signal
import traceback
from collections.abc import Callable
from typing import Any

_OPERATORS = "add sub mul truediv floordiv mod pow and or xor"
_LONGEST_WAIT, _MOST_USES = 2, 10_000


class Lenient(Exception):
    """The tests passed."""


def try_tests(new_grading: Callable[[], Any], head: str, names: list[str], timeout: float) -> None:
    """Either True or False may be the right answer, so tests must pass both to be refused."""
    for truth in True, False:
        if not _passes(new_grading(), head, names, truth, min(timeout / 2, _LONGEST_WAIT)):
            return
    raise Lenient


def _passes(grading: Any, head: str, names: list[str], truth: bool, seconds: float) -> bool:
    """Raises what the tests raise, if the wrong code cannot be its cause."""
    uses = 0

    def use() -> None:
        nonlocal uses
        if not uses:  # Tests may wait for ever for what the right code would do.
            signal.setitimer(signal.ITIMER_REAL, seconds, seconds)
        if (uses := uses + 1) > _MOST_USES:  # NumPy would go on unpacking it for ever.
            raise ValueError

    signal.signal(signal.SIGALRM, signal.default_int_handler)
    grading.load([head])
    vars(grading.module).update(dict.fromkeys(names, _wrong_value(truth, use)))
    _import_all(ast.parse("".join(linecache.getlines("tests.py"))))
    try:
        grading.run_tests()
    except BaseException as error:
        words = re.findall(r"\w+", traceback.extract_tb(error.__traceback__)[-1].line or "")
        if uses or (isinstance(error, AssertionError) and set(names).intersection(words)):
            return False
        raise
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
    return uses <= _MOST_USES


def _import_all(node: ast.AST) -> None:
    """An import may come after the first assertion. One that is tried or guarded may be spared."""
    if isinstance(node, (ast.Import, ast.ImportFrom)):
        exec(compile(ast.Module([node], []), "tests.py", "exec"), {})
    elif not isinstance(node, (ast.Try, ast.If)):
        for child in ast.iter_child_nodes(node):
            _import_all(child)


def _wrong_value(truth: bool, use: Callable[[], None]) -> object:
    """It equals nothing but itself, and takes any use, so that only a real test can fail it."""

    def giving(result: Callable[..., object]) -> Callable[..., object]:
        def method(*args: object, **_: object) -> object:
            use()
            return result(*args)

        return method

    def attribute(self: object, name: str) -> object:
        return object.__getattribute__(self, name) if name.startswith("__") else self

    def awaited(self: object) -> Any:
        yield from ()
        return self

    operators = [side + name for name in _OPERATORS.split() for side in ("", "r")]
    methods: dict[str, Callable[..., object]] = {
        **dict.fromkeys([*operators, "call", "getitem", "abs", "neg", "round"], lambda s, *_: s),
        **dict.fromkeys(["lt", "le", "gt", "ge"], lambda *_: False),
        **dict.fromkeys(["bool", "contains", "instancecheck"], lambda *_: truth),
        **dict.fromkeys(["len", "int"], lambda _: 7919 if truth else 0),
        "eq": lambda self, other: self is other,
        "hash": id,
        "float": lambda _: float("nan"),
        "iter": lambda self: iter([self, self] if truth else []),
        "getattribute": attribute,
        "await": awaited,
    }
    return type("Wrong", (), {f"__{name}__": giving(f) for name, f in methods.items()})()
