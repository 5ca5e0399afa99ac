"""I changed a prompt or a model; did it get better or worse?"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from evals.version import __version__ as __version__

if TYPE_CHECKING:
    from evals.api import (
        CompletionFn,
        CompletionResult,
        DummyCompletionFn,
        record_and_check_match,
    )
    from evals.completion_fns.openai import OpenAIChatCompletionFn, OpenAICompletionFn
    from evals.core import InputError
    from evals.data import get_csv, get_json, get_jsonl, get_lines
    from evals.eval import Eval
    from evals.scripting.comparing import compare
    from evals.scripting.gating import gate
    from evals.scripting.running import run

__all__ = [
    "CompletionFn",
    "CompletionResult",
    "DummyCompletionFn",
    "Eval",
    "InputError",
    "OpenAIChatCompletionFn",
    "OpenAICompletionFn",
    "compare",
    "gate",
    "get_csv",
    "get_json",
    "get_jsonl",
    "get_lines",
    "record_and_check_match",
    "run",
]

_HOMES = {
    "api": ("CompletionFn", "CompletionResult", "DummyCompletionFn", "record_and_check_match"),
    "completion_fns.openai": ("OpenAIChatCompletionFn", "OpenAICompletionFn"),
    "data": ("get_csv", "get_json", "get_jsonl", "get_lines"),
    "core.errors": ("InputError",),
    "eval": ("Eval",),
    "scripting.comparing": ("compare",),
    "scripting.gating": ("gate",),
    "scripting.running": ("run",),
}
# Classes written for openai/evals reach these after a bare `import evals`.
_SUBMODULES = ("api", "data", "eval", "formatting", "metrics", "record", "registry")


def __getattr__(name: str) -> Any:
    """Import on first use, so that `evals --help` does not wait for what a run needs."""
    if name in _SUBMODULES:
        return importlib.import_module(f"evals.{name}")
    for home, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"evals.{home}"), name)
    raise AttributeError(f"module 'evals' has no attribute {name!r}")
