"""Python as top-level statements: what each binds and uses. Nothing here runs it."""

import ast
import builtins
import threading
import warnings
from collections.abc import Iterable, Sequence, Set
from typing import NamedTuple

FUNCTIONS = ast.FunctionDef, ast.AsyncFunctionDef
DEFINITIONS = *FUNCTIONS, ast.ClassDef
IMPORTS = ast.Import, ast.ImportFrom

_FILE = "evals-reply"
_MOST_CUTS = 20

# Compiling warns of such things as "\d", which are the model's affair.
warnings.filterwarnings("ignore", module=_FILE)
# Python 3.11 keeps one count of the parser's depth for all threads.
_parsing = threading.Lock()


class PythonSource(NamedTuple):
    """Code that compiles, and its top-level statements."""

    text: str
    statements: list[ast.stmt]

    def only(self, kept: Iterable[ast.stmt]) -> str:
        lines, numbers = self.text.split("\n"), {n for node in kept for n in _lines_of(node)}
        return "\n".join(lines[number - 1] for number in sorted(numbers)) + "\n"


def parsed(code: str) -> PythonSource | None:
    """None if it is not all Python."""
    return found if (found := leading_python(code, cuts=0)).text == code else None


def leading_python(code: str, cuts: int = _MOST_CUTS) -> PythonSource:
    """Up to the first top-level statement that does not compile, such as prose."""
    for _ in range(cuts + 1):
        try:
            with _parsing:
                compile(code, _FILE, "exec", dont_inherit=True)
                return PythonSource(code, ast.parse(code, _FILE).body)
        except SyntaxError as error:
            lines = code.split("\n")[: error.lineno]
            starts = (n for n, line in enumerate(lines) if line[:1].strip() not in ("", "#"))
            code = "\n".join(lines[: max(starts, default=0)])
        except (ValueError, RecursionError, MemoryError):
            break
    return PythonSource("", [])


def binds(node: ast.stmt) -> set[str]:
    """The global names that it sets, or whose values it changes in place."""
    if isinstance(node, DEFINITIONS):
        return {node.name}
    names = set()
    for part in ast.walk(node):
        if isinstance(part, ast.alias):
            names.add((part.asname or part.name).partition(".")[0])
        elif isinstance(part, DEFINITIONS):
            names.add(part.name)
        elif isinstance(getattr(part, "ctx", None), ast.Store):
            while isinstance(part, ast.Attribute | ast.Subscript):
                part = part.value
            names |= {part.id} if isinstance(part, ast.Name) else set()
    return names


def uses(node: ast.stmt) -> set[str]:
    """The global names that it reads."""
    parts = list(ast.walk(node))
    names = [part for part in parts if isinstance(part, ast.Name)]
    read = {name.id for name in names if isinstance(name.ctx, ast.Load)}
    if not isinstance(node, DEFINITIONS):
        return read
    own = {name.id for name in names if isinstance(name.ctx, ast.Store)}
    own |= {part.arg for part in parts if isinstance(part, ast.arg)}
    shared = {name for part in parts if isinstance(part, ast.Global) for name in part.names}
    return (read - own) | shared


def hides_a_builtin(node: ast.stmt) -> bool:
    """As an example does that calls its result `sum`, or its input `list`."""
    return isinstance(node, ast.Assign) and bool(binds(node) & vars(builtins).keys())


def needed_by(kept: Sequence[ast.stmt], others: Sequence[ast.stmt]) -> list[ast.stmt]:
    """Those of `others` that bind what `kept` use and lack, and what they use in turn."""
    binding: dict[str, list[ast.stmt]] = {}
    for node in (node for node in others if not hides_a_builtin(node)):
        for name in binds(node):
            binding.setdefault(name, []).append(node)
    for name in (name for node in kept for name in binds(node)):
        binding.pop(name, None)
    wanted, found = ["*", *(name for node in kept for name in uses(node))], []
    while wanted:
        for node in binding.pop(wanted.pop(), ()):
            found.append(node)
            wanted += uses(node)
    return found


def implements(node: ast.stmt, names: Set[str]) -> bool:
    """True if it defines one of these, and is more than a signature and a docstring."""
    if not isinstance(node, FUNCTIONS):
        return isinstance(node, ast.ClassDef | ast.Assign) and bool(binds(node) & names)
    idle = (isinstance(getattr(each, "value", each), ast.Constant | ast.Pass) for each in node.body)
    return node.name in names and (not all(idle) or isinstance(node.body[-1], ast.Return))


def _lines_of(node: ast.stmt) -> range:
    first = min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))
    return range(first, (node.end_lineno or first) + 1)
