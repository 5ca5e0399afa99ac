"""From a `class:` string to an object, with errors that say what is missing."""

from __future__ import annotations

import inspect
import pkgutil
import re
from collections.abc import Callable, Mapping
from typing import Any

from evals.core.errors import InputError, closest, excerpt


def load_class(path: str) -> Any:
    try:
        return pkgutil.resolve_name(path)
    except ModuleNotFoundError as error:
        if path.startswith("evals."):
            raise InputError(not_shipped(path)) from error
        raise InputError(
            f"Cannot load {path}: {error}. Install it, or put it in the current folder, "
            "the registry's folder or PYTHONPATH."
        ) from error
    except Exception as error:
        raise InputError(f"Cannot load {path}: {type(error).__name__}: {error}") from error


def not_shipped(path: str) -> str:
    return f"Needs the class {path}, which openai/evals has and this package does not."


def parameters(factory: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    """The arguments that a class names, with those that it passes on to its bases."""
    chain = [factory]
    if isinstance(factory, type):
        chain = [vars(cls)["__init__"] for cls in factory.__mro__[:-1] if "__init__" in vars(cls)]
    named: dict[str, inspect.Parameter] = {}
    for function in chain:
        own = inspect.signature(function).parameters.values()
        for parameter in own:
            variadic = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
            if not variadic and parameter.name != "self":
                named.setdefault(parameter.name, parameter)
        if all(parameter.kind != parameter.VAR_KEYWORD for parameter in own):
            break
    return named


def construct(
    factory: Any, args: Mapping[str, Any], where: str, offered: Mapping[str, Any] | None = None
) -> Any:
    """Call `factory` with `args`, and with those of `offered` that it can take."""
    named = parameters(factory)
    kinds = [parameter.kind for parameter in inspect.signature(factory).parameters.values()]
    takes_any = inspect.Parameter.VAR_KEYWORD in kinds
    taken = {name: value for name, value in (offered or {}).items() if takes_any or name in named}
    try:
        return factory(**{**args, **taken})
    except InputError:
        raise
    except Exception as error:
        unknown = re.search(r"unexpected keyword argument '(.*?)'", str(error))
        if isinstance(error, TypeError) and unknown and unknown[1] in args:
            hint = closest(unknown[1], named.keys() - taken.keys())
            raise InputError(f"Unknown key {where}.{unknown[1]}.{hint}") from error
        raise InputError(
            f"Cannot build {factory.__name__} from {where}: "
            f"{type(error).__name__}: {excerpt(error, 300)}"
        ) from error
