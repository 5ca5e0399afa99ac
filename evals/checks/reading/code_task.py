"""What a row's tests ask of a reply, and what it takes to run all of them."""

import ast
import builtins
import functools
import re
import sys
from collections.abc import Iterator
from typing import NamedTuple

from evals.checks.reading.code import head_of
from evals.checks.reading.python_source import (
    DEFINITIONS,
    FUNCTIONS,
    IMPORTS,
    PythonSource,
    binds,
    implements,
    needed_by,
    parsed,
    uses,
)
from evals.core import InputError, JsonObject, excerpt

_BUILTINS = {*vars(builtins), "__file__", "__builtins__"}


class CodeTask(NamedTuple):
    """A row, as the harness takes it."""

    tests: str
    #: The functions in them that are tests, and the calls of those that nothing calls.
    test_names: list[str]
    starts: str
    #: The prompt as a program, and those of its statements that the tests can rely on.
    head: str
    helpers: str
    #: A reply must define one of `wanted`, and may give its own meaning to any of `open_names`.
    wanted: frozenset[str]
    open_names: list[str]
    #: What the tests can get only from a reply.
    stand_ins: frozenset[str]

    def for_grading(self) -> JsonObject:
        names = "tests", "test_names", "starts", "helpers", "open_names"
        return {name: getattr(self, name) for name in names}


@functools.lru_cache(maxsize=256)
def read_task(tests: str, entry_point: str | None, prompt: str, question: str) -> CodeTask:
    if not (source := parsed(tests)):
        raise InputError(f"the tests are not valid Python: {excerpt(tests, 80)}")
    if entry_point and not entry_point.isidentifier():
        raise InputError(f"entry_point must be a function's name, not {excerpt(entry_point, 40)}.")
    head, mentioned = head_of(prompt), set(re.findall(r"\w+", f"{prompt}\n{question}"))
    functions = [node for node in head.statements if isinstance(node, FUNCTIONS)]
    asked = {node.name for node in functions if not _is_written(node)}
    asked |= {entry_point} if entry_point else set()
    # If nothing says which function is asked for, it may be any, as where a bug is to be fixed.
    helpers: list[ast.stmt] = [node for node in functions if asked and node.name not in asked]
    helpers += [node for node in head.statements if isinstance(node, IMPORTS)]
    free = _free_names(source) - {name for node in helpers for name in binds(node)}
    # Some benchmarks' tests count on the reply to import what they use.
    modules = (free & sys.stdlib_module_names & set(re.findall(r"(\w+)\.\w", tests))) - asked
    free -= modules
    unknown = free - (_BUILTINS - asked)
    if entry_point:
        wanted, open_names = {entry_point}, asked
        if (strays := unknown - mentioned - asked) and "*" not in _bound(source) | _bound(head):
            raise InputError(
                f"the tests cannot run, since they use {min(strays)}, which they do not define "
                "and the prompt does not mention. Define or import it in the tests."
            )
        unknown = (unknown & mentioned) - {n for node in head.statements for n in binds(node)}
    else:
        # A function may be named as a builtin is.
        wanted = unknown or free & mentioned or free
        open_names = wanted | (free & mentioned)
    own = [node for node in source.statements if isinstance(node, FUNCTIONS) and _is_test(node)]
    return CodeTask(
        tests,
        [node.name for node in own],
        "\n".join(_starts(source, own, entry_point)),
        head.text,
        head.only(helpers) + "".join(f"import {name}\n" for name in sorted(modules)),
        frozenset(wanted),
        sorted(open_names),
        frozenset(wanted | unknown | asked),
    )


def _is_written(node: ast.FunctionDef | ast.AsyncFunctionDef) -> bool:
    return implements(node, {node.name}) and "NotImplementedError" not in uses(node)


def _bound(source: PythonSource) -> set[str]:
    """The names that it binds in any scope."""
    return {
        str(getattr(part, "asname", None) or name).partition(".")[0]
        for node in source.statements
        for part in ast.walk(node)
        if (name := getattr(part, "name", None) or getattr(part, "rest", None))
    }


def _free_names(source: PythonSource) -> set[str]:
    names = {name for node in source.statements for name in uses(node)} - _bound(source)
    lambdas = (part for node in source.statements for part in ast.walk(node))
    names -= {a.arg for part in lambdas if isinstance(part, ast.Lambda) for a in part.args.args}
    return names - {name for node in source.statements for name in binds(node)}


def _is_test(node: ast.FunctionDef | ast.AsyncFunctionDef) -> bool:
    asserts = any(isinstance(part, ast.Assert) for part in ast.walk(node))
    is_named = node.name == "check" or node.name.startswith("test")
    return is_named or (asserts and (not node.args.args or _calls_its_argument(node)))


def _calls_its_argument(node: ast.FunctionDef | ast.AsyncFunctionDef) -> bool:
    called = {ast.unparse(part.func) for part in ast.walk(node) if isinstance(part, ast.Call)}
    return len(node.args.args) == 1 and node.args.args[0].arg in called | {"candidate"}


def _starts(
    source: PythonSource,
    tests: list[ast.FunctionDef | ast.AsyncFunctionDef],
    entry_point: str | None,
) -> Iterator[str]:
    """A call for each test that would otherwise never run."""
    run = [node for node in source.statements if not isinstance(node, FUNCTIONS)]
    defined = [node for node in source.statements if isinstance(node, DEFINITIONS)]
    # A test that takes no arguments may be the one that calls another.
    for node in sorted(tests, key=lambda node: len(node.args.args)):
        if node in needed_by(run, defined):
            continue
        run.append(node)
        takes_function = len(node.args.posonlyargs + node.args.args) > len(node.args.defaults)
        if takes_function and not (node.name == "check" or _calls_its_argument(node)):
            raise InputError(
                f"the tests cannot run, since nothing gives {node.name}() its arguments. Call it "
                "in the tests; there is no pytest to supply fixtures."
            )
        if takes_function and not entry_point:
            raise InputError(
                f"the tests define {node.name}(), so the row needs an entry_point for it."
            )
        yield f"{node.name}({entry_point if takes_function else ''})"
    for group in defined:
        if isinstance(group, ast.ClassDef) and group.name.startswith("Test") and not group.bases:
            names = [each.name for each in group.body if isinstance(each, FUNCTIONS)]
            setup = "_test.setup_method(*[None][: _test.setup_method.__code__.co_argcount - 1]); "
            setup = setup if "setup_method" in names else ""
            for name in (name for name in names if name.startswith("test")):
                yield f"_test = {group.name}(); {setup}_test.{name}()"
    if "TestCase" in source.text and not re.search(r"\bunittest\.main\(|TestRunner", source.text):
        yield "import unittest; unittest.main()"
