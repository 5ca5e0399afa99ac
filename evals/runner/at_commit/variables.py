"""The environment variables that a commit's code gets. Today's code must have set none of them."""

import contextlib
import functools
import json
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from evals.core.spec import RunSpec
from evals.runner.at_commit.checkout import Checkout

_PROBE = """
import importlib, json, os, sys
out = os.fdopen(os.dup(1), "w")
os.dup2(2, 1)
sys.path[:] = json.loads(sys.argv[1])
try:
    list(map(importlib.import_module, sys.argv[2:]))
finally:
    print(json.dumps(dict(os.environ)), file=out, flush=True)
    os._exit(0)
"""


class _Start:
    """This process as it was when the command began."""

    def __init__(self) -> None:
        self.variables, self.modules = dict(os.environ), set(sys.modules)
        self.without = functools.cache(self._without)

    def _without(self, modules: frozenset[str]) -> dict[str, str]:
        """A test may have set some itself, so only a new import can tell which the modules set."""
        if not modules or (first := _at_launch()) == self.variables:
            return self.variables
        command = [sys.executable, "-c", _PROBE, json.dumps(sys.path), *sorted(modules)]
        probe = subprocess.run(command, env=first, stdin=subprocess.DEVNULL, capture_output=True)
        theirs = json.loads(probe.stdout or "{}").items() - first.items()
        kept = {k: first.get(k) if (k, v) in theirs else v for k, v in self.variables.items()}
        return {name: value for name, value in kept.items() if value is not None}


def _at_launch() -> dict[str, str]:
    """Only Linux keeps them."""
    with contextlib.suppress(OSError):
        entries = os.fsdecode(Path("/proc/self/environ").read_bytes()).split("\0")
        return dict(entry.partition("=")[::2] for entry in entries if entry)
    return {name: os.environ[name] for name in os.environ.keys() & {"PATH", "HOME"}}


_starts: list[_Start] = []


@contextlib.contextmanager
def as_given() -> Iterator[None]:
    """Round a command, before it imports the user's code."""
    _starts.append(_starts[0] if _starts else _Start())
    try:
        yield
    finally:
        _starts.pop()


def variables_for(spec: RunSpec, checkout: Checkout) -> dict[str, str]:
    start = _starts[0]
    paths = [part.class_ for part in (spec.model, spec.solver, spec.environment) if part]
    paths.append(spec.model.name if spec.model.api == "python" else None)
    modules = {path.partition(":")[0] for path in paths if path and not path.startswith("evals.")}
    given = start.without(frozenset(modules & start.modules))
    return {name: checkout.moved(value) for name, value in given.items()}
